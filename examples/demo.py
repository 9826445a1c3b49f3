"""Pools a photograph and enlarges it again, checks the results, and writes them side by side."""

from __future__ import annotations

import argparse
import sys

import numpy as np
import photograph
from PIL import Image, ImageDraw

import vkops
from vkops.dtypes import Array

_CAPTION_HEIGHT, _PANEL_HEIGHT = 26, 300


def checked(operator: str, x: Array, *arguments: object, **named: object) -> Array:
    result: Array = getattr(vkops, operator)(x, *arguments, **named)
    expected = getattr(vkops.reference, operator)(x, *arguments, **named)
    if not np.allclose(result, expected, rtol=1e-5, atol=1e-5):
        sys.exit(f"{operator} differs from the reference; run `vkops check` and report it")
    print(f"{operator:19} {x.shape} -> {result.shape}, equal to the reference")
    return result


def side_by_side(panels: dict[str, Array]) -> Image.Image:
    height, width = next(iter(panels.values())).shape[2:]
    size = max(width * _PANEL_HEIGHT // height, 1), _PANEL_HEIGHT
    sheet = Image.new("RGB", (size[0] * len(panels), _PANEL_HEIGHT + _CAPTION_HEIGHT), "white")
    for position, (caption, x) in enumerate(panels.items()):
        pixels = np.rint(vkops.interpolate(x, size[::-1], mode="area") * 255).astype(np.uint8)
        sheet.paste(
            Image.fromarray(pixels[0].transpose(1, 2, 0)), (position * size[0], _CAPTION_HEIGHT)
        )
        ImageDraw.Draw(sheet).text((position * size[0] + 4, 5), caption, "black", font_size=14)
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?")
    parser.add_argument("-o", "--output", default="demo.png")
    options = parser.parse_args()
    x = photograph.load(options.image).astype(np.float32) / 255
    device = vkops.current_device()
    print(f"Running on {device.name} ({device.info.kind}), with the {device.runtime} runtime")

    window = max(min(x.shape[2:]) // 40, 1)
    panels = {"photograph": x}
    for operator in ("avg_pool2d", "max_pool2d"):
        pooled = checked(operator, x, window, ceil_mode=True)
        panels[f"{operator}, upsample_nearest2d"] = checked(
            "upsample_nearest2d", pooled, scale_factors=window
        )
    side_by_side(panels).save(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (vkops.Error, OSError) as error:
        sys.exit(str(error))
