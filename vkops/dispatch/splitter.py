"""Runs a program that is too large for one binding or for memory, a box at a time.

Each box of a result asks its stage for the boxes that it reads, and those are made in the same way.
This is the only code that splits, and it knows no operator.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from vkops.dispatch.executor import Download, Executor
from vkops.dispatch.pieces import BASE_UNIT, Mosaic, Piece, Stored
from vkops.dispatch.plan import part_bytes
from vkops.dtypes import Array
from vkops.ops import copying
from vkops.ops.forms import Box, Form, Region, ceil_div, overlap
from vkops.ops.stages import Program, Stage, Sweep, Value

Values = tuple[Value, ...]  # One input, or all the results of one stage.


def _bisect(
    form: Form, box: Box, fits: Callable[[Box], bool], first_axis: int = 0
) -> Iterator[Box]:
    """Parts that fit, in the order of memory. Planes are parted before any plane is cut."""
    axis = next((a for a in form.order if a >= first_axis and len(box[a]) > form.grain(a)), None)
    if axis is None or fits(box):
        yield box
        return
    # Rows of whole quads keep their vector loads and stores.
    grain = 4 if len(box[axis]) >= 8 else form.grain(axis)
    middle = ceil_div(len(box[axis]), 2 * grain) * grain
    for half in (box[axis][:middle], box[axis][middle:]):
        yield from _bisect(form, (*box[:axis], half, *box[axis + 1 :]), fits, first_axis)


def _slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(positions.start, positions.stop) for positions in box)


class Splitter:
    """Textures are turned into buffers on the way in and back on the way out."""

    def __init__(
        self, executor: Executor, program: Program, operands: Sequence[Array | Stored]
    ) -> None:
        self._executor, self._program = executor, program
        self._part_bytes = part_bytes(executor.limits)
        self._inputs = dict(zip(program.inputs, map(self._out_of_texture, operands), strict=True))
        self._makers = {value: stage for stage in program.stages for value in stage.results}

    def run(self, targets: Sequence[Array | Stored | None]) -> list[Array | Stored]:
        wanted = dict(zip(self._program.outputs, targets, strict=True))
        done: dict[Value, Array | Stored] = {}
        for values in dict.fromkeys(map(self._siblings, wanted)):
            arrays = {v: target for v in values if isinstance(target := wanted.get(v), np.ndarray)}
            kept = {v: wanted[v] for v in values if v in wanted and v not in arrays}
            done |= arrays | (self._store(values, kept) if kept else {})
            if arrays and values[0].form.nbytes:
                self._stream_out(values, arrays)
        return [done[value] for value in wanted]

    def _siblings(self, value: Value) -> Values:
        return self._makers[value].results if value in self._makers else (value,)

    def _small(self, values: Values, box: Box) -> bool:
        return all(value.form.of(box).nbytes <= self._part_bytes for value in values)

    def _tiles(self, values: Values, box: Box, first_axis: int = 0) -> Iterator[Box]:
        return _bisect(values[0].form, box, lambda part: self._small(values, part), first_axis)

    def _stream_out(self, values: Values, arrays: dict[Value, Array]) -> None:
        """The host copies one tile out, and the next one in, while the device works on another."""
        executor = self._executor
        earlier: list[Download] = []
        for box in self._tiles(values, values[0].form.whole):
            chunks = {value: array[_slices(box)] for value, array in arrays.items()}
            pieces = dict(zip(values, self._pull(values, box, chunks), strict=True))
            started = [executor.start_download(pieces[v], chunk) for v, chunk in chunks.items()]
            executor.stream.flush()
            executor.finish_downloads(earlier)
            earlier = started
        executor.finish_downloads(earlier)

    def _store(
        self, values: Values, reused: dict[Value, Array | Stored | None]
    ) -> dict[Value, Stored]:
        """A value that fits one binding is one piece, and a larger one is a mosaic."""
        executor, whole = self._executor, values[0].form.whole
        pieces = {
            value: executor.allocate(
                value.form.in_buffer(), old if isinstance(old, Piece) else None
            )
            for value, old in reused.items()
            if value.form.nbytes <= executor.limits.binding_bytes
        }
        tiles: dict[Value, list[tuple[Box, Piece]]] = {v: [] for v in reused if v not in pieces}
        spares = {v: dict(old.tiles) for v, old in reused.items() if isinstance(old, Mosaic)}
        for box in self._tiles(values, whole) if values[0].form.nbytes else ():
            homes = {value: (piece, whole) for value, piece in pieces.items()}
            for value, mosaic in tiles.items():
                mosaic.append(
                    (box, executor.allocate(value.form.of(box), spares.get(value, {}).get(box)))
                )
                homes[value] = mosaic[-1][1], box
            self._fill(values, box, homes)
        stored: dict[Value, Stored] = {
            v: Mosaic(v.form, tuple(parts)) for v, parts in tiles.items()
        }
        return stored | {value: self._as(value.form, piece) for value, piece in pieces.items()}

    def _parts(self, values: Values, box: Box) -> Iterator[Box]:
        """Parts of a box that each take one run of the stage."""
        stage = self._makers.get(values[0])
        return _bisect(values[0].form, box, lambda part: stage is None or self._feeds(stage, part))

    def _feeds(self, stage: Stage, box: Box) -> bool:
        if stage.table_bytes(box) > self._part_bytes:
            return False
        reads = list(zip(stage.sources, stage.reads(box), strict=True))
        if isinstance(stage, Sweep) and stage.results[0].form.is_one_image(box, len(stage.axes)):
            del reads[0]
        return all(self._small((source,), read) for source, read in reads)

    def _pull(self, values: Values, box: Box, bound_for: dict[Value, Array]) -> list[Piece]:
        """A box, of no more than a part's size, on the device; in its host array if that can be."""
        if values[0] in self._inputs:
            return [self._fetch(values[0], box)]
        pieces = []
        for value in values:
            form = value.form.in_buffer().of(box)
            borrowed = self._executor.borrow(bound_for[value], form) if value in bound_for else None
            pieces.append(borrowed or self._executor.allocate(form, for_host=value in bound_for))
        self._fill(values, box, {v: (piece, box) for v, piece in zip(values, pieces, strict=True)})
        return pieces

    def _fill(self, values: Values, box: Box, homes: dict[Value, tuple[Piece, Box]]) -> None:
        """Compute a box into the pieces that hold it: in place where it is one run of bytes."""
        if values[0] in self._inputs:
            self._paste((self._fetch(values[0], box), box), homes[values[0]], box)
            return
        for part in self._parts(values, box):
            windows = {value: piece.window(held, part) for value, (piece, held) in homes.items()}
            forms = [value.form.in_buffer().of(part) for value in values]
            pieces = [
                windows.get(v) or self._executor.allocate(f)
                for v, f in zip(values, forms, strict=True)
            ]
            self._run(self._makers[values[0]], part, pieces)
            for value, piece in zip(values, pieces, strict=True):
                if value in homes and not windows[value]:
                    self._paste((piece, part), homes[value], part)

    def _run(self, stage: Stage, box: Box, results: list[Piece]) -> None:
        reads = stage.reads(box)
        pulled: dict[tuple[Value, Box], Piece] = {}
        rounds = [reads]
        if isinstance(stage, Sweep):
            tiles = self._tiles(stage.sources[:1], reads[0], len(box) - len(stage.axes))
            rounds = [(tile, *reads[1:]) for tile in tiles]
        for reads in rounds:
            sources = list(zip(stage.sources, reads, strict=True))
            pulled = {source: pulled[source] for source in sources if source in pulled}
            for value, read in sources:
                if (value, read) not in pulled:
                    siblings = self._siblings(value)
                    keys = [(sibling, read) for sibling in siblings]
                    pulled |= zip(keys, self._pull(siblings, read, {}), strict=True)
            pieces = [*map(pulled.__getitem__, sources), *results]
            boxes = [*reads, *[box] * len(results)]
            regions = [Region(piece.form, held) for piece, held in zip(pieces, boxes, strict=True)]
            for launch in stage.launches(regions, self._executor.tuning):
                self._executor.launch(launch, *pieces)
            self._executor.stream.flush_if_due()

    def _fetch(self, value: Value, box: Box) -> Piece:
        held, form = self._inputs[value], value.form.in_buffer().of(box)
        if isinstance(held, np.ndarray):
            chunk = held[_slices(box)]
            return self._executor.borrow(chunk, form) or self._executor.upload(chunk, form)
        tiles = held.tiles if isinstance(held, Mosaic) else ((value.form.whole, held),)
        shares = [(piece, tile, share) for tile, piece in tiles if all(share := overlap(tile, box))]
        if len(shares) == 1 and (window := shares[0][0].window(shares[0][1], box)):
            return window
        gathered = self._executor.allocate(form)
        for piece, tile, share in shares:
            self._paste((piece, tile), (gathered, box), share)
        return gathered

    def _paste(self, source: tuple[Piece, Box], target: tuple[Piece, Box], box: Box) -> None:
        run, room = (piece.window(held, box) for piece, held in (source, target))
        if run and room and run.form == room.form and run.form.nbytes % BASE_UNIT == 0:
            self._executor.copy(run, room)
        else:
            regions = [Region(piece.form, held) for piece, held in (source, target)]
            launch = copying.convert(regions[0], regions[1], box, self._executor.tuning)
            self._executor.launch(launch, source[0], target[0])

    def _as(self, form: Form, piece: Piece) -> Piece:
        if form.layout == piece.form.layout:
            return piece
        converted = self._executor.allocate(form)
        if form.nbytes:
            self._paste((piece, form.whole), (converted, form.whole), form.whole)
        return converted

    def _out_of_texture(self, operand: Array | Stored) -> Array | Stored:
        return (
            self._as(operand.form.in_buffer(), operand) if isinstance(operand, Piece) else operand
        )
