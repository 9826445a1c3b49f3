"""Check this device against the NumPy reference.

Runs random calls of every operator, forward and backward, in every layout and type.
Put the whole output in a bug report.
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections import Counter

import numpy as np

import vkops
from vkops.cli import display, flags, info
from vkops.conformance.cases import Case
from vkops.conformance.generate import random_case
from vkops.meta.operators import OPERATORS
from vkops.ops.forms import LAYOUTS, Layout

_SHOWN_FAULTS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument("--seconds", type=flags.positive, default=60, help="default: 60")
    parser.add_argument("--seed", type=flags.positive, default=1, help="default: 1")


def _fault(case: Case, layout: Layout | None) -> str | None:
    try:
        operands = [vkops.tensor(x, layout=layout) if layout else x for x in case.operands]
        return case.mismatch(case.function(vkops)(*operands))
    except vkops.Error as error:
        return f"{type(error).__name__}: {error}"


def execute(options: argparse.Namespace) -> int:
    device, rng = flags.open_device(options), np.random.default_rng(options.seed)
    print(info.report(device), end="\n\n", flush=True)
    layouts = [None, *(name for name in LAYOUTS if name != "texture" or device.limits.image_extent)]
    counts: Counter[tuple[str, str]] = Counter()
    faults, start = [], time.monotonic()
    with device, display.Progress(options.seconds) as progress:
        for number, operator in enumerate(itertools.cycle(OPERATORS)):
            elapsed = time.monotonic() - start
            if elapsed >= options.seconds and number >= len(OPERATORS):
                break
            progress.show(elapsed, operator)
            case, layout = random_case(rng, operator), layouts[rng.integers(len(layouts))]
            counts[operator, "backward" if case.input_shape else "forward"] += 1
            if fault := _fault(case, layout):
                counts[operator, "wrong"] += 1
                faults.append(f"{case} on {layout or 'an array'}: {fault}")
    columns = ("forward", "backward", "wrong")
    rows = [(operator, *(counts[operator, column] for column in columns)) for operator in OPERATORS]
    print(display.table([("operator", *columns), *rows]), "", *faults[:_SHOWN_FAULTS], sep="\n")
    print(
        f"{'FAILED' if faults else 'Passed'}: {len(faults)} wrong in {number} calls,"
        f" seed {options.seed}"
    )
    return bool(faults)
