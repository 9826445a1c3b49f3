"""Reading and writing files. Each format's libraries are imported when it is first met."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vkops.cli.formats.volume import Spacing, Volume, create_npy, read_npy
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError, Error

TIFFS = (".tif", ".tiff", ".btf")
IMAGES: tuple[str, ...] = (
    *TIFFS,
    ".avif",
    ".bmp",
    ".gif",
    ".j2k",
    ".jfif",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".pbm",
    ".pgm",
)
IMAGES += (".png", ".pnm", ".ppm", ".sgi", ".webp")
VOLUMES = (*TIFFS, ".npy", ".zarr")


@contextmanager
def needing_extras() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        extra = {"zarr": "volumes", "nibabel": "volumes", "distributed": "dask"}.get(
            package, "image"
        )
        raise Error(f"this needs {package}; run `pip install 'vkops[{extra}]'`") from error


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def is_tiff(path: Path) -> bool:
    """By its first bytes, since a TIFF may have any name."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_volume(path: Path, target: Path | None = None) -> bool:
    """A measured plane is one too, if it goes to a `target` that can keep its pixels' size."""
    if path.is_dir() or path.suffix.lower() in (".npy", ".npz"):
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
    if path.is_dir() or not is_tiff(path):
        raise ArgumentError("it is no volume; give a TIFF, a Zarr or a .npy file")
    from vkops.cli.formats import tiff_volumes

    return tiff_volumes.read(path)


def create_volume(
    path: Path, suffix: str, shape: Shape, dtype: DType, like: Volume
) -> tuple[Any, str, list[str]]:
    """The array, its axes, and what the format cannot say. `shape` is on the axes of `like`."""
    axes = like.axes or ""
    if suffix in TIFFS:
        from vkops.cli.formats import tiff_volumes

        return tiff_volumes.create(path, shape, dtype, like), axes, tiff_volumes.lost(like)
    said = {
        "its voxels' size": any(spacing != Spacing() for spacing in like.spacing.values()),
        "its channels' names": like.channels,
        "its description as labels": like.labels,
        "its palette": like.tiff.get("colormap") is not None,
    }
    lost = [what for what, is_said in said.items() if is_said]
    if suffix == ".npy":
        return create_npy(path, shape, dtype), axes, lost
    from vkops.cli.formats import ome_zarr

    is_described = like.spacing or like.channels or like.labels is not None
    if not (is_described and (order := ome_zarr.order_of(axes))):
        return ome_zarr.create_array(path, shape, dtype, [*axes.lower()]), axes, lost
    level = ome_zarr.Level(tuple(shape[axes.index(axis)] for axis in order), like.spacing)
    (array,) = ome_zarr.create_image(path, like, order, [level], dtype, "resampled")
    return array, order, ome_zarr.lost(like)


def wait_for_writes(path: Path) -> None:
    """Those that would make a Zarr's folder again, once it had been removed."""
    if path.is_dir():
        from vkops.cli.formats import ome_zarr

        ome_zarr.wait_for_writes()
