"""Other operating systems, older NumPys and smaller GPUs."""

import os
from pathlib import Path

import numpy as np
import pytest

import vkops
from tests import oracle
from tests.conftest import DRIVERS, open_device
from tests.processes import python, script
from vkops.device import target_of
from vkops.diagnostics.check.cases import Case
from vkops.runtime.vulkan import adapters
from vkops.schedules import tiles

# As on macOS, the bare names find nothing.
NO_SEARCH = """
import importlib.util, pathlib, sys, types
spec = importlib.util.find_spec("vulkan")
name, path = "vulkan._vulkancache", pathlib.Path(spec.origin).with_name("_vulkancache.py")
sys.modules[name] = module = types.ModuleType(name)
exec(path.read_text(), vars(module))

class Unsearching:
    def __getattr__(self, name, ffi=module.ffi):
        return getattr(ffi, name)
    def dlopen(self, name, ffi=module.ffi):
        return ffi.dlopen(name if "/" in name else "/nowhere")

module.ffi = Unsearching()
import numpy, vkops
print(vkops.max_pool1d(numpy.array([[1, 2]], "float32"), 2))
"""


@pytest.mark.parametrize(
    ("variable", "folder"),
    [("VULKAN_SDK", "lib"), ("HOMEBREW_PREFIX", "lib"), ("HOME", "VulkanSDK/1.4.3/macOS/lib")],
)
def test_the_loader_is_found_where_macos_has_it(variable, folder, tmp_path):
    assert "no Vulkan loader" in python("-c", NO_SEARCH, **{variable: str(tmp_path)}).stderr
    vkops.devices()
    mapped = Path(f"/proc/{os.getpid()}/maps").read_text().split()
    (tmp_path / folder).mkdir(parents=True)
    loader = next(word for word in mapped if "/libvulkan.so" in word)
    (tmp_path / folder / "libvulkan.1.dylib").symlink_to(loader)
    assert script(NO_SEARCH, **{variable: str(tmp_path)}).stdout == "[[2.]]\n"


def test_a_32_bit_python_is_refused():
    done = python("-c", "import sys, vkops; sys.maxsize = 2**31 - 1; vkops.devices()")
    assert "DeviceError: this Python is 32-bit" in done.stderr


@pytest.mark.parametrize("name", ["adaptive_avg_pool1d", "adaptive_max_pool1d"])
def test_windows_are_right_where_numpys_integers_are_32_bits(name, monkeypatch, rng):
    case = Case(name, (rng.standard_normal((1, 1, 150_000), "float32"),), {"output_size": 100_000})
    expected, arange = oracle.answer(case), np.arange
    monkeypatch.setattr(np, "arange", lambda *bounds, dtype="int32": arange(*bounds, dtype=dtype))
    with open_device(DRIVERS[0], "vulkan"):
        oracle.check(case, oracle.run(case), expected)
        oracle.check(case, case.expected, expected)
        backward = case.backward(rng)
        oracle.check(backward, oracle.run(backward), oracle.gradient(case, backward))


@pytest.mark.slow
def test_a_mobile_gpu_gets_short_submissions(monkeypatch, rng):
    work = adapters.dispatch_work("integrated", "arm")
    assert work <= 1 << 23 < adapters.dispatch_work("integrated", "intel")
    assert adapters.dispatch_work("integrated", "unheard of") == work
    with open_device(DRIVERS[-1], "vulkan", kind="integrated", dispatch_work=work) as device:
        vkops.avg_pool2d(rng.random((1, 4, 1024, 1024), "float32"), 7, 1, 3)
    assert device.counters()["submissions"] >= 4 * 1024 * 1024 * 7 / work


@pytest.mark.parametrize("kind", ["discrete", "integrated"])
def test_a_stand_in_takes_a_gpus_tiles_kernels_and_transfers(driver, runtime, kind, rng):
    x = rng.standard_normal((1, 4, 400, 400), "float32")
    device = open_device(driver, runtime, kind=kind)
    before = device.counters()["transfers"]
    with device, device._engine.captured() as commands:
        y = vkops.max_pool2d(vkops.tensor(x, layout="planar"), 3).numpy()
    np.testing.assert_array_equal(y, vkops.reference.max_pool2d(x, 3))
    (kernel,) = (command.kernel for command in commands if command.kernel.name != "copy")
    assert kernel.name == "maximum_tile_staged"
    copies = len(commands) - 1 + device.counters()["transfers"] - before
    assert copies == (2 if kind == "discrete" else 1)
    tile = target_of(device).fitted(getattr(tiles.FAMILIES["staged/1"], kind))
    assert kernel.constants[0] == tile.workgroup
    assert "views" not in kernel.descriptors
