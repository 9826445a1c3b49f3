"""Writes an output whole or not at all, and never over something that it does not carry."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from vkops.errors import ArgumentError
from vkops.io import formats
from vkops.io.failures import writing
from vkops.io.formats import Format
from vkops.io.raster import Raster
from vkops.support import files

_ANOTHER = "give another --output"


def check_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite:
        raise ArgumentError(f"{target} exists", fix="give --overwrite to replace it")
    if target.is_dir() and not formats.is_zarr(target):
        raise ArgumentError(f"{target} is a folder of other things", fix=_ANOTHER)


def check_outside(source: Path, target: Path) -> None:
    """Refuse an output that holds an input or is a part of it, since it is replaced whole."""
    if not target.exists() or not (source.is_dir() or target.is_dir()):
        return
    if source.resolve() in target.resolve().parents or target.resolve() in source.resolve().parents:
        raise ArgumentError(f"--output {target} would replace the input", fix="give another")


def _check_in_place(raster: Raster, target: Path, lost: Sequence[str]) -> None:
    """Refuse to replace an input by a result that lacks part of it."""
    if not (raster.path and target.exists()):
        return
    if target.resolve().parent != raster.path.resolve().parent:
        return
    own = formats.of(raster.path).module().survey(raster.path).files or (raster.path,)
    if not any(path.exists() and target.samefile(path) for path in own):
        return
    if lost:
        raise ArgumentError(f"replacing it would destroy {'; '.join(lost)}", fix=_ANOTHER)
    if len(own) > 1 and raster.header is None:  # Only a scan's files are all written again.
        raise ArgumentError(f"{target} is one of its {len(own)} files", fix=_ANOTHER)


def _check_members(raster: Raster, target: Path) -> None:
    """Refuse to replace a Zarr that holds other groups than the result does."""
    is_folder = target.is_dir() and not target.is_symlink()
    if is_folder and (others := formats.ZARR.module().other_members(target, raster.masks)):
        raise ArgumentError(
            f"{target} also holds {', '.join(others)}, which replacing it would destroy",
            fix=f"{_ANOTHER}, or move that out first",
        )


def write(
    raster: Raster, target: Path, format: Format | None = None, *, overwrite: bool = False
) -> list[str]:
    """Write a raster, and return in words what its file said that the output does not.

    The format is by default the one that `target` names. Everything is written in a hidden folder
    first, since some outputs are several files.
    """
    format = format or formats.by_name(target)
    if format is None:
        raise ArgumentError(f"{target.name} names no format", fix="end it in .tif or .zarr")
    with writing(target):
        module = format.module()
        lost = [*raster.dropped, *module.lost(raster, target.name)]
        check_free(target, overwrite)
        _check_in_place(raster, target, lost)
        _check_members(raster, target)
        target.parent.mkdir(parents=True, exist_ok=True)
        with files.scratch(target) as folder, ExitStack() as moves:
            folder.mkdir()
            module.write(raster, folder / target.name)
            for made in sorted(folder.iterdir()):
                check_free(final := target.with_name(made.name), overwrite)
                made.rename(moves.enter_context(files.replacing(final)))
    return lost
