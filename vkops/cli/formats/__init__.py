"""Reading and writing files. Each format's libraries are imported when it is first met."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vkops.cli.formats.volume import Volume, read_npy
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
        extra = {"zarr": "volumes", "distributed": "dask"}.get(package, "image")
        raise Error(f"this needs {package}; run `pip install 'vkops[{extra}]'`") from error


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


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
    from vkops.cli.formats import tiff

    may_keep = target is not None and target.suffix.lower() in VOLUMES
    return tiff.is_stack(path) or (may_keep and tiff.is_measured(path))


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
    from vkops.cli.formats import tiff

    return tiff.read_volume(path)
