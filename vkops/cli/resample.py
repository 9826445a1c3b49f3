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
from vkops.cli.formats.volume import (
    NARROWED,
    SPACE,
    Arranged,
    Spacing,
    Volume,
    present,
    reading,
    scan_axes,
)
from vkops.cli.jobs import (
    Writer,
    check_carried,
    check_outside,
    fault_in,
    name_dropped,
    name_leftovers,
)
from vkops.dtypes import BOOL, FLOAT32, FLOAT64, Array, DType, Shape
from vkops.errors import ArgumentError, Error
from vkops.operators.ndimage.affine import ZOOM_LABELS
from vkops.operators.ndimage.steps import LARGEST_BLENDED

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


class _WideIntegers:
    """Integers of over 16 bits, as the float32 in which they are blended."""

    dtype = FLOAT32

    def __init__(self, stored: Arranged) -> None:
        self._stored, self.shape, self.chunks = stored, stored.shape, stored.chunks

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        values = self._stored[key]
        if (largest := dtypes.largest_magnitude(values)) > LARGEST_BLENDED:
            raise ArgumentError(
                f"it holds an integer of size {largest}, past the limit of {LARGEST_BLENDED}"
                " for blending; give --float32 or --labels"
            )
        return values.astype(FLOAT32)


def _new_steps(volume: Volume, listed: str, given: Any) -> dict[str, float]:
    """From `--spacing`, which has one size or one for each of the `listed` axes."""
    if unknown := [axis for axis in listed if not volume.spacing.get(axis, Spacing(0)).step]:
        raise ArgumentError(
            f"it does not give its voxels' size along {', '.join(unknown)};"
            " resize it by a factor, with `vkops run interpolate`"
        )
    if not isinstance(given, tuple):
        listed = "".join(axis for axis in listed if not volume.is_filler(axis))
        units = [volume.spacing[axis].unit for axis in listed]
        if len(set(units)) > 1:
            raise ArgumentError(f"its axes are in {units}; give --spacing a size for each")
        given = (given,) * len(listed)
    if len(given) != len(listed) or not all(step and 0 < step < math.inf for step in given):
        raise ArgumentError(
            f"--spacing {' '.join(map(str, given))} does not fit the axes {listed};"
            " give one size above 0, or one for each"
        )
    return dict(zip(listed, given, strict=True))


class _Resampling:
    """`listed` has the axes in space, in the order of `--spacing`."""

    def __init__(self, volume: Volume, listed: str, options: argparse.Namespace) -> None:
        self._volume, self._options, self._axes = volume, options, volume.axes or ""
        self._has_labels = options.labels or volume.labels is not None or volume.has_palette
        self._blends = not self._has_labels and options.order != 0
        self.dtype: DType = FLOAT32 if options.float32 else dtypes.native(volume.array.dtype)
        if self._has_labels and (options.order == 3 or options.float32):
            flag = "--float32" if options.float32 else "--order 3"
            raise ArgumentError(f"it holds labels, which {flag} would spoil; leave that out")
        if self._blends and self.dtype == BOOL:
            raise ArgumentError(
                "it holds bool, which cannot be blended; give --float32 or --labels"
            )
        self._narrows = self._blends and self.dtype == FLOAT64
        self.dropped = [*volume.dropped, *present({NARROWED: self._narrows})]
        sizes = dict(zip(self._axes, volume.array.shape, strict=True))
        self.scales: dict[str, float] = {}  # A new voxel's side, in old ones.
        for axis, step in _new_steps(volume, listed, options.spacing).items():
            size = max(round(sizes[axis] * abs(volume.spacing[axis].step) / step), 1)
            self.scales[axis], sizes[axis] = sizes[axis] / size, size
        self.shape: Shape = tuple(sizes.values())

    def result(self) -> Volume:
        volume, spacing = self._volume, dict(self._volume.spacing)
        for axis, scale in self.scales.items():
            spacing[axis] = spacing[axis].resized(scale, (scale - 1) / 2)
        if self._has_labels and self._options.output.suffix.lower() == ".zarr":
            volume = replace(volume, labels=volume.labels or {})
        return replace(volume, spacing=spacing)

    def _source(self, order: str) -> Any:
        dtype = FLOAT32 if self._narrows else self.dtype
        source = Arranged(self._volume.array, self._axes, order, dtype=dtype)
        is_wide = dtype.kind in "iu" and dtype.itemsize > 2
        return _WideIntegers(source) if is_wide and self._blends else source

    def run(self, target: Any, target_axes: str) -> None:
        order = "".join(sorted(self._axes, key=SPACE.__contains__))  # Those in space come last.
        source, out = self._source(order), Arranged(target, target_axes, order)
        zoom = [1 / self.scales.get(axis, 1) for axis in order]
        degree = 3 if self._options.order is None else self._options.order
        with flags.open_device(self._options, stream_bytes=_STREAM_BYTES):
            if self._has_labels and degree:
                ZOOM_LABELS((source,), (zoom,), out)
            else:
                ndimage.zoom(source, zoom, out, degree, "nearest", grid_mode=True)


def _nifti(options: argparse.Namespace, partial: Path) -> _Resampling:
    from vkops.cli.formats import nifti

    with nifti.opened(options.input, partial) as (volume, header):
        axes = volume.axes or ""
        job = _Resampling(volume, "".join(axis for axis in "XYZ" if axis in axes), options)
        job.dropped += nifti.move_voxels(header, [job.scales.get(axis, 1) for axis in "XYZ"])
        check_carried(options.input, options.output, job.dropped)
        with nifti.created(partial, options.output, header, job.shape, job.dtype) as array:
            job.run(array, axes)
    return job


def _other(options: argparse.Namespace, partial: Path) -> _Resampling:
    with reading():
        volume = formats.read_volume(options.input)
    axes, suffix = scan_axes(volume, options.axes), options.output.suffix.lower()
    job = _Resampling(volume.with_axes(axes), "".join(a for a in axes if a in SPACE), options)
    new = formats.create_volume(partial, suffix, job.shape, job.dtype, job.result())
    job.dropped += new.lost
    check_carried(options.input, options.output, job.dropped)
    job.run(new.array, new.axes)
    return job


def _write(options: argparse.Namespace) -> _Resampling:
    source, target, writer = options.input, options.output, Writer(options.overwrite)
    if formats.is_nifti(source) and not formats.is_nifti(target):
        raise ArgumentError(
            f"{target.name} would lose the scan's place and its orientation;"
            " write NIfTI from NIfTI, as a .nii or a .nii.gz"
        )
    if not formats.is_nifti(source) and target.suffix.lower() not in formats.VOLUMES:
        raise ArgumentError(
            f"{target.name} cannot be written from it; write a .tif or a .zarr,"
            " or give a .nii or a .nii.gz to write NIfTI"
        )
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
        raise Error(fault_in(options.input, error)) from error
    name_dropped(options.input, job.dropped)
    shape = job.shape[:: -1 if formats.is_nifti(options.output) else 1]
    print(f"Wrote {options.output}, of shape {shape}", file=sys.stderr)
    return 0
