"""What is read can be written back, or the writer names what its format cannot hold."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import vkops
from tests.cli.test_run import in_a_new_folder  # noqa: F401
from vkops import io
from vkops.io import arrays, look
from vkops.io.raster import Channel, Raster, Spacing

X = np.random.default_rng(0).integers(0, 200, (2, 3, 5, 7), "uint16")
STACK = Raster(
    X,
    "CZYX",
    {axis: Spacing(0.5 + n, "micrometer", n) for n, axis in enumerate("ZYX")},
    channels=(Channel("DAPI", "0000FF"), Channel("GFP", "00FF00")),
    nodata=199,
)


@pytest.mark.parametrize("name", ["x.tif", "x.zarr"])
def test_a_stack_keeps_its_meaning(name):
    assert io.write(STACK, Path(name)) == []
    found = io.read(Path(name))
    np.testing.assert_array_equal(found.values[...], X, strict=True)
    assert (found.axes, found.channels, found.nodata) == ("CZYX", STACK.channels, 199)
    assert {axis: found.spacing[axis] for axis in "ZYX"} == STACK.spacing


def test_a_bare_array_names_all_that_it_loses():
    assert io.write(STACK, Path("x.npy")) == [
        "its voxels' size",
        "its channels' names",
        "its channels' colours",
        "its no-data value, 199",
    ]
    np.testing.assert_array_equal(np.load("x.npy"), X, strict=True)


def test_a_pyramid_keeps_its_levels_and_its_labels():
    half = Raster(X[..., ::2], "CZYX", {"X": Spacing(2)})
    mask = Raster(X[0] // 100, "ZYX", labels={})
    full = Raster(X, "CZYX", {"X": Spacing()}, coarser=(half,), masks={"cells": mask})
    assert io.write(full, Path("x.zarr")) == io.write(io.read(Path("x.zarr")), Path("y.zarr")) == []
    found = io.read(Path("y.zarr"))
    np.testing.assert_array_equal(found.coarser[0].values, half.values)
    np.testing.assert_array_equal(found.masks["cells"].values, mask.values)
    assert io.write(found, Path("y.tif")) == ["its labels cells", "its coarser levels"]


@pytest.mark.parametrize("name", ["y.nii", "y.nii.gz", "y.nii.bz2", "y.hdr", "y.img.gz"])
def test_a_scan_in_each_container(name):
    image = nibabel.Nifti1Image(X, np.diag([-1, 2, 3, 1]))
    image.header.set_slope_inter(2, -5)
    image.to_filename("x.nii.gz")
    assert io.write(io.read(Path("x.nii.gz")), Path(name)) == []
    np.testing.assert_array_equal(nibabel.load(name).get_fdata(), X * 2.0 - 5)
    np.testing.assert_array_equal(nibabel.load(name).affine, image.affine)


XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a tiff:Orientation="%d" b="Caf\xc3\xa9"/></x:xmpmeta>'


@pytest.mark.parametrize("name", ["y.jpg", "y.png", "y.webp", "y.tif"])
def test_xmp_is_kept_and_its_turn_is_made_once(name):
    Image.new("RGB", (8, 4)).save("x.jpg", xmp=XMP % 6)
    assert io.write(io.read(Path("x.jpg")), Path(name)) == []
    assert io.write(io.read(Path(name)), Path("z.jpg")) == []
    for image in map(Image.open, (name, "z.jpg")):
        assert (image.size, image.info["xmp"]) == ((4, 8), XMP % 1)


def test_a_jpegs_comment_is_kept_or_named():
    Image.new("L", (8, 4)).save("x.jpg", comment="Harbour", xmp=XMP % 1)
    picture = io.read(Path("x.jpg"))
    assert io.write(picture, Path("y.jpg")) == []
    assert Image.open("y.jpg").info["comment"] == b"Harbour"
    assert io.write(picture, Path("y.bmp")) == ["its XMP", "its JPEG comments and captions"]


def test_imagejs_channels_keep_their_colours():
    tables = [np.outer(tint, range(256)).astype("uint8") for tint in ([1, 0, 1], [0, 1, 0])]
    metadata = {"axes": "ZCYX", "LUTs": tables}
    tifffile.imwrite("x.tif", X.swapaxes(0, 1), imagej=True, metadata=metadata)
    assert io.write(io.read(Path("x.tif")), Path("y.zarr")) == []
    assert [x["color"] for x in io.read(Path("y.zarr")).omero["channels"]] == ["FF00FF", "00FF00"]


def test_a_large_scratch_array_has_no_name(monkeypatch):
    monkeypatch.setattr(arrays, "_SCRATCH_IN_MEMORY", 0)
    held = arrays.scratch(X.shape, X.dtype, Path("new/y.nii"))
    held[...] = X
    np.testing.assert_array_equal(held[1:], X[1:])
    assert not [*Path().iterdir()]


def test_a_tiffs_mask_page_is_ignored_unless_it_hides_cells(tmp_path):
    values, mask = np.arange(64, dtype="uint8").reshape(8, 8), np.ones((8, 8), bool)

    def saved():
        with tifffile.TiffWriter(tmp_path / "x.tif") as file:
            file.write(values, metadata=None)
            file.write(mask, photometric="mask", subfiletype=4, metadata=None)
        return tmp_path / "x.tif"

    np.testing.assert_array_equal(io.read(saved()).values, values)
    mask[0, 0] = False
    with pytest.raises(vkops.Error, match="mask page"):
        io.read(saved())


def test_an_xmp_turn_that_was_not_made_stays_in_the_file():
    """Pillow 11.0 finds no orientation in a JPEG's XMP."""
    pixels, tags = look.upright(np.zeros((4, 8, 3)), look.Tags(xmp=XMP % 6), None)
    assert (pixels.shape, tags.xmp) == ((4, 8, 3), XMP % 6)
