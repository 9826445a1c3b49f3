"""transformers' image processors: each class's defaults, and the geometry of its settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from vkops.operators.common import arguments as check
from vkops.vision import scalings
from vkops.vision.geometry import BLANK, LONGEST_SIDE, Fitting, size_of
from vkops.vision.patches import Patches
from vkops.vision.presets.recipe import IMAGENET, Config, refused
from vkops.vision.scalings import Pair, Scaling

Geometry = tuple[Fitting, Patches | None]
_HALVES = (0.5,) * 3, (0.5,) * 3
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_BILINEAR, _BICUBIC = 2, 3  # These are Pillow's numbers for its filters.
_WARPS_FROM = 384  # From this size up, ConvNeXt stretches an image and does not crop it.
_LARGEST_PATCH = 1 << 10


def _sides(config: Config, name: str = "size") -> dict[str, int]:
    """Return a size setting as a dict of sides. Older files have a number or a pair for it."""
    given = config.get(name)
    if not isinstance(given, Mapping):
        if check.is_sequence(given) or name != "size" or config["default_to_square"]:
            given = dict(zip(("height", "width"), size_of(name, given), strict=True))
        else:
            given = {"shortest_edge": given, "longest_edge": config.get("max_size")}
    sides = {key: side for key, side in given.items() if side is not None}
    return {key: check.integer(name, side, 1, LONGEST_SIDE) for key, side in sides.items()}


def _rectangle(config: Config, name: str) -> Pair:
    if (sides := _sides(config, name)).keys() != {"height", "width"}:
        raise refused(name, config[name], "give a height and a width")
    return sides["height"], sides["width"]


def _scaling(config: Config) -> Scaling:
    match _sides(config) if config["do_resize"] else None:
        case None:
            return scalings.unchanged
        case {"shortest_edge": shortest, "longest_edge": longest}:
            return partial(scalings.between_edges, shortest, longest)
        case {"shortest_edge": shortest}:
            return partial(scalings.with_short_side, shortest)
        case {"max_height": height, "max_width": width}:
            return partial(scalings.within, (height, width))
    return partial(scalings.stretched, _rectangle(config, "size"))


def _cropped(config: Config, alignment: str) -> Geometry:
    size = _rectangle(config, "crop_size") if config.get("do_center_crop") else None
    return Fitting(_scaling(config), size, alignment), None


def _convnext(config: Config, alignment: str) -> Geometry:
    if not config["do_resize"]:
        return Fitting(scalings.unchanged), None
    if not (side := _sides(config).get("shortest_edge")):
        raise refused("size", config["size"], "give a shortest_edge")
    if side >= _WARPS_FROM:
        return Fitting(partial(scalings.stretched, (side, side))), None
    share = check.scale("crop_pct", config["crop_pct"])
    short_side = check.integer("size / crop_pct", int(side / share), 1, LONGEST_SIDE)
    return Fitting(partial(scalings.with_short_side, short_side), (side, side), alignment), None


def _detr(config: Config, alignment: str) -> Geometry:
    size = _rectangle(config, "pad_size") if config["do_pad"] and config["pad_size"] else None
    return Fitting(_scaling(config | {"default_to_square": False}), size, margin=BLANK), None


def _sam(config: Config, alignment: str) -> Geometry:
    if not (side := _sides(config).get("longest_edge")):
        raise refused("size", config["size"], "give a longest_edge")
    size = _rectangle(config, "pad_size") if config["do_pad"] else None
    return Fitting(partial(scalings.with_long_side, side), size, margin=BLANK), None


def _dpt(config: Config, alignment: str) -> Geometry:
    unit = check.integer("ensure_multiple_of", config["ensure_multiple_of"], 1, LONGEST_SIDE)
    size, keeps_ratio = _rectangle(config, "size"), bool(config["keep_aspect_ratio"])
    return Fitting(partial(scalings.in_multiples, size, unit, keeps_ratio)), None


def _siglip2(config: Config, alignment: str) -> Geometry:
    side = check.integer("patch_size", config["patch_size"], 1, _LARGEST_PATCH)
    most = check.integer("max_num_patches", config["max_num_patches"], 1, LONGEST_SIDE)
    fitting = Fitting(partial(scalings.in_patches, side, most), margin=BLANK)
    return fitting, Patches(side, padded_to=most, interleaves=True)


def _qwen2_vl(config: Config, alignment: str) -> Geometry:
    names = "patch_size", "merge_size", "temporal_patch_size"
    side, merge, repeats = (check.integer(name, config[name], 1, _LARGEST_PATCH) for name in names)
    size = config["size"] if isinstance(config["size"], Mapping) else {}
    least, most = (
        check.integer(name, config[name] or size.get(edge) or size.get(name), 1)
        for name, edge in (("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge"))
    )
    fitting = Fitting(partial(scalings.between_areas, side * merge, least, most))
    return fitting, Patches(side, merge, repeats)


class Processor(NamedTuple):
    """One class of image processor, with its defaults."""

    # It takes the settings, and the alignment of a centre crop.
    geometry: Callable[[Config, str], Geometry]
    resample: int
    statistics: tuple[Any, Any]
    settings: Config  # These are all the settings that its geometry reads, with their defaults.
    model_types: str  # transformers gives these model types this class, when a file names none.

    @property
    def defaults(self) -> Config:
        mean, std = self.statistics
        return {"resample": self.resample, "image_mean": mean, "image_std": std} | self.settings


def _square(side: int) -> Config:
    return {"do_resize": True, "size": {"height": side, "width": side}, "default_to_square": True}


def _short_side(side: int) -> Config:
    return {"do_resize": True, "size": {"shortest_edge": side}, "default_to_square": False}


_CROPS = {"do_center_crop": True, "crop_size": 224}
_MAY_CROP = {"do_center_crop": False, "crop_size": None}
_RGB = {"do_convert_rgb": True}
_SIGLIP = _square(224) | {"default_to_square": False}
_DETR = {
    "do_resize": True,
    "size": {"shortest_edge": 800, "longest_edge": 1333},
    "max_size": 1333,
    "do_pad": True,
    "pad_size": None,
}
_QWEN2_VL = {
    "size": {"shortest_edge": 56 * 56, "longest_edge": 28 * 28 * 1280},
    "min_pixels": None,
    "max_pixels": None,
    "patch_size": 14,
    "merge_size": 2,
    "temporal_patch_size": 2,
}
_SAM = {
    "size": {"longest_edge": 1024},
    "default_to_square": False,
    "do_pad": True,
    "pad_size": 1024,
}
_DPT = {"size": 384, "default_to_square": True, "ensure_multiple_of": 1, "keep_aspect_ratio": False}
_RT_DETR = {"size": {"height": 640, "width": 640}, "do_normalize": False, "do_pad": False}
PROCESSORS = {
    "ViT": Processor(
        _cropped,
        _BILINEAR,
        _HALVES,
        _square(224) | _MAY_CROP,
        "vit clipseg dinat ijepa mgp-str swiftformer swin swinv2 trocr vit_mae vit_msn",
    ),
    "DeiT": Processor(_cropped, _BICUBIC, _HALVES, _square(256) | _CROPS, "deit"),
    "CLIP": Processor(
        _cropped,
        _BICUBIC,
        _CLIP,
        _short_side(224) | _CROPS | _RGB,
        "clip aimv2 aimv2_vision_model altclip florence2 git groupvit kosmos-2 metaclip_2 mlcd"
        " vipllava xclip",
    ),
    "Bit": Processor(
        _cropped,
        _BICUBIC,
        _CLIP,
        _short_side(224) | _CROPS | _RGB,
        "bit dinov2 focalnet hiera pixio",
    ),
    "ConvNext": Processor(
        _convnext,
        _BICUBIC,
        _HALVES,
        _short_side(384) | {"crop_pct": 0.875},
        "convnext convnextv2 cvt regnet resnet",
    ),
    "Siglip": Processor(
        _cropped, _BICUBIC, _HALVES, _SIGLIP | _MAY_CROP | _RGB, "siglip colpali gemma3n paligemma"
    ),
    "Segformer": Processor(_cropped, _BILINEAR, IMAGENET, _square(512), "segformer upernet"),
    "Detr": Processor(_detr, _BILINEAR, IMAGENET, _DETR, "detr omdet-turbo table-transformer"),
    "RTDetr": Processor(
        _detr, _BILINEAR, IMAGENET, _DETR | _RT_DETR | {"max_size": None}, "rt_detr deimv2"
    ),
    "Sam": Processor(_sam, _BILINEAR, IMAGENET, _SAM | _RGB, "sam sam_hq"),
    "DPT": Processor(_dpt, _BICUBIC, _HALVES, _DPT, "dpt depth_anything"),
    "Siglip2": Processor(
        _siglip2, _BILINEAR, _HALVES, {"patch_size": 16, "max_num_patches": 256}, "siglip2"
    ),
    "Qwen2VL": Processor(
        _qwen2_vl,
        _BICUBIC,
        _CLIP,
        _QWEN2_VL | _RGB,
        "qwen2_vl colqwen2 cosmos3_omni dots3_note exaone4_5 hyperclovax_vision_v2 lfm3_vl"
        " llava_onevision1_5 qwen2_5_omni qwen2_5_vl qwen3_5 qwen3_5_moe qwen3_omni_moe qwen3_vl"
        " qwen4 qwen4_exp qwen4_moe",
    ),
}
MODEL_TYPES = {kind: name for name, x in PROCESSORS.items() for kind in x.model_types.split()}
