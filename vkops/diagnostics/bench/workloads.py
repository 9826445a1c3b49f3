"""Layers of well-known networks. `core` has the commonest operators, and `family` the rest."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkops.calls.spec import Operand
from vkops.diagnostics.check import generate
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import AVERAGED, FLOAT32, DType
from vkops.errors import ArgumentTypeError
from vkops.operators import OPERATORS


@dataclass(frozen=True)
class Workload:
    id: str
    set: str
    op: str
    shape: list[int]
    kwargs: dict[str, Any]
    backward: bool = False

    def takes(self, dtype: DType) -> bool:
        operator = OPERATORS[self.op]
        try:
            operator.check([Operand(tuple(self.shape), dtype)], operator.in_order(self.kwargs))
        except ArgumentTypeError:
            return False
        return dtype in AVERAGED or not self.backward

    def case(self, dtype: DType = FLOAT32) -> Case:
        rng = np.random.default_rng(0)
        case = Case(self.op, (generate.values(rng, tuple(self.shape), dtype),), self.kwargs)
        return case.backward(rng) if self.backward else case


def load() -> list[Workload]:
    records = json.loads(Path(__file__).with_name("workloads.json").read_text())
    return [Workload(**record) for record in records]
