"""The host's share of calls and transfers. A software driver takes a discrete GPU's path here."""

from __future__ import annotations

import json
import sys

import vkops
from vkops.diagnostics.bench import calls, transfers

if __name__ == "__main__":
    index = int(sys.argv[1])
    (info,) = (info for info in vkops.devices() if info.index == index)
    limits = {"kind": "discrete"} if info.kind == "software" else {}
    device = vkops.Device(index, runtime="vulkan", limits=limits)
    rates = [transfers.rates(device, mib, 7) for mib in (8, 32)]
    print(json.dumps({"calls": calls.costs(device, 61, has_torch=True), "transfers": rates}))
