"""Models of what the specification allows a GPU and no software driver does, and its limits."""

import dataclasses

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from vkops import reference
from vkops.cli import main
from vkops.engine import pinned, plan
from vkops.runtime import hints
from vkops.runtime.protocol import ALIGNMENT, Memory, Queue
from vkops.runtime.vulkan import adapters, recorder
from vkops.runtime.vulkan.runtime import VulkanRuntime


@pytest.fixture
def incoherent_cache(monkeypatch):
    """The host sees a copy of cached memory. Only a flush or an invalidation moves whole atoms."""
    allocate, caches = VulkanRuntime.allocate, {}

    def cached(runtime, nbytes, memory):
        slab = allocate(runtime, nbytes, memory)
        if memory in (Memory.PINNED, Memory.READBACK):
            caches[slab] = slab.mapped, slab.mapped.copy()
            slab.mapped, slab.is_coherent = slab.mapped.copy(), False
        return slab

    def atoms(slab, offset, nbytes):
        chosen = slice(offset // ALIGNMENT, -(-(offset + nbytes) // ALIGNMENT))
        return [x.reshape(-1, ALIGNMENT)[chosen] for x in (slab.mapped, *caches[slab])]

    def flush(_, slab, *span):
        if slab in caches:
            seen, real, clean = atoms(slab, *span)
            is_dirty = (seen != clean).any(1)
            real[is_dirty] = clean[is_dirty] = seen[is_dirty]

    def invalidate(_, slab, *span):
        if slab in caches:
            seen, real, clean = atoms(slab, *span)
            seen[...] = clean[...] = real

    for function in flush, invalidate:
        monkeypatch.setattr(VulkanRuntime, function.__name__, function)
    monkeypatch.setattr(VulkanRuntime, "allocate", cached)


@pytest.mark.parametrize("kind", ["discrete", "integrated"])
@pytest.mark.parametrize("stream_bytes", [1 << 28, 1 << 18])
def test_a_cache_that_is_not_coherent_loses_nothing(
    incoherent_cache, kind, stream_bytes, rng, monkeypatch
):
    monkeypatch.setattr(plan, "_LEAST_CHUNK", 256)
    x = rng.standard_normal((7, 20, 24, 24), "float32")
    with open_device(DRIVERS[-1], "vulkan", kind=kind, stream_bytes=stream_bytes):
        given = vkops.pinned(x.shape, x.dtype)
        for size in 1, 1, 8, 8:
            given[...] = x = -x
            out, wanted = (
                vkops.pinned((7, 40, size, size), "f"),
                reference.adaptive_max_pool2d(x, size),
            )
            out[...] = 3
            vkops.adaptive_max_pool2d(given, size, out=out[:, :20])
            np.testing.assert_array_equal(out, np.concatenate([wanted, wanted * 0 + 3], 1))
            whole = vkops.adaptive_max_pool2d(x, size, out=vkops.pinned(wanted.shape, "f"))
            np.testing.assert_array_equal(whole, wanted)


@pytest.fixture
def overtaking_uploads(monkeypatch):
    """An upload runs at once, and all other work only when the host waits for it."""
    submit, wait, held_back = VulkanRuntime.submit, VulkanRuntime.wait, []

    def now(runtime, recordings):
        assert wait(runtime, submit(runtime, recordings), 60)

    def later(runtime, recordings):
        uploads = [
            x for x in recordings if getattr(x.handle.needed[0], "queue", None) is Queue.UPLOAD
        ]
        now(runtime, uploads)
        held_back.append([x for x in recordings if x not in uploads])
        return [held_back[-1]]

    def finish(runtime, ticket, seconds):
        if ticket and seconds:
            now(runtime, ticket.pop())
        return not ticket

    monkeypatch.setattr(VulkanRuntime, "submit", later)
    monkeypatch.setattr(VulkanRuntime, "wait", finish)
    return held_back


def test_an_upload_that_overtakes_kernels_spoils_none_of_their_memory(overtaking_uploads, rng):
    xs = rng.standard_normal((6, 1, 4, 150, 150), "float32")
    with open_device(DRIVERS[-1], "vulkan", kind="discrete", stream_bytes=8 << 20) as device:
        device._engine.executor.runtime.is_done = lambda ticket: not ticket
        queued = [vkops.max_pool2d(vkops.tensor(x, layout="planar") * 1, 2) for x in xs]
        streamed = vkops.max_pool2d(np.concatenate([*xs] * 3), 2)
    np.testing.assert_array_equal(queued, [reference.max_pool2d(x, 2) for x in xs])
    np.testing.assert_array_equal(streamed, np.concatenate(queued * 3))
    assert len(overtaking_uploads) > 3


def test_a_crop_of_a_pinned_array_is_never_thousands_of_copies():
    with open_device(DRIVERS[-1], "vulkan", kind="discrete") as device:
        whole, pool = vkops.pinned((8, 1024, 128), "float32"), device._engine.executor.pool
        for crop, runs in (whole[..., :64], None), (whole[:, :512], 8):
            found = pinned.runs_of(pool, crop, vkops.calls.hosts.desc_of(crop, False))
            assert (found and len(found.starts)) == runs


def test_barriers_between_dispatches_name_no_transfer(monkeypatch):
    seen, barrier = [], recorder._barrier
    with open_device(DRIVERS[-1], "vulkan"):
        x = vkops.tensor(np.ones((1, 4, 8, 8), "float32"))
        monkeypatch.setattr(
            recorder, "_barrier", lambda b, *rest: (seen.append(rest[:2]), barrier(b, *rest))
        )
        vkops.compile(lambda x: vkops.avg_pool2d(vkops.max_pool2d(x, 2), 2))(x)
    assert seen == [(recorder._SHADER_WRITES, recorder._SHADERS)] * 2


def test_no_allocation_passes_the_drivers_limit(monkeypatch):
    small = [dataclasses.replace(x, largest_allocation=64 << 20) for x in adapters.adapters()]
    monkeypatch.setattr(adapters, "adapters", lambda: small)
    with open_device(DRIVERS[-1], "vulkan") as device:
        with pytest.raises(vkops.OutOfMemoryError):
            vkops.pinned(65 << 20, "uint8")
        assert device.memory().cached == 0


def test_nobody_is_left_on_a_software_driver_unawares(monkeypatch, tmp_path, caplog, capsys):
    monkeypatch.delenv("VKOPS_DEVICE")
    vkops.device._say_once.cache_clear()
    for _ in range(2):
        vkops.Device()
    assert caplog.text.count("running on the CPU") == 1
    assert "NVIDIA" not in caplog.text
    monkeypatch.setattr(hints, "NVIDIA_FILE", tmp_path)
    vkops.Device()
    assert "NVIDIA_DRIVER_CAPABILITIES" in caplog.text
    with pytest.raises(vkops.DeviceError, match="NVIDIA_DRIVER_CAPABILITIES"):
        vkops.Device("nvidia")
    main(["info"])
    assert "NVIDIA_DRIVER_CAPABILITIES" in capsys.readouterr().out
