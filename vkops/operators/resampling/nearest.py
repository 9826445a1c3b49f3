"""A checked resize that copies the nearest cell."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkops.calls.spec import Spec
from vkops.compiler.axes import transposed
from vkops.compiler.builder import Builder, Values
from vkops.compiler.windowed import Gather
from vkops.dtypes import Array, DType, arange
from vkops.operators.common import masking
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.separable import Descs, Separable


@dataclass(frozen=True)
class Copied(Separable):
    is_exact = True

    def masked(self, nodata: Any) -> Spec:
        """Check `nodata`, and return this same call, since a copy of an empty cell is empty too."""
        masking.checked(nodata, self.dtype)
        return self

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        return builder.add(Gather, sources, results, self.axes)

    def compute(self, values: Array, /, *_: Array) -> tuple[Array, ...]:
        sources = (axis.windows(arange(axis.size_out))[0] for axis in self.axes)
        grid: tuple[Any, ...] = (..., *np.ix_(*sources))
        return (values[grid],)

    def transposed(self, dtype: DType) -> Separable:
        return WeightedSum(self.planes, transposed(self.axes), dtype)
