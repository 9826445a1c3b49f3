"""What a real GPU needs and a software driver forgives."""

import dataclasses

import numpy as np
import pytest

import vkops
from tests import oracle
from tests.conftest import (
    DRIVERS,
    PAIRS,
    layouts_of,
    open_device,
    shared_device,
    specialised,
)
from tests.processes import python, succeed
from tests.records import RECORDS, SPECIALISED
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import as_arrays
from vkops.engine.heap import Allocation, AllocationRequest
from vkops.runtime.protocol import Memory

VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}
GUARD, MARGIN = 0xA5, 4096


@pytest.mark.parametrize(("driver", "runtime"), PAIRS)
@pytest.mark.slow
def test_the_validation_layer_has_nothing_to_say(driver, runtime):
    done = succeed("-m", "tests.runtime.validated", driver, runtime, **VALIDATION)
    assert done.stdout + done.stderr == ""


def test_the_validation_layer_would_notice_a_missing_barrier():
    code = (
        "import numpy, vkops; from vkops.runtime.vulkan import recorder;"
        "recorder._SHADERS = recorder._SHADERS._replace(accesses=0);"
        "twice = vkops.compile(lambda x: vkops.max_pool2d(vkops.max_pool2d(x, 2), 2));"
        "twice(vkops.tensor(numpy.ones((1, 4, 4, 4), 'f'), layout='texture')).numpy()"
    )
    assert "SYNC-HAZARD" in python("-c", code, VKOPS_RUNTIME="vulkan", **VALIDATION).stdout


def test_kompute_waits_for_a_dispatch_before_one_that_reads_it(rng):
    """The validation layer cannot see this hazard."""
    with (
        open_device(DRIVERS[0], "kompute") as device,
        device._engine.captured() as commands,
    ):
        vkops.compile(lambda x: vkops.avg_pool2d(vkops.max_pool2d(x, 2), 2))(
            rng.random((1, 8, 8), "float32")
        )
    assert device.counters()["submissions"] == len(commands) == 2


@pytest.mark.parametrize("record", [r for r in RECORDS if r.rank == 2], ids=str)
def test_staging_as_on_a_discrete_gpu(runtime, record, rng):
    with shared_device(DRIVERS[-1], runtime, unified_memory=False) as device:
        for case in (record.case(record.types[-1]), record.case().backward(rng)):
            for layout in (None, layouts_of(device)[-1]):
                oracle.check(case, oracle.run(case, layout))
        assert vkops.tensor(np.ones((1, 1)))._storage.resource.mapped is None


def test_non_coherent_memory_is_invalidated_in_whole_atoms(monkeypatch):
    from vkops.runtime.vulkan import memory, memory_types

    spans, real = [], memory.call

    def spy(name, *arguments):
        if name == "vkInvalidateMappedMemoryRanges":
            spans.append((arguments[2].offset, arguments[2].size))
        return real(name, *arguments)

    monkeypatch.setattr(memory, "call", spy)
    with open_device(DRIVERS[0], "vulkan", unified_memory=False) as device:
        allocator = device._engine.executor.runtime._allocator
        x = vkops.tensor(np.ones((1, 3, 101), "uint8"))
        incoherent = tuple(
            t._replace(flags=t.flags & ~memory_types.COHERENT.value)
            for t in allocator._adapter.memory_types
        )
        allocator._adapter = dataclasses.replace(allocator._adapter, memory_types=incoherent)
        assert x.numpy().all()
    assert spans == [(0, 512)]


def test_timestamps_wrap_at_their_valid_bits():
    from vkops.runtime.vulkan.adapters import Clock

    assert Clock(period=40.0, valid_bits=36).seconds((1 << 36) - 5, 20) == pytest.approx(1e-6)


def test_the_default_is_a_discrete_gpu_then_an_integrated_one(monkeypatch):
    from vkops import device

    kinds = ["software", "integrated", "discrete"]
    found = [
        dataclasses.replace(vkops.devices()[0], index=n, kind=kind) for n, kind in enumerate(kinds)
    ]
    monkeypatch.delenv("VKOPS_DEVICE")
    for count, kind in enumerate(kinds, 1):
        monkeypatch.setattr(device, "devices", lambda count=count: found[:count])
        assert device._choose(None).kind == kind


def guarded_out(device, like, layout):
    """A tensor whose memory is all guard bytes, with a margin on each side."""
    out = vkops.tensor(np.zeros((1, 1, 1), like.dtype), layout=layout)
    request = AllocationRequest(Memory.DEVICE, 2 * MARGIN + 8 * like.nbytes)
    pool = device._engine.executor.pool
    outer = device._engine.guarded(
        lambda _: pool.allocate(out._storage.desc, request, True)
    ).allocation
    _, slab, offset, nbytes = outer.range
    memory = slab.mapped[offset:][:nbytes]
    memory[:] = GUARD
    inner = outer.range._replace(offset=offset + MARGIN, nbytes=nbytes - MARGIN)
    out._storage = out._storage._replace(allocation=Allocation(inner, 0, None))
    return out, memory, outer


@pytest.mark.parametrize("record", RECORDS + SPECIALISED, ids=str)
def test_nothing_is_written_around_an_output(record, rng):
    device = shared_device("llvmpipe", "vulkan")
    forward = record.case(record.types[min(2, len(record.types) - 1)], planes=(1, 3))
    with device, specialised(device):
        for case in (forward, record.case("float16", planes=(1, 3)).backward(rng)):
            for layout in ("planar", "packed"):
                guards = [guarded_out(device, like, layout) for like in as_arrays(case.expected)]
                outs = tuple(out for out, _, _ in guards)
                oracle.run(dataclasses.replace(case, kwargs=case.kwargs | {"out": outs}), layout)
                oracle.check(case, outs, case.expected)
                for out, memory, _ in guards:
                    assert (
                        np.delete(memory, slice(MARGIN, MARGIN + out._storage.desc.nbytes)) == GUARD
                    ).all()


@pytest.mark.parametrize("output_size", [0, 5])
def test_nothing_is_written_around_the_callers_own_array(driver_device, output_size):
    """Software drivers write straight into a large `out`."""
    length, gradient = 600_001, np.ones((1, 1, output_size), "float16")
    memory = np.full(2 * length + 2 * MARGIN, GUARD, "uint8")
    out = memory[MARGIN:-MARGIN].view("float16").reshape(1, 1, length)
    vkops.grad.adaptive_avg_pool1d(gradient, out.shape, output_size, out=out)
    oracle.check(
        Case("adaptive_avg_pool1d", (gradient,), {"output_size": output_size}, out.shape), out
    )
    assert (np.delete(memory, slice(MARGIN, -MARGIN)) == GUARD).all()


def test_a_wild_index_writes_nowhere_even_past_the_check(driver_device):
    indices = vkops.tensor(np.array([[[1, 4, -1, 2**31, 2**32 + 2]]]))
    indices._value_range = range(0)
    values = vkops.tensor(np.arange(1, 6, dtype="float32")[None, None])
    assert vkops.max_unpool1d(values, indices, 2, 1, 1).numpy().ravel().tolist() == [0, 1, 0, 0]


def test_a_device_with_only_four_storage_buffers(rng):
    def chain(x):
        return vkops.max_pool2d(x[..., 1:] * x[..., :-1], 2) + 1

    x = rng.standard_normal((1, 4, 9, 9), "float32")
    with open_device(DRIVERS[0], "vulkan", storage_buffers=4) as device:
        found, t = vkops.compile(chain)(x), vkops.tensor(x)
        with pytest.raises(vkops.DeviceError, match=r"5 buffers, past .* storage_buffers=4"):
            vkops.where(t > 0, t, -t)
        layouts = device._engine.executor.runtime._pipelines._signatures
    assert max(kinds.count("buffer") for kinds in layouts) == 4
    np.testing.assert_array_equal(
        found, vkops.reference.max_pool2d(x[..., 1:] * x[..., :-1], 2) + 1
    )
