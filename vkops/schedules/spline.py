"""A spline, or a vote among labels, at positions from a matrix or from coordinates."""

from __future__ import annotations

import math
from typing import get_args

from vkops.compiler.descs import as_dhw, ceil_div, corner_of
from vkops.compiler.spline_sampling import MatrixSampling, SplineSampling
from vkops.compiler.splines import Extension
from vkops.compiler.target import Tile
from vkops.dtypes import FLOAT64
from vkops.schedules.launch import Config, in_words
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_COLUMNS = 16  # An invocation makes this many outputs, which share their row's position.
_LONGEST_RUN = 512  # Its outputs lie within this many columns, so that they share the cache.


class SplineKernel(Schedule[SplineSampling]):
    name = "spline"

    def configs(self, task: Task[SplineSampling], tile: Tile) -> list[Config]:
        stage, (source, held), (result, box) = task.stage, task.regions[0], task.regions[-1]
        sampled, order, extension, margin, fill, fills, votes = stage.sampler
        if isinstance(stage, MatrixSampling):
            shape, corner = result.shape, corner_of(box[2:])
            table = stage.affine.packed().tobytes() if stage.affine else b""
        else:  # The outputs are one long row.
            shape, corner, table = (1, 1, math.prod(result.shape)), (0, 0, 0), b""
        settings = {
            "WORKGROUP": tile.workgroup,
            "SAMPLED_AXES": sum(bit << axis for axis, bit in enumerate(as_dhw(sampled, 0))),
            "ORDER": order,
            "EXTENSION": get_args(Extension).index(extension),
            "COLUMNS": _COLUMNS,
            "HAS_MATRIX": isinstance(stage, MatrixSampling),
            "FILLS": fills,
            "VOTES": votes,
            "EXACT_DIVISION": True,
            "size": as_dhw(stage.sources[0].desc.shape[2:], 1),
            "origin": corner_of(held[2:]),
            "corner": corner,
            "src_size": as_dhw(source.shape[2:], 1),
            "dst_size": as_dhw(shape[2:], 1),
            "margin": margin,
            "runs": (runs := ceil_div(shape[-1], _LONGEST_RUN)),
            "lanes": (lanes := ceil_div(shape[-1], runs * _COLUMNS)),
            **in_words("fill", fill),
        }
        name = "spline_double" if result.dtype == FLOAT64 and order and not votes else "spline"
        size = math.prod(shape[:-1]) * runs * lanes, _COLUMNS * (8 + (order + 1) ** sum(sampled))
        return [Config(name, 1, task.bind("src positions"), settings, *size, table)]


SPLINE = SplineKernel()
