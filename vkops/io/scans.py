"""NIfTI, Analyze and MGH files. nibabel reads and writes their headers.

The voxels are mapped as they are stored, so a scan's slope and intercept pass through unchanged.
"""

from __future__ import annotations

import bz2
import functools
import gzip
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.nifti1 import Nifti1Header, Nifti1PairHeader
from nibabel.nifti2 import Nifti2Header, Nifti2PairHeader
from nibabel.openers import ImageOpener

from vkops.dtypes import Array
from vkops.errors import ArgumentError
from vkops.io import units
from vkops.io.arrays import MappedFile, nameless_file
from vkops.io.raster import Raster, Spacing, Survey, present
from vkops.support import files

_AXES = "XYZTC"
_LABEL_INTENTS = (1002, 1003)  # These are LABEL and NEURONAME.
_ALIGNED = 2  # NIfTI's code says that the affine leads to some other scan's space.
# These are the units of length in the low bits of NIfTI's `xyzt_units`. 0 means that none is given.
_UNITS, _UNIT_BITS = {1: "meter", 2: "millimeter", 3: "micrometer"}, 0b111
_SLICE_TIMES = ("slice_code", "slice_start", "slice_end", "slice_duration")
_PACKED = (".gz", ".mgz", ".bz2")
_QUICK = 1  # nibabel compresses at this level too. Higher ones take longer than the resampling.
# Each version of NIfTI has a header for one file, and one for a pair.
_HEADERS: Any = {1: (Nifti1Header, Nifti1PairHeader), 2: (Nifti2Header, Nifti2PairHeader)}
_MGH_TYPES = ("uint8", "int16", "uint16", "int32", "float32")


@dataclass(frozen=True)
class _Forms:
    """A scan's affines. An sform or a qform is a matrix and NIfTI's code for its space."""

    affine: Array
    sform: tuple[Array | None, int]
    qform: tuple[Array | None, int] = (None, 0)
    unit_code: int = 2  # Analyze and MGH are in millimetres.
    words = "its place and its orientation"
    reference_system = "scanner"

    @property
    def unit(self) -> str | None:
        return _UNITS.get(self.unit_code)

    def moved(self, change: Array) -> _Forms:
        sform, qform = ((m if m is None else m @ change, n) for m, n in (self.sform, self.qform))
        return _Forms(self.affine @ change, sform, qform, self.unit_code)

    def conflict(self, shape: tuple[int, ...]) -> list[str]:
        """Say how far the two forms disagree, if that is more than their rounding explains."""
        (sform, _), (qform, _) = self.sform, self.qform
        if sform is None or qform is None:
            return []
        sides, gap = np.linalg.norm(sform[:3, :3], axis=0), (sform - qform)[:3]
        if (abs(gap) <= [*(2e-3 * sides), 0.05 * sides.min()]).all():
            return []
        last = np.subtract((*shape, 1)[:3], 1)
        farthest = max(np.linalg.norm(gap @ [*(last * at), 1]) for at in np.ndindex(2, 2, 2))
        distance = f"{farthest:.3g} {units.SYMBOLS[self.unit or 'millimeter']}"
        return [f"its sform and its qform disagree by up to {distance}; the sform is used"]


class _Packed:
    """The voxels of a compressed file, which is unpacked when they are first read."""

    def __init__(self, path: Path, stored: Any, near: Path | None) -> None:
        self._path, self._offset, self._near = path, stored.offset, near
        self.shape, self.dtype = tuple(map(int, stored.shape)), stored.dtype

    @functools.cached_property
    def _unpacked(self) -> MappedFile:
        file = nameless_file(self, self._near)
        with ImageOpener(str(self._path)) as packed:
            shutil.copyfileobj(packed, file, 1 << 20)
        file.flush()
        return MappedFile(file, self._offset, self.shape, self.dtype, "F").checked(file.tell())

    def __getitem__(self, key: Any) -> Array:
        return self._unpacked[key]


def _is_nifti(header: Any) -> bool:
    return isinstance(header, Nifti1Header)


def _load(path: Path) -> Any:
    image = nibabel.load(path)
    if isinstance(image, nibabel.Cifti2Image):
        raise ArgumentError(
            "it is a CIFTI file, whose values lie on surfaces and not on a grid",
            fix="resample it with Connectome Workbench",
        )
    return image


def survey(path: Path) -> Survey:
    paths = (Path(holder.filename) for holder in _load(path).file_map.values())
    return Survey(files=tuple(path for path in paths if path.exists()))


def _has_mgh_tags(path: Path, header: Any) -> bool:
    """Return whether FreeSurfer's history or colour table follows the fields that nibabel reads."""
    with ImageOpener(str(path)) as file:
        file.seek(header.get_footer_offset())
        return len(file.read(64)) == 64


def read(path: Path, near: Path | None) -> Raster:
    image = _load(path)
    stored, header, voxels = image.dataobj, image.header, Path(image.file_map["image"].filename)
    if not 2 <= len(stored.shape) <= len(_AXES):
        raise ArgumentError(f"it has the shape {stored.shape}", fix="give a scan of 2 to 5 axes")
    place, is_mgh = _Forms(image.affine, (image.affine, _ALIGNED)), isinstance(header, MGHHeader)
    if _is_nifti(header):
        sform, qform = header.get_sform(coded=True), header.get_qform(coded=True)
        place = _Forms(image.affine, sform, qform, int(header["xyzt_units"]) & _UNIT_BITS)
    elif not is_mgh:  # Analyze is written as NIfTI, which has room for its affine.
        header = _HEADERS[1][0].from_header(header)
    if not is_mgh:  # nibabel moves the scaling out of the header as it loads.
        header.set_slope_inter(stored.slope, stored.inter)
    values: Any = _Packed(voxels, stored, near)
    if voxels.suffix.lower() not in _PACKED:
        values = MappedFile(voxels, stored.offset, stored.shape, stored.dtype, "F")
        values.checked(voxels.stat().st_size)
    steps = np.linalg.norm(image.affine[:3, :3], axis=0).tolist()
    return Raster(
        values,
        _AXES[: len(stored.shape)],
        {axis: Spacing(step, place.unit) for axis, step in zip("XYZ", steps, strict=True)},
        place,
        zero=-float(stored.inter) / float(stored.slope) + 0.0,
        labels={} if header.get("intent_code") in _LABEL_INTENTS else None,
        header=header,
        notes=tuple(place.conflict(stored.shape)),
        dropped=tuple(present({"FreeSurfer's tags": is_mgh and _has_mgh_tags(path, header)})),
    )


def _is_mgh(name: str) -> bool:
    return name.lower().endswith((".mgh", ".mgz"))


def _loses_slice_times(raster: Raster) -> bool:
    header = raster.header
    if not _is_nifti(header) or (axis := header.get_dim_info()[2]) is None:
        return False
    is_same = np.allclose(raster.affine[:, axis], header.get_best_affine()[:, axis])
    return not is_same and any(header[key] for key in _SLICE_TIMES)


def lost(raster: Raster, name: str) -> list[str]:
    if raster.header is None:
        raise ArgumentError(
            f"{name} is for a scan with an orientation, which this has not",
            fix="write a .tif or a .zarr",
        )
    if _is_mgh(name) and not (isinstance(raster.header, MGHHeader) and raster.dtype in _MGH_TYPES):
        raise ArgumentError(
            f"{name} would be MGH, which holds only a scan that was read from MGH, in its type",
            fix="write a .nii or a .nii.gz",
        )
    times = present({"its slices' times": _loses_slice_times(raster)})
    return [*raster.meanings(beyond="spacing place labels"), *times]


def _nifti_header(raster: Raster, is_pair: bool) -> Any:
    old, place = raster.header, raster.place
    assert isinstance(place, _Forms)
    header = _HEADERS[2 if isinstance(old, Nifti2Header) else 1][is_pair].from_header(old)
    header["magic"] = header.pair_magic if is_pair else header.single_magic
    header["vox_offset"] = 0  # nibabel then puts the voxels after the extensions.
    steps = header["pixdim"].copy()
    header.set_data_shape(raster.shape)
    header.set_data_dtype(raster.dtype)
    header["pixdim"] = steps  # nibabel resets those past the last axis, such as a slice's depth.
    header["pixdim"][1:4] = np.linalg.norm(place.affine[:3, :3], axis=0)
    header.set_sform(*place.sform)
    header.set_qform(*place.qform)
    if isinstance(old, MGHHeader):
        header.set_xyzt_units("mm", "msec")
    if place.unit:  # The place may be another scan's, with that scan's unit.
        header["xyzt_units"] = int(header["xyzt_units"]) & ~_UNIT_BITS | place.unit_code
    if raster.labels is None and header["intent_code"] in _LABEL_INTENTS:
        header["intent_code"] = 0
    for key in _SLICE_TIMES if _loses_slice_times(raster) else ():
        header[key] = 0
    return header


def _mgh_header(raster: Raster) -> Any:
    blank = np.broadcast_to(np.zeros((), raster.dtype), raster.shape)
    assert isinstance(raster.place, _Forms)
    in_millimetres = raster.affine.copy()
    in_millimetres[:3] *= units.ratio(raster.place.unit, "millimeter") or 1
    header: Any = nibabel.MGHImage(blank, in_millimetres, raster.header).header  # type: ignore[no-untyped-call]
    header.set_data_dtype(raster.dtype)
    return header


def _pack(path: Path) -> None:
    """Compress a file if its name says so."""
    if path.suffix.lower() not in _PACKED:
        return
    with files.replacing(path) as partial, path.open("rb") as plain, partial.open("wb") as file:
        is_bz2 = path.suffix.lower() == ".bz2"
        with bz2.open(file, "wb") if is_bz2 else gzip.GzipFile("", "wb", _QUICK, file, 0) as packed:
            shutil.copyfileobj(plain, packed)


def write(raster: Raster, path: Path) -> None:
    front = voxels = path
    plain = path.with_suffix("") if path.suffix.lower() in _PACKED else path
    if is_pair := not _is_mgh(path.name) and plain.suffix.lower() in (".hdr", ".img"):
        pair = nibabel.Nifti1Pair.filespec_to_file_map(path)
        front, voxels = (Path(str(pair[part].filename)) for part in ("header", "image"))
    voxels.touch()
    with front.open("wb") as file:
        if _is_mgh(path.name):
            (header := _mgh_header(raster)).writehdr_to(file)
            header.writeftr_to(file)
        else:
            (header := _nifti_header(raster, is_pair)).write_to(file)
    offset, dtype = header.get_data_offset(), header.get_data_dtype()
    values = MappedFile(voxels, offset, raster.shape, dtype, "F").reserved()
    raster.store(replace(raster, values=values, path=path))
    for part in {front, voxels}:
        _pack(part)
