"""Devices for the tests: each driver on each runtime."""

import contextlib
import dataclasses
import functools
import gc
import itertools
import os
import signal
import tempfile
import zlib
from unittest import mock

import numpy as np
import pytest
import torch

import vkops
from vkops.device import target_of
from vkops.engine.pages import ResultPages
from vkops.engine.pool import MemoryPool
from vkops.runtime import kompute, protocol
from vkops.runtime.vulkan import queues, recorder

# Set VKOPS_TEST_DRIVERS to parts of other devices' names to test those, such as a GPU.
DRIVERS = os.environ.get("VKOPS_TEST_DRIVERS", "swiftshader,llvmpipe").lower().split(",")
RUNTIMES = os.environ.get("VKOPS_TEST_RUNTIMES", "vulkan,kompute").split(",")
EVERY_DEVICE = bool(os.environ.get("VKOPS_TEST_EVERY_DEVICE"))  # As in `make test-all`.
# For tests that take a process each: every driver and every runtime, if not every pair of them.
PAIRS = [*(itertools.product if EVERY_DEVICE else zip)(DRIVERS[::-1], RUNTIMES)]

_cache = tempfile.TemporaryDirectory()
os.environ.update(VKOPS_CACHE_DIR=_cache.name, VKOPS_DEVICE=DRIVERS[0], VKOPS_RUNTIME=RUNTIMES[0])
if not EVERY_DEVICE:  # lavapipe then builds a pipeline in half the time.
    os.environ.setdefault("GALLIVM_PERF", "nopt")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
torch.set_num_threads(1)  # With more, PyTorch's unpooling of a repeated index is a race.


unpoisoned_allocate = MemoryPool.allocate


def _poisoned(pool, *request):
    """Or an output that a kernel never wrote could still hold an earlier call's right answer."""
    view = unpoisoned_allocate(pool, *request)
    _, slab, offset, nbytes = view.allocation.range
    if slab.mapped is not None and view.allocation.last_use <= pool._stream.finished:
        slab.mapped[offset:][:nbytes] = 0x7D
        pool._runtime.flush(slab, offset, nbytes)
    return view


def _poisoned_pages(pages, nbytes, take=ResultPages.take):
    if (found := take(pages, nbytes)) is not None:
        found[...] = 0x7D
    return found


def _backwards(commands, levels=protocol.levels):
    """Software drivers run dispatches in order, which would hide a missing barrier."""
    return [level[::-1] for level in levels(commands)]


MemoryPool.allocate, ResultPages.take = _poisoned, _poisoned_pages
recorder.levels = kompute.levels = _backwards


def open_device(driver, runtime, **limits):
    """A missing driver or runtime fails the test."""
    device = vkops.Device(driver, runtime=runtime, limits=limits)
    assert driver in device.name.lower()
    assert type(device._engine.executor.runtime).__name__.lower() == f"{runtime}runtime"
    return device


shared_device = functools.cache(open_device)


def own_queues(families, compute, unified):
    """In place of `queues.choose`. No software driver has a transfer queue, so its one queue plays
    all three, with the semaphores between them."""
    return dict.fromkeys(protocol.Queue, queues.Place(compute, 0))


def layouts_of(device):
    return ["planar", "channels_last", "packed"] + ["texture"] * (device.runtime == "vulkan")


def in_turn(device, types, layouts, shared=False):
    """Pairs that cover every type and every layout, in another order on each device.

    Each pair costs a pipeline. If `shared`, the devices of an `each_driver` test share them out.
    """
    turn = next(n for n, given in enumerate(DEVICES) if _shared(*given) is device)
    count, group = max(len(types), len(layouts)), turn // len(RUNTIMES)
    chosen = range(group, count, len(GROUPS)) if shared and not EVERY_DEVICE else range(count)
    return [(types[n % len(types)], layouts[(n + turn) % len(layouts)]) for n in chosen]


@contextlib.contextmanager
def specialised(device, **choices):
    """Gives small tensors the kernels and the whole tiles that large ones get.

    Each keyword is a kind of stage, with the `Choice` to force on it.
    """
    usual = target_of(device)
    changes = {"specialise_from": 0, "shrinks_tiles": False, "choices": choices}
    device._engine.retune(dataclasses.replace(usual, **changes))
    try:
        yield
    finally:
        device._engine.retune(usual)


@contextlib.contextmanager
def launched(device):
    """Gives a list of the launches that are planned in the block, and sees that they all run."""
    executor, found = device._engine.executor, []

    def steps(launch, *rest, **named):
        found.append(launch)
        return type(executor).steps(executor, launch, *rest, **named)

    device._engine.plans.clear()
    with mock.patch.object(executor, "steps", steps), device._engine.captured() as commands:
        yield found
    assert {launch.kernel.name for launch in found} == {c.kernel.name for c in commands}


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


GROUPS = {name: [(name, runtime) for runtime in RUNTIMES] for name in DRIVERS}
GROUPS["stand_in"] = [
    (DRIVERS[-1], RUNTIMES[0], "discrete"),
    (DRIVERS[-1], RUNTIMES[-1], "integrated"),
]
DEVICES = [given for group in GROUPS.values() for given in group]


def _shared(driver, runtime, kind=None):
    return shared_device(driver, runtime, **{"kind": kind} if kind else {})


def pytest_collection_finish():
    """Full collections would walk all that PyTorch has defined, and take a tenth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_generate_tests(metafunc):
    """A test runs on each group of devices, unless it has cases, which the groups share out."""
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    for name in {"device", "driver_device"} & {*metafunc.fixturenames}:
        if EVERY_DEVICE and name == "device":
            metafunc.parametrize(
                name, [[x] for x in DEVICES], indirect=True, ids=map("-".join, DEVICES)
            )
        elif EVERY_DEVICE or "each_driver" in marks or "parametrize" not in marks:
            metafunc.parametrize(name, [*GROUPS.values()], indirect=True, ids=GROUPS)


def turn_of(request):
    """A case gets the same device in every test, so that they share its pipelines."""
    parts = [part for part in request.node.callspec.id.split("-") if part not in GROUPS]
    return zlib.crc32("-".join(parts or [request.node.originalname]).encode())


def _entered(request, choices):
    turn, groups = turn_of(request), list(GROUPS.values())
    group = getattr(request, "param", groups[turn % len(groups)])[:choices]
    given = group[(turn // len(groups) + DEVICES.index(group[0]) // len(RUNTIMES)) % len(group)]
    print("On", *given)
    with _shared(*given) as current:
        yield current


@pytest.fixture
def device(request):
    yield from _entered(request, len(RUNTIMES))


@pytest.fixture
def driver_device(request):
    """For tests of shaders, which are the same on both runtimes."""
    yield from _entered(request, 1)


@pytest.fixture
def quick_device():
    """For tests that one device is enough for."""
    with shared_device(DRIVERS[-1], "vulkan") as current:
        yield current


@pytest.fixture
def fresh(runtime):
    """Opens devices of the test's own on each runtime, and closes them."""
    opened = []

    def open_fresh(driver=DRIVERS[0], **limits):
        opened.append(open_device(driver, runtime, **limits))
        return opened[-1]

    yield open_fresh
    for device in opened:
        device.close()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
