"""Zarr, HDF5 and anything else with a shape, a type and slicing."""

from collections import Counter

import h5py
import numpy as np
import pytest
import zarr

import vkops
from tests.conftest import DRIVERS, shared_device
from tests.processes import peak_bytes

OPTIONS = {"scale_factor": (0.7, 0.5, 1.3), "mode": "trilinear", "antialias": True}


class Watched:
    """Counts the uses of each chunk, and insists on whole ones."""

    def __init__(self, array, chunks):
        self.array, self.chunks, self.uses = array, chunks, Counter()
        self.shape, self.dtype = array.shape, array.dtype

    def _note(self, key):
        for part, chunk, size in zip(key, self.chunks, self.shape, strict=True):
            assert part.start % chunk == 0
            assert part.stop % chunk == 0 or part.stop == size
        self.uses[tuple(part.start for part in key)] += 1

    def __getitem__(self, key):
        self._note(key)
        return self.array[key]

    def __setitem__(self, key, values):
        self._note(key)
        self.array[key] = values


@pytest.fixture
def volume(rng):
    return rng.integers(0, 65536, (1, 1, 100, 210, 190), "uint16")


def test_parts_are_whole_chunks_and_each_is_used_once(volume):
    wanted = vkops.interpolate(volume, **OPTIONS)
    x, out = (
        Watched(volume, (1, 1, 30, 64, 50)),
        Watched(np.zeros_like(wanted), (1, 1, 16, 40, 100)),
    )
    with shared_device(DRIVERS[-1], "vulkan", stream_bytes=8 << 20):
        assert vkops.interpolate(x, **OPTIONS, out=out) is out
    np.testing.assert_array_equal(out.array, wanted)
    for watched in (x, out):
        assert set(watched.uses.values()) == {1}
        assert len(watched.uses) > 3


@pytest.mark.parametrize("stream_bytes", [4 << 20, 256 << 20])
@pytest.mark.slow
def test_zarr_and_hdf5(runtime, volume, stream_bytes, tmp_path):
    wanted = vkops.max_pool3d(volume, 3, 2, return_indices=True)
    stored = zarr.create_array(
        tmp_path / "x.zarr", data=volume.astype(">u2"), chunks=(1, 1, 32, 64, 64)
    )
    with (
        h5py.File(tmp_path / "y.h5", "w") as file,
        shared_device(DRIVERS[-1], runtime, stream_bytes=stream_bytes),
    ):
        outs = [
            file.create_dataset(str(n), y.shape, y.dtype, chunks=n > 0 or None)
            for n, y in enumerate(wanted)
        ]
        vkops.max_pool3d(stored, 3, 2, return_indices=True, out=outs)
        np.testing.assert_equal([out[...] for out in outs], list(wanted))
        np.testing.assert_array_equal(
            vkops.compile(lambda x: vkops.max_pool3d(x, 3, 2))(stored), wanted[0]
        )
        with pytest.raises(vkops.Error, match="out is also another argument"):
            vkops.max_pool3d(stored, 1, out=stored)


@pytest.mark.slow
def test_host_memory_does_not_grow_with_the_volume(tmp_path):
    code = """
        import numpy as np, vkops, zarr
        shape, chunks = (1, 1, {depth}, 512, 512), (1, 1, 32, 128, 128)
        options = dict(dtype="uint16", chunks=chunks, overwrite=True)
        x = zarr.create_array("x", shape=shape, fill_value=7, **options)
        y = zarr.create_array("y", shape=vkops.meta.avg_pool3d(x, 2), **options)
        with vkops.Device("llvmpipe", limits=dict(stream_bytes=16 << 20)):
            vkops.avg_pool3d(x, 2, out=y)
        assert (y[0, 0, -1] == 7).all()
    """
    least, small, large = (peak_bytes(code.format(depth=n), cwd=tmp_path) for n in (2, 96, 960))
    assert max(small, large) - least < 4 * (16 << 20)
