"""Whether a loop tunes itself. On lavapipe, a discrete GPU's kernels are far from the best.

Each figure is a call's time on the discrete stand-in, over its time on the driver's own path.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import vkops
from vkops.device import engine_of
from vkops.diagnostics.bench import measure, timing, workloads

SECONDS = 30
WORKLOADS = ("resnet-stem", "vgg-pool", "yolo-neck")


def _loop(which: str, name: str, seconds: float) -> dict[str, float]:
    case = next(workload for workload in workloads.load() if workload.id == name).case()
    stand_in = vkops.Device(which, runtime="vulkan", limits={"kind": "discrete"})
    own = vkops.Device(which, runtime="vulkan", tune=False)
    calls = {
        key: partial(case.function(vkops), vkops.tensor(*case.operands, device=device))
        for key, device in (("stand-in", stand_in), ("own", own))
    }
    waited = {
        "stand-in": measure.waited(stand_in, calls["stand-in"]),
        "own": measure.waited(own, calls["own"]),
    }

    def ratio() -> float:
        for key, call in calls.items():
            measure.verify(key, call(), case.expected, exact=case.is_exact)
        times = timing.alternate(waited, 5)
        return times["stand-in"] / times["own"]

    first, end = ratio(), time.monotonic() + seconds
    while time.monotonic() < end:
        waited["stand-in"]()
    spent = sum(race.spent for race in engine_of(stand_in).tuner.races.values())
    return {"at first": first, "at last": ratio(), "share": spent / (seconds or 1)}


def _in_a_process(folder: str, *arguments: object) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.self_tuning", *map(str, arguments)]
    environment = os.environ | {"VKOPS_TUNE": "on", "VKOPS_CACHE_DIR": folder}
    return json.loads(subprocess.check_output(command, env=environment))


def ratios(which: str) -> dict[str, float]:
    found = {}
    for name in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            first, second = (_in_a_process(folder, which, name, n) for n in (SECONDS, 0))
        found[f"{name}, untuned"] = first["at first"]
        found[f"{name}, after {SECONDS} s"] = first["at last"]
        found[f"{name}, in the next process"] = second["at first"]
        found[f"{name}, share spent on tuning"] = first["share"]
    return found


if __name__ == "__main__":
    print(json.dumps(_loop(sys.argv[1], sys.argv[2], float(sys.argv[3]))))
