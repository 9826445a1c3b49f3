"""Runs a pretrained ResNet-18 on a photograph, before and after moving its pooling onto vkops.

The weights are `timm/resnet18.a1_in1k` (Ross Wightman, Apache-2.0), from the Hugging Face Hub.
Needs torch, huggingface_hub, safetensors and Pillow.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable

import photograph
import torch
import torch.nn.functional as F
from torch import nn

import vkops


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = (
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.conv2, self.bn2 = (
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        residual = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(residual + self.downsample(x))


def resnet18() -> nn.Module:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, width in enumerate((64, 128, 256, 512), 1):
        layers[f"layer{stage}"] = nn.Sequential(
            Block(max(width // 2, 64), width), Block(width, width)
        )
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers)


def classify(
    model: nn.Module, photo: torch.Tensor, resize: Callable[..., torch.Tensor]
) -> list[torch.Tensor]:
    """The logits, and the best one's gradient by the photograph."""
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    small = resize(photo, (224, 224), mode="bicubic", antialias=True)
    logits = model((small - mean) / deviation)[0]
    return [logits, *torch.autograd.grad(logits.max(), photo)]


def pretrained() -> nn.Module:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = resnet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model


if __name__ == "__main__":
    model = pretrained()
    photo = torch.tensor(
        photograph.load(*sys.argv[1:2]) / 255, dtype=torch.float32, requires_grad=True
    )

    before = classify(model, photo, F.interpolate)
    print(vkops.torch.convert(model))
    after = classify(model, photo, vkops.interpolate)

    print(
        "ImageNet classes:",
        before[0].topk(3).indices.tolist(),
        "and",
        after[0].topk(3).indices.tolist(),
    )
    # A last bit can flip a ReLU or a maximum, which moves the gradient of a few pixels.
    for name, theirs, ours, limit in zip(
        ("Logits", "Gradients"), before, after, (1e-5, 1e-2), strict=True
    ):
        difference = ((ours - theirs).norm() / theirs.norm()).item()
        print(f"{name} differ by {difference:.1e} of their norm")
        assert difference < limit
