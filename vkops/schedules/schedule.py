"""A way to run one kind of stage."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Generic, TypeVar

from vkops.compiler.stages import Stage
from vkops.compiler.target import Tile
from vkops.schedules import tiles
from vkops.schedules.launch import Config
from vkops.schedules.task import Task

S = TypeVar("S", bound=Stage)


class Schedule(ABC, Generic[S]):
    """A way to run one kind of stage. All the schedules for a kind give the same bits."""

    name: str
    # `sizes` has the parts of its tile, and the values that each may take.
    sizes: Mapping[str, tuple[int, ...]] = tiles.WORKGROUPS
    is_staged = False  # If so, its data goes through shared memory.

    def applies(self, task: Task[S]) -> bool:
        """Return whether it can run this task."""
        return True

    def suits(self, task: Task[S]) -> bool:
        """Return whether, untuned, it is expected to beat the schedules after it in the table."""
        return True

    def traffic(self, task: Task[S]) -> float:
        """Return about how many bytes a GPU would move, or infinity if that is not known."""
        return math.inf

    def has_twin(self, task: Task[S]) -> bool:
        """Return whether its kernel has a twin, which folds other steps into reads and stores."""
        return False

    def family(self, task: Task[S]) -> str:
        """Return the key of its default tile in `tiles.FAMILIES`."""
        return f"table/{task.lanes}"

    @abstractmethod
    def configs(self, task: Task[S], tile: Tile) -> list[Config]:
        """Return the launches that run the task, in order."""

    def tile(self, task: Task[S]) -> Tile:
        """Return the tile that tuning found, or else the default, within the device's limits."""
        if (tile := task.notes.get(self.name)) is None:
            target, choice = task.target, task.choice
            chosen = choice.tile if choice and choice.schedule == self.name else None
            found = chosen or getattr(tiles.FAMILIES[self.family(task)], target.kind)
            tile = Tile(**{part: getattr(found, part) for part in self.sizes})
            tile = tile._replace(is_measured=True) if chosen else tile
            tile = task.notes[self.name] = target.fitted(tile)
        return tile


class Expansion(Schedule[S]):
    """A schedule that runs a stage as other stages, which have schedules of their own."""

    @abstractmethod
    def stages(self, stage: S) -> list[Stage]: ...

    def configs(self, task: Task[S], tile: Tile) -> list[Config]:
        raise NotImplementedError("a program is expanded before its stages are launched")
