"""Checks and times one workload, beside its peers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import vkops
from vkops.compiler.descs import Layout
from vkops.device import Device
from vkops.diagnostics.bench import peers, timing
from vkops.diagnostics.bench.peers import Entrant
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import as_arrays, mismatch
from vkops.dtypes import DType
from vkops.errors import DeviceError

_PEER_TOLERANCE = 1e-2  # Peers are only checked for doing the same job.


@dataclass
class Measurement:
    """Times are medians in milliseconds, by library."""

    id: str
    layout: str
    nbytes: int  # It reads and writes this many in all.
    device_ms: float  # This is by the device's timestamps.
    array_ms: dict[str, float]
    resident_ms: dict[str, float]  # One call on data that is on the device, and the wait for it.
    notes: list[str] = field(default_factory=list)

    @property
    def gb_per_s(self) -> float:
        return self.nbytes / self.device_ms / 1e6


def waited(device: Device, function: Callable[..., Any], *operands: Any) -> Callable[[], Any]:
    def call() -> Any:
        results = function(*operands)
        device.synchronize()
        return results

    return call


def verify(name: str, results: Any, expected: Any, *, exact: bool, copies: int = 1) -> None:
    if fault := mismatch(results, expected, exact=exact, copies=copies):
        raise DeviceError(f"{name} gave a wrong result: {fault}; run `vkops check` and report it")


def _agreeing(
    module: str, case: Case, expected: Any, scale: int, device: Device, notes: list[str]
) -> list[Entrant]:
    kept = []
    try:
        for entrant in peers.entrants(module, case, device):
            pairs = zip(as_arrays(entrant.read(entrant.call())), expected, strict=True)
            if all(
                a.shape == (scale * len(b), *b.shape[1:])
                and np.allclose(a[-len(b) :], b, _PEER_TOLERANCE, _PEER_TOLERANCE)
                for a, b in pairs
            ):
                kept.append(entrant)
            else:
                notes.append(f"{entrant.name} gave another result, and is left out")
    except (RuntimeError, ImportError) as error:
        notes.append(f"{module} failed, and is left out: {str(error).splitlines()[0]}")
    return kept


def _race(entrants: Sequence[Entrant], resident: bool, repeats: int) -> dict[str, float]:
    return timing.alternate({e.name: e.call for e in entrants if e.resident is resident}, repeats)


def measure(
    name: str,
    case: Case,
    device: Device,
    *,
    layout: Layout | None = None,
    scale: int = 1,
    least_bytes: int = 0,
    repeats: int = 15,
    modules: Sequence[str] = (),
) -> Measurement:
    """Check one case, and time it beside the peers in `modules`.

    The batch is repeated `scale` times, or as often as it takes to move `least_bytes`.
    """
    nbytes = sum(array.nbytes for array in (*case.operands, *as_arrays(case.expected)))
    scale = max(scale, -(-least_bytes // nbytes))
    case, expected = case.repeated(scale), tuple(as_arrays(case.expected))
    function, notes = case.function(vkops), list[str]()
    tensors = [vkops.tensor(operand, layout=layout, device=device) for operand in case.operands]
    entrants = [
        Entrant("vkops", False, lambda: function(*case.operands)),
        Entrant("vkops", True, waited(device, function, *tensors)),
    ]
    with device:
        for entrant in entrants:
            verify(name, entrant.call(), expected, exact=case.is_exact, copies=scale)
        for module in modules:
            entrants += _agreeing(module, case, expected, scale, device, notes)
        return Measurement(
            name,
            tensors[0].layout,
            nbytes * scale,
            timing.device_time(device, lambda: function(*tensors), repeats),
            _race(entrants, False, repeats),
            _race(entrants, True, repeats),
            notes,
        )


def _chain(operators: Any, x: Any) -> Any:
    smoothed = operators.avg_pool2d(x, 3, 1, 1)
    return operators.upsample_nearest2d(operators.max_pool2d(smoothed, 2), scale_factors=2)


def measure_chain(
    device: Device, dtype: DType, scale: int, layout: Layout | None, repeats: int
) -> dict[str, float]:
    """Time a chain of average, max and nearest on (64, 56, 56) images, eager and compiled."""
    x = np.random.default_rng(0).standard_normal((scale, 64, 56, 56)).astype(dtype)
    expected, on_device = _chain(vkops.reference, x), vkops.tensor(x, layout=layout, device=device)
    ways = {
        "eager": lambda x: _chain(vkops, x),
        "compiled": vkops.compile(lambda x: _chain(vkops, x)),
    }
    calls = {
        f"{way}, {where}": waited(device, function, operand)
        for where, operand in (("array to array", x), ("on the device", on_device))
        for way, function in ways.items()
    }
    with device:
        for name, call in calls.items():
            verify(f"the chain ({name})", call(), expected, exact=False)
        return timing.alternate(calls, repeats)
