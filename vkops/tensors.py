"""Arrays that stay on the device."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from vkops import arrays, dtypes, hosts
from vkops.device import Device, current_device
from vkops.dispatch.pieces import Stored
from vkops.dispatch.plan import Plan
from vkops.dtypes import Array, DType, Shape
from vkops.errors import ArgumentError, ArgumentTypeError, DeviceError
from vkops.ops.builder import Builder
from vkops.ops.forms import LAYOUTS, Form, Layout
from vkops.ops.stages import Value


class Tensor:
    """An array on a device. Operators queue their work on it and return at once."""

    __slots__ = ("__weakref__", "_index_limit", "_stored", "device")

    def __init__(self, device: Device, stored: Stored, index_limit: int | None = None) -> None:
        """Private: `vkops.tensor` makes one."""
        self.device, self._stored = device, stored
        self._index_limit = index_limit  # All its values are known to be indices below this.

    @property
    def shape(self) -> Shape:
        return self._stored.form.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        return self._stored.form.dtype

    @property
    def layout(self) -> Layout:
        return self._stored.form.layout

    def __len__(self) -> int:
        return self.shape[0]

    def to(self, layout: Layout) -> Tensor:
        """A copy in another layout, made on the device; or this tensor, if it has that layout."""
        check_layout(layout, self.device)
        if layout == self.layout:
            return self
        with self.device._dispatcher.locked():
            stored = _move(self.device, self._stored, self._stored.form, layout)
            return Tensor(self.device, stored, self._index_limit)

    def numpy(self) -> Array:
        """Wait for the values, and copy them to a new C-ordered array."""
        with self.device._dispatcher.locked():
            result = hosts.empty(self._stored.form._replace(layout="planar"))
            _move(self.device, self._stored, self._stored.form, "planar", result)
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError(
                "copy=False, but a Tensor can only be copied to the host; leave it out"
            )
        return self.numpy().astype(self.dtype if dtype is None else dtype, copy=False)

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[Array]]:
        return partial(tensor, layout=self.layout), (self.numpy(),)

    def __repr__(self) -> str:
        return (
            f"vkops.Tensor(shape={self.shape}, dtype={dtypes.name_of(self.dtype)},"
            f" layout={self.layout!r}, device={self.device.name!r})"
        )


def check_layout(layout: object, device: Device) -> None:
    if not isinstance(layout, str) or layout not in LAYOUTS:
        raise ArgumentError(f"layout={layout!r} is unknown; give one of {', '.join(LAYOUTS)}")
    if layout == "texture" and not device.limits.image_extent:
        raise DeviceError(
            f"layout='texture' needs images, which the {device.runtime} runtime lacks;"
            " use Device(runtime='vulkan'), or layout='packed'"
        )


def fastest_layout(form: Form) -> Layout:
    """Packing pays unless it pads too much. Of three axes, either of two may be the channels."""
    channels = form.shape[form.channel_axis]
    return "planar" if len(form.shape) == 3 or 3 * (-channels % 4) > channels else "packed"


def _move(
    device: Device, source: Array | Stored, form: Form, layout: Layout, target: Array | None = None
) -> Any:
    executor = device._dispatcher.executor
    on_host = not isinstance(source, Stored), target is not None
    key: Hashable = form, layout, on_host
    if (plan := device._calls.get(key)) is None:
        builder, value = Builder(device.limits), Value(form)
        plan = Plan(builder.finish([value], [builder.relayout(value, layout)]), on_host, executor)
        device._calls.put(key, plan, plan.weight)
    return device._dispatcher.run(plan, [source], [target])[0]


def tensor(array: Any, *, layout: Layout | None = None, device: Device | None = None) -> Tensor:
    """Copy an array to a device, the current one by default.

    `layout` is "planar" (NCHW), "channels_last", "packed" (four channels to an element, in a
    buffer) or "texture" (the same, in an image). None picks the fastest.
    """
    if hasattr(array, "_as_tensor"):  # It stands for an array inside `vkops.compile`.
        return array._as_tensor(layout, device)
    if device is not None and not isinstance(device, Device):
        raise ArgumentTypeError(f"tensor: device={device!r}; give a vkops.Device, or None")
    host = arrays.as_array("tensor: array", array)
    form = hosts.upload_form("tensor: array", host)
    device = device or current_device()
    layout = fastest_layout(form) if layout is None else layout
    check_layout(layout, device)
    with device._dispatcher.locked():
        return Tensor(device, _move(device, host, form, layout))
