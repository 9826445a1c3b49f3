"""Layers of well-known networks. `core` has the commonest operators, `warp` those that sample at
coordinates, and `family` the rest.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkops import reference
from vkops.calls.arrays import operand_of
from vkops.calls.spec import Operand
from vkops.diagnostics.check import generate
from vkops.diagnostics.check.cases import Case
from vkops.dtypes import FLOAT32, FLOATS, Array, DType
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
    coordinates: str | None = None  # The kind of its second operand.

    def others(self) -> tuple[Array, ...]:
        """Return its operands after the first."""
        if not self.coordinates:
            return ()
        rng, (batch, _, *sizes) = np.random.default_rng(1), self.shape
        if self.coordinates == "boxes":
            extent = np.array(sizes[::-1]) / self.kwargs["spatial_scale"]
            sides = extent * np.exp(rng.uniform(np.log(0.05), np.log(0.7), (256, 2)))
            corners = rng.uniform(0, extent - sides)
            return (np.column_stack([np.zeros(256), corners, corners + sides]).astype(FLOAT32),)
        theta = np.tile(np.eye(len(sizes), len(sizes) + 1), (batch, 1, 1))
        if self.coordinates == "rotation":
            theta[..., :-1] = np.linalg.qr(rng.standard_normal(theta[..., :-1].shape))[0]
        grid = reference.affine_grid(theta.astype(FLOAT32), self.shape)
        if self.coordinates == "flow":
            grid += 0.1 * np.sin(5 * grid[..., ::-1]) + rng.normal(0, 0.005, grid.shape)
        return (grid,)

    def takes(self, dtype: DType) -> bool:
        operator = OPERATORS[self.op]
        try:
            operator.check(
                [Operand(tuple(self.shape), dtype), *map(operand_of, self.others())],
                operator.in_order(self.kwargs),
            )
        except ArgumentTypeError:
            return False
        return dtype in FLOATS or not self.backward

    def case(self, dtype: DType = FLOAT32) -> Case:
        rng = np.random.default_rng(0)
        case = Case(
            self.op, (generate.values(rng, tuple(self.shape), dtype), *self.others()), self.kwargs
        )
        return case.backward(rng) if self.backward else case


def load() -> list[Workload]:
    records = json.loads(Path(__file__).with_name("workloads.json").read_text())
    return [Workload(**record) for record in records]
