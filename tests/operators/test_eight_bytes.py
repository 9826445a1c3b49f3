"""float64, int64 and uint64, with the device's own float64 and without it."""

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, shared_device


def test_what_selects_is_exact(device):
    cells = np.array([[1, 30], [5, 2]])
    for x in 1.7e9 + cells, 2**62 + cells, np.uint64(2**63) + cells.astype("uint64"):
        most, index = vkops.max_pool2d(x, 2, return_indices=True)
        assert (most.dtype, most.item(), index.item()) == (x.dtype, x[0, 1], 1)
        assert vkops.argmax(x.ravel(), 0) == 1
        np.testing.assert_array_equal(vkops.topk(x.ravel(), 2).values, x.ravel()[1:3], strict=True)
    assert vkops.max_pool2d(np.arange(4).reshape(1, 2, 2), 2).item() == 3


def test_wide_integers_meet_other_types_as_in_numpy(quick_device):
    assert (vkops.tensor(np.int32([1700000002])) > 1700000001.5).numpy().all()
    large, small = np.uint64([2**63 + 1, 5, 2**53 + 1]), np.int64([-1, 5, 2**53])
    assert (vkops.tensor(large) > vkops.tensor(small)).numpy().tolist() == [True, False, True]


CALLS = {
    "avg": lambda x: vkops.avg_pool2d(x, 3, 2, 1),
    "same": lambda x: vkops.avg_pool2d(x, 2, 2, "same"),
    "adaptive": lambda x: vkops.adaptive_avg_pool2d(x, (2, 3)),
    "max": lambda x: vkops.max_pool2d(x, 2, 1, ((0, 1), (1, 0))),
    "nearest": lambda x: vkops.upsample_nearest2d(x, (7, 4)),
    "bicubic": lambda x: vkops.interpolate(x, (3, 7), mode="bicubic", antialias=True),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_devices_float64_and_the_shaders_own_give_the_same_bits(name, rng):
    x, found = 5.4e6 + rng.standard_normal((1, 2, 30, 41)), []
    for limits in {}, {"doubles": False}:
        with shared_device(DRIVERS[-1], "vulkan", **limits):
            found.append(CALLS[name](x))
    np.testing.assert_array_equal(*found, strict=True)


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(quick_device, name, rng):
    x = torch.from_numpy(rng.standard_normal((1, 1, 5, 5))).requires_grad_()
    assert torch.autograd.gradcheck(CALLS[name], x)


def test_a_converted_model_stays_float64(quick_device, rng):
    layers = torch.nn.Conv2d(1, 2, 1), torch.nn.AvgPool2d(2), torch.nn.Upsample(7, mode="bilinear")
    model, x = torch.nn.Sequential(*layers).double(), torch.from_numpy(rng.random((1, 1, 8, 8)))
    wanted, before = model(x), quick_device.counters()["dispatches"]
    vkops.torch.convert(model)
    torch.testing.assert_close(model(x), wanted, rtol=0, atol=1e-12)
    assert quick_device.counters()["dispatches"] > before
