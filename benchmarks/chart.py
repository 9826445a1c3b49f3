"""Draws the `core` workloads' times as bars."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_COLOURS = {
    "vkops": "#c8322b",
    "ncnn": "#33658a",
    "torchvulkan": "#86bbd8",
    "torch-cuda": "#5b8c2a",
    "torch-cpu": "#777777",
    "torch-cpu-nhwc": "#c4c4c4",
}


def draw(results: dict[str, Any], path: Path) -> None:
    devices = results["devices"]
    figure = Figure(figsize=(5 * len(devices), 4.8), layout="constrained")
    panels = figure.subplots(1, len(devices), sharex=True, sharey=True, squeeze=False)[0]
    bars = {}
    for panel, (title, device) in zip(panels, devices.items(), strict=True):
        rows = [row for row in device["vulkan"]["workloads"] if row["set"] == "core"]
        names = [name for name in _COLOURS if name in rows[0]["array_ms"]]
        height = 0.85 / len(names)
        for place, name in enumerate(names):
            times = [row["array_ms"].get(name, np.nan) for row in rows]
            centres = np.arange(len(rows)) + (place - (len(names) - 1) / 2) * height
            bars[name] = panel.barh(centres, times, height, color=_COLOURS[name])
        panel.set_yticks(range(len(rows)), [row["id"] for row in rows])
        panel.set(
            title=title, xscale="log", xlabel="ms, array to array (log scale; shorter is faster)"
        )
        panel.xaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    order = [name for name in _COLOURS if name in bars]
    figure.legend(
        [bars[name] for name in order],
        order,
        loc="outside upper center",
        ncols=len(order),
        frameon=False,
    )
    figure.savefig(path, dpi=90)
