"""Threads, processes, exit, and long runs."""

import gc
import json
import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, EVERY_DEVICE, open_device
from tests.processes import script, succeed
from tests.test_graph import halve
from vkops import reference


def test_eight_threads_share_a_device_and_a_graph(device):
    def work(seed):
        rng = np.random.default_rng(seed)
        with device:
            for _ in range(25):
                x = rng.standard_normal((1, 4, *rng.integers(4, 12, 2)), "float32")
                queued = vkops.avg_pool2d(vkops.tensor(x), 2)
                np.testing.assert_array_equal(halve(x), reference.max_pool2d(x, 2))
                np.testing.assert_allclose(queued, reference.avg_pool2d(x, 2), atol=1e-5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_with_nests_and_belongs_to_its_thread(fresh):
    default = vkops.current_device()
    with fresh() as outer, ThreadPoolExecutor(1) as pool:
        with fresh() as inner:
            assert vkops.current_device() is inner
        assert vkops.current_device() is outer
        assert pool.submit(vkops.current_device).result() is default
    assert vkops.current_device() is default


@pytest.mark.slow
def test_spawned_workers_open_their_own_device(rng):
    x = rng.standard_normal((1, 2, 6, 6), "float32")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.apply(halve, [x]), pool.apply(vkops.max_pool2d, [x, 2])
    np.testing.assert_array_equal(results, [reference.max_pool2d(x, 2)] * 2)


def test_a_fork_after_opening_gets_an_error_and_spoils_nothing(runtime):
    code = """
        import os, sys, numpy, vkops
        x = numpy.ones((1, 1, 4), "float32")
        if not os.fork():
            print("before", vkops.max_pool1d(x, 4).item())
            sys.exit()
        os.wait()
        t = vkops.tensor(x)
        if not os.fork():
            for use in (t.numpy, vkops.Device, lambda: vkops.max_pool1d(x, 2)):
                try:
                    use()
                except vkops.DeviceError as error:
                    print("spawn" in str(error))
            sys.exit()
        print(os.wait()[1], vkops.max_pool1d(t, 4).numpy().item())
    """
    done = script(code, VKOPS_RUNTIME=runtime, timeout=60)
    assert done.stdout.split() == ["before", "1.0", "True", "True", "True", "0", "1.0"]


def test_exit_is_clean_with_work_queued_and_logging_is_untouched(driver, runtime):
    code = """
        import logging, numpy, vkops
        t = vkops.tensor(numpy.ones((1, 8, 300, 300), "float32"))
        alive = [vkops.avg_pool2d(t, 7, 1) for _ in range(5)]
        alive.append(alive)
        assert not logging.root.handlers
    """
    done = script(code, VKOPS_DEVICE=driver, VKOPS_RUNTIME=runtime)
    assert done.stdout + done.stderr == ""


def test_import_touches_no_driver_and_no_framework():
    code = "import sys, vkops; print({'torch', 'kp', 'vulkan', 'cffi', 'PIL'} & set(sys.modules))"
    assert script(code).stdout == "set()\n"


def test_kompute_is_the_default_where_it_is_installed():
    code = "import vkops; print(vkops.Device().runtime)"
    assert script(code, VKOPS_RUNTIME="").stdout == "kompute\n"
    assert script(code, VKOPS_RUNTIME="", PYTHONPATH="").stdout == "vulkan\n"


def test_a_device_closes_with_its_last_reference(runtime):
    with open_device(DRIVERS[0], runtime) as device:
        halve(vkops.tensor(np.ones((1, 4, 4, 4), "float32")))
    engine, gone = device._engine, weakref.ref(device)
    del device
    gc.collect()
    assert (gone(), engine.is_closed) == (None, True)


@pytest.mark.parametrize("runtime", ["vulkan", "kompute"])
@pytest.mark.slow
def test_memory_and_objects_level_off_over_thousands_of_new_shapes(runtime):
    count = 40_000 if EVERY_DEVICE else 7000  # Every cache is full after 3,000.
    early, late = json.loads(succeed("-m", "tests.calls.soak", count, VKOPS_RUNTIME=runtime).stdout)
    assert late["device"] == early["device"]
    assert late["objects"] <= early["objects"] * 1.1
    assert late["python_blocks"] <= early["python_blocks"] * 1.02
    assert late["resident"] <= early["resident"] + (4 << 20)
