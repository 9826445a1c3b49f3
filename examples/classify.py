"""Labels a folder of photographs with ResNet-18, through vkops and through Pillow.

python examples/classify.py [FOLDER]. The weights and what they need are as in resnet.py.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import photograph
import resnet
import torch
from PIL import Image, ImageOps

from vkops import vision

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else photograph.samples()
    paths = sorted(p for p in folder.iterdir() if p.suffix.lower() in Image.registered_extensions())
    photos = [ImageOps.exif_transpose(Image.open(path)) for path in paths]

    ours = vision.preprocess(photos, 224, **photograph.IMAGENET)
    theirs = np.stack([photograph.with_pillow(photo) for photo in photos])
    print(f"The tensors of shape {ours.shape} differ by {np.abs(ours - theirs).max()}")

    model = resnet.pretrained()
    with torch.no_grad():
        labels = [model(torch.from_numpy(batch)).argmax(1).tolist() for batch in (ours, theirs)]
    for path, label, other in zip(paths, *labels, strict=True):
        print(f"{path.name}: ImageNet class {label} with vkops, and {other} with Pillow")
    assert np.array_equal(ours, theirs)
    assert labels[0] == labels[1]
