"""Turns photographs into a model's input, with Pillow's, PyTorch's or OpenCV's exact bytes."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from vkops.calls import arrays
from vkops.calls.operator import Operator
from vkops.compiler.descs import Layout
from vkops.device import current_device
from vkops.errors import Argument, ArgumentError, ArgumentTypeError, NamedErrors
from vkops.operators.common import arguments
from vkops.operators.common.types import HostArray, Sizes, T
from vkops.operators.sampling.coordinates import Mode
from vkops.operators.tensor.elementwise import CAST
from vkops.vision import pillow
from vkops.vision.assembly import ImageOperator
from vkops.vision.batches import Batch
from vkops.vision.checks import GREY, checked, checked_warp, rule_of
from vkops.vision.geometry import Fit, Fitting, Placement, size_of
from vkops.vision.images import is_channels_first, is_mask, is_pillow, one_image
from vkops.vision.presets.timm import from_timm
from vkops.vision.presets.transformers import Inputs, from_transformers
from vkops.vision.resizing import Resized
from vkops.vision.running import batched, outside_dynamo, remembered, run
from vkops.vision.streaming import streamed
from vkops.vision.warping import Edges, Warped
from vkops.vision.weights import Filter, Like
from vkops.vision.yuv import YUV

__all__ = [
    "YUV",
    "Inputs",
    "Placement",
    "from_timm",
    "from_transformers",
    "placement",
    "preprocess",
    "resize",
    "stream",
    "warp",
]


class _Frame(Protocol):
    """A video frame from PyAV."""

    def to_ndarray(self) -> Any: ...


HostImage: TypeAlias = HostArray | YUV | _Frame
HostImages: TypeAlias = HostImage | Sequence[HostImage] | Iterator[HostImage]

_RESIZE = ImageOperator("vision.resize", Resized)
_PREPROCESS = ImageOperator("vision.preprocess", Resized)
_WARP = ImageOperator("vision.warp", Warped)


@outside_dynamo
def resize(
    image: T | HostImage,
    size: Sizes,
    *,
    filter: Filter = "bilinear",
    like: Like = "pillow",
    out: T | None = None,
) -> T:
    """Return one image resized to `size`, with the bytes that the library `like` gives.

    `image` is H x W or H x W x C, of uint8, with 1 to 4 channels: an array, a Pillow image, a
    Tensor of either kind or a `YUV` frame. The result has the same axes, and is an array unless the
    image is a Tensor. A Pillow image keeps its mode, as in `image.resize`. Its palette's indices,
    and the labels of a `tv_tensors.Mask`, are never blended.

    `size` is (height, width), or one number for both. `like` is "pillow", "pillow12", "torch" or
    "opencv", and `filter` is one of that library's filters.

    >>> board = np.array([[0, 255], [255, 0]], "uint8")
    >>> vkops.vision.resize(board, 4, filter="bicubic")[1].tolist()
    [53, 84, 171, 202]
    """
    return _resize(image, size, filter, like, out)


def _resize(image: Any, size: Sizes, filter: Filter, like: Like, out: Any) -> Any:
    with NamedErrors(_RESIZE.name):
        rule_of(filter, like)
        is_picture = is_pillow(image)
        weighs = is_picture and pillow.weighs_by_alpha(image, size_of("size", size), filter, like)
        held = one_image("image", pillow.bands(image, weighs) if is_picture else image)
        filter = "nearest" if is_picture and image.mode in pillow.INDEXED else filter
        images = [held]
        check = partial(
            checked,
            _RESIZE,
            images,
            held.shape[2],
            size=size,
            filter=filter,
            like=like,
            dtype="uint8",
            layout="channels_last",
            image_axes=3 if held.chroma else held.source.ndim,
        )
        batch = remembered(check, images)
    if weighs:
        return _then(pillow.UNPREMULTIPLY, run(batch, image, None), (), out)
    if is_picture and image.mode == "1":
        return _then(CAST, run(batch, image, None), (bool,), out)
    return _as_mask(batch, image, out) if is_mask(image) else run(batch, image, out)


def _then(operator: Operator, resized: Any, options: tuple[Any, ...], out: Any) -> Any:
    """Return the result of one more operator on a resized image, or `out` if it is given."""
    target = arrays.as_array(f"{_RESIZE.name}: out", out) if arrays.is_torch(out) else out
    result = operator((resized,), options, target)
    return result if out is None else out


def _as_mask(batch: Batch, mask: Any, out: Any) -> Any:
    """Resize a mask, and return it with its own class and order of axes, so that it stays one."""
    order = (1, 2, 0) if is_channels_first(mask.shape) else range(mask.ndim)
    if out is not None:
        run(batch, mask, arrays.as_array(f"{_RESIZE.name}: out", out).transpose(*order))
        return out
    if not arrays.is_torch(result := run(batch, mask, None)):
        return result
    return result.permute(*np.argsort(order)).contiguous().as_subclass(type(mask))


@outside_dynamo
def preprocess(
    images: T | Sequence[T] | HostImages,
    size: Sizes,
    *,
    filter: Filter = "bilinear",
    like: Like = "pillow",
    fit: Fit = "stretch",
    short_side: int | None = None,
    stride: int | None = None,
    boxes: Any = None,
    flip: bool | Sequence[bool] = False,
    fill: int | Sequence[int] = GREY,
    swap_rb: bool = False,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dtype: Any = "float32",
    layout: Layout | None = None,
    out: T | None = None,
) -> T:
    """Return one N x C x H x W batch of float32, float16 or uint8, made from images of any sizes.

    `images` is a list of what `resize` takes, one of them, or an N x H x W x C array. In order,
    each is cut to its box (x1, y1, x2, y2), resized by `fit`, flipped, has red and blue swapped, is
    divided by 255, less `mean`, and divided by `std`. For uint8, the last three are left out. One
    image with N boxes gives N crops, and `boxes` may be a list with such an array for each image.

    `size`, `filter` and `like` are as in `resize`. The default `fit`, "stretch", ignores an image's
    proportions. "crop" resizes its short side to `short_side`, or by default just enough to cover
    `size`, and takes the centre. "letterbox" fits it inside `size` with a margin. With `stride`,
    that margin shrinks to `margin % stride`.

    `fill` is the byte, or one for each channel, of a letterbox's margin and of an empty box. It
    defaults to 114, the grey that Ultralytics uses. A crop that is larger than its image is padded
    with zeros, unless `fill` is given. `mean` defaults to 0, `std` to 1, and `layout` to "planar".
    The result is a Tensor if an image is one, or if `layout` is "packed" or "texture".

    >>> photos = [np.zeros((480, 640, 3), "uint8"), np.zeros((300, 200), "uint8")]
    >>> vkops.vision.preprocess(photos, 224, fit="crop", short_side=256, mean=0.5, std=0.25).shape
    (2, 3, 224, 224)
    """
    check = partial(
        checked,
        _PREPROCESS,
        size=size,
        filter=filter,
        like=like,
        fit=fit,
        short_side=short_side,
        stride=stride,
        fill=fill,
        swap_rb=swap_rb,
        mean=mean,
        std=std,
        dtype=dtype,
        layout=layout,
    )
    with NamedErrors(_PREPROCESS.name):
        batch = batched(check, images, out, boxes, flip=flip)
    return run(batch, images, out)


@outside_dynamo
def warp(
    images: T | Sequence[T] | HostImages,
    matrices: Any,
    size: Sizes,
    *,
    filter: Mode = "bilinear",
    edges: Edges = "constant",
    boxes: Any = None,
    flip: bool | Sequence[bool] = False,
    fill: int | Sequence[int] = GREY,
    swap_rb: bool = False,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    dtype: Any = "float32",
    layout: Layout | None = None,
    out: T | None = None,
) -> T:
    """Return a batch as `preprocess` does, with each image placed by a 2 x 3 or 3 x 3 matrix.

    A matrix maps a source pixel's (x, y) to the result's, as OpenCV's do. One matrix may serve all
    the images, and one image all the matrices. Outside an image is `fill` with edges="constant",
    the nearest pixel with "border", and with "reflect" its mirror image about the edge pixels.

    `fill` is one byte, or one for each channel, and defaults to 114, a mid grey. Give `fill=0` for
    OpenCV's black. `filter` is "bilinear", "nearest" or "bicubic". With `boxes`, each box is cut
    out first, and a matrix counts from its corner.

    >>> row = np.array([[10, 20, 30]], "uint8")
    >>> vkops.vision.warp(row, [[1, 0, 0.5], [0, 1, 0]], (1, 3), fill=0, dtype="uint8").tolist()
    [[[[5, 15, 25]]]]
    """
    check = partial(
        checked_warp,
        _WARP,
        size=size,
        filter=filter,
        edges=edges,
        fill=fill,
        swap_rb=swap_rb,
        mean=mean,
        std=std,
        dtype=dtype,
        layout=layout,
    )
    with NamedErrors(_WARP.name):
        batch = batched(check, images, out, boxes, flip=flip, matrices=matrices)
    return run(batch, images, out)


def placement(
    shape: Sequence[int],
    size: Sizes,
    *,
    fit: Fit,
    short_side: int | None = None,
    stride: int | None = None,
) -> Placement:
    """Return the `Placement` that `preprocess` gives an image of this shape. It needs no device.

    `shape` is (H, W) or (H, W, C). The other arguments are those of `preprocess`.

    >>> vkops.vision.placement((1080, 1920, 3), 640, fit="letterbox").offset
    (140, 0)
    """
    with NamedErrors("vision.placement"):
        sizes = arguments.shape_of("shape", shape)
        if len(sizes) not in (2, 3) or not all(sizes):
            raise ArgumentError(f"shape={sizes}", fix="give an image's (H, W) or (H, W, C)")
        return Fitting.checked(size, fit, short_side, stride).place(*sizes[:2])


def stream(batches: Iterable[Any], size: Sizes, **options: Any) -> Iterator[Any]:
    """Return an iterator over the results of `preprocess` on each batch in turn.

    It copies the next batch while the device works on this one, and holds at most two. It takes
    all the options of `preprocess` except `out`.

    >>> frames = (np.zeros((2, 48, 64, 3), "uint8") for _ in range(3))
    >>> [batch.shape for batch in vkops.vision.stream(frames, 8)]
    [(2, 3, 8, 8), (2, 3, 8, 8), (2, 3, 8, 8)]
    """
    known = inspect.signature(preprocess).parameters.keys() - {"images", "out"}
    with NamedErrors("vision.stream"):
        for name in options.keys() - known:
            raise ArgumentTypeError(
                Argument(name), " is unknown here", fix="give options of preprocess but out"
            )
        if not isinstance(batches, Iterable):
            kind = type(batches).__name__
            raise ArgumentTypeError(
                Argument("batches"), f" is a {kind}", fix="give an iterable of batches"
            )
    each = {name: options.pop(name) for name in options.keys() & {"boxes", "flip"}}
    check = partial(batched, partial(checked, _PREPROCESS, size=size, **options), **each)
    return streamed(iter(batches), check, current_device())
