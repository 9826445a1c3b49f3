"""Bad input is refused, in clear words, before anything is submitted."""

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device
from tests.processes import python

X = np.arange(64, dtype="float32").reshape(1, 1, 8, 8)
PAIR = np.ones((1, 1, 2), "float32")


def read_only(shape):
    array = np.zeros(shape, "float32")
    array.flags.writeable = False
    return array


REFUSED = {
    r"input has shape \(8,\); give one of": lambda: vkops.max_pool2d(X[0, 0, 0], 2),
    "input is a list; give an array": lambda: vkops.max_pool2d(X.tolist(), 2),
    "mask would be lost": lambda: vkops.max_pool2d(np.ma.array(X), 2),
    r"kernel_size holds 2\.0, a float; give an integer": lambda: vkops.max_pool2d(X, 2.0),
    "kernel_size holds True": lambda: vkops.max_pool2d(X, True),
    r"kernel_size=\(1, 2, 3\) has 3 values": lambda: vkops.max_pool2d(X, (1, 2, 3)),
    "stride holds 4294967298; give a value from 1": lambda: vkops.max_pool2d(X, 2, (1 << 32) + 2),
    "missing a required argument: 'kernel_size'": lambda: vkops.max_pool2d(X),
    "unexpected keyword argument 'strides'": lambda: vkops.max_pool2d(X, 2, strides=2),
    "ceil_mode='no'": lambda: vkops.max_pool2d(X, 2, ceil_mode="no"),
    "size holds -3": lambda: vkops.interpolate(X, -3),
    "scale_factor holds nan": lambda: vkops.interpolate(X, scale_factor=float("nan")),
    "scale_factor holds inf": lambda: vkops.interpolate(X, scale_factor=float("inf")),
    "give exactly one": lambda: vkops.upsample_nearest2d(X, 4, 2),
    r"past the limit of 2\*\*40": lambda: vkops.interpolate(X, scale_factor=1e6),
    "which this machine lacks": lambda: vkops.adaptive_avg_pool1d(
        np.ones((500, 3), "float32"), 2**31 - 1
    ),
    r"out has shape \(4, 4\)": lambda: vkops.max_pool2d(X, 2, out=np.zeros((4, 4), "float32")),
    "out has type float64": lambda: vkops.max_pool2d(X, 1, out=np.zeros(X.shape)),
    "out is read-only": lambda: vkops.max_pool2d(X, 1, out=read_only(X.shape)),
    "out overlaps": lambda: vkops.max_pool2d(X, 2, out=X[..., ::2, ::2]),
    "its elements overlap": lambda: vkops.max_pool2d(
        X, 1, out=np.lib.stride_tricks.as_strided(X.copy(), X.shape, (0, 0, 16, 4))
    ),
    "out is a str": lambda: vkops.max_pool2d(X, 2, out="y"),
    "give a pair": lambda: vkops.max_pool2d(X, 1, return_indices=True, out=X.copy()),
    "indices holds 4, outside": lambda: vkops.max_unpool1d(PAIR, np.array([[[0, 4]]]), 2),
    "indices holds -1": lambda: vkops.max_unpool1d(PAIR, np.array([[[0, -1]]]), 2),
    "indices holds 4294967297": lambda: vkops.max_unpool1d(PAIR, np.array([[[0, 2**32 + 1]]]), 2),
    "indices has type int32": lambda: vkops.max_unpool1d(PAIR, np.zeros((1, 1, 2), "int32"), 2),
    "layout='nhwc' is unknown": lambda: vkops.tensor(X, layout="nhwc"),
    "array has type complex64": lambda: vkops.tensor(X.astype("complex64")),
    "past the limit of 5 axes": lambda: vkops.tensor(X[None, None]),
    "device='gpu'": lambda: vkops.tensor(X, device="gpu"),
    "runtime='metal' is unknown": lambda: vkops.Device(runtime="metal"),
    "which='voodoo' matches no device; give one of 0": lambda: vkops.Device("voodoo"),
    "which=99 matches no device": lambda: vkops.Device(99),
    "limits holds 'speed'": lambda: vkops.Device(limits={"speed": 1}),
    "limits holds kind='fast'; give discrete or": lambda: vkops.Device(limits={"kind": "fast"}),
    "limits holds workgroups=0": lambda: vkops.Device(limits={"workgroups": 0}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused_with_nothing_allocated_or_submitted(message):
    with open_device(DRIVERS[0], "vulkan") as device, pytest.raises(vkops.Error, match=message):
        REFUSED[message]()
    assert device.counters()["allocations"] == device.counters()["submissions"] == 0
    assert X.ravel().tolist() == list(range(64))


def test_bad_arguments_are_also_pythons_own_errors():
    with pytest.raises(ValueError, match="kernel_size"):
        vkops.max_pool2d(X, 0)
    with pytest.raises(TypeError, match="kernel_size"):
        vkops.max_pool2d(X, "2")


def test_a_cached_plan_still_checks_its_call():
    out, indices = np.full((1, 1, 4), 7, "float32"), np.array([[[0, 3]]])
    vkops.max_unpool1d(PAIR, indices, 2, out=out.copy())
    for bad in (indices + 1, vkops.tensor(indices + 1)):
        with pytest.raises(vkops.ArgumentError, match="indices holds 4"):
            vkops.max_unpool1d(PAIR, bad, 2, out=out)
    with pytest.raises(vkops.ArgumentTypeError):
        vkops.max_unpool1d(PAIR, indices, 2.0, out=out)
    assert (out == 7).all()


def test_tensors_that_do_not_go_together(fresh):
    here, there = (vkops.tensor(X, device=fresh()) for _ in range(2))
    with pytest.raises(vkops.ArgumentError, match="two devices"):
        vkops.max_pool2d(here, 2, out=there)
    with pytest.raises(vkops.ArgumentError, match="also another argument"):
        vkops.max_pool2d(here, 1, out=here)
    with pytest.raises(vkops.ArgumentTypeError, match="out has type uint8"):
        vkops.max_pool2d(here, 2, out=vkops.tensor(X.astype("uint8"), device=here.device))
    with pytest.raises(vkops.OutOfMemoryError, match="MiB more is needed"):
        vkops.interpolate(here, scale_factor=1e5)
    np.testing.assert_array_equal(there, X)


def test_a_closed_device(fresh):
    with fresh() as device:
        t, result = vkops.tensor(X), vkops.max_pool2d(X, 2)
        device.close()
        device.close()
        for use in (
            t.numpy,
            device.synchronize,
            lambda: vkops.max_pool2d(X, 2),
            lambda: t.to("packed"),
        ):
            with pytest.raises(vkops.DeviceError, match="closed"):
                use()
    np.testing.assert_array_equal(result, X[..., 1::2, 1::2])


def test_no_driver_says_what_to_install(runtime, tmp_path):
    nothing = {
        "VK_ICD_FILENAMES": str(tmp_path / "none.json"),
        "VK_DRIVER_FILES": str(tmp_path / "none.json"),
    }
    done = python("-m", "vkops", "info", "--runtime", runtime, **nothing)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "mesa-vulkan-drivers" in done.stderr


def test_no_loader_says_what_to_install(tmp_path):
    (tmp_path / "vulkan.py").write_text("raise OSError('Cannot find Vulkan SDK version.')")
    done = python("-m", "vkops", "info", cwd=tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "no Vulkan loader" in done.stderr
