"""Work past a device's limits: cheaply, by lowering them, and once at real size."""

import numpy as np
import pytest

import vkops
from tests import oracle
from tests.conftest import DRIVERS, layouts_of, open_device, shared_device, specialised
from tests.records import RECORDS, SPECIALISED
from vkops import reference
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch

SMALL = {"binding_bytes": 1 << 16, "stream_bytes": 1 << 18, "workgroups": 2}
PLANES = {1: (17_001,), 2: (131, 129), 3: (25, 26, 27)}  # Each is larger than a binding.


def same_bits(case, device, layout, wrap=lambda function: function):
    with shared_device(device.name.lower(), device.runtime):
        whole = oracle.run(case)
    with device:
        parts = oracle.run(case, layout, wrap)
    assert mismatch(parts, whole, exact=True) is None, (str(case), layout)
    return parts


# test_sampling.py has these two, which take a plane whole.
@pytest.mark.parametrize(
    "record", [r for r in RECORDS if r.operator not in ("grid_sample", "roi_align")], ids=str
)
@pytest.mark.slow
def test_one_plane_larger_than_a_binding(record, rng):
    turn = RECORDS.index(record)
    device = shared_device(
        DRIVERS[turn % len(DRIVERS)], "vulkan", **SMALL, unified_memory=turn % 3 > 0
    )
    case = record.case(planes=(1, 2), sizes=PLANES[record.rank], special="max" in record.operator)
    for direction in (case, case.backward(rng))[: 2 - ("fractional" in record.operator)]:
        for layout in (None, layouts_of(device)[turn % 4]):
            same_bits(direction, device, layout)


@pytest.mark.parametrize("record", [r for r in RECORDS if r.rank == 2], ids=str)
@pytest.mark.slow
def test_many_planes_on_both_runtimes(runtime, record, rng):
    device = shared_device(DRIVERS[-1], runtime, binding_bytes=1 << 18, workgroups=2)
    case = record.case(planes=(3, 11), sizes=(45, 47))
    for direction, layout in ((case, "packed"), (case.backward(rng), None)):
        same_bits(direction, device, layout)


@pytest.mark.parametrize("record", SPECIALISED, ids=str)
def test_specialised_kernels_on_parts_of_a_plane(record):
    device = shared_device(DRIVERS[-1], "vulkan", **SMALL)
    case = record.case(record.types[-1], planes=(1, 3), sizes=PLANES[record.rank])
    with specialised(device):
        same_bits(case, device, "channels_last")


def test_a_graph_and_a_global_reduction_are_split_too(fresh, rng):
    device, x = fresh(**SMALL), rng.integers(0, 999, (1, 1, 300, 310)).astype("float32")

    def chain(x):
        values, indices = vkops.adaptive_max_pool2d(
            vkops.avg_pool2d(x, 3, 1, 1), 1, return_indices=True
        )
        return values, indices, vkops.interpolate(x, 5, mode="bicubic", antialias=True)

    whole = chain(x)
    with device:
        assert mismatch(vkops.compile(chain)(x), whole, exact=True) is None


def test_a_window_wider_than_a_binding(fresh, rng):
    x = rng.standard_normal((1, 1, 400_000), "float32")
    case = Case(
        "max_pool1d",
        (x,),
        {"kernel_size": 3, "stride": 9_000, "dilation": 150_000, "return_indices": True},
    )
    with fresh(binding_bytes=1 << 19):
        oracle.check(case, oracle.run(case))


@pytest.mark.slow
def test_a_large_out_tensor_keeps_its_memory(fresh, rng):
    x = rng.standard_normal((1, 4, 200, 200), "float32")
    with fresh(**SMALL):
        t, out = vkops.tensor(x), vkops.tensor(np.zeros_like(x))
        homes = [view.allocation for _, view in out._storage.pieces]
        vkops.max_pool2d(t, 3, 1, 1, out=out)
    assert [view.allocation for _, view in out._storage.pieces] == homes
    np.testing.assert_array_equal(out, reference.max_pool2d(x, 3, 1, 1))


def test_no_dispatch_passes_the_work_or_the_workgroup_limit(fresh, rng):
    x, device = (
        rng.standard_normal((1, 8, 100, 100), "float32"),
        fresh(dispatch_work=100_000, workgroups=5),
    )
    with device, device._engine.captured() as commands:
        result = vkops.adaptive_avg_pool2d(x, 99)
    assert max(command.groups for command in commands) <= 5
    assert device.counters()["submissions"] >= 8 * 99 * 99 * 4 / 100_000
    np.testing.assert_allclose(result, reference.adaptive_avg_pool2d(x, 99), atol=1e-5)


@pytest.mark.parametrize("shape", [(70_000, 1, 2, 2), (1, 270_001, 2, 2)])
def test_batches_and_channels_past_65535(device, shape, rng):
    x = rng.standard_normal(shape, "float32")
    for layout in layouts_of(device):
        found = vkops.max_pool2d(vkops.tensor(x, layout=layout), 2)
        np.testing.assert_array_equal(found, x.max((2, 3), keepdims=True))


def test_more_than_65535_workgroups(device, rng):
    x = rng.integers(0, 256, (1, 1, 2900, 2900), "uint8")  # Converting takes an invocation a pixel.
    with device._engine.captured() as commands:
        t = vkops.tensor(x, layout="packed")
    assert sum(command.groups for command in commands) > 65535 or device.info.kind != "software"
    np.testing.assert_array_equal(t, x)


@pytest.mark.slow
def test_an_8192_image_at_real_size(runtime, rng):
    x = rng.random((1, 1, 8192, 8192), "float32")
    case = Case(
        "max_pool2d", (x,), {"kernel_size": 3, "stride": 2, "padding": 1, "return_indices": True}
    )
    with open_device(DRIVERS[-1], runtime):
        oracle.check(case, oracle.run(case, "planar"))


@pytest.mark.parametrize("unified", [True, False])
@pytest.mark.slow
def test_mapped_files_stream_in_bounded_memory(fresh, unified, tmp_path, rng):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float32", (1, 1, 96, 256, 256))
    out = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", "float32", (1, 1, 48, 128, 128))
    x[...] = rng.random(x.shape, "float32")
    with fresh(
        DRIVERS[-1], stream_bytes=4 << 20, memory_bytes=8 << 20, unified_memory=unified
    ) as device:
        assert vkops.avg_pool3d(x, 3, 2, 1, out=out) is out
    assert sum(device.memory()[:2]) <= 4 << 20
    np.testing.assert_allclose(out, reference.avg_pool3d(x, 3, 2, 1), atol=1e-5)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(tmp_path):
    length = (1 << 31) + 4096
    x = np.memmap(tmp_path / "x", "uint8", "w+", shape=(1, 1, length))  # A sparse file.
    marks = np.array([0, 1 << 30, (1 << 31) - 1, 1 << 31, length - 1])
    x[0, 0, marks] = [1, 2, 3, 4, 5]
    with open_device(DRIVERS[-1], "vulkan") as device:
        y = vkops.max_pool1d(x, 16).ravel()
    assert (y.nonzero()[0].tolist(), y[marks // 16].tolist()) == (
        (marks // 16).tolist(),
        [1, 2, 3, 4, 5],
    )
    assert device.memory().peak <= 256 << 20
