"""`vkops.ndimage`, against SciPy."""

import itertools
import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
import skimage.transform
import torch
import zarr

import vkops
from tests.conftest import DRIVERS, launched, shared_device
from vkops import ndimage, reference

pytestmark = pytest.mark.filterwarnings("ignore:It is recommended")  # SciPy's, of grid_mode.
MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect"]
METHODS = [{"order": order, "mode": mode} for order in (0, 1, 3) for mode in MODES]
SMALL_LIMITS = {"binding_bytes": 1 << 19, "stream_bytes": 1 << 21}


def check(name, x, *arguments, namespaces=(ndimage,), **options):
    wanted = getattr(scipy.ndimage, name)(x, *arguments, **options)
    for namespace in namespaces:
        found = getattr(namespace, name)(x, *arguments, **options)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        gap = {"float64": 1e-12 * abs(x * 1.0).max(), "float32": 2e-5}.get(wanted.dtype.name, 1)
        gap = 0 if options.get("order") == 0 else gap
        np.testing.assert_allclose(
            found * 1.0, wanted * 1.0, 0, gap, err_msg=f"{arguments} {options}"
        )


def turned(degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_the_reference_on_random_calls(method, rng):
    least = 5 if method == {"order": 3, "mode": "reflect"} else 1  # SciPy is inexact below that.
    for turn in range(30):
        rank = turn % 3 + 1
        x = rng.standard_normal(rng.integers(least, (40, 20, 9)[rank - 1], rank), "float32")
        options = method | {"cval": 0.7, "prefilter": turn % 5 > 0}
        options["namespaces"] = [reference.ndimage]
        check("zoom", x, rng.uniform(0.3, 3, rank), grid_mode=bool(turn % 2), **options)
        matrix = rng.integers(-15, 15, (rank, rank)[turn % 4 == 0 :]) / 10 + 0.0
        matrix += (matrix == 0) * (matrix.ndim == 1)
        check("affine_transform", x, matrix, rng.integers(-60, 60, rank) / 2, **options)
        check("shift", x, rng.integers(-60, 60, rank) / 4, **options)
        check("map_coordinates", x, rng.integers(-90, 150, (rank, 5, 6)) / 4, **options)
        if rank > 1:
            axes, angle = rng.permutation(rank)[:2].tolist(), 15 * rng.integers(-30, 30)
            check("rotate", x, angle, axes, bool(turn % 2), **options)


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_on_a_device(driver_device, method, rng):
    x, options = rng.standard_normal((9, 33, 41), "float32"), method | {"cval": -1.5}
    for grid_mode in False, True:
        check("zoom", x, (3, 0.7, 1.1), grid_mode=grid_mode, **options)
    check("affine_transform", x, rng.integers(-15, 15, (3, 3)) / 10, (2.5, -40, 7.1), **options)
    check("map_coordinates", x, rng.integers(-90, 200, (3, 7, 50)) / 4, **options)
    check("rotate", x, 30, [(0, 1), (2, 0), (1, 2)][METHODS.index(method) % 3], **options)


@pytest.mark.parametrize("mode", MODES)
def test_the_last_bit_of_a_position_decides_as_in_scipy(quick_device, mode):
    x = np.arange(23 * 23).reshape(23, 23)
    for degrees, centre in itertools.product((30, 45, 60, 90, 180, 270), (0, 11, 11.5)):
        offset = centre - turned(degrees) @ (centre, centre)
        check("affine_transform", x, turned(degrees), offset, order=0, mode=mode, cval=-1)
    check("affine_transform", x, [0.5, -1.5], (-70, 70), (400, 99), order=0, mode=mode)
    for size in range(2, 120, 5):
        check("zoom", x[0], size / 23, order=0, mode=mode, cval=-1)


def test_known_values(quick_device):
    spike = np.float32([0, 0, 10, 0, 0])
    found = ndimage.zoom(spike, 2), ndimage.zoom(spike, 2, mode="nearest", grid_mode=True)
    wanted = [0, -0.823, -0.6584, 3.7037, 9.0261], [0.3299, -0.6797, -1.2314, 2.6929, 8.8143]
    np.testing.assert_allclose(np.array(found)[:, :5], wanted, atol=1e-4)
    assert ndimage.zoom(np.int16([0, 1, -1, -2]), 7 / 4, order=1).tolist() == [
        0,
        1,
        1,
        0,
        -1,
        -2,
        -2,
    ]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64"])
def test_integers_round_and_saturate(quick_device, dtype, rng):
    most = min(np.iinfo(dtype).max, 2**18)
    x = rng.choice([max(np.iinfo(dtype).min, -most), most], (20, 30)).astype(dtype)
    check("zoom", x, 1.7)
    check("zoom", x, 0.6, mode="grid-constant", cval=200.5, grid_mode=True)
    check("zoom", x % 2, 2, "float32", order=1)
    check("affine_transform", x, turned(20), order=0, cval=-2.5)


@pytest.mark.parametrize("method", METHODS[5:], ids=str)
def test_float64_is_scipys(driver_device, method, rng):
    northings = 5.4e6 + 100 * rng.standard_normal((30, 34))
    check("zoom", northings, (1.7, 0.6), grid_mode=True, **method)
    check("affine_transform", northings, turned(20), (-9, 3), **method)
    check("zoom", northings[:, :13], 1.5, namespaces=(ndimage, reference.ndimage), **method)


def test_float64_sums_are_float64(quick_device):
    found = ndimage.zoom([4.5e6, 4.5e6 + 0.2], 1.5, order=1)
    np.testing.assert_allclose(found - 4.5e6, [0, 0.1, 0.2], atol=1e-8)
    check("zoom", np.int32([5_400_001, 5_400_004, 5_400_002]), 3, "float64")
    check("zoom", np.float32([5_400_001, 5_400_004, 5_400_002]), 3, "float64")


@pytest.mark.parametrize("mode", MODES)
def test_a_patch_is_cut_from_a_large_array_at_any_edge(quick_device, mode, rng):
    x = rng.standard_normal((300, 400), "float32")
    for turn in range(60):
        offset = rng.choice([-30, -3.5, 0, 150.5, 290, 395, 420], 2)
        matrix = turned(rng.choice([0, 30, 90, 200])) * rng.choice([0.5, 1, 2])
        options = {"order": (0, 1, 3)[turn % 3], "mode": mode, "cval": 2}
        check("affine_transform", x, matrix, offset, (9, 12), **options)


def test_a_patch_reads_only_its_part_and_a_new_matrix_replays_its_plan(quick_device, rng):
    volume, read = rng.integers(-999, 999, (200, 100, 100), "int16"), []

    class Stored:
        shape, dtype = volume.shape, volume.dtype

        def __getitem__(self, box):
            read.append(volume[box].size)
            return volume[box]

    with launched(quick_device) as launches:
        for _ in range(5):
            arguments = np.eye(3) + rng.normal(0, 0.1, (3, 3)), rng.uniform(0, 80, 3), (16,) * 3
            check("affine_transform", volume, *arguments, order=1)
            found = ndimage.affine_transform(Stored(), *arguments, order=1)
            assert (found == ndimage.affine_transform(volume, *arguments, order=1)).all()
    assert len(launches) == 1
    assert max(read) == 32**3


def test_a_thumbnail_is_one_dispatch_in_any_type(quick_device):
    for dtype in "int16", "int64", "float64":
        with launched(quick_device) as launches:
            check("zoom", np.arange(40**3).astype(dtype).reshape(40, 40, 40), 0.1, order=0)
        assert len(launches) == 1


@pytest.mark.parametrize("mode", ["constant", "grid-constant", "reflect"])
def test_a_long_signal(quick_device, mode, rng):
    check("zoom", rng.standard_normal(70_000, "float32"), 1.1, mode=mode, grid_mode=True)


def test_coordinates_of_any_type_and_value(device, rng):
    x, points = rng.standard_normal((8, 9), "float32"), rng.uniform(-2, 10, (2, 40))
    for given in points.astype("float32"), points.astype("int16"), points.tolist():
        check("map_coordinates", x, given, order=1)
    wild = np.array([[np.nan, 1, np.inf, -1e300], [1, np.nan, 2, 2]])
    assert ndimage.map_coordinates(x, wild, order=1, cval=7).tolist() == [7] * 4
    found = ndimage.map_coordinates(x, wild, order=0, mode="nearest", cval=7)
    assert found.tolist() == [7, 7, x[-1, 2], x[0, 2]]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_the_gaussian(driver_device, dtype, rng):
    x = (rng.standard_normal((9, 33, 21)) * (999 if dtype == "int16" else 1)).astype(dtype)
    both = {"namespaces": (ndimage, reference.ndimage), "cval": 0.7}
    for mode in MODES[1:]:
        check("gaussian_filter", x, (3, 0, 0.8), mode=mode, **both)
    check(
        "gaussian_filter", x, 1.2, mode=["constant", "mirror"], axes=(-1, 0), radius=(2, 5), **both
    )
    check("gaussian_filter", x.ravel(), 90, truncate=3, **both)


def test_the_gaussian_keeps_flat_integers(quick_device):
    flat = np.broadcast_to(np.arange(256, dtype="uint8")[:, None, None], (256, 9, 9))
    np.testing.assert_array_equal(ndimage.gaussian_filter(flat, (0, 1.5, 2)), flat)


@pytest.mark.parametrize("mode", ["edge", "constant", "reflect", "symmetric"])
@pytest.mark.parametrize("order", [0, 1, 3])
def test_resize_is_scikit_images(quick_device, order, mode, rng):
    x = rng.choice([5.0, 9.0], (14, 30, 7)).astype("float32")
    calls = [(x, (20, 11), {}), (x - 7, (9, 40, 7), {"anti_aliasing": False})]
    calls += [((x * 25).astype("uint8"), (20, 11), {}), (x, (20, 40), {"clip": False})]
    calls.append((x.astype("float64"), (3, 8), {}))
    for given, shape, options in calls:
        wanted = skimage.transform.resize(given, shape, order, mode, preserve_range=True, **options)
        for ops in ndimage, reference.ndimage:
            found = ops.resize(given, shape, order, mode=mode, **options)
            assert (found.dtype, found.shape) == (given.dtype, wanted.shape)
            np.testing.assert_allclose(found, wanted, 0, 0.501 if given.dtype == "uint8" else 2e-5)


def test_resize_clips_to_the_finite_range(device):
    x = np.float32([np.nan, *[0] * 30, *[1] * 30])
    found = ndimage.resize(x, (200,), 3)
    assert (np.nanmin(found), np.nanmax(found)) == (0, 1)


@pytest.mark.slow
def test_the_other_functions_have_no_seams(quick_device, rng):
    x = rng.standard_normal((50, 60, 70), "float32")
    smooth = np.indices((40, 50, 60)) * 1.2 + rng.normal(0, 1, (3, 40, 50, 60))
    scattered, labels = rng.uniform(-20, 90, (3, 9000)).astype("float32"), (x * 2).astype("int8")
    scattered[0, 0], smooth[1, 20, 20, 20] = np.inf, np.nan
    calls = [
        lambda: ndimage.map_coordinates(x, smooth),
        lambda: ndimage.map_coordinates(x, scattered),
        lambda: ndimage.map_coordinates(x, scattered, order=1, mode="mirror"),
        lambda: ndimage.map_coordinates(labels, smooth, labels=True),
        lambda: ndimage.rotate(x, 33),
        lambda: ndimage.shift(x, (70.5, 0, -3), mode="reflect"),
        lambda: ndimage.shift(x, (60, -170, 200), order=1, mode="mirror"),
        lambda: ndimage.affine_transform(x, [2, 2, 2], order=0, mode="reflect"),
        lambda: ndimage.shift(x, (0, 30, -99)),
        lambda: ndimage.gaussian_filter(x, 2, mode="constant"),
        lambda: ndimage.resize(x, (70, 40, 75), 3, mode="constant"),
        lambda: ndimage.resize(x, (70, 9, 50), 3),
    ]
    for number, call in enumerate(calls):
        whole = call()
        with shared_device(DRIVERS[-1], "vulkan", **SMALL_LIMITS):
            np.testing.assert_array_equal(call(), whole, err_msg=str(number))
    found = vkops.dask.gaussian_filter(da.from_array(x, 31), 2)
    np.testing.assert_array_equal(found, ndimage.gaussian_filter(x, 2))
    found = vkops.dask.zoom(da.from_array(labels, 31), 1.3, labels=True)
    np.testing.assert_array_equal(found, ndimage.zoom(labels, 1.3, labels=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda ops, x: ops.rotate(x, 20),
        lambda ops, x: ops.shift(x, (0.5, 0, 1)),
        lambda ops, x: ops.gaussian_filter(x, 1),
        lambda ops, x: ops.resize(x, (5, 9, 7), 3),
        lambda ops, x: ops.map_coordinates(x, np.linspace(0, 4, 30).reshape(3, 2, 5)),
    ],
)
def test_every_interface(quick_device, call, rng):
    x = rng.standard_normal((6, 8, 10), "float32")
    wanted = call(ndimage, x)
    assert call(vkops.meta.ndimage, x.shape) == wanted.shape
    for given in vkops.tensor(x, layout="packed"), torch.from_numpy(x), np.asfortranarray(x):
        found = call(ndimage, given)
        assert type(found) is type(given)
        np.testing.assert_array_equal(np.asarray(found), wanted)
    np.testing.assert_array_equal(vkops.compile(lambda x: call(ndimage, x))(x), wanted)


def test_any_three_of_five_axes(quick_device, rng):
    x = rng.standard_normal((5, 4, 6, 7, 3), "float32")
    for zoom in (
        (2, 1, 1, 1, 1),
        (1, 1.5, 0.5, 2, 1),
        (2, 1, 1.5, 1, 2),
        (1, 1, 1, 1, 1),
        (0, 1, 1, 1, 1),
    ):
        check("zoom", x, zoom, mode="mirror")
    matrix = np.eye(6)
    matrix[0:3:2, 0:3:2], matrix[3, 5] = turned(10), 0.3
    check("affine_transform", x, matrix, cval=np.nan)
    check("affine_transform", x[0, 0], [[0.5, 0.1], [1, 0], [0, 0.3]], 0.2, (6, 5))


def test_every_kind_of_array(quick_device, rng, tmp_path):
    x = rng.integers(-999, 999, (8, 20, 24), "int16")
    wanted, stored = ndimage.zoom(x, 1.5), zarr.create_array(tmp_path / "x.zarr", data=x)
    out = zarr.create_array(
        tmp_path / "y.zarr", shape=vkops.meta.ndimage.zoom(x.shape, 1.5), dtype="i2"
    )
    compiled = vkops.compile(pickle.loads(pickle.dumps(ndimage.zoom)))
    assert ndimage.zoom(stored, 1.5, out) is out
    tensor = ndimage.zoom(vkops.tensor(x, layout="packed"), 1.5)
    for found in (
        out[...],
        tensor.numpy(),
        compiled(x, 1.5),
        ndimage.zoom(np.asfortranarray(x), 1.5),
    ):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("mode", ["constant", "grid-constant", "reflect"])
@pytest.mark.slow
def test_parts_and_dask_have_no_seams(quick_device, mode, rng):
    x, options = rng.standard_normal((50, 60, 70), "float32"), {"mode": mode, "cval": 2}
    matrix = np.eye(3) + rng.normal(0, 0.2, (3, 3))
    zoomed = ndimage.zoom(x, (2, 0.8, 1.1), grid_mode=True, **options)
    moved = ndimage.affine_transform(x, matrix, -9, **options)
    lazy = vkops.dask.zoom(da.from_array(x, (30, 41, 33)), (2, 0.8, 1.1), grid_mode=True, **options)
    assert lazy.chunks == ((60, 40), (33, 15), (36, 36, 5))
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), zoomed)
    with shared_device(DRIVERS[-1], "vulkan", **SMALL_LIMITS):
        np.testing.assert_array_equal(
            ndimage.zoom(x, (2, 0.8, 1.1), grid_mode=True, **options), zoomed
        )
        np.testing.assert_array_equal(ndimage.affine_transform(x, matrix, -9, **options), moved)


@pytest.mark.slow
def test_the_work_grows_no_faster_than_the_volume():
    work = []
    with vkops.Device(DRIVERS[-1], limits={"stream_bytes": 16 << 20}) as device:
        for side in 150, 474:
            device.empty_cache()
            with launched(device) as launches:
                ndimage.zoom(np.zeros((64, side, side), "int16"), (2, 0.7, 0.7))
            work.append(sum(launch.invocations * launch.work for launch in launches))
            assert device.memory().peak <= 16 << 20
    assert work[1] < 15 * work[0]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
def test_labels_take_the_most_weight_and_the_smallest_on_a_tie(driver_device, dtype, rng):
    names = np.array([3, 7, 200] if dtype == "uint8" else [-(2**62), -5, 2**40], dtype)
    x, zoom = rng.integers(0, 3, (8, 9, 12)), (0.5, 5 / 3, 1.5)
    options = {"order": 1, "mode": "nearest", "grid_mode": True}
    weights = np.array([scipy.ndimage.zoom(1.0 * (x == n), zoom, **options) for n in range(3)])
    wanted = names[weights.round(9).argmax(0)]
    moved, points = np.subtract(1, zoom) / zoom / 2, np.indices(wanted.shape)
    points = ((points.T + 0.5) / zoom - 0.5).T
    for ops in ndimage, reference.ndimage:
        for found in (
            ops.zoom(names[x], zoom, mode="nearest", grid_mode=True, labels=True),
            ops.resize(names[x], wanted.shape, labels=True),
            ops.map_coordinates(names[x], points, mode="nearest", labels=True),
            ops.affine_transform(
                names[x], np.divide(1, zoom), moved, wanted.shape, mode="nearest", labels=True
            ),
        ):
            np.testing.assert_array_equal(found, wanted, strict=True)


X = np.zeros((4, 4), "float32")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ndimage.zoom(X, 2, order=2), "order=2 is not supported; give 0, 1 or 3"),
        (lambda: ndimage.zoom(X, 2, mode="wrap"), "mode='wrap' is unknown"),
        (lambda: ndimage.zoom(X, (2, 2, 2)), "zoom=.* has 3 values"),
        (lambda: ndimage.zoom(X, np.nan), "zoom=nan"),
        (lambda: ndimage.zoom(X, 1e7), "past the limit of 2..40"),
        (lambda: ndimage.zoom(X[None, None], 2), "past the limit of three"),
        (lambda: ndimage.zoom(X > 0, 2), "order=3 cannot give bool"),
        (lambda: ndimage.zoom(X, 2, "complex64"), "output='complex64'"),
        (lambda: ndimage.zoom(X, 2, X.copy()), "out has shape"),
        (lambda: ndimage.rotate(X, 9, (0, 0)), "rotate: axes=.* two different axes"),
        (lambda: ndimage.rotate(X[0], 9), "two axes or more"),
        (lambda: ndimage.resize(X, 5), "output_shape=5 is no sequence"),
        (lambda: ndimage.gaussian_filter(X > 0, 1), 'give output="float32"'),
        (lambda: ndimage.map_coordinates(X, [[1, 2], [2]]), "coordinates is not all numbers"),
        (lambda: ndimage.rotate(X, np.nan), "angle=nan"),
        (lambda: ndimage.shift(X, np.inf), "shift=inf"),
        (lambda: ndimage.map_coordinates(X, np.zeros((5, 2))), r"give \(2, ...\)"),
        (lambda: ndimage.gaussian_filter(X, 1, order=1), "asks for a derivative"),
        (lambda: ndimage.gaussian_filter(X, 1e9), "past the limit"),
        (lambda: ndimage.resize(X, (2, 2, 2)), "output_shape=.* give 2 sizes"),
        (lambda: ndimage.resize(X, (2, 2), labels=True, anti_aliasing=True), "blend labels"),
        (lambda: ndimage.affine_transform(X, np.ones((3, 3))), "matrix ends in the row"),
        (lambda: ndimage.affine_transform(X, np.eye(4)), r"matrix has shape \(4, 4\)"),
        (lambda: ndimage.affine_transform(X, [1, np.inf]), "reach the position"),
        (lambda: ndimage.affine_transform(X, np.ma.masked_equal([1, 2], 2)), "matrix.*mask"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(vkops.Error, match=message):
        call()


def test_a_matrix_in_bfloat16_is_read_as_numbers(rng):
    x, matrix = rng.random((6, 7), "float32"), torch.tensor([[0.5, 0.25], [0, 1]])
    expected = ndimage.affine_transform(x, matrix.tolist(), order=0)
    for given in matrix.bfloat16(), vkops.tensor(matrix.bfloat16()):
        np.testing.assert_array_equal(ndimage.affine_transform(x, given, order=0), expected)


def test_a_torch_tensor_comes_back_as_one(quick_device):
    x = torch.arange(6.0).reshape(2, 3)
    for found in vkops.ndimage.zoom(x, 1), vkops.ndimage.affine_transform(x, np.eye(2)):
        torch.testing.assert_close(found, x)
    out = torch.empty(2, 3, dtype=torch.int16)
    assert vkops.ndimage.zoom(x, 1, out) is out
    assert torch.equal(out, x)
    with pytest.raises(vkops.ArgumentError, match="detach it"):
        vkops.ndimage.zoom(x.requires_grad_(), 1)


@pytest.mark.parametrize("factor", [1e308, 10**400])
def test_a_huge_factor_is_refused(factor):
    with pytest.raises(vkops.ArgumentError, match="zoom"):
        vkops.ndimage.zoom(np.ones((4, 4), "float32"), factor)
