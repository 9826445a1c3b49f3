"""Reading and writing files. Each format's libraries are imported when it is first met."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vkops.cli.formats.volume import NewVolume, Spacing, Volume, create_npy, present, read_npy
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError, Error

TIFFS = (".tif", ".tiff", ".btf")
_JPEGS = (".j2k", ".jfif", ".jp2", ".jpeg", ".jpg")
_NETPBMS = (".pbm", ".pgm", ".pnm", ".ppm")
IMAGES = (*TIFFS, *_JPEGS, *_NETPBMS, ".avif", ".bmp", ".gif", ".png", ".sgi", ".webp")
VOLUMES = (*TIFFS, ".npy", ".zarr")
_EXTRAS = {"zarr": "volumes", "nibabel": "volumes", "distributed": "dask"}


@contextmanager
def needing_extras() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        extra = _EXTRAS.get(package, "image")
        raise Error(f"this needs {package}; run `pip install 'vkops[{extra}]'`") from error


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def names_a_file(path: Path) -> bool:
    others = (".h5", ".hdf5", ".n5", ".nrrd", ".zip")
    return path.suffix.lower() in (*IMAGES, *VOLUMES, *others) or is_nifti(path)


def is_tiff(path: Path) -> bool:
    """By its first bytes, since a TIFF may have any name."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_volume(path: Path, target: Path | None = None) -> bool:
    """A measured plane is one too, if it goes to a `target` that can keep its pixels' size."""
    if path.is_dir() or path.suffix.lower() in (".npy", ".npz") or is_nifti(path):
        return True
    if not is_tiff(path):
        return False
    from vkops.cli.formats import tiff_volumes

    may_keep = target is not None and target.suffix.lower() in VOLUMES
    return tiff_volumes.is_stack(path) or (may_keep and tiff_volumes.is_measured(path))


def read_volume(path: Path) -> Volume:
    if is_zarr(path):
        from vkops.cli.formats import ome_zarr

        return ome_zarr.read(path)
    if path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() == ".npz":
        raise ArgumentError("it is an archive of arrays; unzip it, and give the .npy files in it")
    if is_nifti(path):
        raise ArgumentError("it is NIfTI, whose orientation would be lost; use `vkops resample`")
    if path.is_dir() or not is_tiff(path):
        raise ArgumentError("it is no volume; give a TIFF, a Zarr or a .npy file")
    from vkops.cli.formats import tiff_volumes

    return tiff_volumes.read(path)


def _lost_in_bare_array(like: Volume) -> list[str]:
    said = {
        "its voxels' size": any(spacing != Spacing() for spacing in like.spacing.values()),
        "its channels' names": like.channels,
        "its channels' display settings": like.omero,
        "its description as labels": like.labels is not None,
    }
    return [*present(said), *like.only_in_tiff]


def create_volume(path: Path, suffix: str, shape: Shape, dtype: DType, like: Volume) -> NewVolume:
    """`shape` is on the axes of `like`."""
    axes = like.axes or ""
    if suffix in TIFFS:
        from vkops.cli.formats import tiff_volumes

        array = tiff_volumes.create(path, shape, dtype, like)
        return NewVolume(array, axes, tiff_volumes.lost(like))
    if suffix == ".npy":
        return NewVolume(create_npy(path, shape, dtype), axes, _lost_in_bare_array(like))
    from vkops.cli.formats import ome_zarr

    order = ome_zarr.order_of(axes)
    is_described = like.spacing or like.channels or like.ome_axes or like.labels is not None
    if not (order and is_described):
        array = ome_zarr.create_array(path, shape, dtype, [*axes.lower()])
        return NewVolume(array, axes, _lost_in_bare_array(like))
    level = ome_zarr.Level(tuple(shape[axes.index(axis)] for axis in order), like.spacing)
    (image,) = ome_zarr.create_image(path, like, order, [level], dtype, "resampled")
    return NewVolume(image, order, ome_zarr.lost(like, order))


def other_members(path: Path) -> list[str]:
    """Return the names of what a Zarr's folder holds beside its own image."""
    from vkops.cli.formats import ome_zarr

    return ome_zarr.other_members(path)


def wait_for_writes(path: Path) -> None:
    """Those that would make a Zarr's folder again, once it had been removed."""
    if path.is_dir():
        from vkops.cli.formats import ome_zarr

        ome_zarr.wait_for_writes()
