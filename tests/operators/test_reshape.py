"""`Tensor.reshape`."""

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, layouts_of, shared_device

X = np.arange(2 * 9 * 5 * 8, dtype="float32").reshape(2, 9, 5, 8)
SHAPES = [(-1,), (18, 40), (3, 2, 1, 15, -1), (2, 9, 1, 5, 8), X.shape]


def test_every_layout(device):
    for layout, shape in zip(layouts_of(device) * 2, SHAPES, strict=False):
        found = vkops.tensor(X, layout=layout).reshape(*shape)
        np.testing.assert_array_equal(found.numpy(), X.reshape(shape), strict=True)
    assert vkops.tensor(X[:0]).reshape((0, 7)).shape == (0, 7)
    assert vkops.tensor(X)[1, 1, 1, 1:2].reshape(()).numpy() == X[1, 1, 1, 1]


def test_a_planar_tensor_moves_nothing_and_keeps_its_values(fresh):
    with fresh(DRIVERS[-1]) as device:
        t = vkops.tensor(X, layout="planar")
        before = device.counters()["dispatches"], device.memory().in_use
        flat, same = t.reshape(-1), t.reshape(X.shape)
        assert (device.counters()["dispatches"], device.memory().in_use) == before
        vkops.clamp(same, 0, 1, out=t)
        vkops.clamp(flat, 0, 2, out=same)
        for found, most in (flat, X.max()), (t, 1), (same, 2):
            np.testing.assert_array_equal(found.numpy().ravel(), X.ravel().clip(0, most))


def chain(x):
    doubled = x * 2
    rows = doubled.reshape(18, -1)
    return x.reshape(-1), rows, rows.reshape(-1), (rows[::2, 3:] + 1).reshape(1, -1, 1), doubled


@pytest.mark.parametrize("limits", [{}, {"binding_bytes": 4096, "stream_bytes": 1 << 14}])
@pytest.mark.parametrize("hold", [np.asarray, vkops.tensor])
def test_in_graphs_and_in_parts(hold, limits):
    with shared_device(DRIVERS[-1], "vulkan", **limits):
        x = np.arange(5 * X.size, dtype="int32").reshape(10, 9, 5, 8)
        for found, wanted in zip(vkops.compile(chain)(hold(x)), chain(x), strict=True):
            np.testing.assert_array_equal(np.asarray(found), wanted, strict=True)


def test_between_steps_it_is_no_dispatch():
    with shared_device(DRIVERS[-1], "vulkan"):
        text = vkops.explain(lambda x: vkops.argmax((x * 2).reshape(18, -1), 1), X)
        assert "reshape(v1)  # no dispatch" in text
        assert "reshape" not in vkops.explain(lambda x: (x * 2).reshape(1, *X.shape) + 1, X)


@pytest.mark.parametrize(
    "shape", [(7,), (-1, 7), (-1, -1), (-2, 360), (0, -1), (1.5,), (1,) * 5 + (-1,)]
)
def test_bad_shapes(shape):
    with pytest.raises(vkops.Error, match=r"reshape: .*shape"):
        vkops.tensor(X).reshape(*shape)
