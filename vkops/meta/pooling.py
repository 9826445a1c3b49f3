"""The meta functions of pooling. Their parameters after `rank` are the operators' own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vkops import dtypes
from vkops.dtypes import Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.meta import arguments as check
from vkops.meta.arguments import OptionalSizes, Sizes
from vkops.meta.axes import Anywhere
from vkops.meta.spec import Kind, Operand, Spec
from vkops.meta.windows import Adaptive, Counted, Fixed


def _fixed_axes(
    sizes: Shape,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[Fixed, ...]:
    rank = len(sizes)
    kernels = check.integers("kernel_size", kernel_size, rank, 1, spread=True)
    strides = check.integers(
        "stride", kernels if check.is_unset(stride) else stride, rank, 1, spread=True
    )
    paddings = check.integers("padding", padding, rank, 0, spread=True)
    dilations = check.integers("dilation", dilation, rank, 1, spread=True)
    round_up = check.flag("ceil_mode", ceil_mode)
    axes = []
    for size, kernel, step, pad, gap in zip(
        sizes, kernels, strides, paddings, dilations, strict=True
    ):
        if pad > kernel // 2:
            raise ArgumentError(
                f"padding={padding!r} is more than half of kernel_size={kernel_size!r};"
                f" give at most {kernel // 2}"
            )
        extent = gap * (kernel - 1) + 1
        count = (size + 2 * pad - extent + (step - 1 if round_up else 0)) // step + 1
        if round_up and (count - 1) * step >= size + pad:
            count -= 1
        if count < 1:
            raise ArgumentError(
                f"kernel_size={kernel_size!r} makes a window of {extent}, but the padded input"
                f" {sizes} has only {size + 2 * pad}; give a smaller window or more padding"
            )
        axes.append(Fixed(size, count, kernel, step, pad, gap))
    return tuple(axes)


def _adaptive_axes(sizes: Shape, output_size: OptionalSizes) -> tuple[Adaptive, ...]:
    wanted = check.per_axis("output_size", output_size, len(sizes))
    if output_size is None or (len(sizes) == 1 and wanted[0] is None):
        raise ArgumentTypeError(f"output_size={output_size} holds no size; give an integer")
    return tuple(
        Adaptive(size, size if count is None else check.integer("output_size", count, 0))
        for size, count in zip(sizes, wanted, strict=True)
    )


def avg_pool(
    rank: int,
    input: Operand,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Spec:
    """Average over sliding windows.

    Each sum is divided by `divisor_override` if that is given. Otherwise it is divided by the
    number of cells in the window: those in the padding count if `count_include_pad` is set, and
    those that `ceil_mode` adds past the padding never do. `stride` defaults to `kernel_size`.
    """
    planes, sizes = check.split_shape(input.shape, rank)
    axes = _fixed_axes(sizes, kernel_size, stride, padding, 1, ceil_mode)
    if rank == 3 and any(axis.size_in < axis.kernel for axis in axes):
        raise ArgumentError(
            f"kernel_size={kernel_size!r} is larger than the input's {sizes}; give a smaller window"
        )
    padded = check.flag("count_include_pad", count_include_pad)
    counted, divisor = Counted.PADDED if padded else Counted.INPUT, 1
    if divisor_override is not None:
        counted = Counted.NONE
        divisor = check.integer("divisor_override", divisor_override, -check.INT32_MAX)
        if divisor == 0:
            raise ArgumentError("divisor_override is 0; give another integer, or None")
    return Spec(
        Kind.AVERAGE,
        planes,
        tuple(replace(axis, counted=counted) for axis in axes),
        dtypes.result_type(input.dtype, dtypes.AVERAGED),
        divisor=divisor,
    )


def avg_pool1d(
    input: Operand,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Spec:
    """Average over sliding windows, as `avg_pool2d` does. There is no `divisor_override`."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def max_pool(
    rank: int,
    input: Operand,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Spec:
    """Take the maximum of sliding windows.

    The first of equal values wins, and the last NaN wins over all. With `return_indices` the
    result is a pair: the values, and each one's int64 position within its input plane.
    """
    planes, sizes = check.split_shape(input.shape, rank)
    axes = _fixed_axes(sizes, kernel_size, stride, padding, dilation, ceil_mode)
    dtype = dtypes.result_type(input.dtype, dtypes.COMPARED)
    return Spec(Kind.MAXIMUM, planes, axes, dtype, check.flag("return_indices", return_indices))


def adaptive_avg_pool(rank: int, input: Operand, output_size: OptionalSizes) -> Spec:
    """Average over windows chosen to give `output_size`, in which None keeps an axis's size."""
    planes, sizes = check.split_shape(
        input.shape, rank, needs_channels=rank == 3 and len(input.shape) == 5
    )
    dtype = dtypes.result_type(input.dtype, dtypes.AVERAGED)
    return Spec(Kind.AVERAGE, planes, _adaptive_axes(sizes, output_size), dtype)


def adaptive_max_pool(
    rank: int, input: Operand, output_size: OptionalSizes, return_indices: bool = False
) -> Spec:
    """Take the maximum of windows chosen to give `output_size`, in which None keeps an axis's size.

    With `return_indices` the result is a pair: the values, and each one's int64 position within
    its input plane.
    """
    planes, sizes = check.split_shape(input.shape, rank, needs_channels=len(input.shape) > rank + 1)
    axes = _adaptive_axes(sizes, output_size)
    dtype = dtypes.result_type(input.dtype, dtypes.COMPARED)
    return Spec(Kind.MAXIMUM, planes, axes, dtype, check.flag("return_indices", return_indices))


def check_indices(indices: Operand, shape: Shape) -> None:
    if indices.dtype != dtypes.INT64:
        raise ArgumentTypeError(
            f"indices has type {dtypes.name_of(indices.dtype)}; cast it with .astype(numpy.int64)"
        )
    if indices.shape != shape:
        raise ArgumentError(
            f"indices has shape {indices.shape}, but the pooled values have {shape};"
            " give the indices that max pooling returned with them"
        )


def max_unpool(
    rank: int,
    input: Operand,
    indices: Operand,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Spec:
    """Put pooled values back where `indices` says they came from, with zeros elsewhere.

    Where an index repeats, the last value wins. `output_size` settles the size that pooling's
    rounding left open, and may include the batch and channel sizes.
    """
    planes, sizes = check.split_shape(input.shape, rank, needs_channels=len(input.shape) > rank + 1)
    check_indices(indices, input.shape)
    kernels = check.integers("kernel_size", kernel_size, rank, 1)
    strides = kernels if stride is None else check.integers("stride", stride, rank, 1)
    paddings = check.integers("padding", padding, rank, 0)
    natural = tuple(
        (size - 1) * step + kernel - 2 * pad
        for size, kernel, step, pad in zip(sizes, kernels, strides, paddings, strict=True)
    )
    counts = natural if output_size is None else _unpooled_size(output_size, natural, strides)
    if min(counts) < 0:
        raise ArgumentError(f"padding={padding!r} leaves a size of {counts}; give less padding")
    axes = tuple(map(Anywhere, sizes, counts))
    return Spec(Kind.UNPOOL, planes, axes, dtypes.result_type(input.dtype, dtypes.COMPARED))


def _unpooled_size(output_size: Sequence[int], natural: Shape, strides: Shape) -> Shape:
    rank = len(natural)
    if not check.is_sequence(output_size):
        raise ArgumentTypeError(f"output_size={output_size!r} is no sequence; give a size per axis")
    spatial = output_size[2:] if len(output_size) == rank + 2 else output_size
    counts = check.integers("output_size", spatial, rank, 0)
    for count, size, step in zip(counts, natural, strides, strict=True):
        if not size - step < count < size + step:
            raise ArgumentError(
                f"output_size holds {count}, which this window cannot have pooled;"
                f" give a size from {size - step + 1} to {size + step - 1}"
            )
    return counts
