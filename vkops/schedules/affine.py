"""A spline, or a vote among labels, at the positions that a matrix gives."""

from __future__ import annotations

import math
from typing import get_args

import numpy as np

from vkops.compiler.descs import as_dhw, ceil_div, corner_of
from vkops.compiler.splines import AffineSampling, Extension
from vkops.compiler.target import Tile
from vkops.dtypes import FLOAT64, arange
from vkops.schedules.launch import Config, in_words
from vkops.schedules.schedule import Schedule
from vkops.schedules.task import Task

_COLUMNS = 8  # Of an invocation, which share their row's position.
_TINY = 1e-200  # The kernel's float64 has no subnormals.


def _table(task: Task[AffineSampling]) -> bytes:
    """Four doubles for each index of each axis, of which the last is padding."""
    affine, box = task.stage.sampler.affine, task.regions[-1].box[2:]
    terms = np.concatenate([affine.terms(n, arange(r.start, r.stop)) for n, r in enumerate(box)])
    return np.pad(terms * (abs(terms) > _TINY), [(0, 0), (3 - len(box), 1)]).tobytes()


class AffineKernel(Schedule[AffineSampling]):
    name = "affine"

    def configs(self, task: Task[AffineSampling], tile: Tile) -> list[Config]:
        (source, held), (result, _) = task.regions
        (_, order, extension, margin, fill, votes), rank = task.stage.sampler, len(held) - 2
        settings = {
            "WORKGROUP": tile.workgroup,
            "RANK": rank,
            "ORDER": order,
            "EXTENSION": get_args(Extension).index(extension),
            "FILLS": fill is not None,
            "VOTES": votes,
            "EXACT_DIVISION": True,
            "size": as_dhw(task.stage.sources[0].desc.shape[2:], 1),
            "origin": corner_of(held[2:]),
            "src_size": as_dhw(source.shape[2:], 1),
            "dst_size": as_dhw(result.shape[2:], 1),
            "margin": margin,
            "lanes": (lanes := ceil_div(result.shape[-1], _COLUMNS)),
            **in_words("fill", fill or 0),
        }
        name = "affine_double" if result.dtype == FLOAT64 and order and not votes else "affine"
        size = math.prod(result.shape[:-1]) * lanes, _COLUMNS * (8 + (order + 1) ** rank)
        return [Config(name, 1, task.bind("src"), settings, *size, _table(task))]


AFFINE = AffineKernel()
