"""Makes and caches the taps of each axis of each result, as words of the table."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkops.compiler.images import padded
from vkops.dtypes import Array, arange
from vkops.support.lru import Lru
from vkops.vision.weights import Axes, Rule

_KEPT_BYTES = 16 << 20
_AT_ONCE = 1 << 15  # This many weights stay in the processor's cache through NumPy's passes.
# A request holds the input's size, the resized size, the first output there, the step to the next,
# and whether neither axis of the image grows.
Request = tuple[int, int, int, int, bool]


class AxisTaps(NamedTuple):
    # These hold each output's first input, counted from `start`, and then each output's weights.
    words: Array
    start: int  # The inputs from `start` up to `stop` are read.
    stop: int
    taps: int  # Each output has this many taps.
    shift: int


_kept: Lru[AxisTaps] = Lru(_KEPT_BYTES)
_lock = threading.Lock()


def widths(rule: Rule, sizes: Array, resized: Array) -> Array:
    """Return the most taps that an output has."""
    return np.minimum(rule.width(sizes / resized), np.maximum(sizes, 2)).astype(np.int64)


def _make(rule: Rule, requests: Array, outputs: int, count: int, is_across: bool) -> list[AxisTaps]:
    """Return the taps of axes that all have `count` taps for each output."""
    sizes, resized, starts, steps, shrinks = requests.T[..., None]
    positions = np.minimum(np.maximum(starts + steps * arange(outputs), 0), resized - 1)
    first, weights, shift = rule.taps(
        Axes(sizes, resized, positions, shrinks > 0, is_across), count
    )
    last = sizes[:, 0] - 1
    low = np.minimum(np.maximum(first.min(1), 0), last)
    high = np.minimum(np.maximum(first.max(1) + count - 1, low), last)
    head, pitch = padded(outputs, 4), padded(count, 4)
    words = np.zeros((len(requests), head + outputs * pitch), np.int32)
    words[:, :outputs] = first - low[:, None]
    words[:, head:].reshape(len(words), outputs, pitch)[..., :count] = weights[..., :count]
    shifts = np.ravel(shift + 0 * sizes).tolist()
    described = zip(words, low.tolist(), (high + 1).tolist(), shifts, strict=True)
    return [AxisTaps(row.copy(), start, stop, count, bits) for row, start, stop, bits in described]


def taps_of(
    rule: Rule, requests: Sequence[Request], outputs: int, is_across: bool
) -> list[AxisTaps]:
    """Return the taps for each of these distinct axes, which all have so many outputs."""
    kind = rule.taps, outputs, is_across and not rule.is_isotropic
    found = {request: _kept.get((kind, request)) for request in requests}
    if new := [request for request, taps in found.items() if taps is None]:
        described, by_count = np.array(new, np.int64), defaultdict[int, list[int]](list)
        for n, count in enumerate(widths(rule, described[:, 0], described[:, 1]).tolist()):
            by_count[count].append(n)
        for count, alike in by_count.items():
            step = max(_AT_ONCE // (outputs * count), 1)
            for some in (alike[at : at + step] for at in range(0, len(alike), step)):
                made = _make(rule, described[some], outputs, count, is_across)
                with _lock:
                    for n, taps in zip(some, made, strict=True):
                        found[new[n]] = _kept.put((kind, new[n]), taps, taps.words.nbytes + 512)
    return [*found.values()]  # type: ignore[list-item]
