"""Image files, through Pillow."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls.spec import Operand
from vkops.cli.jobs import Job
from vkops.cli.resize import Resizing
from vkops.dtypes import Array
from vkops.errors import ArgumentError, Error

try:
    from PIL import Image, ImageOps

    from vkops.cli.formats import deep_colour
except ImportError as error:
    raise Error("images need Pillow; run `pip install 'vkops[image]'`") from error

_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "F", "I;16", "I;16L", "I;16B")
_DEEP_FORMATS = ("PNG", "TIFF", "PPM")
_QUALITY = 95

Image.MAX_IMAGE_PIXELS = None  # These are the user's own files, and large ones are the point.


def _prepared(image: Image.Image, blends: bool) -> Image.Image:
    """Labels and colour keys survive operators that select; those that blend need real colours."""
    keyed = "transparency" in image.info and image.mode in ("1", "L", "P", "RGB")
    if blends and keyed:
        return image.convert("LA" if image.mode in ("1", "L") else "RGBA")
    if image.mode in _KEPT_MODES or (not blends and image.mode in ("1", "P")):
        return image
    return image.convert(
        "L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB"
    )


def _apply(job: Job, pixels: Array) -> Array:
    return job.apply(pixels.transpose(2, 0, 1)[None])[0].transpose(1, 2, 0)


def _blend(job: Job, pixels: Array, has_alpha: bool) -> Array:
    if not has_alpha and job.takes(Operand((1, 1, *pixels.shape[:2]), pixels.dtype)):
        return _apply(job, pixels)
    values = pixels.astype(np.float32)
    if has_alpha:  # Weighting by alpha keeps the hidden colours of clear pixels out of the edges.
        values[..., :-1] *= values[..., -1:]
    values = _apply(job, values)
    if has_alpha:
        colour, alpha = values[..., :-1], values[..., -1:]
        colour[...] = np.divide(colour, alpha, out=np.zeros_like(colour), where=alpha > 0)
    if pixels.dtype.kind == "f":
        return values
    limits = np.iinfo(pixels.dtype)
    return np.clip(np.rint(values, dtype=np.float64), limits.min, limits.max).astype(pixels.dtype)


def _save(pixels: Array, like: Image.Image, path: Path, kind: str, blended: bool) -> None:
    refusal = ArgumentError(f"{kind} cannot hold an image of mode {like.mode}; write a .tif")
    if pixels.itemsize > 1 and kind not in _DEEP_FORMATS:
        raise refusal
    if like.mode in ("P", "CMYK"):
        image = Image.frombytes(like.mode, pixels.shape[1::-1], pixels.tobytes())
    else:
        image = Image.fromarray(
            np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        )
    if like.palette and like.mode == "P":
        image.putpalette(like.getpalette(like.palette.mode) or [], like.palette.mode)
    details: dict[str, Any] = {
        k: like.info[k] for k in ("icc_profile", "exif", "transparency") if k in like.info
    }
    if kind in ("JPEG", "WEBP", "AVIF"):
        details |= {"quality": _QUALITY, "lossless": not blended, "exact": True}
    elif kind == "TIFF" and like.info.get("compression", "raw") != "raw":
        details["compression"] = "tiff_adobe_deflate"
    elif kind == "GIF":
        details["optimize"] = False  # It would renumber the palette.
    try:
        image.save(path, kind, **details)
    except OSError as error:
        raise refusal if "cannot write mode" in str(error) else error from None


def _resize(job: Resizing, pixels: Array, mode: str, has_alpha: bool) -> Array:
    if mode == "1":
        return job.apply(pixels.view(np.uint8), False) != 0
    if pixels.dtype != np.uint8:
        raise ArgumentError(f"it holds {pixels.dtype}, not bytes; use `vkops run interpolate`")
    if not (has_alpha and job.weights_by_alpha):
        return job.apply(pixels, has_alpha)
    weighted = Image.fromarray(pixels).convert(mode.replace("A", "a"))
    result = job.apply(np.asarray(weighted), has_alpha)
    resized = Image.frombytes(weighted.mode, result.shape[1::-1], result.tobytes())
    return np.asarray(resized.convert(mode))


def _check(job: Job) -> None:
    if job.rank not in (2, None):
        raise ArgumentError(
            f"an image has 2 spatial axes, not {job.rank}; give a 2-D operator and sizes"
        )
    if job.options.get("return_indices") or len(job.operator.operands) > 1:
        raise ArgumentError("an image has no indices; work on .npy files")


def process(job: Job | Resizing, source: Path, target: Path) -> None:
    if isinstance(job, Job):
        _check(job)
    job.check_free(target)
    # Given a path, Pillow maps an uncompressed TIFF, and then scrambles it if it is rotated.
    with source.open("rb") as file, Image.open(file) as opened:
        if (
            opened.format != "MPO" and getattr(opened, "n_frames", 1) > 1
        ):  # MPO is a JPEG and its preview.
            raise ArgumentError(
                "it has several frames; save them as files of their own, or as a .npy"
            )
        deep = deep_colour.read(source) if deep_colour.is_deep(opened) else None
        upright = ImageOps.exif_transpose(opened)
    plane = Operand((1, 1, *upright.size[::-1]), dtypes.FLOAT32)
    blends = job.blends if isinstance(job, Resizing) else not job.describe(plane).is_exact
    image = _prepared(upright, blends)
    pixels = np.atleast_3d(np.asarray(image)) if deep is None else deep
    pixels = (
        pixels != 0 if image.mode == "1" else pixels.astype(dtypes.native(pixels.dtype), copy=False)
    )
    has_alpha = pixels.shape[2] in (2, 4) and image.mode != "CMYK"
    if isinstance(job, Resizing):
        result = _resize(job, pixels, image.mode, has_alpha)
    else:
        result = _blend(job, pixels, has_alpha) if blends else _apply(job, pixels)
    kind = Image.registered_extensions().get(target.suffix.lower()) or opened.format or "PNG"
    with job.writing(target) as partial:
        if deep is None:
            _save(result, image, partial, kind, blends)
        else:
            deep_colour.write(result, image, partial, kind)
