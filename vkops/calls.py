"""Runs one operator on arrays or Tensors: signature, meta, plan, dispatch."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from vkops import arrays, hosts
from vkops.device import Device, common_device, current_device, current_if_open
from vkops.dispatch.plan import Plan
from vkops.dtypes import Array
from vkops.errors import ArgumentError
from vkops.meta.operators import Operator
from vkops.meta.spec import Operand, Spec
from vkops.ops.builder import Builder
from vkops.ops.forms import Form
from vkops.ops.stages import Value
from vkops.tensors import Tensor

Held = Array | Tensor


class _Prepared(NamedTuple):
    spec: Spec
    plan: Plan
    narrows: bool
    index_limits: tuple[int | None, ...]


def accept(name: str, value: Any) -> Held:
    return value if isinstance(value, Tensor) else arrays.as_array(name, value)


def operand_of(held: Held) -> Operand:
    return Operand(held.shape, held.dtype) if isinstance(held, Tensor) else arrays.operand_of(held)


def signature_of(held: Held) -> Hashable:
    """All that a plan depends on."""
    if isinstance(held, Tensor):
        return held._stored.form
    return held.shape, held.dtype, hosts.fastest_axis(held)


def fingerprint(value: object) -> Hashable:
    """Unlike equality, this tells 2 from 2.0 and 1 from True, and it takes lists."""
    try:
        return pickle.dumps(value)
    except (pickle.PickleError, TypeError, AttributeError):
        return object()


def index_limits(spec: Spec) -> tuple[int | None, ...]:
    """What is known of each result as indices."""
    inside = spec.returns_indices and not spec.misses_input
    return (None, spec.indexed_plane if inside else None)[: len(spec.results)]


def check_indices(operator: str, indices: Held, plane: int) -> None:
    if not isinstance(indices, Tensor):
        limit = arrays.index_limit(indices)
    elif indices._index_limit is None or indices._index_limit > plane:
        limit = indices._index_limit = arrays.index_limit(indices.numpy())
    else:
        return
    arrays.check_index_limit(operator, limit, plane)


def _check_outs(operator: str, outs: Sequence[Any], spec: Spec, inputs: Sequence[Held]) -> None:
    arrays.check_out_count(operator, outs, len(spec.results))
    for position, (out, result) in enumerate(zip(outs, spec.results, strict=True)):
        others = [*inputs, *outs[:position]]
        if not isinstance(out, Tensor):
            arrays.check_out(operator, out, result, others)
        elif any(out is other for other in others):
            raise ArgumentError(f"{operator}: out is also another argument; give a separate Tensor")
        else:
            arrays.check_out_type(operator, out.dtype, result.dtype)


def _prepare(device: Device, spec: Spec, inputs: Sequence[Held], outs: Sequence[Any]) -> _Prepared:
    on_host = [not isinstance(held, Tensor) for held in inputs]
    forms = [
        h._stored.form if isinstance(h, Tensor) else hosts.form_of(h, spec.batched) for h in inputs
    ]
    narrows = forms[0].dtype != spec.dtype
    if on_host[0]:
        forms[0] = forms[0]._replace(dtype=spec.dtype)
    builder, values = Builder(device.limits), list(map(Value, forms))
    results = list(builder.apply(spec, values))
    for position, out in enumerate(outs):
        if isinstance(out, Tensor):
            results[position] = builder.relayout(results[position], out.layout)
        elif results[position].form.is_packed:
            results[position] = builder.relayout(results[position], "planar")
    on_host += [not isinstance(out, Tensor) for out in outs] or on_host[:1] * len(results)
    plan = Plan(builder.finish(values, results), on_host, device._dispatcher.executor)
    return _Prepared(spec, plan, narrows, index_limits(spec))


def call(
    operator: Operator,
    operands: tuple[Any, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
) -> Any:
    name = operator.name
    inputs = list(map(accept, operator.labels, operands))
    outs = arrays.destinations(out)
    owners = [held.device for held in (*inputs, *outs) if isinstance(held, Tensor)]
    device = common_device(name, owners) or current_if_open()
    if device is None:  # A bad argument should not wait for a device, or need one.
        operator.describe(list(map(operand_of, inputs)), args, kwargs)
        device = current_device()
    with device._dispatcher.locked():
        homes = tuple([isinstance(held, Tensor) and held.layout for held in outs])
        key = operator, tuple(map(signature_of, inputs)), fingerprint((args, kwargs)), homes
        prepared = device._calls.get(key)
        spec = (
            prepared.spec
            if prepared
            else operator.describe(list(map(operand_of, inputs)), args, kwargs)
        )
        if out is not None:
            _check_outs(name, outs, spec, inputs)
        if spec.follows_indices:
            check_indices(name, inputs[1], spec.indexed_plane)
        if not prepared:
            if out is None:
                check_room(name, spec, device if isinstance(inputs[0], Tensor) else None)
            prepared = _prepare(device, spec, inputs, outs)
            device._calls.put(key, prepared, prepared.plan.weight)
        if prepared.narrows:
            arrays.warn_of_narrowing(name)
        results = _run(device, prepared, inputs, outs)
    return results if spec.returns_indices else results[0]


def check_room(operator: str, spec: Spec, device: Device | None) -> None:
    """Refuse a result that no memory could hold, before any time goes into planning it."""
    nbytes = sum(Form(*result, "planar", spec.batched).nbytes for result in spec.results)
    if device is None:
        hosts.check_room(operator, spec.shape, nbytes)
    elif nbytes > device.limits.memory_bytes:
        raise device._dispatcher.executor.pool.exhausted(nbytes)


def _run(device: Device, prepared: _Prepared, inputs: Sequence[Held], outs: Sequence[Held]) -> Any:
    plan, limits = prepared.plan, prepared.index_limits
    operands = [held._stored if isinstance(held, Tensor) else held for held in inputs]
    if not outs and not plan.on_host[0]:
        stored: Any = device._dispatcher.run(plan, operands, [None] * len(limits))
        return tuple([Tensor(device, *result) for result in zip(stored, limits, strict=True)])
    outs = outs or [hosts.empty(value.form) for value in plan.program.outputs]
    targets = [held._stored if isinstance(held, Tensor) else held for held in outs]
    stored = device._dispatcher.run(plan, operands, targets)
    for held, result, limit in zip(outs, stored, limits, strict=True):
        if isinstance(held, Tensor):
            held._stored, held._index_limit = result, limit
    return tuple(outs)
