"""Checks pooling's arguments into axes, and draws random ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.compiler.windows import Adaptive, Fixed
from vkops.dtypes import Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.common import arguments as check, draws
from vkops.operators.common.types import OptionalSizes, Sizes

WINDOW: dict[str, Any] = {"kernel_size": 3, "stride": 2, "padding": 1}  # For sample calls.


def fixed_axes(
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


def adaptive_axes(sizes: Shape, output_size: OptionalSizes) -> tuple[Adaptive, ...]:
    wanted = check.per_axis("output_size", output_size, len(sizes))
    if output_size is None or (len(sizes) == 1 and wanted[0] is None):
        raise ArgumentTypeError(f"output_size={output_size} holds no size; give an integer")
    return tuple(
        Adaptive(size, size if count is None else check.integer("output_size", count, 0))
        for size, count in zip(sizes, wanted, strict=True)
    )


def draw_window(rng: np.random.Generator, sizes: Shape) -> dict[str, Any]:
    rank = len(sizes)
    if rng.random() < 0.5:  # The windows that networks use, which have kernels of their own.
        kernel, stride, padding = draws.pick(rng, [(2, 2, 0), (3, 2, 1), (3, 1, 1)])
        return {"kernel_size": kernel, "stride": stride, "padding": padding}
    kernels = draws.each(rng, rank, 1, sizes if rng.random() < 0.3 else 5)
    padding = draws.each(rng, rank, 0, np.array(kernels) // 2)
    return {"kernel_size": kernels, "stride": draws.each(rng, rank, 1, 4), "padding": padding}
