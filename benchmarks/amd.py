"""What AMD's compiler makes of the kernels that a discrete GPU gets.

RADV offers a null device of any chip, which builds pipelines and runs nothing.
"""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

import vkops
from vkops import dtypes
from vkops.calls import routing
from vkops.compiler.copying import Copy
from vkops.compiler.descs import LAYOUTS, Layout
from vkops.compiler.target import Choice, Target
from vkops.device import Device
from vkops.diagnostics import probes
from vkops.diagnostics.bench import jobs, photos, workloads
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import Array, DType, Shape
from vkops.operators import BACKWARDS, OPERATORS
from vkops.runtime import manifest
from vkops.runtime.manifest import Kernel, Variant
from vkops.runtime.protocol import Limits
from vkops.schedules import table
from vkops.schedules.launch import Launch
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.tracer import Tracer

CHIPS = ("vega10", "navi21")
ROOT = Path(__file__).parent.parent
_LIMITS = Limits(
    *(1 << 30, 8 << 30, 65535, 1024, 8192, 1 << 30, False, False),
    kind="discrete",
    shared_bytes=64 << 10,
)
# AMD's own packing of halves rounds towards 0.
_FEATURES = manifest.STORES_NARROW | manifest.READS_HALVES | manifest.SHUFFLES
_STATISTICS = "VK_KHR_pipeline_executable_properties"


class _NoDevice(nullcontext[Any]):
    """Tracing needs only a target."""

    def __init__(self, target: Target) -> None:
        super().__init__(self)
        self.limits, self._engine = (
            _LIMITS,
            SimpleNamespace(
                executor=SimpleNamespace(target=target),
                plans=Lru(0),
                locked=nullcontext,
            ),
        )


def launches_of(
    call: Callable[..., Any],
    arrays: Sequence[Array],
    layouts: Sequence[Layout],
    choices: dict[str, Choice] | None = None,
    limits: Limits = _LIMITS,
) -> list[Launch]:
    """With those that upload its operands and bring its results back."""
    target = Target(limits, choices or {})
    tracer = Tracer(cast("Device", _NoDevice(target)))

    def whole(*operands: Any) -> list[Any]:
        results = call(*(x.to(layout) for x, layout in zip(operands, layouts, strict=True)))
        return [x.numpy() for x in (results if isinstance(results, tuple) else [results])]

    results = routing.under(tracer, whole, *map(tracer.argument, arrays))
    graph, symbols = tracer.graph()
    program = table.fused(graph.program([symbols[x.number].value for x in results]), target)
    stages = Copy(program.inputs[:1], program.inputs[:1]), *program.stages
    return [launch for stage in stages for launch in table.launches(stage, target)]


def kernels_of(call: Callable[..., Any], arrays: Sequence[Array], layout: Layout) -> list[Kernel]:
    found = launches_of(call, arrays, [layout] * len(arrays))
    return [launch.kernel.with_features(_FEATURES) for launch in found]


def _scheduled() -> Iterator[tuple[dict[str, str], Kernel]]:
    """Each schedule of the table, forced, wherever it applies to its row's probes."""
    for (kind, row), layout in itertools.product(table.ROWS.items(), probes.LAYOUTS):
        for schedule, probe in itertools.product(row.all, probes.PROBES[kind]):
            dtype, choices = probe.dtypes[0], {kind: Choice(schedule.name)}
            trial = probe.trial((1, 8, 60, 68), dtype, layout)
            named = {"workload": schedule.name, "dtype": dtypes.name_of(dtype), "layout": layout}
            # A GPU gets the passes one at a time only for windows far wider than a probe's.
            is_pass = kind.startswith("resize_") or schedule.name == "filter_axis"
            limits = replace(_LIMITS, kind="software") if is_pass else _LIMITS
            for launch in launches_of(trial.call, trial.operands, trial.layouts, choices, limits):
                if launch.schedule == schedule.name:
                    kernel = launch.kernel.with_features(_FEATURES)
                    yield named | {"kernel": kernel.name}, kernel


def _calls(dtype: DType) -> Iterator[tuple[str, Callable[..., Any], list[Array]]]:
    for workload in filter(lambda workload: workload.takes(dtype), workloads.load()):
        shape = tuple(workload.shape)
        case = Case(workload.op, (np.empty(shape, dtype), *workload.others()), workload.kwargs)
        if workload.backward:
            backward, pooled = BACKWARDS[workload.op], case.spec.results[0].shape
            known = dict(zip(OPERATORS[workload.op].operands, case.operands, strict=True))
            known |= {"grad_output": np.empty(pooled, dtype), "indices": np.empty(pooled, np.int64)}
            case = Case(workload.op, tuple(known[n] for n in backward.operands), case.kwargs, shape)
        yield workload.id, case.function(vkops), list(case.operands)
    for job in jobs.JOBS if dtype in dtypes.AVERAGED else ():
        arrays = [np.empty(shape, dtype) for shape in job.shapes]
        yield job.id, partial(job.chain, vkops), [*arrays, *job.others()]


def _photo_kernels(job: photos.PhotoJob, dtype: DType, layout: Layout) -> list[Kernel]:
    images, options = next(job.calls())
    options = options | {"dtype": dtype, "layout": layout}
    options |= {"mean": None, "std": None} if dtype == dtypes.UINT8 else {}
    planes, skeleton = trees.split(images[0], lambda leaf: isinstance(leaf, np.ndarray))

    def call(*held: Any) -> Any:
        return vkops.vision.preprocess(trees.join(skeleton, list(held)), **options)

    return kernels_of(call, planes, "planar")


def _windows() -> Iterator[tuple[str, Callable[..., Any], Shape]]:
    """Pooling at each size that has a kernel of its own, and past them."""
    for rank, sides in (
        (1, (2, 5, 11, 16, 99)),
        (2, (*range(2, 10), 11, 13, 16, 33)),
        (3, (2, 3, 4)),
    ):
        shape = (1, 8, *[{1: 9000, 2: 96, 3: 24}[rank]] * rank)
        for side, stride in ((n, s) for n in sides for s in {1, 2, n}):
            window = {"kernel_size": side, "stride": stride, "padding": side // 2}
            maximum = partial(getattr(vkops, f"max_pool{rank}d"), **window)
            backward = partial(getattr(vkops.grad, f"max_pool{rank}d"), **window)
            name = f"{rank}-D, window {side}"
            yield name, partial(getattr(vkops, f"avg_pool{rank}d"), **window), shape
            yield name, lambda x, f=maximum, b=backward: b(f(x), x), shape
            if side**rank <= 512:
                vote = partial(getattr(vkops, f"mode_pool{rank}d"), **window)
                yield name, lambda x, f=vote: f(x.astype("int64").to(x.layout)), shape
    mode: Any
    for mode, rank in ("cubic", 1), ("bicubic", 2), ("trilinear", 3), ("tricubic", 3):
        for scale in (1.1, 3):
            yield (
                mode,
                partial(vkops.interpolate, scale_factor=scale, mode=mode),
                (1, 8, *[24] * rank),
            )
    for mode in ("nearest", "bicubic"):
        yield f"sampling, {mode}", partial(_sampled, mode), (1, 8, 96, 96)


def _sampled(mode: Any, x: Any) -> Any:
    grid, photo = np.empty((1, 9, 9, 2), np.float32), np.empty((9, 9, 4), np.uint8)
    y = vkops.grid_sample(x, grid, mode, "reflection")
    warped = vkops.vision.warp(photo, np.eye(3), 8, filter=mode, edges="reflect")
    return *vkops.grad.grid_sample(y, x, grid, mode, "reflection"), warped


def every_kernel() -> Iterator[tuple[dict[str, str], Kernel]]:
    types = [dtype for dtype in dtypes.MOVED if dtype != np.float64]
    yield from _scheduled()
    for (name, call, shape), layout in itertools.product(_windows(), LAYOUTS[::2]):
        for kernel in kernels_of(call, [np.empty(shape, np.float32)], layout):
            yield (
                {"workload": name, "dtype": "float32", "layout": layout, "kernel": kernel.name},
                kernel,
            )
    for dtype, layout in itertools.product(types, LAYOUTS):
        for name, call, arrays in _calls(dtype):
            row = {"workload": name, "dtype": dtypes.name_of(dtype), "layout": layout}
            for kernel in kernels_of(call, arrays, layout):
                yield row | {"kernel": kernel.name}, kernel
        for job in photos.JOBS if dtype in ("float32", "float16", "uint8") else ():
            row = {"workload": job.id, "dtype": dtypes.name_of(dtype), "layout": layout}
            for kernel in _photo_kernels(job, dtype, layout):
                yield row | {"kernel": kernel.name}, kernel


class Compiler:
    def __init__(self) -> None:
        from vkops.runtime.spirv import Dialect
        from vkops.runtime.vulkan import adapters, api
        from vkops.runtime.vulkan.pipelines import Pipelines
        from vkops.support.destructors import Destructors

        (handle,) = api.listed(
            "VkPhysicalDevice", "vkEnumeratePhysicalDevices", adapters.instance()
        )
        self._api, extensions = api, [_STATISTICS, adapters.FLOAT_CONTROLS]
        self._device = api.create(
            "Device",
            handle,
            pNext=api.struct(
                "VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR", pipelineExecutableInfo=1
            ),
            pQueueCreateInfos=[api.vk.VkDeviceQueueCreateInfo(pQueuePriorities=[1.0])],
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=extensions,
        )
        capture = api.vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        self._pipelines = Pipelines(
            self._device, "null", Dialect(True), Destructors(), Counter(), capture
        )
        name = "vkGetPipelineExecutableStatisticsKHR"
        address = api.lib.vkGetDeviceProcAddr(self._device, name.encode())
        self._read = api.ffi.cast(f"PFN_{name}", address)
        self._known: dict[Kernel, dict[str, int]] = {}

    def statistics(self, kernel: Kernel) -> dict[str, int]:
        if kernel not in self._known:
            api, ffi = self._api, self._api.ffi
            pipeline = self._pipelines.get(kernel)
            info = api.struct("VkPipelineExecutableInfoKHR", pipeline=pipeline.handle)
            found, count = ffi.new("VkPipelineExecutableStatisticKHR[64]"), ffi.new("uint32_t*", 64)
            self._read(self._device, info, count, found)
            self._known[kernel] = {
                ffi.string(entry.name).decode(): entry.value.u64 for entry in found[0 : count[0]]
            }
        return self._known[kernel]


def _row(statistics: dict[str, int]) -> dict[str, int]:
    return {
        "registers": statistics["VGPRs"],
        "waves": statistics["Subgroups per SIMD"],
        "instructions": statistics["Instructions"],
        "spills": statistics["Spilled VGPRs"] + statistics["Spilled SGPRs"],
        "scratch": statistics["Scratch size"],
    }


def build(chip: str, kernels: Sequence[Any]) -> list[dict[str, int]]:
    """What the compiler says of each. It runs in a process of its own, which has only RADV."""
    command = [str(ROOT / "tools/drivers.sh"), "radv", sys.executable, "-m", "benchmarks.amd"]
    environment, given = os.environ | {"RADV_FORCE_FAMILY": chip}, json.dumps(kernels).encode()
    return json.loads(subprocess.check_output(command, input=given, env=environment, cwd=ROOT))


def measure(chip: str) -> list[dict[str, Any]]:
    """A row for each kernel of each workload, in each type and layout."""
    calls = list(every_kernel())
    kernels = list(dict.fromkeys(kernel for _, kernel in calls))
    built = dict(zip(kernels, build(chip, kernels), strict=True))
    return [call | built[kernel] for call, kernel in calls]


def worst_by_workload(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each workload's kernel of the most registers, apart from those that only move its data."""
    workload = itemgetter("workload")
    own = [row for row in rows if row["kernel"] not in ("copy", "convert", "transpose_staged")]
    return [
        max(group, key=lambda row: (row["registers"], row["instructions"]))
        for _, group in itertools.groupby(sorted(own, key=workload), workload)
    ]


if __name__ == "__main__":
    compiler = Compiler()
    given = (Kernel(name, Variant(*kind), tuple(rest)) for name, kind, rest in json.load(sys.stdin))
    print(json.dumps([_row(compiler.statistics(k.with_features(_FEATURES))) for k in given]))
