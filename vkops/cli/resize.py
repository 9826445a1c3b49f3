"""Resize 8-bit images to the bytes that Pillow, PyTorch or OpenCV gives.

Sizes are height and then width. --short-side alone keeps each image's shape. With --size, it is
what the image is resized to before its centre is cut out.

examples:
  vkops run resize --size 480 640 --filter lanczos photos/ -o small/
  vkops run resize --short-side 256 --size 224 --filter bicubic photos/ -o small/
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from vkops import vision
from vkops.cli import flags
from vkops.cli.pipeline import Job, Report
from vkops.cli.tasks import Task
from vkops.dtypes import BOOL, UINT8, Array
from vkops.errors import ArgumentError, Error
from vkops.io import Raster
from vkops.io.raster import Move
from vkops.vision.checks import rule_of
from vkops.vision.geometry import Fit, Fitting
from vkops.vision.scalings import with_short_side
from vkops.vision.weights import Filter, Like

_GREY, _OPAQUE = 114, 255


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--size", type=flags.list_of(int), metavar="HEIGHT [WIDTH]", help="height, and then width")
    add("--short-side", type=flags.positive, metavar="N", help="the shorter side's new length")
    add("--fit", choices=get_args(Fit), help="default: stretch, or crop with --short-side")
    add("--filter", choices=get_args(Filter), default="bilinear", help="default: bilinear")
    add("--like", choices=get_args(Like), default="pillow", help="default: pillow")
    parser.set_defaults(arguments=("size", "short_side", "fit", "filter", "like"))


def _converted(pixels: Array, weighs: bool) -> Array:
    """Weight colours by their alpha, or undo that, with Pillow's own rounding."""
    from PIL import Image

    straight = "RGBA" if pixels.shape[2] == 4 else "LA"
    old, new = (straight, straight.replace("A", "a"))[:: 1 if weighs else -1]
    return np.asarray(Image.frombytes(old, pixels.shape[1::-1], pixels.tobytes()).convert(new))


class Resize(Job):
    """The pictures of a batch that are alike go to the device in one call."""

    batch_size = 16

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        size, short_side = options.size, options.short_side
        self._fit: Fit = options.fit or ("crop" if short_side else "stretch")
        if size is None and (options.fit or not short_side):
            raise ArgumentError(
                "there is no --size", fix="give it, or give --short-side without --fit"
            )
        rule_of(options.filter, options.like)
        Fitting.checked(short_side if size is None else size, self._fit, short_side)
        self._blends = options.filter != "nearest" or self._fit == "letterbox"
        self._waiting: defaultdict[Any, dict[Task, Raster]] = defaultdict(dict)
        self._done: dict[Task, Array] = {}

    def for_batch(self) -> Job:
        return Resize(self.options)

    def _checked(self, raster: Raster) -> Raster:
        if not raster.is_picture:
            raise ArgumentError(
                "resize takes images", fix="use `vkops run interpolate` on a volume"
            )
        raster = raster.in_colours() if self._blends else raster
        if raster.dtype not in (UINT8, BOOL) or raster.sizes.get("S", 1) > 4:
            raise ArgumentError(
                f"it holds {raster.dtype}, not bytes in up to 4 bands",
                fix="use `vkops run interpolate`",
            )
        if self.options.filter != "nearest" and raster.has_empty_cells():
            raise ArgumentError(
                f"resize would blend its no-data value, {raster.nodata}",
                fix="use `vkops run interpolate --mode bilinear --antialias`",
            )
        return raster

    def _resized(self, alike: dict[Task, Raster], size: Any) -> dict[Task, Array]:
        options, first = self.options, next(iter(alike.values()))
        bands, has_alpha = first.sizes.get("S", 1), bool(first.look.alpha)
        weighs = options.like.startswith("pillow") and options.filter != "nearest"
        weighs = weighs and first.look.alpha == "straight" and bands % 2 == 0
        grey = _GREY if first.nodata is None else int(first.nodata)
        margin = [grey] * (bands - has_alpha) + [_OPAQUE] * has_alpha
        images = [raster.pixels.view(UINT8) for raster in alike.values()]
        batch = vision.preprocess(
            [_converted(pixels, True) for pixels in images] if weighs else images,
            size,
            filter=options.filter,
            like=options.like,
            fit=self._fit,
            short_side=options.short_side,
            fill=margin if self._fit == "letterbox" else 0,
            dtype="uint8",
            layout="channels_last",
        )
        pairs = zip(alike, np.moveaxis(batch, 1, 3), strict=True)
        return {task: _converted(pixels, False) if weighs else pixels for task, pixels in pairs}

    def operate(self, raster: Raster, task: Task, report: Report) -> Raster:
        raster, short_side = self._checked(raster), self.options.short_side
        sides = raster.sizes["Y"], raster.sizes["X"]
        size = self.options.size or with_short_side(short_side, *sides)
        fitting = Fitting.checked(size, self._fit, short_side)
        scales, offsets, resized = fitting.place(*sides)
        moves = {
            axis: Move(side, 1 / scale, (0.5 - offset) / scale - 0.5)
            for axis, side, scale, offset in zip(
                "YX", fitting.extent(resized), scales, offsets, strict=True
            )
        }

        alike = self._waiting[raster.look.alpha, raster.sizes.get("S"), raster.nodata, size]
        alike[task] = raster

        def fill(stored: Raster) -> None:
            if task not in self._done:
                try:
                    self._done |= self._resized(alike, size)
                except Error:  # Alone, it fails only if it is the one at fault.
                    self._done |= self._resized({task: raster}, size)
            raster.with_pixels(self._done[task].view(raster.dtype)).store(stored)

        return replace(raster.moved(moves, fill), is_blended=self._blends)
