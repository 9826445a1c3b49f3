"""Calls that exercise each row of the table of schedules, by having a stage of that kind.

The tuner races a row's schedules on these calls, the tests force each schedule on them, and AMD's
compiler builds each.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops import reference
from vkops.compiler.descs import Layout
from vkops.device import Device
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import values
from vkops.dtypes import FLOAT32, FLOAT64, INT64, UINT8, Array, DType, Shape
from vkops.graph import plan_of
from vkops.operators import OPERATORS
from vkops.schedules.task import Task
from vkops.tensors import Tensor

FLOATS: tuple[DType, ...] = (FLOAT32, np.dtype(np.float16))
TYPES = (*FLOATS, UINT8)
LAYOUTS: tuple[Layout, ...] = ("planar", "channels_last", "packed")


class Trial(NamedTuple):
    """A call with its operands, their layouts, and a function that gives the right result."""

    call: Callable[..., Any]
    operands: tuple[Array, ...]
    layouts: tuple[Layout, ...]
    expected: Callable[[], Any]
    is_exact: bool

    def tensors(self, device: Device, copies: int = 1) -> list[Tensor]:
        return [
            vkops.tensor(np.concatenate([x] * copies), layout=layout, device=device)
            for x, layout in zip(self.operands, self.layouts, strict=True)
        ]

    def mismatch(self, results: Any, copies: int = 1) -> str | None:
        return mismatch(results, self.expected(), exact=self.is_exact, copies=copies)


class Probe(NamedTuple):
    """A recipe for trials of one kind of stage, at any shape, type and layout."""

    make: Callable[[Array, Layout], Trial]  # It takes an N x C x H x W array.
    dtypes: tuple[DType, ...] = TYPES
    repeats: bool = True  # This says whether copies of its operands give copies of its result.

    def trial(self, shape: Shape, dtype: DType, layout: Layout) -> Trial:
        return self.make(values(np.random.default_rng(0), shape, dtype), layout)


def tasks_of(call: Callable[..., Any], tensors: list[Tensor]) -> list[Task[Any]]:
    """Return the tasks in the plan of a call on these Tensors."""
    return plan_of(call, tensors, {}).every_task()


def _of_case(case: Case, layout: Layout) -> Trial:
    first = case.operands[0].shape
    layouts = (
        layout if x.ndim == 4 and x.shape[:2] == first[:2] else "planar" for x in case.operands
    )
    call, expected = case.function(vkops), lambda: case.expected
    return Trial(call, case.operands, tuple(layouts), expected, case.is_exact)


def _case(operator: str, options: dict[str, Any], x: Array) -> Case:
    sized = {
        key: value(x.shape[2:]) if callable(value) else value for key, value in options.items()
    }
    return Case(operator, *OPERATORS[operator].call_on(x, sized))


def forward(operator: str, dtypes: tuple[DType, ...] = TYPES, **options: Any) -> Probe:
    """Return a probe that calls an operator. An option may be a function of the plane's sizes."""
    return Probe(lambda x, layout: _of_case(_case(operator, options, x), layout), dtypes)


def backward(operator: str, repeats: bool = True, **options: Any) -> Probe:
    """Return a probe that calls an operator's backward pass."""

    def make(x: Array, layout: Layout) -> Trial:
        return _of_case(_case(operator, options, x).backward(np.random.default_rng(0)), layout)

    return Probe(make, FLOATS, repeats)


def _method(call: Callable[[Any], Any], expected: Callable[[Array], Array]) -> Probe:
    return Probe(lambda x, layout: Trial(call, (x,), (layout,), partial(expected, x), True))


def _relayout(x: Array, layout: Layout) -> Trial:
    source = LAYOUTS[LAYOUTS.index(layout) - 1]
    return Trial(lambda held: held.to(layout), (x,), (source,), lambda: x, True)


def _unpacking(x: Array, layout: Layout) -> Trial:
    layout = "planar" if layout == "packed" else layout
    return Trial(lambda held: held.to(layout), (x[:, :3],), ("packed",), lambda: x[:, :3], True)


def _lookup(x: Array, layout: Layout) -> Trial:
    table, indices = x[0, :, 0, :3], values(np.random.default_rng(0), x.shape, UINT8) % len(x[0])
    return Trial(getitem, (table, indices), ("planar", layout), lambda: table[indices], True)


def images(name: str, arguments: Callable[[Shape], tuple[Any, ...]], **options: Any) -> Probe:
    """Return a probe of a `vision` function.

    Its photographs have the array's sizes, and its result has the array's type.
    """

    def make(x: Array, layout: Layout) -> Trial:
        photos = values(np.random.default_rng(0), (len(x), *x.shape[2:], 3), UINT8)
        sized, named = arguments(x.shape[2:]), options | {"dtype": x.dtype}

        def call(given: Any, namespace: Any = vkops, **more: Any) -> Any:
            return getattr(namespace.vision, name)(given, *sized, **named, **more)

        expected = partial(call, photos, reference)
        return Trial(partial(call, layout=layout), (photos,), ("planar",), expected, name != "warp")

    return Probe(make, (FLOAT32,) if name == "warp" else TYPES)


def splines(name: str, *arguments: Any, **options: Any) -> Probe:
    """Return a probe of an `ndimage` function."""

    def make(x: Array, layout: Layout) -> Trial:
        def call(given: Any, namespace: Any = vkops) -> Any:
            return getattr(namespace.ndimage, name)(given, *arguments, **options)

        return Trial(call, (x,), (layout,), partial(call, x, reference), options.get("order") == 0)

    return Probe(make)


def _gathering(x: Array, layout: Layout) -> Trial:
    """Return a trial whose images are separate Tensors, which the device first copies into one."""
    pair = x[0, 0, :, :, None], x[0, 1, 1:, :, None]

    def call(*given: Any, namespace: Any = vkops) -> Any:
        return namespace.vision.preprocess(list(given), x.shape[2:], dtype=UINT8, filter="nearest")

    return Trial(call, pair, ("planar",) * 2, partial(call, *pair, namespace=reference), True)


def _scaled(factor: float) -> Callable[[Shape], Shape]:
    return lambda sizes: tuple(max(int(size * factor), 1) for size in sizes)


_PHOTOS = [
    images("preprocess", lambda sizes: (_scaled(0.45)(sizes),), like=like, filter=filter)
    for like, filter in (("pillow", "bicubic"), ("opencv", "bilinear"))
]
_TURN = np.array([[0.9, 0.1, 1], [-0.1, 0.9, 2]])
_TILT = np.eye(4) + np.pad([[0, 0.1, 0], [-0.1, 0, 0.3], [0, -0.3, 0]], (1, 0))
_UNPOOL = [forward("max_unpool2d", kernel_size=2)]
_SAMPLING_GRADIENT = [backward("grid_sample", mode="bilinear")]

PROBES: dict[str, list[Probe]] = {
    "block_pool": [
        forward("max_pool2d", kernel_size=2),
        forward("avg_pool2d", FLOATS, kernel_size=3, ceil_mode=True),
    ],
    "sliding_pool": [
        forward("max_pool2d", kernel_size=3, stride=2, padding=1, return_indices=True),
        forward("avg_pool2d", FLOATS, kernel_size=5, stride=1, padding=2),
    ],
    "pool": [
        forward("max_pool2d", kernel_size=(1, 3), stride=1, dilation=(1, 2)),
        forward("adaptive_avg_pool2d", FLOATS, output_size=lambda s: (s[0] // 2, s[1] // 6 + 1)),
    ],
    "large_pool": [forward("adaptive_avg_pool2d", FLOATS, output_size=_scaled(1 / 7))],
    "sliding_average": [
        forward("avg_pool2d", FLOATS, kernel_size=(1, 41), stride=1, padding=(0, 20))
    ],
    "plain_sum": [
        forward("avg_pool2d", (FLOAT64,), kernel_size=3, stride=2, padding=1),
        forward("interpolate", scale_factor=1.5, mode="bilinear", nodata=0),
    ],
    "plain_maximum": [
        forward("max_pool2d", (FLOAT64, INT64), kernel_size=3, return_indices=True),
        forward("max_pool2d", kernel_size=2, nodata=0),
    ],
    "max_backward_double": [backward("max_pool2d", kernel_size=3)._replace(dtypes=(FLOAT64,))],
    "max_gradient": [backward("max_pool2d", kernel_size=3, stride=2, padding=1)],
    "nearest": [forward("interpolate", scale_factor=2), forward("interpolate", scale_factor=1.5)],
    "interpolation": [forward("interpolate", FLOATS, scale_factor=3, mode="bilinear")],
    "filter": [forward("interpolate", FLOATS, size=_scaled(0.3), mode="bicubic", antialias=True)],
    "convert": [Probe(_relayout), Probe(_unpacking)],
    "reduce": [_method(lambda x: vkops.argmax(x, 1), lambda x: x.argmax(1))],
    "map": [
        _method(lambda x: x[..., 1:, ::2], lambda x: x[..., 1:, ::2]),
        forward("pad", pad=(3, 6, 1, 2), mode="reflect"),
    ],
    "lookup": [Probe(_lookup, repeats=False)],
    "spline": [splines("affine_transform", _TILT, order=order) for order in (0, 3)],
    "rank": [forward("topk", k=3)],
    "shuffle": [forward("pixel_unshuffle", downscale_factor=2)],
    "mode": [forward("mode_pool2d", (UINT8,), kernel_size=2)],
    "invert_indices": _UNPOOL,
    "take": _UNPOOL,
    "fractional": [forward("fractional_max_pool2d", kernel_size=2, output_ratio=(0.7, 0.6))],
    "index_scatter": [backward("max_pool2d", kernel_size=7, stride=1, padding=3)],
    "dequantize": _SAMPLING_GRADIENT,
    "grid_sample": [forward("grid_sample", FLOATS, mode="bilinear")],
    "grid_scatter": _SAMPLING_GRADIENT,
    "grid_slopes": _SAMPLING_GRADIENT,
    "affine_grid": [forward("affine_grid", FLOATS)._replace(repeats=False)],
    "roi_align": [
        forward("roi_align", FLOATS, output_size=7, spatial_scale=0.5)._replace(repeats=False)
    ],
    "roi_scatter": [backward("roi_align", False, output_size=7, spatial_scale=0.5)],
    "resize": _PHOTOS,
    "resize_across": _PHOTOS,
    "resize_down": _PHOTOS,
    "resize_early": [images("preprocess", lambda s: ((s[0] // 3 + 1, s[1] + 1),), like="pillow")],
    "warp": [images("warp", lambda sizes: (_TURN, sizes))],
    "unpack": [images("warp", lambda sizes: (_TURN, (sizes[0], sizes[1] | 1)))],
    "zeros": [backward("grid_sample", mode="nearest")],
    "copy": [Probe(_gathering, (UINT8,), repeats=False)],
}
