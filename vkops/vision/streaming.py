"""Plans each batch while the device computes the one before and copies it back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from vkops.calls import eager
from vkops.device import Device
from vkops.errors import NamedErrors
from vkops.operators.move import MOVE
from vkops.tensors import Tensor
from vkops.vision.batches import Batch
from vkops.vision.running import in_kind, room_on, run


def _uploaded(images: Any, batch: Batch, device: Device) -> Callable[[], Any]:
    """Upload a batch, so that its images can be reused. Return a function that gives its result."""
    room, whole = room_on(device), slice(0, batch.settings.shape[0])
    if batch.stays or not whole.stop or batch.groups(room) != [whole]:
        result = run(batch, images, None)
        return lambda: result
    operands, (settings, details) = batch.call(whole, room)
    uploads = tuple(eager.call(MOVE, (x,), ("planar", False), None, Tensor) for x in operands)
    first = images[:1] if isinstance(images, (list, tuple)) else images
    options = settings._replace(to_host=True), details
    return lambda: in_kind(first, eager.call(batch.operator, uploads, options, None))


def streamed(
    batches: Iterator[Any], check: Callable[[Any], Batch], device: Device
) -> Iterator[Any]:
    """Yield each batch's result. A thread finishes one batch while the next is uploaded."""
    running: list[Future[Any]] = []
    with ThreadPoolExecutor(1, "vkops-stream") as thread:
        for number in itertools.count():
            try:
                images = next(batches)
                with NamedErrors(f"vision.stream: batches[{number}]"), device:
                    finish = _uploaded(images, check(images), device)
            except Exception as error:  # What came before a bad batch is still delivered.
                yield from map(Future.result, running)
                if isinstance(error, StopIteration):
                    return
                raise
            finished, running = running, [thread.submit(finish)]
            yield from map(Future.result, finished)
