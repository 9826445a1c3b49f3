"""The shaders under real GPUs' compilers, and under the liberties that those take."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import vkops
from benchmarks import compilers, kernels
from tests import oracle
from tests.codegen import hostile
from tests.codegen.test_build import KERNELS
from tests.conftest import DRIVERS, EVERY_DEVICE, open_device, specialised
from tests.digests import kept
from tests.processes import ROOT
from tests.records import RECORDS, SPECIALISED
from vkops.diagnostics.bench import photos, workloads
from vkops.runtime import manifest
from vkops.runtime.spirv import Dialect, specialise
from vkops.runtime.vulkan import adapters, pipelines
from vkops.schedules import table

pytestmark = pytest.mark.slow

MOLTENVK = 14


SCHEDULES = {schedule.name for row in table.ROWS.values() for schedule in row.all}
SCHEDULES -= {"resize_in_passes"}  # Its passes have schedules of their own.
# Pooling, nearest, bilinear and photographs.
COMMON = {w.id for w in workloads.load() if w.set == "core"} | {job.id for job in photos.JOBS}
COMMON |= {"deeplab-logits", "labels-720p"}


def sample(chip):
    """Return a kernel of each template for each call, and all that label, unless it takes all.

    A compiler's later chips get only the schedules.
    """
    alike = {}
    for call, kernel in kernels.every_kernel(compilers.limits_of(chip)):
        alike.setdefault((call["workload"], kernel.name), []).append(kernel)
    turn = list(compilers.CHIPS).index(chip)
    return [
        (workload, kernel)
        for n, ((workload, _), some) in enumerate(alike.items())
        if EVERY_DEVICE or chip in compilers.ONE_OF_EACH_COMPILER or workload in SCHEDULES
        for kernel in (
            some if EVERY_DEVICE or workload == "labels-720p" else [some[(n + turn) % len(some)]]
        )
    ]


@pytest.mark.parametrize("chip", compilers.CHIPS)
def test_real_compilers_build_every_schedule_with_no_spill_and_room_for_waves(chip):
    chosen = sample(chip)
    assert {workload for workload, _ in chosen} >= SCHEDULES
    distinct = list(dict.fromkeys(kernel for _, kernel in chosen))
    built = dict(zip(distinct, kept(chip, distinct, partial(compilers.build, chip)), strict=True))
    for workload, kernel in chosen:
        row, name = built[kernel], (workload, kernel.name)
        assert row["instructions"], name
        assert not row["spills"], name
        if chip in ("rdna3", "adreno750") and workload in COMMON:
            assert row["occupancy"] >= 0.5, name
        if chip == "rdna3":
            assert row["registers"] <= 96, name
        if (chip, workload) == ("ampere", "labels-720p"):
            assert row["registers"] <= 128, name


@pytest.mark.parametrize("chip", compilers.CHIPS)
def test_each_chip_opens_and_takes_calls(chip):
    """No kernel runs there, so only the shapes mean anything."""
    code = (
        "import numpy as np, vkops; x = np.ones((1, 8, 300, 300), 'f');"
        "d = vkops.current_device(); print(d.runtime, d.tunes, vkops.max_pool2d(x, 3, 2).shape);"
        "assert d.info.vendor in ('amd', 'nvidia', 'qualcomm', 'apple')"
    )
    command = [ROOT / "tools/null_gpu.sh", chip, "-c", code]
    environment = {"PATH": os.environ["PATH"], "PYTHON": sys.executable}
    environment |= {
        name: os.environ[name] for name in ("PYTHONPATH", "VKOPS_CACHE_DIR") if name in os.environ
    }
    found = subprocess.check_output(command, env=environment, cwd=ROOT, text=True)
    assert found == "vulkan True (1, 8, 149, 149)\n"


def modules_of(kernel):
    """Every variant, with subgroup shuffles and a loop over workgroups."""
    constants = (4, 28, *[4] * len(kernel.constants))
    return [
        manifest.Kernel(kernel.name, manifest.Variant(*v), constants) for v in kernel.variants()
    ]


def metal(module, dialect, folder):
    (folder / "m.spv").write_bytes(specialise(module, dialect))
    command = [ROOT / "tools/spirv-cross.sh", "--msl", "--msl-version", "20200", folder / "m.spv"]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_every_variant_translates_to_metal_with_no_unoptimised_call(kernel, tmp_path):
    def words(module):
        source = metal(module, adapters.dialect_of(MOLTENVK, True), tmp_path)
        return [word for word in ("kernel void main0", "optnone") if word in source]

    for found in kept("metal", modules_of(kernel), partial(map, words)):
        assert found == ["kernel void main0"]


def test_precise_sums_would_become_unoptimised_calls(tmp_path):
    (kernel,) = (kernel for kernel in KERNELS if kernel.name == "average")
    assert "optnone" in metal(modules_of(kernel)[0], Dialect(), tmp_path)


def built_through(rewrite, monkeypatch):
    monkeypatch.setattr(pipelines, "specialise", lambda *given: rewrite(specialise(*given)))
    return open_device(DRIVERS[-1], "vulkan", kind="discrete")


@pytest.mark.parametrize("record", [r for r in RECORDS if r.rank == 2] + SPECIALISED, ids=str)
def test_no_shader_relies_on_signed_overflow(record, monkeypatch, rng):
    forward = record.case(special="pool" in record.operator)
    with built_through(hostile.spoil_signed_overflow, monkeypatch) as device, specialised(device):
        oracle.check(forward, oracle.run(forward))
        half = record.case("float16", special="pool" in record.operator)
        oracle.check(half, oracle.run(half, "packed"))
        backward = record.case().backward(rng)
        oracle.check(backward, oracle.run(backward))


def test_a_negative_nan_keeps_its_bits_without_signed_overflow(monkeypatch):
    x = np.array([[[0x3F800000, 0xFFC00000]]], "uint32")
    with built_through(hostile.spoil_signed_overflow, monkeypatch):
        assert vkops.max_pool1d(x.view("float32"), 2).view("uint32").item() == 0xFFC00000


def test_means_are_rounded_correctly_where_division_is_not(monkeypatch, rng):
    with built_through(hostile.divide_by_reciprocal, monkeypatch) as device, specialised(device):
        for count in (3, 7, 41, 47, 82, 255):
            x = rng.integers(-9999, 9999, (1, 4, 500, count)).astype("float32")
            x[0, 0, :6] = np.array([1, 0, np.inf, -np.inf, np.nan, 2.0**100])[:, None]
            means = x.sum(-1, keepdims=True) / np.float32(count)
            np.testing.assert_array_equal(vkops.avg_pool2d(x, (1, count)), means)
        ties = np.repeat(np.arange(255, dtype="uint8")[:, None] + np.uint8([0, 1]), 41, 1)[None]
        even = np.rint(np.arange(255) + 0.5)
        np.testing.assert_array_equal(vkops.interpolate(ties, 1, mode="area").ravel(), even)


def test_a_divisor_whose_reciprocal_is_flushed(monkeypatch):
    sizes = np.float32([3e38, -3e38, 1e38, 2.0**126, 2.0**127, 7e37, 1e10, np.inf])
    top, bottom = np.meshgrid(sizes, sizes)
    with built_through(hostile.divide_by_reciprocal, monkeypatch), np.errstate(all="ignore"):
        np.testing.assert_array_equal(vkops.tensor(top) / vkops.tensor(bottom), top / bottom)


def test_modules_ask_to_keep_nans_where_the_device_can(device):
    adapter = adapters.adapter(device.info)
    can = adapters.FLOAT_CONTROLS in adapter.extensions and "SwiftShader" not in device.name
    assert adapter.dialect.preserves_specials == can
    kernel = manifest.Kernel("average", manifest.Variant(1), (4,) * 32)
    for asked in (False, True):
        declarations = hostile.Module(specialise(kernel, Dialect(asked))).declarations
        assert any(d[0] == 16 and d[2:] == (4461, 32) for d in declarations) == asked


def test_pointwise_steps_wrap_without_signed_overflow(monkeypatch, rng):
    x = rng.integers(-(2**31), 2**31, (1, 4, 8, 8)).astype("int32")
    chain = lambda x: (-(x * x + x)[..., ::-1].astype("int64") * 2**40).astype("float32")  # noqa: E731
    with built_through(hostile.spoil_signed_overflow, monkeypatch):
        np.testing.assert_array_equal(vkops.compile(chain)(x), chain(x))
