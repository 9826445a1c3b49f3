"""Pooling over small, dense windows, which the kernel unrolls."""

from __future__ import annotations

from vkops.compiler.target import Tile
from vkops.compiler.windowed import Pooling
from vkops.compiler.windows import Counted, Fixed
from vkops.schedules import tiles
from vkops.schedules.blocks import Side
from vkops.schedules.direct import DirectWindows, Pattern
from vkops.schedules.grid import WindowGrid, per_axis, window_grid
from vkops.schedules.launch import Config, Settings
from vkops.schedules.pool import bound, reducer_settings, widest_grid
from vkops.schedules.staged import StagedWindows, strided_side
from vkops.schedules.task import Task

_UNROLLED_READS = 100  # Past this, a driver takes seconds to build a pipeline.
_REGISTERS = 48  # A tile on a GPU may take this many, which leaves a kernel under 96 in all.
_UNSHIFTED = dict.fromkeys(("SRC_QUADS", "SKEW", "SHIFTS", "PADDED"), False)


def _windows(grid: WindowGrid) -> tuple[Fixed, ...]:
    return grid.axes  # type: ignore[return-value]


def _span(width: Fixed, columns: int) -> int:
    """Return how many input columns this many output columns read."""
    return (columns - 1) * width.stride + width.kernel


def _registers(stage: Pooling, grid: WindowGrid, columns: int, lanes: int) -> int:
    """Return about how many registers a tile of this many columns takes."""
    depth, height, width = _windows(grid)
    cells = _span(width, columns) + depth.kernel * height.kernel * columns
    return cells * lanes * (1 + (stage.reducer == "argmax"))


def _settings(stage: Pooling, grid: WindowGrid) -> Settings:
    axes = _windows(grid)
    parts = list(zip(axes, grid.inputs, grid.outputs, strict=True))
    settings = reducer_settings(stage, grid) | _UNSHIFTED
    settings |= per_axis("KERNEL", [axis.kernel for axis in axes])
    settings |= per_axis("STRIDE", [axis.stride for axis in axes])
    settings["start"] = tuple([axis.start(out.start) - held.start for axis, held, out in parts])
    if stage.reducer == "average":
        counted = {axis.counted for axis in _windows(grid)} - {Counted.NONE}
        settings["COUNTS"] = bool(counted)
        settings["COUNTS_PADDING"] = bool(counted - {Counted.INPUT})
        settings["counted_to"] = tuple(_counted_to(axis, inputs) for axis, inputs, _ in parts)
    return settings


def _counted_to(axis: Fixed, inputs: range) -> int:
    """Return the end of the cells that count towards a divisor, from the first of `inputs`."""
    if axis.counted is Counted.INPUT:
        return len(inputs)
    return len(inputs) + min(axis.size_in - inputs.stop + axis.counted_after, axis.kernel)


class PoolTile(DirectWindows[Pooling]):
    name, sizes = "pool_tile", tiles.ROWS_AND_COLUMNS

    def applies(self, task: Task[Pooling]) -> bool:
        return task.is_large

    def suits(self, task: Task[Pooling]) -> bool:
        grid = widest_grid(task)
        return not task.target.is_gpu or _registers(task.stage, grid, 1, grid.lanes) <= _REGISTERS

    def has_twin(self, task: Task[Pooling]) -> bool:
        return True

    def family(self, task: Task[Pooling]) -> str:
        return f"{'sliding' if task.stage.overlaps else 'blocks'}/{widest_grid(task).lanes}"

    def _fitted(self, task: Task[Pooling], grid: WindowGrid, tile: Tile) -> Tile:
        """Return the tile, with no more columns than registers and unrolling allow."""
        depth, height, width = _windows(grid)
        lines = depth.kernel * (height.stride + (height.kernel > height.stride))

        def is_too_wide(columns: int) -> bool:
            reads = lines * _span(width, columns)
            if task.target.is_gpu and not tile.is_measured:
                return _registers(task.stage, grid, columns, grid.lanes) + reads > _REGISTERS
            return reads > _UNROLLED_READS

        columns = tile.columns
        while columns > 1 and is_too_wide(columns):
            columns //= 2
        # Each invocation reads the overlap again, so a taller window gets a taller tile.
        rows = tile.rows * max((height.kernel - height.stride) // 2, 1)
        return tile._replace(rows=rows, columns=columns)

    def pattern(self, task: Task[Pooling], grid: WindowGrid, tile: Tile) -> Pattern:
        (depth, height, width), (_, rows, columns, *_) = (
            _windows(grid),
            self._fitted(task, grid, tile),
        )
        lines = depth.kernel * (height.stride + (height.kernel - height.stride) / rows)
        return Pattern(lines * _span(width, columns) / columns, columns, reads_quads=True)

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        stage, grid = task.stage, widest_grid(task)
        (depth, height, width), tile = _windows(grid), self._fitted(task, grid, tile)
        is_interior = all(
            inputs.start <= axis.start(outputs[0])
            and axis.start(outputs[-1]) + axis.kernel <= inputs.stop
            for axis, inputs, outputs in zip(_windows(grid), grid.inputs, grid.outputs, strict=True)
        )
        has_quads = grid.has_quads(tile.columns * width.stride, grid.inputs[2])
        # Through a texel view four elements cost what one does, so it pays to shift them.
        may_shift = task.target.limits.texel_reads and grid.is_planar and not task.is_fused
        settings = _settings(stage, grid)
        settings["SRC_QUADS"], settings["SHIFTS"] = has_quads, may_shift and not has_quads
        settings["SKEW"] = settings["start"][2] % 4 * has_quads
        settings["PADDED"] = (has_quads or may_shift) and not is_interior
        reads = depth.kernel * height.stride * width.kernel  # An output takes at most this many.
        return [grid.in_strips(f"{stage.reducer}_tile", bound(task), tile, reads, settings)]


class StagedPoolTile(StagedWindows[Pooling]):
    name = "staged_pool_tile"

    def has_twin(self, task: Task[Pooling]) -> bool:
        return True

    def family(self, task: Task[Pooling]) -> str:
        return "rolling/1" if task.stage.overlaps else "staged/1"

    def sides(self, task: Task[Pooling], grid: WindowGrid) -> list[Side]:
        return [
            strided_side(len(inputs), len(outputs), axis.stride, axis.kernel)
            for axis, inputs, outputs in zip(_windows(grid), grid.inputs, grid.outputs, strict=True)
        ]

    def applies(self, task: Task[Pooling]) -> bool:
        return task.itemsize <= 4 and super().applies(task)

    def beats_passes(self, task: Task[Pooling]) -> bool:
        """Return whether this moves less than a pass along each axis would."""
        return (
            task.target.staging_pays
            and self.applies(task)
            and self.traffic(task) <= 2.5 * task.nbytes
        )

    def configs(self, task: Task[Pooling], tile: Tile) -> list[Config]:
        name, settings = f"{task.stage.reducer}_tile", _settings(task.stage, window_grid(task))
        return [self.in_blocks(task, tile, name, bound(task), settings)[0]]


POOL_TILE, STAGED_POOL_TILE = PoolTile(), StagedPoolTile()
