"""Cuts a launch into dispatches that a device can take, and packs their push constants."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vkops.compiler.descs import ceil_div
from vkops.compiler.stages import TABLE
from vkops.runtime.manifest import Kernel
from vkops.runtime.protocol import Limits
from vkops.schedules.launch import Launch


class Step(NamedTuple):
    """A command, but for where its operands are."""

    kernel: Kernel
    slots: tuple[int, ...]
    packing: str  # Of the bases, which come first in the push block.
    tail: bytes
    groups: int
    work: int
    is_first: bool  # Of its launch, whose steps do not depend on each other.
    joins: bool  # It writes another part of a value that an earlier launch has begun.
    opens_images: bool
    first_written: int  # Of the slots.
    table: bytes


def steps(
    launch: Launch, slots: Sequence[int], limits: Limits, features: int, joins: bool
) -> Iterator[Step]:
    kernel = launch.kernel.through_views() if limits.texel_reads else launch.kernel
    kernel = kernel.with_features(features)
    workgroup = kernel.constants[0]
    bound = tuple(TABLE if operand == TABLE else slots[operand] for operand in launch.operands)
    groups = min(limits.workgroups, limits.dispatch_work // (workgroup * launch.work))
    stride = max(groups, 1) * workgroup
    for first in range(0, launch.invocations, stride):
        count = min(stride, launch.invocations - first)
        yield Step(
            kernel,
            bound,
            f"{len(bound)}i",
            struct.pack("2I", first, first + count) + launch.fields,
            ceil_div(count, workgroup),
            count * launch.work,
            first == 0,
            joins or launch.joins,
            first == 0 and "image" in kernel.descriptors,
            kernel.first_written,
            launch.table,
        )
