"""Write a multiscale OME-Zarr from a TIFF, a Zarr or a .npy file.

Each level halves every axis in space. The axes and the voxel's size come from the file where it
has them.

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
from pathlib import Path
from typing import Any

from vkops import dtypes
from vkops.cli import display, flags, formats, levels
from vkops.cli.formats.volume import SPACE, Arranged, Volume, named_axes
from vkops.cli.jobs import Writer
from vkops.cli.levels import Pyramid
from vkops.dtypes import Shape
from vkops.errors import ArgumentError, Error

_SMALLEST_SIDE = 256  # By default, levels go on until no side is longer.
_FEW_CHANNELS = 4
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
    add("--axes", type=str.upper, help="the input's, such as ZYX or TCZYX")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same files")
    add("--overwrite", action="store_true", help="replace a Zarr that exists")
    flags.add_device(parser)


def _axes(volume: Volume, given: str | None) -> str:
    shape = volume.array.shape
    is_plain = len(shape) == 2 or (len(shape) == 3 and shape[-1] > _FEW_CHANNELS)
    if not (axes := given or volume.axes or SPACE[-len(shape) :] * is_plain):
        raise ArgumentError(
            f"the axes of its shape {shape} are ambiguous; name them, as --axes CZYX does"
        )
    axes = named_axes(axes, shape).replace("S", "C")
    if axes.count("C") > 1 or len(set(axes) & set(SPACE)) < 2 or 0 in shape:
        raise ArgumentError(
            f"its axes are {axes} of {shape}; OME-Zarr needs two or three in space, and one C"
        )
    return axes


def _check_type(volume: Volume, has_labels: bool) -> None:
    dtype = dtypes.native(volume.array.dtype)
    if has_labels and dtype not in dtypes.LABELS:
        raise ArgumentError(f"it holds {dtype}, and labels are integers; leave out --labels")
    is_indexed = volume.tiff.get("photometric") == 3
    if not has_labels and (is_indexed or dtype not in (*dtypes.FILTERED, dtypes.FLOAT64)):
        raise ArgumentError(
            f"it holds {'a palette' if is_indexed else dtype}, whose means would lose values;"
            " if these are labels, give --labels"
        )


def _shapes(shape: Shape, rank: int, count: int | None) -> list[Shape]:
    found = list(levels.shapes(shape, rank))
    if count and count > len(found):
        raise ArgumentError(
            f"--levels {count} would go past a single voxel; give up to {len(found)}"
        )
    return found[: count or 1 + sum(max(level[-rank:]) > _SMALLEST_SIDE for level in found)]


@contextmanager
def _workers(options: argparse.Namespace) -> Iterator[tuple[Callable[..., Any], int]]:
    """What starts a call and gives its future, and how many to start at once."""
    if options.scheduler:
        from distributed import Client

        with Client(options.scheduler) as client:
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
    input, rank = Arranged(volume.array, axes, order), len(set(order) & set(SPACE))
    _check_type(volume, options.labels)
    if options.input.resolve().is_relative_to(output):
        raise ArgumentError("--output would replace the input; give another")
    writer.check_free(output)
    shapes = _shapes(input.shape, rank, options.levels)
    chunk, block = levels.tiling(input.shape, input.chunks, rank, input.dtype.itemsize)
    doubled = (*chunk[:-rank], *(2 * n for n in chunk[-rank:]))
    work = [
        list(levels.blocks(shape, doubled if n else block))
        for n, shape in enumerate(shapes[:-1] or shapes)
    ]
    sizes = dict(zip(order, input.shape, strict=True))
    with writer.writing(output) as folder:
        spacings = [levels.spacing_at(n, volume.spacing, sizes) for n in range(len(shapes))]
        ome_zarr.describe(folder, order, spacings, "mode" if options.labels else "mean")
        for number, shape in enumerate(shapes):
            ome_zarr.create_array(
                folder / str(number), shape, input.dtype, order, tuple(map(min, chunk, shape))
            )
        _fill(
            Pyramid(options.input.resolve(), axes, order, folder, len(shapes), options.labels),
            work,
            options,
        )
    return shapes


def execute(options: argparse.Namespace) -> int:
    try:
        with formats.needing_extras():
            shapes = _write(options)
    except Exception as error:  # Decoders raise all sorts on a damaged file.
        raise Error(f"{options.input}: {getattr(error, 'strerror', None) or error}") from error
    print(f"Wrote {options.output}, with levels of {', '.join(map(str, shapes))}", file=sys.stderr)
    return 0
