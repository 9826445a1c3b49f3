"""Results in pooled pages are ordinary arrays that the device writes into."""

import gc

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, open_device
from tests.processes import script
from vkops import reference
from vkops.engine import host_copies

X = np.random.default_rng(0).standard_normal((1, 4, 64, 80), "float32")
WANTED = reference.upsample_nearest2d(X, scale_factors=2)


def enlarged(x=X):
    return vkops.upsample_nearest2d(x, scale_factors=2)


@pytest.mark.parametrize("kind", ["discrete", "integrated", "software"])
def test_the_host_copies_no_result(kind, monkeypatch):
    sizes, copy = [], host_copies.copy
    monkeypatch.setattr(host_copies, "copy", lambda p, n: (sizes.append(n), copy(p, n)))
    with open_device(DRIVERS[-1], "vulkan", kind=kind):
        for given in X, torch.from_numpy(X):
            np.testing.assert_array_equal(enlarged(given), WANTED)
    assert X.nbytes in sizes
    assert WANTED.nbytes not in sizes


def test_pages_come_back_when_the_last_view_dies(fresh):
    with fresh(DRIVERS[-1]) as device:
        first = enlarged()
        address, corner, held = first.ctypes.data, first[0, 0, :2], device.memory().in_use
        del first
        assert enlarged(-X).ctypes.data != address
        np.testing.assert_array_equal(corner, WANTED[0, 0, :2])
        del corner
        assert device.memory().in_use <= held - WANTED.nbytes
        assert enlarged().ctypes.data == address
        device.empty_cache()
        assert device.memory()[:2] == (0, 0)


def test_a_thousand_results_stay_right_past_the_cap_and_after_the_device_closes(fresh):
    with fresh(DRIVERS[-1], result_bytes=8 << 20) as device:
        kept = [enlarged(np.full_like(X, n)) for n in range(1000)]
        assert 4 << 20 < device.memory().in_use <= 8 << 20
    device.close()
    gc.collect()
    for n, result in enumerate(kept):
        assert result.flags.writeable
        assert result.min() == result.max() == n


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["discrete", "integrated", "software"])
def test_a_forked_child_has_its_own_copy_and_the_parent_stays_right(kind):
    script(
        f"""
        import os, numpy as np, vkops
        x = np.ones((1, 4, 64, 80), "float32")
        with vkops.Device({DRIVERS[-1]!r}, runtime="vulkan", limits={{"kind": {kind!r}}}):
            kept, dropped = (vkops.upsample_nearest2d(x, scale_factors=2) for _ in range(2))
            wait, go = os.pipe()
            if not (child := os.fork()):
                kept[...] = 7
                os.read(wait, 1)
                os._exit(int((dropped != 1).any()))
            del dropped
            later = vkops.upsample_nearest2d(3 * x, scale_factors=2)
            os.write(go, b"!")
            assert os.waitpid(child, 0)[1] == 0
            assert (kept == 1).all() and (later == 3).all()
        """
    )
