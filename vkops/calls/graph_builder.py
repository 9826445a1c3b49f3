"""Builds a graph from checked calls. An eager call is a graph of one call."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from vkops import dtypes
from vkops.calls import checks, hosts
from vkops.calls.device_array import AnyArray, DeviceArray
from vkops.calls.executable import Executable, ValueCheck
from vkops.calls.spec import OperatorLike, Spec
from vkops.compiler.builder import Builder
from vkops.compiler.descs import Layout, TensorDesc
from vkops.compiler.stages import Program, Value
from vkops.device import Device, engine_of, target_of
from vkops.engine.plan import Plan
from vkops.errors import NamedErrors


class Symbol(NamedTuple):
    """An array or a Tensor in a graph."""

    value: Value
    on_host: bool
    value_range: range | None = None  # Its integers are known to lie in this range.


class GraphBuilder:
    """A graph under construction. Add inputs and calls to it, and then `finish` it."""

    def __init__(self, device: Device) -> None:
        self._device, self._builder = device, Builder(target_of(device))
        self._inputs: list[Symbol] = []
        self._unchecked: list[tuple[Symbol, ValueCheck]] = []
        self._calls = 0

    def input(self, desc: TensorDesc, on_host: bool) -> Symbol:
        possible = dtypes.range_of(desc.dtype) if desc.dtype.kind in "iu" else None
        self._inputs.append(Symbol(Value(desc), on_host, possible))
        return self._inputs[-1]

    def apply(
        self, operator: OperatorLike, spec: Spec, operands: Sequence[Symbol], has_out: bool = False
    ) -> list[Symbol]:
        """Lower one checked call into the graph, and return the symbols of its results.

        Checks that need the operands' values are noted here, and made when the graph runs.
        """
        on_host = spec.to_host
        if on_host is None:
            on_host = all(operand.on_host for operand in operands[: operator.leading])
        if not (has_out or spec.may_fuse_away):
            checks.check_room(operator.name, spec, None if on_host else self._device)
        for position, bound in spec.index_bounds.items():
            if not bound.admits(operands[position].value_range):
                check = partial(checks.check_indices, operator.name, bound)
                self._unchecked.append((operands[position], check))
        for position, refuse in spec.value_checks.items():
            check = partial(checks.check_values, operator.name, refuse)
            self._unchecked.append((operands[position], check))
        with NamedErrors(operator.name):  # The call may be past one of this device's limits.
            values = spec.lower(self._builder, *(operand.value for operand in operands))
        self._calls += 1
        ranges = spec.value_ranges(*(operand.value_range for operand in operands))
        return [Symbol(value, on_host, ranges.get(n)) for n, value in enumerate(values)]

    def placed(self, symbol: Symbol, layout: Layout | None) -> Symbol:
        """Return the symbol as a Tensor of this layout, or as a host array if `layout` is None."""
        value = symbol.value
        if layout or value.desc.is_packed:
            value = self._builder.relayout(value, layout or "planar")
        return Symbol(value, not layout, symbol.value_range)

    def placed_like(self, symbol: Symbol, out: AnyArray) -> Symbol:
        """Return the symbol in the place and the layout of `out`.

        The device makes that layout, so that the host need not rearrange anything.
        """
        if isinstance(out, DeviceArray):
            return self.placed(symbol, out.layout)
        layout = hosts.desc_of(out, symbol.value.desc.batched).layout
        return Symbol(self._builder.relayout(symbol.value, layout), True, symbol.value_range)

    def program(self, outputs: Sequence[Value]) -> Program:
        return self._builder.finish([symbol.value for symbol in self._inputs], outputs)

    def finish(self, results: Sequence[Symbol]) -> Executable:
        """Plan the graph with these results, and return it ready to run."""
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
            # Each result needs memory of its own, so a repeated value or an input Tensor is copied.
            is_taken = value in outputs or (value in tensors and not symbol.on_host)
            outputs.append(self._builder.copy(value, value.desc) if is_taken else value)
        on_host = [symbol.on_host for symbol in (*self._inputs, *returned)]
        plan = Plan(self.program(outputs), on_host, engine_of(self._device).executor, self._calls)
        ranges = [symbol.value_range for symbol in returned]
        return Executable(plan, input_checks, output_checks, ranges)
