"""Names a file's axes, from `--axes`, from the file itself or from its shape."""

from __future__ import annotations

from vkops.dtypes import Shape
from vkops.errors import ArgumentError
from vkops.io import Raster
from vkops.io.arrays import SPACE

_FEW_CHANNELS = 4
_FROM_TORCH = str.maketrans("NDHW", "TZYX")


def _checked(given: str, shape: Shape) -> str:
    axes = given.translate(_FROM_TORCH)
    has_one_each = len(shape) == len(axes) == len(set(axes) & set("TCS" + SPACE))
    if not has_one_each or not set(axes) & set(SPACE):
        raise ArgumentError(
            f"--axes {given} does not fit the shape {shape}",
            fix="give one of TCZYX or NCDHW for each",
        )
    return axes


def _guessed(shape: Shape, rank: int | None) -> str:
    """Guess that the axes are all in space, or in PyTorch's order with both N and C."""
    rank = rank or {1: 1, 2: 2, 4: 2, 5: 3}.get(len(shape))
    if len(shape) == rank:
        return SPACE[-rank:]
    if rank and len(shape) == rank + 2 and not shape[-1] <= _FEW_CHANNELS < shape[1]:
        return "TC" + SPACE[-rank:]
    space = "DHW"[-(rank or 2) :]
    batch = "N" * (len(shape) > len(space) + 1)
    raise ArgumentError(
        f"the axes of its shape {shape} are ambiguous",
        fix=f"name them with --axes, such as {batch}C{space} or {batch}{space}C",
    )


def for_operator(raster: Raster, given: str | None, rank: int | None) -> Raster:
    """Name the axes for an operator of this many in space, if that is known."""
    if not (named := given or raster.axes):
        return raster.with_axes(_guessed(raster.shape, rank))
    raster = raster.with_axes(_checked(named, raster.shape))
    # A file's own axes may have more in space. A 2-D operator then takes its planes one by one.
    if rank and (len(raster.spatial) < rank or (given and len(raster.spatial) > rank)):
        raise ArgumentError(
            f"the axes {named} must have {rank} in space for this call",
            fix="with --axes, name an axis N or C to leave it as it is",
        )
    return raster


def for_scan(raster: Raster, given: str | None) -> Raster:
    """Name the axes of an image. Without names, two axes are YX and three are ZYX."""
    shape = raster.shape
    if named := given or raster.axes:
        return raster.with_axes(_checked(named, shape))
    if len(shape) == 2 or (len(shape) == 3 and shape[-1] > _FEW_CHANNELS):
        return raster.with_axes(SPACE[-len(shape) :])
    raise ArgumentError(
        f"the axes of its shape {shape} are ambiguous",
        fix=f"name them, as --axes {'YXC' if len(shape) == 3 else 'TCZYX'[-len(shape) :]} does",
    )
