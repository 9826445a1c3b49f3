"""Inputs with no batch or no channels, and channels on any axis."""

import dask.array as da
import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, launched, shared_device
from vkops.diagnostics.check.compare import as_arrays, mismatch

CALLS = {
    "max": lambda ops, x, **k: ops.max_pool2d(x, 3, 2, 1, return_indices=True, **k),
    "avg": lambda ops, x, **k: ops.avg_pool2d(x, 3, 2, "same", **k),
    "adaptive": lambda ops, x, **k: ops.adaptive_avg_pool2d(x, (5, 7), **k),
    "nearest": lambda ops, x, **k: ops.upsample_nearest2d(x, (9, 31), **k),
    "bilinear": lambda ops, x, **k: ops.interpolate(x, (9, 31), mode="bilinear", **k),
    "lp": lambda ops, x, **k: ops.lp_pool2d(x, 2, 2, **k),
    "nodata": lambda ops, x, **k: ops.avg_pool2d(x, 2, nodata=0, **k),
}
# Each makes a caller's array of an N x C x H x W one, and has the `channel_axis` that goes with it.
VIEWS = {
    "HW": (lambda x: x[0, 0], None),
    "CHW": (lambda x: x[0], None),
    "HWC": (lambda x: x[0].transpose(1, 2, 0), -1),
    "HCW": (lambda x: x[0].transpose(1, 0, 2), 1),
    "NHWC": (lambda x: x.transpose(0, 2, 3, 1), 3),
}
X = np.random.default_rng(0).random((2, 3, 18, 20), "float32")


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", CALLS)
def test_every_interface_gives_the_plain_calls_answer(quick_device, name, view):
    (arranged, axis), call = VIEWS[view], CALLS[name]
    x = np.ascontiguousarray(arranged(X))
    wanted = tuple(map(arranged, as_arrays(call(vkops.reference, X))))
    found = {
        "array": call(vkops, x, channel_axis=axis),
        "tensor": call(vkops, vkops.tensor(x), channel_axis=axis),
        "torch": call(vkops, torch.from_numpy(x), channel_axis=axis),
        "compiled": vkops.compile(lambda x: call(vkops, x, channel_axis=axis))(x),
        "reference": call(vkops.reference, x, channel_axis=axis),
        "dask": da.compute(call(vkops.dask, da.from_array(x, 11), channel_axis=axis))[0],
    }
    for interface, results in found.items():
        assert mismatch(results, wanted, exact=name in ("max", "nearest")) is None, interface
    assert call(vkops.meta, x.shape, channel_axis=axis) == wanted[0].shape


@pytest.mark.parametrize("view", ["HW", "HWC", "NHWC"])
def test_an_arrangement_costs_no_dispatch(quick_device, view):
    arranged, axis = VIEWS[view]
    with launched(quick_device) as launches:
        found = vkops.avg_pool2d(np.ascontiguousarray(arranged(X)), 2, channel_axis=axis)
    assert len(launches) == 1
    assert found.flags.c_contiguous


def test_a_photograph_is_refused_until_it_says_where_its_channels_are(quick_device):
    red = np.zeros((16, 16, 3), "uint8") + np.uint8([255, 0, 0])
    for call in vkops.max_pool2d, vkops.avg_pool2d, vkops.upsample_nearest2d, vkops.interpolate:
        with pytest.raises(vkops.ArgumentError, match="channel_axis=-1"):
            call(red, 3)
    np.testing.assert_array_equal(vkops.max_pool2d(red, 3, 1, 1, channel_axis=-1), red)
    for planes in vkops.max_pool2d(red, 2, channel_axis=0), vkops.max_pool2d(vkops.tensor(red), 2):
        assert planes.shape == (16, 8, 1)


def test_a_photograph_larger_than_a_binding_is_split(rng):
    photo = rng.integers(0, 256, (500, 700, 3), "uint8")
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 19, stream_bytes=1 << 21):
        found = CALLS["max"](vkops, photo, channel_axis=-1)
    wanted = CALLS["max"](vkops.reference, photo, channel_axis=-1)
    assert mismatch(found, wanted, exact=True) is None


def test_gradients_have_the_callers_axes(quick_device):
    x = torch.from_numpy(X[0].transpose(1, 2, 0).copy()).requires_grad_()
    y = vkops.avg_pool2d(x, 3, 2, channel_axis=-1)
    (found,) = torch.autograd.grad(y, x, y)
    plain = torch.nn.functional.avg_pool2d(x.permute(2, 0, 1), 3, 2)
    torch.testing.assert_close(found, torch.autograd.grad(plain, x, plain)[0])
    by_hand = vkops.grad.avg_pool2d(y.detach().numpy(), x.shape, 3, 2, channel_axis=-1)
    np.testing.assert_allclose(by_hand, found, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "axis", "message"),
    [((8, 8), -1, "2 spatial axes, channels"), ((8, 8, 3), 3, "channel_axis holds 3")],
)
def test_a_channel_axis_that_cannot_be_is_refused(shape, axis, message):
    with pytest.raises(vkops.ArgumentError, match=message):
        vkops.max_pool2d(np.zeros(shape), 2, channel_axis=axis)
