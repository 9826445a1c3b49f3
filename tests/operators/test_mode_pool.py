"""`mode_pool`, and labels through nearest."""

import numpy as np
import pytest
import torch

import vkops
from tests import oracle
from tests.conftest import DRIVERS, layouts_of, shared_device, specialised
from tests.engine.test_splitting import SMALL, same_bits
from vkops.diagnostics.check.cases import Case


def test_known_values(device):
    x = np.array([[[1, 7, 2, 2, 5], [7, 7, 9, 9, 5], [3, 3, 4, 0, 6]]])
    for given in (x, torch.tensor(x)):
        assert vkops.mode_pool2d(given, 2, ceil_mode=True).tolist() == [[[7, 2, 5], [3, 0, 6]]]
    assert vkops.interpolate(np.uint64([[[2**32 + 5, 2**64 - 1]]]), 3).tolist() == [
        [[2**32 + 5] * 2 + [2**64 - 1]]
    ]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32", "int64"])
def test_small_windows_in_registers(driver_device, dtype, rng):
    limits, layouts = np.iinfo(dtype), layouts_of(driver_device)
    x = np.array([limits.min, 1, limits.max], dtype)[rng.integers(0, 3, (1, 3, 5, 7, 15))]
    cases = (
        Case("mode_pool3d", (x,), {"kernel_size": 2, "ceil_mode": True}),
        Case("mode_pool2d", (x[0],), {"kernel_size": 3, "stride": 1, "padding": 1}),
    )
    with specialised(driver_device):
        for case, layout in zip(cases, (None, layouts[-1]), strict=True):
            oracle.check(case, oracle.run(case, layout))
            oracle.check(case, case.expected)


@pytest.mark.slow
def test_the_largest_window_with_no_label_twice(device, rng):
    x = rng.permutation(8 * 8 * 8 * 300).astype("int32").reshape(1, 8, 8, -1)
    x[0, -1, -1, 7::16] = x[0, 0, 0, ::16]
    case = Case("mode_pool3d", (x,), {"kernel_size": 8})
    oracle.check(case, oracle.run(case))
    with pytest.raises(vkops.Error, match="576 cells, past the limit of 512"):
        vkops.mode_pool3d(x, (8, 8, 9))


def test_it_is_split(rng):
    x = rng.integers(0, 3, (1, 2, 131, 129))
    case = Case("mode_pool2d", (x,), {"kernel_size": 4, "stride": 3, "padding": 2})
    same_bits(case, shared_device(DRIVERS[-1], "vulkan", **SMALL), None)
