"""The kernels and passes that large windows, long axes and GPUs get."""

import math

import numpy as np
import pytest
import torch

import vkops
from tests import oracle
from tests.conftest import DRIVERS, launched, layouts_of, open_device, shared_device, specialised
from tests.engine.test_splitting import SMALL, same_bits
from vkops.compiler import tables
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import values
from vkops.engine import features

SLIDING = {"stride": 1, "return_indices": True}
CALLS = [
    ("max_pool1d", (700,), {"kernel_size": 150, "stride": 2, "padding": 75, "ceil_mode": True}),
    ("max_pool1d", (300,), {"kernel_size": 129, "padding": 3} | SLIDING),
    ("max_pool2d", (70, 61), {"kernel_size": (51, 40), "padding": (25, 20)} | SLIDING),
    ("max_pool2d", (30, 33), {"kernel_size": 3, "stride": (2, 3), "padding": 1}),
    ("max_pool2d", (30, 32), {"kernel_size": (2, 3), "stride": (2, 1), "ceil_mode": True}),
    ("adaptive_max_pool2d", (97, 131), {"output_size": (1, 2), "return_indices": True}),
    ("adaptive_max_pool3d", (9, 10, 23), {"output_size": (2, 3, 2)}),
    ("adaptive_avg_pool2d", (7, 7), {"output_size": 1}),
    ("adaptive_avg_pool2d", (91, 300), {"output_size": (2, 1)}),
    ("avg_pool3d", (6, 9, 40), {"kernel_size": (3, 4, 9), "padding": 1, "ceil_mode": True}),
    ("interpolate", (120, 203), {"size": (14, 19), "mode": "bicubic", "antialias": True}),
    ("interpolate", (200, 24), {"size": (9, 40), "mode": "bilinear", "antialias": True}),
]


def case_of(name, sizes, options, rng, dtype="float32", planes=(2, 4)):
    x = values(rng, (*planes, *sizes), np.dtype(dtype), special="max" in name)
    if "max" in name:  # Few NaNs and many zeros of both signs, so that ties decide most windows.
        plain = rng.choice([0.0, -0.0, *-rng.random(30)], x.shape)
        x = np.where(rng.random(x.shape) < 0.995, plain, x).astype(dtype)
    return Case(name, (x,), options)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"{call[0]}{call[1]}")
@pytest.mark.slow
def test_pytorchs_answer_with_the_same_bits_in_every_layout(driver_device, call, rng):
    case = case_of(*call, rng)
    backward = case.backward(rng)
    for direction, wanted in (
        (case, oracle.answer(case)),
        (backward, oracle.gradient(case, backward)),
    ):
        general = oracle.run(direction, "texture")
        oracle.check(direction, general, wanted)
        with specialised(driver_device):
            for layout in layouts_of(driver_device)[:3]:
                assert mismatch(oracle.run(direction, layout), general, exact=True) is None, layout


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"{call[0]}{call[1]}")
@pytest.mark.slow
def test_halves_in_parts(call, rng):
    planes = (2, 4) if math.prod(call[1]) < 4000 else (1, 3)  # More would only repeat the cuts.
    case = case_of(*call, rng, "float16", planes)
    device = shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 14)
    with specialised(device):
        for direction in (case, case.backward(rng)):
            oracle.check(direction, same_bits(direction, device, None), direction.expected)


def commands_of(device, call):
    with device, device._engine.captured() as commands:
        call()
    return [command for command in commands if command.kernel.name != "copy"]


def test_a_gpu_reduces_a_plane_across_workgroups():
    x = np.ones((1, 64, 224, 224), "float32")
    device = shared_device(DRIVERS[-1], "vulkan", kind="discrete")
    commands = commands_of(device, lambda: vkops.adaptive_avg_pool2d(x, 1))
    assert [command.kernel.name for command in commands] == ["average_cluster_staged"] * 2


@pytest.mark.parametrize("subgroups", [True, False])
def test_a_gpu_spreads_a_short_batchs_argmax_over_workgroups(driver, subgroups, rng):
    x = rng.integers(0, 400, (8, 1000)).astype("float32")  # With ties.
    x[3, [17, 900]] = np.nan
    device, found = shared_device(driver, "vulkan", kind="discrete", subgroups=subgroups), []
    (command,) = commands_of(device, lambda: found.append(vkops.argmax(x, 1)))
    assert (command.kernel.name, command.groups > 1) == ("map_cluster_fused", True)
    assert bool(command.kernel.features & features.SHUFFLES) == subgroups
    np.testing.assert_array_equal(*found, x.argmax(1))


def test_the_cheapest_axis_goes_first():
    x, options = np.ones((1, 1, 400, 20), "float32"), {"mode": "bicubic", "antialias": True}
    graph = vkops.explain(lambda x: vkops.interpolate(x, (10, 300), **options), x)
    assert "[1, 1, 10, 20]" in graph


def test_a_repeated_call_on_a_long_signal_builds_no_table(fresh, monkeypatch):
    x = np.ones((1, 2, 300_000), "float32")
    with fresh(stream_bytes=8 << 20):
        for _ in range(2):
            assert (
                vkops.interpolate(x, scale_factor=48000 / 44100, mode="linear").round(5) == 1
            ).all()
            monkeypatch.setattr(tables, "build", None)


@pytest.mark.parametrize("hold", [np.asarray, vkops.tensor])
@pytest.mark.slow
def test_unpooling_in_parts_reads_only_what_each_needs(hold, rng):
    counts = []
    with shared_device(DRIVERS[-1], "vulkan", **SMALL | {"workgroups": 999}) as device:
        for height in (300, 2400):
            x = rng.random((1, 1, height, 128), "float32")
            pooled = vkops.reference.max_pool2d(x, 2, return_indices=True)
            operands, before = list(map(hold, pooled)), device.counters()["dispatches"]
            found = vkops.max_unpool2d(*operands, 2)
            back = vkops.grad.max_unpool2d(found, pooled[0].shape, operands[1], 2)
            counts.append(device.counters()["dispatches"] - before)
            np.testing.assert_array_equal(found, vkops.reference.max_unpool2d(*pooled, 2))
            np.testing.assert_array_equal(back, pooled[0])
    assert counts[1] < 12 * counts[0]


def test_features_change_no_bit(driver):
    halves = np.arange(1 << 16, dtype="uint16").view("float16").reshape(1, 1, -1)[..., 1:]
    with open_device(driver, "vulkan", kind="integrated") as device:
        found = device._engine.executor.features
        assert found & features.READS_HALVES
        # SwiftShader has no narrow storage, and packs an overflow as NaN.
        assert driver != "swiftshader" or found == features.READS_HALVES | features.SHUFFLES
        assert driver != "llvmpipe" or found & features.STORES_NARROW
        means = vkops.avg_pool2d(halves, (1, 2), 1, divisor_override=1)
    with shared_device(driver, "vulkan", narrow_storage=False):
        assert (
            mismatch(vkops.avg_pool2d(halves, (1, 2), 1, divisor_override=1), means, exact=True)
            is None
        )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 2100), {"kernel_size": 1001, "stride": 1, "padding": 500}),
        ((1, 2, 700), {"kernel_size": 32, "stride": 1, "padding": 7, "count_include_pad": False}),
        ((1, 2, 9000), {"kernel_size": 700, "stride": 3, "padding": 333, "ceil_mode": True}),
        ((1, 4, 150, 170), {"kernel_size": (47, 3), "stride": 1, "padding": (16, 1)}),
        ((1, 1, 150, 170), {"kernel_size": (64, 49), "stride": 1, "divisor_override": 7}),
    ],
    ids=str,
)
def test_a_wide_average_slides_and_stays_local_and_accurate(device, shape, options, rng):
    name, x = f"avg_pool{len(shape) - 2}d", rng.standard_normal(shape, "float32") + 1000
    x.flat[5], x.flat[-9] = np.inf, np.nan
    wanted = getattr(torch.nn.functional, name)(torch.from_numpy(x).double(), **options)
    with launched(device) as launches:
        found = getattr(vkops, name)(x, **options)
    assert "sliding_average" in [launch.schedule for launch in launches]
    np.testing.assert_allclose(found, wanted, rtol=4e-7)
    np.testing.assert_array_equal(getattr(vkops, name)(vkops.tensor(x), **options), found)
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 14, stream_bytes=1 << 16):
        np.testing.assert_allclose(getattr(vkops, name)(x, **options), wanted, rtol=4e-7)
