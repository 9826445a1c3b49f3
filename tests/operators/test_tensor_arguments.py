"""Other libraries' scalars, shapes and `out`, given to the tensor operations."""

from fractions import Fraction

import numpy as np
import pytest
import torch

import vkops
from vkops.compiler.expressions import Apply, Previous, cast, is_exact
from vkops.dtypes import FLOAT32, UINT8

pytestmark = pytest.mark.usefixtures("quick_device")


def test_integers_compare_exactly_with_numpys_unsigned_scalars():
    x, total = np.array([-1, 2**24, 2**24 + 1]), np.uint64(2**24)
    assert (vkops.tensor(x) == total).numpy().tolist() == [False, True, False]


def test_a_fraction_is_a_float():
    assert (vkops.tensor(np.array([3], "uint8")) * Fraction(1, 2)).numpy().tolist() == [1.5]


def test_an_array_serves_as_a_shape_and_as_axes():
    x = np.arange(6, dtype="float32")
    shape, axes = np.array([2, -1]), np.argsort([1, 0])
    found = vkops.tensor(x).reshape(shape).permute(axes)
    np.testing.assert_array_equal(found.numpy(), x.reshape(shape).transpose(axes))


def test_an_approximate_step_makes_all_that_follows_it_so():
    x = Previous(FLOAT32)
    assert is_exact(cast(Apply("ABS", FLOAT32, (x,)), UINT8))
    assert not is_exact(cast(Apply("SIGMOID", FLOAT32, (x,)), UINT8))


def test_out_beside_torch_tensors():
    x, outs = torch.tensor([0.0, 2.0]), (torch.empty(1).double(), torch.empty(1).long())
    assert [found.item() for found in vkops.topk(x, 1, out=outs)] == [2, 1]
    assert [out.item() for out in outs] == [2, 1]
    for out, message in (
        (np.empty(2, "float32"), "out is a ndarray; give a torch.Tensor"),
        (torch.empty(2, dtype=torch.int8), "out has type torch.int8; give torch.float32"),
        (torch.empty(3, 2), r"out has shape \(3, 2\); give one of \(2,\)"),
    ):
        with pytest.raises(vkops.Error, match=f"sigmoid: {message}"):
            vkops.sigmoid(x, out=out)
    with pytest.raises(vkops.Error, match="topk: out holds 1 tensors; give 2"):
        vkops.topk(x, 1, out=outs[0])
