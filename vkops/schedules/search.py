"""The order in which a task's rivals are tried."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import Any

from vkops.compiler.target import Choice, Tile
from vkops.schedules import table
from vkops.schedules.schedule import Expansion, Schedule
from vkops.schedules.task import Task

Rivals = Generator[Choice, bool, None]  # The generator is sent whether each rival won.


def current(task: Task[Any]) -> Choice:
    """Return the schedule that a task has now, with its tile if that was measured."""
    schedule = table.choose(task)
    tile = schedule.tile(task)
    return Choice(schedule.name, tile._replace(is_measured=False) if tile.is_measured else None)


def _with(task: Task[Any], choices: dict[str, Choice]) -> Task[Any]:
    return replace(task, target=replace(task.target, choices=choices))


def _climb(
    task: Task[Any], schedule: Schedule[Any], best: Tile, part: str
) -> Generator[Choice, bool, Tile]:
    """Yield larger values of one part of a tile while they win, or else smaller ones."""
    start, values = getattr(best, part), schedule.sizes[part]
    for direction in [n for n in values if n > start], [n for n in values[::-1] if n < start]:
        for value in direction:
            changed: dict[str, Any] = {part: value}
            rival = Choice(schedule.name, tile := best._replace(**changed))
            fits = task.target.fitted(tile) == tile
            runs = fits and table.choose(_with(task, {task.stage.kind: rival})) is schedule
            if not (runs and (yield rival)):
                break
            best = tile
        if getattr(best, part) != start:
            break
    return best


def rivals(task: Task[Any]) -> Rivals:
    """Yield the other schedules, and then the neighbours of the winner's tile."""
    champion, tile, untuned = table.choose(task), current(task).tile, _with(task, {})
    others = [x for x in table.ROWS[task.stage.kind].all if x is not champion]
    # The likeliest upset is between a kernel that stages and one that does not.
    for schedule in sorted(others, key=lambda x: x.is_staged == champion.is_staged):
        if table.can_run(schedule, untuned) and (yield Choice(schedule.name)):
            champion, tile = schedule, None
    if isinstance(champion, Expansion):
        return
    if not tile:  # A default tile shrinks to fit the shape, so it is first tried as it stands.
        yield Choice(champion.name, tile := champion.tile(untuned))
    # Rows come first, because most kernels need no new pipeline for them.
    for part in filter(champion.sizes.__contains__, ("rows", "columns", "shared", "workgroup")):
        tile = yield from _climb(task, champion, tile, part)
