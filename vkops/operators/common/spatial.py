"""The base of the pooling and resizing operators, which take any rank and any order of axes."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from vkops.calls import arrays, checks
from vkops.calls.operator import Function, Operator, Options, Saved
from vkops.calls.options import NODATA, Option
from vkops.calls.spec import Operand, Spec
from vkops.dtypes import Shape
from vkops.errors import Argument, ArgumentError, NamedErrors
from vkops.operators.common.arrangement import ArrangedOperator, Arrangement


def _is_tensor(value: Any) -> bool:
    """Return whether a value is a Tensor of either kind, or the placeholder of one."""
    return hasattr(value, "layout") and not getattr(value, "on_host", False)


def _is_photograph(shape: Shape) -> bool:
    """Return whether a shape looks like H x W x C."""
    return len(shape) == 3 and 0 < shape[2] <= 4 and min(shape[:2]) >= 16


class Spatial(Operator):
    """An operator over spatial axes, whose input may lack N or C or have its channels anywhere.

    Its public function is usually a method, so that one signature serves every rank. That method's
    docstring is written for two spatial axes, and `document` adapts it.
    """

    takes_unbatched = True  # `describe` takes an input that has channels and no batch.
    takes_nodata = False  # If this is set, its `Spec` has a `masked(nodata)`.

    def __init__(self, name: str, rank: int | None) -> None:
        super().__init__(name, rank)
        self.arranged = ArrangedOperator(self)
        if self.takes_nodata:
            self.masked = _Masked(self)

    @property
    def arranged_operands(self) -> int:
        """How many of its operands, from the first, have the input's axes."""
        return len(self.operands)

    def public(self, function: Function) -> Function:
        published = super().public(function)
        published.__doc__ = self.document(function.__doc__ or "")
        return published

    def document(self, text: str) -> str:
        """Return a docstring with this operator's names and shapes in place of the 2-D ones."""
        rank = self.rank or 2
        text = text.replace("H, W", ", ".join("DHW"[-rank:])).replace("2d", f"{rank}d")
        return re.sub(r"\b(\d+), \1\)", lambda side: ", ".join([side[1]] * rank) + ")", text)

    def describe_masked(self, input: Operand, options: Options, nodata: Any) -> Spec:
        """Return the `Spec` of a call that leaves out the cells that equal `nodata`."""
        plain: Any = self.describe(input, *options)
        return plain.masked(nodata)

    # Where the caller's axes are

    def fixed_rank(self, options: Options) -> int | None:
        """Return the number of spatial axes, if the operator or these options settle it."""
        return self.rank

    def arrangement(
        self, input: Any, shape: Shape, options: Options, channel_axis: Any
    ) -> Arrangement | None:
        """Return where the input's axes are, or None if `describe` takes them as they come."""
        rank, ndim = self.fixed_rank(options), len(shape)
        if channel_axis is not None:
            return Arrangement.of(shape, rank or _rank_beside(ndim, channel_axis), channel_axis)
        if rank in (2, None) and not _is_tensor(input) and _is_photograph(shape):
            raise ArgumentError(
                Argument("input"),
                f" has shape {shape}, which looks like H×W×C, but PyTorch's order puts the"
                " channels earlier",
                fix=f"give channel_axis=-1 for a photograph, or channel_axis={0 if rank else 1}"
                " for PyTorch's order",
            )
        if rank in (1, 2, 3) and (ndim == rank or (ndim == rank + 1 and not self.takes_unbatched)):
            return Arrangement.of(shape, rank, None)
        return None

    def call(
        self,
        operands: tuple[Any, ...],
        options: Options,
        out: Any,
        channel_axis: Any,
        nodata: Any = None,
    ) -> Any:
        """Make a public call. Its operands may lack N or C, or have their channels anywhere."""
        if nodata is not None:
            return self.masked.call(operands, (*options, nodata), out, channel_axis)
        ndim, rank = getattr(operands[0], "ndim", 0), self.rank or self.fixed_rank(options)
        if channel_axis is None and (ndim == rank + 2 if rank else ndim > 3):
            return self(operands, options, out)
        operands = tuple(map(self._with_shape, self.labels, operands))
        shapes = [_shape_in(operand) for operand in operands[: self.arranged_operands]]
        with NamedErrors(self.name):
            arrangement, options = self.settle(operands[0], shapes[0], options, channel_axis)
        if arrangement is None:
            return self(operands, options, out)
        for label, shape in zip(self.labels, shapes, strict=False):
            _check_axes(label, shape, arrangement)
        if not arrays.is_torch(operands[0]):
            return self.arranged(operands, (arrangement, *options), out)
        return self._call_on_views(operands, options, out, arrangement)

    def settle(
        self, input: Any, shape: Shape, options: Options, channel_axis: Any
    ) -> tuple[Arrangement | None, Options]:
        """Return a call's arrangement, and its options for operands in PyTorch's order."""
        return self.arrangement(input, shape, options, channel_axis), options

    @staticmethod
    def _with_shape(label: str, operand: Any) -> Any:
        """Return an operand that has a `.shape` or is one, or else convert it or refuse it."""
        has_shape = hasattr(operand, "shape") or isinstance(operand, (tuple, list))
        return operand if has_shape or operand is None else arrays.as_array(label, operand)

    def _call_on_views(
        self, operands: tuple[Any, ...], options: Options, out: Any, arrangement: Arrangement
    ) -> Any:
        """Make a call on torch tensors, through views that are in PyTorch's order.

        Those views carry the gradients, so `torch.ops.vkops` needs no arrangement.
        """

        def inward(label: str, tensor: Any) -> Any:
            if not hasattr(tensor, "stride") and not hasattr(tensor, "strides"):
                return tensor  # It is no array, so the operator will refuse it.
            _check_axes(label, tuple(tensor.shape), arrangement)
            return arrangement.view_inward(tensor)

        count = self.arranged_operands
        operands = (*map(inward, self.labels, operands[:count]), *operands[count:])
        if out is not None:
            outs = checks.destinations(out)
            self(operands, options, [inward(f"{self.name}: out", x) for x in outs])
            return outs if len(outs) > 1 else outs[0]
        found = self(operands, options)
        if isinstance(found, tuple):
            return tuple([arrangement.view_outward(x) for x in found])
        return arrangement.view_outward(found)


class _Masked(Spatial):
    """An operator's variant with `nodata`. Its options are that operator's, and then `nodata`."""

    def __init__(self, plain: Spatial) -> None:
        super().__init__(plain.name, plain.rank)
        self._plain, self.takes_unbatched = plain, plain.takes_unbatched
        self.key = f"{plain.name}_nodata"
        self.internal()

    def __reduce__(self) -> Any:
        return getattr, (self._plain, "masked")

    @functools.cached_property
    def options(self) -> tuple[Option, ...]:
        return *self._plain.options, NODATA

    def fixed_rank(self, options: Options) -> int | None:
        return self._plain.fixed_rank(options)

    def describe(self, input: Operand, *options: Any) -> Spec:
        return self._plain.describe_masked(input, options[:-1], options[-1])

    def vjp(self, gradient: Any, saved: Saved) -> tuple[Any, ...]:
        raise ArgumentError(
            f"{self.name}: nodata has no gradient", fix="detach the input, or leave it out"
        )


def _shape_in(operand: Any) -> Shape:
    """Return an operand's shape. `vkops.meta` gives a shape in place of an array.

    Anything else gives `()` here, and is refused later.
    """
    shape = getattr(operand, "shape", operand)
    is_shape = isinstance(shape, (tuple, list)) and not any(
        hasattr(n, "__len__") for n in shape[:1]
    )
    return tuple(shape) if is_shape or arrays.is_torch(operand) else ()


def _rank_beside(ndim: int, channel_axis: Any) -> int:
    """Return the rank of an input with these channels: H×W×C has no batch, and N×H×W×C has one."""
    has_batch = ndim > 4 or (ndim == 4 and channel_axis not in (0, -4))
    has_batch |= ndim == 3 and channel_axis in (1, -2)
    return min(max(ndim - 1 - has_batch, 1), 3)


def _check_axes(label: str, shape: Sequence[int], arrangement: Arrangement) -> None:
    if shape and len(shape) != arrangement.ndim:
        raise ArgumentError(
            Argument(label),
            f" has shape {shape}",
            fix=f"give it the input's {arrangement.ndim} axes",
        )
