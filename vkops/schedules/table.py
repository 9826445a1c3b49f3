"""The table of schedules: for each kind of stage and of device, the ones to try, best first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from vkops.compiler.concat import Concat
from vkops.compiler.descs import Region
from vkops.compiler.fused import Fused
from vkops.compiler.fusion import fuse
from vkops.compiler.images import ImagePart
from vkops.compiler.stages import TABLE, Program, Stage
from vkops.compiler.target import Target
from vkops.schedules import twins
from vkops.schedules.convert import CONVERT
from vkops.schedules.copy import COPY, FILL
from vkops.schedules.filter import FILTER, STAGED_FILTER
from vkops.schedules.filter_axis import FILTER_AXIS
from vkops.schedules.filter_separable import FILTER_SEPARABLE
from vkops.schedules.filter_sweep import FILTER_SWEEP, STAGED_FILTER_SWEEP
from vkops.schedules.fractional import FRACTIONAL
from vkops.schedules.gather import GATHER, STAGED_GATHER
from vkops.schedules.grid_sample import AFFINE_GRID, GRID_SAMPLE, GRID_SCATTER, GRID_SLOPES
from vkops.schedules.images import WARP
from vkops.schedules.launch import Launch, launch
from vkops.schedules.lookup import LOOKUP
from vkops.schedules.map import MAP, MAP_CLUSTER, MOVE_ROWS
from vkops.schedules.max_backward import DOUBLE_MAX_BACKWARD, MAX_BACKWARD, STAGED_MAX_BACKWARD
from vkops.schedules.max_backward_tile import MAX_BACKWARD_TILE, STAGED_MAX_BACKWARD_TILE
from vkops.schedules.mode import MODE
from vkops.schedules.plain import PLAIN_MAXIMUM, PLAIN_SUM
from vkops.schedules.pool import POOL, STAGED_POOL
from vkops.schedules.pool_cascade import POOL_CASCADE
from vkops.schedules.pool_cluster import POOL_CLUSTER, STAGED_POOL_CLUSTER
from vkops.schedules.pool_runs import POOL_RUNS
from vkops.schedules.pool_tile import POOL_TILE, STAGED_POOL_TILE
from vkops.schedules.rank import RANK
from vkops.schedules.repeat import REPEAT
from vkops.schedules.resize import RESIZE
from vkops.schedules.resize_passes import RESIZE_ACROSS, RESIZE_DOWN, RESIZE_EARLY, RESIZE_IN_PASSES
from vkops.schedules.roi_align import ROI_ALIGN, ROI_SCATTER
from vkops.schedules.scatter import DEQUANTIZE, INDEX_SCATTER
from vkops.schedules.schedule import Expansion, Schedule
from vkops.schedules.sliding_average import SLIDING_AVERAGE
from vkops.schedules.spline import SPLINE
from vkops.schedules.task import Task
from vkops.schedules.transpose import TRANSPOSE
from vkops.schedules.unpack import UNPACK
from vkops.schedules.unpool import INVERT_INDICES, TAKE

Schedules = Sequence[Schedule[Any]]
# Staging has little to gain on a kernel that moves at most this many times its operands' bytes.
_GOOD_TRAFFIC = 2


class Row(NamedTuple):
    """The schedules for one kind of stage. The last of `everywhere` runs any task."""

    everywhere: Schedules
    gpu: Schedules = ()  # A GPU tries these first, unless the others move little.

    @property
    def all(self) -> Schedules:
        return [*self.gpu, *self.everywhere]


ROWS = {
    "block_pool": Row([POOL_TILE, POOL], gpu=[STAGED_POOL_TILE]),
    "sliding_pool": Row([POOL_TILE, POOL], gpu=[STAGED_POOL_TILE]),
    "pool": Row([POOL_CASCADE, POOL_RUNS, POOL], gpu=[STAGED_POOL]),
    "large_pool": Row([POOL_CLUSTER], gpu=[STAGED_POOL_CLUSTER]),
    "max_gradient": Row(
        [MAX_BACKWARD_TILE, MAX_BACKWARD], gpu=[STAGED_MAX_BACKWARD_TILE, STAGED_MAX_BACKWARD]
    ),
    "nearest": Row([REPEAT, GATHER], gpu=[STAGED_GATHER]),
    "interpolation": Row([FILTER_SWEEP, FILTER], gpu=[STAGED_FILTER_SWEEP, STAGED_FILTER]),
    "filter": Row([FILTER_AXIS, FILTER], gpu=[FILTER_SEPARABLE, STAGED_FILTER]),
    "convert": Row([UNPACK, CONVERT], gpu=[TRANSPOSE]),
    "map": Row([MOVE_ROWS, MAP]),
    "reduce": Row([MAP], gpu=[MAP_CLUSTER]),
    "resize": Row([RESIZE_IN_PASSES], gpu=[RESIZE]),
    "shuffle": Row([CONVERT]),
    "zeros": Row([FILL]),
}
# These kinds have one schedule, of their own name.
_SOLE: Schedules = [
    *(COPY, UNPACK, MODE, INVERT_INDICES, TAKE, FRACTIONAL, INDEX_SCATTER, DEQUANTIZE),
    *(GRID_SAMPLE, GRID_SCATTER, GRID_SLOPES, AFFINE_GRID, ROI_ALIGN, ROI_SCATTER),
    *(RESIZE_EARLY, RESIZE_ACROSS, RESIZE_DOWN, WARP, LOOKUP, RANK, SPLINE),
    *(SLIDING_AVERAGE, PLAIN_SUM, PLAIN_MAXIMUM, DOUBLE_MAX_BACKWARD),
]
ROWS |= {schedule.name: Row([schedule]) for schedule in _SOLE}


def can_run(schedule: Schedule[Any], task: Task[Any]) -> bool:
    return (schedule.has_twin(task) or not task.is_fused) and schedule.applies(task)


def _first_suited(schedules: Schedules, task: Task[Any]) -> Schedule[Any] | None:
    for schedule in schedules:
        is_useless = schedule.is_staged and not task.target.staging_pays
        if not is_useless and can_run(schedule, task) and schedule.suits(task):
            return schedule
    return None


def choose(task: Task[Any]) -> Schedule[Any]:
    """Return what tuning chose, if it applies, and otherwise the first that applies and suits."""
    row, choice = ROWS[task.stage.kind], task.choice
    for schedule in row.all if choice else ():
        if choice and schedule.name == choice.schedule and can_run(schedule, task):
            return schedule
    plain = _first_suited(row.everywhere[:-1], task) or row.everywhere[-1]
    if not (row.gpu and task.target.is_gpu) or plain.traffic(task) <= _GOOD_TRAFFIC * task.nbytes:
        return plain
    return _first_suited(row.gpu, task) or plain


def may_expand(stage: Stage) -> bool:
    """Return whether a stage's schedule may replace it with other stages."""
    return not isinstance(stage, Concat) and isinstance(ROWS[stage.kind].everywhere[-1], Expansion)


def _expanded(stage: Stage, target: Target) -> list[Stage]:
    schedule = choose(Task.of(stage, target)) if may_expand(stage) else None
    return schedule.stages(stage) if isinstance(schedule, Expansion) else [stage]


def scheduled(program: Program, target: Target) -> Program:
    """Return a program with its stages expanded and fused, as their schedules want them."""

    def keeps_schedule(stage: Stage) -> bool:
        task = Task.of(stage, target)
        return choose(task).has_twin(task)

    stages = tuple([part for stage in program.stages for part in _expanded(stage, target)])
    return fuse(program._replace(stages=stages), target, keeps_schedule)


def task_of(stage: Stage, target: Target) -> Task[Any]:
    """Return the task that a stage's schedule is chosen for."""
    task: Task[Any] = Task.of(stage.parts[0] if isinstance(stage, Concat) else stage, target)
    task = twins.simplified(task)
    return twins.core_task(task) if isinstance(task.stage, Fused) else task


def launches(stage: Stage, target: Target, regions: Sequence[Region] = ()) -> list[Launch]:
    """Return the launches that run a stage.

    `regions` says where its sources and then its results are held. By default, each is held whole.
    """
    task: Task[Any] = Task.of(stage, target, tuple(regions))
    if isinstance(stage, Concat):
        return _joined(task)
    if isinstance(stage, ImagePart):
        return _with_own_table(task)
    task = twins.simplified(task)
    core = twins.core_task(task) if isinstance(task.stage, Fused) else task
    schedule = choose(core)
    configs = schedule.configs(core, schedule.tile(core))
    if core is not task:
        configs = [twins.twin(task, core, config) for config in configs]
    return [launch(config, task.regions, schedule.name) for config in configs]


def _joined(task: Task[Concat]) -> list[Launch]:
    """Return a launch for each part of a join that reaches the result's box."""
    found: list[Launch] = []
    *sources, result = task.regions
    for position, (part, source) in enumerate(zip(task.stage.parts, sources, strict=True)):
        if all(part.domain_box(result.box)):
            (one,) = launches(part, task.target, (source, result))
            places = {0: position, 1: len(sources), TABLE: TABLE}
            operands = tuple(places[n] for n in one.operands)
            found.append(one._replace(operands=operands, joins=bool(found)))
    return found


def _with_own_table(task: Task[ImagePart]) -> list[Launch]:
    """Return the launch for a box of a large image, which carries its own table."""
    source, result = task.regions
    stage, table = task.stage.as_pass(source, result)
    desc = stage.sources[1].desc
    (one,) = launches(stage, task.target, (source, Region(desc, desc.whole), result))
    return [one._replace(operands=tuple((0, TABLE, 1)[n] for n in one.operands), table=table)]
