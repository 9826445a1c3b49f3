"""A barrier stands between calls, and within one only between dependent dispatches."""

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from vkops import reference
from vkops.engine.commands import _levels
from vkops.runtime.vulkan import recorder

X = np.random.default_rng(0).standard_normal((1, 4, 16, 16), "float32")


def levels(device, work):
    """How many dispatches lie between each barrier and the next."""
    with device._engine.captured() as commands:
        work()
    return np.unique([command.level for command in commands], return_counts=True)[1].tolist()


def two_branches(x):
    return [vkops.avg_pool2d(vkops.max_pool2d(x, window), 2) for window in (2, 4)]


@pytest.mark.parametrize(("wrap", "counts"), [(lambda f: f, [1] * 4), (vkops.compile, [2, 2])])
def test_calls_run_in_order_and_a_graphs_branches_side_by_side(fresh, wrap, counts):
    with fresh() as device:
        t, results = vkops.tensor(X), []
        assert levels(device, lambda: results.extend(wrap(two_branches)(t))) == counts
    for result, window in zip(results, (2, 4), strict=True):
        expected = reference.avg_pool2d(reference.max_pool2d(X, window), 2)
        np.testing.assert_allclose(result, expected, atol=1e-6)


def test_a_write_waits_for_earlier_reads_and_writes(fresh):
    with fresh() as device:
        a, b = vkops.tensor(X), vkops.tensor(X)
        after_read = lambda: (vkops.max_pool2d(a, 1), vkops.max_pool2d(b, 1, out=a))  # noqa: E731
        assert levels(device, after_read) == [1, 1]
        assert levels(device, lambda: [vkops.max_pool2d(b, 1, out=a) for _ in range(2)]) == [1, 1]


@pytest.mark.parametrize(("joins", "wanted"), [(False, [0, 1]), (True, [0, 0])])
def test_two_writes_to_one_memory_share_a_level_only_as_parts_of_one_value(joins, wanted):
    accesses = ((0, 1), 1, True, False), ((0, 2), 1, True, joins)
    assert [level for level, _ in _levels(accesses, memories=(0, 1, 1))] == wanted


def test_the_steps_of_one_launch_share_a_level(fresh):
    with fresh(workgroups=1) as device:
        t = vkops.tensor(X)
        (count,) = levels(device, lambda: vkops.max_pool2d(t, 3, 1, 1))
    assert count > 1


def test_one_barrier_is_recorded_for_each_level(monkeypatch):
    seen, barrier = [], recorder._barrier
    with open_device(DRIVERS[0], "vulkan") as device:
        t = vkops.tensor(X)
        device.synchronize()
        monkeypatch.setattr(recorder, "_barrier", lambda *given: seen.append(barrier(*given)))
        vkops.compile(two_branches)(t)
        device.synchronize()
    assert len(seen) == 2
