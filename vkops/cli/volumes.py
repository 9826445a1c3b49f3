"""`vkops run` on a volume, which is streamed so that its size is no limit."""

from __future__ import annotations

import itertools
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops.calls.spec import Operand, Spec
from vkops.cli import formats
from vkops.cli.formats.volume import (
    FEW_CHANNELS,
    NARROWED,
    SPACE,
    Arranged,
    Spacing,
    Volume,
    named_axes,
    present,
)
from vkops.cli.jobs import FileJob, check_carried, check_outside, name_dropped
from vkops.dtypes import FLOAT32, Shape
from vkops.errors import ArgumentError, ArgumentTypeError

INDICES = ".indices.npy"  # Max pooling's indices lie beside its values, and unpooling looks there.


def _guessed_axes(job: FileJob, shape: Shape) -> str:
    """They are all in space, or in PyTorch's order with both N and C."""
    rank = job.rank or {1: 1, 2: 2, 4: 2, 5: 3}.get(len(shape))
    if len(shape) == rank:
        return SPACE[-rank:]
    if rank and len(shape) == rank + 2:
        looks_channels_last = shape[-1] <= FEW_CHANNELS < shape[1]
        if not looks_channels_last:
            return "TC" + SPACE[-rank:]
    space = "DHW"[-(rank or 2) :]
    batch = "N" * (len(shape) > len(space) + 1)
    raise ArgumentError(
        f"the axes of its shape {shape} are ambiguous;"
        f" name them with --axes, such as {batch}C{space} or {batch}{space}C"
    )


def _axes(job: FileJob, volume: Volume) -> str:
    if not (given := job.axes or volume.axes):
        return _guessed_axes(job, volume.array.shape)
    axes = named_axes(given, volume.array.shape)
    spatial = len(set(axes) & set(SPACE))
    # A file's own axes may have more: a 2-D operator then takes its planes one by one.
    if job.rank and (spatial < job.rank or (job.axes and spatial > job.rank)):
        raise ArgumentError(
            f"the axes {given} must have {job.rank} in space for this call;"
            " with --axes, name an axis N or C to leave it as it is"
        )
    return axes


def _spacing(volume: Volume, spec: Any, spatial: str) -> dict[str, Spacing]:
    """Where the results lie, in the input's units."""
    found = dict(volume.spacing)
    for name, axis in zip(spatial, getattr(spec, "pool", spec).axes, strict=True):
        if name in found:
            found[name] = found[name].resized(*axis.placement)
    return found


def _described(job: FileJob, volume: Volume, values: Operand, *indices: Operand) -> Spec:
    if not job.takes(values, *indices) and job.takes(Operand(values.shape, FLOAT32), *indices):
        raise ArgumentTypeError(
            f"it holds {values.dtype}, which {job.operator.name} does not take;"
            " for labels use mode_pool or nearest, and for measurements give --float32"
        )
    spec = job.describe(values, *indices)
    if volume.has_palette and not spec.is_exact:
        raise ArgumentError("it holds a palette's labels; use mode_pool or nearest on them")
    if volume.labels is not None and not spec.is_exact:
        raise ArgumentError("it is an image of labels; use mode_pool or nearest on them")
    return spec


def process(job: FileJob, source: Path, target: Path) -> None:
    volume = formats.read_volume(source)
    reads_indices = len(job.operator.operands) > 1
    indices = [formats.read_volume(source.with_suffix(INDICES)).array] if reads_indices else []
    if target.suffix.lower() not in formats.VOLUMES:
        raise ArgumentError(f"{target.name} cannot hold a volume; write a .tif, a .zarr or a .npy")
    axes = _axes(job, volume)
    sizes = dict(zip(axes, volume.array.shape, strict=True))
    spatial = "".join(axis for axis in SPACE if axis in axes)[-(job.rank or 3) :]
    # Two of the other axes are the operator's N and C, with ? for one that is lacking.
    others = "??" + "".join(axis for axis in axes if axis not in spatial)
    order, looped = others[-2:] + spatial, others[2:-2]

    def operands(fixed: dict[str, int], casts: bool) -> list[Arranged]:
        values = Arranged(volume.array, axes, order, fixed, FLOAT32 if casts else None)
        return [values, *(Arranged(array, axes, order, fixed) for array in indices)]

    described = [Operand(x.shape, x.dtype) for x in operands({}, job.float32)]
    spec = _described(job, volume, *described)
    narrows = spec.narrows(described[0].dtype)
    like = replace(volume.with_axes(axes), spacing=_spacing(volume, spec, spatial))
    new_sizes = sizes | dict(zip(order, spec.results[0].shape, strict=True))
    shape = tuple(new_sizes[axis] for axis in axes)
    targets = [target, target.with_suffix(INDICES)][: len(spec.results)]
    check_outside(source, target)
    for path in targets:
        job.check_free(path)
    with ExitStack() as stack:
        made = []
        for path, (_, dtype) in zip(targets, spec.results, strict=True):
            partial = stack.enter_context(job.writing(path))
            made.append(formats.create_volume(partial, path.suffix.lower(), shape, dtype, like))
        dropped = [*like.dropped, *made[0].lost, *present({NARROWED: narrows})]
        check_carried(source, target, dropped)
        for place in itertools.product(*(range(sizes[axis]) for axis in looped)):
            fixed = dict(zip(looped, place, strict=True))
            outs = [Arranged(new.array, new.axes, order, fixed) for new in made]
            job.apply(*operands(fixed, job.float32 or narrows), out=outs)
    name_dropped(source, dropped)
