"""The operators' signatures, for editors and type checkers.

Each has two readings: a `vkops.Tensor` or a `torch.Tensor` comes back as one, and any other array
comes back as NumPy's.
"""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar, overload

from vkops.dtypes import Array
from vkops.meta.arguments import OptionalSizes, Scales, Sizes

class _Tensor(Protocol):
    @property
    def layout(self) -> Any: ...
    def numpy(self) -> Any: ...

class _OffersArray(Protocol):
    def __array__(self) -> Any: ...

class _OffersDLPack(Protocol):
    def __dlpack__(self) -> Any: ...

T = TypeVar("T", bound=_Tensor)
HostArray = _OffersArray | _OffersDLPack

class AvgPool1d(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        out: Array | None = None,
    ) -> Array: ...

class AvgPool(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        out: Array | None = None,
    ) -> Array: ...

class MaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: T,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
        out: tuple[T, T] | None = None,
    ) -> tuple[T, T]: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: Literal[False] = False,
        *,
        out: Array | None = None,
    ) -> Array: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        *,
        return_indices: Literal[True],
        out: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
        *,
        out: Any = None,
    ) -> Any: ...

class AdaptiveAvgPool(Protocol):
    @overload
    def __call__(self, input: T, output_size: OptionalSizes, *, out: T | None = None) -> T: ...
    @overload
    def __call__(
        self, input: HostArray, output_size: OptionalSizes, *, out: Array | None = None
    ) -> Array: ...

class AdaptiveMaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        output_size: OptionalSizes,
        return_indices: Literal[False] = False,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: T,
        output_size: OptionalSizes,
        *,
        return_indices: Literal[True],
        out: tuple[T, T] | None = None,
    ) -> tuple[T, T]: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        output_size: OptionalSizes,
        return_indices: Literal[False] = False,
        *,
        out: Array | None = None,
    ) -> Array: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        output_size: OptionalSizes,
        *,
        return_indices: Literal[True],
        out: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        output_size: OptionalSizes,
        return_indices: bool = False,
        *,
        out: Any = None,
    ) -> Any: ...

class MaxUnpool(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        indices: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        indices: HostArray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
        *,
        out: Array | None = None,
    ) -> Array: ...

class UpsampleNearest(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        output_size: Sizes | None = None,
        scale_factors: Scales | None = None,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        output_size: Sizes | None = None,
        scale_factors: Scales | None = None,
        *,
        out: Array | None = None,
    ) -> Array: ...

class Upsample(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        output_size: Sizes | None = None,
        align_corners: bool = False,
        scale_factors: Scales | None = None,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        output_size: Sizes | None = None,
        align_corners: bool = False,
        scale_factors: Scales | None = None,
        *,
        out: Array | None = None,
    ) -> Array: ...

class Interpolate(Protocol):
    @overload
    def __call__(
        self,
        input: T,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
        *,
        out: T | None = None,
    ) -> T: ...
    @overload
    def __call__(
        self,
        input: HostArray,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
        antialias: bool = False,
        *,
        out: Array | None = None,
    ) -> Array: ...
