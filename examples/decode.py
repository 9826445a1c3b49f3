"""Three ends of a model's job, each one compiled function on torch tensors, and each checked."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

import vkops


@vkops.compile
def coloured(logits: Any, palette: Any, size: tuple[int, int]) -> Any:
    """N x classes x h x w to N x H x W x 3 bytes. The full-size scores are never stored."""
    labels = vkops.argmax(vkops.interpolate(logits, size, mode="bilinear"), 1)
    return palette[labels.astype("int32")]


@vkops.compile
def best_peaks(logits: Any, count: int = 100) -> tuple[Any, Any]:
    """Each image's best scores, and their places in its classes x H x W. Only these come back."""
    heat = vkops.sigmoid(logits)
    peaks = vkops.where(vkops.max_pool2d(heat, 3, 1, 1) == heat, heat, 0)
    return vkops.topk(peaks.reshape(len(peaks), -1), count)


@vkops.compile
def instance_masks(logits: Any, boxes: Any, ys: Any, xs: Any) -> Any:
    """K x h x w to K x H x W, inside K boxes. `ys` is H x 1 and `xs` is 1 x W.

    Two tiny dispatches find each box's rows and columns, and one does all the pixels.
    """
    x1, y1, x2, y2 = (boxes[:, side, None, None] for side in range(4))
    rows, columns = (ys >= y1) & (ys < y2), (xs >= x1) & (xs < x2)
    scores = vkops.interpolate(logits[:, None], (len(ys), xs.shape[1]), mode="bilinear")
    return (scores[:, 0] > 0) & rows & columns


def check(name: str, found: torch.Tensor, wanted: torch.Tensor) -> None:
    """The last bit of a sum can decide a tie."""
    assert (found != wanted).float().mean() < 1e-5
    print(f"{name}: {found.dtype} of {tuple(found.shape)}, as in PyTorch")


if __name__ == "__main__":
    torch.manual_seed(0)
    size = 360, 640

    logits, palette = torch.randn(1, 21, 45, 80), torch.randint(256, (21, 3), dtype=torch.uint8)
    labels = F.interpolate(logits, size, mode="bilinear").argmax(1)
    check("Coloured labels", coloured(logits, palette, size), palette[labels])

    logits = torch.randn(1, 80, 128, 128) - 4
    heat = logits.sigmoid()
    wanted = torch.where(F.max_pool2d(heat, 3, 1, 1) == heat, heat, 0).flatten(1).topk(100)
    scores, places = best_peaks(logits)
    torch.testing.assert_close(scores, wanted.values)
    check("Peaks", places, wanted.indices)

    logits, corners = torch.randn(10, 90, 160), torch.rand(10, 2) * 300
    boxes = torch.cat([corners, corners + torch.rand(10, 2) * 300], 1)
    ys, xs = torch.arange(size[0])[:, None].float(), torch.arange(size[1])[None].float()
    masks = F.interpolate(logits[None], size, mode="bilinear")[0] > 0
    for mask, (x1, y1, x2, y2) in zip(masks, boxes, strict=True):
        mask &= (xs >= x1) & (xs < x2) & (ys >= y1) & (ys < y2)
    check("Instance masks", instance_masks(logits, boxes, ys, xs), masks)
