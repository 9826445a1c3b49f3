"""What a device does faster than the baseline, with the same results. Shaders get these as bits."""

from __future__ import annotations

import numpy as np

from vkops.compiler.copying import Zeros
from vkops.compiler.descs import Region, TensorDesc
from vkops.compiler.stages import Value
from vkops.dtypes import INT32
from vkops.engine.executor import Executor
from vkops.runtime.manifest import (
    HAS_DOUBLES,
    READS_HALVES,
    ROUNDS_HALVES,
    SHARES_GROUPS,
    SHUFFLES,
    STORES_NARROW,
)
from vkops.schedules.launch import Config, launch


def _exact_halves(executor: Executor) -> int:
    """Return the feature bits of the built-in conversions of halves that prove exact.

    No property of a device promises how they round, so they are tried.
    """
    desc, faults = TensorDesc((1, 4), INT32, "planar", False), np.empty((1, 4), INT32)
    regions, view = [Region(desc, desc.whole)], executor.allocate(desc, for_host=True)
    settings = {"WORKGROUP": min(128, executor.limits.workgroup_size), "EXACT_DIVISION": True}
    trial = Config("halves", 1, {"dst": 0}, settings, 1 << 16, 1)
    executor.run(Zeros((), (Value(desc),)), view)
    executor.launch(launch(trial, regions, trial.name), view)
    executor.transfers.download(view, faults)
    return (READS_HALVES | ROUNDS_HALVES) & ~int(faults[0, 0])


def of(executor: Executor, shares_groups: bool) -> int:
    """Return a device's feature bits.

    A software driver's halves are not tried: it would take longer to build the trial than that
    could save.
    """
    limits = executor.limits
    found = STORES_NARROW * limits.narrow_storage | SHUFFLES * limits.subgroups
    found |= HAS_DOUBLES * limits.doubles
    executor.features = SHARES_GROUPS * shares_groups  # The trial needs this feature.
    return executor.features | found | (_exact_halves(executor) if executor.target.is_gpu else 0)
