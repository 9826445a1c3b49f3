"""The checks that need more than shapes and types: of `out`, of indices, and of room."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls import aliasing, arrays, hosts
from vkops.calls.device_array import AnyArray, DeviceArray, value_ranges
from vkops.calls.spec import IndexBound, Spec
from vkops.device import Device, engine_of
from vkops.dtypes import Array
from vkops.engine.sliced import Sliced
from vkops.errors import Argument, ArgumentError, ArgumentTypeError, NamedErrors, OutOfRangeError


def destinations(out: Any) -> tuple[Any, ...]:
    """Return the `out` argument as a tuple, which is empty for None."""
    if out is None:
        return ()
    return tuple(out) if isinstance(out, (tuple, list)) else (out,)


def check_outs(operator: str, outs: Sequence[Any], spec: Spec, inputs: Sequence[AnyArray]) -> None:
    """Refuse an `out` that does not suit the results, or that overlaps another argument."""
    results = spec.results
    if len(outs) != len(results):
        wanted = "one array" if len(results) == 1 else "a pair, one for each result"
        raise ArgumentError(
            Argument(f"{operator}: out"), f" holds {len(outs)} arrays", fix=f"give {wanted}"
        )
    for position, (out, result) in enumerate(zip(outs, results, strict=True)):
        others = [*inputs, *outs[:position]]
        if not isinstance(out, (np.ndarray, Sliced, DeviceArray)):
            raise ArgumentTypeError(
                Argument(f"{operator}: out"),
                f" is a {type(out).__name__}",
                fix="give a NumPy array",
            )
        source = out.source if isinstance(out, Sliced) else out
        if not isinstance(out, np.ndarray) and any(
            source is getattr(x, "source", x) for x in others
        ):
            raise ArgumentError(
                Argument(f"{operator}: out"), " is also another argument", fix="give a separate one"
            )
        if dtypes.native(out.dtype) != result.dtype:
            raise ArgumentTypeError(
                Argument(f"{operator}: out"),
                f" has type {dtypes.name_of(out.dtype)}",
                fix=f"give one of {dtypes.name_of(result.dtype)}",
            )
        if not isinstance(out, DeviceArray) and out.shape != result.shape:
            raise ArgumentError(
                Argument(f"{operator}: out"),
                f" has shape {out.shape}",
                fix=f"give one of {result.shape}",
            )
        if isinstance(out, np.ndarray):
            _check_array(operator, out)
        if any(aliasing.overlap(out, other) for other in others):
            raise ArgumentError(
                Argument(f"{operator}: out"),
                " overlaps another argument",
                fix="give a separate array",
            )


def _check_array(operator: str, out: Array) -> None:
    if not out.flags.writeable:
        raise ArgumentError(
            Argument(f"{operator}: out"), " is read-only", fix="give a writeable array"
        )
    if aliasing.overlaps_itself(out):
        raise ArgumentError(
            Argument(f"{operator}: out"),
            f" has strides {out.strides}, so its elements overlap",
            fix="give a copy of it",
        )


def check_indices(operator: str, bound: IndexBound, indices: AnyArray) -> None:
    """Refuse indices that lie outside their bound."""
    for found in value_ranges(indices, bound):
        if not bound.admits(found):
            index = found[-1] if found[0] in bound.allowed else found[0]
            raise OutOfRangeError(f"{operator}: {bound.refusal.format(index)}", fix=bound.fix)


def check_values(operator: str, check: Callable[[Array], None], operand: AnyArray) -> None:
    """Run a check on an operand's values, part by part if it is stored in parts."""
    with NamedErrors(operator):
        for part in operand.parts() if isinstance(operand, Sliced) else [operand]:
            check(arrays.as_array(operator, part))


def check_room(operator: str, spec: Spec, device: Device | None) -> None:
    """Refuse a result that no memory could hold, before any time goes into planning it."""
    nbytes = sum([math.prod(shape) * dtype.itemsize for shape, dtype in spec.results])
    if device is None:
        hosts.check_room(operator, spec.results[0].shape, nbytes)
    elif nbytes > device.limits.memory_bytes:
        raise engine_of(device).guarded(lambda executor: executor.pool.exhausted(nbytes))
