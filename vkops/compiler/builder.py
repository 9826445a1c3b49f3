"""Gathers the stages that operators lower to, as a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vkops.compiler.copying import Convert, Zeros
from vkops.compiler.descs import Layout, TensorDesc
from vkops.compiler.stages import Program, Stage, Value
from vkops.compiler.target import Target

Values = tuple[Value, ...]


class Builder:
    def __init__(self, target: Target) -> None:
        self.target, self.limits = target, target.limits
        self._stages: list[Stage] = []
        self._makers: dict[Value, Stage] = {}

    def finish(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Program:
        return Program(tuple(self._stages), tuple(inputs), tuple(outputs)).pruned()

    def add(
        self,
        kind: type[Stage],
        sources: Values,
        descs: Sequence[TensorDesc],
        *details: Any,
        **named: Any,
    ) -> Values:
        """Add a stage of this kind, with a new value for each of `descs`, and return those."""
        return self.append(kind(sources, tuple(map(Value, descs)), *details, **named))

    def append(self, stage: Stage) -> Values:
        """Add a stage unless its result is empty, and return its results."""
        if stage.results[0].desc.nbytes:
            self._stages.append(stage)
            self._makers |= dict.fromkeys(stage.results, stage)
        return stage.results

    def origin(self, value: Value) -> Stage | None:
        """Return the stage that computes a value, looking past any changes of layout."""
        stage = self._makers.get(value)
        return self.origin(stage.sources[0]) if isinstance(stage, Convert) else stage

    def holdable(self, *descs: TensorDesc) -> tuple[TensorDesc, ...]:
        """Return descriptions that the device can hold.

        If one is a texture that no image can hold, all the textures become packed buffers.
        """
        limits = self.limits
        if "texture" not in [desc.layout for desc in descs] or all(
            desc.layout != "texture"
            or (
                max(desc.image_shape[:3]) <= limits.image_extent
                and desc.nbytes <= limits.binding_bytes
            )
            for desc in descs
        ):
            return descs
        return tuple(desc.in_buffer() for desc in descs)

    def copy(self, value: Value, desc: TensorDesc) -> Value:
        """Return a copy of a value as `desc` describes it, or the nearest that the device holds."""
        source = value.desc
        if source.batched != desc.batched and "planar" not in (source.layout, desc.layout):
            value = self.copy(value, source._replace(layout="planar"))
        return self.add(Convert, (value,), self.holdable(desc))[0]

    def convert(self, value: Value, desc: TensorDesc) -> Value:
        """Return a value as `desc` describes it, and copy it only if it is not so already."""
        if value.desc == desc:
            return value
        (desc,), held = self.holdable(desc), value.desc
        if held.layout == desc.layout == "planar":
            held = held._replace(batched=desc.batched)
        return value if held == desc else self.copy(value, desc)

    def relayout(self, value: Value, layout: Layout) -> Value:
        has_channels = len(value.desc.shape) > 1
        return self.convert(value, value.desc._replace(layout=layout)) if has_channels else value

    def zeros(self, desc: TensorDesc) -> Value:
        return self.convert(self.add(Zeros, (), [desc.in_buffer()])[0], desc)
