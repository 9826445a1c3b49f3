"""Seeded random arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.dtypes import Shape


def pick(rng: np.random.Generator, options: Any) -> Any:
    return options[rng.integers(len(options))]


def each(rng: np.random.Generator, rank: int, low: int, high: Any) -> Shape:
    """Return a random integer for each axis, from `low` to `high` inclusive."""
    return tuple(rng.integers(low, np.add(high, 1), rank).tolist())


def flags(rng: np.random.Generator, *names: str) -> dict[str, Any]:
    """Return a random bool for each name."""
    return {name: rng.random() < 0.5 for name in names}


def output_size(rng: np.random.Generator, sizes: Shape) -> Shape:
    """Return a random output size, which is either tiny or up to twice the input's."""
    return each(rng, len(sizes), 1, pick(rng, (2, np.multiply(sizes, 2))))
