"""No-data, NaN and a place on Earth, in every command."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import scipy.ndimage
import tifffile
import zarr

from tests.cli.test_pyramid import pyramid
from tests.cli.test_resample import resample, scipys
from tests.cli.test_run import in_a_new_folder, run  # noqa: F401
from vkops import io, reference

SCALE, TIES, MATRIX, KEYS, NODATA = 33550, 33922, 34264, 34735, 42113
NORTH_UP = {SCALE: (30, 20, 0), TIES: (2, 1, 0, 500060, 3999980, 0)}
TURNED = {MATRIX: (24, 12, 0, 500000, 18, -16, 0, 4000000, *[0] * 7, 1)}


def geotiff(x, tags=NORTH_UP, nodata=None, raster_type=1):
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)
    extra = [(code, "d", len(values), values) for code, values in tags.items()]
    extra += [(KEYS, "H", len(keys), keys)] + [(NODATA, "s", 0, nodata)] * bool(nodata)
    bands = {"photometric": "minisblack", "planarconfig": "separate"} if x.ndim > 2 else {}
    tifffile.imwrite("x.tif", x, extratags=extra, metadata=None, **bands)
    return keys


def tags_of(name):
    with tifffile.TiffFile(name) as file:
        return {tag.code: tag.value for tag in file.pages[0].tags}


def ground(tags, shape, raster_type):
    """Return each pixel's easting and northing, by GeoTIFF's own formulas."""
    row, column = np.indices(shape) + (0.5 if raster_type == 1 else 0.0)
    if MATRIX in tags:
        return np.tensordot(
            np.reshape(tags[MATRIX], (4, 4))[:2, [0, 1, 3]], [column, row, row**0], 1
        )
    (across, down, _), (i, j, _, east, north, _) = tags[SCALE], tags[TIES]
    return np.array([east + (column - i) * across, north - (row - j) * down])


@pytest.mark.parametrize("raster_type", [1, 2])
@pytest.mark.parametrize("tags", [NORTH_UP, TURNED], ids=["north-up", "turned"])
@pytest.mark.parametrize(
    "command",
    [
        lambda: run("avg_pool2d --kernel-size 3 --stride 2 --padding 1:0 0:1 x.tif -o y.tif"),
        lambda: resample("x.tif -o y.tif --spacing 40 45 --order 1"),
    ],
    ids=["run", "resample"],
)
def test_a_geotiff_keeps_its_place(command, tags, raster_type, capsys):
    """The bands hold each pixel's own coordinates."""
    keys = geotiff(ground(tags, (12, 18), raster_type), tags, raster_type=raster_type)
    assert command() == 0
    found, new = np.moveaxis(tifffile.imread("y.tif"), 2, 0), tags_of("y.tif")
    wanted = ground(new, found.shape[1:], raster_type)
    np.testing.assert_allclose(found[:, 1:-1, 1:-1], wanted[:, 1:-1, 1:-1], rtol=1e-12)
    assert (new[KEYS], "dropped" in capsys.readouterr().err) == (keys, False)


def test_a_crop_moves_the_corner_and_control_points_follow():
    geotiff(np.zeros((8, 16), "uint8"))
    assert run("resize --short-side 4 --size 4 x.tif -o y.tif") == 0
    assert ground(tags_of("y.tif"), (4, 4), 1)[:, 0, 0].tolist() == [500150, 3999980]
    geotiff(np.zeros((8, 16), "uint8"), {TIES: (0, 0, 0, 5, 6, 0, 16, 4, 0, 7, 8, 0)})
    assert run("max_pool2d --kernel-size 2 x.tif -o z.tif") == 0
    assert np.ravel(tags_of("z.tif")[TIES]).tolist() == [0, 0, 0, 5, 6, 0, 8, 2, 0, 7, 8, 0]


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("int16", "-32768"), ("int32", "-2147483648"), ("float32", "-3.40282e+38"), ("f8", "nan")],
)
@pytest.mark.slow
def test_terrain_beside_no_data_keeps_its_height(dtype, nodata):
    x = np.full((8, 12), 300, dtype)
    x[:, :5] = empty = np.array(float(nodata)).astype(dtype)
    geotiff(x, nodata=nodata)
    assert run("avg_pool2d --kernel-size 2 x.tif -o a.tif") == 0
    assert run("interpolate --scale-factor 0.5 --mode bilinear x.tif -o b.tif") == 0
    assert resample("x.tif -o c.tif --spacing 40 60") == 0
    wanted = np.array([[empty] * 2 + [300] * 4] * 4, dtype)
    for name in "a.tif", "b.tif", "c.tif":
        np.testing.assert_array_equal(tifffile.imread(name), wanted, strict=True)
        np.testing.assert_equal(np.array(float(tags_of(name)[NODATA])).astype(dtype), empty)
    half = pyramid("x.tif --levels 2" + " --float32" * (dtype == "int32"))[0][1]
    np.testing.assert_array_equal(half, wanted)
    np.testing.assert_equal(io.read(Path("out.zarr")).nodata, empty)


@pytest.mark.parametrize(
    "words",
    [
        "interpolate --mode bicubic --size 4",
        "lp_pool2d --norm-type 2 --kernel-size 2",
        "resize --size 4",
    ],
)
def test_what_cannot_leave_out_no_data_takes_only_a_file_without_any(words, capsys):
    geotiff(x := np.full((8, 8), 30, "uint8"), nodata="0")
    assert run(words, "x.tif", "-o", "y.tif") == 0
    x[0, 0] = 0
    geotiff(x, nodata="0")
    assert run(words, "x.tif", "-o", "z.tif") == 1
    assert "data" in capsys.readouterr().err


def test_a_mean_is_not_taken_for_no_data():
    geotiff(np.int32([[-1, 1], [1, 0]]), nodata="0")
    assert run("avg_pool2d --kernel-size 2 x.tif -o y.tif") == 0
    assert tifffile.imread("y.tif").item() == 1


def test_the_flag_gives_or_overrides_no_data(capsys):
    np.save("x.npy", np.float32([[1, np.nan], [3, -3e38]]))
    assert run("max_pool2d --kernel-size 2 --nodata nan x.npy -o a.npy") == 0
    assert run("avg_pool2d --kernel-size 2 1 --nodata -3e38 x.npy -o b.npy") == 0
    np.testing.assert_array_equal([*np.load("a.npy")[0], *np.load("b.npy")[0]], [3, 2, np.nan])
    geotiff(np.uint8([[0, 8], [8, 8]]), nodata="0")
    assert run("avg_pool2d --kernel-size 2 --nodata none x.tif -o y.tif") == 0
    assert (tifffile.imread("y.tif").item(), NODATA in tags_of("y.tif")) == (6, False)
    assert run("avg_pool2d --kernel-size 2 --nodata -1 x.tif -o z.tif") == 1
    assert "no cell of uint8 can hold --nodata -1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "padding"),
    [
        ("same", "same"),
        ("0:1 1:2", ((0, 1), (1, 2))),
        ("2:0", ((2, 0),) * 2),
        ("1 0:2", (1, (0, 2))),
    ],
)
def test_padding(words, padding, rng):
    np.save("x.npy", x := rng.random((6, 7), "float32"))
    assert run(f"max_pool2d --kernel-size 3 --stride 2 --padding {words} x.npy -o y.npy") == 0
    np.testing.assert_array_equal(np.load("y.npy"), reference.max_pool2d(x, 3, 2, padding))


@pytest.mark.parametrize("order", [1, 3])
def test_a_map_keeps_its_finite_region(order, rng):
    x = rng.random((40, 6, 5), "float32")
    x[:4], x[4, :3] = np.nan, np.nan
    nibabel.Nifti1Image(x, np.eye(4)).to_filename("x.nii")
    assert resample(f"x.nii -o y.nii --spacing 0.5 --order {order}") == 0
    found, holds = nibabel.load("y.nii").get_fdata(), ~np.isnan(x)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(scipys(x, found.shape, 0)))
    sums, weights = (scipys(y, found.shape, 1) for y in (np.nan_to_num(x), holds))
    is_near = ~np.isnan(found) & (np.arange(80) < 14)[:, None, None]
    np.testing.assert_allclose(found[is_near], sums[is_near] / weights[is_near], atol=1e-5)
    far = scipys(np.nan_to_num(x), found.shape, order)
    np.testing.assert_allclose(found[40:], far[40:], atol=1e-5)


@pytest.mark.parametrize(
    "words", ["--like r.nii", "--spacing 2 --anti-alias", "--like r.nii --anti-alias"]
)
def test_every_way_to_resample_keeps_the_finite_region(words):
    x = np.full((12, 12, 12), np.nan, "float32")
    x[3:9, 3:9, 3:9] = 2.5
    nibabel.Nifti1Image(x, np.eye(4)).to_filename("x.nii")
    nibabel.Nifti1Image(x[::2, ::2, ::2], np.diag([2, 2, 2, 1])).to_filename("r.nii")
    assert resample(f"x.nii -o y.nii {words}") == 0
    wanted = (
        x[::2, ::2, ::2]
        if "like" in words
        else scipy.ndimage.zoom(x, 0.5, None, 0, "nearest", grid_mode=True)
    )
    np.testing.assert_allclose(nibabel.load("y.nii").dataobj, wanted, 1e-6)


def test_a_pyramid_does_not_spread_nan():
    np.save("x.npy", np.float32([[np.nan, np.nan, np.nan, 2], [np.nan, np.nan, 4, np.nan]]))
    pyramid("x.npy --levels 2")
    np.testing.assert_array_equal(zarr.open("out.zarr/1"), [[np.nan, 3]])
