"""Chooses the boxes that the splitter works in."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from vkops.compiler import boxes
from vkops.compiler.descs import Box, TensorDesc
from vkops.compiler.stages import RESULTS, TABLE, Program, Stage, Value
from vkops.dtypes import Shape
from vkops.engine.sliced import Sliced, chunks_of

Values = tuple[Value, ...]  # These are one input, or all the results of one stage.
# Short tables are often the same for every part of a long axis, and are then kept once.
_TABLE_BYTES = 2 << 20
_DETOUR = 1.1  # A stage's preferred cut is overruled if it does this many times the least work.


class Cutter:
    def __init__(
        self, makers: Mapping[Value, Stage], part_bytes: int, operands: Sequence[object]
    ) -> None:
        self._makers, self._part_bytes = makers, part_bytes
        self._program = Program(tuple(dict.fromkeys(makers.values())), (), ())
        self._table_bytes = min(part_bytes, _TABLE_BYTES)
        self._has_halos = any(stage.has_halo for stage in makers.values())
        self._chunked = next(
            (x for x in operands if isinstance(x, Sliced) and chunks_of(x.source)), None
        )

    def is_small(self, values: Values, box: Box) -> bool:
        return all(value.desc.of(box).nbytes <= self._part_bytes for value in values)

    def _chunks(self, desc: TensorDesc) -> Shape | None:
        """Return a chunked input's chunks, scaled to this value's shape."""
        if not (held := self._chunked) or held.ndim != len(desc.shape):
            return None
        sizes = zip(chunks_of(held.source) or (), desc.shape, held.shape, strict=True)
        scaled = (max(chunk * size // max(whole, 1), 1) for chunk, size, whole in sizes)
        return tuple(size + -size % desc.grain(axis) for axis, size in enumerate(scaled))

    def _cut(self, values: Values, box: Box, large: set[int]) -> int | None:
        """Return the axis along which to halve a box of these values, or None if there is none."""
        stage = self._makers.get(values[0])
        while stage and stage.is_elementwise and stage.sources[0] in self._makers:
            stage, large = self._makers[stage.sources[0]], {RESULTS}
        axis = stage.cut_axis(box, large) if stage else None
        if RESULTS in large and (axis is None or len(box[axis]) <= values[0].desc.grain(axis)):
            axis = boxes.slowest_axis(values[0].desc, box)
        if axis is not None and self._has_halos and TABLE not in large:
            return self._cheapest(values[0], box, axis)
        chunks = self._chunks(values[0].desc) if axis is not None else None
        chunkiest = boxes.chunkiest_axis(box, chunks) if chunks else None
        return axis if chunkiest is None else chunkiest

    def _cheapest(self, value: Value, box: Box, usual: int) -> int:
        """Return the axis whose cut repeats the least work, in this stage and all before it."""

        def cost(axis: int) -> float:
            parts, middle = box[axis], len(box[axis]) // 2
            halves = (
                (*box[:axis], half, *box[axis + 1 :]) for half in (parts[:middle], parts[middle:])
            )
            return sum(self._work(value, half) for half in halves) / (
                _DETOUR if axis == usual else 1
            )

        stage = self._makers.get(value)
        if not stage or cost(usual) <= self._work(value, box):
            return usual
        axes = [a for a, part in enumerate(box) if len(part) >= 8 * value.desc.grain(a)]
        return min((usual, *axes), key=cost)

    def _work(self, value: Value, box: Box) -> int:
        """Return how many elements of all the values are needed to compute a box."""
        return sum(math.prod(map(len, part)) for part in self._program.reads({value: box}).values())

    def pieces(self, values: Values, box: Box) -> Iterator[Box]:
        """Cut a box into pieces, in which each of these values is at most a part's size."""

        def cut(part: Box) -> int | None:
            return None if self.is_small(values, part) else self._cut(values, part, {RESULTS})

        return boxes.bisect(values[0].desc, box, cut, self._chunks(values[0].desc))

    def parts(self, values: Values, box: Box) -> Iterator[Box]:
        """Cut a box into parts that each take one run of the stage."""
        stage = self._makers[values[0]]

        def cut(part: Box) -> int | None:
            reads = enumerate(zip(stage.sources, stage.reads(part), strict=True))
            large = {n for n, (source, read) in reads if not self.is_small((source,), read)}
            large |= {TABLE} if stage.table_bytes(part) > self._table_bytes else set()
            return self._cut(values, part, large) if large else None

        return boxes.bisect(values[0].desc, box, cut, self._chunks(values[0].desc))

    def writes(self, values: Values, target: Sliced) -> Iterator[Box]:
        """Cut a target into the boxes to write, which are whole chunks of it."""
        desc, chunks = values[0].desc, chunks_of(target.source, writes=True)
        chunks = chunks and tuple(math.lcm(n, desc.grain(axis)) for axis, n in enumerate(chunks))

        def cut(box: Box) -> int | None:
            if self.is_small(values, box):
                return None
            return (
                boxes.chunkiest_axis(box, chunks) if chunks else self._cut(values, box, {RESULTS})
            )

        return boxes.bisect(desc, target.box, cut, chunks)
