"""Labels are never blended unasked, and an image's own labels go with it."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import zarr
from ome_zarr_models.v05 import Image

from tests.cli.test_pyramid import pyramid
from tests.cli.test_resample import resample
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401
from vkops import cli, io, reference
from vkops.cli import labels
from vkops.io.raster import Raster, Spacing

MASK = np.zeros((8, 12, 10), "uint8")
MASK[1:6, 2:7, 1:8], MASK[3:8, 5:11, 3:6] = 1, 5
BOTH = "give --labels if they are, or --no-labels if they are intensities"


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
@pytest.mark.slow
def test_a_mask_stops_until_a_flag_says_what_it_is(dtype, capsys):
    nibabel.Nifti1Image(MASK.astype(dtype), np.eye(4)).to_filename("x.nii")
    np.save("x.npy", MASK.astype(dtype))
    assert resample("x.nii -o y.nii --spacing 0.7") == 1
    assert cli.main(["pyramid", "x.npy", "-o", "y.zarr"]) == 1
    assert capsys.readouterr().err.count(BOTH) == 2
    for flag, blends in ("--labels", False), ("--no-labels", True), ("--order 1", True):
        assert resample(f"x.nii -o y.nii --spacing 0.7 --overwrite {flag}") == 0
        assert (len(np.unique(nibabel.load("y.nii").dataobj)) > 3) == blends
    half = pyramid("x.npy --levels 2 --labels")[0][1]
    np.testing.assert_array_equal(half, reference.mode_pool3d(MASK, 2).astype(dtype), strict=True)


def test_what_looks_like_labels(rng):
    ct = rng.normal(40, 20, (20, 40, 40)).astype("int16")
    ct[:, :14], ct[:, 30:] = -2048, -1000
    lesion = np.zeros((40, 256, 256), "uint8")
    lesion[3, 100:104, 100:104] = 1
    found = [
        labels.looks_like_labels(Raster(x, "ZYX"))
        for x in (MASK, MASK > 0, 1 - lesion, lesion, ct, MASK * 0, MASK / 3)
    ]
    assert found == [True] * 4 + [False] * 3


@pytest.fixture
def labelled(rng):
    spacing = {axis: Spacing(1, "micrometer") for axis in "ZYX"}
    colours = {"colors": [{"label-value": 5, "rgba": [255, 0, 0, 255]}]}
    masks = {"cells": Raster(MASK.astype("uint32"), "ZYX", spacing, labels=colours)}
    x = rng.integers(0, 999, (2, *MASK.shape), "uint16")
    io.write(Raster(x, "CZYX", spacing, masks=masks), Path("x.zarr"))
    return colours


@pytest.mark.parametrize(
    ("words", "level"),
    [("run avg_pool3d --kernel-size 2", 0), ("resample --spacing 2", 0), ("pyramid --levels 2", 1)],
)
@pytest.mark.slow
def test_an_images_labels_are_carried_as_labels(words, level, labelled, capsys):
    for _ in range(2):
        assert cli.main([*words.split(), "x.zarr", "-o", "y.zarr", "--overwrite"]) == 0
    assert "dropped" not in capsys.readouterr().err
    group = zarr.open_group("y.zarr", mode="r")
    assert Image.from_zarr(group).labels.attributes.ome.labels == ["cells"]
    wanted = reference.mode_pool3d(MASK.astype("uint32"), 2)
    np.testing.assert_array_equal(group[f"labels/cells/{level}"][...], wanted, strict=True)
    mask = io.read(Path("y.zarr")).masks["cells"]
    assert (mask.labels, (mask, *mask.coarser)[level].spacing["X"]) == (
        labelled,
        (2, "micrometer", 0.5),
    )


def test_labels_on_a_grid_of_their_own():
    small = Raster(MASK, "ZYX", {axis: Spacing(2, None, 0.5) for axis in "ZYX"}, labels={})
    x = np.zeros((16, 24, 20), "uint8")
    io.write(Raster(x, "ZYX", {"X": Spacing()}, masks={"a": small}), Path("x.zarr"))
    assert run("max_pool3d --kernel-size 2 x.zarr -o y.zarr") == 0
    np.testing.assert_array_equal(zarr.open("y.zarr/labels/a/0"), MASK)


def test_labels_are_named_where_they_are_lost_and_never_destroyed(labelled, capsys):
    assert run("max_pool3d --kernel-size 2 x.zarr -o y.tif") == 0
    assert "dropped its labels cells" in capsys.readouterr().err
    assert run("max_pool3d --kernel-size 2 y.tif -o x.zarr --overwrite") == 1
    assert "also holds labels/cells" in capsys.readouterr().err
