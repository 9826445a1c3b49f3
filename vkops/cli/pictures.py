"""`vkops run` on an image."""

from __future__ import annotations

import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vkops.calls.spec import Operand
from vkops.cli import formats
from vkops.cli.formats import images
from vkops.cli.formats.picture import Picture
from vkops.cli.jobs import FileJob, name_dropped
from vkops.cli.resize import PictureResize
from vkops.dtypes import FLOAT32, UINT8, Array, Shape
from vkops.errors import ArgumentError
from vkops.support.budget import Budget

_PIXELS_AT_ONCE = Budget(32 << 20)  # A larger image has the memory to itself.
_EXACT_IN_FLOAT32 = 1 << 24


class _InFloat32:
    """A picture as (1, C, H, W), converted a box at a time.

    Colours are weighted by alpha, which keeps those of clear pixels out of the edges.
    """

    dtype = FLOAT32

    def __init__(self, pixels: Array, weighs: bool) -> None:
        self._planes, self._weighs = pixels.transpose(2, 0, 1)[None], weighs
        self.shape: Shape = self._planes.shape

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        values = self._planes[key].astype(FLOAT32, order="C")
        if self._weighs:
            values[:, : self.shape[1] - 1 - key[1].start] *= self._planes[:, -1:, key[2], key[3]]
        return values


class _FromFloat32(_InFloat32):
    @property
    def chunks(self) -> Shape:
        """Whole pixels, since a colour needs its alpha."""
        return 1, self.shape[1], 1, self.shape[3]

    def __setitem__(self, key: tuple[slice, ...], values: Array) -> None:
        if self._weighs:
            colour, alpha = values[:, :-1], values[:, -1:]
            colour[...] = np.divide(colour, alpha, out=np.zeros_like(colour), where=alpha > 0)
        if self._planes.dtype.kind != "f":
            limits = np.iinfo(self._planes.dtype)
            values = np.clip(np.rint(values), limits.min, limits.max)
        self._planes[key] = values


def _operate(job: FileJob, picture: Picture) -> tuple[Picture, bool]:
    """The result, and whether it blends values."""
    if job.float32:
        picture = picture.in_colours()
        picture = replace(picture, pixels=picture.pixels.astype(FLOAT32), maximum=None)
    shape = (1, 1, *picture.pixels.shape[:2])
    spec = job.describe(Operand(shape, FLOAT32 if job.takes(Operand(shape, FLOAT32)) else UINT8))
    picture = picture if spec.is_exact else picture.in_colours()
    pixels, size = picture.pixels, spec.results[0].shape[2:]
    result = replace(picture, pixels=np.empty((*size, pixels.shape[2]), pixels.dtype))
    own, weighs = Operand(shape, pixels.dtype), picture.alpha == "straight" and not spec.is_exact
    if job.takes(own) and not (weighs or job.describe(own).narrows(own.dtype)):
        job.apply(pixels.transpose(2, 0, 1)[None], out=result.pixels.transpose(2, 0, 1)[None])
    else:
        if (
            pixels.dtype.kind in "iu"
            and max(int(pixels.max()), -int(pixels.min())) > _EXACT_IN_FLOAT32
        ):
            raise ArgumentError(
                f"float32 cannot hold all its {pixels.dtype} values; use mode_pool2d or nearest,"
                " or for measurements give --float32"
            )
        job.apply(_InFloat32(pixels, weighs), out=_FromFloat32(result.pixels, weighs))
    return result, not spec.is_exact


def _resize(job: PictureResize, picture: Picture) -> Picture:
    picture = picture.in_colours() if job.blends else picture
    pixels, has_alpha = picture.pixels, bool(picture.alpha)
    if pixels.dtype not in (UINT8, bool) or pixels.shape[2] > 4:
        raise ArgumentError(
            f"it holds {pixels.dtype}, not bytes in up to 4 bands; use `vkops run interpolate`"
        )
    if not (picture.alpha == "straight" and job.weights_by_alpha and pixels.shape[2] % 2 == 0):
        return replace(picture, pixels=job.apply(pixels.view(UINT8), has_alpha).view(pixels.dtype))
    straight = Image.fromarray(pixels)
    weighted = straight.convert(straight.mode.replace("A", "a"))
    result = job.apply(np.asarray(weighted), has_alpha)
    resized = Image.frombytes(weighted.mode, result.shape[1::-1], result.tobytes())
    return replace(picture, pixels=np.asarray(resized.convert(straight.mode)))


def _tiff() -> Any:
    return importlib.import_module("vkops.cli.formats.tiff")  # Only a TIFF needs its library.


def _check(job: FileJob) -> None:
    if job.rank not in (2, None):
        raise ArgumentError(
            f"an image has 2 spatial axes, not {job.rank}; give a 2-D operator and sizes"
        )
    if job.options.get("return_indices") or len(job.operator.operands) > 1:
        raise ArgumentError("an image has no indices; work on .npy files")


def process(job: FileJob | PictureResize, source: Path, target: Path) -> None:
    if isinstance(job, FileJob):
        _check(job)
    if (suffix := target.suffix.lower()) in (".npy", ".zarr"):
        raise ArgumentError(f"{target.name} is for a volume; write an image, such as a .tif")
    job.check_free(target)
    is_tiff = formats.is_tiff(source)
    with _PIXELS_AT_ONCE.taking((_tiff() if is_tiff else images).pixel_count(source)):
        picture = _tiff().read_picture(source) if is_tiff else images.read(source)
        picture, blends = (
            _operate(job, picture)
            if isinstance(job, FileJob)
            else (_resize(job, picture), job.blends)
        )
        if picture.maximum:  # A cubic filter overshoots.
            picture = replace(picture, pixels=picture.pixels.clip(0, picture.maximum))
        with job.writing(target) as partial:
            if suffix in formats.TIFFS or (is_tiff and suffix not in formats.IMAGES):
                _tiff().write_picture(picture, partial)
            else:
                images.write(picture, partial, suffix, is_lossless=not blends)
    name_dropped(source, picture.dropped)
