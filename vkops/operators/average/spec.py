"""A checked average pooling."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from vkops.calls.spec import Spec
from vkops.compiler.builder import Builder, Values
from vkops.compiler.passes import passes
from vkops.compiler.windowed import SMALL_TAPS
from vkops.compiler.windows import Counted
from vkops.errors import Argument, ArgumentError
from vkops.operators.common.filtering import WeightedSum, add_plain_sums
from vkops.operators.common.pooling import add_pooling
from vkops.operators.common.separable import Descs


@dataclass(frozen=True)
class Average(WeightedSum):
    """A weighted sum whose weights are all 1, which has kernels of its own."""

    def masked(self, nodata: Any) -> Spec:
        if any(getattr(axis, "counted", None) is Counted.NONE for axis in self.axes):
            raise ArgumentError(
                Argument("divisor_override"),
                " and ",
                Argument("nodata"),
                " both set the divisor",
                fix="give only one",
            )
        return super().masked(nodata)

    def stages(self, builder: Builder, sources: Values, results: Descs) -> Values:
        if self.is_plain:
            steps = passes(self.axes, SMALL_TAPS)
            details: Any = {"is_weighted": False, "divisor": self.divisor, "nodata": self.nodata}
            return add_plain_sums(builder, steps, sources[0], results[0], **details)
        return add_pooling(builder, self.axes, sources, results, "average", self.divisor)
