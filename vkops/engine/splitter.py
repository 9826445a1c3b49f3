"""Runs a program that is too large for one binding or for memory, a box at a time.

Each box of a result asks its stage for the boxes that it reads, and those are made in the same way.
It knows no operator: a stage says what it reads, and where it is best cut.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vkops.compiler import boxes
from vkops.compiler.copying import Convert, Relabel
from vkops.compiler.descs import Box, Region, TensorDesc, overlap
from vkops.compiler.stages import Stage, Value
from vkops.dtypes import Array
from vkops.engine.cutter import Cutter, Values
from vkops.engine.executor import Executor
from vkops.engine.gathered import Gathered
from vkops.engine.plan import Plan, part_bytes
from vkops.engine.sliced import Sliced
from vkops.engine.storage import BASE_UNIT, BufferView, SplitBuffer, Storage
from vkops.engine.transfers import Download

HostArray = Array | Sliced | Gathered


def _slices(box: Box, within: Box) -> tuple[Any, ...]:
    """Return the index of a box in an array. The ellipsis keeps an array of no axes an array."""
    return (*boxes.slices(box, within), ...)


def _least_and_greatest(values: Array) -> tuple[int, int]:
    """Return the extremes as integers. NaNs are left out, and infinities become large numbers."""
    ends = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    least, greatest = map(int, np.nan_to_num(ends))
    return least, greatest


class Splitter:
    """One run of a plan, a box at a time.

    Textures are turned into buffers on the way in, and back on the way out.
    """

    def __init__(
        self, executor: Executor, plan: Plan, operands: Sequence[HostArray | Storage]
    ) -> None:
        self._executor, self._plan, program = executor, plan, plan.program
        self._transfers = executor.transfers
        self._known_extremes: dict[tuple[Value, Box], range] = {}
        self._part_bytes = part_bytes(executor.limits)
        self._inputs = dict(zip(program.inputs, map(self._out_of_texture, operands), strict=True))
        self._makers = {value: stage for stage in program.stages for value in stage.results}
        self._kept: dict[tuple[Value, Box], BufferView] = {}
        self._cutter = Cutter(self._makers, self._part_bytes, operands)

    def run(self, targets: Sequence[HostArray | Storage | None]) -> list[HostArray | Storage]:
        """Compute the plan's outputs into their targets, and return them."""
        for stage in (stage for stage in self._plan.program.stages if not stage.is_divisible):
            (value,) = stage.results
            self._run(stage, value.desc.whole, [view := self._executor.allocate(value.desc)])
            self._inputs[value] = view
            del self._makers[value]
        for stage in self._plan.program.stages:
            if source := stage.index_source:
                array = np.empty(source.desc.shape, source.desc.dtype)
                self._write_out(self._siblings(source), {source: array})
                self._makers |= dict.fromkeys(stage.results, stage.with_indices(array))
            value, *others = stage.results
            # A number such as a maximum may depend on a whole input, so it is computed only once.
            is_number = not (value.desc.shape or others or value in self._plan.program.outputs)
            if is_number and value in self._makers:
                (self._inputs[value],) = self._pull((value,), (), {})
                del self._makers[value]
        wanted = dict(zip(self._plan.program.outputs, targets, strict=True))
        done: dict[Value, HostArray | Storage] = {}
        for values in dict.fromkeys(map(self._siblings, wanted)):
            arrays = {
                v: target
                for v in values
                if isinstance(target := wanted.get(v), (np.ndarray, Sliced))
            }
            kept = {v: wanted[v] for v in values if v in wanted and v not in arrays}
            done |= arrays | (self._store(values, kept) if kept else {})
            if arrays and values[0].desc.nbytes:
                self._write_out(values, arrays)
        return [done[value] for value in wanted]

    def _siblings(self, value: Value) -> Values:
        """Return all the results of the stage that makes a value. An input is returned alone."""
        return self._makers[value].results if value in self._makers else (value,)

    def _write_out(self, values: Values, targets: dict[Value, Array | Sliced]) -> None:
        """Compute values into host targets. A sliced target gets whole chunks, each once."""
        desc, sliced = values[0].desc, [x for x in targets.values() if isinstance(x, Sliced)]
        for box in self._cutter.writes(values, sliced[0]) if sliced else [desc.whole]:
            arrays = {
                v: np.empty(v.desc.of(box).shape, v.desc.dtype)
                if isinstance(x, Sliced)
                else x[_slices(box, desc.whole)]
                for v, x in targets.items()
            }
            self._transfers.finish_in_turn(self._start_pieces(values, arrays, box))
            for value, target in targets.items():
                if isinstance(target, Sliced):
                    self._transfers.release_arrays()
                    target.write(box, arrays[value])

    def _start_pieces(
        self, values: Values, arrays: dict[Value, Array], whole: Box
    ) -> Iterator[list[Download]]:
        transfers = self._transfers
        for box in self._cutter.pieces(values, whole):
            chunks = {value: array[_slices(box, whole)] for value, array in arrays.items()}
            views = dict(zip(values, self._pull(values, box, chunks), strict=True))
            yield [
                transfers.start_download(views[v], chunk, transfers.route(views[v].desc))
                for v, chunk in chunks.items()
            ]

    def _store(
        self, values: Values, reused: dict[Value, HostArray | Storage | None]
    ) -> dict[Value, Storage]:
        """Compute values into device memory, and return their storage.

        A value that fits one binding is one view, and a larger one is held in pieces.
        """
        executor, whole = self._executor, values[0].desc.whole
        views = {
            value: executor.allocate(
                value.desc.in_buffer(), old if isinstance(old, BufferView) else None
            )
            for value, old in reused.items()
            if value.desc.nbytes <= executor.limits.binding_bytes
        }
        pieces: dict[Value, list[tuple[Box, BufferView]]] = {
            v: [] for v in reused if v not in views
        }
        spares = {v: dict(old.pieces) for v, old in reused.items() if isinstance(old, SplitBuffer)}
        for box in self._cutter.pieces(values, whole) if values[0].desc.nbytes else ():
            holders = {value: (view, whole) for value, view in views.items()}
            for value, kept in pieces.items():
                kept.append(
                    (box, executor.allocate(value.desc.of(box), spares.get(value, {}).get(box)))
                )
                holders[value] = kept[-1][1], box
            self._fill(values, box, holders)
        stored: dict[Value, Storage] = {
            v: SplitBuffer(v.desc, tuple(parts)) for v, parts in pieces.items()
        }
        return stored | {value: self._as(value.desc, view) for value, view in views.items()}

    def _pull(self, values: Values, box: Box, bound_for: dict[Value, Array]) -> list[BufferView]:
        """Return views that hold a box of these values, which is at most a part's size.

        A value that is `bound_for` a host array is computed in that array's own memory if it can
        be.
        """
        if values[0] in self._inputs:
            return [self._fetch(values[0], box)]
        stage = self._makers[values[0]]
        if isinstance(stage, Relabel) and stage.sources[0] in self._inputs:
            return [
                self._fetch(stage.sources[0], *stage.reads(box)).part(values[0].desc.of(box), 0)
            ]
        views = []
        for value in values:
            desc = value.desc.in_buffer().of(box)
            view = None
            if value in bound_for:
                route = self._transfers.route(desc)
                view = self._transfers.in_place(bound_for[value], route, writes=True)
            views.append(view or self._executor.allocate(desc, for_host=value in bound_for))
        self._fill(values, box, {v: (view, box) for v, view in zip(values, views, strict=True)})
        return views

    def _fill(self, values: Values, box: Box, holders: dict[Value, tuple[BufferView, Box]]) -> None:
        """Compute a box into the views that hold it, with no copy where it is one run of bytes."""
        if values[0] in self._inputs:
            self._paste((self._fetch(values[0], box), box), holders[values[0]], box)
            return
        stage = self._makers[values[0]]
        if isinstance(stage, Relabel):  # Its source is computed straight into the same memory.
            (source,), (view, held) = stage.sources, holders[values[0]]
            (read,), (held,) = stage.reads(box), stage.reads(held)
            self._fill(
                self._siblings(source), read, {source: (view.part(source.desc.of(held), 0), held)}
            )
            return
        for part in self._cutter.parts(values, box):
            done = stage.covering(part)
            windows = {
                value: view.window(held, part) if done == part else None
                for value, (view, held) in holders.items()
            }
            views = [
                windows.get(v) or self._executor.allocate(v.desc.in_buffer().of(done))
                for v in values
            ]
            self._run(stage, done, views)
            for value, view in zip(values, views, strict=True):
                if value in holders and not windows[value]:
                    self._paste((view, done), holders[value], part)

    def _run(self, stage: Stage, box: Box, results: list[BufferView]) -> None:
        """Queue a stage for one box, after pulling the boxes that each of its rounds reads."""
        pulled = self._kept
        for reads in stage.rounds(box, self._part_bytes, self._extremes):
            sources = list(zip(stage.sources, reads, strict=True))
            pulled = {source: pulled[source] for source in sources if source in pulled}
            for value, read in sources:
                if not all(read):  # This box does not reach this part of a join.
                    pulled[value, read] = results[0]
                elif (value, read) not in pulled:
                    siblings = self._siblings(value)
                    keys = [(sibling, read) for sibling in siblings]
                    pulled |= zip(keys, self._pull(siblings, read, {}), strict=True)
            views = [*map(pulled.__getitem__, sources), *results]
            # A plane that every part reads whole is kept for the next.
            self._kept = {
                (value, read): view
                for (value, read), view in pulled.items()
                if read == value.desc.whole or not self._cutter.is_small((value,), read)
            } or self._kept
            held = [*reads, *[box] * len(results)]
            regions = [Region(view.desc, part) for view, part in zip(views, held, strict=True)]
            self._executor.enqueue(
                self._plan.commands(self._executor, stage, tuple(regions)), views
            )
            self._executor.stream.flush_if_idle()
            stage = stage.resumed()

    def _on_host(self, value: Value, box: Box) -> Array:
        """Return a box of a value as an array on the host."""
        if isinstance(held := self._inputs.get(value), np.ndarray):
            return held[_slices(box, value.desc.whole)]
        siblings = self._siblings(value)
        view = self._pull(siblings, box, {})[siblings.index(value)]
        view = self._as(view.desc._replace(layout="planar"), view)
        values = np.empty(view.desc.shape, view.desc.dtype)
        self._transfers.download(view, values)
        return values

    def _extremes(self, value: Value, box: Box) -> range:
        """Return the range from the least to the greatest integer in a box of a value."""
        if (value, box) not in self._known_extremes:
            parts = (self._on_host(value, part) for part in self._cutter.pieces((value,), box))
            lows, highs = zip(*map(_least_and_greatest, parts), strict=True)
            self._known_extremes[value, box] = range(min(lows), max(highs) + 1)
        return self._known_extremes[value, box]

    def _fetch(self, value: Value, box: Box) -> BufferView:
        """Return a view that holds a box of an input, uploading or gathering it if need be."""
        held, desc = self._inputs[value], value.desc.in_buffer().of(box)
        if isinstance(held, (Sliced, Gathered)):
            array = held.read(box) if isinstance(held, Sliced) else held
            return self._transfers.upload(array, self._transfers.route(desc))
        if isinstance(held, np.ndarray):
            chunk, route = held[_slices(box, value.desc.whole)], self._transfers.route(desc)
            return self._transfers.in_place(chunk, route) or self._transfers.upload(chunk, route)
        pieces = held.pieces if isinstance(held, SplitBuffer) else ((value.desc.whole, held),)
        shares = [
            (view, piece, share) for piece, view in pieces if all(share := overlap(piece, box))
        ]
        if len(shares) == 1 and (window := shares[0][0].window(shares[0][1], box)):
            return window
        gathered = self._executor.allocate(desc)
        for view, piece, share in shares:
            self._paste((view, piece), (gathered, box), share)
        return gathered

    def _paste(
        self, source: tuple[BufferView, Box], target: tuple[BufferView, Box], box: Box
    ) -> None:
        """Copy `box` from one view to another. Each comes with the box that it holds."""
        run, room = (view.window(held, box) for view, held in (source, target))
        if run and room and run.desc == room.desc and run.desc.nbytes % BASE_UNIT == 0:
            self._executor.copy(run, room, run.desc.nbytes)
        else:
            regions = [Region(view.desc, held) for view, held in (source, target)]
            stage = Convert((Value(source[0].desc),), (Value(target[0].desc),), box)
            self._executor.run(stage, source[0], target[0], regions=regions)

    def _as(self, desc: TensorDesc, view: BufferView) -> BufferView:
        """Return a view in the layout of `desc`, converting it if it has another."""
        if desc.layout == view.desc.layout:
            return view
        converted = self._executor.allocate(desc)
        if desc.nbytes:
            self._paste((view, desc.whole), (converted, desc.whole), desc.whole)
        return converted

    def _out_of_texture(self, operand: HostArray | Storage) -> HostArray | Storage:
        return (
            self._as(operand.desc.in_buffer(), operand)
            if isinstance(operand, BufferView)
            else operand
        )
