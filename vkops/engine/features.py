"""What a device does faster than the baseline, with the same results. Shaders get these as bits."""

from __future__ import annotations

import numpy as np

from vkops.compiler import copying
from vkops.compiler.descs import Region, TensorDesc
from vkops.compiler.stages import launch
from vkops.dtypes import INT32
from vkops.engine.executor import Executor

STORES_NARROW, READS_HALVES, ROUNDS_HALVES = 1, 2, 4


def _exact_halves(executor: Executor) -> int:
    """No property promises how the built-in conversions round, so they are tried."""
    desc, faults = TensorDesc((1, 4), INT32, "planar", False), np.empty((1, 4), INT32)
    regions, view = [Region(desc, desc.whole)], executor.allocate(desc, for_host=True)
    settings = {"WORKGROUP": executor.tuning.tiles["copy/4"].workgroup, "EXACT_DIVISION": True}
    executor.launch(copying.fill(regions, 0, executor.tuning), view)
    executor.launch(launch("halves", 1, regions, {"dst": 0}, settings, 1 << 16, 1), view)
    executor.finish_downloads([executor.start_download(view, faults)])
    return (READS_HALVES | ROUNDS_HALVES) & ~int(faults[0, 0])


def of(executor: Executor) -> int:
    """A software driver would take longer to build that trial than it could save."""
    halves = 0 if executor.limits.kind == "software" else _exact_halves(executor)
    return STORES_NARROW * executor.limits.narrow_storage | halves
