"""`.npy` files, mapped on both sides so that their size is no limit."""

from __future__ import annotations

import os
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from vkops.calls import arrays
from vkops.calls.spec import Operand
from vkops.cli.jobs import Job
from vkops.dtypes import FLOAT32, Array, Shape
from vkops.errors import ArgumentError, ArgumentTypeError

INDICES = ".indices.npy"  # Max pooling's indices lie beside its values, and unpooling looks there.
_ORDER = "NCDHW"
_FEW_CHANNELS = 4


def _load(path: Path) -> Array:
    with path.open("rb") as file:
        if file.read(6) != np.lib.format.MAGIC_PREFIX:
            raise ArgumentError("it is not a .npy file; save it with numpy.save")
    return np.load(path, mmap_mode="r", allow_pickle=False)


def _axes(job: Job, shape: Shape) -> str:
    if job.axes:
        distinct = len(shape) == len(job.axes) == len(set(job.axes) & set(_ORDER))
        if not distinct or not set(job.axes) & set("DHW"):
            raise ArgumentError(
                f"--axes {job.axes} does not fit the shape {shape}; give one of {_ORDER} for each"
            )
        if job.rank not in (None, len(set(job.axes) & set("DHW"))):
            raise ArgumentError(
                f"--axes {job.axes} must have {job.rank} of D, H and W for this call;"
                " name an axis N or C to leave it as it is"
            )
        return job.axes
    rank = job.rank or {1: 1, 2: 2, 4: 2, 5: 3}.get(len(shape))
    spatial = _ORDER[-(rank or 2) :]
    if len(shape) == rank:
        return spatial
    if rank and len(shape) == rank + 2 and not shape[-1] <= _FEW_CHANNELS < shape[1]:
        return "NC" + spatial
    batch = "N" * (len(shape) > len(spatial) + 1)
    raise ArgumentError(
        f"the axes of its shape {shape} are ambiguous;"
        f" name them with --axes, such as {batch}C{spatial} or {batch}{spatial}C"
    )


def _arranged(array: Array, axes: str) -> Array:
    """A view with a batch, then channels, then the spatial axes."""
    missing = "".join(axis for axis in "NC" if axis not in axes)
    named = missing + axes
    return array[(None,) * len(missing)].transpose([named.index(a) for a in _ORDER if a in named])


def _create(path: Path, result: Operand, axes: str) -> np.memmap[Shape, np.dtype[np.generic]]:
    sizes = dict(zip((axis for axis in _ORDER if axis in "NC" + axes), result.shape, strict=True))
    mapped = np.lib.format.open_memmap(
        path, "w+", result.dtype, tuple(sizes[axis] for axis in axes)
    )
    if hasattr(os, "posix_fallocate"):  # A full disk is then an error now, and not a crash later.
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return mapped


def process(job: Job, source: Path, target: Path) -> None:
    stored = list(map(_load, [source, source.with_suffix(INDICES)][: len(job.operator.operands)]))
    axes = _axes(job, stored[0].shape)
    operands = [_arranged(array, axes) for array in stored]
    described = list(map(arrays.operand_of, operands))
    if job.float32:
        described[0] = described[0]._replace(dtype=FLOAT32)
    try:
        results = job.describe(*described).results
    except ArgumentTypeError as error:
        raise ArgumentTypeError(
            re.sub("cast it with.*float32.*", "give --float32", str(error))
        ) from None
    targets = [target, target.with_suffix(INDICES)][: len(results)]
    for path in targets:
        job.check_free(path)
    with ExitStack() as stack:
        partials = [stack.enter_context(job.writing(path)) for path in targets]
        if job.float32:  # Through a file, since the cast may not fit in memory either.
            spare = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent))
            cast = _arranged(_create(Path(spare, "cast.npy"), described[0], axes), axes)
            np.copyto(cast, operands[0], casting="same_kind")
            operands[0] = cast
        outs = [
            _create(partial, result, axes)
            for partial, result in zip(partials, results, strict=True)
        ]
        job.apply(*operands, out=[_arranged(out, axes) for out in outs])
        while outs:  # Windows cannot rename a file that is mapped.
            outs.pop().flush()
