"""The annotations of the public functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from vkops.dtypes import Array

Sizes: TypeAlias = int | Sequence[int]
OptionalSizes: TypeAlias = int | Sequence[int | None]
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Literal["same"]
Scales: TypeAlias = float | Sequence[float]


class _Tensor(Protocol):
    """A Tensor of vkops or of PyTorch."""

    @property
    def layout(self) -> Any: ...
    def numpy(self) -> Any: ...


# Any array that is not a Tensor follows one of the next four protocols.
class _Function(Protocol):
    @property
    def __array_function__(self) -> Any: ...


class _Interface(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class _Namespace(Protocol):
    @property
    def __array_namespace__(self) -> Any: ...


class _Chunked(Protocol):
    @property
    def chunks(self) -> Any: ...


HostArray: TypeAlias = _Function | _Interface | _Namespace | _Chunked
# A Tensor of either kind comes back as the same type. Any other array leaves `T` unsolved, so the
# result gets the default, which is NumPy's array.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", bound=_Tensor | Array, default=Array)
else:
    from typing import TypeVar

    T = TypeVar("T")

ArrayOrShape: TypeAlias = _Tensor | HostArray | Sequence[int]
