"""Devices for the tests: each driver on each runtime."""

import contextlib
import dataclasses
import functools
import itertools
import os
import signal
import tempfile
import zlib
from unittest import mock

import hypothesis
import numpy as np
import pytest
import torch

import vkops
from vkops.device import target_of
from vkops.engine.pool import MemoryPool
from vkops.runtime import kompute, protocol
from vkops.runtime.vulkan import recorder

# Set VKOPS_TEST_DRIVERS to parts of other devices' names to test those, such as a GPU.
DRIVERS = os.environ.get("VKOPS_TEST_DRIVERS", "swiftshader,llvmpipe").lower().split(",")
RUNTIMES = os.environ.get("VKOPS_TEST_RUNTIMES", "vulkan,kompute").split(",")

_cache = tempfile.TemporaryDirectory()
os.environ.update(VKOPS_CACHE_DIR=_cache.name, VKOPS_DEVICE=DRIVERS[0], VKOPS_RUNTIME=RUNTIMES[0])
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
torch.set_num_threads(1)  # With more, PyTorch's unpooling of a repeated index is a race.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def _poisoned(pool, request, lease=MemoryPool.lease):
    """Or an output that a kernel never wrote could still hold an earlier call's right answer."""
    lent = lease(pool, request)
    if lent.block.mapped is not None:
        lent.block.mapped[lent.offset :][: lent.nbytes] = 0x7D
    return lent


def _backwards(commands, levels=protocol.levels):
    """Software drivers run dispatches in order, which would hide a missing barrier."""
    return [level[::-1] for level in levels(commands)]


MemoryPool.lease = _poisoned
recorder.levels = kompute.levels = _backwards


def open_device(driver, runtime, **limits):
    """A missing driver or runtime fails the test."""
    device = vkops.Device(driver, runtime=runtime, limits=limits)
    assert driver in device.name.lower()
    assert type(device._engine.executor.runtime).__name__.lower() == f"{runtime}runtime"
    return device


shared_device = functools.cache(open_device)


def layouts_of(device):
    return ["planar", "channels_last", "packed"] + ["texture"] * (device.runtime == "vulkan")


def in_turn(device, types, layouts):
    """Pairs that give this device every type and every layout, in turn with the others.

    Each pair costs a pipeline, so all of them on every device would take too long.
    """
    turn = next(n for n, given in enumerate(DEVICES) if _shared(*given) is device)
    count = max(len(types), len(layouts))
    return [(types[n % len(types)], layouts[(n + turn) % len(layouts)]) for n in range(count)]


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
    with mock.patch.object(executor, "steps", steps), executor.stream.captured() as commands:
        yield found
    assert {launch.kernel.name for launch in found} == {c.kernel.name for c in commands}


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


STAND_INS = [(DRIVERS[-1], RUNTIMES[0], "discrete"), (DRIVERS[0], RUNTIMES[-1], "integrated")]


DEVICES = [*itertools.product(DRIVERS, RUNTIMES), *STAND_INS]


def _shared(driver, runtime, kind=None):
    return shared_device(driver, runtime, **{"kind": kind} if kind else {})


def _entered(*given):
    with _shared(*given) as current:
        yield current


def pytest_generate_tests(metafunc):
    """A test with cases of its own runs each on each driver and on one stand-in."""
    if "device" in metafunc.fixturenames:
        has_cases = any(metafunc.definition.iter_markers("parametrize"))
        groups = [[x for x in DEVICES if len(x) == 2 and x[0] == name] for name in DRIVERS]
        named = dict(zip((*DRIVERS, "stand-in"), (*groups, STAND_INS), strict=True))
        named = named if has_cases else {"-".join(given): [given] for given in DEVICES}
        metafunc.parametrize("device", named.values(), indirect=True, ids=named)


@pytest.fixture
def device(request):
    """The same case gets the same runtime in every test, so that they share its pipelines."""
    ids = request.node.callspec.id.split("-")
    case = "".join(part for part in ids if part not in (*DRIVERS, "stand", "in"))
    turn = zlib.crc32(case.encode()) + DEVICES.index(request.param[0]) // len(RUNTIMES)
    yield from _entered(*request.param[turn % len(request.param)])


@pytest.fixture(params=[*itertools.product(DRIVERS, RUNTIMES[:1]), STAND_INS[0]], ids="-".join)
def driver_device(request):
    """For tests of shaders, which are the same on both runtimes."""
    yield from _entered(*request.param)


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
