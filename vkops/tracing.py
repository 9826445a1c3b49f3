"""Runs a function on stand-ins for its arrays, and records its vkops calls as one graph."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

from vkops.calls import arrays, eager, hosts, routing
from vkops.calls.device_array import AnyArray, DeviceArray, accept, signature_of, storage_of
from vkops.calls.graphs import Executable, Graph, Symbol
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Operand
from vkops.compiler.descs import Layout
from vkops.device import Device, common_device, engine_of
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.operators.move import MOVE, check_layout
from vkops.operators.tensor.methods import Methods
from vkops.support.lru import Lru


class _NoValues(ArgumentTypeError, AttributeError):
    """`hasattr` still works."""


class Traced(Methods):
    """Has an array's shape and type, and no values."""

    def __init__(self, tracer: Tracer, symbol: Symbol, number: int) -> None:
        self._tracer, self._symbol, self._number = tracer, symbol, number

    @property
    def shape(self) -> Shape:
        return self._symbol.value.desc.shape

    @property
    def dtype(self) -> DType:
        return self._symbol.value.desc.dtype

    @property
    def layout(self) -> Layout:
        return self._symbol.value.desc.layout

    @property
    def device(self) -> Device:
        return self._tracer.device

    def to(self, layout: Layout) -> Traced:
        check_layout(layout, self.device)
        return MOVE((self,), (layout, None))

    def numpy(self) -> Traced:
        return MOVE((self,), ("planar", True))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _NoValues(
            "an array has no values inside vkops.compile, only a shape and a type;"
            " use vkops' operators there, and move NumPy and tests of values out of the function."
            " To index a table by it, make the table a Tensor with vkops.tensor"
        )

    __getattr__ = __array__ = __bool__ = __pow__ = _refuse


def as_tensor(traced: Traced, layout: Layout | None, device: Device | None) -> Any:
    common_device("compile", device, traced.device)
    layout = traced._symbol.value.desc.fastest_layout if layout is None else layout
    check_layout(layout, traced.device)
    return MOVE((traced,), (layout, False))


class Tracer:
    """An interpreter of calls."""

    def __init__(self, device: Device) -> None:
        self.device, self.graph = device, Graph(device)
        self.captured: list[AnyArray] = []  # Inputs after the arguments: arrays found elsewhere.
        self.log: list[Hashable] = []  # Two traces with the same log have the same graph.
        self._stand_ins: dict[int, tuple[object, Traced]] = {}
        self._count = 0

    def _stand_in(self, symbol: Symbol) -> Traced:
        self._count += 1
        return Traced(self, symbol, self._count)

    def argument(self, held: AnyArray) -> Traced:
        self.log.append(signature_of(held))
        if isinstance(held, DeviceArray):
            common_device("compile", self.device, held.device)
            return self._stand_in(self.graph.input(storage_of(held).desc, False))
        return self._stand_in(self.graph.input(hosts.upload_desc("compile: an array", held), True))

    def operand(self, name: str, value: Any) -> Traced:
        if isinstance(value, Traced):
            if value._tracer is not self:
                raise ArgumentError(
                    f"{name} is left over from another trace; pass it as an argument"
                )
            return value
        if id(value) not in self._stand_ins:
            self.captured.append(accept(name, value))
            self._stand_ins[id(value)] = value, self.argument(self.captured[-1])
        return self._stand_ins[id(value)][1]

    def __call__(
        self, operator: Operator, operands: tuple[Any, ...], options: Options, out: Any
    ) -> Any:
        if arrays.is_torch(operands[0]):
            return routing.under(routing.to_torch, operator, operands, options, out)
        if out is not None:
            raise ArgumentError(
                f"{operator.name}: out has no use inside vkops.compile; return the result"
            )
        inputs = list(map(self.operand, operator.labels, operands))
        spec = operator.check([Operand(x.shape, x.dtype) for x in inputs], options)
        self.log.append((operator, tuple(x._number for x in inputs), eager.fingerprint(options)))
        symbols = self.graph.apply(operator, spec, [x._symbol for x in inputs])
        results = tuple(map(self._stand_in, symbols))
        return results[0] if len(results) == 1 else results

    def returned(self, results: Sequence[Any]) -> list[Symbol]:
        stand_ins = [self.operand("compile: a result", result) for result in results]
        self.log.append(tuple(x._number for x in stand_ins))
        return [x._symbol for x in stand_ins]

    def planned(self, results: Sequence[Any], cache: Lru[Any], recurs: bool = False) -> Executable:
        """A trace that `recurs`, or has captured arrays, finds its plan in the cache next time."""
        symbols, key = self.returned(results), tuple(self.log)
        if not (executable := cache.get(key)):
            executable = self.graph.finish(symbols)
            engine_of(self.device).guarded(lambda executor: executor.reserve_tables())
            if recurs or self.captured:
                cache.put(key, executable, executable.plan.weight)
        return executable
