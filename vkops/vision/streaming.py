"""Overlaps the host's work on one batch with the device's on the one before."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from vkops.calls import eager
from vkops.device import Device, engine_of
from vkops.operators.move import MOVE
from vkops.operators.vision.batches import Batch
from vkops.operators.vision.checks import named
from vkops.tensors import tensor
from vkops.vision.running import in_kind, room_on, run


class _Flight:
    """A batch, which has been copied: its caller may reuse the images."""

    def __init__(self, images: Any, batch: Batch, device: Device) -> None:
        self._batch, self._device, room = batch, device, room_on(device)
        self._kind = images[:1] if isinstance(images, (list, tuple)) else images
        self._call = self._result = None
        if batch.stays or not batch.settings.shape[0] or batch.halves(batch.whole, room)[1]:
            self._result = run(batch, images, None)
        else:
            operands, options = batch.call(batch.whole, room)
            self._call = tuple(tensor(operand, layout="planar") for operand in operands), options

    def start(self) -> None:
        if self._call:
            self._result = self._batch.operator(*self._call)
        engine_of(self._device).guarded(lambda executor: executor.stream.flush())

    def finish(self) -> Any:
        if not self._call:
            return self._result
        layout = self._batch.settings.layout
        return in_kind(self._kind, eager.call(MOVE, (self._result,), (layout, True), None))


def streamed(
    batches: Iterator[Any], check: Callable[[Any], Batch], device: Device
) -> Iterator[Any]:
    flying: list[_Flight] = []
    for number in itertools.count():
        try:
            images = next(batches)
            with named(f"vision.stream: batches[{number}]"), device:
                following = _Flight(images, check(images), device)
        except Exception as error:  # What came before a bad batch is still delivered.
            yield from (flight.finish() for flight in flying)
            if isinstance(error, StopIteration):
                return
            raise
        landed, flying = [flight.finish() for flight in flying], [following]
        following.start()
        yield from landed
