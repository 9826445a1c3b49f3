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
import math
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops import dtypes
from vkops.cli import display, flags, formats, levels
from vkops.cli.formats import units
from vkops.cli.formats.volume import NARROWED, SPACE, Arranged, Spacing, Volume, present, scan_axes
from vkops.cli.jobs import Writer, check_outside, fault_in, name_dropped, name_leftovers
from vkops.cli.levels import Pyramid
from vkops.compiler.descs import Box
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


def _type(volume: Volume, options: argparse.Namespace) -> DType:
    dtype = dtypes.native(volume.array.dtype)
    if volume.labels is not None:
        if options.float32:
            raise ArgumentError("it holds labels, which are integers; leave out --float32")
        if dtype not in dtypes.LABELS:
            fix = "leave out --labels" if options.labels else "save them as such"
            raise ArgumentError(f"it holds {dtype}, and labels are integers; {fix}")
        return dtype
    if volume.has_palette:
        raise ArgumentError("it holds a palette, whose means would lose values; give --labels")
    if options.float32:
        return dtypes.FLOAT32
    if dtype not in (*dtypes.FILTERED, dtypes.FLOAT64):
        raise ArgumentError(
            f"it holds {dtype}, whose means would lose values;"
            " if these are labels, give --labels, and otherwise --float32"
        )
    return dtype


def _sides(volume: Volume, spatial: str) -> list[float]:
    """The voxel's, in one unit."""
    unit, sides = volume.spacing.get(spatial[-1], Spacing()).unit, []
    for axis in spatial:
        step, own, _ = volume.spacing.get(axis, Spacing(0))
        ratio = units.ratio(own, unit) or 0
        sides.append(math.inf if volume.is_filler(axis) else abs(step) * ratio)
    if not all(sides):
        raise ArgumentError(
            f"it does not give its voxels' size along each of {spatial} in known units;"
            " leave out --isotropic"
        )
    return sides


def _factors(sizes: Shape, sides: list[float] | None, count: int | None) -> tuple[Shape, ...]:
    found = tuple(levels.halvings(sizes, sides))
    if count and count > 1 + len(found):
        raise ArgumentError(
            f"--levels {count} would go past a single voxel; give up to {1 + len(found)}"
        )
    if count:
        return found[: count - 1]
    shapes = itertools.accumulate(found, levels.shrunk, initial=sizes)
    return found[: sum(max(shape) > _SMALLEST_SIDE for shape in shapes)]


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


def _in_turn(calls: Iterable[Any], most: int) -> Generator[None, None, None]:
    """Takes futures so that up to `most` are going, and yields as each is done."""
    going: deque[Any] = deque()
    try:
        for future in calls:
            going.append(future)
            if len(going) == most:
                yield going[0].result()
                going.popleft()
        for future in going:
            yield future.result()
    finally:  # Nothing may write to the folder once it has been removed.
        for future in going:
            future.exception()


def _fill(pyramid: Pyramid, work: list[list[Box]], options: argparse.Namespace) -> None:
    done = itertools.count()
    with _workers(options) as (submit, most), display.Progress(sum(map(len, work))) as progress:
        for level, boxes in enumerate(work):
            calls = (submit(pyramid.make, level, box) for box in boxes)
            with closing(_in_turn(calls, most)) as finished:
                for _ in finished:
                    progress.show(next(done), f"level {level}")


def _read(options: argparse.Namespace) -> Volume:
    volume = formats.read_volume(options.input)
    if options.labels:
        volume = replace(volume, labels=volume.labels or {})
    return volume.with_axes(_axes(volume, options.axes))


def _write(options: argparse.Namespace) -> list[Shape]:
    from vkops.cli.formats import ome_zarr

    volume, writer = _read(options), Writer(options.overwrite)
    source, output = options.input.resolve(), options.output.resolve()
    axes, has_labels, dtype = volume.axes or "", volume.labels is not None, _type(volume, options)
    if source == output:
        raise ArgumentError("--output would replace the input; give another")
    check_outside(source, output)
    if output.suffix.lower() != ".zarr" and formats.names_a_file(output):
        raise ArgumentError(
            f"--output {options.output} names another format, and a pyramid is an OME-Zarr folder;"
            " give a name that ends in .zarr"
        )
    writer.check_free(output)
    name_leftovers([output])

    order = "".join(axis for axis in ome_zarr.ORDER if axis in axes)
    spatial = "".join(axis for axis in order if axis in SPACE)
    input, rank = Arranged(volume.array, axes, order), len(spatial)
    sides = _sides(volume, spatial) if options.isotropic else None
    factors = _factors(input.shape[-rank:], sides, options.levels)
    shapes, spacings = [input.shape], [volume.spacing]
    for step in factors:
        shapes.append(levels.shrunk(shapes[-1], step))
        spacings.append(levels.coarser(spacings[-1], spatial, step))

    chunk, block = levels.tiling(input.shape, input.chunks, rank, dtype.itemsize)
    doubled = (*chunk[:-rank], *(2 * n for n in chunk[-rank:]))
    work = [list(levels.blocks(shapes[0], block))]
    work += [list(levels.blocks(shape, doubled)) for shape in shapes[1:-1]]
    stored = [
        ome_zarr.Level(shape, spacing, tuple(map(min, chunk, shape)))
        for shape, spacing in zip(shapes, spacings, strict=True)
    ]
    with writer.writing(output) as folder:
        kind = "mode" if has_labels else "mean"
        ome_zarr.create_image(folder, volume, order, stored, dtype, kind)
        _fill(Pyramid(source, axes, order, folder, factors, has_labels, dtype), work, options)
        for stray in folder.rglob("*.partial"):  # Zarr's, from a worker that was killed.
            stray.unlink()
    narrowed = present({f"{NARROWED} in the smaller levels": factors and dtype == dtypes.FLOAT64})
    name_dropped(options.input, [*volume.dropped, *ome_zarr.lost(volume, order), *narrowed])
    return shapes


def execute(options: argparse.Namespace) -> int:
    try:
        with formats.needing_extras():
            shapes = _write(options)
    except Exception as error:
        raise Error(fault_in(options.input, error)) from error
    print(f"Wrote {options.output}, with levels of {', '.join(map(str, shapes))}", file=sys.stderr)
    return 0
