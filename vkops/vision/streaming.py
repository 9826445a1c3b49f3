"""Overlaps the host's work on one batch with the device's on the one before."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from vkops.calls import eager
from vkops.device import Device, engine_of
from vkops.operators.move import MOVE
from vkops.tensors import Tensor
from vkops.vision.batches import Batch
from vkops.vision.checks import named
from vkops.vision.running import in_kind, room_on, run


class _Upload:
    """A batch, which has been copied: its caller may reuse the images."""

    def __init__(self, images: Any, batch: Batch, device: Device) -> None:
        self._batch, self._device, room = batch, device, room_on(device)
        self._kind = images[:1] if isinstance(images, (list, tuple)) else images
        self._call = self._result = None
        whole = slice(0, batch.settings.shape[0])
        if batch.stays or not whole.stop or batch.groups(room) != [whole]:
            self._result = run(batch, images, None)
        else:
            operands, options = batch.call(whole, room)
            uploads = (eager.call(MOVE, (x,), ("planar", False), None, Tensor) for x in operands)
            self._call = tuple(uploads), options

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
    running: list[_Upload] = []
    for number in itertools.count():
        try:
            images = next(batches)
            with named(f"vision.stream: batches[{number}]"), device:
                following = _Upload(images, check(images), device)
        except Exception as error:  # What came before a bad batch is still delivered.
            yield from (upload.finish() for upload in running)
            if isinstance(error, StopIteration):
                return
            raise
        finished, running = [upload.finish() for upload in running], [following]
        following.start()
        yield from finished
