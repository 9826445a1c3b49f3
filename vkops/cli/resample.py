"""Resample scans to a new voxel size, or onto another scan's grid.

It reads NIfTI, Analyze, MGH, TIFF and OME-Zarr. The sizes are in the file's own units and order of
axes, which for NIfTI is X, Y, Z. Every point stays where it was.

examples:
  vkops resample ct.nii.gz -o ct-1mm.nii.gz --spacing 1
  vkops resample masks/ -o small/ --spacing 1.5 1.5 3 --labels
  vkops resample pet.nii.gz -o pet-on-ct.nii.gz --like ct.nii.gz
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vkops import io
from vkops.cli import axes, display, flags, labels, pipeline, tasks
from vkops.cli.pipeline import Job, Report
from vkops.cli.sampling import Sampling
from vkops.cli.tasks import Task
from vkops.dtypes import BOOL, FLOAT32, Array
from vkops.errors import ArgumentError
from vkops.io import Raster, formats, units
from vkops.io.failures import MissingExtraError, cause_of
from vkops.io.raster import Move, Spacing

_NOISE = 1e-9  # Two affines' product is off by less than this many cells.


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_files(parser, "input")
    grid, add = parser.add_mutually_exclusive_group(required=True), parser.add_argument
    grid.add_argument("--spacing", type=flags.list_of(float), metavar="S [S S]", help="a new size")
    grid.add_argument("--like", type=Path, metavar="REFERENCE", help="take this scan's grid")
    add("--order", type=int, choices=(0, 1, 3), help="of the spline; default: 3")
    add("--anti-alias", action="store_true", help="first smooth each axis that shrinks")
    labels.add_flag(parser, "the one with the most linear weight")
    flags.add_reading(parser)
    flags.add_device(parser)


def _new_steps(raster: Raster, given: Any) -> dict[str, float]:
    """Read `--spacing`, which has one size, or one for each axis in space in the file's order."""
    listed = "".join(axis for axis in raster.sizes if axis in raster.spatial)
    if not isinstance(given, tuple):
        listed = "".join(axis for axis in listed if not raster.is_filler(axis))
        own = [raster.spacing[axis].unit for axis in listed]
        if len(set(own)) > 1:
            raise ArgumentError(f"its axes are in {own}", fix="give --spacing a size for each")
        given = (given,) * len(listed)
    if len(given) != len(listed) or not all(step and 0 < step < math.inf for step in given):
        raise ArgumentError(
            f"--spacing {' '.join(map(str, given))} does not fit the axes {listed}",
            fix="give one size above 0, or one for each",
        )
    return dict(zip(listed, given, strict=True))


def _moves(raster: Raster, spacing: Any) -> dict[str, Move]:
    """Return the new cells along each axis that `--spacing` changes.

    Steps are rounded to six digits first, so that an image and its mask get the same sides.
    """
    moves = {}
    for axis, step in _new_steps(raster, spacing).items():
        old, new = (float(f"{x:.6g}") for x in (abs(raster.spacing[axis].step), step))
        if (size := raster.sizes[axis]) > 1:
            moves[axis] = Move.within_edges(size, max(round(size * old / new), 1))
    return moves


def _check_measured(raster: Raster) -> None:
    if unknown := [
        axis for axis in raster.spatial if not raster.spacing.get(axis, Spacing(0)).step
    ]:
        raise ArgumentError(
            f"it does not give its voxels' size along {', '.join(unknown)}",
            fix="mend its affine"
            if raster.header is not None
            else "resize it by a factor, with `vkops run interpolate`",
        )
    if np.linalg.matrix_rank(raster.affine[:3, :3]) < 3:
        raise ArgumentError("its affine gives two axes one direction", fix="mend its header")


def _reference(path: Path) -> Raster:
    try:
        _check_measured(reference := axes.for_scan(io.read(path), None))
    except MissingExtraError:
        raise
    except Exception as error:
        raise ArgumentError(f"--like {path}: {cause_of(error)}") from error
    for note in reference.notes:
        display.say(f"{path}: {note}")
    return reference


def _matrix(raster: Raster, reference: Raster) -> Array:
    """Return the 4 x 4 matrix from the reference's cells to the raster's."""
    systems = [x.place and x.place.reference_system for x in (raster, reference)]
    own, others = (x.spacing for x in (raster, reference))
    ratios = [
        units.ratio(others[a].unit, own[a].unit) if a in {*own} & {*others} else 1 for a in "XYZ"
    ]
    if raster.header is not None:  # Many programs drop a scan's unit, and keep its numbers.
        ratios = [ratio or 1 for ratio in ratios]
    if systems[0] != systems[1] or None in ratios:
        raise ArgumentError(
            "it shares no reference system or units with --like",
            fix="give a reference of the same kind, in the same reference system",
        )
    if any(reference.sizes[axis] > 1 for axis in {*reference.spatial} - {*raster.spatial}):
        raise ArgumentError(
            f"it has the axes {raster.spatial}, and --like has {reference.spatial}",
            fix="give a reference with the same axes",
        )
    matrix = (
        np.linalg.inv(raster.affine) @ np.diag(np.array([*ratios, 1], float)) @ reference.affine
    )
    # Noise would otherwise put the edge of a grid that both share outside the scan.
    return np.where(abs(matrix - np.rint(matrix)) < _NOISE, np.rint(matrix), matrix)


def _on_grid(raster: Raster, reference: Raster, fill: Callable[[Raster], None]) -> Raster:
    """Return the pending raster with the reference's cells, measured in its own units."""
    spacing = dict(raster.spacing)
    for axis in {*"XYZ"} & {*spacing} & {*reference.spacing}:
        (step, unit, origin), own = reference.spacing[axis], spacing[axis].unit
        ratio = units.ratio(unit, own) or 1
        spacing[axis] = Spacing(step * ratio, own, origin * ratio)
    sizes = {axis: reference.sizes.get(axis, 1) for axis in raster.spatial}
    return replace(raster.pending(sizes, fill), spacing=spacing, place=reference.place)


class Resample(Job):
    """This job gives each file the voxel size of `--spacing`, or the grid of `--like`."""

    formats = (formats.SCAN, formats.TIFF, formats.ZARR)
    stream_bytes = 192 << 20

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._reference = _reference(options.like) if options.like else None

    def _check_target(self, raster: Raster, task: Task) -> None:
        """Refuse `--axes` for a scan, and an output format that would lose its orientation."""
        if raster.header is None:
            return
        if task.format not in (formats.SCAN, None):
            raise ArgumentError(
                f"{task.target.name} would lose the scan's place and its orientation",
                fix="write NIfTI from NIfTI, as a .nii or a .nii.gz",
            )
        if self.options.axes:
            raise ArgumentError("a scan names its own axes", fix="leave out --axes")

    def _holds_labels(self, raster: Raster) -> bool:
        """Return whether the values are labels, and refuse flags that do not suit the answer."""
        options = self.options
        spoilers = {
            "--float32": options.float32,
            "--order 3": options.order == 3,
            "--anti-alias": options.anti_alias,
        }
        if labels.are_held(raster, options.labels, options.order is not None or options.float32):
            if flag := next((flag for flag, is_given in spoilers.items() if is_given), None):
                raise ArgumentError(
                    f"it holds labels, which {flag} would spoil", fix="leave it out"
                )
            return True
        if raster.dtype == BOOL and options.order != 0 and not options.float32:
            raise ArgumentError(
                "it holds bool, which cannot be blended", fix="give --float32 or --labels"
            )
        return False

    def operate(self, raster: Raster, task: Task, report: Report) -> Raster:
        """Return the pending raster on the new grid.

        Nothing is sampled here. The format's writer makes room in the output, and then calls `fill`
        through `Raster.store`.
        """
        options, reference = self.options, self._reference
        self._check_target(raster, task)
        raster = axes.for_scan(raster, options.axes)
        has_labels, order = self._holds_labels(raster), raster.space_last
        _check_measured(raster)
        raster = raster.astype(FLOAT32) if options.float32 else raster
        degree = 3 if options.order is None else options.order
        sample = Sampling(degree, has_labels and degree > 0, options.anti_alias, task.target)
        blends = not has_labels and (degree > 0 or options.anti_alias)

        def fill(stored: Raster) -> None:
            source, out = raster.arranged(order), stored.arranged(order)
            if blends and _has_gaps(raster):
                sample.around_gaps(source, out, raster.nodata)
            else:
                sample(source, out)

        if reference:
            matrix = labels.in_order(_matrix(raster, reference), order)
            outside = raster.zero if raster.nodata is None else raster.nodata
            sample = replace(sample, matrix=matrix, outside=outside)
            result = _on_grid(raster, reference, fill)
        else:
            result = raster.moved(_moves(raster, options.spacing), fill)
        described = raster.labels if has_labels else None
        if has_labels and described is None and task.format == formats.ZARR:
            described = {}  # OME-Zarr can say that it holds labels.
        result = replace(result, labels=described, is_blended=blends)
        return labels.carry(raster, result)


def _has_gaps(raster: Raster) -> bool:
    """Return whether any cell holds no-data, NaN or an infinity. This may read them all."""
    if raster.dtype.kind != "f":
        return raster.has_empty_cells()
    nodata = math.inf if raster.nodata is None else raster.nodata
    return raster.holds(lambda values: ~np.isfinite(values) | (values == nodata))


def execute(options: argparse.Namespace) -> int:
    job = Resample(options)
    found = tasks.planned(options.input, options.output, job.formats, options.recursive)
    return pipeline.execute(job, found)
