"""Backward passes, against PyTorch's gradients and the adjoint identity."""

import numpy as np
import pytest

import vkops
from tests import oracle
from tests.conftest import in_turn, layouts_of
from tests.records import FLOATS, RECORDS
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import random_case
from vkops.operators import BACKWARDS

each_record = pytest.mark.parametrize("record", RECORDS, ids=str)


@each_record
@pytest.mark.slow
def test_equals_pytorch_and_repeats_bit_for_bit(device, record, rng):
    for dtype, layout in in_turn(device, (*FLOATS, *FLOATS[::-1]), layouts_of(device)):
        case = record.case(dtype)
        backward = case.backward(rng)
        expected, first = oracle.gradient(case, backward), oracle.run(backward)
        oracle.check(backward, first, expected)
        oracle.check(backward, backward.expected, expected, "reference")
        assert mismatch(oracle.run(backward, layout), first, exact=True) is None, layout
    assert mismatch(oracle.run(backward, layout, vkops.compile), first, exact=True) is None


@pytest.mark.parametrize(
    "name", [name for name in BACKWARDS if name.startswith(("a", "i", "u")) and "max" not in name]
)
@pytest.mark.slow
def test_adjoint_identity(name, rng):
    """Random calls include those where PyTorch's backward is not the transpose of its forward."""
    for _ in range(15):
        drawn = random_case(rng, name)
        x = rng.standard_normal(drawn.input_shape or drawn.operands[0].shape, "float32")
        y = getattr(vkops, name)(x, **drawn.kwargs)
        g = rng.standard_normal(y.shape, "float32")
        back = getattr(vkops.grad, name)(g, x, **drawn.kwargs)
        forward_terms = y.astype(float) * g
        assert (
            abs(forward_terms.sum() - (x.astype(float) * back).sum())
            < 1e-5 * np.abs(forward_terms).sum()
        )


def test_max_pool_finds_its_own_indices(rng):
    case = Case(
        "max_pool2d",
        (rng.standard_normal((2, 3, 8, 9), "float32"),),
        {"kernel_size": 3, "stride": 1},
    )
    backward = case.backward(rng)
    found = vkops.grad.max_pool2d(backward.operands[0], case.operands[0], 3, 1)
    oracle.check(backward, found, oracle.gradient(case, backward))
    with pytest.raises(vkops.ArgumentError, match="only a shape"):
        vkops.grad.max_pool2d(backward.operands[0], (2, 3, 8, 9), 3, 1)


def test_a_window_that_misses_the_input_has_no_gradient(device):
    x, window = np.ones((1, 1, 1, 6), "float32"), ((2, 1), 1, (1, 0), (2, 1))
    assert not vkops.grad.max_pool2d(x, x, *window).any()


def test_an_empty_output_has_a_zero_gradient(device):
    for layout in layouts_of(device):
        empty = vkops.tensor(np.ones((1, 2, 0, 3), "float32"), layout=layout)
        found = vkops.grad.adaptive_avg_pool2d(empty, (1, 2, 4, 5), (0, 3))
        assert found.layout == layout
        np.testing.assert_array_equal(found, np.zeros((1, 2, 4, 5), "float32"), strict=True)


@pytest.mark.parametrize(
    ("name", "shape", "kwargs"),
    [
        ("adaptive_max_pool2d", (1, 2, 2, 3), {"output_size": (600, 500)}),
        ("max_pool2d", (1, 1, 60, 60), {"kernel_size": 31, "stride": 1, "padding": 15}),
        ("interpolate", (1, 2, 2, 2), {"size": (700, 600), "mode": "bilinear"}),
        ("interpolate", (1, 1, 2), {"size": 200_000}),
    ],
)
def test_inputs_that_very_many_outputs_read(driver_device, name, shape, kwargs, rng):
    backward = Case(name, (rng.standard_normal(shape, "float32"),), kwargs).backward(rng)
    gradient, *indices = backward.operands
    positive = Case(name, (np.abs(gradient), *indices), kwargs, shape)
    oracle.check(positive, oracle.run(positive))


def test_a_wrong_gradient_shape_is_refused():
    with pytest.raises(vkops.ArgumentError, match=r"grad_output has shape \(1, 1, 3, 3\)"):
        vkops.grad.avg_pool2d(np.ones((1, 1, 3, 3), "float32"), (1, 1, 8, 8), 2)


@pytest.mark.parametrize("index", [-1, 16])
def test_an_index_outside_the_plane_raises(quick_device, index):
    gradient, indices = np.ones((1, 1, 1), "float32"), np.full((1, 1, 1), index)
    for namespace in vkops.grad, vkops.reference.grad:
        with pytest.raises(IndexError, match=f"indices holds {index}, outside a plane of 16"):
            namespace.max_pool2d(gradient, (1, 4, 4), 4, indices=indices)
