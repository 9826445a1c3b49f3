"""Registers every operator and its backward pass as `torch.ops.vkops.*`.

As in ATen, an operator that can return indices has a second op, `*_with_indices`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from vkops.calls import arrays, eager
from vkops.calls.operator import INTERNAL, Operator, Options
from vkops.calls.options import INPUT_SHAPE
from vkops.calls.spec import Spec
from vkops.operators import BACKWARDS, bridged
from vkops.torch import derivatives
from vkops.torch.arguments import from_schema, schema_type
from vkops.torch.tensors import empty_results, memory_format, operand_of

LIBRARY = torch.library.Library("vkops", "FRAGMENT")


def compute(operator: Operator, operands: tuple[Any, ...], options: Options) -> Any:
    """Run an operator on CPU tensors. Its results lie in memory as its fake ones do."""
    found, order = eager.call(operator, operands, options, None), memory_format(operands[0])
    if not isinstance(found, tuple):
        return arrays.to_torch(found).contiguous(memory_format=order)
    return tuple([arrays.to_torch(x).contiguous(memory_format=order) for x in found])


class Binding:
    """One op of `torch.ops.vkops`.

    Its parameters are the operator's operands and then its options, except the `switch` for
    indices.
    """

    def __init__(self, name: str, operator: Operator, with_indices: bool = False) -> None:
        self.name, self.operator, self._count = name, operator, len(operator.operands)
        self.options = [option for option in operator.options if option.name != operator.switch]
        self._fixed = (with_indices,) if operator.switch else ()
        self.with_indices = None
        if operator.switch and not with_indices:
            self.with_indices = Binding(f"{name}_with_indices", operator, with_indices=True)
        declared = [f"Tensor {operand}" for operand in operator.operands]
        declared += [f"{schema_type(option)} {option.name}" for option in self.options]
        returned = "(Tensor, Tensor)" if with_indices or operator.result_count > 1 else "Tensor"
        LIBRARY.define(
            f"{name}({', '.join(declared)}) -> {returned}", tags=[torch.Tag.pt2_compliant_tag]
        )
        self.op = getattr(torch.ops.vkops, name).default
        self._differentiable = derivatives.differentiable(self.op, operator, self._fixed)
        torch.library.register_kernel(self.op, "cpu", partial(self._real), lib=LIBRARY)
        LIBRARY.impl(name, self._autograd, "Autograd", with_keyset=True)
        LIBRARY.impl(name, self._autocast, "AutocastCPU")
        torch.library.register_fake(self.op, self._fake, lib=LIBRARY)
        torch.library.register_vmap(self.op, self._vmap, lib=LIBRARY)
        BINDINGS[name] = self

    def _split(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return an op's arguments as the operator's operands and its options."""
        return tuple(values[: self._count]), (
            *from_schema(self.operator, values[self._count :]),
            *self._fixed,
        )

    def _describe(self, values: Sequence[Any]) -> Spec:
        operands, options = self._split(values)
        return self.operator.check(list(map(operand_of, operands)), options)

    def _fake(self, *values: Any) -> Any:
        results = empty_results(self._describe(values), values[0])
        return results[0] if len(results) == 1 else tuple(results)

    def _real(self, *values: Any) -> Any:
        return compute(self.operator, *self._split(values))

    def _autograd(self, keyset: Any, *values: Any) -> Any:
        if not derivatives.is_differentiated(values[: self._count]):
            return derivatives.below_autograd(self.op, keyset, *values)
        if self.with_indices:  # The derivatives need the indices.
            return self.with_indices._autograd(keyset, *values)[0]
        return self._differentiable(keyset, *values)

    def _autocast(self, *values: Any) -> Any:
        operands, options = self._split(values)
        if self.operator.autocasts(operands[0].ndim, options):
            operands = tuple(
                x.float() if x.is_floating_point() and x.itemsize < 4 else x for x in operands
            )
        with torch.autocast("cpu", enabled=False):
            return self.op(*operands, *values[self._count :])

    def _vmap(self, info: Any, dims: Sequence[int | None], *values: Any) -> Any:
        """Run the op under `vmap`. Planes are independent, so the mapped axis joins the batch."""
        size, operands, options = info.batch_size, [], list(values[self._count :])
        for x, dim in zip(values[: self._count], dims, strict=False):
            operands.append(x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0))
        if not self.operator.folds_batch:
            return torch.stack(
                [self.op(*some, *options) for some in zip(*operands, strict=True)]
            ), 0
        if self.options[0] is INPUT_SHAPE:
            options[0] = [size * options[0][0], *options[0][1:]]
        results = self.op(*(x.flatten(0, 1) for x in operands), *options)
        split = size, operands[0].shape[1]
        if isinstance(results, tuple):
            return tuple(x.unflatten(0, split) for x in results), (0,) * len(results)
        return results.unflatten(0, split), 0


BINDINGS: dict[str, Binding] = {}  # Each op's name is its key.
BY_OPERATOR = {op.key: Binding(name, op) for name, op in (bridged() | INTERNAL).items()}
BY_OPERATOR |= {op.key: Binding(f"{name}_backward", op) for name, op in BACKWARDS.items()}
