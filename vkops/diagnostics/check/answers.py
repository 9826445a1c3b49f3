"""Other libraries' answers to a few calls, which share no code with vkops' reference."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vkops.diagnostics.check.cases import Case
from vkops.dtypes import Array

FILE = Path(__file__).with_name("answers.npz")
RESIZED = FILE.with_name("resized.npz")


class Answer(NamedTuple):
    case: Case
    results: tuple[Array, ...]


def save(answers: Iterable[Answer], path: Path) -> None:
    calls, arrays = [], list[Array]()
    for case, results in answers:
        calls.append(
            [case.operator, case.kwargs, case.input_shape, len(case.operands), len(results)]
        )
        arrays += [*case.operands, *results]
    np.savez_compressed(path, *arrays, calls=json.dumps(calls))


def load(path: Path = FILE) -> list[Answer]:
    with np.load(path) as stored:
        calls = json.loads(stored["calls"].item())
        arrays = iter([stored[f"arr_{number}"] for number in range(len(stored) - 1)])

    def take(count: int) -> tuple[Array, ...]:
        return tuple(next(arrays) for _ in range(count))

    return [
        Answer(Case(operator, take(operands), kwargs, shape and tuple(shape)), take(results))
        for operator, kwargs, shape, operands, results in calls
    ]


def load_resized() -> list[tuple[Array, dict[str, str], Array]]:
    """Return each recorded resize: its image, its options, and the bytes that the library gave."""
    with np.load(RESIZED) as stored:
        names = [name for name in stored if name != "image"]
        options = [dict(zip(("like", "filter"), name.split(), strict=True)) for name in names]
        return [(stored["image"], o, stored[name]) for o, name in zip(options, names, strict=True)]
