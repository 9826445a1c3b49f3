"""The table of formats, and which of them a file is in.

A format's module has `survey(path)`, `read(path, near)`, `lost(raster, name)` and
`write(raster, path)`. `lost` also refuses a raster whose values the format cannot hold.
"""

from __future__ import annotations

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from vkops.errors import ArgumentError
from vkops.io.failures import needing_extras, reading
from vkops.io.raster import Raster


class Format(NamedTuple):
    module_name: str
    endings: tuple[str, ...]

    def module(self) -> Any:
        """Import its module, and so the libraries that it needs."""
        with needing_extras():
            return importlib.import_module(f"vkops.io.{self.module_name}")


_JPEGS = (".j2k", ".jfif", ".jp2", ".jpeg", ".jpg")
_NETPBMS = (".pbm", ".pgm", ".pnm", ".ppm")
_PACKED = [f".{kind}{end}" for kind in ("nii", "hdr", "img") for end in ("", ".gz", ".bz2")]

NPY = Format("npy", (".npy",))
PICTURE = Format("pictures", (*_JPEGS, *_NETPBMS, ".avif", ".bmp", ".gif", ".png", ".sgi", ".webp"))
SCAN = Format("scans", (*_PACKED, ".mgh", ".mgz"))
TIFF = Format("tiff", (".tif", ".tiff", ".btf"))
ZARR = Format("ome_zarr", (".zarr",))

# Each of these is refused by its name, with what to do about it.
_DICOM = "DICOM", "convert its series to NIfTI, as dcm2niix does"
_FOREIGN = {
    (".dcm", ".dicom", ".ima"): _DICOM,
    (".nrrd", ".nhdr"): ("NRRD", "convert it to NIfTI, as 3D Slicer and SimpleITK do"),
    (".mha", ".mhd"): ("MetaImage", "convert it to NIfTI, as 3D Slicer and SimpleITK do"),
    (".h5", ".hdf5"): ("HDF5", "open it with h5py, and give its dataset to vkops in Python"),
    (".n5",): ("N5", "convert it to Zarr"),
    (".npz", ".zip"): ("zip", "unzip it, and give the files in it"),
}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_zarr(path: Path) -> bool:
    names = "zarr.json", ".zarray", ".zgroup"
    return path.is_dir() and any((path / name).is_file() for name in names)


def by_name(path: Path) -> Format | None:
    name = path.name.lower()
    return next((x for x in (NPY, PICTURE, SCAN, TIFF, ZARR) if name.endswith(x.endings)), None)


def foreign(path: Path) -> tuple[str, str] | None:
    """Return the name of a well-known format that is not supported, and what to do about it."""
    return next((x for endings, x in _FOREIGN.items() if path.suffix.lower() in endings), None)


def of(path: Path) -> Format:
    """Return the format of an input. A TIFF, a Zarr or a picture may have any name."""
    if is_zarr(path):
        return ZARR
    if path.is_dir():
        raise ArgumentError("it is a folder, and no Zarr", fix="give one of the files in it")
    with path.open("rb") as file:
        start = file.read(132)
    named = by_name(path)
    if named in (NPY, SCAN):
        return named
    if start.startswith(_TIFF_STARTS):
        return TIFF
    if other := _DICOM if start[128:] == b"DICM" else foreign(path):
        raise ArgumentError(f"it is a {other[0]} file, which vkops does not read", fix=other[1])
    return PICTURE


def read(path: Path, near: Path | None = None) -> Raster:
    """Open a file. A compressed scan is unpacked on the disk of `near`, once it is needed."""
    with reading():
        return replace(of(path).module().read(path, near), path=path)
