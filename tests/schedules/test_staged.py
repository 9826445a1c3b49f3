"""What a GPU's staged kernels carry from block to block, and what they spare a fused stage."""

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, RUNTIMES, launched, shared_device, specialised
from vkops import reference
from vkops.diagnostics import probes
from vkops.diagnostics.check.compare import mismatch
from vkops.schedules.filter_separable import FILTER_SEPARABLE


@pytest.fixture
def gpu():
    with shared_device(DRIVERS[-1], RUNTIMES[0], kind="discrete") as device, specialised(device):
        yield device


def shrunk(v, x):
    return v.interpolate(x, (151, 43), mode="bicubic", antialias=True)


ROLLING = {
    "shrinking": ((1, 2, 700, 131), shrunk),
    "upside down": ((1, 2, 700, 131), lambda v, x: shrunk(v, x)[:, :, ::-1] * 2),
    "growing": ((2, 301, 90), lambda v, x: v.ndimage.zoom(x, (1, 1.25, 0.8), mode="mirror")),
    "through slices": ((400, 10, 77), lambda v, x: v.ndimage.zoom(x, (0.8, 1, 1), mode="nearest")),
}


@pytest.mark.parametrize("name", ROLLING)
def test_a_workgroup_rolls_down_a_stack_of_blocks(gpu, name, rng):
    shape, call = ROLLING[name]
    x = rng.standard_normal(shape, "float32")
    held, compiled = vkops.tensor(x, layout="planar"), vkops.compile(lambda x: call(vkops, x))
    (task,) = probes.tasks_of(compiled, [held])
    assert FILTER_SEPARABLE.block(task, FILTER_SEPARABLE.tile(task)).stack > 2
    with launched(gpu) as launches:
        result = compiled(held)
    assert [launch.schedule for launch in launches] == ["filter_separable"]
    assert mismatch(result, call(reference, x), exact=False) is None


@pytest.mark.parametrize(
    ("view", "is_plain"),
    [
        (lambda x: x[None], True),
        (lambda x: x[:, None], True),
        (lambda x: x[None, 1:], False),
        (lambda x: x[None, ::2], False),
        (lambda x: x.permute(0, 2, 1), False),
    ],
)
def test_a_view_that_moves_nothing_needs_no_fused_kernel(gpu, view, is_plain, rng):
    x = rng.standard_normal((3, 30, 30), "float32")
    with launched(gpu) as launches:
        result = vkops.compile(lambda x: vkops.max_pool2d(view(x), 2))(vkops.tensor(x))
    assert [launch.kernel.name.endswith("_fused") for launch in launches] == [not is_plain]
    np.testing.assert_array_equal(result, torch.max_pool2d(view(torch.tensor(x)), 2))


@pytest.mark.parametrize("channels", [4, 7])
def test_a_fused_kernel_loads_a_packed_tensor_without_its_padding(gpu, channels, rng):
    x = rng.standard_normal((2, channels, 30, 31), "float32")
    result = vkops.compile(lambda x: -vkops.max_pool2d(x, 3, 2))(vkops.tensor(x, layout="packed"))
    np.testing.assert_array_equal(result, -reference.max_pool2d(x, 3, 2))


def test_clusters_exchange_values_in_the_largest_workgroup_with_no_shuffles(rng):
    x = rng.standard_normal((3, 5, 24, 52), "float32")
    with shared_device(DRIVERS[-1], "vulkan", kind="integrated", subgroups=False):
        assert "staged_pool_cluster" in vkops.explain(vkops.avg_pool2d, x, (6, 20))
        found = vkops.avg_pool2d(x, (6, 20), ceil_mode=True)
    wanted = vkops.reference.avg_pool2d(x, (6, 20), ceil_mode=True)
    np.testing.assert_allclose(found, wanted, atol=1e-6)
