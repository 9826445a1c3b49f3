"""Searches for one family of kernels' best tile, a size at a time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops.compiler import tuning
from vkops.compiler.tuning import Tile
from vkops.device import Device, engine_of
from vkops.diagnostics.bench import timing
from vkops.diagnostics.bench.copies import copier
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.dtypes import Array

FAMILIES = tuple(tuning.default("software").tiles)

# Kinds of call for each family, with a height and a width.
CALLS: dict[str, list[tuple[str, dict[str, Any], tuple[int, int]]]] = {
    "blocks": [
        ("max_pool2d", {"kernel_size": 2}, (128, 160)),
        ("avg_pool2d", {"kernel_size": 3}, (69, 75)),
    ],
    "sliding": [
        ("max_pool2d", {"kernel_size": 3, "stride": 2, "padding": 1}, (96, 128)),
        ("avg_pool2d", {"kernel_size": 5, "stride": 1, "padding": 2}, (38, 50)),
    ],
    "sweep": [("interpolate", {"scale_factor": 3, "mode": "bilinear"}, (36, 48))],
    "nearest": [
        ("interpolate", {"scale_factor": 2}, (48, 64)),
        ("interpolate", {"scale_factor": 1.5}, (45, 61)),
    ],
    "table": [
        ("adaptive_avg_pool2d", {"output_size": 9}, (70, 90)),
        ("interpolate", {"scale_factor": 0.4, "mode": "bilinear", "antialias": True}, (96, 128)),
    ],
}
_CHANNELS, _GPU_BATCH, _REPEATS = 48, 32, 7
_WORTHWHILE = 1.05  # A smaller gain is likely to be noise.


class _Probe(NamedTuple):
    call: Callable[..., Any]
    expected: Array
    exact: bool

    def fault(self) -> str | None:
        # Written over other values, or a gap would show the last tile's right answer.
        used = self.call()
        stale = vkops.tensor(self.expected + 1, layout=used.layout, device=used.device)
        return mismatch(self.call(out=stale), self.expected, exact=self.exact)


def _probes(device: Device, family: str) -> list[_Probe]:
    name, lanes = family.split("/")
    batch = 1 if device.info.kind == "software" else _GPU_BATCH
    if name == "copy":
        return [_Probe(*copier(device, batch << 23), exact=True)]
    probes, rng = [], np.random.default_rng(0)
    for operator, kwargs, plane in CALLS[name]:
        case = Case(operator, (rng.standard_normal((1, _CHANNELS, *plane), np.float32),), kwargs)
        larger, expected = case.repeated(batch), np.concatenate([case.expected] * batch)
        x = vkops.tensor(
            *larger.operands, layout="planar" if lanes == "1" else "packed", device=device
        )
        probes.append(_Probe(partial(case.function(vkops), x), expected, case.is_exact))
    return probes


def _costs(
    device: Device,
    family: str,
    tiles: Iterable[Tile],
    probes: list[_Probe],
    say: Callable[[str], None],
) -> dict[Tile, float]:
    """The geometric mean of the probes' times, for each tile whose results are right."""
    engine, watches = engine_of(device), {}
    usual = engine.executor.tuning.with_tiles(tuning.shipped(device.info, device.limits.kind).tiles)
    for tile in tiles:
        engine.retune(usual.with_tiles({family: tile}))
        if fault := next(filter(None, map(_Probe.fault, probes)), None):
            say(f"{family} is wrong with {tile}, which is left out: {fault}")
        else:
            watches[tile] = [timing.stopwatch(device, probe.call) for probe in probes]
    rounds = [[[watch() for watch in group] for group in watches.values()] for _ in range(_REPEATS)]
    medians = np.median(rounds, axis=0)
    return {
        tile: math.prod(times) ** (1 / len(times))
        for tile, times in zip(watches, medians, strict=True)
    }


def tune(
    device: Device, family: str, say: Callable[[str], None], deadline: float = math.inf
) -> tuple[Tile, float]:
    """The winner, and its gain over the default in a last race between the two.

    No new tile is tried after the deadline, which is by `time.time`.
    """
    probes = _probes(device, family)
    allowed = [
        tile for tile in tuning.candidates(family) if tile.workgroup <= device.limits.workgroup_size
    ]
    best = usual = tuning.shipped(device.info, device.limits.kind).tiles[family]
    for size in ("columns", "rows", "workgroup"):
        rivals = [tile for tile in allowed if tile._replace(**{size: getattr(best, size)}) == best]
        costs = _costs(device, family, (t for t in rivals if time.time() < deadline), probes, say)
        best = min(costs, key=costs.__getitem__, default=best)
    final = _costs(device, family, {usual, best}, probes, say)
    if best not in final:
        raise vkops.DeviceError(
            f"{family} is wrong with every tile; run `vkops check` and report it"
        )
    gain = final.get(usual, math.inf) / final[best]
    return (best, gain) if gain >= _WORTHWHILE else (usual, 1.0)
