"""A checked average pooling."""

from __future__ import annotations

from dataclasses import dataclass

from vkops.compiler.builder import Builder, Values
from vkops.compiler.passes import Axes
from vkops.dtypes import FLOAT32
from vkops.operators.common.filtering import WeightedSum
from vkops.operators.common.pooling import Pooling, pooling_passes
from vkops.operators.common.separable import Descs


@dataclass(frozen=True)
class Average(WeightedSum):
    """A weighted sum whose weights are all 1, which has kernels of its own."""

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        def add_pass(sources: Values, descs: Descs, axes: Axes) -> Values:
            divisor = self.divisor if descs is results else 1
            return builder.add(Pooling, sources, descs, axes, True, divisor)

        steps = pooling_passes(self.axes, plain_maximum=False)
        return self.in_passes(steps, sources, results, [FLOAT32], add_pass)
