"""`roi_align`, which pools each box of an image to a fixed size, and its backward pass."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls import arrays
from vkops.calls.operator import Sample
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import TensorDesc
from vkops.compiler.stages import Value
from vkops.dtypes import FLOAT32, FLOATS32, Array, DType, Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check, draws, numerics, planes
from vkops.operators.common.linear import Linear
from vkops.operators.common.scatter import scattered
from vkops.operators.common.types import ArrayOrShape, HostArray, Sizes, T
from vkops.operators.sampling.bins import Aligning, Bins, BinScattering
from vkops.operators.tensor.cat import cat
from vkops.operators.tensor.views import pad
from vkops.schedules.roi_align import sample_patches

_LARGEST_RATIO = 1024
_MOST_BINS = 1 << 18  # This limit is for one box, which is never split.


def _spread(values: Array, weights: Array, reads: Array) -> Array:
    """Return `values @ weights.T`, in which a NaN or an infinity reaches only what reads it."""
    if np.isfinite(values).all():
        return values @ weights.T
    return np.where(reads, values[..., None, :] * weights, 0).sum(-1)


@dataclass(frozen=True)
class _Aligned(Spec):
    bins: Bins
    count: int
    dtype: DType
    is_exact = False

    @property
    def shape(self) -> Shape:
        return self.count, self.bins.input[1], *self.bins.size

    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.shape, self.dtype),)

    @property
    def value_checks(self) -> dict[int, Callable[[Array], None]]:
        return {1: self._check_images}

    def _check_images(self, rois: Array) -> None:
        images, batch = numerics.decode(rois, rois.dtype)[:, 0], self.bins.input[0]
        for n in np.flatnonzero(~((images >= 0) & (images < batch) & (np.trunc(images) == images)))[
            :1
        ]:
            raise ArgumentError(
                Argument(f"boxes[{n}]"),
                f" is in image {images[n]:g} of a batch of {batch}",
                fix=f"give rows of (image, x1, y1, x2, y2), with images from 0 to {batch - 1}",
            )

    def check_limits(self) -> None:
        super().check_limits()
        if math.prod(self.bins.size) > _MOST_BINS:
            raise ArgumentError(
                f"output_size={self.bins.size} is past the limit of 2**18 bins",
                fix="use grid_sample",
            )

    def _working(self, builder: Builder, like: TensorDesc) -> TensorDesc:
        """Return the description of the input as the kernel reads it.

        Samples are many, so packing the channels repays its two extra passes.
        """
        limit, shape = builder.limits.binding_bytes, self.bins.input
        planes.check_plane(shape[2:], FLOAT32, limit)
        packs = like.is_packed or (shape[1] > 2 and (like.layout == "planar" or shape[1] % 4))
        desc = TensorDesc(shape, FLOAT32, "packed" if packs else like.layout, True)
        return planes.bindable(desc, limit)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        (x, rois), like = operands, self._working(builder, operands[0].desc)
        sources = planes.arranged(builder, x, like), planes.coordinates(builder, rois)
        # If the samples take several launches, the later ones add to the first one's float32
        # result.
        summed = like._replace(shape=self.shape)
        is_one_patch = len(sample_patches(self.bins.ratio, self.bins.input[2:])) == 1
        summed = summed._replace(dtype=self.dtype) if is_one_patch else summed
        (result,) = builder.add(Aligning, sources, [summed], self.bins)
        result = planes.cast(builder, result, self.dtype)
        return (builder.convert(result, TensorDesc(*self.results[0], x.desc.layout, True)),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        x, rois = (numerics.decode(v, planes.coordinate_type(v.dtype)) for v in operands)
        result = np.zeros(self.results[0].shape)
        for number, box in enumerate(rois.astype(np.float32)):
            (*down, rows), (*across, columns) = (self.bins.weights(box, axis) for axis in (0, 1))
            self._add(result, x, number, int(box[0]), down, across, max(rows * columns, 1))
        return (numerics.encode(result, self.dtype),)

    def _add(
        self, result: Array, x: Array, box: int, image: int, down: Any, across: Any, samples: float
    ) -> None:
        rows = _spread(x[image].astype(float), *across).swapaxes(1, 2)
        result[box] = _spread(rows, *down).swapaxes(1, 2) / samples

    def transposed(self, dtype: DType) -> Spec:
        return _AlignedGradient(self.bins, self.count, dtype)


@dataclass(frozen=True)
class _AlignedGradient(_Aligned):
    @property
    def results(self) -> tuple[Operand, ...]:
        return (Operand(self.bins.input, self.dtype),)

    def lower(self, builder: Builder, *operands: Value) -> Values:
        (gradient, rois), like = operands, self._working(builder, operands[0].desc)
        sources = planes.arranged(builder, gradient, like), planes.coordinates(builder, rois)
        like = like._replace(dtype=self.dtype)
        result = scattered(builder, BinScattering, sources, like, 2, self.bins)
        return (builder.convert(result, like._replace(layout=gradient.desc.layout)),)

    def _add(
        self, result: Array, x: Array, box: int, image: int, down: Any, across: Any, samples: float
    ) -> None:
        rows = _spread(x[box].astype(float), *(a.T for a in across)).swapaxes(1, 2)
        result[image] += _spread(rows, *(a.T for a in down)).swapaxes(1, 2) / samples


class _RoiAlign(Linear):
    operands = ("input", "boxes")
    leading = None
    is_command = folds_batch = False
    gradient_types = FLOATS32

    def describe(
        self, input: Operand, boxes: Operand, size: Sizes, scale: float, ratio: int, aligned: bool
    ) -> Spec:
        dtype = dtypes.result_type(input.dtype, FLOATS32)
        dtypes.result_type(boxes.dtype, dtypes.FLOATS, "boxes")
        if len(input.shape) != 4:
            raise ArgumentError(
                Argument("input"), f" has shape {input.shape}", fix="give one of (N, C, H, W)"
            )
        check.split_shape(input.shape, 2)
        if len(boxes.shape) != 2 or boxes.shape[1] != 5:
            raise ArgumentError(
                Argument("boxes"),
                f" has shape {boxes.shape}",
                fix="give (K, 5) rows of (image, x1, y1, x2, y2), or a list with (x1, y1, x2, y2)"
                " rows for each image",
            )
        bins = Bins(
            input.shape,
            check.integers("output_size", size, 2, 1, spread=True),
            check.scale("spatial_scale", scale),
            max(check.integer("sampling_ratio", ratio, -check.INT32_MAX, _LARGEST_RATIO), 0),
            check.flag("aligned", aligned),
        )
        return _Aligned(bins, boxes.shape[0], dtype)

    def samples(self) -> list[Sample]:
        return [Sample(2, FLOATS32, {"output_size": (3, 4), "spatial_scale": 0.5, "aligned": True})]

    def draw(self, rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
        scale, ratio = draws.pick(rng, (1.0, 0.25)), draws.pick(rng, (-1, -1, 1, 2))
        options = {"output_size": draws.each(rng, 2, 1, 7), "spatial_scale": scale}
        return options | {"sampling_ratio": ratio} | draws.flags(rng, "aligned")

    def call_on(
        self, x: Array, options: dict[str, Any]
    ) -> tuple[tuple[Array, ...], dict[str, Any]]:
        """Return `x` with random boxes, of which some are inverted and some reach outside it."""
        rng, count = np.random.default_rng(x.size), 6 * bool(len(x))
        corners = rng.uniform(-0.2, 0.7, (count, 2))
        ends = np.hstack([corners, corners + rng.uniform(-0.1, 0.8, (count, 2))])
        ends *= np.tile(x.shape[:-3:-1], 2) / options["spatial_scale"]
        return (
            x,
            np.column_stack([rng.integers(0, len(x) or 1, count), ends]).astype(FLOAT32),
        ), options


ROI_ALIGN = _RoiAlign("roi_align", 2)


def _numbered(number: int, boxes: Any) -> Any:
    """Return one image's boxes with that image's number as a first column."""
    if len(boxes.shape) != 2 or boxes.shape[1] != 4:
        raise ArgumentError(
            Argument(f"roi_align: boxes[{number}]"),
            f" has shape {tuple(boxes.shape)}",
            fix="give rows of (x1, y1, x2, y2)",
        )
    if isinstance(boxes, np.ndarray):
        return np.insert(boxes, 0, number, 1)
    return pad(boxes, (1, 0), value=number)


def _as_float32(boxes: Any, like: Any, columns: int) -> Any:
    """Return boxes as float32, and as a torch tensor if `like` is one."""
    # It is a Tensor or its placeholder.
    if hasattr(boxes, "layout") and not arrays.is_torch(boxes):
        return boxes if boxes.dtype == FLOAT32 else boxes.astype(FLOAT32)
    try:
        torch = sys.modules["torch"] if arrays.is_torch(like) else None
        found = torch.as_tensor(boxes).float() if torch else np.asarray(boxes, np.float32)
    except (TypeError, ValueError):
        raise ArgumentTypeError(
            Argument("roi_align: boxes"), " is not rows of numbers", fix="give an array"
        ) from None
    return found.reshape(0, columns) if found.shape == (0,) else found


def _rois(boxes: Any, like: Any) -> Any:
    """Return boxes, however they were given, as one array of five columns."""
    if isinstance(boxes, tuple) and len(boxes) == 2 and isinstance(boxes[0], int):
        return boxes  # `vkops.meta` gives a shape.
    is_listed = isinstance(boxes, (list, tuple)) and not all(
        isinstance(row, (list, tuple, np.ndarray)) and len(row) == 5 and np.isscalar(row[0])
        for row in boxes
    )
    if not is_listed:
        return _as_float32(boxes, like, 5)
    rows = [_numbered(n, _as_float32(some, like, 4)) for n, some in enumerate(boxes)]
    return np.concatenate(rows) if all(isinstance(x, np.ndarray) for x in rows) else cat(rows)


@ROI_ALIGN.public
def roi_align(
    input: T | HostArray,
    boxes: T | HostArray | Sequence[Any],
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    out: T | None = None,
) -> T:
    """Cut each box into bins, and return each bin's mean of bilinear samples, as torchvision does.

    `input` is (N, C, H, W), of float32, float16 or bfloat16. `boxes` is (K, 5), with rows of
    (image, x1, y1, x2, y2), or a list with (x1, y1, x2, y2) rows for each image. The result is
    (K, C, *output_size), of the input's type.

    `spatial_scale` turns the boxes' coordinates into the input's pixels, and `aligned` then shifts
    them back by half a pixel. `sampling_ratio` is the number of samples along each side of a bin.
    By default, that is the bin's size in pixels, rounded up.

    >>> x = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)
    >>> vkops.roi_align(x, [np.array([[1, 1, 3, 3]])], 2, aligned=True).ravel().tolist()
    [5.0, 6.0, 9.0, 10.0]
    """
    options = output_size, spatial_scale, sampling_ratio, aligned
    return ROI_ALIGN((input, _rois(boxes, input)), options, out)


@ROI_ALIGN.backward.public
def roi_align_backward(
    grad_output: T | HostArray,
    input: ArrayOrShape,
    boxes: T | HostArray | Sequence[Any],
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    out: T | None = None,
) -> T:
    """Return the gradient of `roi_align` with respect to its input. Its bits repeat on every run.

    `grad_output` has the result's shape, and is of float32, float16 or bfloat16, as the gradient
    is. `input` may be just its shape.

    >>> grad_output = np.ones((1, 3, 2, 2), "float32")
    >>> vkops.grad.roi_align(grad_output, (1, 3, 8, 8), [[0, 1, 1, 5, 5]], 2).shape
    (1, 3, 8, 8)
    """
    options = check.shape_of("input", input), output_size, spatial_scale, sampling_ratio, aligned
    return ROI_ALIGN.backward((grad_output, _rois(boxes, grad_output)), options, out)
