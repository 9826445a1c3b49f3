"""`ndimage.map_coordinates`, which samples an array at positions that an operand gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from vkops.calls.spec import Operand, Spec
from vkops.compiler.expressions import Read
from vkops.dtypes import FLOAT32, FLOAT64, Shape
from vkops.errors import Argument, ArgumentError
from vkops.operators.common.types import HostArray, T
from vkops.operators.ndimage.sampled import Sampled
from vkops.operators.ndimage.steps import (
    Method,
    Mode,
    NdimageOperator,
    Resampling,
    converted,
    destination,
    result_type,
)
from vkops.operators.tensor.elementwise import CAST
from vkops.operators.tensor.mapped import Mapped, check_operand, placeholder


@dataclass(frozen=True)
class _AtCoordinates(Resampling):
    coordinates: Operand

    @property
    def batched(self) -> bool:
        return False

    def resampling(self, operand: Operand, sizes: Shape) -> Iterator[Spec]:
        for step in self.sampling(operand, sizes, None):
            yield replace(step, has_coordinates=True) if isinstance(step, Sampled) else step

    @functools.cached_property
    def steps(self) -> list[Spec]:
        """All the steps. The result has the coordinates' axes, so none restores the input's."""
        steps = [self.first_step()]
        steps += self.resampling(steps[0].results[0], self.result.shape)
        source = placeholder(steps[-1].results[0])
        last = converted(Read.whole(source), self.result.dtype)
        return [*steps, Mapped((source,), last, self.result.shape)]

    def expand(self, apply: Callable[..., Any], *operands: Any) -> Any:
        input, coordinates = operands
        if self.coordinates.dtype not in (FLOAT32, FLOAT64):
            (coordinates,) = apply(CAST.describe(self.coordinates, FLOAT64), coordinates)
        return super().expand(apply, input, coordinates)


class _MapCoordinates(NdimageOperator):
    operands = "input", "coordinates"

    def describe(self, input: Operand, coordinates: Operand, output: Any, *rest: Any) -> Spec:
        method, rank = Method.checked(*rest), len(input.shape)
        dtype = result_type(input, output, method)
        check_operand("coordinates", coordinates)
        if len(coordinates.shape) < 2 or coordinates.shape[0] != rank:
            raise ArgumentError(
                Argument("coordinates"),
                f" has shape {coordinates.shape}, for an input of shape {input.shape}",
                fix=f"give ({rank}, ...), with an array of positions for each of the input's axes",
            )
        result = Operand(coordinates.shape[1:], dtype)
        return _AtCoordinates(input, result, tuple(range(rank)), method, coordinates)


MAP_COORDINATES = _MapCoordinates("ndimage.map_coordinates")


@MAP_COORDINATES.public
def map_coordinates(
    input: T | HostArray,
    coordinates: Any,
    output: Any = None,
    order: int = 3,
    mode: Mode = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
    *,
    labels: bool = False,
    out: T | None = None,
) -> T:
    """Return an array's values at any positions, as `scipy.ndimage.map_coordinates` does.

    `input` has up to three axes. `coordinates` has an array of positions for each of them, and the
    result has the shape of those arrays. A position that is NaN gives `cval`. The other arguments
    are those of `affine_transform`.

    >>> image = np.array([[0, 10], [20, 30]], "float32")
    >>> vkops.ndimage.map_coordinates(image, [[0.5, 1], [0.5, 0]], order=1).tolist()
    [15.0, 20.0]
    """
    output, out = destination(MAP_COORDINATES.name, output, out)
    operands = MAP_COORDINATES.accepted(input), MAP_COORDINATES.accepted(coordinates, 1)
    return MAP_COORDINATES.run(input, operands, (output, order, mode, cval, prefilter, labels), out)
