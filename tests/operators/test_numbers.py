"""Rounding, special values and long sums."""

import numpy as np
import pytest
import torch

import vkops
from tests import oracle
from tests.conftest import layouts_of
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch

EVERY_16_BITS = np.arange(1 << 16, dtype=np.uint16)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_is_read_summed_and_rounded_once(driver_device, dtype, rng):
    # Neighbours average to ties, and strangers to everything else.
    partners = np.concatenate([np.roll(EVERY_16_BITS, 1), rng.permutation(EVERY_16_BITS)])
    pairs = np.stack([np.tile(EVERY_16_BITS, 2), partners], -1).reshape(1, 4, -1, 2)
    x = torch.from_numpy(pairs).view(dtype)
    for divisor in (1, 2):
        expected = (x.float().sum(-1, keepdim=True) / divisor).to(dtype)
        found = vkops.avg_pool2d(x, (1, 2), divisor_override=divisor)
        # A GPU may flush a float32 subnormal, and bfloat16 has the same ones.
        torch.testing.assert_close(found, expected, rtol=0, atol=3e-38, equal_nan=True)
    found, expected = (
        f(x, (1, 2), return_indices=True) for f in (vkops.max_pool2d, oracle.F.max_pool2d)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def test_uint8_rounds_to_even_and_clamps(driver_device):
    pairs = np.array([[[0, 1, 1, 2, 254, 255]]], "uint8")
    assert vkops.interpolate(pairs, 3, mode="area").ravel().tolist() == [0, 2, 254]
    edge = np.array([[[[0, 0, 255, 255]]]], "uint8")
    case = Case("interpolate", (edge,), {"size": (1, 13), "mode": "bicubic"})
    np.testing.assert_array_equal(oracle.run(case), oracle.answer(case)[0])


def test_float64_narrows_on_the_device_as_numpy_does(driver_device, rng):
    singles = rng.integers(0, 1 << 32, 20_000).astype(np.uint32)
    with np.errstate(all="ignore"):
        low, high = (bits.view(np.float32).astype(float) for bits in (singles, singles + 1))
        middle = (low + high) / 2
        wild = rng.integers(0, 1 << 64, 20_000, np.uint64).view(float)
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 2.0**-150, 2.0**-149, 2.0**128, 5e-324]
        x = np.concatenate([middle, np.nextafter(middle, np.inf), wild, edges])[None, None]
        expected = x.astype(np.float32)
    assert mismatch(vkops.tensor(x).astype("float32"), expected, exact=True) is None


def test_the_first_zero_keeps_its_sign(driver_device):
    x = np.array([[[-0.0, 0.0, 0.0, -0.0, -1e-45, 1e-45]]], "float32")
    assert vkops.max_pool1d(x, 2).tobytes() == x[..., [0, 2, 5]].tobytes()


def test_nearest_moves_every_bit(driver_device, rng):
    x = rng.integers(0, 1 << 32, (1, 4, 30, 30)).astype(np.uint32)
    x.flat[:3] = 0x7F800001, 0xFFC12345, 1  # Two NaNs with payloads, and a subnormal.
    for layout in layouts_of(driver_device):
        found = vkops.upsample_nearest2d(vkops.tensor(x.view("float32"), layout=layout), 60).numpy()
        np.testing.assert_array_equal(found.view(np.uint32), x.repeat(2, 2).repeat(2, 3))


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("avg_pool2d", {"kernel_size": 3, "stride": 1, "padding": 1}),
        ("avg_pool2d", {"kernel_size": 21, "stride": 1, "padding": 10}),
        ("adaptive_avg_pool2d", {"output_size": 13}),
        ("interpolate", {"size": 17, "mode": "bilinear", "antialias": True}),
        ("interpolate", {"size": 100, "mode": "bilinear"}),
    ],
)
def test_a_special_value_reaches_only_its_own_windows(driver_device, name, kwargs, poison, rng):
    x = rng.standard_normal((1, 2, 48, 48), "float32")
    x[0, 0, 1, 46] = x[0, 1, 25, 20] = poison
    case = Case(name, (x,), kwargs)
    oracle.check(case, oracle.run(case))


@pytest.mark.parametrize(
    "shape", [(1, 1, 3_000_000), (1, 2, 1500, 1500), (1, 1, 130, 140, 150)], ids=str
)
@pytest.mark.slow
def test_global_pooling_of_millions(device, shape, rng):
    rank, x = len(shape) - 2, rng.random(shape, "float32") + 1000
    mean = getattr(vkops, f"adaptive_avg_pool{rank}d")(x, 1)
    np.testing.assert_allclose(mean.ravel(), x.reshape(shape[1], -1).mean(1, float), rtol=2e-6)
    ties = rng.integers(0, 100_000, shape).astype("float32")
    nans = np.where(ties < 3, np.float32(np.nan), ties)
    for data in (ties, nans, np.full_like(x, -np.inf)):
        case = Case(
            f"adaptive_max_pool{rank}d", (data,), {"output_size": 1, "return_indices": True}
        )
        oracle.check(case, oracle.run(case))


@pytest.mark.parametrize(
    "kwargs",
    [
        {"kernel_size": 13, "stride": 1, "padding": 6},
        {"kernel_size": (40, 300), "stride": (9, 50), "padding": (20, 150), "ceil_mode": True},
        {"kernel_size": 3, "stride": 1, "dilation": (20, 150)},
    ],
    ids=["separable", "pieces", "dilated"],
)
@pytest.mark.slow
def test_wide_windows_keep_tie_and_nan_indices(driver_device, kwargs, rng):
    x = rng.integers(0, 50, (1, 5, 45, 420)).astype("float32")
    x[0, 1, ::7, ::31], x[0, 2] = np.nan, -np.inf
    for layout in ("planar", layouts_of(driver_device)[-1]):
        for indices in (False, True):
            case = Case("max_pool2d", (x,), kwargs | {"return_indices": indices})
            oracle.check(case, oracle.run(case, layout))


def test_a_very_wide_filter(driver_device, rng):
    x = rng.random((1, 1, 3, 90_000), "float32")
    case = Case("interpolate", (x,), {"size": (2, 3), "mode": "bicubic", "antialias": True})
    oracle.check(case, oracle.run(case), case.expected)
