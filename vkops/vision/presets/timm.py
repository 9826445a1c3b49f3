"""timm's evaluation transform, from a model's configuration."""

from __future__ import annotations

import copy
import math
from functools import partial
from typing import Any

import numpy as np

from vkops.compiler.descs import Layout
from vkops.errors import Argument, ArgumentError, NamedErrors
from vkops.operators.common import arguments
from vkops.vision import scalings
from vkops.vision.assembly import ImageOperator
from vkops.vision.geometry import Fitting, size_of
from vkops.vision.images import channels_last
from vkops.vision.presets.recipe import (
    IMAGENET,
    Config,
    Kind,
    Preset,
    Recipe,
    as_kind,
    check_kind,
    load,
    path_of,
    refused,
)
from vkops.vision.resizing import Resized
from vkops.vision.running import batched, outside_dynamo, run
from vkops.vision.scalings import Pair, Scaling
from vkops.vision.weights import RULES, Like

_OPERATOR = ImageOperator("vision.from_timm", Resized)
_DEFAULTS: Config = {
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
    "mean": IMAGENET[0],
    "std": IMAGENET[1],
}
# These are `create_transform`'s other settings that change an evaluation, each with the value that
# leaves it alone.
_NEUTRAL = {
    "is_training": False,
    "crop_border_pixels": 0,
    "tf_preprocessing": False,
    "use_prefetcher": False,
    "normalize": True,
    "naflex": False,
    "patchify": False,
}


def _scaling(mode: Any, scaled: Pair) -> Scaling:
    if mode == "squash":
        return partial(scalings.stretched, scaled)
    if mode == "border":
        return partial(scalings.keeping_ratio, scaled, max)
    if mode != "center":
        raise refused("crop_mode", mode, "give center, squash or border")
    if scaled[0] == scaled[1]:
        return partial(scalings.with_short_side, scaled[0])
    return partial(scalings.keeping_ratio, scaled, min)


def _recipe(config: Config, like: str) -> Recipe:
    for name, neutral in _NEUTRAL.items():
        if config.get(name) not in (None, neutral):
            raise refused(name, config[name], "use timm's own transform")
    shape: Any = config.get("input_size")
    if not arguments.is_sequence(shape) or len(shape) != 3:
        raise ArgumentError(
            Argument("input_size", shape),
            fix="give (C, H, W), as timm.data.resolve_data_config does",
        )
    filter, share, mode, mean, std = (
        usual if config.get(key) is None else config[key] for key, usual in _DEFAULTS.items()
    )
    if not isinstance(filter, str) or filter not in RULES[like]:
        raise refused("interpolation", filter, f"like={like!r} has {', '.join(RULES[like])}")
    share = arguments.scale("crop_pct", share)
    channels = arguments.integer("input_size", shape[0], 1, 4)
    size = size_of("input_size", shape[1:])
    scaled = size_of("input_size / crop_pct", [math.floor(side / share) for side in size])
    fitting = Fitting(_scaling(mode, scaled), size, "torchvision", margin=0)
    recipe = Recipe(fitting, filter, like, mean, std, channels)
    recipe.check(_OPERATOR, [], None)  # A bad mean is refused now, and not at the first batch.
    if mode == "border":
        margin = tuple(min(max(round(255 * level), 0), 255) for level in np.ravel(mean).tolist())
        return recipe._replace(fitting=recipe.fitting._replace(margin=margin))
    return recipe


class TimmPreset(Preset):
    """The callable that `from_timm` returns."""

    def __init__(self, config: Config, like: str) -> None:
        super().__init__(from_timm, config, like)
        self._recipe = _recipe(config, like)

    @outside_dynamo
    def __call__(
        self,
        images: Any,
        *,
        boxes: Any = None,
        dtype: Any = "float32",
        layout: Layout | None = None,
        return_tensors: Kind | None = None,
        out: Any = None,
    ) -> Any:
        """Return the N x C x H x W batch for what `preprocess` takes, or for C x H x W images.

        `return_tensors` is "np" or "pt". By default the result is of the same kind as the images.
        """
        images = channels_last(images)
        with NamedErrors(_OPERATOR.name):
            check_kind(return_tensors)
            check = partial(self._recipe.check, _OPERATOR, dtype=dtype, layout=layout)
            batch = batched(check, images, out, boxes)
        return as_kind(return_tensors, run(batch, images, out))


def from_timm(config: Any, *, like: Like = "pillow") -> TimmPreset:
    """Return a picklable function from images to the batch that timm's evaluation transform gives.

    `config` is a model, the dict of `timm.data.resolve_data_config`, or the path of config.json.

    Settings that it lacks take timm's defaults: bicubic, a centre crop of 0.875, and ImageNet's
    statistics. The function takes what `preprocess` does, or C x H x W images, and the options
    `boxes`, `dtype`, `layout`, `return_tensors` and `out`.

    >>> prepare = vkops.vision.from_timm({"input_size": (3, 224, 224), "crop_pct": 0.95})
    >>> prepare([np.zeros((480, 640, 3), "uint8")]).shape
    (1, 3, 224, 224)
    """
    with NamedErrors(_OPERATOR.name):
        arguments.choice("like", like, Like)
        config = getattr(config, "pretrained_cfg", config)
        path = path_of(config, "config.json")
        given: Any = load(path) if path else config
        given = given["pretrained_cfg"] if isinstance(given.get("pretrained_cfg"), dict) else given
        read = "input_size", *_DEFAULTS, *_NEUTRAL
        return TimmPreset({key: copy.deepcopy(given[key]) for key in read if key in given}, like)


from_timm.__module__ = "vkops.vision"  # Pickles then hold its public name.
