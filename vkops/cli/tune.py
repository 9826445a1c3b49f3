"""Find the fastest workgroup and tile sizes for this device, and store them.

They are kept by device and driver version, and used from then on. Run nothing else meanwhile.
"""

from __future__ import annotations

import argparse

from vkops.cli import display, flags
from vkops.compiler import tuning
from vkops.diagnostics import facts
from vkops.diagnostics.bench import tuner


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument(
        "--only", metavar="KERNELS", nargs="+", choices=tuner.FAMILIES, help="%(choices)s"
    )
    parser.add_argument("--reset", action="store_true", help="go back to the defaults")


def execute(options: argparse.Namespace) -> int:
    device = flags.open_device(options)
    if options.reset:
        print(f"Cleared {tuning.store(device.info, device.limits.kind, {})}")
        return 0
    print(facts.summary(device), flush=True)
    families, winners = (
        options.only or tuner.FAMILIES,
        tuning.stored(device.info, device.limits.kind),
    )
    rows: list[tuple[object, ...]] = [("kernels/channels", "workgroup", "rows", "columns", "gain")]
    with display.Progress(len(families)) as progress:
        for done, family in enumerate(families):
            progress.show(done, family)
            winners[family], gain = tuner.tune(device, family, progress.say)
            rows.append((family, *winners[family], f"{gain:.2f}x"))
    print(display.table(rows))
    print(f"Stored in {tuning.store(device.info, device.limits.kind, winners)}")
    return 0
