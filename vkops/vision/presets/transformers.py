"""Reproduces a transformers image processor from its configuration."""

from __future__ import annotations

import copy
import math
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vkops.calls import arrays
from vkops.dtypes import Array, arange
from vkops.errors import Argument, ArgumentError, NamedErrors
from vkops.operators.common import arguments
from vkops.tensors import Tensor, tensor
from vkops.vision.assembly import ImageOperator
from vkops.vision.images import channels_last, is_listed, is_pillow
from vkops.vision.patches import Patches
from vkops.vision.presets.processors import MODEL_TYPES, PROCESSORS
from vkops.vision.presets.recipe import (
    Config,
    Kind,
    Preset,
    Recipe,
    Source,
    as_kind,
    check_kind,
    load,
    path_of,
    refused,
)
from vkops.vision.resizing import Resized, Resizing
from vkops.vision.running import batched, check_room, outside_dynamo, run
from vkops.vision.weights import RULES, Like

_OPERATOR = ImageOperator("vision.from_transformers", Resized)
_CLASS = re.compile(r"(\w+?)(?:ImageProcessor|FeatureExtractor)(Fast|Pil)?")
_FILTERS = dict(enumerate(("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")))
_COMMON = {"do_normalize": True, "do_convert_rgb": False}
# Unless a class's geometry reads one of these, this is the only value that is reproduced.
_FIXED: Config = {
    "do_resize": True,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "data_format": "channels_first",
    "pad_and_return_pixel_mask": True,
}
# These change no pixel: they are for labels or text, or only count under a switch that is refused.
_HARMLESS = {
    *("image_processor_type", "feature_extractor_type", "processor_class", "_processor_class"),
    *("do_reduce_labels", "reduce_labels", "format", "do_convert_annotations", "image_seq_length"),
    *("device", "disable_grouping", "return_tensors", "input_data_format", "_valid_processor_keys"),
    *("crop_size", "pad_size", "default_to_square", "transformers_version", "num_channels"),
    *("mask_size", "mask_pad_size"),
}


def _model_config(path: Path | None) -> Config:
    """Return the settings in the config.json beside this file, if there is one."""
    beside = path and path.with_name("config.json")
    return load(beside) if beside and beside.exists() else {}


def _class_name(config: Config, model: Config) -> Any:
    """Return the name of the processor's class, from its own settings or else the model's type."""
    if name := config.get("image_processor_type") or config.get("feature_extractor_type"):
        return name
    kind = model.get("model_type")
    if str(kind) not in MODEL_TYPES:
        raise ArgumentError(
            Argument("config"),
            " names no class",
            fix="add its image_processor_type, such as 'ViTImageProcessor', or keep the model's"
            " config.json beside the file",
        )
    return f"{MODEL_TYPES[str(kind)]}ImageProcessor"


def _file(source: Source) -> Path | None:
    """Return the file that holds the image processor's settings, or None for a dict.

    A whole processor is saved with its image processor inside, and transformers prefers that file.
    """
    path = path_of(source, "preprocessor_config.json")
    whole = path_of(source, "processor_config.json")
    return whole if whole and whole.exists() and "image_processor" in load(whole) else path


def _without_nulls(config: Config) -> Config:
    """Return the settings without nulls.

    To transformers a null switch is off, whatever its default.
    """
    off = {key: False for key in config if str(key).startswith(("do_", "default_to_"))}
    return off | {key: value for key, value in config.items() if value is not None}


def _check_settings(given: Config, known: Config) -> None:
    """Refuse any setting that would change pixels and that the class's geometry does not read."""
    for name in sorted(given.keys() - known.keys() - _HARMLESS):
        value, fixed = given[name], _FIXED.get(name, False)
        are_floats = isinstance(value, float) and isinstance(fixed, float)
        if not (math.isclose(value, fixed, rel_tol=1e-7) if are_floats else value == fixed):
            raise refused(
                name, value, "use the processor itself, or drop it if it changes no pixel"
            )


def _filter(resample: Any, like: str) -> str:
    """Return the name of the filter that Pillow numbers `resample`.

    With torchvision, 0 is nearest-exact, which `like="torch"` lacks.
    """
    known = {n: x for n, x in _FILTERS.items() if x in RULES[like] and (n, like) != (0, "torch")}
    if (number := arguments.integer("resample", resample, 0)) not in known:
        listed = ", ".join(f"{n} ({name})" for n, name in known.items())
        raise refused("resample", resample, f"like={like!r} has {listed}")
    return known[number]


def _statistics(settings: Config) -> tuple[Any, Any, int | None]:
    """Return the means, the deviations, and the model's channels if anything says how many."""
    mean: Any = settings["image_mean"] if settings["do_normalize"] else None
    std: Any = settings["image_std"] if settings["do_normalize"] else None
    if "num_channels" in settings:
        channels = arguments.integer("num_channels", settings["num_channels"], 1, 4)
        # Files for such a model often keep a class's three equal numbers.
        mean, std = (
            x[0] if arguments.is_sequence(x) and len({*x}) == 1 else x for x in (mean, std)
        )
        return mean, std, channels
    if settings["do_convert_rgb"]:
        return mean, std, 3
    return mean, std, len(mean) if arguments.is_sequence(mean) else None


def _on_white(image: Any) -> Any:
    """Return transparent Pillow images laid on white, as `do_convert_rgb` does. Others are kept."""
    if is_listed(image):
        return [_on_white(x) if is_pillow(x) else x for x in image]
    if not is_pillow(image) or not image.has_transparency_data or image.mode.startswith("I"):
        return image
    module = sys.modules["PIL.Image"]
    return module.alpha_composite(module.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _beside(pixels: Any, array: Array) -> Any:
    """Return `array` as the same kind of array that `pixels` is."""
    if isinstance(pixels, Tensor):
        return tensor(array, layout="planar", device=pixels.device)
    return as_kind("pt" if arrays.is_torch(pixels) else None, array)


def _pixel_mask(batch: Resizing) -> dict[str, Array]:
    *_, height, width = batch.settings.shape
    rows = arange(height) < batch.crops.resized[:, :1]
    columns = arange(width) < batch.crops.resized[:, 1:]
    return {"pixel_mask": (rows[:, :, None] & columns[:, None, :]).astype(np.int64)}


def _sizes(batch: Resizing) -> dict[str, Array]:
    return {
        "original_sizes": batch.crops.sizes.copy(),
        "reshaped_input_sizes": batch.crops.resized.copy(),
    }


def _in_rows(patches: Patches, batch: Resizing, pixels: Any) -> tuple[Any, dict[str, Array]]:
    """Return the pixels with a row for each patch, and the inputs that locate each image there."""
    grids, length = patches.grids(batch), math.prod(pixels.shape[1:])
    if patches.interleaves:
        permute = pixels.transpose if isinstance(pixels, np.ndarray) else pixels.permute
        pixels = permute(0, 2, 3, 1)
    if not patches.padded_to:
        return pixels.reshape(len(pixels), length), {"image_grid_thw": np.insert(grids, 0, 1, 1)}
    mask = (arange(patches.padded_to) < grids.prod(1)[:, None]).astype(np.int32)
    others = {"pixel_attention_mask": mask, "spatial_shapes": grids}
    return pixels.reshape(len(grids), patches.padded_to, length), others


class Inputs(dict[str, Any]):
    """A model's inputs by name. As in transformers' `BatchFeature`, each is an attribute too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name}; the inputs are {', '.join(self)}")
        return self[name]

    def to(self, *args: Any, **kwargs: Any) -> Inputs:
        """Return torch tensors, moved as by `Tensor.to`. Only floats change their type."""
        tensors = {name: as_kind("pt", value) for name, value in self.items()}
        device = tensors["pixel_values"][:0].to(*args, **kwargs).device
        return Inputs(
            {
                name: x.to(*args, **kwargs) if x.is_floating_point() else x.to(device)
                for name, x in tensors.items()
            }
        )


Inputs.__module__ = "vkops.vision"  # Pickles then hold its public name.


class TransformersPreset(Preset):
    """The callable that `from_transformers` returns."""

    def __init__(self, config: Config, like: str) -> None:
        super().__init__(from_transformers, config, like)
        match = _CLASS.fullmatch(str(name := config["image_processor_type"]))
        if not match or match[1] not in PROCESSORS:
            raise refused("image_processor_type", name, f"the classes are {', '.join(PROCESSORS)}")
        like = "pillow" if (match[2], like) == ("Pil", "torch") else like
        known = _COMMON | (processor := PROCESSORS[match[1]]).defaults
        given = _without_nulls(config)
        _check_settings(given, known)
        settings = known | given
        filter = _filter(settings["resample"], like)
        # Both backends round a crop's odd margin down, and differ over an odd padding.
        fitting, self._patches = processor.geometry(
            settings, "trunc" if like == "torch" else "ceil"
        )
        self._recipe = Recipe(fitting, filter, like, *_statistics(settings))
        self._pads, self._whitens = settings.get("do_pad"), settings["do_convert_rgb"]
        self._gives_sizes = match[1] == "Sam"
        self._recipe.check(_OPERATOR, [], None)

    @outside_dynamo
    def __call__(
        self, images: Any, *, dtype: Any = "float32", return_tensors: Kind | None = None
    ) -> Inputs:
        """Return the model's inputs for what `preprocess` takes, or for C x H x W images.

        `return_tensors` is "np" or "pt". By default the results are of the same kind as the images.
        """
        images = channels_last(_on_white(images) if self._whitens else images)
        with NamedErrors(_OPERATOR.name):
            check_kind(return_tensors)
            batch, patches = batched(partial(self._checked, dtype=dtype), images), self._patches
        if patches:
            check_room(batch, batch.settings.shape[0])
        pixels = run(patches.cut(batch) if patches else batch, images, None)
        others = _sizes(batch) if self._gives_sizes else _pixel_mask(batch) if self._pads else {}
        if patches:
            pixels, others = _in_rows(patches, batch, pixels)
        found = {"pixel_values": pixels} | {key: _beside(pixels, x) for key, x in others.items()}
        return Inputs({key: as_kind(return_tensors, value) for key, value in found.items()})

    def _checked(self, *images: Any, **options: Any) -> Resizing:
        batch = self._recipe.check(_OPERATOR, *images, **options)
        if self._patches:
            return self._patches.sized(batch)
        sizes, size = batch.crops.resized, batch.settings.shape[2:]
        if self._pads:
            faults, fix = sizes > size, "raise pad_size"
        elif self._recipe.fitting.size:  # A crop gives them all one size.
            return batch
        else:
            faults, fix = sizes != size, "give images of one shape, or one at a time"
        for n in np.flatnonzero(faults.any(1))[:1]:
            raise ArgumentError(
                Argument(f"images[{n}]"),
                f" is resized to {tuple(sizes[n].tolist())} in a batch of {size}",
                fix=fix,
            )
        return batch


def _settings_of(source: Any) -> Source:
    """Return the settings of a processor or an image processor. Any other source is returned."""
    processor = getattr(source, "image_processor", source)
    if not hasattr(processor, "to_dict") or not _CLASS.fullmatch(type(processor).__name__):
        return source
    # Its own dict does not say whether it resizes with Pillow.
    return processor.to_dict() | {"image_processor_type": type(processor).__name__}


def from_transformers(config: Any, *, like: Like = "torch") -> TransformersPreset:
    """Return a picklable function from images to what a transformers image processor gives.

    `config` is a processor, its `to_dict()`, or the path of its preprocessor_config.json. The
    default classes resize as `like="torch"` does, and those whose names end in Pil as "pillow".

    The function takes what `preprocess` does, or C x H x W images, and the options `dtype` and
    `return_tensors`. It returns `Inputs`.

    >>> prepare = vkops.vision.from_transformers({"image_processor_type": "Qwen2VLImageProcessor"})
    >>> {key: x.shape for key, x in prepare(np.zeros((60, 90, 3), "uint8")).items()}
    {'pixel_values': (24, 1176), 'image_grid_thw': (1, 3)}
    """
    with NamedErrors(_OPERATOR.name):
        arguments.choice("like", like, Like)
        path = _file(config := _settings_of(config))
        given: Any = load(path) if path else config
        if isinstance(given.get("image_processor"), dict):
            given = given["image_processor"]
        model = _model_config(path)
        settings = {"num_channels": model["num_channels"]} if "num_channels" in model else {}
        settings |= copy.deepcopy(dict(given)) | {"image_processor_type": _class_name(given, model)}
        return TransformersPreset(settings, like)


from_transformers.__module__ = "vkops.vision"  # Pickles then hold its public name.
