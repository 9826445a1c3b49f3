"""What timm, transformers, Ultralytics and PyAV give. `python -m tests.models.cases` records it."""

import json
from importlib import metadata

import av
import cv2
import numpy as np
import timm
import torch
import transformers
from PIL import Image
from ultralytics.data.augment import LetterBox

from tests.vision import models
from tests.vision.models import checksum

SMALL = {"height": 45, "width": 62}
TIMM = [
    {"input_size": (3, 224, 224), "crop_pct": 0.95},
    {"input_size": (3, 64, 48), "interpolation": "bilinear"},
    {"input_size": (3, 63, 63), "crop_pct": 1.15, "interpolation": "lanczos"},
    {"input_size": (3, 40, 72), "crop_mode": "squash", "crop_pct": 0.9},
    {"input_size": (3, 65, 65), "crop_mode": "border", "crop_pct": 1.0},
    {"input_size": (3, 50, 70), "crop_mode": "border", "mean": (0.5, 0.1, 0.9)},
]
TRANSFORMERS = [
    ("ViT", {}),
    ("ViT", {"size": SMALL, "resample": 1, "do_normalize": False}),
    ("DeiT", {}),
    ("DeiT", {"size": SMALL, "crop_size": 52}),
    ("CLIP", {}),
    ("CLIP", {"do_resize": False, "crop_size": 100}),
    ("Bit", {"size": {"shortest_edge": 256}}),
    ("Bit", {"size": {"max_height": 80, "max_width": 101}, "crop_size": 64}),
    ("ConvNext", {}),
    ("ConvNext", {"size": 224}),
    ("Siglip", {}),
    ("Segformer", {"size": 128}),
    ("Detr", {"size": 100, "max_size": 167}),
    (
        "Detr",
        {"size": {"max_height": 90, "max_width": 90}, "pad_size": {"height": 96, "width": 99}},
    ),
    ("RTDetr", {}),
    ("RTDetr", {"size": {"max_height": 90, "max_width": 90}, "do_pad": True, "do_normalize": True}),
    ("Sam", {"size": {"longest_edge": 90}, "pad_size": {"height": 96, "width": 99}}),
    ("DPT", {}),
    ("DPT", {"size": SMALL, "ensure_multiple_of": 14}),
    ("Siglip2", {}),
    ("Siglip2", {"patch_size": 14, "max_num_patches": 30}),
    ("Qwen2VL", {}),
    ("Qwen2VL", {"min_pixels": 20_000, "max_pixels": 40_000, "patch_size": 16, "merge_size": 3}),
]


def timm_config(given):
    return timm.data.resolve_data_config(given)


def timms(config, images):
    transform = timm.data.create_transform(**config)
    return torch.stack([transform(Image.fromarray(image)) for image in images])


def processor(name, settings, like):
    suffix = "Pil" if like == "pillow" else ""
    return getattr(transformers, f"{name}ImageProcessor{suffix}")(**settings)


def letterboxed(image):
    return LetterBox(640, auto=True, stride=32)(image=image).transpose(2, 0, 1)[None]


def video_frame(kind, shape=(46, 70)):
    rng, frame = np.random.default_rng(0), av.VideoFrame(*shape[::-1], kind)
    for plane in frame.planes:
        plane.update(rng.integers(0, 256, plane.buffer_size, "uint8"))
    return frame


def _checksums(made, images):
    statistics = (made.image_mean, made.image_std) if made.do_normalize else ((0,) * 3, (1,) * 3)
    results = made(images, return_tensors="np")
    return {key: checksum(x, *statistics) for key, x in results.items()}


def record():
    found = {
        "versions": {x: metadata.version(x) for x in ("timm", "transformers", "ultralytics", "av")},
        "timm": [],
        "transformers": [],
        "ultralytics": [checksum(letterboxed(x)) for x in models.photos(models.LETTERBOXED)],
    }
    for config in map(timm_config, TIMM):
        result = checksum(timms(config, models.photos()), config["mean"], config["std"])
        found["timm"].append({"config": config, "result": result})
    for name, settings in TRANSFORMERS:
        made = {like: processor(name, settings, like) for like in ("torch", "pillow")}
        images = models.pictures() if made["torch"].do_convert_rgb else models.photos()
        results = {like: _checksums(x, images) for like, x in made.items()}
        found["transformers"].append({"config": made["torch"].to_dict(), **results})
    frame = video_frame("yuv420p")
    planes = frame.to_ndarray()
    found["av"] = {
        "pitches": [plane.line_size for plane in frame.planes],
        "sizes": [plane.buffer_size for plane in frame.planes],
        "result": checksum(cv2.cvtColor(planes, cv2.COLOR_YUV2RGB_I420)),
    }
    return json.loads(json.dumps(found))


def _as_text(records):
    """A line for each case."""

    def part(value):
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"

    return "{\n" + ",\n".join(f' "{key}": {part(x)}' for key, x in records.items()) + "\n}\n"


if __name__ == "__main__":
    models.RECORDS.write_text(_as_text(record()))
