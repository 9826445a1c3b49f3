"""Faults injected at the runtime's boundary."""

import os
import signal
from collections import deque
from unittest.mock import Mock

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from tests.processes import script
from vkops import reference
from vkops.schedules import tuning
from vkops.support.files import CacheFile

X = np.random.default_rng(0).standard_normal((1, 4, 300, 300), "float32")
POOLED = reference.max_pool2d(X, 2)


def inject(monkeypatch, device, method, fault, turns):
    """Runs `fault` before the given calls of a runtime's method. Returns a log of calls."""
    runtime, seen = device._engine.executor.runtime, []
    real = getattr(runtime, method)

    def faulty(*arguments):
        seen.append(arguments)
        if len(seen) in turns:
            fault()
        return real(*arguments)

    monkeypatch.setattr(runtime, method, faulty)
    return seen


def out_of_memory():
    raise vkops.OutOfMemoryError("injected")


def test_out_of_memory_empties_the_cache_and_retries_once(fresh, monkeypatch):
    device = fresh()
    vkops.adaptive_avg_pool2d(vkops.tensor(X, device=device), 3).numpy()
    asked = inject(monkeypatch, device, "allocate", out_of_memory, turns={1, 3, 4})
    large = np.ones((1, 1, 3000, 3000), "float32")
    kept = vkops.tensor(large, device=device)
    assert (len(asked), device.memory().cached) == (2, 0)
    with pytest.raises(
        vkops.OutOfMemoryError, match=r"34\.3 MiB more is needed, with 34\.3 MiB in use"
    ):
        vkops.tensor(large, device=device)
    assert len(asked) == 4
    assert vkops.adaptive_avg_pool2d(kept, 1).numpy().item() == 1


def test_a_full_heap_is_an_error_and_the_device_goes_on(fresh):
    with fresh(memory_bytes=4 << 20):
        held = [vkops.tensor(X), vkops.tensor(X)]
        with pytest.raises(vkops.OutOfMemoryError, match=r"of 4\.0 MiB"):
            vkops.max_pool2d(held[0], 1)
        del held[0]
        np.testing.assert_array_equal(vkops.max_pool2d(held[0], 2), POOLED)


@pytest.mark.parametrize("method", ["submit", "wait"])
def test_a_lost_device_raises_and_a_new_one_works(fresh, monkeypatch, method):
    def lose():
        raise vkops.DeviceLostError("injected")

    with fresh() as device:
        t = vkops.tensor(X[..., :8, :8], layout="planar")
        inject(monkeypatch, device, method, lose, turns={1})
        for use in (lambda: vkops.max_pool2d(X, 2), t.numpy, device.synchronize):
            with pytest.raises(vkops.DeviceLostError):
                use()
    with fresh():
        np.testing.assert_array_equal(vkops.max_pool2d(X, 2), POOLED)


@pytest.mark.parametrize(
    ("function", "result", "error"),
    [
        ("vkQueueSubmit", -4, vkops.DeviceLostError),
        ("vkAllocateMemory", -2, vkops.OutOfMemoryError),
    ],
)
def test_vulkans_own_codes_become_errors(monkeypatch, function, result, error):
    from vkops.runtime.vulkan import api

    class Failing:
        def __getattr__(self, name, real=api.lib):
            return (lambda *_: result) if name == function else getattr(real, name)

    with open_device(DRIVERS[0], "vulkan") as device:
        vkops.max_pool2d(X, 2)
        device.empty_cache()
        objects = device.counters()["objects"]
        monkeypatch.setattr(api, "lib", Failing())
        with pytest.raises(error):
            vkops.max_pool2d(X, 2)
        assert error is vkops.DeviceLostError or device.counters()["objects"] == objects


@pytest.mark.parametrize("method", ["record", "submit", "wait", "collect"])
@pytest.mark.parametrize("unified", [True, False])
def test_ctrl_c_stops_a_long_job_and_loses_no_earlier_call(fresh, monkeypatch, method, unified):
    with fresh(stream_bytes=1 << 20, unified_memory=unified, result_bytes=0) as device:
        queued = vkops.max_pool2d(vkops.tensor(X[..., :20, :20]), 2)
        calls = inject(
            monkeypatch, device, method, lambda: os.kill(os.getpid(), signal.SIGINT), {3}
        )
        with pytest.raises(KeyboardInterrupt):
            vkops.adaptive_max_pool2d(X, 150)
        assert len(calls) == 3
        np.testing.assert_array_equal(queued, POOLED[..., :10, :10])
        np.testing.assert_array_equal(vkops.adaptive_max_pool2d(X, 150), POOLED)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-3],
        lambda data: data[:-1] + b"?",
        lambda data: data.replace(b"vkops 1", b"vkops 0"),
        bytes.upper,
    ],
    ids=["cut", "changed", "stale", "garbled"],
)
def test_a_stale_or_damaged_cache_file_is_rebuilt(spoil, tmp_path, monkeypatch):
    monkeypatch.setenv("VKOPS_CACHE_DIR", str(tmp_path))
    first = open_device(DRIVERS[0], "vulkan")
    tuning.store(first.info, first.info.kind, {"copy": tuning.Choice("copy", tuning.Tile(32))})
    first.close()
    files = list(tmp_path.iterdir())
    assert len(files) == 2
    for file in files:
        file.write_bytes(spoil(file.read_bytes()))
    with open_device(DRIVERS[0], "vulkan") as device:
        assert tuning.stored(device.info, device.info.kind) == {}
        np.testing.assert_array_equal(vkops.max_pool2d(X, 2), POOLED)
    device.close()
    assert CacheFile(f"pipelines-{device.info.driver_id}", 1).read()


def test_a_home_folder_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "home").touch()  # Not even root can make a folder in a file.
    done = script(
        "import numpy, vkops; print(vkops.max_pool1d(numpy.ones((1, 2), 'float32'), 2))",
        HOME=str(tmp_path / "home"),
        XDG_CACHE_HOME="",
        VKOPS_CACHE_DIR="",
        MESA_SHADER_CACHE_DISABLE="true",
    )
    assert (done.stdout, done.stderr) == ("[[1.]]\n", "")


def test_kompute_notices_a_submission_that_never_ran(monkeypatch):
    """kp itself ignores the error, and would hand back whatever the memory held."""
    with open_device(DRIVERS[0], "kompute") as device:
        dropped = deque([(Mock(), True)])
        monkeypatch.setattr(device._engine.executor.runtime, "submit", lambda _: dropped)
        with pytest.raises(vkops.DeviceLostError):
            vkops.max_pool2d(X, 2)


def test_a_pipeline_that_cannot_be_built_fails_only_its_own_call(monkeypatch):
    with open_device(DRIVERS[0], "vulkan") as device:
        t = vkops.tensor(X[..., :8, :8])
        with monkeypatch.context() as patch:
            pipelines = device._engine.executor.runtime._pipelines
            patch.setattr(pipelines, "_build", lambda _: out_of_memory())
            with pytest.raises(vkops.OutOfMemoryError):
                vkops.avg_pool2d(t, 2)
        np.testing.assert_array_equal(vkops.max_pool2d(t, 2), POOLED[..., :4, :4])
