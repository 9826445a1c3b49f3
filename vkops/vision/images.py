"""Accepts the caller's images. An error names the image's place in the batch."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.dtypes import UINT8, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.tensor.cat import cat
from vkops.operators.tensor.methods import Methods
from vkops.vision import yuv
from vkops.vision.geometry import LONGEST_SIDE


class Image(NamedTuple):
    """One accepted image or video frame, on the host or on a device."""

    source: Any  # This array or Tensor holds the pixels, or a frame's luma.
    place: int | None = None  # This is its index in `source`, if that is a whole batch on a device.
    chroma: tuple[Any, ...] = ()  # A frame has U and V here, or one plane of both.
    coefficients: tuple[int, ...] = (0,) * 6
    holds_labels: bool = False  # Its values are class numbers, which must not be blended.

    @property
    def shape(self) -> Shape:
        """The image's height, width and number of channels."""
        shape = self.source.shape if self.place is None else self.source.shape[1:]
        return shape if len(shape) == 3 else (*shape, 3 if self.chroma else 1)

    @property
    def pixels(self) -> Any:
        return self.source if self.place is None else self.source[self.place]

    @property
    def planes(self) -> tuple[Any, ...]:
        return self.source, *self.chroma

    @property
    def is_resident(self) -> bool:
        """Whether any of its planes is a Tensor or a placeholder."""
        is_array = type(self.source) is np.ndarray and not self.chroma
        return not is_array and any(isinstance(plane, Methods) for plane in self.planes)

    @property
    def kind(self) -> Hashable:
        """A key that holds all that a call's checks and tables depend on in this image."""
        source, place, chroma, *others = self
        return source.shape, place, len(chroma), *others, self.is_resident


def is_pillow(value: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def is_mask(value: Any) -> bool:
    """Return whether it is one of torchvision's `tv_tensors.Mask`."""
    return arrays.is_torch(value) and any(kind.__name__ == "Mask" for kind in type(value).__mro__)


def is_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and shape[0] <= 4 < shape[2]


def _is_frame(value: Any) -> bool:
    return isinstance(value, yuv.YUV) or yuv.is_av_frame(value)


def is_listed(images: Any) -> bool:
    """Return whether images come one by one, and not as one image or one array."""
    is_whole = isinstance(images, (np.ndarray, str, bytes, dict))
    return not is_whole and isinstance(images, Iterable) and not arrays.is_array_like(images)


def channels_last(images: Any) -> Any:
    """Return views of any C x H x W images among these, as H x W x C."""
    if is_listed(images):
        return [x if is_listed(x) else channels_last(x) for x in images]
    shape = getattr(images, "shape", ())
    if len(shape) > 4 or not is_channels_first(shape[-3:]) or is_mask(images):
        return images
    order = (*range(len(shape) - 3), *(len(shape) - n for n in (2, 1, 3)))
    return images.permute(*order) if hasattr(images, "permute") else np.transpose(images, order)


def check_mode(name: str, image: Any) -> None:
    """Refuse a Pillow image whose values do not fit in bytes."""
    if image.mode == "F" or image.mode.startswith("I"):
        raise ArgumentTypeError(
            Argument(name),
            f" has mode {image.mode!r}, whose values do not fit in bytes",
            fix="scale them to uint8, or resize numpy.asarray of it with vkops.interpolate",
        )


def _held(name: str, value: Any) -> Any:
    if not is_pillow(value):
        held = yuv.held(name, value)
        is_moved = is_mask(value) and is_channels_first(held.shape[-3:])
        return np.moveaxis(held, -3, -1) if is_moved else held
    check_mode(name, value)
    return np.asarray(value if value.mode in ("L", "RGB") else value.convert("RGB"))


def _check(name: str, shape: Shape, dtype: dtypes.DType) -> None:
    if dtype != UINT8:
        raise ArgumentTypeError(
            Argument(name),
            f" has type {dtypes.name_of(dtype)}",
            fix="give uint8, or use vkops.interpolate",
        )
    if is_channels_first(shape):
        raise ArgumentError(
            Argument(name),
            f" has shape {shape}, which looks channels-first",
            fix="move its channels last, as .transpose(1, 2, 0) or .permute(1, 2, 0) does",
        )
    if len(shape) not in (2, 3) or not all(shape) or shape[2:] > (4,) or max(shape) > LONGEST_SIDE:
        raise ArgumentError(
            Argument(name),
            f" has shape {shape}",
            fix="give (H, W) or (H, W, C), with sides of 1 to 2**20 and 1 to 4 channels",
        )


def one_image(name: str, value: Any) -> Image:
    """Check one image of any accepted kind, and return it as an `Image`."""
    if type(value) is np.ndarray:
        _check(name, value.shape, value.dtype)
        return Image(value)
    if yuv.is_av_frame(value):
        value = yuv.from_av(name, value)
    if isinstance(value, yuv.YUV):
        luma, *chroma = yuv.planes_of(value)
        _check(name, luma.shape, luma.dtype)
        return Image(luma, None, tuple(chroma), yuv.coefficients(value))
    held = _held(name, value)
    _check(name, held.shape, held.dtype)
    return Image(held, holds_labels=is_mask(value))


def in_colour(image: Image) -> Image:
    """Return a grey image repeated to three channels."""
    grey = image.pixels
    grey = grey if grey.ndim == 3 else grey[..., None]
    if image.is_resident:
        return Image(cat([grey] * 3, 2))
    return image._replace(source=np.broadcast_to(grey, (*grey.shape[:2], 3)))


def batch_of(given: Any) -> tuple[list[Image], int | None]:
    """Return the accepted images, and their number of channels, which is None for an empty list."""
    if _is_frame(given):
        return [one_image("images[0]", given)], 3
    if is_pillow(given) or arrays.is_array_like(given):
        held = _held("images", given)
        if held.ndim != 4:
            image = one_image("images[0]", held)._replace(holds_labels=is_mask(given))
            return [image], image.shape[2]
        _check("images[0]", held.shape[1:], held.dtype)
        if isinstance(held, Methods):
            return [Image(held, n) for n in range(len(held))], held.shape[3]
        return [Image(x, holds_labels=is_mask(given)) for x in held], held.shape[3]
    if not is_listed(given):
        raise ArgumentTypeError(
            Argument("images"),
            f" is a {type(given).__name__}",
            fix="give a list of images, or an array",
        )
    images = [one_image(f"images[{n}]", value) for n, value in enumerate(given)]
    counts = [image.shape[2] for image in images]
    channels = max(counts, default=None)
    for n, count in enumerate(counts):
        if count != channels and (count, channels) != (1, 3):
            raise ArgumentError(
                Argument(f"images[{n}]"),
                f" has {count} channels, and another has {channels}",
                fix="give them all the same number",
            )
        if count != channels:
            images[n] = in_colour(images[n])
    return images, channels


def filter_for(images: list[Image], filter: Any) -> Any:
    """Return the filter to use. Labels are never blended, so theirs is nearest."""
    are_labels = [image.holds_labels for image in images]
    if filter == "nearest" or not any(are_labels):
        return filter
    if not all(are_labels):
        raise ArgumentError(
            f"images[{are_labels.index(True)}] is a Mask, which ",
            Argument("filter", filter),
            " would blend",
            fix="give the masks in a call of their own",
        )
    return "nearest"
