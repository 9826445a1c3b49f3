"""When queued calls reach the device, and what a warm one costs."""

import threading
from functools import partial

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from vkops import reference
from vkops.engine.flusher import Flusher

X = np.random.default_rng(0).standard_normal((1, 4, 16, 16), "float32")
POOLED = reference.max_pool2d(X, 2)
EAGER_AND_COMPILED = pytest.mark.parametrize("wrap", [lambda function: function, vkops.compile])


def halve(x):
    return vkops.max_pool2d(x, 2)


def count(device, name):
    return device.counters()[name]


@pytest.fixture
def quiet():
    with open_device(DRIVERS[0], "vulkan", kind="discrete") as device:
        yield device
    device.close()


def keep_busy(device, monkeypatch):
    """Gives a Tensor, after which the device seems busy until it is waited for."""
    runtime = device._engine.executor.runtime
    wait = runtime.wait
    monkeypatch.setattr(runtime, "is_done", lambda _: False)
    monkeypatch.setattr(runtime, "wait", lambda ticket, seconds: seconds and wait(ticket, seconds))
    return vkops.tensor(X)


@EAGER_AND_COMPILED
def test_an_idle_device_gets_each_call_at_once(quiet, monkeypatch, wrap):
    monkeypatch.setattr(Flusher, "set", lambda _: None)
    t, call = vkops.tensor(X), wrap(halve)
    for _ in range(3):
        quiet.synchronize()
        before = count(quiet, "submissions")
        call(t)
        assert count(quiet, "submissions") == before + 1


@EAGER_AND_COMPILED
def test_calls_share_a_submission_while_the_device_is_busy(quiet, monkeypatch, wrap):
    monkeypatch.setattr(Flusher, "set", lambda _: None)
    t, call = keep_busy(quiet, monkeypatch), wrap(halve)
    before, results = count(quiet, "submissions"), [call(t) for _ in range(50)]
    quiet.synchronize()
    assert count(quiet, "submissions") == before + 1
    np.testing.assert_array_equal(results, [POOLED] * 50)


def test_queued_work_does_not_wait_for_another_call(quiet, monkeypatch):
    t, submitted = keep_busy(quiet, monkeypatch), threading.Event()
    runtime = quiet._engine.executor.runtime
    submit = runtime.submit
    monkeypatch.setattr(runtime, "submit", lambda given: (submit(given), submitted.set())[0])
    result = halve(t)
    assert submitted.wait(30)
    submitted.clear()
    result = halve(t)  # The device now has two submissions, and this one waits for the first.
    assert not submitted.wait(0.05)
    monkeypatch.setattr(runtime, "wait", partial(type(runtime).wait, runtime))
    assert submitted.wait(30)
    np.testing.assert_array_equal(result, POOLED)


def test_a_failure_on_the_flushers_thread_loses_no_work(quiet, monkeypatch):
    t, failed = keep_busy(quiet, monkeypatch), threading.Event()

    def fail(_):
        failed.set()
        raise vkops.OutOfMemoryError("injected")

    with monkeypatch.context() as patch:
        patch.setattr(quiet._engine.executor.runtime, "submit", fail)
        result = halve(t)
        assert failed.wait(30)
    np.testing.assert_array_equal(result, POOLED)


def test_the_flushers_thread_ends_with_its_device(quiet, monkeypatch):
    halve(keep_busy(quiet, monkeypatch))
    thread = quiet._engine._flusher._thread
    quiet.close()
    thread.join(30)
    assert not thread.is_alive()


@EAGER_AND_COMPILED
@pytest.mark.parametrize("hold", [np.asarray, vkops.tensor])
def test_a_warm_call_records_and_allocates_nothing(quiet, wrap, hold):
    given, call, seen = hold(X), wrap(halve), []
    for _ in range(2):
        for _ in range(20):
            result = call(given)
        seen.append([count(quiet, name) for name in ("recordings", "allocations", "pipelines")])
    assert seen[0] == seen[1]
    np.testing.assert_array_equal(result, POOLED)


def test_the_host_never_writes_memory_that_queued_work_still_reads(fresh):
    with fresh():
        results = [halve(vkops.tensor(X + n, layout="planar")) for n in range(40)]
    np.testing.assert_array_equal(results, [reference.max_pool2d(X + n, 2) for n in range(40)])
