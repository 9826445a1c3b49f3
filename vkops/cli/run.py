"""Apply an operator to images, TIFF stacks, Zarr and .npy files.

Each operator's flags are its arguments: see `vkops run OPERATOR --help`.

examples:
  vkops run resize --short-side 256 --size 224 --filter bicubic photos/ -o small/
  vkops run interpolate --size 224 224 --mode bicubic --antialias photos/ -o small/
  vkops run interpolate --scale-factor 0.5 --mode nearest mask.png -o half.png
  vkops run avg_pool3d --kernel-size 2 --axes DHW scan.npy -o half.npy
"""

from __future__ import annotations

import argparse
import inspect
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vkops.calls.operator import Operator
from vkops.calls.options import REQUIRED
from vkops.cli import display, flags, formats, resize, volumes
from vkops.cli.jobs import FileJob, fault_in, name_leftovers
from vkops.device import Device
from vkops.errors import ArgumentError, Error
from vkops.operators import commands

_SUFFIXES = {*formats.IMAGES, *formats.VOLUMES}
_STREAM_BYTES = 64 << 20
_BATCH = 16  # The pictures that a worker resizes at once.
_WORKERS = 3  # One can decode and one encode while the third has the device.


def _help(operator: Operator) -> str:
    """The docstring, with a command in place of its example."""
    required = [option for option in operator.options if option.default is REQUIRED]
    given = " ".join(f"{flags.flag_of(o.name)} 2" for o in required or operator.options[:1])
    files = "photos/ -o results/" if operator.rank in (2, None) else "data.npy -o result.npy"
    prose = (inspect.getdoc(operator.function) or "").partition(">>>")[0]
    return f"{prose}example:\n  vkops run {operator.name} {given} {files}"


def _add_command(parsers: Any, name: str, doc: str) -> argparse.ArgumentParser:
    command = flags.add_command(parsers, name, doc)
    command.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a file or a folder")
    command.add_argument("-o", "--output", required=True, help="a folder, or a file for one input")
    command.add_argument("--overwrite", action="store_true", help="replace files that exist")
    command.add_argument("-r", "--recursive", action="store_true", help="keep a folder's tree")
    flags.add_device(command)
    return command


def configure(parser: argparse.ArgumentParser) -> None:
    parsers = parser.add_subparsers(metavar="OPERATOR", required=True)
    command = _add_command(parsers, "resize", resize.__doc__)
    command.set_defaults(job=resize.PictureResize.checked)
    resize.add_options(command)
    for name, operator in commands().items():
        command = _add_command(parsers, name, _help(operator))
        command.set_defaults(job=partial(_job, operator))
        command.add_argument("--axes", type=str.upper, help="of a volume, such as ZYX, HWC or NCHW")
        command.add_argument("--float32", action="store_true", help="cast the values to it first")
        flags.add_options(command, operator)


def _job(operator: Operator, options: argparse.Namespace) -> FileJob:
    given = flags.given_options(options, operator)
    job = FileJob(options.overwrite, operator, given, options.axes, options.float32)
    job.check()
    return job


def _entries(folder: Path, recurses: bool, output: Path) -> Iterator[tuple[Path, bool]]:
    """Each with whether it is to be read. Hidden ones, indices and the output are no entries."""
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name.endswith(volumes.INDICES):
            continue
        if not entry.is_dir() or formats.is_zarr(entry):
            yield entry, entry.is_dir() or entry.suffix.lower() in _SUFFIXES
        elif entry.resolve() != output:
            # A link may lead back up the tree.
            descends = recurses and not folder.resolve().is_relative_to(entry.resolve())
            yield from _entries(entry, recurses, output) if descends else [(entry, False)]


def _sources(options: argparse.Namespace) -> dict[Path, Path]:
    """Each with its place in an output folder."""
    found, skipped = {}, []
    for path in options.paths:
        if not path.is_dir() or formats.is_zarr(path):
            found[path] = Path(path.name)
            continue
        for entry, is_read in _entries(path, options.recursive, Path(options.output).resolve()):
            if is_read:
                found[entry] = entry.relative_to(path)
            else:
                skipped.append(entry)
    folders = [entry for entry in skipped if entry.is_dir()]
    for entries, what in (
        ([entry for entry in skipped if not entry.is_dir()], "file{} of no known kind"),
        (folders, "folder{}" + ", for lack of --recursive" * (not options.recursive)),
    ):
        if entries:
            kind = what.format("s" * (len(entries) > 1))
            display.say(f"skipped {len(entries)} {kind}, such as {entries[0]}")
    return found


def _targets(sources: dict[Path, Path], output: str) -> list[Path]:
    path = Path(output)
    is_folder = path.suffix.lower() != ".zarr" and (path.is_dir() or output.endswith(("/", "\\")))
    if is_folder or path.suffix.lower() not in _SUFFIXES:
        return [path / place for place in sources.values()]
    if len(sources) > 1:
        raise ArgumentError(
            f"--output {output} is one file, for {len(sources)} inputs; give a folder"
        )
    return [path]


def _is_volume(job: FileJob | resize.PictureResize, source: Path, target: Path) -> bool:
    """A file that cannot be read says why when it is processed."""
    with suppress(Exception):
        return formats.is_volume(source, target if isinstance(job, FileJob) else None)
    return False


def _volume(
    job: FileJob | resize.PictureResize, device: Device, source: Path, target: Path
) -> str | None:
    """What went wrong, if anything did."""
    try:
        if not isinstance(job, FileJob):
            raise ArgumentError("resize takes images; use `vkops run interpolate` on a volume")
        with device, formats.needing_extras():
            volumes.process(job, source, target)
    except Exception as error:
        return fault_in(source, error)
    return None


def _pictures(
    job: FileJob | resize.PictureResize, device: Device, targets: dict[Path, Path]
) -> dict[Path, str]:
    try:
        with formats.needing_extras():
            from vkops.cli import pictures  # Late, because its libraries are optional.
    except Error as error:
        return {source: fault_in(source, error) for source in targets}
    with device:
        return pictures.process(job, targets)


def execute(options: argparse.Namespace) -> int:
    job = options.job(options)
    sources = _sources(options)
    if not sources:
        raise ArgumentError(f"found no image or volume in {', '.join(map(str, options.paths))}")
    pairs: dict[Path, Path] = {}
    for source, target in zip(sources, _targets(sources, options.output), strict=True):
        if pairs.setdefault(target, source) != source:
            raise ArgumentError(
                f"{pairs[target]} and {source} would both be {target}; run them apart"
            )
    name_leftovers(pairs)
    device, failures = flags.open_device(options, stream_bytes=_STREAM_BYTES), 0
    pool = ThreadPoolExecutor(_WORKERS)
    try:
        # A volume can take long, so it stays on the thread that Ctrl-C reaches.
        flat = [(s, t) for t, s in pairs.items() if not _is_volume(job, s, t)]
        started: dict[Path, Future[dict[Path, str]]] = {}
        count = 1 if isinstance(job, FileJob) else min(_BATCH, len(flat) // _WORKERS + 1)
        for batch in (dict(flat[at : at + count]) for at in range(0, len(flat), count)):
            started |= dict.fromkeys(batch, pool.submit(_pictures, job, device, batch))
        with display.Progress(len(pairs)) as progress:
            for done, (target, source) in enumerate(pairs.items()):
                progress.show(done, source.name)
                fault = (
                    started[source].result().get(source)
                    if source in started
                    else _volume(job, device, source, target)
                )
                if fault:
                    failures += 1
                    display.say(fault)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"Wrote {len(pairs) - failures} of {len(pairs)} files", file=sys.stderr)
    return bool(failures)
