"""Runs one operator on arrays or Tensors, as a graph of one node."""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from vkops.calls import checks, hosts
from vkops.calls.graphs import Executable, Graph
from vkops.calls.resident import Held, Resident, accept, operand_of, signature_of, storage_of
from vkops.calls.spec import Spec
from vkops.device import Device, common_device, current_device, current_if_open, engine_of
from vkops.dtypes import FLOAT32
from vkops.engine.sliced import Sliced, is_sliceable

if TYPE_CHECKING:
    from vkops.calls.operator import Operator


def fingerprint(value: object) -> Hashable:
    """Unlike equality, this tells 2 from 2.0 and 1 from True, and it takes lists."""
    try:
        return pickle.dumps(value)
    except (pickle.PickleError, TypeError, AttributeError):
        return object()


def _build(
    device: Device, operator: Operator, spec: Spec, inputs: Sequence[Held], outs: Sequence[Held]
) -> Executable:
    graph, symbols = Graph(device), []
    for held in inputs:
        if isinstance(held, Resident):
            symbols.append(graph.input(storage_of(held).desc, False))
            continue
        desc = hosts.desc_of(held, spec.batched)
        if spec.narrows(desc.dtype):  # On the way up, which halves the upload.
            desc = desc._replace(dtype=FLOAT32)
            graph.note_narrowing(operator.name)
        symbols.append(graph.input(desc, True))
    results = graph.apply(operator, spec, symbols, has_out=bool(outs))
    for position, out in enumerate(outs):
        layout = out.layout if isinstance(out, Resident) else None
        results[position] = graph.placed(results[position], layout)
    return graph.finish(results)


def call(
    operator: Operator,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    out: Any,
    tensor_type: type[Resident] = Resident,
) -> Any:
    """Results on the device take the class of the operands there, or else `tensor_type`."""
    inputs = list(map(accept, operator.labels, operands))
    given = outs = () if out is None else checks.destinations(out)
    if given:
        outs = tuple(Sliced(x) if is_sliceable(x) else x for x in given)
    device = None
    for held in (*inputs, *outs):
        if isinstance(held, Resident) and held.device is not device:
            device = common_device(operator.name, device, held.device) if device else held.device
            tensor_type = type(held)
    if (device := device or current_if_open()) is None:
        # A bad argument should not wait for a device, or need one.
        operator.check(list(map(operand_of, inputs)), options)
        device = current_device()
    engine = engine_of(device)
    with engine.locked():
        homes = outs and tuple([isinstance(held, Resident) and held.layout for held in outs])
        key = operator, tuple(map(signature_of, inputs)), fingerprint(options), homes
        spec, executable = engine.plans.get(key) or (None, None)
        spec = spec or operator.check(list(map(operand_of, inputs)), options)
        if out is not None:
            checks.check_outs(operator.name, outs, spec, inputs)
        if not executable:
            executable = _build(device, operator, spec, inputs, outs)
            engine.plans.put(key, (spec, executable), executable.plan.weight)
        results: Sequence[Any] = executable.run(device, inputs, outs, tensor_type)
    results = given or results
    return results[0] if len(results) == 1 else tuple(results)
