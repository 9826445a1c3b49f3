"""Write a multiscale OME-Zarr from a TIFF, a Zarr, a picture or a .npy file.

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
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from vkops import dtypes
from vkops.cli import axes, flags, labels, levels, pipeline, workers
from vkops.cli.levels import Pyramid
from vkops.cli.pipeline import Job, Report
from vkops.cli.tasks import Task
from vkops.device import Device
from vkops.dtypes import Shape
from vkops.errors import ArgumentError
from vkops.io import Raster, arrays, formats, units
from vkops.io.arrays import Arranged, Key
from vkops.io.raster import Move, Spacing

_SMALLEST_SIDE = 256  # By default, levels go on until no side is longer.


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
    labels.add_flag(parser, "the commonest")
    add("--isotropic", action="store_true", help="halve only the axes under twice the finest")
    flags.add_reading(parser)
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same files")
    add("--overwrite", action="store_true", help="replace a Zarr that exists")
    flags.add_device(parser)


def _sides(raster: Raster) -> list[float]:
    """Return the voxel's sides, in one unit."""
    spatial = raster.spatial
    unit, sides = raster.spacing.get(spatial[-1], Spacing()).unit, []
    for axis in spatial:
        step, own, _ = raster.spacing.get(axis, Spacing(0))
        ratio = units.ratio(own, unit) or 0
        sides.append(math.inf if raster.is_filler(axis) else abs(step) * ratio)
    if not all(sides):
        raise ArgumentError(
            f"it does not give its voxels' size along each of {spatial} in known units",
            fix="leave out --isotropic",
        )
    return sides


def _factors(sizes: Shape, sides: list[float] | None, count: int | None) -> tuple[Shape, ...]:
    found = tuple(levels.halvings(sizes, sides))
    if count and count > 1 + len(found):
        raise ArgumentError(
            f"--levels {count} would go past a single voxel", fix=f"give up to {1 + len(found)}"
        )
    if count:
        return found[: count - 1]
    shapes = itertools.accumulate(found, levels.shrunk, initial=sizes)
    return found[: sum(max(shape) > _SMALLEST_SIDE for shape in shapes)]


def _filled_already(level: Raster) -> None:
    """Do nothing, since the `fill` of the full size makes every level."""


class MakePyramid(Job):
    stream_bytes = None

    def open_device(self) -> Device | None:
        return None if self.options.scheduler else super().open_device()

    def _prepared(self, raster: Raster) -> Raster:
        """Decide between labels and intensities, and apply `--float32`."""
        float32 = self.options.float32
        if labels.are_held(raster, self.options.labels, float32):
            if float32:
                raise ArgumentError(
                    "it holds labels, which are integers", fix="leave out --float32"
                )
            return replace(raster, labels=raster.labels or {})
        if not float32 and raster.dtype not in dtypes.FILTERED:
            raise ArgumentError(
                f"it holds {raster.dtype}, whose means would lose values",
                fix="if these are labels, give --labels, and otherwise --float32",
            )
        return replace(raster.astype(dtypes.FLOAT32) if float32 else raster, labels=None)

    def _fill(self, pyramid: Pyramid, work: list[list[Key]], report: Report) -> None:
        done, total = itertools.count(1), sum(map(len, work))
        with workers.started(self.options.scheduler) as (submit, most):
            for level, keys in enumerate(work):
                calls = (submit(pyramid.make, level, key) for key in keys)
                with closing(workers.in_turn(calls, most)) as finished:
                    for _ in finished:
                        report(next(done) / total)
        levels.opened.cache_clear()
        # Zarr leaves its temporary files behind when a worker is killed.
        for stray in pyramid.folder.rglob("*.partial"):
            stray.unlink()

    def _levels(self, raster: Raster, factors: tuple[Shape, ...], report: Report) -> Raster:
        """Return the pending pyramid of an image, or of one of its labels."""
        own, spatial, rank = raster.axes or "", raster.spatial, len(raster.spatial)
        order = formats.ZARR.module().order_of(own)
        input = Arranged(raster.values, own, order)
        chunk, box = levels.tiling(input, order, rank)
        shapes = [*itertools.accumulate(factors, levels.shrunk, initial=input.shape)]

        def fill(stored: Raster) -> None:
            assert raster.path
            assert stored.path
            doubled = (*chunk[:-rank], *(2 * n for n in chunk[-rank:]))
            work = [[*arrays.keys(shapes[0], box)]]
            work += [[*arrays.keys(shape, doubled)] for shape in shapes[1:-1]]
            source, folder = raster.path.resolve(), stored.path.resolve().parent
            details = factors, raster.labels is not None, raster.dtype
            self._fill(Pyramid(source, own, order, folder, *details), work, report)

        spacing, chunks = dict.fromkeys(spatial, Spacing()), dict(zip(order, chunk, strict=True))
        made = [
            replace(raster, spacing=spacing | raster.spacing, coarser=()).pending({}, fill, chunks)
        ]
        for shape, steps in zip(shapes[1:], factors, strict=True):
            sides = zip(spatial, shape[-rank:], steps, strict=True)
            moves = {axis: Move(size, step, (step - 1) / 2) for axis, size, step in sides}
            made.append(made[-1].moved(moves, _filled_already, chunks))
        masks = {name: self._levels(mask, factors, report) for name, mask in raster.masks.items()}
        return replace(made[0], coarser=tuple(made[1:]), masks=masks)

    def operate(self, raster: Raster, task: Task, report: Report) -> Raster:
        raster = axes.for_scan(raster, self.options.axes)
        if not formats.ZARR.module().order_of(raster.axes) or 0 in raster.shape:
            raise ArgumentError(
                f"its axes are {raster.axes} of {raster.shape}",
                fix="OME-Zarr needs two or three in space, and one C",
            )
        raster = self._prepared(raster)
        sizes = tuple(raster.sizes[axis] for axis in raster.spatial)
        sides = _sides(raster) if self.options.isotropic else None
        return self._levels(raster, _factors(sizes, sides, self.options.levels), report)


def execute(options: argparse.Namespace) -> int:
    source, output = options.input, options.output
    if source.resolve() == output.resolve():
        raise ArgumentError("--output would replace the input", fix="give another")
    if formats.by_name(output) not in (formats.ZARR, None) or formats.foreign(output):
        raise ArgumentError(
            f"--output {output} names another format, and a pyramid is an OME-Zarr folder",
            fix="give a name that ends in .zarr",
        )
    return pipeline.execute(MakePyramid(options), [Task(source, output, formats.ZARR)])
