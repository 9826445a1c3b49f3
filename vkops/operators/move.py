"""Moves an array to the device, to the host or into another layout."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.calls.operator import Operator
from vkops.calls.spec import Operand, Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.descs import LAYOUTS, Layout
from vkops.compiler.stages import Value
from vkops.device import Device
from vkops.dtypes import Array
from vkops.errors import Argument, ArgumentError, DeviceError


@dataclass(frozen=True)
class _Moved(Spec):
    input: Operand
    layout: Layout
    destination: bool | None
    has_batch: bool
    is_exact = True

    @property
    def results(self) -> tuple[Operand, ...]:
        return (self.input,)

    @property
    def batched(self) -> bool:
        return self.has_batch

    @property
    def to_host(self) -> bool | None:
        return self.destination

    def value_ranges(self, *operands: range | None) -> dict[int, range | None]:
        return {0: operands[0]}

    def lower(self, builder: Builder, *operands: Value) -> Values:
        return (builder.relayout(operands[0], self.layout),)

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        return operands


class _Move(Operator):
    """The operator behind `vkops.tensor`, `Tensor.to` and `Tensor.numpy`."""

    def describe(
        self, input: Operand, layout: Layout, to_host: bool | None, batched: bool = True
    ) -> Spec:
        return _Moved(input, layout, to_host, batched)


MOVE = _Move("tensor")


def check_layout(layout: object, device: Device) -> None:
    """Refuse a layout that is unknown, or that this device lacks."""
    if not isinstance(layout, str) or layout not in LAYOUTS:
        raise ArgumentError(
            Argument("layout", layout), " is unknown", fix=f"give one of {', '.join(LAYOUTS)}"
        )
    if layout == "texture" and not device.limits.image_extent:
        raise DeviceError(
            f"layout='texture' needs images, which the {device.runtime} runtime lacks;"
            " use Device(runtime='vulkan'), or layout='packed'"
        )
