"""Runs the tuner's races to their end on sample calls, for `vkops tune` and `vkops report`."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from vkops.compiler.target import Choice
from vkops.device import Device, engine_of, target_of
from vkops.diagnostics import probes
from vkops.schedules import table, tuning

KINDS = tuple(kind for kind in table.ROWS if kind != "zeros")
_SHAPES = {"even": (24, 96, 128), "odd": (48, 69, 75), "small": (768, 18, 18)}
_GPU_BATCH = 32


class _Sample(NamedTuple):
    key: str
    call: Callable[[], Any]
    fault: Callable[[Any], str | None]  # Given its results.


class Result(NamedTuple):
    key: str
    winner: Choice
    gain: float  # The winner is this many times as fast as the default.


def is_selector(name: str) -> bool:
    """Return whether it is a kind of stage, or the start of a key."""
    kind, *parts = name.split("/")
    allowed = probes.LAYOUTS, ("4B", "2B", "1B"), tuple(_SHAPES)
    is_key = len(parts) <= 3 and all(x in some for x, some in zip(parts, allowed, strict=False))
    return kind in KINDS and is_key


def _starts(key: str, selector: str) -> bool:
    """Return whether they agree as far as both go."""
    return all(a == b for a, b in zip(key.split("/"), selector.split("/"), strict=False))


def _samples(device: Device, selector: str) -> Iterator[_Sample]:
    """Yield the first of the kind's probes that has each key."""
    kind, seen = selector.partition("/")[0], set[str]()
    batch = 1 if device.info.kind == "software" else _GPU_BATCH
    for layout, dtype, name in itertools.product(probes.LAYOUTS, probes.TYPES, _SHAPES):
        if not _starts(f"{kind}/{layout}/{dtype.itemsize}B/{name}", selector):
            continue
        for probe in (probe for probe in probes.PROBES[kind] if dtype in probe.dtypes):
            trial, copies = probe.trial((1, *_SHAPES[name]), dtype, layout), batch**probe.repeats
            call = partial(trial.call, *(tensors := trial.tensors(device, copies)))
            tasks = [x for x in probes.tasks_of(trial.call, tensors) if x.stage.kind == kind]
            # Uploads are copies too, so there one tile serves every type and shape.
            for key in {kind if kind == "copy" else task.key for task in tasks[:1]} - seen:
                seen.add(key)
                yield _Sample(key, call, partial(trial.mismatch, copies=copies))


def tune(
    device: Device, selectors: Sequence[str], say: Callable[[str], None], deadline: float = math.inf
) -> Iterator[Result]:
    """Yield each key's winner over the defaults. The deadline is by `time.time`."""
    engine, before = engine_of(device), target_of(device)
    engine.retune(tuning.shipped(device.info, device.limits))
    try:
        with device:
            for key, call, fault in (x for one in selectors for x in _samples(device, one)):
                if time.time() > deadline:
                    return
                with engine.locked(), engine.tuner.focused(key, deadline) as races:
                    results = call()
                if found := fault(results):
                    say(f"{key} is wrong by default ({found}); run `vkops check`, and report it")
                    continue
                for race in races.values():
                    for line in race.faults:
                        say(line)
                    yield Result(key, race.champion, race.gain)
    finally:
        engine.retune(before)
