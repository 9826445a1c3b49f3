"""Calls that run often tune themselves. A made-up clock decides the heats, so no test is timed."""

import concurrent.futures
import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, unpoisoned_allocate
from vkops import reference, vision
from vkops.engine import heats, tuner
from vkops.engine.pool import MemoryPool
from vkops.runtime.vulkan.runtime import VulkanRuntime
from vkops.schedules import pool_tile, search, tuning

X = np.random.default_rng(0).standard_normal((1, 4, 65, 67), "float32")
POOLED = reference.max_pool2d(X, 3, 2)
# The seconds that the clock gives a kernel. Any other takes 1.
FASTER = {"maximum_tile": 0.25, "resize_across": 0.1, "resize_down": 0.1}


def pool(x):
    return vkops.max_pool2d(x, 3, 2)


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """Gives the seconds that tuning has taken. Only other schedules are raced, and no tiles."""
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path))
    state, run, rivals = SimpleNamespace(now=0.0), VulkanRuntime.time, search.rivals

    def time(runtime, commands):
        run(runtime, commands)
        state.now += (seconds := sum(FASTER.get(c.kernel.name, 1) for c in commands))
        return seconds

    def first_rival(task):
        yield next(rivals(task))

    monkeypatch.setattr(VulkanRuntime, "time", time)
    monkeypatch.setattr(search, "rivals", first_rival)
    fake = SimpleNamespace(
        perf_counter=lambda: state.now, monotonic=itertools.count(0, 10).__next__
    )
    monkeypatch.setattr(tuner, "time", fake)
    monkeypatch.setattr(tuner, "_LEAST_AGE", 0)
    monkeypatch.setattr(tuner, "_SAMPLE_BYTES", 1)
    return state


def stand_in(tune=True):
    return vkops.Device(DRIVERS[-1], runtime="vulkan", limits={"kind": "discrete"}, tune=tune)


def loop(device, call, wanted, most=400):
    """Call until a race is over, and return how many calls that took."""
    own = device._engine.tuner
    for count in range(1, most + 1):
        np.testing.assert_array_equal(call(), wanted)
        concurrent.futures.wait(own._jobs)
        if any(race.is_over for race in own.races.values()):
            return count
    return None


def kernels_of(device, call):
    with device._engine.captured() as commands:
        call()
    return [command.kernel.name for command in commands]


@pytest.mark.parametrize("hold", [np.asarray, lambda x: vkops.tensor(x, layout="packed")])
def test_a_winner_serves_this_process_and_the_next_within_a_twentieth_of_the_time(clock, hold):
    with stand_in() as device:
        x, static = hold(X), vkops.compile(pool, static=True)
        assert kernels_of(device, lambda: static(x)) == ["maximum_tile_staged"]
        assert vkops.explain(pool, x).splitlines()[1].endswith(", unmeasured")
        assert clock.now <= loop(device, lambda: static(x), POOLED) / 20
        assert kernels_of(device, lambda: static(x)) == ["maximum_tile"]
        assert vkops.explain(pool, x).splitlines()[1].endswith(", measured")
    device.close()
    with stand_in() as later:
        x, clock.now = hold(X), 0
        assert kernels_of(later, lambda: pool(x)) == ["maximum_tile"]
        assert loop(later, lambda: pool(x), POOLED) == 1
    assert clock.now == 0


def test_a_plan_from_before_the_win_is_checked_and_then_takes_the_winner(clock):
    other = X[..., :-2]
    with stand_in() as device:
        pool(other)
        loop(device, lambda: pool(X), POOLED)
        assert kernels_of(device, lambda: pool(other)) == ["maximum_tile_staged"]
        for _ in range(200):
            np.testing.assert_array_equal(pool(other), POOLED[..., :-1])
        assert kernels_of(device, lambda: pool(other)) == ["maximum_tile"]


def test_a_miscompiled_rival_is_left_out_and_logged(clock, monkeypatch, caplog):
    """It skips half of its work, where pooled memory still holds an earlier call's answer."""
    configs = pool_tile.PoolTile.configs

    def spoilt(self, task, tile):
        return [c._replace(invocations=c.invocations // 2) for c in configs(self, task, tile)]

    monkeypatch.setattr(pool_tile.PoolTile, "configs", spoilt)
    monkeypatch.setattr(MemoryPool, "allocate", unpoisoned_allocate)
    with stand_in() as device:
        held = vkops.tensor(X, layout="planar")
        assert loop(device, lambda: [pool(held), pool(held)][0], POOLED)
        assert kernels_of(device, lambda: pool(held)) == ["maximum_tile_staged"]
    assert "left out with pool_tile" in caplog.text


def test_a_result_of_zeros_vouches_for_no_rival(clock):
    with stand_in() as device:
        assert loop(device, lambda: pool(np.zeros_like(X)), 0 * POOLED, 200) is None


def test_no_call_waits_for_a_rivals_pipeline(clock, monkeypatch):
    gate, prepare, builders = threading.Event(), VulkanRuntime.prepare, set()

    def gated(runtime, kernel):
        if kernel.name == "maximum_tile":
            builders.add(threading.current_thread())
            assert gate.wait(60)
        prepare(runtime, kernel)

    monkeypatch.setattr(VulkanRuntime, "prepare", gated)
    with stand_in() as device:
        for _ in range(200):
            np.testing.assert_array_equal(pool(X), POOLED)
        gate.set()
        assert loop(device, lambda: pool(X), POOLED)
    assert builders
    assert threading.current_thread() not in builders


def test_visions_one_dispatch_is_raced_against_two(clock, rng):
    photo = rng.integers(0, 256, (90, 121, 3), "uint8")
    with stand_in() as device:
        assert kernels_of(device, lambda: vision.resize(photo, (70, 48))) == ["resize"]
        loop(
            device,
            lambda: vision.resize(photo, (70, 48)),
            reference.vision.resize(photo, (70, 48)),
            200,
        )
        assert kernels_of(device, lambda: vision.resize(photo, (70, 48)))[:2] == [
            "resize_across",
            "resize_down",
        ]


@pytest.mark.parametrize("error", [vkops.OutOfMemoryError, KeyboardInterrupt])
def test_a_heat_that_fails_leaves_the_device_and_the_race_sound(clock, monkeypatch, error):
    failures, bits = [error("in a heat")], heats.Runner.bits

    def failing(runner):
        if failures:
            raise failures.pop()
        return bits(runner)

    monkeypatch.setattr(heats.Runner, "bits", failing)
    with stand_in() as device:
        if error is KeyboardInterrupt:
            with pytest.raises(KeyboardInterrupt):
                loop(device, lambda: pool(X), POOLED)
        assert loop(device, lambda: pool(X), POOLED, 1000)
        assert not failures
        assert kernels_of(device, lambda: pool(X)) == ["maximum_tile"]


def test_threads_and_processes_share_the_work_and_a_folder_need_not_be_writable(
    clock, monkeypatch, tmp_path
):
    with stand_in() as device:
        theirs = {"copy": tuning.Choice("copy", tuning.Tile(32, 1, 2))}
        tuning.store(device.info, "discrete", theirs)
        held = vkops.tensor(X, layout="planar")
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert all(threads.map(lambda _: loop(device, lambda: pool(held), POOLED), range(3)))
    device.close()
    assert theirs.items() < tuning.stored(device.info, "discrete").items()
    (tmp_path / "file").touch()
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path / "file" / "folder"))
    with stand_in() as device:
        assert loop(device, lambda: pool(X), POOLED)
        assert not any(job.exception() for job in device._engine.tuner._jobs)


def test_a_short_script_never_tunes(clock, monkeypatch):
    monkeypatch.setattr(tuner, "_LEAST_AGE", 5000)  # The made-up wall clock ticks 10 at each look.
    with stand_in() as device:
        assert loop(device, lambda: pool(X), POOLED, 200) is None
    assert clock.now == 0


def test_tuning_is_off_on_a_software_driver_unless_it_is_asked_for(monkeypatch):
    assert not stand_in(None).tunes
    monkeypatch.setenv("VKOPS_TUNE", "on")
    assert (stand_in(None).tunes, stand_in(False).tunes) == (True, False)
    with pytest.raises(vkops.ArgumentError, match="runtime='vulkan'"):
        vkops.Device(runtime="kompute", tune=True)
    monkeypatch.setenv("VKOPS_TUNE", "yes")
    with pytest.raises(vkops.ArgumentError, match="VKOPS_TUNE='yes' is unknown; give on or off"):
        stand_in(None)
