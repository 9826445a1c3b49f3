"""`vision.from_timm` and `from_transformers`, against checksums of the libraries' own results."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, shared_device
from tests.vision import models
from tests.vision.models import checksum
from vkops import vision

RECORDS = models.recorded()


def of_class(name, **settings):
    return vision.from_transformers({"image_processor_type": f"{name}ImageProcessor", **settings})


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for key, value in wanted.items():
        np.testing.assert_array_equal(np.asarray(found[key]), value, strict=True)


@pytest.mark.parametrize("record", RECORDS["timm"])
def test_timm(quick_device, record):
    config = record["config"]
    found = vision.from_timm(config)(models.photos())
    assert checksum(found, config["mean"], config["std"]) == record["result"]


def assert_recorded(record, like):
    config = record["config"]
    images = models.pictures() if config.get("do_convert_rgb") else models.photos()
    statistics = config["image_mean"], config["image_std"]
    statistics = statistics if config["do_normalize"] else ((0,) * 3, (1,) * 3)
    found = vision.from_transformers(config, like=like)(images)
    assert {key: checksum(x, *statistics) for key, x in found.items()} == record[like]


@pytest.mark.parametrize("like", ["torch", "pillow"])
@pytest.mark.parametrize("record", RECORDS["transformers"])
def test_transformers(quick_device, record, like):
    assert_recorded(record, like)


def test_padding_and_patches_on_each_driver(driver_device):
    for number in -5, -3, -1:
        assert_recorded(RECORDS["transformers"][number], "torch")


def test_ultralytics(quick_device):
    options = {"like": "opencv", "fit": "letterbox", "stride": 32, "dtype": "uint8"}
    found = [vision.preprocess(x, 640, **options) for x in models.photos(models.LETTERBOXED)]
    assert list(map(checksum, found)) == RECORDS["ultralytics"]


@pytest.mark.parametrize(
    "prepare",
    [
        of_class("Detr", size=40),
        of_class("Siglip2", max_num_patches=9),
        of_class("Qwen2VL", max_pixels=5000),
    ],
    ids=["Detr", "Siglip2", "Qwen2VL"],
)
def test_every_way_to_run(quick_device, prepare):
    images = models.photos([(50, 70), (181, 143), (30, 90)])
    before = quick_device.counters()
    wanted = prepare(images)
    used = {key: count - before[key] for key, count in quick_device.counters().items()}
    assert used["submissions"] == 1
    assert used["dispatches"] <= 3
    for found, kind in (
        (prepare(list(map(vkops.tensor, images))), vkops.Tensor),
        (prepare(list(map(torch.tensor, images))), torch.Tensor),
        (prepare(images, return_tensors="pt"), torch.Tensor),
        (vkops.compile(prepare)(images), np.ndarray),
        (pickle.loads(pickle.dumps(prepare))(iter(images)), np.ndarray),
    ):
        assert {type(x) for x in found.values()} == {kind}
        assert_same(found, wanted)
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 14, stream_bytes=1 << 16):
        assert_same(prepare(images), wanted)
    assert {key: x.shape[0] for key, x in prepare([]).items()} == dict.fromkeys(wanted, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files(quick_device, tmp_path, encoding):
    """An old file may have one number for a size, and leave its class to the model's file."""

    def saved(name, config):
        (tmp_path / name).write_text(json.dumps(config), encoding)
        return tmp_path / name

    images, timms = models.photos()[:2], {"input_size": [3, 20, 20], "crop_mode": "squash"}
    saved("config.json", {"model_type": "resnet", "pretrained_cfg": timms})
    np.testing.assert_array_equal(
        vision.from_timm(tmp_path)(images), vision.from_timm(timms)(images)
    )
    wanted = of_class("ConvNext", size={"shortest_edge": 20})(images)
    for config in {}, {"feature_extractor_type": "ConvNextFeatureExtractor"}:
        path = saved("preprocessor_config.json", config | {"size": 20})
        assert_same(vision.from_transformers(str(path))(images), wanted)
    saved("processor_config.json", {"processor_class": "Whole"})
    assert_same(vision.from_transformers(tmp_path)(images), wanted)
    saved("processor_config.json", {"image_processor": {"size": 24}})
    assert vision.from_transformers(tmp_path)(images)["pixel_values"].shape == (2, 3, 24, 24)
    assert_same(vision.from_transformers(path)(images), wanted)


@pytest.mark.parametrize(
    ("name", "settings", "size"),
    [
        ("CLIP", {"do_center_crop": None}, (224, 448)),
        ("CLIP", {"do_center_crop": False, "default_to_square": True}, (224, 448)),
        ("ViT", {"default_to_square": False}, (224, 224)),
        ("Detr", {"size": 20, "default_to_square": True}, (20, 40)),
    ],
)
def test_a_null_is_off_and_a_default_size_keeps_its_form(quick_device, name, settings, size):
    assert of_class(name, **settings)(np.zeros((9, 18), "uint8"))["pixel_values"].shape[2:] == size


def test_arrays_as_settings_and_an_empty_batch(quick_device):
    mean = np.zeros(3)
    prepare = vision.from_timm({"input_size": np.array([3, 8, 8]), "mean": mean})
    mean += 1
    assert not prepare(np.zeros((9, 9), "uint8")).any()
    assert of_class("ViT")([])["pixel_values"].shape == (0, 3, 224, 224)


def test_a_preset_pickles_by_its_public_name():
    stored = pickle.dumps(vision.from_timm({"input_size": (1, 8, 8), "mean": 0.5, "std": 1}), 0)
    assert b"cvkops.vision\nfrom_timm" in stored
    assert b"presets" not in stored


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: of_class("DINOv3ViT"),
            "image_processor_type='DINOv3ViTImageProcessor' is not reproduced",
        ),
        (lambda: of_class("ViT", do_rescale=False), "do_rescale=False is not"),
        (lambda: of_class("ViT", do_rescale=None), "do_rescale=False is not"),
        (lambda: of_class("ViT", rescale_factor=0.5), "rescale_factor=0.5 is not"),
        (lambda: of_class("ViT", resample=0), "resample=0 is not reproduced; like='torch' has 1"),
        (lambda: of_class("ViT", do_pad=True), "do_pad=True is not"),
        (lambda: of_class("ViT", do_flip_channel_order=True), "do_flip_channel_order=True is not"),
        (lambda: of_class("ViT", size={"longest_edge": 9}), "size=.* is not"),
        (lambda: of_class("ViT", image_std=[1, 2]), "std=.* for 3 channels"),
        (lambda: of_class("ConvNext", do_center_crop=True), "do_center_crop=True is not"),
        (lambda: of_class("Siglip2", do_resize=False), "do_resize=False is not"),
        (
            lambda: of_class("ViT")(np.zeros((9, 9, 4), "uint8")),
            "4 channels, and the model takes 3",
        ),
        (lambda: of_class("Qwen2VL")(np.zeros((2, 999), "uint8")), r"images\[0\]: .* 200 to 1"),
        (lambda: of_class("Detr", pad_size=9)(models.photos()), "raise pad_size"),
        (lambda: of_class("Detr", do_pad=False)(models.photos()), "give images of one shape"),
        (lambda: vision.from_transformers({"size": 9}), "names no class"),
        (lambda: vision.from_transformers("openai/clip"), "'openai/clip' cannot be read"),
        (lambda: vision.from_transformers(__file__), "is not JSON"),
        (lambda: vision.from_timm(3), "config is a int"),
        (lambda: vision.from_timm({}), "input_size=None"),
        (lambda: vision.from_timm({"input_size": (3, 8, 8), "crop_mode": "x"}), "crop_mode='x'"),
        (
            lambda: vision.from_timm({"input_size": (3, 8, 8), "interpolation": "random"}),
            "'random'",
        ),
        (lambda: vision.from_timm({"input_size": (3, 8, 8), "naflex": True}), "naflex=True is not"),
    ],
)
def test_what_is_not_reproduced_is_refused_by_name(call, message):
    with pytest.raises(vkops.Error, match=f"vision.from_.*{message}"):
        call()


class CLIPImageProcessorPil:
    def to_dict(self):
        return {"image_processor_type": "CLIPImageProcessor", "size": 40, "crop_size": 32}


def test_a_processor_or_a_model_serves_as_its_configuration(quick_device):
    processor, photos = CLIPImageProcessorPil(), models.photos()
    wanted = vision.from_transformers(processor.to_dict(), like="pillow")(photos)
    for source in processor, SimpleNamespace(image_processor=processor):
        assert_same(vision.from_transformers(source)(photos), wanted)
    config = {"input_size": (3, 24, 24), "crop_pct": 0.9}
    model = SimpleNamespace(pretrained_cfg=config)
    np.testing.assert_array_equal(vision.from_timm(model)(photos), vision.from_timm(config)(photos))


def test_channels_first_images_are_taken_as_the_libraries_take_them(quick_device):
    photos, prepare = models.photos(), vision.from_timm({"input_size": (3, 24, 24)})
    planes = [torch.from_numpy(x).permute(2, 0, 1).contiguous() for x in photos]
    wanted = torch.from_numpy(prepare(photos))
    assert torch.equal(prepare(planes), wanted)
    assert torch.equal(prepare(torch.stack([planes[0]] * 2)), wanted[[0, 0]])
    assert_same(of_class("ViT", size=8)(planes[1].numpy()), of_class("ViT", size=8)(photos[1]))


def test_inputs_have_attributes_and_move_as_a_batch_feature_does(quick_device):
    inputs = of_class("Detr", size=20)(models.photos())
    assert inputs.pixel_mask is inputs["pixel_mask"]
    assert not hasattr(inputs, "labels")
    assert_same(pickle.loads(pickle.dumps(inputs)), inputs)
    moved = inputs.to("meta", torch.float16)
    assert [(x.is_meta, x.dtype) for x in moved.values()] == [
        (True, torch.half),
        (True, torch.long),
    ]
