"""NIfTI files. nibabel reads and writes the header, and the voxels are mapped as they are stored.

So a scan's slope and intercept pass through unchanged.
"""

from __future__ import annotations

import gzip
import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from vkops.cli.formats.volume import MappedFile, Spacing, Volume, reading
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError
from vkops.support import files

_AXES = "CTZYX"  # The file lists them in reverse.
_LABEL_INTENTS = (1002, 1003)  # LABEL and NEURONAME.
_SLICE_TIMES = ("slice_code", "slice_start", "slice_end", "slice_duration")
_QUICK = 1  # zlib's level, and nibabel's own. Higher ones take far longer than the resampling.


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _unpacked(path: Path) -> Iterator[bytes]:
    with reading(), gzip.open(path) as packed:
        yield from iter(lambda: packed.read(1 << 20), b"")


@contextmanager
def opened(path: Path, beside: Path) -> Iterator[tuple[Volume, Any]]:
    """The volume and its header. A compressed one is unpacked `beside` the output."""
    with reading():
        image: Any = nibabel.load(path)
    stored, header = image.dataobj, image.header.copy()
    if not 2 <= len(stored.shape) <= len(_AXES):
        raise ArgumentError(f"it has the shape {stored.shape}; give a scan of 2 to 5 axes")
    header.set_slope_inter(stored.slope, stored.inter)  # nibabel moves them out as it loads.
    steps = np.linalg.norm(image.affine[:3, :3], axis=0).tolist()
    axes = _AXES[-len(stored.shape) :]
    with files.scratch(beside) as unpacked:
        if _is_compressed(path):
            with unpacked.open("wb") as file:
                file.writelines(_unpacked(path))
        source = unpacked if _is_compressed(path) else path
        array = MappedFile(source, stored.offset, stored.shape[::-1], stored.dtype).checked()
        spacing = {axis: Spacing(step) for axis, step in zip("XYZ", steps, strict=True)}
        labels: Any = {} if header["intent_code"] in _LABEL_INTENTS else None
        yield Volume(array, axes, spacing, labels=labels), header


def move_voxels(header: Any, scales: Sequence[float]) -> list[str]:
    """For voxels so much larger along X, Y and Z, within the same edges. Returns what is lost."""
    change = np.diag([*scales, 1.0])
    change[:3, 3] = (np.array(scales) - 1) / 2
    if header["sform_code"]:
        header["srow_x"], header["srow_y"], header["srow_z"], _ = header.get_sform() @ change
    if header["qform_code"]:
        corner = (header.get_qform() @ change)[:3, 3]
        header["qoffset_x"], header["qoffset_y"], header["qoffset_z"] = corner
    header["pixdim"][1:4] *= scales
    slices = header.get_dim_info()[2]
    if slices is None or scales[slices] == 1 or not any(header[key] for key in _SLICE_TIMES):
        return []
    for key in _SLICE_TIMES:
        header[key] = 0
    return ["its slices' times"]


@contextmanager
def created(
    path: Path, name: Path, header: Any, shape: Shape, dtype: DType
) -> Iterator[MappedFile]:
    """At `path`, which is compressed afterwards if its `name` says so."""
    steps = header["pixdim"].copy()
    header.set_data_shape(shape[::-1])
    header["pixdim"] = steps  # nibabel resets those past the last axis, such as a slice's depth.
    header.set_data_dtype(dtype)
    header["vox_offset"] = 0  # nibabel then puts the voxels after the extensions.
    with files.scratch(path) as unpacked:
        plain = unpacked if _is_compressed(name) else path
        with plain.open("wb") as file:
            header.write_to(file)
            file.truncate(header.get_data_offset() + math.prod(shape) * dtype.itemsize)
        yield MappedFile(plain, header.get_data_offset(), shape, header.get_data_dtype()).reserve()
        if _is_compressed(name):
            with (
                plain.open("rb") as source,
                path.open("wb") as file,
                gzip.GzipFile("", "wb", _QUICK, file, 0) as packed,
            ):
                shutil.copyfileobj(source, packed)
