"""Resample a scan to a new voxel size: NIfTI, a TIFF stack or OME-Zarr.

The sizes are in the file's own units and order of axes, which for NIfTI is X, Y, Z. The scan keeps
its edges, so every point stays where it was.

examples:
  vkops resample ct.nii.gz -o ct-1mm.nii.gz --spacing 1
  vkops resample organs.nii.gz -o organs-small.nii.gz --spacing 1.5 1.5 3 --labels
"""

from __future__ import annotations

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops import dtypes, ndimage
from vkops.cli import flags, formats
from vkops.cli.formats.volume import SPACE, Arranged, Volume, reading, scan_axes
from vkops.cli.jobs import Writer, check_outside, fault_in, name_dropped, name_leftovers
from vkops.dtypes import FLOAT32, FLOAT64, DType, Shape
from vkops.errors import ArgumentError, Error
from vkops.operators.ndimage.affine import ZOOM_LABELS

_STREAM_BYTES = 192 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="IN", type=Path)
    add("-o", "--output", metavar="OUT", type=Path, required=True)
    add("--spacing", type=flags.list_of(float), metavar="S [S S]", required=True)
    add("--order", type=int, choices=(0, 1, 3), help="of the spline; default: 3")
    add("--labels", action="store_true", help="take the label with the most linear weight")
    add("--float32", action="store_true", help="cast the values to it first")
    add("--axes", type=str.upper, help="the input's, such as ZYX or TCZYX")
    add("--overwrite", action="store_true", help="replace an output that exists")
    flags.add_device(parser)


class _Resampling:
    """`listed` has the axes in space, in the order of `--spacing`."""

    def __init__(self, volume: Volume, listed: str, options: argparse.Namespace) -> None:
        self._volume, self._options, self._axes = volume, options, volume.axes or ""
        is_marked = volume.labels is not None or volume.tiff.get("colormap") is not None
        self.has_labels = options.labels or is_marked
        if self.has_labels and (options.order == 3 or options.float32):
            flag = "--float32" if options.float32 else "--order 3"
            raise ArgumentError(f"it holds labels, which {flag} would spoil; leave that out")
        sizes = dict(zip(self._axes, volume.array.shape, strict=True))
        steps = {axis: abs(volume.spacing[axis].step) for axis in listed if axis in volume.spacing}
        wanted = zip(listed, self._spacing(listed, steps), strict=True)
        self._sizes = sizes | {a: max(round(sizes[a] * steps[a] / new), 1) for a, new in wanted}
        self.scales = {axis: sizes[axis] / self._sizes[axis] for axis in listed}
        self.shape: Shape = tuple(self._sizes.values())
        self.dtype: DType = FLOAT32 if options.float32 else dtypes.native(volume.array.dtype)
        self._narrows = self.dtype == FLOAT64 and not self.has_labels and options.order != 0
        self.dropped = [*volume.dropped, *["its digits past float32's"] * self._narrows]

    def _spacing(self, listed: str, steps: dict[str, float]) -> tuple[float, ...]:
        if unknown := [axis for axis in listed if not steps.get(axis)]:
            raise ArgumentError(
                f"it does not give its voxels' size along {', '.join(unknown)};"
                " resize it by a factor, with `vkops run interpolate`"
            )
        given, units = self._options.spacing, [self._volume.spacing[axis].unit for axis in listed]
        if not isinstance(given, tuple) and len(set(units)) > 1:
            raise ArgumentError(f"its axes are in {units}; give --spacing a size for each")
        sizes = given if isinstance(given, tuple) else (given,) * len(listed)
        if len(sizes) != len(listed) or not all(size and 0 < size < math.inf for size in sizes):
            raise ArgumentError(
                f"--spacing {' '.join(map(str, sizes))} does not fit the axes {listed};"
                " give one size above 0, or one for each"
            )
        return sizes

    def result(self) -> Volume:
        volume, spacing = self._volume, dict(self._volume.spacing)
        for axis, scale in self.scales.items():
            spacing[axis] = spacing[axis].resized(scale, (scale - 1) / 2)
        labels = (volume.labels or {}) if self.has_labels else None
        return replace(volume, spacing=spacing, labels=labels)

    def run(self, target: Any, target_axes: str) -> None:
        order = "".join(sorted(self._axes, key=SPACE.__contains__))
        source = Arranged(
            self._volume.array, self._axes, order, dtype=FLOAT32 if self._narrows else self.dtype
        )
        zoom, out = (
            [1 / self.scales.get(axis, 1) for axis in order],
            Arranged(target, target_axes, order),
        )
        degree = self._options.order
        with flags.open_device(self._options, stream_bytes=_STREAM_BYTES):
            if self.has_labels and degree != 0:
                ZOOM_LABELS((source,), (zoom,), out)
            else:
                degree = 3 if degree is None else degree
                ndimage.zoom(source, zoom, out, degree, "nearest", grid_mode=True)


def _nifti(options: argparse.Namespace, partial: Path) -> _Resampling:
    from vkops.cli.formats import nifti

    with nifti.opened(options.input, partial) as (volume, header):
        axes = volume.axes or ""
        job = _Resampling(volume, "".join(axis for axis in "XYZ" if axis in axes), options)
        job.dropped += nifti.move_voxels(header, [job.scales.get(axis, 1) for axis in "XYZ"])
        with nifti.created(partial, options.output, header, job.shape, job.dtype) as array:
            job.run(array, axes)
    return job


def _other(options: argparse.Namespace, partial: Path) -> _Resampling:
    with reading():
        volume = formats.read_volume(options.input)
    axes, suffix = scan_axes(volume, options.axes), options.output.suffix.lower()
    job = _Resampling(replace(volume, axes=axes), "".join(a for a in axes if a in SPACE), options)
    array, order, lost = formats.create_volume(partial, suffix, job.shape, job.dtype, job.result())
    job.run(array, order)
    job.dropped += lost
    return job


def _write(options: argparse.Namespace) -> _Resampling:
    source, target, writer = options.input, options.output, Writer(options.overwrite)
    if formats.is_nifti(source) != formats.is_nifti(target):
        raise ArgumentError(
            f"{target.name} would lose the scan's place and its orientation;"
            " write NIfTI from NIfTI, and a .tif or a .zarr from the others"
        )
    if not formats.is_nifti(target) and target.suffix.lower() not in formats.VOLUMES:
        raise ArgumentError(f"{target.name} cannot hold a volume; write a .tif or a .zarr")
    if formats.is_nifti(source) and options.axes:
        raise ArgumentError("NIfTI names its own axes; leave out --axes")
    source.stat()
    check_outside(source, target)
    writer.check_free(target)
    name_leftovers([target])
    with writer.writing(target) as partial:
        return (_nifti if formats.is_nifti(source) else _other)(options, partial)


def execute(options: argparse.Namespace) -> int:
    try:
        with formats.needing_extras():
            job = _write(options)
    except Exception as error:
        fault = fault_in(options.input, error).replace("ndimage.zoom: ", "")
        advice = "cast it to float32, or for labels give order=0"
        raise Error(fault.replace(advice, "give --float32 or --labels")) from error
    name_dropped(options.input, job.dropped)
    shape = job.shape[:: -1 if formats.is_nifti(options.output) else 1]
    print(f"Wrote {options.output}, of shape {shape}", file=sys.stderr)
    return 0
