"""Finds the files that a command was given, and the output of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from vkops.cli import display
from vkops.errors import ArgumentError
from vkops.io import formats
from vkops.io.failures import MissingExtraError
from vkops.io.formats import Format
from vkops.io.raster import Survey

INDICES = ".indices.npy"  # Max pooling's indices lie beside its values, and unpooling looks there.


class Task(NamedTuple):
    """A task is one input and its output. It is unrelated to the `Task` of `schedules/`."""

    source: Path
    target: Path
    format: Format | None  # The target has it. Without one, its name or else the source decides.
    pixels: int | None = None  # A picture has about this many.


class _Search(NamedTuple):
    taken: Collection[Format]
    recursive: bool
    output: Path

    def _why_skipped(self, entry: Path, above: tuple[Path, ...]) -> str | None:
        """Return the reason, with a pair of braces for the plural's ending."""
        if entry.name.startswith("."):
            return "hidden file{}"
        if formats.is_zarr(entry):
            return None
        if entry.is_dir():
            if not self.recursive:
                return "folder{}, for lack of --recursive"
            leads_back = any(folder.is_relative_to(entry.resolve()) for folder in above)
            return "link{} back up the tree" if leads_back else None
        if other := formats.foreign(entry):
            return f"{other[0]} file{{}}, which vkops does not read"
        if not (format := formats.by_name(entry)):
            return "file{} of no known kind"
        if format in self.taken:
            return None
        is_scan = format == formats.SCAN
        return (
            "scan{}, for which there is `vkops resample`" if is_scan else "file{} with no spacing"
        )

    def entries(self, folder: Path, *above: Path) -> Iterator[tuple[Path, str | None]]:
        """Yield each entry, and why it is skipped. Indices and the output folder are left out."""
        above = (*above, folder.resolve())
        for entry in sorted(folder.iterdir()):
            is_folder = entry.is_dir() and not formats.is_zarr(entry)
            if entry.name.endswith(INDICES) or (is_folder and entry.resolve() == self.output):
                continue
            why = self._why_skipped(entry, above)
            if is_folder and not why:
                yield from self.entries(entry, *above)
            else:
                yield entry, why

    def sources(self, paths: Sequence[Path]) -> dict[Path, Path]:
        """Return each source, with its place in an output folder."""
        found, skipped = {}, defaultdict[str, list[Path]](list)
        for path in paths:
            if not path.is_dir() or formats.is_zarr(path):
                found[path] = Path(path.name)
                continue
            for entry, why in self.entries(path):
                if why:
                    skipped[why].append(entry)
                else:
                    found[entry] = entry.relative_to(path)
        for why, entries in skipped.items():
            kind = why.format("s" if len(entries) > 1 else "")
            display.say(f"skipped {len(entries)} {kind}, such as {entries[0]}")
        return found


def _survey(source: Path, taken: Collection[Format]) -> Survey:
    """Take a quick look at a file. A missing extra stops everything.

    A file that cannot be opened gets an empty survey, and says why when it is read.
    """
    try:
        format = formats.of(source)
        return format.module().survey(source) if format in taken else Survey()
    except MissingExtraError:
        raise
    except Exception:
        return Survey()


def _images(sources: Collection[Path], taken: Collection[Format]) -> dict[Path, Survey]:
    """Return one file for each image, since some lie in several."""
    found, claimed = {}, set[Path]()
    for source in sources:
        if not claimed or source.resolve() not in claimed:
            found[source] = _survey(source, taken)
            claimed |= {path.resolve() for path in found[source].files if path != source.resolve()}
    return found


def _is_file(output: str) -> bool:
    path = Path(output)
    if path.suffix.lower() != ".zarr" and (path.is_dir() or output.endswith(("/", "\\"))):
        return False
    if other := formats.foreign(path):
        raise ArgumentError(
            f"--output {output} names a {other[0]} file, which vkops does not write",
            fix="give a .tif, a .zarr or a .nii.gz, or end a folder's name with a slash",
        )
    return formats.by_name(path) is not None


def planned(
    paths: Sequence[Path], output: str, taken: Collection[Format], recursive: bool
) -> list[Task]:
    """Return a task for each image among these files and folders."""
    places = _Search(taken, recursive, Path(output).resolve()).sources(paths)
    images, is_file = _images(places, taken), _is_file(output)
    if not images:
        raise ArgumentError(f"found no image or volume in {', '.join(map(str, paths))}")
    if is_file and len(images) > 1:
        raise ArgumentError(
            f"--output {output} is one file, for {len(images)} inputs", fix="give a folder"
        )
    tasks: dict[Path, Task] = {}
    for source, survey in images.items():
        target = Path(output) if is_file else Path(output, places[source])
        if target in tasks:
            raise ArgumentError(
                f"{tasks[target].source} and {source} would both be {target}", fix="run them apart"
            )
        tasks[target] = Task(source, target, formats.by_name(target), survey.pixels)
    return [*tasks.values()]
