"""Find the fastest schedule and tile for each kind of task on this device, and store them.

They are kept by device and driver version, and used from then on. Run nothing else meanwhile.
Each kind is stored as it ends, so an interruption loses little.
"""

from __future__ import annotations

import argparse

from vkops.cli import display, flags
from vkops.diagnostics import facts
from vkops.diagnostics.bench import tuner
from vkops.schedules import tuning


def _selector(text: str) -> str:
    if not tuner.is_selector(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is unknown; give one of {', '.join(tuner.KINDS)}, or narrow one down, as in"
            " nearest/planar/2B/odd"
        )
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument(
        "--only",
        metavar="TASKS",
        nargs="+",
        type=_selector,
        help="KIND[/LAYOUT[/SIZE[/SHAPE]]], as in nearest/planar/2B/odd. The kinds are "
        + ", ".join(tuner.KINDS),
    )
    parser.add_argument("--reset", action="store_true", help="go back to the defaults")


def execute(options: argparse.Namespace) -> int:
    device = flags.open_device(options)
    if options.reset:
        print(f"Cleared {tuning.store(device.info, device.limits.kind, {})}")
        return 0
    print(facts.summary(device), flush=True)
    selectors, kind = options.only or tuner.KINDS, device.limits.kind
    winners = tuning.stored(device.info, kind)
    rows: list[tuple[object, ...]] = [("task", "schedule", "tile", "gain")]
    with display.Progress(len(selectors)) as progress:
        for done, selector in enumerate(selectors):
            progress.show(done, selector)
            for key, winner, gain in tuner.tune(device, [selector], display.say):
                winners[key] = winner
                rows.append((key, winner.schedule, str(winner.tile or "default"), f"{gain:.2f}x"))
            path = tuning.store(device.info, kind, winners)
    print(display.table(rows))
    print(f"Stored in {path}")
    return 0
