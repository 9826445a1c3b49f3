"""Races the schedules that apply to a task, and then searches for the winner's best tile."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import vkops
from vkops.calls.device_array import storage_of
from vkops.compiler.copying import Copy, Zeros
from vkops.compiler.stages import Value
from vkops.compiler.target import Choice, Target, Tile
from vkops.device import Device, engine_of, target_of
from vkops.diagnostics import probes
from vkops.diagnostics.bench import timing
from vkops.diagnostics.bench.copies import copier
from vkops.diagnostics.check.compare import mismatch
from vkops.schedules import table, tuning
from vkops.schedules.task import Task

KINDS = tuple(kind for kind in table.ROWS if kind != "zeros")
_SHAPES = {"even": (24, 96, 128), "odd": (48, 69, 75), "small": (768, 18, 18)}
_GPU_BATCH, _REPEATS = 32, 7
_WORTHWHILE = 1.05  # A smaller gain is likely to be noise.


class _Heat(NamedTuple):
    call: Callable[[], Any]
    fault: Callable[[Any], str | None]  # Given its results.


class Race(NamedTuple):
    key: str
    task: Task[Any]
    heats: list[_Heat]


class Result(NamedTuple):
    key: str
    winner: Choice
    gain: float  # Over the default, in a last race between the two.


def is_selector(name: str) -> bool:
    """A kind of stage, or the start of a key."""
    kind, *parts = name.split("/")
    allowed = probes.LAYOUTS, ("4B", "2B", "1B"), tuple(_SHAPES)
    is_key = len(parts) <= 3 and all(x in some for x, some in zip(parts, allowed, strict=False))
    return kind in KINDS and is_key


def _starts(key: str, selector: str) -> bool:
    """Whether they agree as far as both go."""
    return all(a == b for a, b in zip(key.split("/"), selector.split("/"), strict=False))


def _copy_race(device: Device, copies: int) -> Race:
    """Uploads are copies too, so one tile serves every type and shape."""
    call, expected = copier(device, copies << 23)
    ends = (Value(storage_of(call()).desc),)
    task = Task.of(Copy(ends, ends), target_of(device))
    return Race("copy", task, [_Heat(call, partial(mismatch, expected=expected, exact=True))])


def _races(device: Device, selector: str) -> Iterator[Race]:
    kind, seen = selector.partition("/")[0], set[str]()
    copies = 1 if device.info.kind == "software" else _GPU_BATCH
    if kind == "copy":
        yield _copy_race(device, copies)
        return
    for layout, dtype, name in itertools.product(probes.LAYOUTS, probes.TYPES, _SHAPES):
        if not _starts(f"{kind}/{layout}/{dtype.itemsize}B/{name}", selector):
            continue
        found: dict[str, Race] = {}
        for probe in (probe for probe in probes.PROBES[kind] if dtype in probe.dtypes):
            trial, count = probe.trial((1, *_SHAPES[name]), dtype, layout), copies**probe.repeats
            tensors = trial.tensors(device, count)
            heat = _Heat(partial(trial.call, *tensors), partial(trial.mismatch, copies=count))
            tasks = [t for t in probes.tasks_of(trial.call, tensors) if t.stage.kind == kind]
            for task in tasks[:1]:
                found.setdefault(task.key, Race(task.key, task, [])).heats.append(heat)
        yield from (race for key, race in found.items() if key not in seen)
        seen |= found.keys()


def _checked_watch(device: Device, heat: _Heat) -> Callable[[], float] | str:
    """A stopwatch, or a fault. Results are wiped and made again, or a gap could look right."""
    made: list[Any] = []
    watch = timing.stopwatch(device, lambda: made.append(heat.call()))
    results = made[0] if isinstance(made[0], tuple) else (made[0],)
    for view in map(storage_of, results):
        with engine_of(device).locked():
            engine_of(device).executor.run(Zeros((), (Value(view.desc),)), view)
    device.synchronize()
    watch()
    return heat.fault(made[0]) or (lambda _alive=made: watch())


class _Track:
    """Times one race's choices."""

    def __init__(self, device: Device, usual: Target, race: Race, say: Callable[[str], None]):
        self._device, self._usual, self._race, self._say = device, usual, race, say

    def costs(self, choices: Iterable[Choice]) -> dict[Choice, float]:
        """The geometric mean of the heats' times, for each choice whose results are right."""
        key, watches = self._race.key, {}
        for choice in choices:
            engine_of(self._device).retune(tuning.applied(self._usual, {key: choice}))
            found = [_checked_watch(self._device, heat) for heat in self._race.heats]
            if faults := [fault for fault in found if isinstance(fault, str)]:
                self._say(f"{key} is wrong with {choice}, which is left out: {faults[0]}")
            else:
                watches[choice] = [watch for watch in found if not isinstance(watch, str)]
        rounds = [[[w() for w in group] for group in watches.values()] for _ in range(_REPEATS)]
        medians = np.median(rounds, axis=0)
        return {c: math.prod(t) ** (1 / len(t)) for c, t in zip(watches, medians, strict=True)}

    def best(self, choices: Iterable[Choice], default: Choice, deadline: float) -> Choice:
        costs = self.costs(c for c in dict.fromkeys(choices) if time.time() < deadline)
        return min(costs, key=costs.__getitem__, default=default)


def _search(track: _Track, task: Task[Any], best: Choice, deadline: float) -> Choice:
    """One of the tile's sizes at a time."""
    schedule = next(s for s in table.ROWS[task.stage.kind].all if s.name == best.schedule)
    for part, values in reversed(list(schedule.sizes.items())):
        assert best.tile
        tiles = (best.tile._replace(**{part: value}) for value in values)
        rivals = [Choice(schedule.name, t) for t in tiles if task.target.fitted(t) == t]
        best = track.best((c for c in rivals if _runs(task, c)), best, deadline)
    return best


def _runs(task: Task[Any], choice: Choice) -> bool:
    forced = replace(task, target=replace(task.target, choices={task.stage.kind: choice}))
    return table.choose(forced).name == choice.schedule


def tune(
    device: Device, selectors: Sequence[str], say: Callable[[str], None], deadline: float = math.inf
) -> Iterator[Result]:
    """No new choice is tried after the deadline, which is by `time.time`."""
    usual, searched = (
        tuning.shipped(device.info, device.limits),
        dict[tuple[str, str], Tile | None](),
    )
    engine, before = engine_of(device), target_of(device)
    engine.retune(usual)
    try:
        with device:
            for selector in selectors:
                for race in _races(device, selector):
                    if time.time() > deadline:
                        return
                    yield _run(_Track(device, usual, race, say), race, searched, deadline)
                    engine.retune(usual)
    finally:
        engine.retune(before)


def _run(
    track: _Track, race: Race, searched: dict[tuple[str, str], Tile | None], deadline: float
) -> Result:
    """A schedule's tile is searched for one class of shape, and then offered to the others."""
    task, group = race.task, race.key.rpartition("/")[0]
    able = [s for s in table.ROWS[task.stage.kind].all if table.can_run(s, task)]
    defaults = {s.name: Choice(s.name, s.tile(task)) for s in able}
    known = [Choice(name, searched[group, name]) for name in defaults if (group, name) in searched]
    usual = defaults[table.choose(task).name]
    best = track.best([*defaults.values(), *(c for c in known if _runs(task, c))], usual, deadline)
    if (group, best.schedule) not in searched:
        best = _search(track, task, best, deadline)
        searched[group, best.schedule] = best.tile
    final = track.costs({usual, best})
    if best not in final:
        raise vkops.DeviceError(f"{race.key} is wrong every way; run `vkops check` and report it")
    gain = final.get(usual, math.inf) / final[best]
    return Result(race.key, best, gain) if gain >= _WORTHWHILE else Result(race.key, usual, 1.0)
