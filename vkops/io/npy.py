"""NumPy's `.npy` files, which hold values and nothing else."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError
from vkops.io.arrays import MappedFile
from vkops.io.raster import Raster, Survey


def _mapped(path: Path, array: Any) -> MappedFile:
    order = "F" if array.flags.fnc else "C"
    return MappedFile(path, array.offset, array.shape, array.dtype, order)


def survey(path: Path) -> Survey:
    return Survey()


def read(path: Path, near: Path | None) -> Raster:
    with path.open("rb") as file:
        if file.read(6) != np.lib.format.MAGIC_PREFIX:
            raise ArgumentError("it is not a .npy file", fix="save it with numpy.save")
    return Raster(_mapped(path, np.load(path, mmap_mode="r", allow_pickle=False)))


def create(path: Path, shape: Shape, dtype: DType) -> MappedFile:
    return _mapped(path, np.lib.format.open_memmap(path, "w+", dtype, shape)).reserved()


def lost(raster: Raster, name: str) -> list[str]:
    return raster.meanings(beyond="")


def write(raster: Raster, path: Path) -> None:
    raster.store(replace(raster, values=create(path, raster.shape, raster.dtype), path=path))
