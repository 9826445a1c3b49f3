"""A Tensor's indexing, casts, arithmetic and comparisons, against NumPy's."""

import itertools
import operator
import pickle

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import layouts_of
from tests.records import ANY
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of overflows.
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
X = np.arange(2 * 9 * 5 * 8, dtype="float32").reshape(2, 9, 5, 8)


def same(found, wanted):
    assert isinstance(found, vkops.Tensor)
    assert mismatch(found, np.asarray(wanted), exact=True) is None


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:, 4:8, 1:-1, 4:],
        np.s_[::-1, 7:0:-3, ::2, ::-1],
        np.s_[1, ..., None, -3],
        np.s_[:, 2],
        np.s_[-1, 3, np.int64(4), 5],
        np.s_[:, 5:2],
        np.s_[None, :, 1 :: 10**12],
    ],
    ids=str,
)
def test_basic_indexing(device, key):
    for layout in layouts_of(device):
        same(vkops.tensor(X, layout=layout)[key], X[key])


def test_permute(device):
    for layout, axes in zip(
        layouts_of(device) * 2,
        itertools.islice(itertools.permutations(range(4)), 1, None, 3),
        strict=False,
    ):
        same(vkops.tensor(X, layout=layout).permute(*axes), X.transpose(axes))


def awkward(dtype, rng):
    """Each type's edges, and random bits."""
    dtype = np.dtype(dtype)
    edges = [
        0,
        -0.0,
        0.5,
        -0.9,
        127.5,
        255.9,
        256,
        -129,
        65504,
        65520,
        2**24 + 1,
        2**31,
        -(2**31) - 1,
        2**63,
        -(2**63),
    ]
    edges += [np.inf, -np.inf, np.nan, 1e-45, 6e-8, 1 + 2**-11 + 2**-40]
    bits = rng.integers(0, 2 if dtype.kind == "b" else 256, 179 * dtype.itemsize, "uint8").view(
        dtype
    )
    sized = (rng.standard_normal(200) * 2.0 ** rng.integers(0, 64, 200)).astype(dtype)
    return np.concatenate([np.array(edges).astype(dtype), bits, sized]).reshape(1, 4, 10, 10)


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    whole = [0 if v != v else int(min(max(v, limits.min), limits.max)) for v in x.ravel().tolist()]
    return np.array(whole, dtype).reshape(x.shape)


@pytest.mark.parametrize("source", ANY)
@pytest.mark.slow
def test_every_cast(driver_device, source, rng):
    x = awkward(source, rng)
    t = vkops.tensor(x)
    for target in map(np.dtype, ANY):
        wanted = (
            saturated(x, target)
            if x.dtype.kind == "f" and target.kind in "iu"
            else x.astype(target)
        )
        same(t.astype(target), wanted)


def test_bfloat16(quick_device, rng):
    x = torch.tensor(awkward("float32", rng)).nan_to_num().clamp(-1e10, 1e10)
    x[x.abs() < 1e-10] = 3
    t, half = vkops.tensor(x).astype("bfloat16"), x.bfloat16()
    same((t * t - t).astype(torch.float32), (half * half - half).float())
    same(t < t[..., ::-1], half < half.flip(-1))


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "float64", "uint8", "int16", "uint32", "int64", "uint64"]
)
def test_arithmetic_and_comparisons_give_numpys_bits(driver_device, dtype, rng):
    x = awkward(dtype, rng)
    if dtype == "float32":  # A GPU may flush subnormals, and is exact only for moderate divisors.
        x = np.where((abs(x) < 1e-15) | (abs(x) > 1e15) & np.isfinite(x), np.float32(0), x)
    y = np.where(rng.random(x.shape) < 0.2, x, rng.permuted(x))
    a, b = vkops.tensor(x), vkops.tensor(y, layout="planar")
    for function in ARITHMETIC[:3] + COMPARISONS:
        same(function(a, b), function(x, y))
    is_narrow = x.dtype.kind != "f" and x.itemsize < 4
    same(a / b, x.astype("float32") / y.astype("float32") if is_narrow else x / y)
    same(-a, -x)


@pytest.mark.slow
def test_broadcasting_in_every_layout(device, rng):
    for layout in layouts_of(device):
        t = vkops.tensor(X[..., :7], layout=layout)
        for shape in ((9, 1, 1), (7,), (), (2, 1, 5, 7)):
            y = rng.standard_normal(shape, "float32")[...]
            same(difference := y - t, y - X[..., :7])
            assert difference.layout == layout
        same(t[:, :1] >= t[:1, :, :1], X[:, :1, :, :7] >= X[:1, :, :1, :7])


def test_result_types(quick_device, rng):
    t = {name: vkops.tensor(values(rng, (1, 4, 2, 2), np.dtype(name))) for name in ANY}
    small = t["uint8"].numpy()
    same(t["uint8"] + 200, small + 200)
    same(2 - t["float16"] * 0.1, 2 - t["float16"].numpy() * 0.1)
    same(t["uint8"] / 255, small.astype("float32") / 255)
    same(t["uint8"] * 0.5, small.astype("float32") * 0.5)
    same(t["uint8"] + t["int8"], small + t["int8"].numpy())
    same(t["uint8"] > -1, small > -1)
    same(t["bool"] * t["bool"][:, ::-1], t["bool"].numpy() & t["bool"].numpy()[:, ::-1])
    same(t["int32"] + t["float32"], t["int32"].numpy() + t["float32"].numpy())
    same(t["float64"] + 1, t["float64"].numpy() + 1)


def test_equality_is_a_mask_and_the_hash_is_the_identity(quick_device):
    t = vkops.tensor(X)
    same(vkops.max_pool2d(t, 3, 1, 1) == t, vkops.reference.max_pool2d(X, 3, 1, 1) == X)
    assert {t: 1}[t] == 1
    assert (t == None, t != "text") == (False, True)  # noqa: E711
    assert t[0, 0, 0, 1] == 1
    assert not t[0, 0, 0, :1]
    assert [row.shape for row in t] == [X.shape[1:]] * 2


def test_numpy_and_pytorch_still_read_a_tensor(quick_device):
    t, total = vkops.tensor(X), np.ones_like(X)
    alias = total
    total += t
    np.testing.assert_array_equal(alias, X + 1)
    np.testing.assert_array_equal(np.sqrt(t), np.sqrt(X), strict=True)
    assert np.max(t) == X.max()
    assert torch.equal(torch.from_dlpack(t), torch.tensor(X))
    np.testing.assert_array_equal(np.from_dlpack(t[0, 0]), X[0, 0])
    same(pickle.loads(pickle.dumps(t[1, 2, 3, 4])), X[1, 2, 3, 4])


def test_a_photograph_is_not_repacked(fresh):
    with fresh() as device:
        t = vkops.tensor(np.zeros((40, 50, 3), "uint8").transpose(2, 0, 1)[None])
        assert (t.layout, device.counters()["dispatches"]) == ("channels_last", 0)


REFUSED = {
    "9 is out of range for axis 1 .* give one from -9 to 8": lambda t: t[0, 9],
    "at most one index for each axis": lambda t: t[0, 0, 0, 0, 0],
    "index holds a list; give integers": lambda t: t[[0, 1]],
    "use vkops.where for a mask": lambda t: t[t > 0],
    "index holds a float": lambda t: t[:1.5],
    "step of 0": lambda t: t[::0],
    "past the limit of 5 axes": lambda t: t[None, None],
    "cannot be assigned to": lambda t: operator.setitem(t, 0, 1),
    r"\(2, 9, 5, 8\) and \(9,\) do not broadcast": lambda t: t + t[0, :, 0, 0],
    "two devices.* move one with": lambda t: t + vkops.tensor(X, device=vkops.Device()),
    "holds 300, which uint8 cannot": lambda t: t.astype("uint8") + 300,
    "a mask has no negative": lambda t: -(t > 0),
    "an operand is a sequence": lambda t: t * [1, 2],
    "neither true nor false": bool,
    "give each axis once": lambda t: t.permute(0, 1, 1, 2),
    "dtype='complex64' is no type": lambda t: t.astype("complex64"),
    "condition is float32; give an array of bool": lambda t: vkops.where(t, t, 0),
    "give at least one": vkops.clamp,
    "dim holds 4; give a value from -4 to 3": lambda t: vkops.argmax(t, 4),
    "has 0 elements": lambda t: vkops.amax(t[:0], 0),
    r"tensors\[1\] has shape": lambda t: vkops.cat([t, t[1:]], 1),
    "tensors is a Tensor": vkops.cat,
    "mode='reflect' cannot fill .* at most 7": lambda t: vkops.pad(t, (8, 0), "reflect"),
    "give a pair for each padded axis": lambda t: vkops.pad(t, (1,)),
    "make the channels a multiple of 4": lambda t: vkops.pixel_shuffle(t, 2),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_names_the_fix(quick_device, message):
    with pytest.raises(vkops.Error, match=message):
        REFUSED[message](vkops.tensor(X))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64"])
def test_bitwise_operators(device, rng, dtype):
    x, y = (values(rng, (3, 8), np.dtype(dtype)) for _ in range(2))

    def chain(x, y):
        return (x & y) ^ ~x | (True & y)

    same(vkops.compile(chain)(vkops.tensor(x), y), chain(x, y))
    same(y ^ vkops.tensor(x), x ^ y)
    with pytest.raises(vkops.Error, match=r"type is float(32|64); give masks or integers"):
        vkops.tensor(x) & 0.5


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int64", "uint8"])
def test_abs(device, rng, dtype):
    x = awkward(dtype, rng)
    same(abs(vkops.tensor(x)), abs(x))


def test_sigmoid_keeps_its_tails(device):
    x = np.float32([-np.inf, -1e30, -80, -17.5, -1e-3, -0.0, 1e-20, 3, 17.5, 90, np.inf, np.nan])
    np.testing.assert_allclose(vkops.sigmoid(x), torch.tensor(x).double().sigmoid(), rtol=2e-5)


@pytest.mark.parametrize(
    ("dtype", "scalar", "result"),
    [
        ("uint8", np.int32(2), "int32"),
        ("uint8", np.int8(-2), "int16"),
        ("int32", np.uint8(2), "int32"),
        ("float16", np.float32(1000), "float32"),
        ("float16", np.float64(1000), "float32"),
        ("uint8", np.float16(2), "float16"),
    ],
)
def test_numpys_scalars_have_their_own_types(quick_device, dtype, scalar, result):
    x = np.full((2, 2), 200, dtype)
    t, wide = vkops.tensor(x), x.astype(result)
    for found in t * scalar, scalar * t, vkops.compile(operator.mul)(t, scalar):
        same(found, wide * wide.dtype.type(scalar))
    same(vkops.where(t > 0, t, scalar), wide)
    same(vkops.clamp(t, scalar), wide.clip(wide.dtype.type(scalar)))
