"""Runs a checked batch, in as many parts as the device needs."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from vkops.calls import arrays, checks, eager, hosts, routing
from vkops.calls.operator import Operator, Options
from vkops.calls.resident import Resident
from vkops.compiler.descs import TensorDesc
from vkops.device import Device, current_device
from vkops.operators.common import shapes
from vkops.operators.move import MOVE, check_layout
from vkops.operators.tensor.cat import CAT
from vkops.operators.vision.batches import Batch, Part
from vkops.tensors import Tensor
from vkops.tracing import Tracer

P = ParamSpec("P")
T = TypeVar("T")


def outside_dynamo(function: Callable[P, T]) -> Callable[P, T]:
    """`torch.compile` would otherwise trace the whole engine."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        torch = sys.modules.get("torch")
        return (
            torch.compiler.disable(function)
            if torch and torch.compiler.is_compiling()
            else function
        )(*args, **kwargs)

    return guarded


def room_on(device: Device) -> int:
    return min(device.limits.stream_bytes // 4, device.limits.binding_bytes)


def in_kind(images: Any, result: Any) -> Any:
    """Torch tensors give a torch tensor."""
    first = images[0] if isinstance(images, (list, tuple)) and images else images
    is_bridged = arrays.is_torch(first) and isinstance(result, np.ndarray)
    return sys.modules["torch"].from_numpy(result) if is_bridged else result


def run(batch: Batch, images: Any, out: Any) -> Any:
    interpreter = routing.current()
    if interpreter is shapes.call:
        return batch.operator((), (batch.settings, None), out)
    target = arrays.as_array(f"{batch.operator.name}: out", out) if arrays.is_torch(out) else out
    if interpreter and not isinstance(interpreter, Tracer):  # The reference has no limits.
        result = _compute(batch, batch.whole, math.inf, target)
    else:
        held: list[Any] = [x for x in (target, *batch.sources) if hasattr(x, "layout")]
        owner = interpreter or (held[0] if held else None)
        with owner.device if owner is not None else current_device() as device:
            target = _settle(batch, device, target, bool(held))
            result = _compute(batch, batch.whole, room_on(device), target)
    return in_kind(images, result) if out is None else out


def _settle(batch: Batch, device: Device, out: Any, has_tensors: bool) -> Any:
    """Decides where the result goes. Returns `out`, or a new array if it is to be one."""
    name, settings, is_traced = batch.operator.name, batch.settings, bool(routing.current())
    check_layout(settings.layout, device)
    spec, stays = batch.operator.check((), (settings, None)), has_tensors or batch.stays
    if isinstance(out, Resident) and not settings.image_axes:
        settings = settings._replace(layout=out.layout)
    # A stand-in may be an array's, so there the graph decides.
    to_host = False if stays and not (is_traced and has_tensors) else None
    batch.settings = settings._replace(to_host=to_host)
    if out is not None:
        checks.check_outs(name, checks.destinations(out), spec, batch.sources)
        return out
    checks.check_room(name, spec, None if to_host is None else device)
    layout = "planar" if settings.image_axes else settings.layout
    return None if stays or is_traced else hosts.empty(TensorDesc(*spec.results[0], layout, True))


def _call(operator: Operator, operands: Sequence[Any], options: Options, out: Any) -> Any:
    if routing.current():
        return operator(tuple(operands), options, out)
    return eager.call(operator, tuple(operands), options, out, Tensor)


def _compute(batch: Batch, part: Part, room: float, out: Any) -> Any:
    """Parts go straight into an array, and are joined for a Tensor."""
    settings = batch.settings
    if not settings.shape[0]:
        empty = np.empty(settings.shape, settings.dtype)
        return _call(MOVE, [empty], (settings.layout, settings.to_host), out)
    axis, halves = batch.halves(part, room)
    if not halves:
        return _call(batch.operator, *batch.call(part, room), out)
    count, axis = halves[0].length(axis), axis - 2 * bool(settings.image_axes)
    if not isinstance(out, np.ndarray):
        return _call(CAT, [_compute(batch, half, room, None) for half in halves], (axis,), out)
    for half, view in zip(halves, np.split(out, [count], axis), strict=True):
        _compute(batch, half, room, view)
    return out
