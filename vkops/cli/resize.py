"""Resize 8-bit images to the bytes that Pillow, PyTorch or OpenCV gives.

Sizes are height and then width. --short-side alone keeps each image's shape. With --size, it is
what the image is resized to before its centre is cut out.

examples:
  vkops run resize --size 480 640 --filter lanczos photos/ -o small/
  vkops run resize --short-side 256 --size 224 --filter bicubic photos/ -o small/
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from vkops import vision
from vkops.cli import flags
from vkops.cli.jobs import Writer
from vkops.dtypes import Array
from vkops.errors import ArgumentError
from vkops.vision.checks import rule_of
from vkops.vision.geometry import Fit, Frame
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


@dataclass(frozen=True)
class PictureResize(Writer):
    size: Any
    short_side: int | None
    fit: Fit
    filter: Filter
    like: Like

    @classmethod
    def checked(cls, given: argparse.Namespace) -> PictureResize:
        fit: Fit = given.fit or ("crop" if given.short_side else "stretch")
        if given.size is None and (given.fit or not given.short_side):
            raise ArgumentError("there is no --size; give it, or give --short-side without --fit")
        with flags.naming(("size", "short_side", "fit", "filter", "like")):
            rule_of(given.filter, given.like)
            Frame.checked(
                given.short_side if given.size is None else given.size, fit, given.short_side
            )
        return cls(given.overwrite, given.size, given.short_side, fit, given.filter, given.like)

    @property
    def blends(self) -> bool:
        """Whether the result may hold colours that the image lacks."""
        return self.filter != "nearest" or self.fit == "letterbox"

    @property
    def weights_by_alpha(self) -> bool:
        return self.like.startswith("pillow") and self.filter != "nearest"

    def size_for(self, pixels: Array) -> Any:
        return self.size or with_short_side(self.short_side or 1, *pixels.shape[:2])

    def apply(self, images: list[Array], has_alpha: bool) -> Array:
        """To N x H x W x C. They all have the same channels, and the same `size_for`."""
        margin = [_GREY] * (images[0].shape[2] - has_alpha) + [_OPAQUE] * has_alpha
        batch = vision.preprocess(
            images,
            self.size_for(images[0]),
            filter=self.filter,
            like=self.like,
            fit=self.fit,
            short_side=self.short_side,
            fill=margin if self.fit == "letterbox" else 0,
            dtype="uint8",
            layout="channels_last",
        )
        return np.moveaxis(batch, 1, 3)
