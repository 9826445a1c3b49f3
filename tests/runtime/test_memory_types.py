"""The choice of memory types, against the tables in real drivers' sources.

The sources are Mesa's (RADV, ANV, NVK, v3dv, PanVK, Honeykrisp) and MoltenVK's. Heaps have typical
sizes. NVIDIA's own driver is closed, and its table is the one that its cards commonly report.
"""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS
from vkops import runtime
from vkops.runtime.protocol import Memory
from vkops.runtime.vulkan import adapters, memory, memory_types

BITS = {"L": 1, "V": 2, "C": 4, "K": 8, "Z": 16, "P": 32, "D": 64, "U": 128}  # K is cached.
GIB = 1 << 30

# Kind; heaps in GiB; each type's flags and heap; then the types for tensors, uploads and results.
# ruff: noqa: E501
# fmt: off
DEVICES = {
    "nvidia":       ("discrete",   (24, 48, 0.24), "1 L0 VC1 VCK1 LVC2",                  (1, 2, 3)),
    "nvk":          ("discrete",   (8, 0.25, 24),  "L0 LVC1 VCK2",                        (0, 2, 2)),
    "amd discrete": ("discrete",   (16, 32, 0.25), "L0 L0 VC1 LVC2 LVC2 VCK1 LDU0 VCDU1", (0, 2, 5)),
    "amd apu":      ("integrated", (5, 10),        "L1 L1 VC0 LVC1 LVC1 VCK0 LDU1 VCDU0", (3, 2, 5)),
    "apu, 256 MiB aperture": ("integrated", (2, 14, 0.25), "L0 VC1 LVC2 VCK1",            (3, 1, 3)),
    "intel arc":    ("discrete",   (16, 24),       "L0 VCK1 LVC0",                        (0, 1, 1)),
    "intel core":   ("integrated", (12,),          "L0 LVC0 LVCK0 LP0",                   (2, 1, 2)),
    "intel atom":   ("integrated", (4,),           "LVC0 LVK0",                           (0, 0, 1)),
    "moltenvk":     ("integrated", (16,),          "L0 VCK0 LVK0 LZ0",                    (1, 1, 1)),
    "asahi":        ("integrated", (8,),           "LVCK0",                               (0, 0, 0)),
    "mali":         ("integrated", (4,),           "LVC0",                                (0, 0, 0)),
    "raspberry pi": ("integrated", (2,),           "LVC0",                                (0, 0, 0)),
}
# fmt: on
each_device = pytest.mark.parametrize("name", DEVICES)


def adapter_of(name):
    """The real adapter, with another device's kind and memory types."""
    kind, heaps, table, _ = DEVICES[name]
    types = tuple(
        memory_types.MemoryType(
            sum(map(BITS.get, word[:-1])), int(word[-1]), int(heaps[int(word[-1])] * GIB)
        )
        for word in table.split()
    )
    reported = SimpleNamespace(
        maxStorageBufferRange=1 << 27,
        maxComputeWorkGroupCount=[65535],
        maxComputeWorkGroupInvocations=128,
        maxComputeWorkGroupSize=[128],
        maxImageDimension3D=256,
        maxComputeSharedMemorySize=16384,
        maxPerStageDescriptorStorageBuffers=8,
    )
    real = adapters.adapter(vkops.Device(DRIVERS[0]).info)
    limits = adapters.limits_of(kind, "", reported, types)
    info = dataclasses.replace(real.info, kind=kind, limits=limits)
    return dataclasses.replace(real, info=info, memory_types=types)


@each_device
def test_each_purpose_gets_its_type(name):
    adapter = adapter_of(name)
    types, limits = adapter.memory_types, adapter.info.limits
    purposes = Memory.DEVICE, Memory.UPLOAD, Memory.READBACK
    chosen = tuple(memory_types.choose(types, p, limits.unified_memory) for p in purposes)
    assert chosen == DEVICES[name][3]
    assert limits.memory_bytes == types[chosen[0]].heap_bytes >= 2 * GIB
    assert types[memory_types.choose(types, Memory.IMAGE, True)].has(memory_types.LOCAL)


def test_a_type_that_the_buffer_cannot_take_is_passed_over():
    types = adapter_of("amd discrete").memory_types
    assert memory_types.choose(types, Memory.DEVICE, False, allowed=~1) == 1
    with pytest.raises(vkops.DeviceError, match="no memory type"):
        memory_types.choose(types, Memory.READBACK, False, allowed=0b11000011)


@each_device
def test_a_gpu_gets_the_vulkan_runtime_even_where_kompute_is_installed(name):
    assert "kompute" in runtime.installed()
    assert runtime.default(adapter_of(name).info) == "vulkan"


@each_device
@pytest.mark.parametrize("stream_bytes", [256 << 20, 1 << 18])
def test_only_needed_copies_are_made(name, stream_bytes, monkeypatch, rng):
    adapter, allocate = adapter_of(name), memory.Allocator._memory
    monkeypatch.setattr(adapters, "adapters", lambda: (adapter,))
    # The real driver's one type stands behind them all.
    monkeypatch.setattr(memory.Allocator, "_memory", lambda s, c, n, _: allocate(s, c, n, 0))
    monkeypatch.setattr(
        memory_types, "choose", lambda *given, real=memory_types.choose: real(*given[:3])
    )

    def copies(call):
        call()  # A first call also uploads its tables.
        before = device.counters()["transfers"]
        np.testing.assert_array_equal(call(), vkops.reference.max_pool2d(x, 2))
        return device.counters()["transfers"] - before

    x = rng.standard_normal((1, 8, 64, 64), "float32")
    with vkops.Device(runtime="vulkan", limits={"stream_bytes": stream_bytes}) as device:
        array_to_array = copies(lambda: vkops.max_pool2d(x, 2))
        download = copies(vkops.max_pool2d(vkops.tensor(x, layout="planar"), 2).numpy)
    discrete = adapter.info.kind == "discrete"
    assert array_to_array >= 2 if discrete else array_to_array == 0
    # A Tensor in uncached memory is worth moving to cached memory, where there is any.
    assert bool(download) == (discrete or name in ("amd apu", "intel atom"))
