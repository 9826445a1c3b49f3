"""4:2:0 frames give what their RGB bytes give."""

import pickle
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

import vkops
from tests.conftest import DRIVERS, shared_device
from tests.vision import models
from vkops import reference, vision
from vkops.vision import YUV


def frame_and_rgb(rng, height, width, is_nv12=False):
    """With OpenCV's conversion, which needs even sides. Rows have a pitch."""
    rows, columns = height + height % 2, width + width % 2
    planes = rng.integers(0, 256, (rows * 3 // 2, columns), "uint8")
    rgb = cv2.cvtColor(planes, cv2.COLOR_YUV2RGB_NV12)[:height, :width]
    uv = planes[rows:].reshape(rows // 2, -1, 2)
    chroma = [uv] if is_nv12 else [uv[..., 0].copy(), uv[..., 1]]
    return YUV(planes[:height, :width], *chroma), rgb


@pytest.fixture
def pairs(rng):
    shapes = [(48, 64, False), (91, 31, True), (33, 33, False), (200, 21, True), (1, 1, False)]
    return zip(*(frame_and_rgb(rng, *shape) for shape in shapes), strict=True)


@pytest.mark.each_driver
@pytest.mark.parametrize("method", ["opencv bilinear", "pillow bicubic", "pillow nearest"])
def test_resizing(driver_device, pairs, method):
    (frames, images), (like, filter) = pairs, method.split()
    boxes = [[(1, 3, 30, 31), (0, 0, 999, 999), (4, 5, 9, 10)]] * 5
    options = {"like": like, "filter": filter, "boxes": boxes, "flip": [True, False, False] * 5}
    options |= {"size": (20, 24), "fit": "letterbox", "swap_rb": True, "dtype": "uint8"}
    wanted = reference.vision.preprocess(images, **options)
    for namespace, given in (
        (vision, frames),
        (vision, [images[0], *frames[1:]]),
        (reference.vision, frames),
    ):
        np.testing.assert_array_equal(namespace.preprocess(given, **options), wanted)


@pytest.mark.parametrize("scale", [0.4, 1, 2.5, 3, 4.25, 4.3, 7, 12])
def test_bilinear_at_each_scale(quick_device, rng, scale):
    for is_nv12, flip in (False, False), (True, False), (True, True):
        frame, rgb = frame_and_rgb(rng, 31, round(44 * scale) + 1, is_nv12)
        options = {"like": "opencv", "dtype": "uint8", "boxes": [1, 1, 999, 99], "flip": flip}
        found = vision.preprocess(frame, (9, 44), **options)
        np.testing.assert_array_equal(found, reference.vision.preprocess(rgb, (9, 44), **options))


def test_warping(driver_device, pairs):
    (frames, images), matrix = pairs, [[0, 1, -3], [1, 0, 2]]
    options = {"dtype": "uint8", "boxes": [(1, 3, 30, 31)] * 5}
    wanted = reference.vision.warp(images, matrix, (20, 24), **options)
    for namespace in vision, reference.vision:
        found = namespace.warp([images[0], *frames[1:]], matrix, (20, 24), **options)
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)]
)
def test_each_standard(quick_device, rng, matrix, red, blue, full_range):
    y, uv = rng.integers(16, 256, (200, 200), "uint8"), rng.integers(0, 256, (100, 100, 2), "uint8")
    found = vision.resize(YUV(y, uv, matrix=matrix, full_range=full_range), 200, like="opencv")
    luma = y / 255 if full_range else (y - 16) / 219
    u, v = (uv.repeat(2, 0).repeat(2, 1).transpose(2, 0, 1) - 128.0) / (255 if full_range else 224)
    r, b = luma + 2 * (1 - red) * v, luma + 2 * (1 - blue) * u
    wanted = np.dstack([r, (luma - red * r - blue * b) / (1 - red - blue), b]).clip(0, 1) * 255
    # OpenCV rounds BT.601's coefficients to three places.
    assert abs(found - wanted).max() < (0.75 if (matrix, full_range) == ("bt601", False) else 0.501)


def test_every_kind_of_plane(quick_device, rng):
    frame, rgb = frame_and_rgb(rng, 37, 50)
    planes, call = (
        (frame.y, frame.u, frame.v),
        lambda x: vision.preprocess(x, 8, boxes=[3, 5, 40, 30]),
    )
    compiled, wanted = vkops.compile(call), call(rgb)

    paddings = iter([0, 3, 3, 0, 0, 8])

    def pinned(plane):
        pitch = plane.shape[1] + next(paddings)
        (copy := vkops.pinned((len(plane), pitch), "uint8")[:, : plane.shape[1]])[...] = plane
        return copy

    for hold in (np.asarray, vkops.tensor, torch.tensor, pinned, pinned):
        held = YUV(*map(hold, planes))
        for found in call(held), compiled(held), call(pickle.loads(pickle.dumps(held))):
            assert type(found) is type(held.y)
            np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(next(vision.stream([frame], 8, boxes=[3, 5, 40, 30])), wanted)
    assert vkops.meta.vision.resize(frame, (4, 5)) == (4, 5, 3)


def av_frame(kind="yuv420p", colorspace=2, rotation=0):
    """What vkops reads of PyAV's frame, with the pitches that it was recorded with."""

    class Plane(bytes):
        pass

    record, rng, planes = models.recorded()["av"], np.random.default_rng(0), []
    for pitch, size, shrink in zip(record["pitches"], record["sizes"], (1, 2, 2), strict=True):
        planes.append(Plane(rng.integers(0, 256, size, "uint8")))
        vars(planes[-1]).update(line_size=pitch, height=46 // shrink, width=70 // shrink)
    format = SimpleNamespace(name=kind)
    described = {"colorspace": colorspace, "color_range": 0, "rotation": rotation}
    rgb = rng.integers(0, 256, (46, 70, 3), "uint8")
    own = {"height": 46, "width": 70, "to_ndarray": lambda format: {"rgb24": rgb}[format]}
    return SimpleNamespace(planes=planes, format=format, **described, **own)


def test_pyavs_frames(quick_device):
    assert models.checksum(vision.resize(av_frame(), (46, 70))) == models.recorded()["av"]["result"]
    for frame in av_frame("yuv444p"), av_frame("yuv420p10le"), av_frame(colorspace=9):
        np.testing.assert_array_equal(vision.resize(frame, (46, 70)), frame.to_ndarray("rgb24"))


@pytest.mark.parametrize("kind", ["yuv420p", "yuv422p"])
@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_a_frames_rotation_is_applied(quick_device, kind, rotation):
    upright = np.rot90(vision.resize(av_frame(kind), (46, 70)), rotation // 90)
    found, wanted = (
        vision.preprocess(x, 32, fit="letterbox") for x in (av_frame(kind, 2, rotation), upright)
    )
    np.testing.assert_array_equal(found, wanted)


def test_only_the_planes_are_on_the_device(fresh, rng):
    frames = [frame_and_rgb(rng, 720, 1280, is_nv12)[0] for is_nv12 in (False, True)]
    with fresh(DRIVERS[-1], stream_bytes=1 << 30) as device:
        vision.preprocess(frames, 64, like="opencv", dtype="uint8")
        assert device.memory().peak < 2 * 720 * 1280 * 1.6
        assert device.counters()["dispatches"] == 1


@pytest.mark.slow
def test_a_frame_past_the_limits(rng):
    frame, rgb = frame_and_rgb(rng, 301, 403)
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 16, stream_bytes=1 << 18):
        for given in frame, YUV(*map(vkops.tensor, (frame.y, frame.u, frame.v))):
            np.testing.assert_array_equal(
                vision.resize(given, (99, 77)), vision.resize(rgb, (99, 77))
            )
            options = {"boxes": [(x, 31, x + 60, 101) for x in range(0, 400, 25)], "dtype": "uint8"}
            found = vision.preprocess(given, 16, **options)
            np.testing.assert_array_equal(found, vision.preprocess(rgb, 16, **options))
        with pytest.raises(vkops.Error, match="a row of 40000 pixels does not fit"):
            vision.resize(frame_and_rgb(rng, 2, 40_000)[0], (1, 400))


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([(5, 6), (2, 3), (2, 3)], {}, r"u has shape \(2, 3\) beside y's \(5, 6\); give \(3, 3\)"),
        ([(4, 6), (2, 3)], {}, r"give \(2, 3, 2\), or give v too"),
        ([(4, 6, 1), (2, 3, 2)], {}, "y has shape"),
        ([(4, 6), (2, 3, 2)], {"matrix": "bt2020"}, "matrix='bt2020' is unknown"),
        ([(4, 6), (2, 3)], {"v": np.zeros((2, 3), "uint16")}, "v has type uint16"),
    ],
)
def test_bad_frames(shapes, options, message):
    with pytest.raises(vkops.Error, match=message):
        YUV(*(np.zeros(shape, "uint8") for shape in shapes), **options)
