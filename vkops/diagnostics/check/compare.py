"""Decides whether two results agree."""

from __future__ import annotations

from typing import Any

import numpy as np

from vkops.dtypes import Array

TOLERANCE = 1e-5  # This is both relative and absolute, and suits float32 data of unit scale.
DOUBLE_TOLERANCE = 1e-12


def as_arrays(results: Any) -> list[Array]:
    return [
        np.asarray(result) for result in (results if isinstance(results, tuple) else (results,))
    ]


def _wrong(found: Array, wanted: Array, exact: bool) -> Array:
    """Return a mask of the elements that differ by more than their type allows."""
    if exact or (wanted.dtype.kind in "iu" and wanted.itemsize > 2):
        bits = f"u{wanted.itemsize}"
        differs: Array = found.view(bits) != wanted.view(bits)
        return differs & ~((found != found) & (wanted != wanted))
    if wanted.dtype.kind in "iu":
        return np.abs(found.astype(int) - wanted) > 1  # A tie may round either way.
    if wanted.dtype == np.float64:
        return ~np.isclose(found, wanted, DOUBLE_TOLERANCE, DOUBLE_TOLERANCE, equal_nan=True)
    # A sum may also round either way when it becomes a float16.
    relative = max(TOLERANCE, float(np.finfo(wanted.dtype).eps))
    return ~np.isclose(
        found.astype(float), wanted.astype(float), relative, TOLERANCE, equal_nan=True
    )


def _repeats(found: Array, batch: int, copies: int) -> bool:
    """Return whether `found` is `copies` of one batch, bit for bit.

    Comparing bits is much quicker than comparing every copy with a tolerance.
    """
    if len(found) != batch * copies:
        return False
    bits = found.view(f"u{found.itemsize}").reshape(copies, batch, *found.shape[1:])
    return bool((bits == bits[0]).all())


def mismatch(results: Any, expected: Any, *, exact: bool, copies: int = 1) -> str | None:
    """Return how results first differ from `copies` of those expected, or None if they agree."""
    for found, wanted in zip(as_arrays(results), as_arrays(expected), strict=True):
        if copies > 1 and _repeats(found, len(wanted), copies):
            found = found[: len(wanted)]
        elif copies > 1:
            wanted = np.concatenate([wanted] * copies)
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            return f"got {found.dtype}{found.shape} for {wanted.dtype}{wanted.shape}"
        if (wrong := _wrong(found, wanted, exact)).any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            return (
                f"{wrong.sum()} of {wrong.size} differ; at {at}, got {found[at]} for {wanted[at]}"
            )
    return None
