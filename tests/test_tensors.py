"""Tensors, layouts, the queue and the pool."""

import ctypes
import itertools
import pickle
import threading
import time

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, layouts_of, open_device
from tests.records import ANY
from vkops import reference
from vkops.diagnostics.check.generate import values


@pytest.mark.parametrize("dtype", ANY)
def test_every_layout_converts_to_every_other(device, dtype, rng):
    x = values(rng, (2, 5, 3, 7), np.dtype(dtype))
    for first, second in itertools.product(layouts_of(device), repeat=2):
        t = vkops.tensor(x, layout=first).to(layout=second)
        assert (t.shape, t.dtype, t.layout, t.device) == (x.shape, x.dtype, second, device)
        np.testing.assert_array_equal(np.asarray(t), x, strict=True)


def test_padding_lanes_never_reach_a_result(device):
    for layout in layouts_of(device)[2:]:
        vkops.tensor(np.full((2, 8, 6, 6), np.nan, "float32"), layout=layout).numpy()
        ones = vkops.tensor(np.ones((2, 5, 6, 6), "float32"), layout=layout)
        # As (C, D, H, W), the old channels are a spatial axis and are pooled together.
        assert vkops.avg_pool3d(ones, (5, 6, 6)).numpy().ravel().tolist() == [1, 1]


def test_texture_on_kompute_names_the_other_runtime():
    with pytest.raises(vkops.DeviceError, match="runtime='vulkan'"):
        vkops.tensor(
            np.ones((1, 4, 2, 2), "float32"),
            layout="texture",
            device=open_device(DRIVERS[0], "kompute"),
        )


def test_a_texture_past_the_image_extent_says_that_it_is_packed(driver, rng):
    with open_device(driver, "vulkan") as device:
        x = rng.standard_normal((1, 4, 2, device.limits.image_extent), "float32")
        t = vkops.tensor(x, layout="texture")
        wider = vkops.upsample_nearest2d(t, scale_factors=2)
        values, indices = vkops.max_pool2d(t, 1, return_indices=True)
        assert [r.layout for r in (t, wider, wider.to("texture"), indices)] == ["texture"] + [
            "packed"
        ] * 3
        np.testing.assert_array_equal(wider, x.repeat(2, 2).repeat(2, 3))
        np.testing.assert_array_equal(vkops.max_unpool2d(values.to("texture"), indices, 1), x)


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_small_types_stay_small_on_the_device(fresh, dtype):
    x, device = np.ones((1, 8, 64, 64), dtype), fresh()
    for layout in layouts_of(device):
        held = vkops.max_pool2d(vkops.tensor(x, layout=layout, device=device), 1)
        device.synchronize()
        assert x.nbytes <= device.memory().in_use < 1.1 * x.nbytes, held


def test_a_tensor_and_a_result_are_the_callers_own(device, rng):
    x = rng.standard_normal((1, 4, 300, 300), "float32")
    original, t, first = x.copy(), vkops.tensor(x), vkops.max_pool2d(x, 1)
    x[...] = 0
    vkops.max_pool2d(x, 1)
    t.numpy()[...] = 0
    np.testing.assert_array_equal(first, original)
    np.testing.assert_array_equal(t, original)


def test_out_is_resized_within_its_capacity_and_grown_past_it(fresh, rng):
    with fresh() as device:
        for layout in layouts_of(device):
            out = vkops.tensor(np.zeros((1, 4, 20, 20), "float32"), layout=layout)
            home = out._storage.allocation
            for size, stays in ((16, True), (40, True), (2, True), (64, False)):
                x = rng.standard_normal((1, 4, size, size), "float32")
                assert vkops.max_pool2d(vkops.tensor(x, layout=layout), 2, out=out) is out
                assert (out.layout, out._storage.allocation is home) == (layout, stays)
                np.testing.assert_array_equal(out, reference.max_pool2d(x, 2))


@pytest.mark.slow
def test_dependent_calls_run_in_order(device, rng):
    x = rng.standard_normal((1, 4, 64, 64), "float32")
    a, b = vkops.tensor(x), vkops.tensor(x)
    for _ in range(100):
        vkops.max_pool2d(a, (1, 3), 1, (0, 1), out=b)
        vkops.avg_pool2d(b, (3, 1), 1, (1, 0), out=a)
        x = reference.avg_pool2d(reference.max_pool2d(x, (1, 3), 1, (0, 1)), (3, 1), 1, (1, 0))
    np.testing.assert_allclose(a, x, atol=1e-5)


def test_calls_queue_and_memory_waits_for_the_device(fresh, monkeypatch, rng):
    device, x = fresh(), rng.standard_normal((1, 16, 256, 256), "float32")
    t, runtime = (
        vkops.tensor(x, layout="planar", device=device),
        device._engine.executor.runtime,
    )
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "wait", lambda ticket, seconds: seconds and pytest.fail("it waited"))
        for _ in range(3):  # Each result takes the memory of the one before its input.
            t = vkops.max_pool2d(t, 3, 1, 1)
        assert device.memory().in_use == 2 * x.nbytes
    device.synchronize()
    assert device.memory().in_use == x.nbytes
    np.testing.assert_array_equal(t, reference.max_pool2d(x, 7, 1, 3))
    del t
    assert device.memory().cached > 0
    device.empty_cache()
    assert device.memory() == (0, 0, 0)


def test_other_threads_run_during_a_wait(monkeypatch):
    from vkops.engine import stream

    monkeypatch.setattr(stream, "_POLL_SECONDS", 60)  # One call into the driver.
    device, ticks, done = open_device(DRIVERS[0], "vulkan"), [], threading.Event()
    t = vkops.tensor(np.ones((1, 4, 400, 400), "float32"), device=device)

    def tick():
        while not done.is_set():
            ticks.append(time.sleep(0.001))

    threading.Thread(target=tick).start()
    vkops.avg_pool2d(t, 200, 1)
    before = len(ticks)
    device.synchronize()
    done.set()
    assert len(ticks) - before > 3


@pytest.mark.slow
def test_200_shapes_build_few_pipelines(fresh, rng):
    with fresh() as device:
        shapes = {(1, *rng.integers(1, 9, 1), *rng.integers(4, 90, 2)) for _ in range(220)}
        for shape in sorted(shapes)[:200]:
            x = rng.standard_normal(shape, "float32")
            np.testing.assert_array_equal(
                vkops.max_pool2d(x, 3, 2, 1), reference.max_pool2d(x, 3, 2, 1)
            )
        # General, and tiled with and without vector loads and stores; on Kompute, for each grid.
        assert device.counters()["pipelines"] <= {"vulkan": 5, "kompute": 10}[device.runtime]
        assert device.counters()["allocations"] == 2


def test_a_tensor_pickles_by_value(device, rng):
    x = rng.standard_normal((1, 5, 3, 3), "float32")
    copy = pickle.loads(pickle.dumps(vkops.tensor(x, layout="packed")))
    assert copy.layout == "packed"
    np.testing.assert_array_equal(copy, x)


def test_a_dlpack_export_says_that_it_is_a_copy():
    t = vkops.tensor(np.ones((2, 3), "float32"))
    capsule, pointer = t.__dlpack__(max_version=(1, 0)), ctypes.pythonapi.PyCapsule_GetPointer
    pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    flags = ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24)
    assert flags.value == 2  # IS_COPIED, and not READ_ONLY.
    with pytest.raises(BufferError, match="bfloat16"):
        t.astype("bfloat16").__dlpack__()
