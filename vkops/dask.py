"""The pooling and resizing operators on Dask arrays. Results are lazy, and have no seams.

    half = vkops.dask.avg_pool3d(volume, 2)

Each task computes a box of the result from the box of the input that it needs. So the bits are
those of one call on the whole array, at any scale and with any chunks.
"""

from __future__ import annotations

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import getitem
from typing import Any

import numpy as np

from vkops.calls import arrays, eager
from vkops.calls.namespaces import lazy_namespace
from vkops.calls.operator import Operator, Options
from vkops.calls.spec import Operand
from vkops.compiler import boxes
from vkops.compiler.descs import Box, overlap
from vkops.dtypes import Array, Shape
from vkops.engine.sliced import Sliced, checked_part, is_sliceable, refuse_masked
from vkops.errors import Argument, ArgumentError, Error
from vkops.operators import commands
from vkops.operators.maximum.fractional import FRACTIONAL
from vkops.operators.ndimage.gaussian import GAUSSIAN_FILTER
from vkops.operators.ndimage.zoom import ZOOM

try:
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
except ImportError as error:
    raise Error("vkops.dask needs Dask; run `pip install 'vkops[dask]'`") from error

# This is the box that a task needs of an operand, and the parts in which that box arrives.
_Pieces = tuple[Box, list[Box]]


def _joined(operand: Operand, read: Box, parts: list[Box], pieces: Iterator[Array]) -> Sliced:
    """Return the box `read` of an operand, joined from the next pieces, one for each part."""
    checked = (checked_part("dask: a chunk", piece, operand.dtype) for piece in pieces)
    if len(parts) == 1:
        return Sliced(next(checked), read, operand.shape)
    joined = np.empty(tuple(map(len, read)), operand.dtype)
    for part in parts:
        joined[boxes.slices(part, read)] = next(checked)
    return Sliced(joined, read, operand.shape)


def _compute(
    operator: Operator,
    options: Options,
    operands: Sequence[Operand],
    needs: Sequence[_Pieces],
    box: Box,
    *pieces: Array,
) -> list[Array]:
    """Run one task, and return this box of each result."""
    remaining = iter(pieces)
    inputs = [_joined(x, *need, remaining) for x, need in zip(operands, needs, strict=True)]
    results = operator.check(operands, options).results
    outs = [Sliced(np.empty(tuple(map(len, box)), dtype), box, shape) for shape, dtype in results]
    eager.call(operator, tuple(inputs), options, outs)
    return [out.source for out in outs]


def _edges(chunks: Sequence[int]) -> list[int]:
    """Return where each chunk along an axis starts, and where the last one ends."""
    return list(itertools.accumulate(chunks, initial=0))


def _result_chunks(chunks: Sequence[int], size: int) -> Shape:
    """Return the result's chunk sizes along one axis, which are regular, as Zarr's are.

    They scale with the input's chunks, up to twice the longest of those.
    """
    length = min(max(round(max(chunks) * size / sum(chunks)), 1), 2 * max(chunks), size)
    return tuple(min(length, size - start) for start in range(0, size, length))


def _chunk_at(edges: list[list[int]], index: Shape) -> Box:
    return tuple(range(at[n], at[n + 1]) for at, n in zip(edges, index, strict=True))


def _cut_out(
    array: Any, edges: list[list[int]], read: Box, graph: dict[Any, Any]
) -> dict[Any, Box]:
    """Add a task for each chunk's share of a box, and return each share by its task's key.

    Only that share then travels between workers.
    """
    pairs = zip(edges, read, strict=True)
    spans = [range(bisect_right(at, r.start) - 1, bisect_left(at, r.stop)) for at, r in pairs]
    found = {}
    for index in itertools.product(*spans):
        chunk = _chunk_at(edges, index)
        key, share = (array.name, *index), overlap(chunk, read)
        if share != chunk:
            task = getitem, key, boxes.slices(share, chunk)
            key = (f"share-{array.name}", *(end for r in share for end in (r.start, r.stop)))
            graph[key] = task
        found[key] = share
    return found


def _results(operator: Operator, inputs: list[Any], options: Options) -> list[Any]:
    """Return a lazy array for each result of a call."""
    described = list(map(arrays.operand_of, inputs))
    spec: Any = operator.check(described, options)
    shape, name = spec.results[0].shape, f"{operator.name}-{tokenize(options, *inputs)}"
    if 0 in shape:
        return [da.empty(shape, dtype=dtype) for _, dtype in spec.results]
    if spec.index_bounds:  # Indices may point anywhere in their plane.
        inputs = [x.rechunk(dict.fromkeys(spec.spatial_axes, -1)) for x in inputs]
    chunks = list(map(_result_chunks, inputs[0].chunks, shape))
    edges, result_edges = [list(map(_edges, x.chunks)) for x in inputs], list(map(_edges, chunks))
    compute = partial(_compute, operator, options, described)
    names = [f"result{n}-{name}" for n in range(len(spec.results))]
    graph: dict[Any, Any] = {}
    for index in itertools.product(*(range(len(along)) for along in chunks)):
        box = _chunk_at(result_edges, index)
        reads = spec.reads(box)
        shares = list(map(partial(_cut_out, graph=graph), inputs, edges, reads))
        needs = [(read, list(some.values())) for read, some in zip(reads, shares, strict=False)]
        graph[(name, *index)] = partial(compute, needs, box), *itertools.chain(*shares)
        for n, own in enumerate(names):
            graph[(own, *index)] = getitem, (name, *index), n
    return [
        da.Array(HighLevelGraph.from_collections(own, graph, inputs), own, chunks, dtype)
        for own, (_, dtype) in zip(names, spec.results, strict=True)
    ]


def _as_dask(operand: Any) -> Any:
    """Return an operand as a Dask array whose type is the one that its chunks really have."""
    array = da.asarray(operand)
    if is_sliceable(operand) and (dtype := Sliced.probed(operand).dtype) != array.dtype:
        return array.map_blocks(np.asarray, dtype=dtype)
    return array


def _lazy(operator: Operator, operands: tuple[Any, ...], options: Options, out: Any) -> Any:
    """Interpret a public call on Dask arrays. This is the module's `routing.Interpreter`."""
    if out is not None:
        raise ArgumentError(
            Argument(f"dask.{operator.name}: out"), " has no use here", fix="use dask.array.store"
        )
    for label, operand in zip(operator.labels, operands, strict=False):
        refuse_masked(f"dask.{label}", operand)
    inputs = list(map(_as_dask, operands))
    if any(np.isnan(x.shape).any() for x in inputs):
        raise ArgumentError(
            f"dask.{operator.name}: a size is unknown", fix="call compute_chunk_sizes()"
        )
    results = _results(operator, inputs, options)
    return results[0] if len(results) == 1 else tuple(results)


_WINDOWED = commands() | {operator.name: operator for operator in FRACTIONAL.values()}
_WINDOWED |= {"zoom": ZOOM, "gaussian_filter": GAUSSIAN_FILTER}
_find, __dir__ = lazy_namespace(_WINDOWED, _lazy, __name__, takes_out=False)


def __getattr__(name: str) -> Callable[..., Any]:
    return _find(name)
