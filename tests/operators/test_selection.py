"""`topk` and `table[indices]`."""

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, launched, layouts_of, shared_device
from vkops.diagnostics.check.generate import values


def assert_best(found, x, k, dim=-1):
    wanted = torch.tensor(x).sort(dim=dim, descending=True, stable=True)
    for ours, theirs in zip(found, wanted, strict=True):
        assert np.asarray(ours).tobytes() == theirs.narrow(dim, 0, k).contiguous().numpy().tobytes()


@pytest.mark.each_driver
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_ties_nans_and_zeros_through_several_levels(device, rng, dtype):
    specials = [np.nan, np.inf, -np.inf, -0.0] if dtype == "float32" else [-(2**63), 2**40, 0, -1]
    for shape, k, dim in (
        ((2, 5001), 100, -1),
        ((3, 901, 2), 7, 1),
        ((3001,), 1024, 0),
        ((9, 2), 9, 0),
    ):
        x = rng.integers(-20, 1, shape).astype(dtype)
        x.flat[rng.integers(0, x.size, 40)] = specials * 10
        assert_best(vkops.topk(x, k, dim), x, k, dim)


@pytest.mark.slow
def test_topk_in_every_layout_and_in_parts(rng):
    x = rng.standard_normal((3, 4, 9, 700), "float32")
    with shared_device(DRIVERS[-1], "vulkan") as device:
        for layout in layouts_of(device):
            assert_best(vkops.topk(vkops.tensor(x, layout=layout), 2, 1), x, 2, 1)
        assert [x.shape for x in vkops.topk(x, 0)] == [(3, 4, 9, 0)] * 2
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 14, stream_bytes=1 << 16):
        for given in x, vkops.tensor(x):
            assert_best(vkops.topk(given, 20), x, 20)
        with pytest.raises(vkops.Error, match="dim=0 takes 302400 bytes, past"):
            vkops.topk(x.ravel(), 1)


def test_ten_times_the_k_is_at_most_ten_times_the_work(quick_device, rng):
    x, work = rng.standard_normal((40, 2000), "float32"), []
    for k in 25, 250:
        with launched(quick_device) as launches:
            assert_best(vkops.topk(x, k), x, k)
        work.append(sum(launch.invocations * launch.work for launch in launches))
    assert work[1] <= 10 * work[0]


def test_the_work_of_topk_is_linear_and_spread_out():
    with shared_device(DRIVERS[-1], "vulkan") as device:
        threads = []
        for copies in 1, 10:
            x = vkops.tensor(np.zeros(copies * 80 * 128 * 128, "float32"))
            with device._engine.captured() as commands:
                vkops.topk(x, 100)
            threads.append([c.groups * c.kernel.constants[0] for c in commands])
    assert threads[0][0] >= 80 * 128 * 128 // 8
    assert sum(threads[1]) <= 10 * sum(threads[0])


@pytest.mark.parametrize(
    ("k", "says"), [(1025, "1024"), (6, "give at most 5"), (-1, "k"), (1.0, "k")]
)
def test_a_bad_k(k, says):
    for x in np.zeros(5, "float32"), torch.zeros(5):
        with pytest.raises(vkops.Error, match=f"topk: .*{says}"):
            vkops.topk(x, k)


@pytest.mark.parametrize(
    ("table", "index"),
    [("uint8", "uint8"), ("float32", "int64"), ("int64", "int8"), ("float16", "uint64")],
)
def test_indices_count_from_the_end(device, rng, table, index):
    limits, rows = np.iinfo(index), values(rng, (7, 3), np.dtype(table))
    given, wanted = (
        [0, 3, 6, *([-1, -7] * bool(limits.min))],
        [0, 3, 6, *([6, 0] * bool(limits.min))],
    )
    for bad in 7, limits.max, *([-8, limits.min] * bool(limits.min)):
        with pytest.raises(IndexError, match=f"the index {bad} is out of range"):
            vkops.tensor(rows)[vkops.tensor(np.array([*given, bad], index))]
    for held in rows, rows[:, 0]:
        found = vkops.tensor(held)[vkops.tensor(np.array([given] * 3, index))]
        np.testing.assert_array_equal(found.numpy(), held[[wanted] * 3], strict=True)


def test_a_table_in_graphs_and_in_parts(rng):
    rows, indices = rng.random((5, 2, 3), "float32"), rng.integers(-5, 5, (2, 4, 900))
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 14, stream_bytes=1 << 16):
        table = vkops.tensor(rows)
        np.testing.assert_array_equal(table[indices], rows[indices])
        np.testing.assert_array_equal(table[vkops.tensor(np.array(3))], rows[3])
        found = vkops.compile(lambda t, i: t[-i - 1] * 2)(rows, indices)
        np.testing.assert_array_equal(found, rows[-indices - 1] * 2, strict=True)
        for bad, says in (
            (lambda: table[table], "holds float32"),
            (lambda: table[table > 0], "vkops.where"),
            (lambda: table[:0][indices], "give one with rows"),
            (lambda: vkops.tensor(np.zeros(5000, "f"))[indices], "the table takes 20000 bytes"),
        ):
            with pytest.raises(vkops.Error, match=says):
                bad()


def test_topk_gives_a_named_pair(quick_device):
    x = np.float32([[1, 7, 3]])
    for topk in vkops.topk, vkops.reference.topk, vkops.compile(vkops.topk):
        for best in topk(x, 2), topk(torch.tensor(x), 2):
            assert (best.values.tolist(), best.indices.tolist()) == ([[7, 3]], [[1, 2]])
