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
    """vkops' or PyTorch's."""

    @property
    def layout(self) -> Any: ...
    def numpy(self) -> Any: ...


# Any array that is not a Tensor offers one of these.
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
# A Tensor of either kind comes back as one. Any other array leaves `T` open, and so gives NumPy's.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", bound=_Tensor | Array, default=Array)
else:
    from typing import TypeVar

    T = TypeVar("T")

ArrayOrShape: TypeAlias = _Tensor | HostArray | Sequence[int]
