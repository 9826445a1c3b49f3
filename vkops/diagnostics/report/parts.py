"""The parts of a report. Each gives rows as it goes, so a crash keeps what came before it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vkops import runtime
from vkops.device import Device, devices
from vkops.diagnostics import facts
from vkops.diagnostics.bench import calls, copies, measure, peers, transfers, tuner, workloads
from vkops.diagnostics.check import trials
from vkops.diagnostics.check.cases import Case
from vkops.errors import DeviceError, DeviceLostError
from vkops.runtime.protocol import Memory
from vkops.runtime.vulkan import memory_types
from vkops.schedules import tuning
from vkops.schedules.table import ROWS

# Each item is a table's name and a row. A row replaces an earlier one that has the same first
# value.
Rows = Iterator[tuple[str, dict[str, Any]]]
FAULTS, UNMEASURED = "faults", "unmeasured"
_SHOWN_FAULTS = 20


@dataclass(frozen=True)
class ReportSettings:
    device: str | None
    runtime: str | None
    stand_in: str | None
    quick: bool
    deadline: float = 0  # A part starts nothing new after this `time.time()`.

    def open(self) -> Device:
        limits = {"kind": self.stand_in} if self.stand_in else {}
        return Device(self.device, runtime=self.runtime, limits=limits)

    @property
    def is_late(self) -> bool:
        return time.time() > self.deadline

    @property
    def repeats(self) -> int:
        return 3 if self.quick else 7

    def moved_bytes(self, device: Device) -> int:
        """Return how many bytes a workload grows to, or 0 on a software driver.

        That is more than a GPU's cache holds, and still fits in a small GPU's memory.
        """
        if device.info.kind == "software":
            return 0
        return min((128 if self.quick else 256) << 20, device.limits.memory_bytes // 8)


def _device(settings: ReportSettings) -> Rows:
    from vkops.runtime.vulkan.adapters import adapter  # This loads the Vulkan loader.

    for info in devices():
        names = ("index", "name", "kind", "vendor", "driver", "vulkan_version")
        yield "devices", {name: getattr(info, name) for name in names}
    device = settings.open()
    found = adapter(device.info)
    in_use = {
        "device": facts.summary(device),
        "driver_id": device.info.driver_id,
        "runtimes": ", ".join(runtime.installed()),
        "keeps NaN and infinity": found.dialect.preserves_specials,
        "timestamp bits": found.clock.valid_bits,
    }
    for name, value in (in_use | asdict(device.limits)).items():
        yield "in use", {"name": name, "value": value}
    unified = device.limits.unified_memory
    chosen = {use: memory_types.choose(found.memory_types, use, unified) for use in Memory}
    for index, kind in enumerate(found.memory_types):
        row = {"type": index, "heap": kind.heap, "heap MiB": kind.heap_bytes >> 20}
        uses = [use.name.lower() for use in Memory if chosen[use] == index]
        yield "memory types", row | {"properties": kind.properties, "first choice for": uses}


def _first_calls(settings: ReportSettings) -> Rows:
    """Run the three commonest operators. A software driver runs them as a discrete GPU too."""
    x = np.random.default_rng(0).standard_normal((1, 32, 96, 96), np.float32)
    paths = [settings.open()]
    if paths[0].limits.kind == "software":
        paths.append(replace(settings, stand_in="discrete").open())
    for device in paths:
        for operator, kwargs in (
            ("avg_pool2d", {"kernel_size": 2}),
            ("max_pool2d", {"kernel_size": 3, "stride": 2, "padding": 1}),
            ("upsample_nearest2d", {"scale_factors": 2}),
        ):
            name = f"{operator}, {device.limits.kind} path"
            row = measure.measure(name, Case(operator, (x,), kwargs), device, repeats=3)
            times = {"device ms": row.device_ms, "array to array ms": row.array_ms["vkops"]}
            # `measure` has raised an error if the result was wrong.
            yield "calls", {"call": name, "result": "right"} | times


def _check(settings: ReportSettings) -> Rows:
    device, rng, tally = settings.open(), np.random.default_rng(1), trials.Tally()
    later = trials.at_random(device, rng, until=0 if settings.quick else settings.deadline)
    yield from (("operators", tally.row(operator)) for operator in trials.ROWS)
    for outcome in itertools.chain(trials.every_operator(device, rng), later):
        tally.add(outcome)
        yield "operators", tally.row(outcome.operator)
        if outcome.fault and len(tally.faults) <= _SHOWN_FAULTS:
            yield FAULTS, {"fault": outcome.fault}


def _transfers(settings: ReportSettings) -> Rows:
    device = settings.open()
    for mib in (1, 32) if settings.quick else (1, 32, 128):
        yield "rates", transfers.rates(device, mib, settings.repeats)
    has_torch = not settings.quick and "torch" in peers.installed()
    yield from (("warm calls", row) for row in calls.costs(device, settings.repeats, has_torch))


def _tuning(settings: ReportSettings) -> Rows:
    """Tune the commonest kernels.

    The winners go to the report's own cache folder, where its benchmark finds them.
    """
    device, winners = settings.open(), tuning.Entries()
    kind = device.limits.kind
    # The time reaches only the commonest tasks of the kinds that have several schedules.
    common = [f"{name}/planar/4B" for name in tuner.KINDS if len(ROWS[name].all) > 1]
    for selector in ["copy", *(["block_pool/packed/4B/even"] if settings.quick else common)]:
        if settings.is_late:
            yield UNMEASURED, {"kernels": selector}
            continue
        faults: list[str] = []
        for key, winner, gain in tuner.tune(device, [selector], faults.append, settings.deadline):
            winners[key] = winner
            row = {
                "kernels": key,
                "schedule": winner.schedule,
                "tile": str(winner.tile or "default"),
            }
            yield "tiles", row | {"gain": gain}
        tuning.store(device.info, kind, winners)
        yield from ((FAULTS, {"fault": fault}) for fault in faults)
        contents = tuning.for_shipping(device.info, winners)
        yield "data file", {"name": tuning.shipped_name(device.info, kind), "contents": contents}


def _benchmark(settings: ReportSettings) -> Rows:
    device = settings.open()
    least = settings.moved_bytes(device)
    copy = copies.copy_gb_per_s(device, least or 16 << 20, settings.repeats)
    yield "workloads", {"workload": "a copy shader", "GB/s": copy}
    # Importing PyTorch takes seconds, and CUDA is NVIDIA's alone.
    rivals = (
        ["torch-cuda"] if device.info.vendor == "nvidia" and "torch" in peers.installed() else []
    )
    for workload in workloads.load():
        if settings.quick and workload.set != "core":
            continue
        if settings.is_late:
            yield UNMEASURED, {"workload": workload.id}
            continue
        try:
            row = measure.measure(
                workload.id,
                workload.case(),
                device,
                least_bytes=least,
                repeats=settings.repeats,
                modules=rivals,
            )
        except DeviceLostError:
            raise
        except DeviceError as error:
            yield FAULTS, {"fault": str(error)}
            continue
        found = {"workload": row.id, "GB/s": row.gb_per_s, "of a copy": row.gb_per_s / copy}
        found |= {"MiB": row.nbytes / 2**20, "timestamps ms": row.device_ms}
        found |= {f"{name} on the device ms": ms for name, ms in row.resident_ms.items()}
        found |= {f"{name} array to array ms": ms for name, ms in row.array_ms.items()}
        yield "workloads", found
        yield from (("notes", {"note": f"{row.id}: {note}"}) for note in row.notes)


class Part(NamedTuple):
    """One part of a report, with its time limits in a full run and in a quick one."""

    rows: Callable[[ReportSettings], Rows]
    seconds: int
    quick_seconds: int

    def limit(self, settings: ReportSettings) -> int:
        return self.quick_seconds if settings.quick else self.seconds


# The limits add up to less than 8 minutes, or less than 2 in a quick run. Unused time passes to
# later parts.
PARTS = {
    "device": Part(_device, 15, 6),
    "first calls": Part(_first_calls, 20, 18),
    "transfers": Part(_transfers, 25, 7),
    "check": Part(_check, 90, 40),
    "tuning": Part(_tuning, 140, 12),
    "benchmark": Part(_benchmark, 170, 27),
}
