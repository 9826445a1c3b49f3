"""Checks pooling's arguments and turns them into axes, and draws random arguments for tests."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.compiler.axes import batches
from vkops.compiler.windows import Adaptive, Counted, Fixed
from vkops.dtypes import Shape
from vkops.errors import Argument, ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.types import OptionalSizes, Padding, Sizes

# Many sample calls use this window.
WINDOW: dict[str, Any] = {"kernel_size": 3, "stride": 2, "padding": 1}


def _pair(given: Any, padding: Padding, kernel: int, span: int) -> tuple[int, int]:
    """Check one axis's padding, and return it as (before, after).

    A number has PyTorch's limit, and a pair has ONNX's.
    """
    if not check.is_sequence(given):
        if (both := check.integer("padding", given, 0)) > kernel // 2:
            raise ArgumentError(
                Argument("padding", padding),
                " is more than half of ",
                Argument("kernel_size", kernel),
                fix=f"give at most {kernel // 2}, or a (before, after) pair for each axis",
            )
        return both, both
    if len(given) != 2:
        raise ArgumentError(
            Argument("padding"), f" holds {given!r}", fix="give a number, or a (before, after) pair"
        )
    before, after = (check.integer("padding", side, 0) for side in given)
    if before >= span or after >= span:
        raise ArgumentError(
            Argument("padding"),
            f" holds {given!r}, which a window of {span} could lie wholly in",
            fix=f"give at most {span - 1} on each side",
        )
    return before, after


def _same(size: int, step: int, span: int) -> tuple[int, int]:
    """Return the padding that leaves ceil(size / step) windows. An odd cell comes after."""
    total = max((size - 1) // step * step + span - size, 0)
    return total // 2, total - total // 2


def _paddings(padding: Padding, rank: int) -> tuple[Any, ...]:
    """Return one number or pair for each axis, or None for each if the padding is "same"."""
    if isinstance(padding, str):
        if padding != "same":
            raise ArgumentError(
                Argument("padding", padding), " is unknown", fix='give "same", numbers or pairs'
            )
        return (None,) * rank
    if type(padding) is int:
        return (padding,) * rank
    if rank == 1 and check.is_sequence(padding) and len(padding) == 2:  # type: ignore[arg-type]
        return (padding,)
    listed = padding.tolist() if isinstance(padding, np.ndarray) else padding
    return check.per_axis("padding", listed, rank, spread=True)


def fixed_axes(
    sizes: Shape,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    dilation: Sizes,
    ceil_mode: bool,
    counted: Counted = Counted.NONE,
) -> tuple[Fixed, ...]:
    """Check a sliding window's arguments, and return an axis for each of the input's `sizes`.

    `counted` says which cells an average divides by.
    """
    rank, is_same = len(sizes), isinstance(padding, str)
    kernels = check.integers("kernel_size", kernel_size, rank, 1, spread=True)
    strides = check.integers(
        "stride", kernels if check.is_unset(stride) else stride, rank, 1, spread=True
    )
    paddings = _paddings(padding, rank)
    dilations = check.integers("dilation", dilation, rank, 1, spread=True)
    round_up = check.flag("ceil_mode", ceil_mode) and not is_same
    counted = Counted.INPUT if is_same and counted is Counted.PADDED else counted
    axes = []
    for size, kernel, step, given, gap in zip(
        sizes, kernels, strides, paddings, dilations, strict=True
    ):
        span = gap * (kernel - 1) + 1
        before, after = _same(size, step, span) if is_same else _pair(given, padding, kernel, span)
        count = (size + before + after - span + (step - 1 if round_up else 0)) // step + 1
        if round_up and (count - 1) * step >= size + before:
            count -= 1
        if count < 1:
            raise ArgumentError(
                Argument("kernel_size", kernel_size),
                f" makes a window of {span}, but the padded input {sizes} has only"
                f" {size + before + after}",
                fix="give a smaller window or more padding",
                depends_on_input=True,
            )
        counted_after = after if counted is Counted.PADDED else 0
        axes.append(axis := Fixed(size, count, kernel, step, before, gap, counted, counted_after))
        if gap > 1 and gap > size and count > 1 and _has_empty_window(axis):
            raise ArgumentError(
                Argument("dilation", dilation),
                " with ",
                Argument("padding", padding),
                f" lets a window step over the whole input {sizes}",
                fix=f"give a dilation of at most {size}",
                depends_on_input=True,
            )
    return tuple(axes)


def _has_empty_window(axis: Fixed) -> bool:
    return not all(axis.windows(outputs)[1].all() for outputs in batches(range(axis.size_out)))


def adaptive_axes(sizes: Shape, output_size: OptionalSizes) -> tuple[Adaptive, ...]:
    """Check `output_size`, and return an adaptive axis for each of the input's `sizes`."""
    wanted = check.per_axis("output_size", output_size, len(sizes))
    if output_size is None or (len(sizes) == 1 and wanted[0] is None):
        raise ArgumentTypeError(
            Argument("output_size", output_size), " holds no size", fix="give an integer"
        )
    return tuple(
        Adaptive(size, size if count is None else check.integer("output_size", count, 0))
        for size, count in zip(sizes, wanted, strict=True)
    )


def draw_window(rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
    """Return a random `kernel_size`, `stride` and `padding`."""
    rank = len(sizes)
    # These are the windows that networks use, which have kernels of their own.
    if rng.random() < 0.5:
        kernel, stride, padding = draws.pick(rng, [(2, 2, 0), (3, 2, 1), (3, 1, 1)])
        return {"kernel_size": kernel, "stride": stride, "padding": padding}
    kernels = draws.each(rng, rank, 1, sizes if rng.random() < 0.3 else 5)
    padding = draws.each(rng, rank, 0, np.array(kernels) // 2)
    return {"kernel_size": kernels, "stride": draws.each(rng, rank, 1, 4), "padding": padding}
