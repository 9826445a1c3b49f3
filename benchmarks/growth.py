"""How time and memory grow with the job: each family at its usual size and at ten times that."""

from __future__ import annotations

import json
import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import vkops
from vkops.device import engine_of
from vkops.diagnostics.bench import measure, timing
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import Array
from vkops.operators import OPERATORS

_RNG = np.random.default_rng(0)
Call = tuple[Callable[[Any], Any], bool]  # Given a namespace; and whether its result is exact.


def _case(name: str, *shape: int, backward: bool = False, **options: Any) -> Call:
    x = _RNG.standard_normal(shape, np.float32)
    case = Case(name, *OPERATORS[name].call_on(x, options))
    case = case.backward(_RNG) if backward else case
    return lambda namespace: case.function(namespace)(*case.operands), case.is_exact


def _sliding(name: str, shape: tuple[int, ...], side: int, backward: bool = False) -> Call:
    return _case(name, *shape, backward=backward, kernel_size=side, stride=1, padding=side // 2)


def _photos(function: str, count: int, *arguments: Any) -> Call:
    photos: Array = _RNG.integers(0, 256, (count, 400, 500, 3), np.uint8)
    call = lambda ops: getattr(ops.vision, function)(photos, *arguments, 224, dtype="uint8")  # noqa: E731
    return call, function != "warp"


def _labels(n: int) -> Call:
    x = _RNG.standard_normal((1, 8, 32 * n, 64), np.float32)
    return lambda ops: ops.amax(ops.pad(x, (1, 1, 1, 1), "reflect"), 1), True


def _first_time(fn: Callable[[Any, Any], Any], x: Any) -> Call:
    """Return a call that compiles `fn` anew each time, so that its planning is timed."""

    def call(ops: Any) -> Any:
        return vkops.compile(partial(fn, ops))(x) if ops is vkops else fn(ops, x)

    return call, True


def _steps(count: int, _: Any, a: Any) -> Any:
    for _ in range(count):
        a = a * a + a
    return a


_BOXES: dict[str, Any] = {"output_size": 7, "spatial_scale": 1.0}
_AUDIO: dict[str, Any] = {"scale_factor": 48000 / 44100, "mode": "linear"}
# Each takes 1 or 10.
FAMILIES: dict[str, Callable[[int], Call]] = {
    "Average pooling": lambda n: _case("avg_pool2d", n, 64, 112, 112, kernel_size=3, stride=2),
    "Max pooling": lambda n: _case("max_pool2d", n, 64, 112, 112, kernel_size=3, stride=2),
    "Global pooling": lambda n: _case("adaptive_avg_pool2d", 1, 64, 112 * n, 112, output_size=1),
    "Lp pooling": lambda n: _case("lp_pool2d", n, 64, 112, 112, norm_type=2, kernel_size=2),
    "Mode pooling": lambda n: _case("mode_pool3d", 1, 1, 32 * n, 128, 128, kernel_size=2),
    "Fractional pooling": lambda n: _case(
        "fractional_max_pool2d", n, 64, 112, 112, kernel_size=2, output_size=80
    ),
    "Unpooling, 1200 rows": lambda n: _case("max_unpool2d", 1, 1, 1200 * n, 4096, kernel_size=2),
    "Nearest": lambda n: _case("interpolate", n, 256, 40, 40, scale_factor=2),
    "Antialiased bicubic": lambda n: _case(
        "interpolate", n, 3, 400, 500, size=224, mode="bicubic", antialias=True
    ),
    "A signal of 10⁶ samples": lambda n: _case("interpolate", 1, 2, n * 10**6, **_AUDIO),
    "Its average's gradient": lambda n: _sliding("avg_pool1d", (1, 2, n * 10**6), 3, True),
    "The gradient from 4 samples to 3·10⁵": lambda n: _case(
        "interpolate", 1, 1, 4, backward=True, size=300_000 * n, mode="linear"
    ),
    "grid_sample": lambda n: _case("grid_sample", n, 32, 128, 128),
    "Its gradients": lambda n: _case("grid_sample", n, 8, 128, 128, backward=True),
    "affine_grid": lambda n: _case("affine_grid", n, 1, 512, 512),
    "roi_align": lambda n: _case("roi_align", 1, 256 * n, 50, 68, **_BOXES),
    "Tensor operations": lambda n: _labels(10 * n),
    "topk, 100 of 1.3·10⁶": lambda n: _case("topk", 1, n * 80 * 128 * 128, k=100),
    "Compiling a graph of 100 steps": lambda n: _first_time(
        partial(_steps, 100 * n), -_RNG.random((8, 8), np.float32)
    ),
    "Compiling a cat of 200": lambda n: _first_time(
        lambda ops, parts: ops.cat(parts), list(_RNG.random((200 * n, 4, 4), np.float32))
    ),
    "vision.preprocess": lambda n: _photos("preprocess", 4 * n),
    "vision.warp": lambda n: _photos("warp", 4 * n, [[0.4, 0.2, 0], [-0.2, 0.4, 60]]),
    "Window: max_pool2d, 11 and 101": lambda n: _sliding(
        "max_pool2d", (1, 4, 512, 512), 10 * n + 1
    ),
    "Window: max_pool1d, 100": lambda n: _sliding("max_pool1d", (1, 4, 50_000), 100 * n),
    "Window: grad.max_pool2d, 11 and 101": lambda n: _sliding(
        "max_pool2d", (1, 4, 256, 256), 10 * n + 1, True
    ),
}


def growth(name: str, which: str) -> dict[str, Any]:
    """Return a family's time and memory, array to array, and their growth at ten times the size.

    Memory is the peak of the host's and the device's, planning included.
    """
    device, calls, peaks = vkops.Device(which, runtime="vulkan"), {}, []
    with device:
        for scale in (1, 10):
            call, is_exact = FAMILIES[name](scale)
            call(vkops)  # Pipelines are built once, and are no part of the job.
            engine_of(device).plans.clear()
            device.empty_cache()
            tracemalloc.start()
            found = call(vkops)
            peaks.append(tracemalloc.get_traced_memory()[1] + device.memory().peak)
            tracemalloc.stop()
            measure.verify(name, found, call(vkops.reference), exact=is_exact)
            calls[str(scale)] = partial(call, vkops)
        usual, larger = timing.alternate(calls, 5).values()
    device.close()
    memory = {"peak MB": peaks[0] / 1e6, "memory at 10x": peaks[1] / peaks[0]}
    return {"call": name, "ms": usual, "time at 10x": larger / usual} | memory


if __name__ == "__main__":
    print(json.dumps([growth(name, sys.argv[1]) for name in FAMILIES]))
