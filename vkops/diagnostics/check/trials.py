"""The calls that check a device, and the tally of how they went."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops.compiler.descs import LAYOUTS, Layout
from vkops.device import Device
from vkops.diagnostics.check import answers
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import random_case
from vkops.operators import BACKWARDS, OPERATORS

COLUMNS = ("forward", "backward", "recorded", "wrong")
# These rows are for a Tensor's methods and for two namespaces.
METHODS, VISION, NDIMAGE = "methods", "vision", "ndimage"
ROWS = (*OPERATORS, METHODS, VISION, NDIMAGE)
_LARGE = 8192  # A call of this many elements gets the kernels that real work gets.


class Outcome(NamedTuple):
    operator: str
    column: str
    fault: str | None


def _attempt(device: Device, case: Case, layout: Layout | None, recorded: Any = None) -> Outcome:
    """Run a case on Tensors of this layout, or on arrays if it is None, and return how it went.

    `recorded` holds another library's results, and how many copies of the batch to run.
    """
    expected, copies = (case.expected, 1) if recorded is None else recorded
    call = case.repeated(copies)
    try:
        with device:
            operands = [vkops.tensor(x, layout=layout) if layout else x for x in call.operands]
            results = call.function(vkops)(*operands)
        fault = mismatch(results, expected, exact=case.is_exact, copies=copies)
    except vkops.Error as error:
        fault = f"{type(error).__name__}: {error}"
    column = "recorded" if recorded else "backward" if case.input_shape else "forward"
    return Outcome(case.operator, column, fault and f"{call} on {layout or 'an array'}: {fault}")


def _layouts(device: Device) -> list[Layout | None]:
    return [None, *(name for name in LAYOUTS if name != "texture" or device.limits.image_extent)]


def _methods(ops: Any, x: Any, y: Any) -> Any:
    """Use each kind of Tensor method, before and after a pooling. All the results are exact."""
    pooled = ops.max_pool2d(x[:, ::-1, 1:] / 3 - y[:, :, 1:] * x[:, :, :1], 2)
    low, near = pooled < 0.5, abs(pooled) < 1
    chosen = ops.where((low & near | ~low) ^ near, -pooled, pooled + 1).astype("float16")
    return chosen.reshape(-1, 2)[(y[0, 0] < 0).astype("uint8")], chosen


def _attempt_methods(device: Device, rng: np.random.Generator, layout: Layout) -> Outcome:
    arrays, chain = rng.standard_normal((2, 1, 5, 41, 52), np.float32), partial(_methods, vkops)
    expected = _methods(vkops.reference, *arrays)
    try:
        tensors = [vkops.tensor(x, layout=layout, device=device) for x in arrays]
        found = (*chain(*tensors), *vkops.compile(chain)(*tensors))
        fault = mismatch(found, expected * 2, exact=True)
    except vkops.Error as error:
        fault = f"{type(error).__name__}: {error}"
    return Outcome(
        METHODS, "forward", fault and f"{METHODS}, eager and fused, on {layout}: {fault}"
    )


def _attempt_in(
    namespace: str,
    device: Device,
    column: str,
    call: Callable[[Any], Any],
    expected: Any,
    label: str,
    exact: bool = True,
) -> Outcome:
    """Make a call on `vkops.vision` or `vkops.ndimage`, and return how it went."""
    try:
        with device:
            fault = mismatch(call(getattr(vkops, namespace)), expected, exact=exact)
    except vkops.Error as error:
        fault = f"{type(error).__name__}: {error}"
    return Outcome(namespace, column, fault and f"{namespace}.{label}: {fault}")


def _vision(device: Device, rng: np.random.Generator) -> Iterator[Outcome]:
    photos: list[Any] = [
        rng.integers(0, 256, (*rng.integers(9, 200, 2), 3), np.uint8) for _ in range(5)
    ]
    photos.append(vkops.vision.YUV(photos[0][:9, :9, 0], photos[1][:5, :5, :2], matrix="bt709"))
    for like, layout in ("pillow", "planar"), ("opencv", "packed"):
        options = {"like": like, "layout": layout, "fit": "letterbox", "mean": 0.4, "std": 0.3}
        call = methodcaller("preprocess", photos, (30, 36), **options)
        yield _attempt_in(
            VISION, device, "forward", call, call(vkops.reference.vision), str(options)
        )
    matrix = np.eye(3) + rng.normal(0, [[0.2, 0.2, 5], [0.2, 0.2, 5], [1e-3, 1e-3, 0]])
    call = methodcaller("warp", photos, matrix, (30, 36), edges="reflect", dtype="uint8")
    yield _attempt_in(VISION, device, "forward", call, call(vkops.reference.vision), "warp", False)
    for image, named, expected in answers.load_resized():
        call = methodcaller("resize", image, expected.shape[:2], **named)
        yield _attempt_in(VISION, device, "recorded", call, expected, f"resize({named})")


def _ndimage(device: Device, rng: np.random.Generator) -> Iterator[Outcome]:
    scan, matrix = rng.standard_normal((12, 30, 31), np.float32), rng.integers(-9, 9, (3, 3)) / 10
    for name, arguments, options in (
        ("zoom", [(2, 0.7, 1.1)], {"mode": "nearest", "grid_mode": True}),
        ("affine_transform", [matrix, 9.5], {"mode": "mirror"}),
        ("affine_transform", [matrix, 9.5], {"order": 0}),
        ("rotate", [20], {"mode": "nearest"}),
        ("shift", [(0.5, 0, -3.2)], {"mode": "reflect"}),
        ("map_coordinates", [rng.uniform(-2, 30, (3, 9, 40))], {}),
        ("gaussian_filter", [(1, 0, 2.5)], {"mode": "constant"}),
        ("resize", [(20, 11, 31), 3], {}),
    ):
        call, is_exact = methodcaller(name, scan, *arguments, **options), "order" in options
        expected = call(vkops.reference.ndimage)
        yield _attempt_in(
            NDIMAGE, device, "forward", call, expected, f"{name}({options})", is_exact
        )


def every_operator(device: Device, rng: np.random.Generator) -> Iterator[Outcome]:
    """Yield an outcome for each operator, forward and backward, and for each recorded answer."""
    layouts = itertools.cycle(_layouts(device))
    for operators, backward in ((OPERATORS, False), (BACKWARDS, True)):
        for operator in operators:
            yield _attempt(device, random_case(rng, operator, backward), next(layouts))
    yield _attempt_methods(device, rng, "packed")
    yield from _vision(device, rng)
    yield from _ndimage(device, rng)
    for case, results in answers.load():
        repeats = OPERATORS[case.operator].is_bridged and OPERATORS[case.operator].folds_batch
        copies = -(-_LARGE // case.operands[0].size) if repeats else 1
        yield _attempt(device, case, next(layouts), (results, copies))


def at_random(device: Device, rng: np.random.Generator, until: float) -> Iterator[Outcome]:
    """Yield the outcomes of random calls until `time.time()` reaches `until`."""
    layouts = _layouts(device)
    for operator in itertools.cycle(OPERATORS):
        if time.time() >= until:
            return
        yield _attempt(device, random_case(rng, operator), layouts[rng.integers(len(layouts))])


class Tally:
    """The count of calls and of wrong results for each operator."""

    def __init__(self) -> None:
        self.calls = 0
        self.faults: list[str] = []
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, outcome: Outcome) -> None:
        self.calls += 1
        self._counts[outcome.operator, outcome.column] += 1
        if outcome.fault:
            self._counts[outcome.operator, "wrong"] += 1
            self.faults.append(outcome.fault)

    def row(self, operator: str) -> dict[str, object]:
        row = {"operator": operator} | {name: self._counts[operator, name] for name in COLUMNS}
        return row | ({} if operator in BACKWARDS else {"backward": "-"})
