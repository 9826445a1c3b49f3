"""Cells that hold nothing, against NumPy's functions that skip NaN."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view

import vkops
from tests.conftest import launched

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:All-NaN")


def holed(rng, shape, dtype="float32", share=0.4):
    return np.where(rng.random(shape) < share, np.nan, rng.standard_normal(shape)).astype(dtype)


def windows(x, kernel, stride, padding):
    padded = np.pad(x, padding, constant_values=np.nan)
    return sliding_window_view(padded, (kernel, kernel))[::stride, ::stride]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("window", [(2, 2, 0), (3, 1, 1), (75, 20, 9)], ids=str)
def test_pooling_is_nanmean_and_nanmax(device, window, dtype, rng):
    x = holed(rng, (90, 101), dtype)
    means, maxima = (f(windows(x, *window), (2, 3)) for f in (np.nanmean, np.nanmax))
    for mark in np.nan, -9999:
        marked, mean, most = (np.nan_to_num(y, nan=mark) for y in (x, means, maxima))
        for ops in vkops, vkops.reference:
            found = ops.avg_pool2d(marked, *window, nodata=mark)
            np.testing.assert_allclose(found, mean, atol=1e-12 if dtype == "float64" else 1e-5)
            np.testing.assert_array_equal(ops.max_pool2d(marked, *window, nodata=mark), most)


def test_adaptive_pooling_and_torch_tensors(quick_device, rng):
    x = holed(rng, (3, 12, 10))
    for given in x, torch.from_numpy(x), vkops.tensor(x):
        mean = vkops.adaptive_avg_pool2d(given, 1, nodata=np.nan)
        most = vkops.adaptive_max_pool2d(given, 1, nodata=np.nan)
        assert type(mean) is type(given)
        np.testing.assert_allclose(np.asarray(mean)[:, 0, 0], np.nanmean(x, (1, 2)), atol=1e-6)
        np.testing.assert_array_equal(np.asarray(most)[:, 0, 0], np.nanmax(x, (1, 2)))


@pytest.mark.parametrize(
    "options",
    [{"mode": "bilinear"}, {"mode": "bilinear", "antialias": True}, {"mode": "area"}],
    ids=str,
)
def test_interpolation_scales_the_other_weights(driver_device, options, rng):
    x = holed(rng, (1, 2, 20, 24))
    sums, weights = (
        F.interpolate(torch.from_numpy(y), (13, 40), **options)
        for y in (np.nan_to_num(x), np.float32(x == x))
    )
    found = vkops.interpolate(x, (13, 40), nodata=np.nan, **options)
    np.testing.assert_allclose(found, sums / weights, atol=1e-4)


def test_a_small_window_takes_one_dispatch(quick_device, rng):
    for call in vkops.avg_pool2d, vkops.max_pool2d:
        with launched(quick_device) as launches:
            call(holed(rng, (40, 40)), 3, nodata=np.nan)
        assert len(launches) == 1


def test_a_mean_that_equals_nodata_moves_by_one_step(device):
    x = np.int16([[-1, 1, 0, 0, 300, 0]])
    assert vkops.avg_pool1d(x, 2, nodata=0).tolist() == [[1, 0, 300]]
    assert 0 < abs(vkops.avg_pool1d(np.float32([4, 6]), 2, nodata=5)[0] - 5) < 1e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vkops.avg_pool2d(x.astype("uint8"), 2, nodata=-1), "no cell of uint8"),
        (lambda x: vkops.max_pool2d(x, 2, return_indices=True, nodata=0), "nodata"),
        (lambda x: vkops.interpolate(x, 3, mode="bicubic", nodata=0), "weights are negative"),
        (
            lambda x: (
                vkops.avg_pool2d(torch.tensor(x).requires_grad_(), 2, nodata=0).sum().backward()
            ),
            "no gradient",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(vkops.ArgumentError, match=message):
        call(np.ones((1, 1, 4, 4), "float32"))
