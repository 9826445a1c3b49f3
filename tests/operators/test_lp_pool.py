"""Lp pooling at the exponents and values that its samples leave out."""

import math

import numpy as np
import pytest

import vkops
from tests import oracle
from vkops.diagnostics.check.cases import Case


@pytest.mark.parametrize("p", [1, 2, 3, 0.5, 1.5, -1, -2, math.inf, -math.inf])
@pytest.mark.parametrize("signed", [False, True])
def test_values_and_gradients(driver_device, p, signed, rng):
    # Quarters keep an odd power's sums exact, and give windows of zeros and sums that cancel.
    x = rng.integers(-8 * signed, 9, (2, 5, 7, 9)).astype("float32") / 4
    x[0, 0, :3] = 0
    x = np.where(x == 0, np.float32(0.5), x) if -math.inf < p < 0 else x
    x = np.abs(x) if p == -1 else x
    case = Case("lp_pool2d", (x,), {"norm_type": p, "kernel_size": (2, 3), "ceil_mode": True})
    backward = case.backward(rng)
    for results in (case.expected, oracle.run(case), oracle.run(case, "packed")):
        oracle.check(case, results)
    if not np.isnan(case.expected).any():
        for results in (backward.expected, oracle.run(backward, "packed")):
            oracle.check(backward, results, oracle.gradient(case, backward))


def test_nan_and_infinity_reach_their_own_windows(driver_device):
    x = np.array([[[np.nan, 1, -np.inf, 2, 3, 4]]], "float32")
    for p in (2, 4, math.inf):
        oracle.check(
            case := Case("lp_pool1d", (x,), {"norm_type": p, "kernel_size": 2}), oracle.run(case)
        )


def test_float16_is_raised_and_summed_in_float32():
    assert vkops.lp_pool1d(np.array([[3000, 4000]], "float16"), 2, 2).item() == 5000


@pytest.mark.parametrize("p", [0, math.nan, "2"])
def test_a_norm_type_with_no_root_is_refused(p):
    with pytest.raises(vkops.Error, match="lp_pool1d: norm_type"):
        vkops.lp_pool1d(np.ones((1, 4), "float32"), p, 2)
