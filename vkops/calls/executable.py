"""A graph of calls that has been planned, and is run with its checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from vkops.calls import hosts
from vkops.calls.device_array import AnyArray, DeviceArray, refill, storage_of
from vkops.device import Device, engine_of
from vkops.engine.plan import Plan

# Such a function raises an error if an operand holds a refused value.
ValueCheck = Callable[[Any], None]


class Executable(NamedTuple):
    """A graph's plan, with the checks of values that go with each run."""

    plan: Plan
    input_checks: list[tuple[int, ValueCheck]]
    # These check intermediate values, which are downloaded for that purpose.
    output_checks: list[tuple[int, ValueCheck]]
    value_ranges: list[range | None]

    def run(
        self,
        device: Device,
        inputs: Sequence[AnyArray],
        storages: Sequence[Any],
        outs: Sequence[AnyArray],
        tensor_type: type[DeviceArray],
        empty: hosts.Allocator = hosts.empty,
    ) -> list[Any]:
        """Return the results for these inputs. The caller holds the engine's lock.

        Results go into `outs` if there are any. Otherwise `empty` makes each host array, and each
        result that stays on the device becomes a `tensor_type`.
        """
        plan, input_checks, output_checks, ranges = self
        for position, check in input_checks:
            check(inputs[position])
        engine = engine_of(device)
        targets: list[Any] = plan.host_results
        if outs:
            targets = list(map(storage_of, outs))
        elif any(targets):
            targets = [desc and empty(engine, desc) for desc in targets]
        stored: Any = engine.run(plan, storages, targets)
        for position, check in output_checks:
            check(stored[position])
        if targets is plan.host_results:
            return list(map(tensor_type, repeat(device), stored, ranges))
        if not outs:
            return [
                result if desc else tensor_type(device, result, known)
                for result, desc, known in zip(stored, plan.host_results, ranges, strict=True)
            ]
        for out, result, known in zip(outs, stored, ranges, strict=True):
            if isinstance(out, DeviceArray):
                refill(out, result, known)
        return list(outs)
