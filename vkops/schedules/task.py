"""What a schedule is asked to run."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from vkops.compiler.descs import Region
from vkops.compiler.stages import Stage
from vkops.compiler.target import Choice, Target
from vkops.schedules.launch import Settings

S = TypeVar("S", bound=Stage, covariant=True)
SMALL_PLANE = 32 * 32


@dataclass(eq=False, slots=True)
class Task(Generic[S]):
    """A stage, the regions that it works on, and the target that it runs on."""

    stage: S
    regions: tuple[Region, ...]  # They say where its sources and then its results are held.
    target: Target
    is_fused: bool = False  # Other steps are folded into it, so its regions are only notional.
    row_limit: int = 0  # If set, it feeds a reduction, which keeps this many rows in registers.
    has_textures: bool = False
    is_large: bool = field(init=False)  # If so, it is worth a pipeline of its own.
    notes: dict[object, Any] = field(init=False)  # Schedules keep what they work out about it here.

    def __post_init__(self) -> None:
        elements = max([math.prod(region.desc.shape) for region in self.regions])
        self.is_large, self.notes = elements >= self.target.specialise_from, {}

    @classmethod
    def of(cls, stage: S, target: Target, regions: tuple[Region, ...] = ()) -> Task[S]:  # type: ignore[misc]
        """Return the task over these regions, or else over the whole of each operand."""
        values = (*stage.sources, *stage.results)
        regions = regions or tuple([Region(value.desc, value.desc.whole) for value in values])
        has_textures = "texture" in [region.desc.layout for region in regions]
        return cls(stage, regions, target, False, 0, has_textures)

    @property
    def parameters(self) -> Settings:
        return self.stage.parameters(self.regions)

    @property
    def lanes(self) -> int:
        return self.regions[-1].desc.lanes

    @property
    def itemsize(self) -> int:
        return self.regions[0].desc.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all its operands together."""
        return sum([region.desc.nbytes for region in self.regions])

    @property
    def shape_class(self) -> str:
        """The class of its planes: "small", "even", or "odd" if rows are not whole quads."""
        shape = self.regions[0].desc.shape
        if math.prod(shape[-2:]) <= SMALL_PLANE:
            return "small"
        return "odd" if shape[-1] % 4 else "even"

    @property
    def key(self) -> str:
        """The key under which tasks share what `vkops tune` found."""
        layout = self.regions[-1].desc.in_buffer().layout
        return f"{self.stage.kind}/{layout}/{self.itemsize}B/{self.shape_class}"

    @property
    def own_key(self) -> str:
        """A narrower key, whose tasks are so alike that one race serves them all."""
        fusion = "reduced-" if self.row_limit else "fused-" if self.is_fused else ""
        return f"{self.key}/{fusion}{self.stage.form}"

    @property
    def choice(self) -> Choice | None:
        """What tuning chose for this task, if anything."""
        if not (choices := self.target.choices):
            return None
        if "choice" not in self.notes:
            found = choices.get(self.own_key) or choices.get(self.stage.kind)
            self.notes["choice"] = found or choices.get(self.key)
        return self.notes["choice"]

    def bind(self, sources: str, results: str = "dst") -> dict[str, int]:
        """Return each binding's position among the regions, given the names in order.

        Names that the task has no operand for are left out.
        """
        count = len(self.stage.sources)
        read = zip(sources.split(), range(count), strict=False)
        return dict((*read, *zip(results.split(), range(count, len(self.regions)), strict=False)))
