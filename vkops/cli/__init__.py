"""The `vkops` command. It exits with 1 on a failure, 2 on bad usage, and 128 + N on signal N."""

from __future__ import annotations

import argparse
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vkops.cli import bench, check, flags, info, pyramid, report, resample, run, tune
from vkops.errors import Error
from vkops.io.failures import needing_extras
from vkops.version import __version__

_COMMANDS = {
    "info": info,
    "check": check,
    "bench": bench,
    "tune": tune,
    "report": report,
    "run": run,
    "pyramid": pyramid,
    "resample": resample,
}


class _Stopped(KeyboardInterrupt):
    pass


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does, unless they are ignored, as under nohup."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in numbers if is_main and signal.getsignal(n) == signal.SIG_DFL]

    def handle(handler: Any) -> None:
        for number in taken:
            signal.signal(number, handler)

    def stop(number: int, _: object) -> None:
        handle(signal.SIG_IGN)  # A second one must not cut the cleaning short.
        raise _Stopped(number)

    handle(stop)
    try:
        yield
    finally:
        handle(signal.SIG_DFL)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vkops", description="Pooling and resampling on Vulkan.")
    parser.add_argument("--version", action="version", version=f"vkops {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = flags.add_command(commands, name, module.__doc__ or "")
        command.set_defaults(execute=module.execute)
        module.configure(command)
    words, doubtful = flags.join_numbers(sys.argv[1:] if argv is None else argv)
    options, unknown = (
        parser.parse_known_args(words) if doubtful else (parser.parse_args(words), [])
    )
    paths = getattr(options, "paths", None) or getattr(options, "input", None)
    if doubtful and (unknown or (isinstance(paths, list) and len(paths) > 1)):
        parser.error(
            f"{doubtful[0]} is ambiguous: it could be a size, and it names a file;"
            f" write ./{doubtful[0]} for the file, or join sizes with commas"
        )
    try:
        with _stopping_cleanly(), needing_extras():
            return int(options.execute(options))
    except (Error, OSError) as error:
        print(f"vkops: {flags.worded(error, options) or error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
