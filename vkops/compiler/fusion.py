"""Folds stages into their neighbours, so that what passes between them never reaches memory.

Each step still rounds to its own type, so a fused program gives the bits of the unfused one.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from vkops.compiler.axes import Axis
from vkops.compiler.copying import Convert, Relabel
from vkops.compiler.expressions import (
    AxisMap,
    Expression,
    IndexMap,
    Inside,
    Leaf,
    Previous,
    Read,
    TwoPads,
    compose,
    identity_map,
    reads,
    replaced,
    rewritten,
    terms,
    viewed,
)
from vkops.compiler.fused import Fused
from vkops.compiler.stages import AxesStage, Program, Stage, Value
from vkops.compiler.target import Target
from vkops.dtypes import UINT8, Array, Shape
from vkops.runtime.protocol import Limits

_BROADCAST = 16  # A value that is read this many times over is stored, and not recomputed.


@dataclass(frozen=True)
class _Selected(Axis):
    """Some of another axis's outputs, in any order."""

    base: Axis
    chosen: AxisMap

    @property
    def step(self) -> int:
        return self.base.step

    @cached_property
    def width(self) -> int:
        return self.base.width

    def windows(self, outputs: Array) -> tuple[Array, Array]:
        return self.base.windows(self.chosen.positions(outputs))

    def weights(self, outputs: Array, taps: Array) -> Array:
        return self.base.weights(self.chosen.positions(outputs), taps)

    def divisors(self, outputs: Array) -> Array:
        return self.base.divisors(self.chosen.positions(outputs))


class _Stages:
    """A program while it is being rewritten."""

    def __init__(self, program: Program) -> None:
        self._inputs = {*program.inputs}
        self.outputs, self.stages = {*program.outputs}, list(program.stages)
        self._survey()

    def _survey(self) -> None:
        self.stages = list(Program(tuple(self.stages), (), (*self.outputs,)).pruned().stages)
        writers = Counter(value for stage in self.stages for value in stage.results)
        self._makers = {s.results[0]: s for s in self.stages if writers[s.results[0]] == 1}
        self._readers = Counter(value for stage in self.stages for value in set(stage.sources))

    def maker(self, value: Value) -> Fused | None:
        """Return the fused stage that alone writes a value, unless the value is an output."""
        found = self._makers.get(value)
        return found if isinstance(found, Fused) and value not in self.outputs else None

    def sole_feeder(self, read: Read, stage: Fused) -> Fused | None:
        """Return the maker of what is read, if nothing else reads that value."""
        is_sole = self._readers[read.value] == 1 == stage.sources.count(read.value)
        return self.maker(read.value) if is_sole else None

    def apply(self, rule: Callable[[_Stages, Fused, Read], Fused | None]) -> None:
        """Try the rule on each read of each stage, and again on what it makes."""
        for position in range(len(self.stages)):
            while better := self._improved(rule, self.stages[position]):
                self.stages[position] = better
                if better.results[0] in self._makers:
                    self._makers[better.results[0]] = better
        self._survey()

    def _improved(
        self, rule: Callable[[_Stages, Fused, Read], Fused | None], stage: Stage
    ) -> Fused | None:
        if not isinstance(stage, Fused):
            return None
        for read in stage.inputs:
            with suppress(TwoPads):
                if (better := rule(self, stage, read)) and better.fits:
                    return better
        return None

    def place_in_joins(self) -> None:
        """Make the other readers of a value that is copied into a join take it from there."""
        # Places sort as tuples, so a stage moves without a search.
        places: dict[Stage, tuple[int, ...]] = {s: (n, 0) for n, s in enumerate(self.stages)}
        firsts = {s.results[0]: places[s] for s in reversed(self.stages)}
        readers: defaultdict[Value, dict[Stage, None]] = defaultdict(dict)
        for stage in self.stages:
            for value in stage.sources:
                readers[value][stage] = None

        def swap(old: Stage, new: Stage) -> None:
            places[new] = places.pop(old)
            for value in new.sources:
                readers[value][new] = None
            if new.results[0] in self._makers:
                self._makers[new.results[0]] = new

        for part in reversed(self.stages):
            if not (isinstance(part, Fused) and _copies_into_join(part) and part in places):
                continue
            value, join = part.sources[0], part.results[0]
            # An input is copied first, so that it does not wait for the join's readers.
            if value in self._inputs:
                places[part] = firsts[join] = (*firsts[join][:-1], firsts[join][-1] - 1)
            elif value in readers and (maker := self.maker(value)):
                others = [s for s in readers.pop(value) if s in places and s is not part]
                moved = [_reading(other, value, Read(join, part.target)) for other in others]
                if all(moved):
                    places[part] = (*places[maker], 0)
                    firsts[join] = min(firsts[join], places[part])
                    for old, new in zip(others, filter(None, moved), strict=True):
                        swap(old, new)
        self.stages = sorted(places, key=places.__getitem__)
        self._survey()


def _reading(stage: Stage, value: Value, new: Read) -> Fused | None:
    """Return the stage with `new` in place of its reads of `value`, if a kernel can do that."""
    changed = _substituted(stage, value, new) if isinstance(stage, Fused) else None
    return changed if changed and changed.fits else None


def _copies_into_join(stage: Fused) -> bool:
    """Return whether a stage only copies a whole value into a part of a larger one."""
    if stage.core or stage.reduction or stage.fills_result:
        return False
    is_whole = isinstance(stage.after, Read) and stage.after == Read.whole(stage.after.value)
    return is_whole and stage.sources[0].desc.shape == stage.domain.shape


def _substituted(stage: Fused, value: Value, new: Expression) -> Fused:
    def change(leaf: Leaf) -> Expression:
        return viewed(new, leaf.map) if isinstance(leaf, Read) and leaf.value is value else leaf

    before = stage.before and rewritten(stage.before, change)
    return stage.changed(after=rewritten(stage.after, change), before=before)


def _inline(stages: _Stages, stage: Fused, read: Read) -> Fused | None:
    """Return the stage with the pointwise maker of `read` computed in place, if that pays."""
    maker = stages.maker(read.value)
    if not maker or maker.core or not maker.fills_result:
        return None
    # What is broadcast would be computed many times, and its sources would crowd out others.
    size = math.prod(stage.domain.shape)
    if len(maker.sources) > 1 and math.prod(maker.domain.shape) * _BROADCAST <= size:
        return None
    return _substituted(stage, read.value, maker.after)


def _inline_into_pointwise(stages: _Stages, stage: Fused, read: Read) -> Fused | None:
    return None if stage.core else _inline(stages, stage, read)


def _in_new_domain(stage: Fused, read: Read) -> tuple[Shape, IndexMap] | None:
    """Return a domain with the axes of what is read, and the map from it to the stage's domain.

    There is none if the read is broadcast, which would compute each of its elements many times.
    """
    shape, follower = stage.domain.shape, {a.axis: j for j, a in enumerate(read.map)}
    if any(size > 1 and axis not in follower for axis, size in enumerate(shape)):
        return None
    sizes = tuple(1 if a.axis is None else shape[a.axis] for a in read.map)
    return sizes, tuple(AxisMap(follower.get(axis)) for axis in range(len(shape)))


def _follow_core(stages: _Stages, stage: Fused, read: Read) -> Fused | None:
    """Return the stage merged with the core that makes `read`, or None if they cannot merge.

    Its pointwise steps, and any reduction over the channels, then take the core's results as they
    come.
    """
    maker = stages.sole_feeder(read, stage)
    if stage.core or not (maker and maker.core and maker.before):
        return None
    if not (domains := _in_new_domain(stage, read)):
        return None
    if not maker.fills_result or not isinstance(maker.after, Previous):
        return None
    (shape, own), domain, rank = domains, maker.domain, len(maker.core.axes)
    chosen = compose(read.map, own)
    if stage.reduction:
        if (
            read.map[domain.channel_axis].axis != stage.domain.channel_axis
            or stage.channels > stage.reduction.segment
        ):
            return None
        domain = domain._replace(layout="planar" if domain.layout == "planar" else "packed")
    results = (*stage.results, *maker.results[1:])
    if len(results) > 1:  # Indices are stored as the core stores them.
        same = stage.results[0].desc._replace(dtype=domain.dtype) == domain
        if not (same and stage.fills_result and read == Read.whole(read.value)):
            return None
        if any(maker.results[1] in other.sources for other in stages.stages):
            return None
    axes, corner = [], []
    for axis, choice, size in zip(maker.core.axes, chosen[-rank:], shape[-rank:], strict=True):
        is_crop = not choice.pad and (choice.step == 1 or size == 1)
        axes.append(axis if is_crop else _Selected(axis.size_in, size, axis, choice))
        corner.append(choice.start if is_crop else 0)
    return stage.changed(
        results=results,
        domain=domain._replace(shape=shape),
        core=replace(maker.core, axes=tuple(axes)),
        corner=tuple(corner),
        before=viewed(maker.before, (*chosen[:-rank], *identity_map(len(shape))[-rank:])),
        after=viewed(replaced(stage.after, read, maker.after), own),
        target=compose(stage.target, own),
    )


def _follow_reduction(stages: _Stages, stage: Fused, read: Read) -> Fused | None:
    """Return a pointwise stage merged with the reduction that makes `read`, or else None."""
    maker = stages.sole_feeder(read, stage)
    if stage.core or stage.reduction or not (maker and maker.reduction):
        return None
    if not (domains := _in_new_domain(stage, read)):
        return None
    shape, own = domains
    alone = reads(stage.after) == [read] and Inside not in map(type, terms(stage.after))
    takes_all = shape == read.value.desc.shape and all(a[1:] == (0, 1, None) for a in read.map)
    if not (alone and takes_all):
        return None
    return maker.changed(
        results=stage.results,
        target=compose(compose(stage.target, own), maker.target),
        reduction=maker.reduction._replace(last=replaced(stage.after, read, maker.reduction.last)),
    )


def _wrapped(stage: Stage, keeps_schedule: Callable[[Stage], bool]) -> Stage:
    if isinstance(stage, AxesStage) and stage.fuses and keeps_schedule(stage):
        return Fused.around(stage)
    return stage


def _in_whole_words(stage: Stage) -> list[Stage]:
    """Return the stages that write a channels-last result of bytes without atomics.

    Each RGB byte would cost two atomics. It costs none if the result is packed and then unpacked.
    """
    desc = stage.results[0].desc
    is_ragged = (
        desc.layout == "channels_last"
        and desc.dtype == UINT8
        and 1 < desc.shape[desc.channel_axis] < 4
    )
    if not (is_ragged and isinstance(stage, AxesStage) and stage.fuses and len(stage.results) == 1):
        return [stage]
    packed = Value(desc._replace(layout="packed"))
    return [
        Fused.around(stage).changed(results=(packed,), domain=packed.desc),
        Convert((packed,), stage.results),
    ]


def _relabelled(stage: Stage) -> Stage:
    """Return a `Relabel` in place of a stage that only adds or drops axes of size 1."""
    if not isinstance(stage, Fused) or stage.core or not stage.fills_result:
        return stage
    if not isinstance(read := stage.after, Read):
        return stage
    source, result = read.value.desc, stage.results[0].desc
    moving = [(n, axis) for n, axis in enumerate(read.map) if source.shape[n] != 1]
    kept = [(size, AxisMap(n)) for n, size in enumerate(result.shape) if size != 1]
    is_same = [(source.shape[n], axis) for n, axis in moving] == kept
    if not is_same or {source.layout, result.layout} != {"planar"}:
        return stage
    places = {axis.axis: n for n, axis in moving}
    return Relabel((read.value,), stage.results, tuple(map(places.get, range(len(result.shape)))))


def _folded(program: Program, keeps_schedule: Callable[[Stage], bool]) -> list[Stage]:
    originals = {_wrapped(stage, keeps_schedule): stage for stage in program.stages}
    stages = _Stages(program._replace(stages=tuple(originals)))
    stages.apply(_inline_into_pointwise)
    stages.place_in_joins()
    for rule in (_follow_core, _follow_reduction, _inline):
        stages.apply(rule)
    return [_relabelled(originals.get(stage, stage)) for stage in stages.stages]


def fuse(program: Program, target: Target, keeps_schedule: Callable[[Stage], bool]) -> Program:
    """Return the program with its stages folded into their neighbours.

    A stage that would not keep its best schedule stays a dispatch of its own.
    """
    folds = len(program.stages) > 1 and any(isinstance(stage, Fused) for stage in program.stages)
    # A twin may bind as many buffers as vkops ever asks for.
    folds &= target.limits.storage_buffers >= Limits.storage_buffers
    stages = _folded(program, keeps_schedule) if folds else program.stages
    if not target.is_gpu:  # A GPU's kernels gather whole words in shared memory.
        stages = [part for stage in stages for part in _in_whole_words(stage)]
    return program._replace(stages=tuple(stages))
