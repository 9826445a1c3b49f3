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
    """All the schedules for a kind of stage give the same bits."""

    name: str
    sizes: Mapping[str, tuple[int, ...]] = tiles.WORKGROUPS  # Its tile's parts, and their values.
    is_staged = False  # Whether its data goes through shared memory.

    def applies(self, task: Task[S]) -> bool:
        """Whether it can run this task."""
        return True

    def suits(self, task: Task[S]) -> bool:
        """Whether, untuned, it is expected to beat the schedules after it in the table."""
        return True

    def traffic(self, task: Task[S]) -> float:
        """Return about how many bytes a GPU would move, or infinity if that is not known."""
        return math.inf

    def has_twin(self, task: Task[S]) -> bool:
        """Whether its kernel has a form that takes other steps into its reads and stores."""
        return False

    def family(self, task: Task[S]) -> str:
        """Where its default tile is, in `tiles.FAMILIES`."""
        return f"table/{task.lanes}"

    @abstractmethod
    def configs(self, task: Task[S], tile: Tile) -> list[Config]:
        """Its launches, in order."""

    def tile(self, task: Task[S]) -> Tile:
        """What tuning found, or else the default, within the device's limits."""
        if (tile := task.notes.get(self.name)) is None:
            target, choice = task.target, task.choice
            chosen = choice.tile if choice and choice.schedule == self.name else None
            found = chosen or getattr(tiles.FAMILIES[self.family(task)], target.kind)
            tile = Tile(**{part: getattr(found, part) for part in self.sizes})
            tile = tile._replace(is_measured=True) if chosen else tile
            tile = task.notes[self.name] = target.fitted(tile)
        return tile


class Expansion(Schedule[S]):
    """Runs a stage as other stages, which have schedules of their own."""

    @abstractmethod
    def stages(self, stage: S) -> list[Stage]: ...

    def configs(self, task: Task[S], tile: Tile) -> list[Config]:
        raise NotImplementedError("a program is expanded before its stages are launched")
