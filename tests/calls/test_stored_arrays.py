"""Arrays that lie in files: their true types, and outputs that would overwrite them."""

import mmap

import dask.array as da
import h5py
import nibabel
import numpy as np
import pytest
import zarr

import vkops

pytestmark = [pytest.mark.usefixtures("quick_device"), pytest.mark.filterwarnings("ignore")]


class Packed:
    """As a netCDF variable with a scale factor, it names the type that it stores."""

    shape, dtype, ndim = (1, 4, 4), np.dtype("int16"), 3

    def __getitem__(self, key):
        return np.ma.masked_array(np.full(self.shape, 0.75, "float32")[key])


def test_a_lazy_array_is_read_in_the_type_of_its_slices(tmp_path):
    image = nibabel.Nifti1Image(np.full((4, 4, 4), 24, "uint16"), np.eye(4))
    image.header.set_slope_inter(1, -1024)
    image.to_filename(tmp_path / "ct.nii")
    proxy = nibabel.load(tmp_path / "ct.nii").dataobj
    np.testing.assert_allclose(vkops.ndimage.zoom(proxy, 2), -1000, rtol=1e-6)
    np.testing.assert_allclose(vkops.dask.zoom(proxy, 2).compute(), -1000, rtol=1e-6)
    for pool in vkops.avg_pool2d, vkops.reference.max_pool2d, vkops.compile(vkops.max_pool2d):
        assert pool(Packed(), 4).item() == 0.75


def test_chunks_of_another_type_than_their_array_are_refused():
    lazy = da.ones((1, 4, 4), dtype="float32", chunks=2).map_blocks(np.asarray, dtype="int16")
    for pool in vkops.max_pool2d, vkops.dask.max_pool2d:
        with pytest.raises(vkops.ArgumentTypeError, match="float32, though the array says int16"):
            np.asarray(pool(lazy, 2))


def test_two_maps_of_one_file_are_refused_where_they_overlap(tmp_path):
    path, link = tmp_path / "x.raw", tmp_path / "link.raw"
    np.arange(2 * 64 * 64, dtype="float32").tofile(path)
    link.hardlink_to(path)
    x = np.memmap(path, "float32", "r", shape=(2, 64, 64))
    with path.open("r+b") as file:
        bare = np.frombuffer(mmap.mmap(file.fileno(), 0), "float32").reshape(x.shape)
    second = np.memmap(link, "float32", "r+", offset=x[0].nbytes, shape=(1, 64, 64))
    for out in second, bare[1:]:
        with pytest.raises(vkops.ArgumentError, match="out overlaps another argument"):
            vkops.max_pool2d(x[1:], 3, 1, 1, out=out)
    vkops.max_pool2d(x[:1], 1, out=second)
    np.testing.assert_array_equal(x[1], x[0])


def test_two_handles_of_one_stored_array_are_refused(tmp_path):
    zarr.create_array(store := tmp_path / "x.zarr", data=np.ones((1, 8, 8), "float32"))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = np.ones((1, 8, 8), "float32")
        for x, out in (
            (zarr.open(store, mode="r"), zarr.open(store)),
            (da.from_zarr(str(store)), zarr.open(store)),
            (file["x"], file["x"]),
        ):
            with pytest.raises(vkops.ArgumentError, match="out overlaps another argument"):
                vkops.max_pool2d(x, 3, 1, 1, out=out)
