"""Samples a scan on a new grid, and keeps its empty cells out of the others."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import vkops
from vkops import ndimage
from vkops.cli import floats
from vkops.dtypes import Array, DType, float_for
from vkops.io import arrays


@dataclass(frozen=True)
class Sampling:
    """Samples one array into another, with a function of `ndimage`.

    Without a matrix, the new grid has the old one's edges.
    """

    order: int
    has_labels: bool
    anti_aliases: bool
    near: Path  # Large intermediate results lie on this path's disk.
    matrix: Array | None = None  # It is homogeneous, and leads from new cells to old ones.
    outside: float = 0  # Cells that the matrix puts outside the scan get this value.
    clips: bool = True

    def __call__(self, source: Any, out: Any) -> None:
        how: dict[str, Any] = {"labels": True} if self.has_labels else {"order": self.order}
        if self.matrix is not None:
            source = self._smoothed(source, self.matrix) if self.anti_aliases else source
            ndimage.affine_transform(source, self.matrix, output=out, cval=self.outside, **how)
        elif self.anti_aliases:
            ndimage.resize(
                source, out.shape, anti_aliasing=True, clip=self.clips, output=out, **how
            )
        else:
            zoom = np.divide(out.shape, source.shape).tolist()
            ndimage.zoom(source, zoom, out, mode="nearest", grid_mode=True, **how)

    def _smoothed(self, source: Any, matrix: Array) -> Any:
        """Smooth each axis by as many of its cells as a new cell spans, as `resize` does."""
        sigma = np.maximum(np.linalg.norm(matrix[:-1, :-1], axis=1) - 1, 0) / 2
        smooth = arrays.scratch(source.shape, float_for(source.dtype), self.near)
        ndimage.gaussian_filter(source, sigma.tolist(), output=smooth, mode="nearest")
        return smooth

    def _of_mapped(self, change: Callable[[Any], Any], source: Any, out: Any, real: DType) -> Any:
        """Sample an elementwise function of the source, onto a grid like that of `out`."""
        mapped, found = (arrays.scratch(x.shape, real, self.near) for x in (source, out))
        for key in arrays.boxes(source):
            mapped[key] = change(vkops.tensor(source[key]).astype(real)).numpy()
        self(mapped, found)
        return found

    def around_gaps(self, source: Any, out: Any, nodata: float | None) -> None:
        """Sample a scan that has NaN or no-data. A cell is empty only if its nearest source is.

        The spline's value is kept wherever it reaches no empty cell. Nearer to one, the linear
        weights of the other cells are scaled to add up to 1.
        """
        real, whole = float_for(source.dtype), replace(self, clips=False)

        def holds(x: Any) -> Any:
            is_finite = abs(x) < math.inf
            return is_finite if nodata is None else is_finite & (x != nodata)

        def sampled(how: Sampling, change: Callable[[Any], Any]) -> Any:
            return how._of_mapped(change, source, out, real)

        linear = replace(whole, order=min(self.order, 1))
        nearest = sampled(replace(self, order=0, anti_aliases=False), lambda x: x)
        sums = sampled(linear, lambda x: vkops.where(holds(x), x, 0))
        weights = sampled(replace(linear, outside=1), lambda x: holds(x).astype(real))
        cubic = self.order == 3 and sampled(whole, lambda x: vkops.where(holds(x), x, math.nan))
        target = floats.InFloats(out, real, nodata)
        for key in arrays.boxes(out):
            near, blend = vkops.tensor(nearest[key]), vkops.tensor(sums[key]) / weights[key]
            if cubic is not False:
                spline = vkops.tensor(cubic[key])
                blend = vkops.where(abs(spline) < math.inf, spline, blend)
            target[key] = vkops.where(holds(near), blend, near).numpy()
