"""Check this device against PyTorch's recorded answers and the NumPy reference.

Tries every operator forward and backward, however long that takes. Then it makes random calls, in
every layout and type, until the time is up. Put the whole output in a bug report.
"""

from __future__ import annotations

import argparse
import itertools
import time

import numpy as np

from vkops.cli import display, flags, info
from vkops.diagnostics.check import trials

_SHOWN_FAULTS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument("--seconds", type=flags.positive, default=60, help="default: 60")
    parser.add_argument("--seed", type=flags.positive, default=1, help="default: 1")


def execute(options: argparse.Namespace) -> int:
    device, rng = flags.open_device(options), np.random.default_rng(options.seed)
    print(info.report(device), end="\n\n", flush=True)
    tally, start = trials.Tally(), time.time()
    later = trials.at_random(device, rng, until=start + options.seconds)
    with display.Progress(options.seconds) as progress:
        for outcome in itertools.chain(trials.every_operator(device, rng), later):
            tally.add(outcome)
            progress.show(time.time() - start, outcome.operator)
    rows = [list(tally.row(operator).values()) for operator in trials.ROWS]
    print(display.table([("operator", *trials.COLUMNS), *rows]), end="\n\n")
    verdict = f"{'FAILED' if tally.faults else 'Passed'}: {len(tally.faults)} wrong"
    print(
        *tally.faults[:_SHOWN_FAULTS],
        f"{verdict} in {tally.calls} calls, seed {options.seed}",
        sep="\n",
    )
    return bool(tally.faults)
