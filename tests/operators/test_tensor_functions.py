"""`pad`, `cat`, `where`, `clamp`, `argmax`, `amax` and the pixel shuffles, against PyTorch's."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import vkops
from tests import oracle
from tests.conftest import DRIVERS, in_turn, layouts_of, shared_device
from tests.records import TENSOR_RECORDS
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import as_arrays, mismatch
from vkops.diagnostics.check.generate import random_case, values

each_record = pytest.mark.parametrize(
    "record", TENSOR_RECORDS, ids=lambda r: f"{r.operator}{r.kwargs}"
)


def pytorchs(case):
    """PyTorch lacks some of these for wide unsigned types and bool, whose values int64 holds."""
    dtype = case.operands[-1].dtype
    if dtype == np.uint64:
        return case.expected
    if dtype not in (np.uint16, np.uint32, np.bool_):
        return oracle.pytorchs_own(case)
    wide = [
        x if (n, case.operator) == (0, "where") else x.astype("int64")
        for n, x in enumerate(case.operands)
    ]
    found = oracle.pytorchs_own(dataclasses.replace(case, operands=wide))
    return tuple(
        x.astype(like.dtype) for x, like in zip(found, as_arrays(case.expected), strict=True)
    )


def agrees(case, results):
    return mismatch(results, case.expected, exact=case.is_exact) is None


def check(case, layouts):
    for ours, theirs in zip(as_arrays(case.expected), as_arrays(pytorchs(case)), strict=True):
        if case.is_exact:
            np.testing.assert_array_equal(ours, theirs, strict=True)
        assert case.is_exact or agrees(case, theirs)
        assert case.function(vkops.meta)(*case.operands) == ours.shape
    for layout in layouts:
        result = oracle.run(case, layout)
        assert agrees(case, result), (str(case), layout)
        if layout and case.operator != "topk" and result.ndim == case.operands[0].ndim:
            assert result.layout == layout


@each_record
@pytest.mark.slow
def test_every_layout_and_type(device, record):
    pairs = in_turn(device, record.types, [None, *layouts_of(device)])
    check(record.case(special=True), [pairs[0][1]])
    for dtype, layout in pairs:
        check(record.case(dtype, (1, 4), (8, 12), special=True), [layout])


@pytest.mark.parametrize("name", sorted({record.operator for record in TENSOR_RECORDS}))
def test_random_calls(name, rng):
    with shared_device(DRIVERS[-1], "vulkan") as device:
        for layout in [None, *layouts_of(device)] * 3:
            case = random_case(rng, name)
            assert agrees(case, oracle.run(case, layout)), str(case)


@each_record
@pytest.mark.slow
def test_split_compiled_and_into_out(record):
    case = record.case(planes=(2, 5), sizes=(63, 70))
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 16, stream_bytes=1 << 18):
        for layout, wrap in ((None, vkops.compile), ("packed", lambda f: f)):
            assert agrees(case, oracle.run(case, layout, wrap))
        out = tuple(map(np.empty_like, as_arrays(case.expected)))
        found = case.function(vkops)(*case.operands, out=out if len(out) > 1 else out[0])
    assert [*map(id, as_arrays(found))] == [*map(id, out)]
    assert agrees(case, out)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad_crops_and_pads_as_pytorch_does(mode, rng):
    x = rng.standard_normal((1, 2, 4, 5), "float32")
    with shared_device(DRIVERS[-1], "vulkan"):
        for before, after in itertools.product((-2, 0, 1, 3, 4, 5), repeat=2):
            widths = (1, 0, before, after)
            try:
                expected = F.pad(torch.tensor(x), widths, mode).numpy()
            except RuntimeError:
                continue
            if mode != "circular" or max(before, after) <= 4 + min(before, after, 0):
                np.testing.assert_array_equal(vkops.pad(x, widths, mode), expected, strict=True)


@pytest.mark.parametrize("length", [1, 1024, 1025, 1_100_000])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.slow
def test_ties_and_nans_along_axes_of_any_length(driver_device, length, dtype, rng):
    x = rng.integers(-50, 0, (4, length)).astype(dtype) * 2**33
    x[0] = -np.inf if dtype == "float32" else np.iinfo(dtype).min
    x[1, length // 2 :: 7] = np.nan if dtype == "float32" else 1
    for name in ("argmax", "amax"):
        check(Case(name, (x,), {"dim": 1}), [None])
        check(Case(name, (x.T[None, :5000],), {"dim": 1, "keepdim": True}), ["packed"])


def test_many_small_arrays_share_their_uploads(quick_device, rng):
    parts = [
        rng.integers(0, 99, (2, n % 3 + 1)).astype("f" if n < 500 else "u1") for n in range(999)
    ]
    with quick_device._engine.captured() as commands:
        np.testing.assert_array_equal(vkops.cat(parts, -1), np.concatenate(parts, -1), strict=True)
    assert len(commands) == 2
    with pytest.raises(vkops.ArgumentError, match=r"tensors\[1\] has shape"):
        vkops.cat(parts)


def test_cat_takes_mixed_types_layouts_and_empty_parts(device, rng):
    types, layouts = ("uint8", "float16", "int8", "bool"), itertools.cycle(layouts_of(device)[::-1])
    parts = [
        values(rng, (2, c, 3, 5), np.dtype(t)) for c, t in zip((3, 6, 0, 1), types, strict=True)
    ]
    joined = vkops.cat([parts[0], *(vkops.tensor(x, layout=next(layouts)) for x in parts[1:])], 1)
    np.testing.assert_array_equal(joined.numpy(), np.concatenate(parts, 1), strict=True)


@pytest.mark.parametrize("shape", [(8, 2, 3), (2, 3, 8, 2, 3)])
def test_shuffles_take_any_batch(shape, rng):
    x = rng.standard_normal(shape, "float32")
    shuffled = vkops.pixel_shuffle(vkops.tensor(x, layout="packed"), 2)
    np.testing.assert_array_equal(shuffled, F.pixel_shuffle(torch.tensor(x), 2))
    np.testing.assert_array_equal(vkops.pixel_unshuffle(shuffled, 2), x)


def test_clamp_and_where_take_numbers_and_arrays(rng):
    x, low = (
        values(rng, (2, 3, 4, 5), np.dtype("float32"), special=True),
        np.float32([0, np.nan, 2])[:, None, None],
    )
    np.testing.assert_array_equal(
        vkops.clamp(x, low, 1), torch.tensor(x).clamp(torch.tensor(low)).clamp(max=1)
    )
    np.testing.assert_array_equal(vkops.where(x > 0, 1.5, 0), np.float32(x > 0) * 1.5, strict=True)


def test_on_torch_tensors_they_are_pytorchs_own():
    x = torch.ones(1, 2, 3, 3, requires_grad=True)
    assert vkops.cat([x, vkops.pad(x, (0, 0))], 1).grad_fn.name() == "CatBackward0"
    assert isinstance(vkops.reference.amax(x, 1), np.ndarray)
