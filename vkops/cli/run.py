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
from collections import defaultdict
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
Job = FileJob | resize.PictureResize
_STREAM_BYTES = 64 << 20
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


def _why_skipped(entry: Path, recurses: bool, above: tuple[Path, ...]) -> str | None:
    """With a place for the plural's ending."""
    if entry.name.startswith("."):
        return "hidden file{}"
    if not entry.is_dir():
        if formats.is_nifti(entry):
            return "NIfTI file{}, for which there is `vkops resample`"
        return None if entry.suffix.lower() in _SUFFIXES else "file{} of no known kind"
    if formats.is_zarr(entry):
        return None
    if not recurses:
        return "folder{}, for lack of --recursive"
    leads_back = any(folder.is_relative_to(entry.resolve()) for folder in above)
    return "link{} back up the tree" if leads_back else None


def _entries(
    folder: Path, options: argparse.Namespace, above: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, str | None]]:
    """Each with why it is skipped, if it is. Indices and the output folder are no entries."""
    above = (*above, folder.resolve())
    for entry in sorted(folder.iterdir()):
        is_folder = entry.is_dir() and not formats.is_zarr(entry)
        if entry.name.endswith(volumes.INDICES):
            continue
        if is_folder and entry.resolve() == Path(options.output).resolve():
            continue
        why = _why_skipped(entry, options.recursive, above)
        if is_folder and not why:
            yield from _entries(entry, options, above)
        else:
            yield entry, why


def _sources(options: argparse.Namespace) -> dict[Path, Path]:
    """Each with its place in an output folder."""
    found, skipped = {}, defaultdict[str, list[Path]](list)
    for path in options.paths:
        if not path.is_dir() or formats.is_zarr(path):
            found[path] = Path(path.name)
            continue
        for entry, why in _entries(path, options):
            if why:
                skipped[why].append(entry)
            else:
                found[entry] = entry.relative_to(path)
    for why, entries in skipped.items():
        kind = why.format("s" if len(entries) > 1 else "")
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


def _planned(options: argparse.Namespace) -> dict[Path, Path]:
    """Each source's target."""
    sources = _sources(options)
    if not sources:
        raise ArgumentError(f"found no image or volume in {', '.join(map(str, options.paths))}")
    targets = dict(zip(sources, _targets(sources, options.output), strict=True))
    first: dict[Path, Path] = {}
    for source, target in targets.items():
        if first.setdefault(target, source) != source:
            raise ArgumentError(
                f"{first[target]} and {source} would both be {target}; run them apart"
            )
    return targets


def _is_volume(job: Job, source: Path, target: Path) -> bool:
    """A file that cannot be read says why when it is processed."""
    with suppress(Exception):
        return formats.is_volume(source, target if isinstance(job, FileJob) else None)
    return False


def _volume(job: Job, device: Device, source: Path, target: Path) -> str | None:
    """What went wrong, if anything did."""
    try:
        if not isinstance(job, FileJob):
            raise ArgumentError("resize takes images; use `vkops run interpolate` on a volume")
        with device, formats.needing_extras():
            volumes.process(job, source, target)
    except Exception as error:
        return fault_in(source, error)
    return None


def _start_pictures(
    job: Job, device: Device, targets: dict[Path, Path], pool: ThreadPoolExecutor
) -> dict[Path, Future[dict[Path, str]]]:
    """For each source, the future faults of its batch."""
    started: dict[Path, Future[dict[Path, str]]] = {}
    try:
        with formats.needing_extras():
            from vkops.cli import pictures  # Late, because its libraries are optional.
    except Error as error:  # Any volumes go on.
        faults = {source: fault_in(source, error) for source in targets}
        return dict.fromkeys(targets, pool.submit(lambda: faults))
    for batch in pictures.batches(job, targets, _WORKERS):
        started |= dict.fromkeys(batch.targets, pool.submit(pictures.process, job, device, batch))
    return started


def execute(options: argparse.Namespace) -> int:
    job, targets = options.job(options), _planned(options)
    name_leftovers(targets.values())
    device, failures = flags.open_device(options, stream_bytes=_STREAM_BYTES), 0
    pool = ThreadPoolExecutor(_WORKERS)
    try:
        # A volume can take long, so it stays on the thread that Ctrl-C reaches.
        flat = {s: t for s, t in targets.items() if not _is_volume(job, s, t)}
        started = _start_pictures(job, device, flat, pool) if flat else {}
        with display.Progress(len(targets)) as progress:
            for done, (source, target) in enumerate(targets.items()):
                progress.show(done, source.name)
                if source in started:
                    fault = started[source].result().get(source)
                else:
                    fault = _volume(job, device, source, target)
                if fault:
                    failures += 1
                    display.say(fault)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"Wrote {len(targets) - failures} of {len(targets)} files", file=sys.stderr)
    return bool(failures)
