"""Against timm, transformers, Ultralytics and PyAV themselves. `make test-models` runs these."""

import json
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2
from ultralytics import YOLO

import vkops
from tests.models import cases
from tests.processes import succeed
from tests.vision import models
from vkops import vision
from vkops.vision.presets.processors import MODEL_TYPES, PROCESSORS


def assert_close(found, wanted):
    wanted = np.asarray(wanted)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-5)


def assert_same_inputs(found, wanted):
    assert found.keys() == wanted.keys()
    for key, value in wanted.items():
        assert_close(found[key], value)


def random_photos(seed, count=8):
    return models.photos(np.random.default_rng(seed).integers(30, 700, (count, 2)).tolist())


def test_the_recorded_checksums_are_the_libraries():
    assert cases.record() | {"versions": None} == models.recorded() | {"versions": None}


def test_every_kind_of_pretrained_timm_configuration():
    names = timm.list_pretrained()
    configs = (timm.get_pretrained_cfg(name).to_dict() for name in names)
    resolved = (timm.data.resolve_data_config(pretrained_cfg=config) for config in configs)
    distinct = {json.dumps(config): config for config in resolved}
    assert len(distinct) > 100
    for seed, config in enumerate(distinct.values()):
        images = random_photos(seed, 2)
        images = [x[..., 0] for x in images] if config["input_size"][0] == 1 else images
        assert_close(vision.from_timm(config)(images), cases.timms(config, images))


@pytest.mark.parametrize("like", ["torch", "pillow"])
@pytest.mark.parametrize(
    ("name", "settings"), [*cases.TRANSFORMERS, ("Detr", {}), ("Sam", {})], ids=str
)
def test_transformers(name, settings, like):
    made, images = cases.processor(name, settings, like), random_photos(len(str(settings)))
    wanted = made(images, return_tensors="np")
    for config in made.to_dict(), settings | {"image_processor_type": type(made).__name__}:
        assert_same_inputs(vision.from_transformers(config, like=like)(images), wanted)


@pytest.mark.parametrize("like", ["torch", "pillow"])
def test_a_processor_itself_and_channels_first_images(like):
    made = cases.processor("CLIP", {}, like)
    images = [torch.from_numpy(x).permute(2, 0, 1).contiguous() for x in random_photos(5, 3)]
    whole = transformers.CLIPProcessor(made, transformers.CLIPTokenizer())
    for source in made, whole:
        found = vision.from_transformers(source)(images).to("cpu", torch.float64)
        assert_close(
            found.pixel_values.numpy(), made(images, return_tensors="pt").pixel_values.double()
        )


def test_each_model_type_gets_the_class_that_transformers_gives_it():
    from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

    theirs = {
        kind: names.get("torchvision", "").removesuffix("ImageProcessor")
        for kind, names in IMAGE_PROCESSOR_MAPPING_NAMES.items()
    }
    assert {kind: name for kind, name in theirs.items() if name in PROCESSORS} == MODEL_TYPES


def test_depth_anythings_sizes():
    made = transformers.DPTImageProcessor(size=518, keep_aspect_ratio=True, ensure_multiple_of=14)
    for image in random_photos(6, 20):
        assert_same_inputs(vision.from_transformers(made)(image), made(image, return_tensors="np"))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CLIP", {"do_center_crop": None, "do_normalize": None}),
        ("CLIP", {"default_to_square": True}),
        ("ViT", {"default_to_square": False}),
        ("ViT", {"default_to_square": None, "size": 40}),
        ("ViT", {"do_resize": None}),
        ("ConvNext", {"default_to_square": True}),
        ("Detr", {"max_size": 300, "do_pad": None}),
        ("Detr", {"size": 40, "default_to_square": True}),
    ],
    ids=str,
)
def test_nulls_and_settings_that_count_only_beside_others(name, settings):
    image, config = models.photos()[0], {"image_processor_type": f"{name}ImageProcessor"}
    wanted = cases.processor(name, settings, "torch")(image, return_tensors="np")
    assert_same_inputs(vision.from_transformers(config | settings)(image), wanted)


def test_the_folder_of_a_whole_processor(tmp_path):
    made, images = transformers.CLIPImageProcessor(size=40, crop_size=33), models.photos()
    transformers.CLIPProcessor(made, transformers.CLIPTokenizer()).save_pretrained(tmp_path)
    wanted = made(images, return_tensors="np")
    assert_same_inputs(vision.from_transformers(tmp_path)(images), wanted)


@pytest.mark.parametrize("name", ["Detr", "Siglip2", "Qwen2VL"])
def test_each_image_gets_the_processors_own_size(name):
    from transformers.image_transforms import get_size_with_aspect_ratio
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize
    from transformers.models.siglip2 import image_processing_siglip2 as siglip2

    theirs = {
        "Detr": lambda *shape: get_size_with_aspect_ratio(shape, 800, 1333),
        "Siglip2": lambda *shape: siglip2.get_image_size_for_max_num_patches(*shape, 16, 256),
        "Qwen2VL": smart_resize,
    }[name]
    frame, _ = PROCESSORS[name].geometry(PROCESSORS[name].defaults, "trunc")
    for shape in np.random.default_rng(0).integers(20, 4000, (20_000, 2)).tolist():
        assert frame.scaling(*shape) == theirs(*shape)


@pytest.mark.parametrize(
    "name",
    [
        "google/vit-base-patch16-224",
        "microsoft/resnet-50",
        "facebook/dinov2-small",
        "facebook/detr-resnet-50",
    ],
)
def test_published_files(name):
    folder, images = snapshot_download(name, allow_patterns="*config.json"), random_photos(1, 3)
    wanted = transformers.AutoImageProcessor.from_pretrained(folder)(images, return_tensors="np")
    for path in folder, Path(folder, "preprocessor_config.json"):
        assert_same_inputs(vision.from_transformers(path)(images), wanted)


def test_a_published_timm_file_and_its_model():
    folder, images = (
        snapshot_download("timm/resnet18.a1_in1k", allow_patterns="*.json"),
        random_photos(2),
    )
    model = timm.create_model("resnet18.a1_in1k").eval()
    wanted = cases.timms(timm.data.resolve_data_config(model=model), images)
    found = vision.from_timm(Path(folder, "config.json"))(images, return_tensors="pt")
    assert torch.equal(model(found), model(wanted))
    planes = [torch.from_numpy(x).permute(2, 0, 1) for x in images]
    assert torch.equal(vision.from_timm(model)(planes), found)


def test_torchvisions_masks_and_padded_crops():
    for seed, image in enumerate(random_photos(4, 30)):
        size, mask = random_photos(seed, 1)[0].shape[:2], image[..., 0].copy()
        wanted = v2.Resize(size)(tv_tensors.Mask(mask))
        assert_close(vision.resize(mask, size, like="torch", filter="nearest"), wanted)
        found = vision.resize(tv_tensors.Mask(mask[None]), size, like="torch")
        assert type(found) is tv_tensors.Mask
        assert_close(found[0].numpy(), wanted)
        steps = v2.Compose([v2.Resize(60), v2.CenterCrop((71, 74)), v2.PILToTensor()])
        found = vision.preprocess(image, (71, 74), fit="crop", short_side=60, dtype="uint8")
        assert_close(found[0], steps(Image.fromarray(image)))


def test_a_converted_yolo():
    model, x = YOLO("yolo11n.yaml").model.eval(), torch.rand(1, 3, 64, 64)
    with torch.no_grad():
        wanted = model(x)[0]
        assert vkops.torch.convert(model).moved
        torch.testing.assert_close(model(x)[0], wanted)


def test_letterboxes():
    for image in random_photos(3, 40) + models.photos(models.LETTERBOXED):
        found = vision.preprocess(
            image, 640, like="opencv", fit="letterbox", stride=32, dtype="uint8"
        )
        assert_close(found, cases.letterboxed(image))


@pytest.mark.parametrize(("kind", "code"), [("yuv420p", "I420"), ("nv12", "NV12")])
def test_frames_equal_opencvs(kind, code):
    frame = cases.video_frame(kind)
    wanted = cv2.cvtColor(frame.to_ndarray(), getattr(cv2, f"COLOR_YUV2RGB_{code}"))
    assert_close(vision.resize(frame, wanted.shape[:2]), wanted)


@pytest.mark.parametrize(
    ("kind", "space", "levels"),
    [("yuv420p", 1, 1), ("yuv420p", 1, 2), ("yuv420p", 6, 1), ("yuvj420p", 5, 0)],
)
def test_frames_keep_their_matrix_and_range(kind, space, levels):
    """On flat colours, since FFmpeg interpolates chroma. Its tables are good to 3."""
    for colour in (81, 90, 200), (150, 170, 60), (200, 110, 140):
        frame = av.VideoFrame(33, 17, kind)
        frame.colorspace, frame.color_range = space, levels
        for plane, level in zip(frame.planes, colour, strict=True):
            plane.update(bytes([level]) * plane.buffer_size)
        wanted = frame.to_ndarray(format="rgb24").astype(int)
        assert abs(vision.resize(frame, (17, 33)) - wanted).max() <= 3


@pytest.mark.parametrize("kind", ["yuv420p10le", "yuv422p", "yuv444p"])
def test_other_formats_are_pyavs_own_rgb(kind):
    frame = cases.video_frame("yuv420p").reformat(format=kind)
    assert_close(vision.resize(frame, (46, 70)), frame.to_ndarray(format="rgb24"))


def test_a_rotated_clip_comes_out_upright(tmp_path):
    picture = np.zeros((32, 64, 3), "uint8")
    picture[:16, :16] = 255
    with av.open(path := tmp_path / "clip.mp4", "w") as file:
        stream = file.add_stream("mpeg4", width=64, height=32)
        stream.set_display_rotation(-90)
        for frame in av.VideoFrame.from_ndarray(picture, format="rgb24"), None:
            file.mux(stream.encode(frame))
    with av.open(path) as file:
        found = vision.resize(next(file.decode(video=0)), (64, 32))
    assert_close(found > 128, np.rot90(picture, -1) > 128)


def test_rows_that_run_backwards():
    frame, graph = cases.video_frame("yuv420p"), av.filter.Graph()
    source = graph.add_buffer(width=70, height=46, format=frame.format, time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.push(frame)
    flipped = graph.pull()
    assert flipped.planes[0].line_size < 0
    assert_close(vision.resize(flipped, (46, 70)), vision.resize(frame, (46, 70))[::-1])


def test_the_video_example():
    assert "equal to OpenCV's" in succeed("examples/video.py").stdout
