"""Runs a function on stand-ins for its arrays, and records its vkops calls as one program."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

from vkops import calls, hosts
from vkops.calls import Held
from vkops.device import Device, common_device
from vkops.dispatch.plan import Plan
from vkops.dtypes import DType, Shape
from vkops.errors import ArgumentError, ArgumentTypeError
from vkops.meta.operators import Operator
from vkops.meta.spec import Operand
from vkops.ops.builder import Builder
from vkops.ops.forms import Layout
from vkops.ops.stages import Value
from vkops.tensors import Tensor, check_layout, fastest_layout

active: ContextVar[Tracer | None] = ContextVar("vkops.tracer", default=None)


class _NoValues(ArgumentTypeError, AttributeError):
    """`hasattr` still works."""


@dataclass(frozen=True, eq=False, repr=False)
class Traced:
    """Has an array's shape and type, and no values."""

    _tracer: Tracer
    _value: Value
    _on_host: bool
    _index_limit: int | None = None

    @property
    def shape(self) -> Shape:
        return self._value.form.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        return self._value.form.dtype

    @property
    def layout(self) -> Layout:
        return self._value.form.layout

    @property
    def device(self) -> Device:
        return self._tracer.device

    def to(self, layout: Layout) -> Traced:
        check_layout(layout, self.device)
        return replace(self, _value=self._tracer.builder.relayout(self._value, layout))

    def numpy(self) -> Traced:
        return replace(self.to("planar"), _on_host=True)

    def _as_tensor(self, layout: Layout | None, device: Device | None) -> Traced:
        common_device("compile", (self.device, device or self.device))
        return replace(self.to(layout or fastest_layout(self._value.form)), _on_host=False)

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise _NoValues(
            "an array has no values inside vkops.compile, only a shape and a type;"
            " move indexing, arithmetic, casts and tests of values out of the function"
        )

    __getattr__ = __array__ = __getitem__ = __bool__ = __neg__ = __abs__ = __pow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __rtruediv__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


class IndexCheck(NamedTuple):
    operator: str
    position: int  # Among the inputs, or else among the outputs.
    plane: int


class Graph(NamedTuple):
    plan: Plan
    captured: list[Held]  # Inputs after the arguments: arrays that the function found elsewhere.
    input_checks: list[IndexCheck]
    output_checks: list[IndexCheck]  # Indices that only a run can vouch for come back with it.
    index_limits: list[int | None]
    narrowing: list[str]


class Tracer:
    def __init__(self, device: Device) -> None:
        self.device, self.builder = device, Builder(device.limits)
        self._inputs: list[Traced] = []
        self._captured: list[Held] = []
        self._unchecked: list[tuple[str, Traced, int]] = []
        self._narrowing: list[str] = []

    def argument(self, held: Held) -> Traced:
        if isinstance(held, Tensor):
            common_device("compile", (self.device, held.device))
            traced = Traced(self, Value(held._stored.form), False)
        else:
            traced = Traced(self, Value(hosts.upload_form("compile: an array", held)), True)
        self._inputs.append(traced)
        return traced

    def _operand(self, name: str, value: Any) -> Traced:
        if not isinstance(value, Traced):
            self._captured.append(calls.accept(name, value))
            return self.argument(self._captured[-1])
        if value._tracer is not self:
            raise ArgumentError(f"{name} is left over from another trace; pass it as an argument")
        return value

    def call(
        self,
        operator: Operator,
        operands: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        out: Any,
    ) -> Traced | tuple[Traced, ...]:
        name = operator.name
        if out is not None:
            raise ArgumentError(f"{name}: out has no use inside vkops.compile; return the result")
        inputs = list(map(self._operand, operator.labels, operands))
        spec = operator.describe([Operand(x.shape, x.dtype) for x in inputs], args, kwargs)
        calls.check_room(name, spec, None if inputs[0]._on_host else self.device)
        if spec.dtype != inputs[0].dtype:
            self._narrowing.append(name)
        if spec.follows_indices:
            limit = inputs[1]._index_limit
            if limit is None or limit > spec.indexed_plane:
                self._unchecked.append((name, inputs[1], spec.indexed_plane))
        values = self.builder.apply(spec, [traced._value for traced in inputs])
        limits = zip(values, calls.index_limits(spec), strict=True)
        results = tuple(Traced(self, value, inputs[0]._on_host, limit) for value, limit in limits)
        return results if spec.returns_indices else results[0]

    def finish(self, results: Sequence[Any]) -> Graph:
        returned = [self._operand("compile: a result", result) for result in results]
        inputs = [traced._value for traced in self._inputs]
        input_checks, output_checks = [], []
        for name, indices, plane in self._unchecked:
            if indices._value in inputs:
                input_checks.append(IndexCheck(name, inputs.index(indices._value), plane))
            else:
                output_checks.append(IndexCheck(name, len(returned), plane))
                returned.append(indices.numpy())
        outputs: list[Value] = []
        for traced in returned:
            value = (
                traced.numpy() if traced._on_host and traced._value.form.is_packed else traced
            )._value
            # Each result has memory of its own.
            outputs.append(
                self.builder.copy(value, value.form) if value in inputs + outputs else value
            )
        on_host = [traced._on_host for traced in self._inputs + returned]
        plan = Plan(self.builder.finish(inputs, outputs), on_host, self.device._dispatcher.executor)
        limits = [traced._index_limit for traced in returned]
        return Graph(plan, self._captured, input_checks, output_checks, limits, self._narrowing)
