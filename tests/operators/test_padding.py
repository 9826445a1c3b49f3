"""`padding="same"` and pairs, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper

import vkops
from tests.conftest import launched


def onnx_pool(kind, x, **attributes):
    node = helper.make_node(kind, ["x"], ["y"], **attributes)
    x_info, y_info = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "xy")
    graph, opset = helper.make_graph([node], kind, [x_info], [y_info]), helper.make_opsetid("", 19)
    model = helper.make_model(graph, opset_imports=[opset], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def check(ops, x, kernel, stride, padding, counts_padding):
    rank, attributes = x.ndim - 2, {"kernel_shape": kernel, "strides": stride}
    if padding == "same":
        attributes["auto_pad"] = "SAME_UPPER"
    else:
        attributes["pads"] = np.transpose(padding).ravel().tolist()
    found = getattr(ops, f"max_pool{rank}d")(x, kernel, stride, padding)
    np.testing.assert_array_equal(found, onnx_pool("MaxPool", x, **attributes))
    found = getattr(ops, f"avg_pool{rank}d")(x, kernel, stride, padding, False, counts_padding)
    attributes["count_include_pad"] = int(counts_padding and padding != "same")
    np.testing.assert_allclose(found, onnx_pool("AveragePool", x, **attributes), atol=1e-5)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_random_windows(driver_device, rank, rng):
    for turn in range(40):
        x = rng.standard_normal((1, 2, *rng.integers(5, 12, rank)), "float32")
        kernel = rng.integers(1, 6, rank)
        pairs = rng.integers(0, kernel[:, None], (rank, 2)).tolist()
        window = kernel.tolist(), rng.integers(1, kernel + 1).tolist()
        ops = vkops if turn < 6 else vkops.reference
        check(ops, x, *window, pairs if turn % 2 else "same", turn % 3 > 0)


@pytest.mark.parametrize("window", [([2, 2], [2, 2]), ([1, 60], [1, 1]), ([90, 80], [50, 50])])
def test_large_planes_and_windows(device, window, rng):
    x = rng.standard_normal((1, 4, 201, 301), "float32")
    check(vkops, x, *window, "same", True)
    check(vkops, x, *window, [[0, window[0][0] - 1], [1, 0]], True)


def test_same_never_counts_padding_and_needs_no_pad_before(quick_device):
    x = np.arange(11, 20, dtype="float32").reshape(3, 3)
    with launched(quick_device) as launches:
        assert vkops.avg_pool2d(x, 2, 2, "same")[1, 1] == 19
    assert len(launches) == 1
    assert vkops.mode_pool1d(np.uint8([1, 1, 7]), 2, padding="same").tolist() == [1, 7]


@pytest.mark.parametrize("padding", ["same", ((2, 0), (1, 2))], ids=str)
def test_backward_is_the_transpose(driver_device, padding, rng):
    x = rng.standard_normal((1, 2, 8, 10), "float32")
    for name in "avg_pool2d", "max_pool2d":
        y = getattr(vkops, name)(x, 3, 2, padding)
        weights = rng.standard_normal(y.shape, "float32")
        gradient = getattr(vkops.grad, name)(weights, x, 3, 2, padding)
        assert (gradient * x).sum() == pytest.approx((weights * y).sum(), abs=1e-4)


def test_an_exported_program_keeps_its_padding(quick_device):
    class Layer(torch.nn.Module):
        def forward(self, x):
            return vkops.max_pool2d(vkops.avg_pool2d(x, 2, 2, "same"), 2, 1, ((0, 1), (1, 0)))

    x = torch.rand(1, 2, 7, 9)
    assert torch.equal(torch.export.export(Layer(), (x,)).module()(x), Layer()(x))


@pytest.mark.parametrize(
    ("padding", "message"),
    [("valid", 'give "same"'), (((0, 3), (0, 0)), "at most 2 on each"), (((0, 1, 1), 0), "pair")],
)
def test_refusals(padding, message):
    with pytest.raises(vkops.ArgumentError, match=message):
        vkops.max_pool2d(np.zeros((8, 8)), 3, padding=padding)
