"""Sends a public call to PyTorch's dispatcher, to the graph being traced, or to a device."""

from __future__ import annotations

from typing import Any

from vkops import arrays, calls, tracing
from vkops.meta.operators import Operator


def route(
    operator: Operator,
    operands: tuple[Any, ...],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
) -> Any:
    if arrays.is_torch(operands[0]):
        from vkops import bridge  # This imports torch, which the caller already has.

        return bridge.call(operator, operands, args, kwargs, out)
    tracer = tracing.active.get()
    return (tracer.call if tracer else calls.call)(operator, operands, args, kwargs, out)
