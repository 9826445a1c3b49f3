"""Planar rows that are not whole quads, on a device that reads them as shifted quads."""

import numpy as np
import pytest

from tests import oracle
from tests.conftest import DRIVERS, shared_device, specialised
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import values
from vkops.runtime.manifest import interface

HALVED = {"kernel_size": 3, "stride": 2, "padding": 1}
WIDE = {"size": (7, 30), "mode": "bicubic", "antialias": True}
CALLS = [
    ("avg_pool2d", "float32", HALVED | {"count_include_pad": False}),
    ("avg_pool2d", "uint8", {"kernel_size": 2}),
    ("max_pool2d", "float16", HALVED | {"ceil_mode": True}),
    ("max_pool2d", "float32", HALVED | {"return_indices": True}),
    ("interpolate", "float32", WIDE),
    ("interpolate", "float16", WIDE),
]


def shifts(kernel):
    return dict(zip(interface(kernel.name).constants, kernel.constants, strict=True)).get("SHIFTS")


def run(case, **limits):
    device = shared_device(DRIVERS[-1], "vulkan", **limits)
    with device, specialised(device), device._engine.captured() as commands:
        results = oracle.run(case, "planar")
    assert any(shifts(command.kernel) for command in commands) == device.limits.texel_reads
    return results


@pytest.mark.parametrize(("name", "dtype", "options"), CALLS)
def test_shifted_quads_give_the_bits_that_single_elements_do(name, dtype, options, rng):
    for width in (21, 22, 23):
        x = values(rng, (2, 3, 61, width), np.dtype(dtype), special="max" in name)
        if x.dtype.kind == "f":  # A row's neighbours share its quads, and must not leak into it.
            x[:, 0], x[:, 2] = np.nan, -np.inf
        case = Case(name, (x,), options)
        shifted = run(case)
        oracle.check(case, shifted, oracle.answer(case))
        assert mismatch(shifted, run(case, texel_reads=False), exact=True) is None
