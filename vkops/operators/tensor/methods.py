"""The methods and operators of a Tensor, and of its placeholder inside `vkops.compile`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vkops.calls import arrays
from vkops.errors import ArgumentTypeError
from vkops.operators.tensor.elementwise import (
    ARITHMETIC,
    BITWISE,
    CAST,
    COMPARISONS,
    INVERT,
    is_number,
)
from vkops.operators.tensor.lookup import LOOKUP
from vkops.operators.tensor.reshape import RESHAPE
from vkops.operators.tensor.views import INDEX, PERMUTE, basic_key

if TYPE_CHECKING:
    from typing_extensions import Self

_OPERATORS = ARITHMETIC | BITWISE | COMPARISONS
# This maps the ufunc that NumPy calls for `array + tensor` to the Tensor's method that answers it.
_REFLECTED: dict[Any, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def _binary(operation: str, first: Any, second: Any) -> Any:
    if all(is_number(x) or arrays.is_array_like(x) for x in (first, second)):
        first = arrays.as_array("an operand", first) if arrays.is_torch(first) else first
        return _OPERATORS[operation].on(first, second)
    if isinstance(first, (tuple, list)) or isinstance(second, (tuple, list)):
        raise ArgumentTypeError(
            f"{operation.lower()}: an operand is a sequence",
            fix="give an array, as numpy.asarray makes",
        )
    return NotImplemented


def _listed(given: tuple[Any, ...]) -> Any:
    """Return sizes or axes as one sequence. They may come one by one, or in a list or an array."""
    if len(given) == 1 and isinstance(given[0], np.ndarray) and given[0].ndim == 1:
        return given[0].tolist()
    return given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given


class Methods:
    """The base class that gives Tensors and placeholders their array methods."""

    __slots__ = ()
    __hash__ = object.__hash__

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError(
                "a Tensor with no axes has no length", fix="read it with .numpy()"
            )
        return self.shape[0]

    def __getitem__(self, key: Any) -> Self:
        """Return a copy by NumPy's basic indexing, or of the rows that an integer array names."""
        if arrays.is_array_like(key) and (isinstance(key, Methods) or np.ndim(key)):
            return LOOKUP((self, key), ())
        return INDEX((self,), (basic_key(key),))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise ArgumentTypeError(
            "a Tensor cannot be assigned to", fix="build one with vkops.where or vkops.cat"
        )

    def permute(self, *axes: int | Sequence[int]) -> Self:
        """Return a copy whose axes are in this order, as `numpy.transpose` orders them."""
        return PERMUTE((self,), (_listed(axes),))

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """Return the same elements, in C order, with another shape.

        One size may be -1, and is then inferred. Reshaping a planar Tensor moves no memory.
        """
        return RESHAPE((self,), (_listed(shape),))

    def astype(self, dtype: Any) -> Self:
        """Return a copy in another type. From a float to an integer it truncates and saturates."""
        return CAST((self,), (dtype,))

    def __neg__(self) -> Self:
        return ARITHMETIC["NEGATE"].on(self)

    def __abs__(self) -> Self:
        return ARITHMETIC["ABS"].on(self)

    def __invert__(self) -> Self:
        return INVERT.on(self)

    def __and__(self, other: Any) -> Self:
        return _binary("AND", self, other)

    def __or__(self, other: Any) -> Self:
        return _binary("OR", self, other)

    def __xor__(self, other: Any) -> Self:
        return _binary("XOR", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __add__(self, other: Any) -> Self:
        return _binary("ADD", self, other)

    def __radd__(self, other: Any) -> Self:
        return _binary("ADD", other, self)

    def __sub__(self, other: Any) -> Self:
        return _binary("SUBTRACT", self, other)

    def __rsub__(self, other: Any) -> Self:
        return _binary("SUBTRACT", other, self)

    def __mul__(self, other: Any) -> Self:
        return _binary("MULTIPLY", self, other)

    def __rmul__(self, other: Any) -> Self:
        return _binary("MULTIPLY", other, self)

    def __truediv__(self, other: Any) -> Self:
        return _binary("DIVIDE", self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return _binary("DIVIDE", other, self)

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        return _binary("EQUAL", self, other)

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        return _binary("NOT_EQUAL", self, other)

    def __lt__(self, other: Any) -> Self:
        return _binary("LESS", self, other)

    def __le__(self, other: Any) -> Self:
        return _binary("LESS_EQUAL", self, other)

    def __gt__(self, other: Any) -> Self:
        return _binary("LESS", other, self)

    def __ge__(self, other: Any) -> Self:
        return _binary("LESS_EQUAL", other, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
        """Keep `array + tensor` on the device. Any other use by NumPy downloads the Tensor."""
        if ufunc in _REFLECTED and method == "__call__" and not named and inputs[1] is self:
            return getattr(self, _REFLECTED[ufunc])(inputs[0])
        if any(isinstance(out, Methods) for out in named.get("out", ())):
            return NotImplemented
        if isinstance(named.get("where"), Methods):
            named["where"] = np.asarray(named["where"])
        hosted = (np.asarray(x) if isinstance(x, Methods) else x for x in inputs)
        return getattr(ufunc, method)(*hosted, **named)
