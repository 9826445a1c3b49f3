"""Lists the kernels that a GPU would build for the benchmark's workloads and for each schedule."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

import vkops
from vkops import dtypes
from vkops.calls import routing
from vkops.compiler.copying import Copy
from vkops.compiler.descs import LAYOUTS, Layout
from vkops.compiler.target import Choice, Target
from vkops.device import Device
from vkops.diagnostics import probes
from vkops.diagnostics.bench import jobs, photos, workloads
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import Array, DType, Shape
from vkops.operators import BACKWARDS, OPERATORS
from vkops.runtime import manifest
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import Limits
from vkops.schedules import table
from vkops.schedules.launch import Launch
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.tracer import Tracer

Call = dict[str, str]  # Its workload, type and layout.


class _NoDevice(nullcontext[Any]):
    """This takes the place of a device, since tracing needs only a target."""

    def __init__(self, target: Target) -> None:
        super().__init__(self)
        executor = SimpleNamespace(target=target)
        self.limits = target.limits
        self._engine = SimpleNamespace(executor=executor, plans=Lru(0), locked=nullcontext)


def launches_of(
    call: Callable[..., Any],
    arrays: Sequence[Array],
    layouts: Sequence[Layout],
    target: Target,
) -> list[Launch]:
    """Return a call's launches, with those that upload its operands and bring its results back."""
    tracer = Tracer(cast("Device", _NoDevice(target)))

    def whole(*operands: Any) -> list[Any]:
        results = call(*(x.to(layout) for x, layout in zip(operands, layouts, strict=True)))
        return [x.numpy() for x in (results if isinstance(results, tuple) else [results])]

    results = routing.under(tracer, whole, *map(tracer.argument, arrays))
    graph, symbols = tracer.graph()
    program = table.scheduled(graph.program([symbols[x.number].value for x in results]), target)
    stages = Copy(program.inputs[:1], program.inputs[:1]), *program.stages
    return [launch for stage in stages for launch in table.launches(stage, target)]


def _scheduled(limits: Limits) -> Iterator[tuple[Call, Launch]]:
    """Yield each schedule of the table, forced, wherever it applies to its row's probes."""
    for (kind, row), layout in itertools.product(table.ROWS.items(), probes.LAYOUTS):
        for schedule, probe in itertools.product(row.all, probes.PROBES[kind]):
            dtype, choices = probe.dtypes[0], {kind: Choice(schedule.name)}
            trial = probe.trial((1, 8, 60, 68), dtype, layout)
            named = {"workload": schedule.name, "dtype": dtypes.name_of(dtype), "layout": layout}
            # A GPU gets the passes one at a time only for windows far wider than a probe's.
            is_pass = kind.startswith("resize_") or schedule.name == "filter_axis"
            target = Target(replace(limits, kind="software") if is_pass else limits, choices)
            for launch in launches_of(trial.call, trial.operands, trial.layouts, target):
                if launch.schedule == schedule.name:
                    yield named, launch


def _calls(dtype: DType) -> Iterator[tuple[str, Callable[..., Any], list[Array]]]:
    for workload in filter(lambda workload: workload.takes(dtype), workloads.load()):
        shape = tuple(workload.shape)
        case = Case(workload.op, (np.empty(shape, dtype), *workload.others()), workload.kwargs)
        if workload.backward:
            backward, pooled = BACKWARDS[workload.op], case.spec.results[0].shape
            known = dict(zip(OPERATORS[workload.op].operands, case.operands, strict=True))
            known |= {"grad_output": np.empty(pooled, dtype), "indices": np.empty(pooled, np.int64)}
            case = Case(workload.op, tuple(known[n] for n in backward.operands), case.kwargs, shape)
        yield workload.id, case.function(vkops), list(case.operands)
    for job in jobs.JOBS if dtype in dtypes.FLOATS32 else ():
        arrays = [np.empty(shape, dtype) for shape in job.shapes]
        yield job.id, partial(job.chain, vkops), [*arrays, *job.others()]


def _photo_launches(
    job: photos.PhotoJob, dtype: DType, layout: Layout, target: Target
) -> list[Launch]:
    images, options = next(job.calls())
    options = options | {"dtype": dtype, "layout": layout}
    options |= {"mean": None, "std": None} if dtype == dtypes.UINT8 else {}
    planes, skeleton = trees.split(images[0], lambda leaf: isinstance(leaf, np.ndarray))

    def call(*held: Any) -> Any:
        return vkops.vision.preprocess(trees.join(skeleton, list(held)), **options)

    return launches_of(call, planes, ["planar"] * len(planes), target)


def _windows() -> Iterator[tuple[str, Callable[..., Any], Shape]]:
    """Yield calls that pool at each size that has a kernel of its own and past them, and others."""
    for rank, sides in (
        (1, (2, 5, 11, 16, 99)),
        (2, (*range(2, 10), 11, 13, 16, 33)),
        (3, (2, 3, 4)),
    ):
        shape = (1, 8, *[{1: 9000, 2: 96, 3: 24}[rank]] * rank)
        for side, stride in ((n, s) for n in sides for s in {1, 2, n}):
            window = {"kernel_size": side, "stride": stride, "padding": side // 2}
            maximum = partial(getattr(vkops, f"max_pool{rank}d"), **window)
            backward = partial(getattr(vkops.grad, f"max_pool{rank}d"), **window)
            name = f"{rank}-D, window {side}"
            yield name, partial(getattr(vkops, f"avg_pool{rank}d"), **window), shape
            yield name, lambda x, f=maximum, b=backward: b(f(x), x), shape
            if side**rank <= 512:
                vote = partial(getattr(vkops, f"mode_pool{rank}d"), **window)
                yield name, lambda x, f=vote: f(x.astype("int64").to(x.layout)), shape
    mode: Any
    for mode, rank in ("cubic", 1), ("bicubic", 2), ("trilinear", 3), ("tricubic", 3):
        for scale in (1.1, 3):
            yield (
                mode,
                partial(vkops.interpolate, scale_factor=scale, mode=mode),
                (1, 8, *[24] * rank),
            )
    for mode in ("nearest", "bicubic"):
        yield f"sampling, {mode}", partial(_sampled, mode), (1, 8, 96, 96)


def _sampled(mode: Any, x: Any) -> Any:
    grid, photo = np.empty((1, 9, 9, 2), np.float32), np.empty((9, 9, 4), np.uint8)
    y = vkops.grid_sample(x, grid, mode, "reflection")
    warped = vkops.vision.warp(photo, np.eye(3), 8, filter=mode, edges="reflect")
    return *vkops.grad.grid_sample(y, x, grid, mode, "reflection"), warped


def _every_launch(limits: Limits) -> Iterator[tuple[Call, Launch]]:
    target = Target(limits)
    yield from _scheduled(limits)
    for (name, call, shape), layout in itertools.product(_windows(), LAYOUTS[::2]):
        for launch in launches_of(call, [np.empty(shape, np.float32)], [layout], target):
            yield {"workload": name, "dtype": "float32", "layout": layout}, launch
    for dtype, layout in itertools.product(dtypes.MOVED, LAYOUTS):
        held = {"dtype": dtypes.name_of(dtype), "layout": layout}
        for name, call, arrays in _calls(dtype):
            for launch in launches_of(call, arrays, [layout] * len(arrays), target):
                yield {"workload": name} | held, launch
        for job in photos.JOBS if dtype in ("float32", "float16", "uint8") else ():
            for launch in _photo_launches(job, dtype, layout, target):
                yield {"workload": job.id} | held, launch


def every_kernel(limits: Limits) -> Iterator[tuple[Call, Kernel]]:
    """Yield each kernel, with its call, as a GPU of these limits would have it."""
    # A driver with no card fails the trial of its halves. Real cards read them exactly.
    features = manifest.READS_HALVES
    features |= (
        manifest.STORES_NARROW * limits.narrow_storage | manifest.SHUFFLES * limits.subgroups
    )
    features |= manifest.HAS_DOUBLES * limits.doubles
    for call, launch in _every_launch(limits):
        yield call | {"kernel": launch.kernel.name}, launch.kernel.with_features(features)
