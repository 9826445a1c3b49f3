"""Backward passes whose terms land where the data says."""

from __future__ import annotations

from typing import Any

from vkops.compiler.builder import Builder
from vkops.compiler.descs import TensorDesc
from vkops.compiler.scattering import Dequantize, Scattering
from vkops.compiler.stages import Value
from vkops.dtypes import FLOAT32, INT32, INT64
from vkops.operators.common.planes import check_plane


def scattered(
    builder: Builder,
    kind: type[Scattering],
    sources: tuple[Value, Value],
    result: TensorDesc,
    rank: int,
    *details: Any,
) -> Value:
    """Add the stages of a scattered sum, and return its value.

    One pass finds the peaks that scale the terms, one adds the terms as integers, and the last
    makes floats of the sums. `result` describes a buffer in the gradient's layout.
    """
    if not sources[0].desc.nbytes:
        return builder.zeros(result)
    # Each part then reads whole planes, so only a limit on their size keeps the time linear.
    if kind.reads_whole_planes:
        check_plane(result.shape[-rank:], FLOAT32, builder.limits.binding_bytes)
    peaks = builder.add(kind, sources, [result._replace(dtype=INT32)], rank, *details)
    sums = builder.add(kind, sources + peaks, [result._replace(dtype=INT64)], rank, *details)
    return builder.add(Dequantize, sums + peaks, [result])[0]
