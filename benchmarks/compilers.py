"""What real GPUs' compilers make of the kernels. They run under `tools/null_gpu.sh`."""

from __future__ import annotations

import dataclasses
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import vkops
from vkops.runtime.manifest import Kernel, Variant
from vkops.runtime.protocol import Limits

ROOT = Path(__file__).parent.parent
_MOVERS = ("copy", "convert", "transpose_staged")


class Words(NamedTuple):
    """A driver's own names for its statistics."""

    registers: str
    waves: str
    instructions: str
    spills: tuple[str, ...]


class Chip(NamedTuple):
    words: Words
    most_waves: int  # That a core can hold, in the unit of its driver's count.


_RADV = Words(
    "VGPRs",
    "Subgroups per SIMD",
    "Instructions",
    ("Spilled VGPRs", "Spilled SGPRs", "Scratch size"),
)
_NVK = Words(
    "Number of GPRs", "Max warps/SM", "Instruction count", ("Spills to memory", "SLM size")
)
_TURNIP = Words("Registers used", "Max Waves Per Core", "Instruction Count", ("STP Count",))
_ASAHI = Words("GPRs", "Threads", "Instructions", ("Spills", "Scratch"))
CHIPS = {
    "rdna3": Chip(_RADV, 32),
    "ampere": Chip(_NVK, 48),
    "adreno750": Chip(_TURNIP, 16),
    "m1": Chip(_ASAHI, 1024),
    "rdna2": Chip(_RADV, 32),
    "renoir": Chip(_RADV, 10),
    "adreno630": Chip(_TURNIP, 16),
}
ONE_OF_EACH_COMPILER = tuple(CHIPS)[:4]


def on_chip(chip: str, module: str, *arguments: str, given: Any = None, **environment: str) -> Any:
    """Run a module on a chip's driver, with JSON going in and coming out."""
    command = [str(ROOT / "tools/null_gpu.sh"), chip, "-m", module, *arguments]
    inherited = {k: v for k, v in os.environ.items() if k not in ("VKOPS_DEVICE", "VK_LAYER_PATH")}
    merged = inherited | {"PYTHON": sys.executable, "VKOPS_RUNTIME": "vulkan"} | environment
    output = subprocess.check_output(
        command, input=json.dumps(given), env=merged, cwd=ROOT, text=True
    )
    return json.loads(output)


@cache
def limits_of(chip: str) -> Limits:
    return Limits(**on_chip(chip, "benchmarks.compilers", "limits"))


def build(chip: str, kernels: Sequence[Any]) -> list[dict[str, Any]]:
    """Return what the chip's compiler says of each kernel."""
    words, most_waves = CHIPS[chip]
    return [
        {
            "registers": found[words.registers],
            "occupancy": found[words.waves] / most_waves,
            "instructions": found[words.instructions],
            "spills": sum(found[name] for name in words.spills),
        }
        for found in on_chip(chip, "benchmarks.compilers", "statistics", given=kernels)
    ]


def measure(chip: str) -> list[dict[str, Any]]:
    """Return a row for each kernel of each workload, in each type and layout."""
    from benchmarks.kernels import every_kernel

    calls = list(every_kernel(limits_of(chip)))
    kernels = list(dict.fromkeys(kernel for _, kernel in calls))
    built = dict(zip(kernels, build(chip, kernels), strict=True))
    return [call | built[kernel] for call, kernel in calls]


def worst_by_workload(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each workload's heaviest kernel, apart from those that only move its data."""
    workload = itemgetter("workload")
    own = sorted((row for row in rows if row["kernel"] not in _MOVERS), key=workload)
    return [
        max(group, key=lambda row: (row["spills"], -row["occupancy"], row["registers"]))
        for _, group in itertools.groupby(own, workload)
    ]


def _statistics(kernels: list[Kernel]) -> list[dict[str, int]]:
    """Open this process's device with statistics on, and build the kernels there."""
    from vkops.runtime.vulkan import api, pipelines, runtime

    def with_statistics(kind: str, parent: Any, **fields: Any) -> Any:
        if kind == "Device":
            names = [*fields["ppEnabledExtensionNames"], "VK_KHR_pipeline_executable_properties"]
            feature = api.struct("VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR")
            feature.pipelineExecutableInfo, feature.pNext = 1, fields["pNext"] or api.NULL
            fields |= {"ppEnabledExtensionNames": names, "enabledExtensionCount": len(names)}
            fields |= {"pNext": feature}
        return api.create(kind, parent, **fields)

    (info,) = vkops.devices()
    with mock.patch.object(runtime, "create", with_statistics):
        opened = runtime.VulkanRuntime(info, info.limits)
    name, ffi = "vkGetPipelineExecutableStatisticsKHR", api.ffi
    read = ffi.cast(f"PFN_{name}", api.lib.vkGetDeviceProcAddr(opened._device, name.encode()))

    def statistics(kernel: Kernel) -> dict[str, int]:
        pipeline = opened._pipelines.get(kernel)
        found, count = ffi.new("VkPipelineExecutableStatisticKHR[64]"), ffi.new("uint32_t*", 64)
        executable = api.struct("VkPipelineExecutableInfoKHR", pipeline=pipeline.handle)
        read(opened._device, executable, count, found)
        opened.collect()
        return {ffi.string(entry.name).decode(): entry.value.u64 for entry in found[0 : count[0]]}

    with mock.patch.object(
        pipelines, "FLAGS", api.vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
    ):
        return list(map(statistics, kernels))


if __name__ == "__main__":
    if sys.argv[1] == "limits":
        print(json.dumps(dataclasses.asdict(vkops.Device().limits)))
    else:
        listed = json.load(sys.stdin)
        print(json.dumps(_statistics([Kernel(n, Variant(*v), tuple(c)) for n, v, c in listed])))
