"""A checked average pooling."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.builder import Builder, Values
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.pooling import add_pooling
from vkops.operators.common.separable import Descs


@dataclass(frozen=True)
class Average(WeightedSum):
    """A weighted sum whose weights are all 1, which has kernels of its own."""

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        return add_pooling(builder, self.axes, sources, results, "average", self.divisor)
