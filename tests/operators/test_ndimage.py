"""`vkops.ndimage`, against SciPy."""

import itertools
import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
import torch
import zarr

import vkops
from tests.conftest import DRIVERS, launched, shared_device
from vkops import ndimage, reference
from vkops.operators.ndimage.affine import ZOOM_LABELS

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


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_on_a_device(driver_device, method, rng):
    x, options = rng.standard_normal((9, 33, 41), "float32"), method | {"cval": -1.5}
    for grid_mode in False, True:
        check("zoom", x, (3, 0.7, 1.1), grid_mode=grid_mode, **options)
    check("affine_transform", x, rng.integers(-15, 15, (3, 3)) / 10, (2.5, -40, 7.1), **options)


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


def test_float64_sums_are_float64(quick_device):
    found = ndimage.zoom([4.5e6, 4.5e6 + 0.2], 1.5, order=1)
    np.testing.assert_allclose(found - 4.5e6, [0, 0.1, 0.2], atol=1e-8)
    check("zoom", np.int32([5_400_001, 5_400_004, 5_400_002]), 3, "float64")
    check("zoom", np.float32([5_400_001, 5_400_004, 5_400_002]), 3, "float64")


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
    np.testing.assert_array_equal(ZOOM_LABELS((names[x],), (zoom,)), wanted, strict=True)
    np.testing.assert_array_equal(
        reference.interpreter.call(ZOOM_LABELS, (names[x],), (zoom,), None), wanted
    )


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
