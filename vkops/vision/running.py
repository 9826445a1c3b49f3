"""Runs a checked batch, in as many calls as the device needs."""

from __future__ import annotations

import functools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from vkops import dtypes
from vkops.calls import arrays, checks, eager, hosts, routing
from vkops.calls.device_array import DeviceArray
from vkops.calls.operator import Operator, Options
from vkops.compiler.descs import TensorDesc
from vkops.device import Device, current_device, engine_of
from vkops.dtypes import Array
from vkops.engine import pinned
from vkops.errors import ArgumentError
from vkops.operators.common import shapes
from vkops.operators.move import MOVE, check_layout
from vkops.operators.tensor.cat import CAT
from vkops.support.lru import Lru
from vkops.tensors import Tensor
from vkops.tracer import Tracer
from vkops.vision import warping
from vkops.vision.assembly import ImageOperator
from vkops.vision.batches import Batch
from vkops.vision.boxes import count_of
from vkops.vision.checks import checked
from vkops.vision.images import Image, batch_of
from vkops.vision.resizing import Resized
from vkops.vision.sources import Finder
from vkops.vision.yuv import YUV

F = TypeVar("F", bound=Callable[..., Any])
B = TypeVar("B", bound=Batch)
# Accepting more images than this is slow, so the room for their result is checked first.
_MANY = 1000
_MOST_FETCHED = 3  # The bus is about this many times as fast as a copy on the host.
_batches: Lru[Any] = Lru(32 << 20)
_lock = threading.Lock()
_CONVERT = ImageOperator("vision.YUV", Resized)


def outside_dynamo(function: F) -> F:
    """Wrap a function so that `torch.compile` skips it, and does not trace the whole engine."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return cast(F, guarded)


def room_on(device: Device) -> int:
    """Return how many bytes one call of a batch may take on this device."""
    return min(device.limits.stream_bytes // 4, device.limits.binding_bytes)


def in_kind(images: Any, result: Any) -> Any:
    """Return the result as a torch tensor if the first image is one."""
    first = images[0] if isinstance(images, (list, tuple)) and images else images
    return arrays.in_kind_of(first.y if isinstance(first, YUV) else first, result)


def check_room(batch: Batch, count: int) -> None:
    """Refuse `count` results like this batch's, if no memory could hold them."""
    if not isinstance(routing.current(), (Tracer, type(None))):
        return
    settings = batch.settings._replace(shape=(count, *batch.settings.shape[1:]))
    spec, owners = batch.operator.check((), (settings, None)), _on_devices(batch, None)
    device = (owners[0].device if owners else current_device()) if batch.stays else None
    checks.check_room(batch.operator.name, spec, device)


def remembered(check: partial[B], images: list[Image]) -> B:
    """Return `check()`, or the batch of an earlier such call, whose tables are made already."""
    others = [x for x in check.args if x is not images]
    key = check.func, *others, eager.fingerprint(check.keywords), *[x.kind for x in images]
    if known := _batches.get(key):
        return known.with_images(images)
    batch = check()
    # A check that converted the images must run on every call, so its batch is not kept.
    if batch.images is images:
        with _lock:
            _batches.put(key, batch.with_images([]), batch.nbytes)
    return batch


def batched(check: partial[B], images: Any, out: Any = None, boxes: Any = None, **each: Any) -> B:
    """Return `check` of the images and their channels, unless the first shows they are too many.

    `each` has the other options that may hold a value for each result.
    """
    is_list = isinstance(images, (list, tuple))
    is_batch = is_list or getattr(images, "ndim", 0) == 4
    count = count_of(boxes) if boxes is not None else len(images) if is_batch else 1
    count = max(count, warping.count_of(each.get("matrices")))
    if count > _MANY and out is None:
        box = None if boxes is None else [(0, 0, 2, 2)]
        first = check(*batch_of(images[:1] if is_batch else images), boxes=box)
        # An image may give many patches. That is known of the others only if they are alike.
        are_alike = not is_list or len({getattr(x, "shape", id(x)) for x in images}) == 1
        check_room(first, count * first.settings.shape[0] if are_alike else count)
    held, channels = batch_of(images)
    make = partial(check, held, channels, boxes=boxes, **each)
    return make() if count > _MANY else remembered(make, held)


def _on_devices(batch: Batch, out: Any) -> list[Any]:
    """Return the Tensors and placeholders among `out` and the batch's images."""
    held = (out, *batch.sources) if batch.is_resident else (out,)
    return [x for x in held if hasattr(x, "layout")]


def run(batch: Batch, images: Any, out: Any) -> Any:
    """Run a checked batch under the current interpreter, and return its result or `out`."""
    interpreter = routing.current()
    if interpreter is shapes.call:
        return batch.operator((), (batch.settings, None), out)
    target = arrays.as_array(f"{batch.operator.name}: out", out) if arrays.is_torch(out) else out
    if interpreter and not isinstance(interpreter, Tracer):  # The reference has no limits.
        result = _compute(batch, math.inf, target, None)
    else:
        held = _on_devices(batch, target)
        owner = interpreter or (held[0] if held else None)
        with owner.device if owner is not None else current_device() as device:
            target = _destination(batch, device, target, bool(held))
            finder = None if interpreter else _pinned_finder(device, target)
            result = _compute(batch, room_on(device), target, finder)
    return in_kind(images, result) if out is None else out


def _pinned_finder(device: Device, out: Any) -> Finder | None:
    """Return a function that finds pinned images where they are, so that none is copied."""
    pool = engine_of(device).executor.pool
    if not pool.pinned_slabs:
        return None

    def find(images: list[Array]) -> tuple[Array, Array] | None:
        found = pinned.enclosing(pool, device.limits.binding_bytes, images)
        holds_out = found and isinstance(out, np.ndarray) and np.may_share_memory(found[0], out)
        # A discrete GPU has to fetch all that lies between them too.
        most = min(_MOST_FETCHED * sum(image.nbytes for image in images), room_on(device))
        is_sparse = found and not device.limits.unified_memory and found[0].nbytes > most
        return None if holds_out or is_sparse else found

    return find


def _destination(batch: Batch, device: Device, out: Any, has_tensors: bool) -> Any:
    """Decide where the result goes, and record that in the batch's settings.

    Return `out` if it is given, a new array for a result on the host, or else None.
    """
    name, settings, is_traced = batch.operator.name, batch.settings, bool(routing.current())
    check_layout(settings.layout, device)
    spec, stays = batch.operator.check((), (settings, None)), has_tensors or batch.stays
    if isinstance(out, DeviceArray) and not settings.image_axes:
        settings = settings._replace(layout=out.layout)
    # A placeholder may stand for a host array, so inside `compile` the graph decides.
    to_host = False if stays and not (is_traced and has_tensors) else None
    batch.settings = settings._replace(to_host=to_host)
    if out is not None:
        checks.check_outs(name, checks.destinations(out), spec, batch.sources)
        return out
    checks.check_room(name, spec, None if to_host is None else device)
    layout = "planar" if settings.image_axes else settings.layout
    if stays or is_traced:
        return None
    with (engine := engine_of(device)).locked():
        return hosts.empty(engine, TensorDesc(*spec.results[0], layout, True))


def _call(operator: Operator, operands: Sequence[Any], options: Options, out: Any) -> Any:
    if routing.current():
        return operator(tuple(operands), options, out)
    return eager.call(operator, tuple(operands), options, out, Tensor)


def _compute(batch: Batch, room: float, out: Any, finder: Finder | None) -> Any:
    """Run the batch in groups of results that fit in `room`, and return the whole result.

    Groups go straight into an array, and are joined afterwards for a Tensor.
    """
    settings = batch.settings
    if not settings.shape[0]:
        empty = np.empty(settings.result_shape, settings.dtype)
        return _call(MOVE, [empty], (settings.layout, settings.to_host), out)

    @functools.lru_cache(1)
    def pixels(owner: int) -> Any:
        image = batch.images[owner]
        return _in_rgb(image, room) if image.chroma else image.pixels

    def one(group: slice | int, target: Any) -> Any:
        if isinstance(group, int):
            return _in_parts(batch, group, pixels(int(batch.owners[group])), target)
        return _call(batch.operator, *batch.call(group, room, finder), target)

    groups = batch.groups(room)
    if len(groups) == 1:
        return one(groups[0], out)
    if not isinstance(out, np.ndarray):
        return _call(CAT, [one(group, None) for group in groups], (0,), out)
    for group in groups:
        one(group, out[group : group + 1] if isinstance(group, int) else out[group])
    return out


def _in_rgb(frame: Image, room: float) -> Any:
    """Return a frame in RGB. The splitter takes one array, so a large frame is converted first."""
    height, width, _ = frame.shape
    rows = dtypes.arange(height)[:, None] * (0, 1, 0, 1) + (0, 0, width, 1)
    options = {"filter": "nearest", "dtype": "uint8", "layout": "channels_last"}
    batch = checked(_CONVERT, [frame], 3, (1, width), boxes=rows, **options)
    if isinstance(batch.groups(room)[0], int):
        raise ArgumentError(
            f"vision.YUV: a row of {width} pixels does not fit in {room} bytes of the device",
            fix="raise its binding_bytes and stream_bytes",
        )
    result = run(batch, None, None)[:, :, 0]
    return result.swapaxes(1, 2) if isinstance(result, np.ndarray) else result.permute(0, 2, 1)


def _in_parts(batch: Batch, number: int, pixels: Any, out: Any) -> Any:
    """Compute one result through the engine's splitter, and return it.

    The splitter gives 1 x C x H x W, so for `resize` the axes are put back here.
    """
    passes, settings = batch.passes_in_parts(number), batch.settings
    axes = settings.image_axes
    operands = [pixels if pixels.ndim == 3 else pixels[..., None]]
    options = settings._replace(shape=(1, *settings.shape[1:])), passes
    if not axes:
        return _call(batch.operator.in_parts, operands, options, out)
    if isinstance(out, np.ndarray):
        target = np.atleast_3d(out).transpose(2, 0, 1)[None]
        _call(batch.operator.in_parts, operands, options, target)
        return out
    result = _call(batch.operator.in_parts, operands, options, None)
    result = result[0].permute(1, 2, 0) if axes == 3 else result[0, 0]
    return result if out is None else _call(MOVE, [result], ("planar", None), out)
