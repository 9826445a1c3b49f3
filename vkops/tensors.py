"""`Tensor`, an array that stays on a device, and the functions `tensor` and `pinned`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from vkops import dtypes
from vkops.calls import arrays, eager, hosts
from vkops.calls.device_array import DeviceArray, known_range, refill, storage_of
from vkops.compiler.descs import Layout, TensorDesc
from vkops.device import Device, current_device, engine_of
from vkops.dtypes import Array
from vkops.errors import Argument, ArgumentError, ArgumentTypeError, NamedErrors
from vkops.operators.common import arguments
from vkops.operators.move import MOVE, check_layout
from vkops.operators.tensor.elementwise import CAST
from vkops.operators.tensor.methods import Methods
from vkops.tracer import Traced, as_tensor


class _NotExportable(ArgumentTypeError, BufferError):
    """A refusal to export a Tensor. It is a `BufferError` too, as DLPack asks."""


class Tensor(DeviceArray, Methods):
    """An array on a device, which `vkops.tensor` makes.

    Operators queue their work on a Tensor and return another at once. It has NumPy's arithmetic,
    comparisons and basic indexing, and `.numpy()` waits for its values. `.device` is the `Device`
    that holds it.
    """

    __slots__ = ()

    def to(self, layout: Layout) -> Tensor:
        """Return a copy in another layout, made on the device.

        `layout` is "planar", "channels_last", "packed" or "texture". If this Tensor has that layout
        already, it is returned itself.
        """
        check_layout(layout, self.device)
        if layout == self.layout:
            return self
        moved = eager.call(MOVE, (self,), (layout, False), None)
        refill(moved, storage_of(moved), known_range(self))
        return moved

    def numpy(self) -> Array:
        """Wait for the values, and return them in a new C-ordered NumPy array."""
        return eager.call(MOVE, (self,), ("planar", True), None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError(
                Argument("copy", False),
                ", but a Tensor can only be copied to the host",
                fix="leave it out",
            )
        return self.numpy().astype(self.dtype if dtype is None else dtype, copy=False)

    def __dlpack__(self, **options: Any) -> Any:
        """Export a copy of the values on the host."""
        if self.dtype == dtypes.BFLOAT16:
            raise _NotExportable("NumPy cannot export bfloat16; cast it with .astype('float32')")
        if options.get("copy") is False:
            raise BufferError("copy=False, but a Tensor can only be copied to the host")
        # NumPy sets IS_COPIED only on a copy of its own. Older capsules have no flags.
        if (options.get("max_version") or (0, 0))[0] >= 1:
            options["copy"] = True
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return arrays.DLPACK_CPU, 0

    def __bool__(self) -> bool:
        if math.prod(self.shape) != 1:
            raise ArgumentError(
                f"a Tensor of shape {self.shape} is neither true nor false",
                fix="use .numpy().any() or .numpy().all()",
            )
        return bool(eager.call(CAST, (self,), (bool,), None).numpy())

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[Array]]:
        return partial(tensor, layout=self.layout), (self.numpy(),)

    def __repr__(self) -> str:
        return (
            f"vkops.Tensor(shape={self.shape}, dtype={dtypes.name_of(self.dtype)},"
            f" layout={self.layout!r}, device={self.device.name!r})"
        )


def tensor(array: Any, *, layout: Layout | None = None, device: Device | None = None) -> Tensor:
    """Return a Tensor that holds a copy of an array on `device`, or else on the current one.

    `layout` is "planar" (NCHW), "channels_last", "packed" (four channels to an element, in a
    buffer) or "texture" (the same, in an image). None picks the fastest.
    """
    if isinstance(array, Traced):
        return as_tensor(array, layout, device)
    if device is not None and not isinstance(device, Device):
        raise ArgumentTypeError(
            Argument("tensor: device", device), fix="give a vkops.Device, or None"
        )
    host = arrays.as_array("tensor: array", array)
    desc = hosts.upload_desc("tensor: array", host)
    layout = desc.fastest_layout if layout is None else layout
    with device or current_device() as chosen:
        check_layout(layout, chosen)
        return eager.call(MOVE, (host,), (layout, False, desc.batched), None, Tensor)


def pinned(shape: int | Sequence[int], dtype: Any) -> Array:
    """Return an uninitialised NumPy array in host memory that the current device can reach.

    As an input or as `out`, whole or as a contiguous part, the host never copies it. It stays valid
    while any view of it lives, even after the device closes. On Kompute it is an ordinary array.

    >>> x, y = vkops.pinned((1, 4, 4), "float32"), vkops.pinned((1, 1, 1), "float32")
    >>> x[...] = 2
    >>> vkops.avg_pool2d(x, 4, out=y).item()
    2.0
    """
    with NamedErrors("pinned"):
        sizes = arguments.shape_of("shape", shape if arguments.is_sequence(shape) else (shape,))
    try:
        kind = np.dtype(dtype)
    except (TypeError, ValueError):
        kind = np.dtype(object)
    if dtype is None or kind not in dtypes.MOVED:
        raise ArgumentTypeError(
            Argument("pinned: dtype", dtype), fix="give a NumPy type, such as 'float32'"
        )
    desc = TensorDesc((1, math.prod(sizes)), kind, "planar", False)
    hosts.check_room("pinned", sizes, desc.nbytes)
    engine = engine_of(current_device())
    return engine.guarded(lambda _: hosts.pinned_empty(engine, desc)).reshape(sizes)
