"""Each kind of image is treated as its own library treats it."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import vkops
from vkops import vision

pytestmark = pytest.mark.usefixtures("quick_device")


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "YCbCr"])
@pytest.mark.parametrize("filter", ["nearest", "bicubic"])
def test_resize_of_a_pillow_image_is_its_own(rng, mode, filter):
    pixels = rng.integers(0, 256, (23, 31, 4), "uint8")
    pixels[:8, :, 3], pixels[8:12, :, 3] = 0, 255
    image = Image.fromarray(pixels).convert(mode)
    for size in (9, 40), (23, 31):
        wanted = np.asarray(image.resize(size[::-1], Image.Resampling[filter.upper()]))
        for namespace in vision, vkops.reference.vision:
            found = namespace.resize(image, size, filter=filter)
            np.testing.assert_array_equal(found, wanted, strict=True)
        out = np.empty_like(wanted)
        assert vision.resize(image, size, filter=filter, out=out) is out
        np.testing.assert_array_equal(out, wanted)
        assert vkops.meta.vision.resize(image, size, filter=filter) == wanted.shape


def test_opaque_white_beside_transparent_black_stays_white():
    image = Image.fromarray(np.uint8([[[255] * 4, [0] * 4]]))
    assert vision.resize(image, (1, 1)).tolist() == [[[255, 255, 255, 128]]]


class Mask(torch.Tensor):
    """Stands for torchvision's, which `make test-models` tries."""


@pytest.mark.parametrize("shape", [(20, 30), (1, 20, 30)])
def test_a_mask_is_never_blended(rng, shape):
    labels = torch.tensor(rng.choice(np.uint8([0, 5, 200]), shape))
    mask, plane = labels.as_subclass(Mask), labels.reshape(20, 30)
    wanted = vision.resize(plane, (9, 41), filter="nearest")
    found = vision.resize(mask, (9, 41), filter="bicubic")
    assert (type(found), found.shape) == (Mask, (*shape[:-2], 9, 41))
    assert torch.equal(found.reshape(9, 41), wanted)
    assert torch.equal(vision.preprocess([mask], (9, 41), dtype="uint8")[0, 0], wanted)
    warped = vision.warp(mask, [[1.3, 0.2, 0], [0, 1.1, 0]], 16, fill=0, dtype="uint8")
    assert warped.unique().tolist() == [0, 5, 200]
    with pytest.raises(vkops.ArgumentError, match=r"images\[1\] is a Mask"):
        vision.preprocess([plane, mask], 8)


@pytest.mark.parametrize(("given", "margin"), [({}, 0), ({"fill": 114}, 114), ({"fill": 9}, 9)])
def test_a_crop_is_padded_with_a_fill_that_is_given(given, margin):
    image, options = np.full((4, 4), 255, "uint8"), {"fit": "crop", "short_side": 4} | given
    assert vision.preprocess(image, 8, dtype="uint8", **options)[0, 0, 0, 0] == margin
    assert next(vision.stream([image], 8, dtype="uint8", **options))[0, 0, 0, 0] == margin


@pytest.mark.parametrize("box", [(0.1, 0.2, 0.8, 0.9), (0, 0, 1, 1), (-0.01, 0.3, 1.02, 0.9)])
def test_boxes_that_are_not_in_pixels_are_refused(box):
    image = np.zeros((40, 40, 3), "uint8")
    with pytest.raises(vkops.ArgumentError, match="not in pixels; multiply"):
        vision.preprocess(image, 8, boxes=[box, box])
    assert len(vision.preprocess(image, 8, boxes=[box, (0, 0, 9, 9)])) == 2


def test_a_model_of_one_channel_gets_one(tmp_path):
    grey, config = np.full((9, 9), 255, "uint8"), {"image_processor_type": "ViTImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    (tmp_path / "config.json").write_text('{"num_channels": 1}')
    for source in (
        tmp_path,
        config | {"image_mean": [0.5], "image_std": [0.5]},
        config | {"image_mean": 0.5, "image_std": 0.5},
        config | {"do_normalize": False},
    ):
        found = vision.from_transformers(source)(grey)["pixel_values"]
        np.testing.assert_array_equal(found, np.ones((1, 1, 224, 224)))
    assert vision.from_transformers(config)(grey)["pixel_values"].shape == (1, 3, 224, 224)
