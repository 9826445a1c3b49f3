"""Makes a photograph a model's input, and pools it. Checks the results, and draws them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

import numpy as np
import photograph
from PIL import Image, ImageDraw

import vkops
from vkops.dtypes import Array

_CAPTION_HEIGHT, _PANEL_HEIGHT = 26, 300


def schedules(function: Callable[..., object], *arguments: object, **named: object) -> str:
    lines = vkops.explain(function, *arguments, **named).splitlines()
    return ", ".join(line.partition("# ")[2].partition(",")[0] for line in lines if "# " in line)


def checked(operator: str, x: Array, *arguments: object, **named: object) -> Array:
    result: Array = getattr(vkops, operator)(x, *arguments, **named)
    expected = getattr(vkops.reference, operator)(x, *arguments, **named)
    if not np.allclose(result, expected, rtol=1e-5, atol=1e-5):
        sys.exit(f"{operator} differs from the reference; run `vkops check` and report it")
    by = schedules(getattr(vkops, operator), x, *arguments, **named)
    print(f"{operator:19} {x.shape} -> {result.shape}, equal to the reference ({by})")
    return result


def model_input(photo: Array) -> Array:
    """Checks ImageNet's steps, and returns their result as a picture."""
    batch = vkops.vision.preprocess([photo], 224, **photograph.IMAGENET)
    if not np.array_equal(batch[0], photograph.with_pillow(Image.fromarray(photo))):
        sys.exit("vision.preprocess differs from Pillow; run `vkops check` and report it")
    by = schedules(vkops.vision.preprocess, photo, 224, **photograph.IMAGENET)
    print(f"{'vision.preprocess':19} {photo.shape} -> {batch.shape}, equal to Pillow's ({by})")
    return (batch - batch.min()) / max(np.ptp(batch), 1)


def side_by_side(panels: dict[str, Array]) -> Image.Image:
    widths = [max(x.shape[3] * _PANEL_HEIGHT // x.shape[2], 1) for x in panels.values()]
    sheet, left = Image.new("RGB", (sum(widths), _PANEL_HEIGHT + _CAPTION_HEIGHT), "white"), 0
    for (caption, x), width in zip(panels.items(), widths, strict=True):
        shown = vkops.interpolate(x, (_PANEL_HEIGHT, width), mode="area")[0].transpose(1, 2, 0)
        sheet.paste(Image.fromarray(np.rint(shown * 255).astype(np.uint8)), (left, _CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((left + 4, 5), caption, "black", font_size=14)
        left += width
    return sheet


def panels_of(pixels: Array) -> dict[str, Array]:
    x = pixels.astype(np.float32) / 255
    window = max(min(x.shape[2:]) // 40, 1)
    panels = {"photograph": x, "vision.preprocess": model_input(pixels[0].transpose(1, 2, 0))}
    for operator in ("avg_pool2d", "max_pool2d"):
        pooled = checked(operator, x, window, ceil_mode=True)
        panels[f"{operator}, upsample_nearest2d"] = checked(
            "upsample_nearest2d", pooled, scale_factors=window
        )
    return panels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?")
    parser.add_argument("-o", "--output", default="demo.png")
    options = parser.parse_args()
    pixels, device = photograph.load(options.image), vkops.current_device()
    print(f"Running on {device.name} ({device.info.kind}), with the {device.runtime} runtime")
    panels = panels_of(pixels)
    if device.info.kind == "software":
        print("Again, with a discrete GPU's kernels and transfers")
        with vkops.Device(device.info.index, runtime=device.runtime, limits={"kind": "discrete"}):
            panels_of(pixels)
    side_by_side(panels).save(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (vkops.Error, OSError) as error:
        sys.exit(str(error))
