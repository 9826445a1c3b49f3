"""The one loop of the commands that work on files: read, operate, write."""

from __future__ import annotations

import argparse
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from vkops import io
from vkops.cli import display, flags
from vkops.cli.tasks import Task
from vkops.device import Device
from vkops.dtypes import Array
from vkops.engine.sliced import chunks_of
from vkops.errors import ArgumentError
from vkops.io import Raster, formats, outputs
from vkops.io.failures import MissingExtraError, WriteError, cause_of, needing_extras
from vkops.io.formats import Format
from vkops.support import files
from vkops.support.budget import Budget

WORKERS = 3  # One can decode and one encode while the third has the device.
_PIXELS_AT_ONCE = 32 << 20  # A larger picture has the memory to itself.
_PIXELS_IN_BATCH = 8 << 20
T = TypeVar("T")
Report = Callable[[float], None]  # It is told how much of one file is done, from 0 to 1.


class Job(ABC):
    """A job is what a command does to each file. It is unrelated to the engine's `Job`."""

    formats: Collection[Format] = (formats.NPY, formats.PICTURE, formats.TIFF, formats.ZARR)
    stream_bytes: int | None = 64 << 20
    batch_size = 1  # It operates on up to this many pictures before the first of them is written.

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    def open_device(self) -> Device | None:
        limits = {"stream_bytes": self.stream_bytes} if self.stream_bytes else {}
        return flags.open_device(self.options, **limits)

    def for_batch(self) -> Job:
        """Return the job for one batch of files, which runs on one thread."""
        return self

    @abstractmethod
    def operate(self, raster: Raster, task: Task, report: Report) -> Raster:
        """Check the input, and return the result. Its values are pending until it is written."""


class _Watched:
    """An array that counts the cells that are read from it or written to it."""

    def __init__(self, array: Any, count: Report) -> None:
        self._array, self._count, self._cells = array, count, max(math.prod(array.shape), 1)
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, chunks_of(array)

    def __getitem__(self, key: Any) -> Array:
        values = self._array[key]
        self._count(values.size / self._cells)
        return values

    def __setitem__(self, key: Any, values: Array) -> None:
        self._array[key] = values
        self._count(values.size / self._cells)


class _Meter:
    """Follows one file's progress, of which reading and writing are half each."""

    def __init__(self, report: Report) -> None:
        self._report, self._shares = report, dict[str, float]()

    def _count(self, side: str, share: float) -> None:
        if side in self._shares:  # A look at the values before the work starts does not count.
            self._shares[side] = min(self._shares[side] + share, 1)
            self._report(sum(self._shares.values()) / 2)

    def watched(self, raster: Raster, side: str) -> Raster:
        if isinstance(raster.values, np.ndarray):
            return raster
        return replace(raster, values=_Watched(raster.values, partial(self._count, side)))

    def watching(self, result: Raster) -> Raster:
        def fill(stored: Raster) -> None:
            self._shares = {"read": 0, "written": 0}
            result.store(self.watched(stored, "written"))

        return replace(result, values=replace(result.values, fill=fill))


def _operated(job: Job, task: Task, report: Report) -> Raster:
    """Read a task's file, and return the job's result for it, whose values are still pending."""
    source, target = task.source, task.target
    if formats.SCAN not in job.formats and formats.by_name(source) == formats.SCAN:
        raise ArgumentError("it is a scan, with an orientation", fix="use `vkops resample`")
    outputs.check_outside(source, target)
    outputs.check_free(target, job.options.overwrite)
    raster, meter = io.read(source, near=target), _Meter(report)
    for note in raster.notes:
        display.say(f"{source}: {note}")
    return meter.watching(job.operate(meter.watched(raster, "read"), task, report))


def _written(job: Job, task: Task, result: Raster) -> str:
    """Write a result, which computes its values, and return its size in words."""
    format = task.format or formats.of(task.source)
    if lost := io.write(result, task.target, format, overwrite=job.options.overwrite):
        display.say(f"{task.source}: dropped {'; '.join(lost)}")
    sizes = " ".join(f"{axis}={size}" for axis, size in result.sizes.items())
    return f"{sizes}, in {1 + len(result.coarser)} levels" if result.coarser else sizes


def _tried(step: Callable[[Job, Task, Any], T], job: Job, task: Task, given: Any) -> T | None:
    """Take a step for one file, or say what went wrong and return None."""
    try:
        with needing_extras():
            return step(job, task, given)
    except MissingExtraError:
        raise
    except WriteError as error:
        display.say(str(error))
    except Exception as error:
        display.say(f"{task.source}: {flags.worded(error, job.options) or cause_of(error)}")
    return None


def _process(
    job: Job, device: Device | None, budget: Budget, batch: Sequence[Task], report: Report
) -> dict[Task, str | None]:
    """Work on a batch of files. Return each output's size in words, or None where a file failed."""
    with device or nullcontext(), budget.taking(sum(task.pixels or 0 for task in batch)):
        job = job.for_batch()
        results = {task: _tried(_operated, job, task, report) for task in batch}
        return {
            task: _tried(_written, job, task, result) if result else None
            for task, result in results.items()
        }


def batches(pictures: Sequence[Task], most: int) -> Iterator[list[Task]]:
    """Group pictures into batches that are small enough for each worker to get some."""
    most, batch, total = min(most, len(pictures) // WORKERS + 1), list[Task](), 0
    for task in pictures:
        if batch and (len(batch) == most or total + (task.pixels or 0) > _PIXELS_IN_BATCH):
            yield batch
            batch, total = [], 0
        batch.append(task)
        total += task.pixels or 0
    if batch:
        yield batch


def _name_leftovers(tasks: Sequence[Task]) -> None:
    for folder in dict.fromkeys(task.target.parent for task in tasks):
        for path in files.leftovers(folder):
            display.say(
                f"{path} is from a run that was killed, or is still going; remove it if none is"
            )


def execute(job: Job, tasks: Sequence[Task]) -> int:
    """Do a job to each file, and return the exit code. A file that fails stops no other."""
    for format in job.formats:
        if any(task.format == format for task in tasks):
            format.module()  # A missing extra stops the command before any file is written.
    _name_leftovers(tasks)
    process = partial(_process, job, job.open_device(), Budget(_PIXELS_AT_ONCE))
    pool, sizes = ThreadPoolExecutor(WORKERS), []
    try:
        # A large file can take long, so it stays on the thread that Ctrl-C reaches.
        small = [x for x in tasks if len(tasks) > 1 and 0 < (x.pixels or 0) <= _PIXELS_AT_ONCE]
        started: dict[Task, Future[dict[Task, str | None]]] = {}
        for batch in batches(small, job.batch_size):
            started |= dict.fromkeys(batch, pool.submit(process, batch, lambda _: None))
        with display.Progress(len(tasks)) as progress:
            for done, task in enumerate(tasks):
                (report := partial(progress.show_part, done, task.source.name))(0)
                found = started[task].result() if task in started else process([task], report)
                sizes.append(found[task])
    finally:
        pool.shutdown(cancel_futures=True)
    if len(tasks) > 1:
        print(f"Wrote {sum(map(bool, sizes))} of {len(tasks)} files", file=sys.stderr)
    elif sizes[0]:
        print(f"Wrote {tasks[0].target}: {sizes[0]}", file=sys.stderr)
    return int(not all(sizes))
