"""Runs one operator on arrays or Tensors, as a graph of one node."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Sequence
from typing import Any

from vkops.calls import checks, hosts
from vkops.calls.device_array import AnyArray, DeviceArray, operand_of, storage_of, unpack
from vkops.calls.executable import Executable
from vkops.calls.graph_builder import GraphBuilder
from vkops.calls.spec import OperatorLike, Spec
from vkops.device import Device, common_device, current_device, current_if_open, engine_of
from vkops.engine.sliced import Sliced, is_sliceable


def fingerprint(value: object) -> Hashable:
    """Return a cache key for a value.

    Unlike equality, the key tells 2 from 2.0 and 1 from True, and the value may hold lists. A value
    that cannot be pickled gets a key that matches no other.
    """
    try:
        return pickle.dumps(value)
    except (pickle.PickleError, TypeError, AttributeError):
        return object()


def _build(
    device: Device,
    operator: OperatorLike,
    spec: Spec,
    inputs: Sequence[AnyArray],
    outs: Sequence[AnyArray],
) -> Executable:
    """Build and plan the graph of one call."""
    graph, symbols = GraphBuilder(device), []
    for held in inputs:
        if isinstance(held, DeviceArray):
            symbols.append(graph.input(storage_of(held).desc, False))
        else:
            symbols.append(graph.input(hosts.desc_of(held, spec.batched), True))
    results = graph.apply(operator, spec, symbols, has_out=bool(outs))
    for position, out in enumerate(outs):
        results[position] = graph.placed_like(results[position], out)
    return graph.finish(results)


def call(
    operator: OperatorLike,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    out: Any,
    tensor_type: type[DeviceArray] = DeviceArray,
) -> Any:
    """Run one call on a device, and return its result or a tuple of its results.

    The first such call is checked and planned, and later ones find that plan in the device's cache.
    Results on the device take the class of the operands there, or else `tensor_type`.
    """
    inputs, storages, signatures, tensor = unpack(operator.name, operator.labels, operands)
    given: tuple[Any, ...] = ()
    outs = layouts = given
    if out is not None:
        given = checks.destinations(out)
        outs = tuple([Sliced(x) if is_sliceable(x) else x for x in given])
        layouts = tuple(
            [x.layout if isinstance(x, DeviceArray) else hosts.fastest_axis(x) for x in outs]
        )
        for x in outs:
            if isinstance(x, DeviceArray):
                tensor = x if tensor is None else tensor
                common_device(operator.name, tensor.device, x.device)
    device: Device | None
    if tensor is not None:
        device, tensor_type = tensor.device, type(tensor)
    elif (device := current_if_open()) is None:
        # A bad argument should not wait for a device, or need one.
        operator.check(list(map(operand_of, inputs)), options)
        device = current_device()
    engine = engine_of(device)
    key = (operator, fingerprint(options), layouts, *signatures)
    with engine.locked():
        spec, executable = engine.plans.get(key) or (None, None)
        spec = spec or operator.check(list(map(operand_of, inputs)), options)
        if out is not None:
            checks.check_outs(operator.name, outs, spec, inputs)
        if not executable:
            executable = _build(device, operator, spec, inputs, outs)
            engine.plans.put(key, (spec, executable), executable.plan.weight)
        results: Sequence[Any] = executable.run(device, inputs, storages, outs, tensor_type)
    results = given or results
    return results[0] if len(results) == 1 else tuple(results)
