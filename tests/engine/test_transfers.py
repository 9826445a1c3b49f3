"""Chunks, transfer queues and pinned arrays."""

import gc
import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, RUNTIMES, open_device, own_queues, shared_device
from tests.processes import script
from tests.records import RECORDS
from vkops import reference, vision
from vkops.diagnostics.check.compare import mismatch
from vkops.engine import host_copies, plan
from vkops.runtime.protocol import Queue
from vkops.runtime.vulkan import memory, queues

KINDS = ("discrete", "integrated", "software")
X = np.random.default_rng(0).standard_normal((4, 4, 90, 91), "float32")
POOLED = reference.max_pool2d(X, 2)


@pytest.fixture(params=KINDS)
def each_kind(request):
    limits = {"kind": request.param} if request.param != "software" else {}
    with shared_device(DRIVERS[-1], "vulkan", **limits) as device:
        yield device


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(plan, "_LEAST_CHUNK", 256)
    monkeypatch.setattr(plan, "_PINNED_CHUNK", 100_000)


@pytest.fixture
def copied(monkeypatch):
    """The sizes of the host's copies."""
    sizes, copy = [], host_copies.copy
    monkeypatch.setattr(host_copies, "copy", lambda p, n: (sizes.append(n), copy(p, n)))
    return sizes


def pin(array):
    pinned = vkops.pinned(array.shape, array.dtype)
    pinned[...] = array
    return pinned


def counted(device, name, call):
    device.synchronize()
    before = device.counters()[name]
    return call(), device.counters()[name] - before


def test_a_transfer_queue_is_one_that_does_nothing_else():
    graphics, compute, transfer, sparse, video = 1, 2, 4, 8, 32
    main = queues.Family(graphics | compute | transfer, 16)
    others = [main, queues.Family(compute | transfer, 8), queues.Family(transfer | video, 3)]
    assert queues.choose(others, 0, False) == {Queue.COMPUTE: (0, 0)}
    one, two = ([*others, queues.Family(transfer | sparse, count)] for count in (1, 2))
    assert queues.choose(one, 0, False) == {Queue.COMPUTE: (0, 0), Queue.UPLOAD: (3, 0)}
    assert queues.choose(two, 0, True) == {Queue.COMPUTE: (0, 0)}
    places = queues.choose(two, 0, False)
    assert places[Queue.DOWNLOAD] == (3, 1)
    asked = [(x.queueFamilyIndex, x.queueCount) for x in queues.requests(places)]
    assert asked == [(0, 1), (3, 2)]


def test_large_copies_take_the_transfer_queues_and_small_ones_do_not(monkeypatch):
    monkeypatch.setattr(queues, "choose", own_queues)
    seen, submit = [], queues.Queues.submit
    monkeypatch.setattr(queues.Queues, "submit", lambda q, b: (seen.append({*b}), submit(q, b))[1])
    with open_device(DRIVERS[-1], "vulkan", unified_memory=False):
        np.testing.assert_array_equal(vkops.max_pool2d(X, 1), X)
        np.testing.assert_array_equal(vkops.max_pool2d(X[:1, :1], 1), X[:1, :1])
    assert seen == [{*Queue}, {Queue.COMPUTE}]


@pytest.mark.parametrize("record", [r for r in RECORDS if r.rank == 2], ids=str)
def test_chunks_change_no_bit(record, small_chunks, rng):
    turn = RECORDS.index(record)
    case = record.case(planes=[(1, 1), (5, 3), (1, 8)][turn % 3], sizes=(37, 18))
    with shared_device(DRIVERS[-1], "vulkan", kind=KINDS[turn % 2]):
        for direction in (case, case.backward(rng)):
            call = direction.function(vkops)
            whole, chunked = (call(*direction.operands) for _ in range(2))
            assert mismatch(chunked, whole, exact=True) is None


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_reused_plan_overlaps_in_chunks(kind, small_chunks):
    chain = vkops.compile(lambda x: (vkops.max_pool2d(x, 2), vkops.max_pool2d(x, 2)[..., 1:] * 2))
    with open_device(DRIVERS[-1], "vulkan", kind=kind, result_bytes=0) as device:
        t = vkops.tensor(X, layout="planar")
        device._engine.plans.clear()
        for call, wanted in (
            (lambda: vkops.max_pool2d(X, 2), POOLED),
            (lambda: vkops.tensor(X, layout="planar"), X),
            (lambda: vkops.tensor(X, layout="packed"), X),
            (t.numpy, X),
            (lambda: chain(X)[1], POOLED[..., 1:] * 2),
        ):
            call()
            found, submissions = counted(device, "submissions", call)
            np.testing.assert_array_equal(found, wanted)
            assert submissions == 4 or (kind == "integrated" and isinstance(found, vkops.Tensor))


def test_a_call_that_is_refused_leaves_out_alone(each_kind, small_chunks):
    values, indices = reference.max_pool2d(X, 2, return_indices=True)
    out = pin(np.zeros((4, 4, 90, 90), "float32"))
    for _ in range(2):
        vkops.max_unpool2d(values, indices % 8100, 2, out=out)
    out[...] = indices[-1, -1, -1, -1] = 9999
    with pytest.raises(vkops.ArgumentError, match="9999"):
        vkops.max_unpool2d(values, indices, 2, out=out)
    assert (out == 9999).all()


def test_threads_share_a_large_copy(monkeypatch, rng):
    monkeypatch.setattr(host_copies, "_THREADS", 3)
    sources = [rng.random((3, 701, 500)), rng.random((5, 7)), rng.random((900, 901)).T]
    targets = [np.zeros(source.shape, "float32") for source in sources]
    host_copies.copy(list(zip(targets, sources, strict=True)), sum(x.nbytes for x in targets))
    for target, source in zip(targets, sources, strict=True):
        np.testing.assert_array_equal(target, source.astype("float32"))


def test_the_host_copies_no_pinned_array(each_kind, small_chunks, copied):
    x, out, compiled = pin(X), pin(POOLED * 0), vkops.compile(lambda x: vkops.max_pool2d(x, 2))
    last = pin(X.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    calls = [
        (lambda: vkops.max_pool2d(x, 2, out=out), POOLED),
        (lambda: vkops.max_pool2d(x[1:3], 2, out=out[:2]), POOLED[1:3]),
        (lambda: vkops.max_pool2d(x[1, 1:2], 2, out=out[2, 1:2]), POOLED[1, 1:2]),  # Unaligned.
        (lambda: vkops.max_pool2d(x[:, 1:3], 2, out=out[:, 2:]), POOLED[:, 1:3]),
        (lambda: vkops.max_pool2d(torch.from_numpy(x).numpy(), 2, out=out), POOLED),
        (lambda: vkops.max_pool2d(vkops.tensor(last), 2, out=out), POOLED),
        (lambda: compiled(x), POOLED),
    ]
    for call, wanted in calls:
        for _ in range(3):  # The first upload their tables.
            copied.clear()
            out[...] = 0
            np.testing.assert_array_equal(call(), wanted)
        assert copied == []


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_part_leaves_its_neighbours_alone(kind):
    with shared_device(DRIVERS[-1], "vulkan", kind=kind):
        out, x = pin(np.full((5, 3, 3), 7, "uint8")), np.ones((1, 6, 6), "uint8")
        for n in range(5):
            vkops.max_pool2d(x, 2, out=out[n : n + 1])
            assert out.ravel().tolist() == [1] * 9 * (n + 1) + [7] * 9 * (4 - n)


def test_out_may_lie_between_pinned_images(each_kind, rng):
    memory = vkops.pinned((3, 3, 16, 16), "uint8")
    memory[...] = rng.integers(0, 256, memory.shape)
    images, out = [memory[n].reshape(16, 16, 3) for n in (0, 2)], memory[1].reshape(2, 3, 8, 16)
    wanted = reference.vision.preprocess(images, (8, 16), dtype="uint8")
    np.testing.assert_array_equal(
        vision.preprocess(images, (8, 16), dtype="uint8", out=out), wanted
    )


def test_a_stream_of_large_batches(small_chunks, rng):
    frames = list(rng.integers(0, 256, (3, 200, 300, 3), "uint8"))
    with shared_device(DRIVERS[-1], "vulkan", kind="discrete"):
        found = list(vision.stream([frames] * 3, 8))
    np.testing.assert_array_equal(found, [reference.vision.preprocess(frames, 8)] * 3)


def test_an_imported_input_that_is_also_a_result(rng):
    x = rng.random((1, 8, 1024, 1024), "float32")
    with shared_device("llvmpipe", "vulkan", stream_bytes=64 << 20):
        np.testing.assert_array_equal(vkops.compile(lambda x: x)(x), x)


def test_ctrl_c_leaves_no_thread_copying(monkeypatch):
    def slowly(pairs, copy=host_copies._copy_each):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
        copy(pairs)

    monkeypatch.setattr(host_copies, "_THREADS", 2)
    monkeypatch.setattr(host_copies, "_copy_each", slowly)
    target = np.zeros(8 << 20, "uint8")
    with pytest.raises(KeyboardInterrupt):
        host_copies.copy([(target, target + 1)], target.nbytes)
    assert target.all()


def test_a_pinned_array_may_change_as_soon_as_the_call_returns(each_kind):
    x = pin(X)
    held = vkops.tensor(x, layout="planar"), vkops.tensor(x) * 1
    x[...] = 0
    np.testing.assert_array_equal(held, [X, X])


def test_an_integrated_gpu_copies_nothing(copied, rng):
    with shared_device(DRIVERS[-1], "vulkan", kind="integrated") as device:
        x, out = pin(X), pin(POOLED)
        frames = [pin(rng.integers(0, 256, (n, 150, 3), "uint8")) for n in (101, 97)]
        batch = vkops.pinned((2, 3, 8, 8), "float32")
        for call in (
            lambda: vkops.max_pool2d(x, 2, out=out),
            lambda: vision.preprocess(frames, 8, fit="crop", out=batch),
        ):
            copied.clear()
            assert counted(device, "transfers", call)[1] == 0
            assert sum(copied) < 10_000  # Tables.
    np.testing.assert_array_equal(batch, reference.vision.preprocess(frames, 8, fit="crop"))


def test_vision_copies_a_pixel_once_and_a_pinned_one_never(each_kind, copied, rng):
    frames = rng.integers(0, 256, (3, 200, 300, 3), "uint8")
    for options in ({}, {"fit": "crop"}, {"boxes": [(7, 9, 250, 190)] * 3}):
        wanted = reference.vision.preprocess(frames, 8, **options)
        for given, most in ((frames, frames.nbytes), (pin(frames), 0)):
            copied.clear()
            out = vkops.pinned(wanted.shape, wanted.dtype)
            np.testing.assert_array_equal(vision.preprocess(given, 8, out=out, **options), wanted)
            assert sum(copied) < most + 20_000  # The rest is the table.


def test_a_streamed_call_copies_no_pinned_array(copied):
    with open_device(DRIVERS[-1], "vulkan", unified_memory=False, stream_bytes=1 << 18):
        x, out = pin(X), pin(POOLED * 0)
        np.testing.assert_array_equal(vkops.max_pool2d(x, 2, out=out), POOLED)
    assert sum(copied) < X.nbytes // 50  # Tables.


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_pinned_array_outlives_its_device_and_returns_its_memory(runtime):
    with open_device(DRIVERS[0], runtime) as device:
        kept, dropped = pin(X)[1:], pin(X)
        in_use = device.memory().in_use
        del dropped
        assert device.memory().in_use == in_use // 2
    device.close()
    del device
    gc.collect()
    kept += 1
    assert type(kept) is np.ndarray
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kept)), X[1:] + 1)
    with shared_device(DRIVERS[0], runtime):
        np.testing.assert_array_equal(vkops.max_pool2d(kept, 2), POOLED[1:] + 1)


def test_a_pinned_array_is_readable_at_exit():
    code = """
        import atexit
        atexit.register(lambda: print(x.sum()))
        import vkops
        x = vkops.pinned(3, "uint8")
        x[...] = 2
    """
    done = script(code, VKOPS_RUNTIME="vulkan")
    assert (done.stdout, done.stderr) == ("6\n", "")


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [
        ((2, -1), "uint8", "shape"),
        (2.5, "uint8", "shape"),
        (3, object, "dtype"),
        (3, "float33", "float33"),
        (3, None, "dtype=None"),
        ((1 << 30, 1 << 30), "uint8", "GiB"),
    ],
)
def test_bad_pinned_arrays(shape, dtype, message):
    with pytest.raises(vkops.Error, match=f"pinned: .*{message}"):
        vkops.pinned(shape, dtype)


def test_empty_and_scalar_pinned_arrays(each_kind):
    assert [vkops.pinned(shape, "f").shape for shape in ((), (0, 3), 4)] == [(), (0, 3), (4,)]


def test_an_array_is_imported_only_as_a_type_that_the_driver_allows(monkeypatch, copied):
    x = np.ones((1, 1, 1024, 512), "float32")
    with shared_device("llvmpipe", "vulkan"):
        for is_allowed in (True, False):
            copied.clear()
            assert vkops.max_pool2d(x, 2).all()
            assert (x.nbytes not in copied) == is_allowed
            monkeypatch.setattr(memory.Allocator, "_importable_types", lambda *_: 0)
