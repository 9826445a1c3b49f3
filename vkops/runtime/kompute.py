"""The runtime on Kompute's `kp`."""

from __future__ import annotations

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from vkops.dtypes import Array
from vkops.errors import DeviceError, DeviceLostError, OutOfMemoryError
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import (
    Command,
    DeviceInfo,
    ImageShape,
    Limits,
    Memory,
    Resource,
    Slab,
    Transfer,
    check_buffers,
    levels,
)
from vkops.runtime.spirv import specialise
from vkops.runtime.vulkan import adapters, memory_types
from vkops.support.destructors import Destructors
from vkops.support.interrupts import Uninterrupted
from vkops.support.lru import Lru

_ALGORITHMS = 512


def _import_kp() -> Any:
    handlers = logging.root.handlers[:]
    try:
        import kp
    except ImportError as error:
        raise DeviceError(
            f"the kompute runtime cannot import kp ({error});"
            " run `pip install 'vkops[kompute]'`, or give runtime='vulkan'"
        ) from error
    logging.root.handlers[:] = handlers  # kp configures the root logger, which is the program's.
    return kp


@contextmanager
def _translated() -> Iterator[None]:
    """Raise Kompute's exceptions as vkops's own errors."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        exhausted = isinstance(error, MemoryError) or "OutOf" in str(error)
        raise (OutOfMemoryError if exhausted else DeviceError)(f"Kompute: {error}") from error


def _grid_class(groups: int) -> int:
    """Round a number of workgroups down to a power of four.

    Each size of grid needs a pipeline of its own, so there are few. Shaders loop to make up the
    rest.
    """
    return 1 << (groups.bit_length() - 1 & ~1)


class KomputeRuntime:
    """A runtime that submits each level of dispatches on its own, and waits on its fence.

    That is because Kompute offers Python no barrier.

    kp only replays a sequence by waiting for it, so work is queued here and runs in `wait`.
    """

    has_transfers = is_asynchronous = False

    def __init__(self, info: DeviceInfo, limits: Limits) -> None:
        self._kp = _import_kp()
        self.counters: Counter[str] = Counter()
        self._unified, self._is_software = limits.unified_memory, info.kind == "software"
        adapter, self._storage_buffers = adapters.adapter(info), limits.storage_buffers
        self._clock, self._dialect = adapter.clock, adapter.dialect
        self._destructors = Destructors()
        self._algorithms: Lru[Resource] = Lru(_ALGORITHMS)
        if adapter.is_portability_subset:
            raise DeviceError(f"Kompute cannot open {info.name}; give runtime='vulkan'")
        extensions = sorted(adapter.extensions & {adapters.FLOAT_CONTROLS})
        with _translated():
            self._manager = self._kp.Manager(info.index, [], extensions)
        if self._manager.get_device_properties()["device_name"] != info.name:
            self._manager.destroy()
            raise DeviceError(f"Kompute does not see {info.name}; give runtime='vulkan'")
        # kp ignores a failed submission or wait. Each recording ends by copying this word back.
        self._receipt = self._manager.tensor_t(np.ones(1, np.uint32))
        self._manager.sequence().eval(self._kp.OpTensorSyncDevice([self._receipt]))

    def prepare(self, kernel: Kernel) -> None:
        """Check that the kernel fits. Its pipeline needs its tensors, so `record` builds that."""
        check_buffers(kernel, len(kernel.descriptors), self._storage_buffers)

    def is_prepared(self, kernel: Kernel) -> bool:
        return True  # A pipeline is only built with its recording.

    def allocate(self, nbytes: int, memory: Memory) -> Slab:
        mapped = memory_types.is_mapped(memory, self._unified)
        kind = self._kp.TensorTypes.host if mapped else self._kp.TensorTypes.storage
        with _translated():
            tensor = self._manager.tensor_t(np.zeros(nbytes // 4, np.uint32), kind)
        self.counters["allocations"] += 1
        algorithms = self._algorithms

        def destroy() -> None:
            algorithms.discard_if(lambda key: id(tensor) in key[-1])
            tensor.destroy()

        slab = Slab(tensor, nbytes, tensor.data().view(np.uint8) if mapped else None)
        return self._destructors.track(slab, destroy)

    def import_array(self, array: Array) -> None:
        """Return None, since Kompute cannot import memory."""

    def import_pages(self, pages: Array) -> None:
        return None

    def flush(self, slab: Slab, offset: int, nbytes: int) -> None:
        """Do nothing, since Kompute's host memory is coherent."""

    def invalidate(self, slab: Slab, offset: int, nbytes: int) -> None:
        """Do nothing, since Kompute's host memory is coherent."""

    def image_needs(self, shape: ImageShape) -> NoReturn:
        raise DeviceError("Kompute has no images; give runtime='vulkan'")

    def image(self, slab: Slab, offset: int, shape: ImageShape) -> NoReturn:
        self.image_needs(shape)

    def _algorithm(self, command: Command, push: Array) -> Resource:
        """Return Kompute's pipeline for a command's kernel, grid and tensors, building it once."""
        tensors = [resource.handle for resource in command.resources]
        grid = _grid_class(command.groups)
        key = command.kernel, grid, tuple(map(id, tensors))
        if known := self._algorithms.get(key):
            return known
        no_constants = np.zeros(0, np.int32)  # A list would be taken for floats.
        algorithm = self._manager.algorithm(
            tensors, specialise(command.kernel, self._dialect), (grid, 1, 1), no_constants, push
        )
        self.counters["pipelines"] += 1
        return self._algorithms.put(
            key, self._destructors.track(Resource(algorithm), algorithm.destroy)
        )

    def record(self, commands: Sequence[Command], timestamps: bool = False) -> Resource:
        sequences: list[Any] = []
        needed: list[object] = [commands]
        recording = Resource((sequences, needed))
        self._destructors.track(recording, lambda: [sequence.destroy() for sequence in sequences])
        with _translated():
            for level in levels(commands):
                sequences.append(self._manager.sequence(0, timestamps * len(level)))
                for command in level:
                    push = np.frombuffer(command.push, np.int32)
                    algorithm = self._algorithm(command, push)
                    needed.append(algorithm)
                    sequences[-1].record(self._kp.OpAlgoDispatch(algorithm.handle, push))
            if not timestamps:
                sequences[-1].record(self._kp.OpTensorSyncLocal([self._receipt]))
        self.counters["recordings"] += 1
        return recording

    def record_transfer(self, transfer: Transfer) -> NoReturn:
        raise DeviceError("Kompute copies only whole tensors; give runtime='vulkan'")

    def submit(self, recordings: Sequence[Resource]) -> deque[Any]:
        """Return a ticket that lists each sequence, and whether it ends with the receipt."""
        each = (recording.handle[0] for recording in recordings)
        return deque((sequence, sequence is some[-1]) for some in each for sequence in some)

    def is_done(self, ticket: object) -> bool:
        return not ticket

    def wait(self, ticket: Any, seconds: float) -> bool:
        if ticket and seconds:
            (sequence, has_receipt), receipt = ticket[0], self._receipt.data()
            receipt[0] = 0
            with Uninterrupted():
                with _translated():
                    sequence.eval()
                if has_receipt and not receipt[0]:
                    raise DeviceLostError("the device was lost; open a new vkops.Device")
                ticket.popleft()
            self.counters["submissions"] += 1
        return not ticket

    def time(self, commands: Sequence[Command]) -> float:
        # A GPU requires timestamp queries to be reset, and kp never does, so use the host's clock.
        if not self._is_software:
            sequences = (recording := self.record(commands)).handle[0]
            start = time.perf_counter()
            for sequence in sequences:
                sequence.eval()
            return time.perf_counter() - start
        recording = self.record(commands, timestamps=True)
        with _translated():
            stamps = [sequence.eval().get_timestamps() for sequence in recording.handle[0]]
        return sum(self._clock.seconds(level[0], level[-1]) for level in stamps)

    def collect(self) -> int:
        return self._destructors.collect()

    def close(self) -> None:
        self._destructors.close()
        self._manager.destroy()
