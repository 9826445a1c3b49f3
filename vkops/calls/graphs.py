"""Builds a graph of checked calls, and runs it. An eager call is a graph of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from vkops.calls import checks, hosts
from vkops.calls.device_array import AnyArray, DeviceArray, refill, storage_of
from vkops.calls.spec import Spec
from vkops.compiler.builder import Builder
from vkops.compiler.descs import Layout, TensorDesc
from vkops.compiler.stages import Program, Value
from vkops.device import Device, engine_of, target_of
from vkops.engine.plan import Plan
from vkops.errors import ArgumentError

if TYPE_CHECKING:
    from vkops.calls.operator import Operator


class Symbol(NamedTuple):
    """An array or a Tensor in a graph."""

    value: Value
    on_host: bool
    index_limit: int | None = None


_Check = Callable[[Any], None]  # Of an operand's values.


class Executable(NamedTuple):
    plan: Plan
    input_checks: list[tuple[int, _Check]]
    output_checks: list[tuple[int, _Check]]  # Of intermediates, which are downloaded for this.
    index_limits: list[int | None]
    narrowing: str | None  # The first operator that narrows float64.

    def run(
        self,
        device: Device,
        inputs: Sequence[AnyArray],
        storages: Sequence[Any],
        outs: Sequence[AnyArray],
        tensor_type: type[DeviceArray],
        is_compiled: bool = False,
    ) -> list[Any]:
        """Given the inputs and their storage. The caller holds the engine's lock."""
        plan, input_checks, output_checks, limits, narrowing = self
        for position, check in input_checks:
            check(inputs[position])
        if narrowing:
            checks.warn_of_narrowing(narrowing)
        engine = engine_of(device)
        targets: list[Any] = plan.host_results
        if outs:
            targets = list(map(storage_of, outs))
        elif any(targets):
            # A compiled function takes no `out`, so its results are pinned if its arrays are.
            empty = hosts.allocator_like(engine, inputs) if is_compiled else hosts.empty
            targets = [desc and empty(desc) for desc in targets]
        stored: Any = engine.run(plan, storages, targets, not is_compiled)
        for position, check in output_checks:
            check(stored[position])
        if targets is plan.host_results:
            return list(map(tensor_type, repeat(device), stored, limits))
        if not outs:
            return [
                result if desc else tensor_type(device, result, limit)
                for result, desc, limit in zip(stored, plan.host_results, limits, strict=True)
            ]
        for out, result, limit in zip(outs, stored, limits, strict=True):
            if isinstance(out, DeviceArray):
                refill(out, result, limit)
        return list(outs)


class Graph:
    def __init__(self, device: Device) -> None:
        self._device, self._builder = device, Builder(target_of(device))
        self._inputs: list[Symbol] = []
        self._unchecked: list[tuple[Symbol, _Check]] = []
        self._narrowing: str | None = None

    def input(self, desc: TensorDesc, on_host: bool) -> Symbol:
        self._inputs.append(Symbol(Value(desc), on_host))
        return self._inputs[-1]

    def note_narrowing(self, operator: str) -> None:
        self._narrowing = self._narrowing or operator

    def apply(
        self, operator: Operator, spec: Spec, operands: Sequence[Symbol], has_out: bool = False
    ) -> list[Symbol]:
        on_host = spec.to_host
        if on_host is None:
            on_host = all(operand.on_host for operand in operands[: operator.leading])
        if not (has_out or spec.may_fuse_away):
            checks.check_room(operator.name, spec, None if on_host else self._device)
        if any(spec.narrows(operand.value.desc.dtype) for operand in operands):
            self.note_narrowing(operator.name)
        for position, bound in spec.index_bounds.items():
            limit = operands[position].index_limit
            if limit is None or limit > bound:
                check = partial(checks.check_indices, operator.name, bound)
                self._unchecked.append((operands[position], check))
        for position, refuse in spec.value_checks.items():
            check = partial(checks.check_values, operator.name, refuse)
            self._unchecked.append((operands[position], check))
        try:
            values = spec.lower(self._builder, *(operand.value for operand in operands))
        except ArgumentError as error:  # Past one of this device's limits.
            raise ArgumentError(f"{operator.name}: {error}") from None
        known = {operand.value: operand.index_limit for operand in operands}
        return [
            Symbol(value, on_host, spec.index_limits.get(position, known.get(value)))
            for position, value in enumerate(values)
        ]

    def placed(self, symbol: Symbol, layout: Layout | None) -> Symbol:
        """In a Tensor of this layout, or with none in an array."""
        value = symbol.value
        if layout or value.desc.is_packed:
            value = self._builder.relayout(value, layout or "planar")
        return Symbol(value, not layout, symbol.index_limit)

    def placed_like(self, symbol: Symbol, out: AnyArray) -> Symbol:
        """The device makes the layout of `out`, so that the host need not rearrange anything."""
        if isinstance(out, DeviceArray):
            return self.placed(symbol, out.layout)
        layout = hosts.desc_of(out, symbol.value.desc.batched).layout
        return Symbol(self._builder.relayout(symbol.value, layout), True, symbol.index_limit)

    def program(self, outputs: Sequence[Value]) -> Program:
        return self._builder.finish([symbol.value for symbol in self._inputs], outputs)

    def finish(self, results: Sequence[Symbol]) -> Executable:
        inputs, returned = [symbol.value for symbol in self._inputs], list(results)
        input_checks, output_checks = [], []
        for symbol, check in self._unchecked:
            if symbol.value in inputs:
                input_checks.append((inputs.index(symbol.value), check))
            else:
                output_checks.append((len(returned), check))
                returned.append(symbol._replace(on_host=True))
        tensors = [symbol.value for symbol in self._inputs if not symbol.on_host]
        outputs: list[Value] = []
        for symbol in returned:
            value = self.placed(symbol, None).value if symbol.on_host else symbol.value
            # Each result has memory of its own.
            is_taken = value in outputs or (value in tensors and not symbol.on_host)
            outputs.append(self._builder.copy(value, value.desc) if is_taken else value)
        on_host = [symbol.on_host for symbol in (*self._inputs, *returned)]
        plan = Plan(self.program(outputs), on_host, engine_of(self._device).executor)
        limits = [symbol.index_limit for symbol in returned]
        return Executable(plan, input_checks, output_checks, limits, self._narrowing)
