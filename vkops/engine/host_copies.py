"""Copies between host arrays. One thread does not fill the memory's bandwidth, so several share."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

from vkops.dtypes import Array
from vkops.support.interrupts import Uninterrupted

Pair = tuple[Array, Array]  # A pair is a target, and its source.
_THREADS = min(os.cpu_count() or 1, 4)
# A smaller share is copied in about the time that another thread takes to wake.
_SHARE_BYTES = 2 << 20


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_THREADS - 1, 1), "vkops-copy")


def _copy_each(pairs: Sequence[Pair]) -> None:
    for target, source in pairs:
        target[...] = source


def _pieces(target: Array, source: Array, count: int) -> list[Pair]:
    """Cut a copy into `count` pieces, along the target's slowest axis that is long enough."""
    axes = [axis for axis in range(target.ndim) if target.shape[axis] >= 4 * count]
    if target.nbytes < _SHARE_BYTES or not axes:
        return [(target, source)]
    axis = max(axes, key=lambda axis: abs(target.strides[axis]))
    ends = [target.shape[axis] * n // count for n in range(count + 1)]
    cuts = [(*[slice(None)] * axis, slice(*ends[n : n + 2])) for n in range(count)]
    return [(target[cut], source[cut]) for cut in cuts]


def _started(pairs: Sequence[Pair]) -> list[Future[None]]:
    try:
        return [_helpers().submit(_copy_each, pairs)]
    except RuntimeError:  # Python is exiting, and starts no more threads.
        _copy_each(pairs)
        return []


def copy(pairs: Sequence[Pair], nbytes: int) -> None:
    """Copy each source to its target. No thread is still writing when this returns or raises."""
    if nbytes < 2 * _SHARE_BYTES:
        _copy_each(pairs)
        return
    count = min(_THREADS, nbytes // _SHARE_BYTES)
    pieces = [piece for pair in pairs for piece in _pieces(*pair, count)]
    started: list[Future[None]] = []
    with Uninterrupted():
        try:
            for turn in range(1, count):
                started += _started(pieces[turn::count])
            _copy_each(pieces[::count])
        finally:
            wait(started)
    for future in started:
        future.result()
