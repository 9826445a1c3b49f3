"""The `vkops` command. It exits with 1 on a failure, 2 on bad usage and 130 on Ctrl-C."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from vkops.cli import bench, check, flags, formats, info, pyramid, report, run, tune
from vkops.errors import Error
from vkops.version import __version__

_COMMANDS = {
    "info": info,
    "check": check,
    "bench": bench,
    "tune": tune,
    "report": report,
    "run": run,
    "pyramid": pyramid,
}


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
    if doubtful and (unknown or len(options.paths) > 1):
        parser.error(
            f"{doubtful[0]} is ambiguous: it could be a size, and it names a file;"
            f" write ./{doubtful[0]} for the file, or join sizes with commas"
        )
    try:
        with formats.needing_extras():
            return int(options.execute(options))
    except (Error, OSError) as error:
        print(f"vkops: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
