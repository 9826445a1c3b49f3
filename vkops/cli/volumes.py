"""`vkops run` on a volume, which is streamed so that its size is no limit."""

from __future__ import annotations

import itertools
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from vkops.calls import arrays
from vkops.cli import formats
from vkops.cli.formats.volume import (
    FEW_CHANNELS,
    SPACE,
    Arranged,
    Spacing,
    Volume,
    named_axes,
)
from vkops.cli.jobs import FileJob, check_outside, name_dropped
from vkops.dtypes import FLOAT32
from vkops.errors import ArgumentError, ArgumentTypeError

INDICES = ".indices.npy"  # Max pooling's indices lie beside its values, and unpooling looks there.


def _axes(job: FileJob, volume: Volume) -> str:
    shape = volume.array.shape
    if job.axes or volume.axes:
        axes = named_axes(job.axes or volume.axes or "", shape)
        spatial = len(set(axes) & set(SPACE))
        if job.rank not in (None, spatial) and (job.axes or spatial < (job.rank or 0)):
            raise ArgumentError(
                f"the axes {job.axes or axes} must have {job.rank} in space for this call;"
                " with --axes, name an axis N or C to leave it as it is"
            )
        return axes
    rank = job.rank or {1: 1, 2: 2, 4: 2, 5: 3}.get(len(shape))
    if len(shape) == rank or (
        rank and len(shape) == rank + 2 and not shape[-1] <= FEW_CHANNELS < shape[1]
    ):
        return "TC"[: len(shape) - rank] + SPACE[-rank:]
    space = "DHW"[-(rank or 2) :]
    batch = "N" * (len(shape) > len(space) + 1)
    raise ArgumentError(
        f"the axes of its shape {shape} are ambiguous;"
        f" name them with --axes, such as {batch}C{space} or {batch}{space}C"
    )


def _spacing(volume: Volume, spec: Any, spatial: str) -> dict[str, Spacing]:
    """Where the results lie, in the input's units."""
    found = dict(volume.spacing)
    for name, axis in zip(spatial, getattr(spec, "pool", spec).axes, strict=True):
        if name in found:
            found[name] = found[name].resized(*axis.placement)
    return found


def process(job: FileJob, source: Path, target: Path) -> None:
    paths = [source, source.with_suffix(INDICES)][: len(job.operator.operands)]
    stored = list(map(formats.read_volume, paths))
    if target.suffix.lower() not in formats.VOLUMES:
        raise ArgumentError(f"{target.name} cannot hold a volume; write a .tif, a .zarr or a .npy")
    axes = _axes(job, stored[0])
    sizes = dict(zip(axes, stored[0].array.shape, strict=True))
    spatial = "".join(axis for axis in SPACE if axis in axes)[-(job.rank or 3) :]
    others = "??" + "".join(axis for axis in axes if axis not in spatial)
    order, looped = others[-2:] + spatial, others[2:-2]

    def operands(fixed: dict[str, int]) -> list[Any]:
        types = FLOAT32 if job.float32 else None, None
        return [
            Arranged(v.array, axes, order, fixed, t) for v, t in zip(stored, types, strict=False)
        ]

    try:
        spec = job.describe(*map(arrays.operand_of, operands({})))
    except ArgumentTypeError as error:
        fix = str(error).replace("; cast it with .astype(numpy.float32), or .to(torch.float32)", "")
        raise ArgumentTypeError(f"{fix}; for measurements, give --float32") from None
    if stored[0].tiff.get("colormap") is not None and not spec.is_exact:
        raise ArgumentError("it holds a palette's labels; use mode_pool or nearest on them")
    if stored[0].labels is not None and not spec.is_exact:
        raise ArgumentError("it is an image of labels; use mode_pool or nearest on them")
    like = replace(stored[0], axes=axes, spacing=_spacing(stored[0], spec, spatial))
    shape = tuple((sizes | dict(zip(order, spec.results[0].shape, strict=True)))[a] for a in axes)
    targets = [target, target.with_suffix(INDICES)][: len(spec.results)]
    check_outside(source, target)
    for path in targets:
        job.check_free(path)
    with ExitStack() as stack:
        outs = [
            formats.create_volume(
                stack.enter_context(job.writing(path)),
                path.suffix.lower(),
                shape,
                result.dtype,
                like,
            )
            for path, result in zip(targets, spec.results, strict=True)
        ]
        for place in itertools.product(*(range(sizes[axis]) for axis in looped)):
            fixed = dict(zip(looped, place, strict=True))
            job.apply(*operands(fixed), out=[Arranged(*out[:2], order, fixed) for out in outs])
    name_dropped(source, [*like.dropped, *outs[0][2]])
