"""The meta function of every backward pass: the transpose of the forward one."""

from __future__ import annotations

from vkops import dtypes
from vkops.errors import ArgumentError
from vkops.meta.axes import Anywhere, Axis, Transposed
from vkops.meta.pooling import check_indices
from vkops.meta.spec import Kind, Operand, Spec

_KINDS = {Kind.MAXIMUM: Kind.MAXIMUM_BACKWARD, Kind.UNPOOL: Kind.UNPOOL_BACKWARD}


def _reverse(axis: Axis) -> Axis:
    if isinstance(axis, Anywhere):
        return Anywhere(axis.size_out, axis.size_in)
    return axis if axis.is_identity else Transposed.of(axis)


def transpose(forward: Spec, grad_output: Operand, indices: Operand | None = None) -> Spec:
    if grad_output.shape != forward.shape:
        raise ArgumentError(
            f"grad_output has shape {grad_output.shape}, but these arguments give a result of"
            f" {forward.shape}; give the forward call's input and arguments"
        )
    if indices is not None and forward.kind is Kind.MAXIMUM:
        check_indices(indices, forward.shape)
    return Spec(
        _KINDS.get(forward.kind, Kind.FILTER),
        forward.planes,
        tuple(map(_reverse, forward.axes)),
        dtypes.result_type(grad_output.dtype, dtypes.AVERAGED, "grad_output"),
        divisor=forward.divisor,
    )
