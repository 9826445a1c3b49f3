"""Write a multiscale OME-Zarr from a TIFF, a Zarr or a .npy file.

Each level halves every axis in space, or with --isotropic the finer ones. The axes and the voxel's
size come from the file where it has them.

examples:
  vkops pyramid scan.ome.tif -o scan.zarr
  vkops pyramid cells.npy --labels --axes ZYX --levels 4 -o cells.zarr
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops import dtypes
from vkops.cli import display, flags, formats, levels
from vkops.cli.formats import units
from vkops.cli.formats.volume import SPACE, Arranged, Volume, scan_axes
from vkops.cli.jobs import Writer, fault_in, name_dropped, name_leftovers
from vkops.cli.levels import Pyramid
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError, Error

_SMALLEST_SIDE = 256  # By default, levels go on until no side is longer.
_THREADS = 3  # One can decode and one encode while the third has the device.


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", type=Path)
    add("-o", "--output", metavar="OUT.zarr", type=Path, required=True)
    add(
        "--levels",
        metavar="N",
        type=flags.positive,
        help="with the full size; default: down to 256 a side",
    )
    add("--labels", action="store_true", help="take the commonest value, and not the mean")
    add("--isotropic", action="store_true", help="halve only the axes under twice the finest")
    add("--float32", action="store_true", help="cast the values to it first")
    add("--axes", type=str.upper, help="the input's, such as ZYX or TCZYX")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same files")
    add("--overwrite", action="store_true", help="replace a Zarr that exists")
    flags.add_device(parser)


def _axes(volume: Volume, given: str | None) -> str:
    axes, shape = scan_axes(volume, given).replace("S", "C"), volume.array.shape
    if axes.count("C") > 1 or len(set(axes) & set(SPACE)) < 2 or 0 in shape:
        raise ArgumentError(
            f"its axes are {axes} of {shape}; OME-Zarr needs two or three in space, and one C"
        )
    return axes


def _type(volume: Volume, has_labels: bool, casts: bool) -> DType:
    dtype = dtypes.native(volume.array.dtype)
    if has_labels and (casts or dtype not in dtypes.LABELS):
        fix = "--float32" if casts else "--labels"
        raise ArgumentError(f"it holds {dtype}, and labels are integers; leave out {fix}")
    is_indexed = volume.tiff.get("photometric") == 3
    is_averaged = casts or dtype in (*dtypes.FILTERED, dtypes.FLOAT64)
    if not has_labels and (is_indexed or not is_averaged):
        raise ArgumentError(
            f"it holds {'a palette' if is_indexed else dtype}, whose means would lose values;"
            f" if these are labels, give --labels{', and otherwise --float32' * (not is_indexed)}"
        )
    return dtypes.FLOAT32 if casts else dtype


def _sides(volume: Volume, axes: str) -> list[float]:
    """The voxel's, in one unit."""
    known = [volume.spacing[axis] for axis in axes if axis in volume.spacing]
    sides = [abs(step) * (units.ratio(unit, known[0].unit) or 0) for step, unit, _ in known]
    if len(sides) < len(axes) or not all(sides):
        raise ArgumentError(
            f"it does not give its voxels' size along each of {axes} in known units;"
            " leave out --isotropic"
        )
    return sides


def _factors(sizes: Shape, sides: list[float] | None, count: int | None) -> tuple[Shape, ...]:
    found = tuple(levels.halvings(sizes, sides))
    if count and count > 1 + len(found):
        raise ArgumentError(
            f"--levels {count} would go past a single voxel; give up to {1 + len(found)}"
        )
    shapes = itertools.accumulate(found, levels.shrunk, initial=sizes)
    return found[: count - 1 if count else sum(max(shape) > _SMALLEST_SIDE for shape in shapes)]


@contextmanager
def _workers(options: argparse.Namespace) -> Iterator[tuple[Callable[..., Any], int]]:
    """What starts a call and gives its future, and how many to start at once."""
    if options.scheduler:
        from distributed import Client

        try:
            client = Client(options.scheduler)
        except (OSError, ValueError) as error:
            raise ArgumentError(
                f"cannot reach --scheduler {options.scheduler}: {error}; check its address"
            ) from error
        with client:
            yield client.submit, 4 * max(sum(client.nthreads().values()), 1)
        return
    device = flags.open_device(options)

    def on_device(function: Callable[..., Any], *arguments: Any) -> None:
        with device:
            function(*arguments)

    with ThreadPoolExecutor(_THREADS) as pool:
        yield lambda *call: pool.submit(on_device, *call), _THREADS


def _fill(pyramid: Pyramid, work: list[list[Any]], options: argparse.Namespace) -> None:
    done = itertools.count()
    with _workers(options) as (submit, most), display.Progress(sum(map(len, work))) as progress:
        for level, boxes in enumerate(work):
            started: deque[Any] = deque()
            try:
                for box in (*boxes, None):
                    while len(started) >= (most if box else 1):
                        started[0].result()
                        started.popleft()
                        progress.show(next(done), f"level {level}")
                    started += [submit(pyramid.make, level, box)] if box else []
            finally:  # Nothing may write to the folder once it has been removed.
                for future in started:
                    future.exception()


def _write(options: argparse.Namespace) -> list[Shape]:
    from vkops.cli.formats import ome_zarr

    volume, writer = formats.read_volume(options.input), Writer(options.overwrite)
    axes, output = _axes(volume, options.axes), options.output.resolve()
    order = "".join(axis for axis in ome_zarr.ORDER if axis in axes)
    spatial = "".join(axis for axis in order if axis in SPACE)
    has_labels, rank = options.labels or volume.labels is not None, len(spatial)
    volume = replace(volume, labels=volume.labels or {}) if has_labels else volume
    input = Arranged(volume.array, axes, order, dtype=_type(volume, has_labels, options.float32))
    if options.input.resolve().is_relative_to(output):
        raise ArgumentError("--output would replace the input; give another")
    writer.check_free(output)
    name_leftovers([output])
    sides = _sides(volume, spatial) if options.isotropic else None
    factors = _factors(input.shape[-rank:], sides, options.levels)
    chunk, block = levels.tiling(input.shape, input.chunks, rank, input.dtype.itemsize)
    doubled = (*chunk[:-rank], *(2 * n for n in chunk[-rank:]))
    shapes, spacings = [input.shape], [volume.spacing]
    for step in factors:
        shapes.append(levels.shrunk(shapes[-1], step))
        spacings.append(levels.coarser(spacings[-1], spatial, step))
    work = [
        list(levels.blocks(shape, doubled if n else block))
        for n, shape in enumerate(shapes[:-1] or shapes)
    ]
    stored = [
        ome_zarr.Level(shape, spacing, tuple(map(min, chunk, shape)))
        for shape, spacing in zip(shapes, spacings, strict=True)
    ]
    with writer.writing(output) as folder:
        ome_zarr.create_image(
            folder, volume, order, stored, input.dtype, "mode" if has_labels else "mean"
        )
        source = options.input.resolve()
        _fill(Pyramid(source, axes, order, folder, factors, has_labels, input.dtype), work, options)
        for stray in folder.rglob("*.partial"):  # Zarr's, from a worker that was killed.
            stray.unlink()
    name_dropped(options.input, [*volume.dropped, *ome_zarr.lost(volume)])
    return shapes


def execute(options: argparse.Namespace) -> int:
    try:
        with formats.needing_extras():
            shapes = _write(options)
    except Exception as error:
        raise Error(fault_in(options.input, error)) from error
    print(f"Wrote {options.output}, with levels of {', '.join(map(str, shapes))}", file=sys.stderr)
    return 0
