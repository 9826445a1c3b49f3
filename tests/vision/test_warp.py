"""`vision.warp`, against the same steps in float64 and against OpenCV."""

import itertools

import cv2
import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, layouts_of, shared_device
from tests.vision.libraries import OPENCV
from vkops import vision

FILTERS, SIZE = ("nearest", "bilinear", "bicubic"), (37, 44)
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "border": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
}


def keys(x):
    return np.where(x < 1, 1.25 * x**3 - 2.25 * x**2 + 1, -0.75 * (x - 1) * (x - 2) ** 2)


def in_float64(image, matrix, size, name, edges):
    ys, xs = np.indices(size)
    x, y, w = np.tensordot(
        np.linalg.inv(np.vstack([matrix, [0, 0, 1]])[:3]), [xs, ys, xs * 0 + 1], 1
    )
    taps = []
    for position, n in zip((y / w, x / w), image.shape, strict=False):
        offsets = {"nearest": [0], "bilinear": [0, 1], "bicubic": [-1, 0, 1, 2]}[name]
        first = (np.rint if name == "nearest" else np.floor)(position).astype(int)
        cycle = np.r_[0:n, n - 2 : 0 : -1]
        weigh = {"nearest": np.ones_like, "bilinear": lambda d: 1 - d, "bicubic": keys}[name]
        taps.append([])
        for at in (first + offset for offset in offsets):
            held = cycle[at % len(cycle)] if edges == "reflect" else at.clip(0, n - 1)
            taps[-1].append((held, (held == at) | (edges != "constant"), weigh(abs(position - at))))
    return sum(
        np.where((a & b)[..., None], image[row, column], 114) * (u * v)[..., None]
        for (row, a, u), (column, b, v) in itertools.product(*taps)
    ).clip(0, 255)


@pytest.fixture
def batch(rng):
    shapes = [(48, 64), (1, 31), (33, 1), (90, 70), (40, 40)]
    spread = [[0.5, 0.5, 9], [0.5, 0.5, 9], [0.02, 0.02, 0]]  # Some have their horizon in view.
    matrices = [(np.eye(3) + rng.normal(0, spread))[: 2 + n % 2] for n in range(len(shapes))]
    return [rng.integers(0, 256, (*shape, 3), "uint8") for shape in shapes], matrices


def warped(*arguments, using=vision, **options):
    return np.asarray(using.warp(*arguments, dtype="uint8", **options)).transpose(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("name", "edges"), [*zip(FILTERS * 2, [*BORDERS, *[*BORDERS][::-1]], strict=True)]
)
def test_it_rounds_the_float64_result(driver_device, batch, name, edges):
    wanted = [in_float64(*pair, SIZE, name, edges) for pair in zip(*batch, strict=True)]
    for using in (vision, vkops.reference.vision):
        found = warped(*batch, SIZE, filter=name, edges=edges, using=using)
        assert np.abs(found - np.stack(wanted)).max() < 0.501


def test_nearest_is_right_far_from_the_origin(device, rng):
    image = rng.integers(0, 256, (2, 900_000, 1), "uint8")
    matrix = np.array([[0.9137, 0, -800_000.3], [0, 1, 0]])
    wanted = in_float64(image, matrix, (2, 4000), "nearest", "border")
    np.testing.assert_array_equal(
        warped(image, matrix, (2, 4000), filter="nearest", edges="border")[0], wanted
    )


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.slow
def test_how_near_opencv_is(name, rng):
    """The manual quotes these bounds."""
    image, size = rng.integers(0, 256, (480, 640, 3), "uint8"), (480, 640)
    matrix = np.vstack([cv2.getRotationMatrix2D((300, 200), 17, 1.1), [1e-4, 2e-4, 1]])
    for edges, border in BORDERS.items():
        options = {"flags": OPENCV[name], "borderMode": border, "borderValue": (114,) * 3}
        for rows, function in (2, cv2.warpAffine), (3, cv2.warpPerspective):
            theirs = function(image, matrix[:rows], size[::-1], **options).astype(int)
            ours = warped(image, matrix[:rows], size, filter=name, edges=edges)[0]
            assert np.mean(ours != theirs) < (0.00004 if name == "nearest" else 0.002)
            assert name == "nearest" or np.abs(ours - theirs).max() <= 1


def test_the_other_steps_are_those_of_preprocess(device, batch):
    images, boxes = batch[0][3:], [(3, 4, 23, 20), (9, 0, 29, 16)]
    options = {
        "boxes": boxes,
        "flip": [True, False],
        "swap_rb": True,
        "mean": (0.1, 0.2, 0.3),
        "std": 0.5,
    }
    for layout in layouts_of(device):
        found = vision.warp(images, np.eye(3), (16, 20), layout=layout, **options)
        np.testing.assert_array_equal(
            found, vision.preprocess(images, (16, 20), **options), strict=True
        )


def test_a_batch_is_one_dispatch_and_is_split_past_the_limits(batch, rng):
    images, matrices = batch
    images[3] = rng.integers(0, 256, (300, 400, 3), "uint8")
    matrices[3] = np.array([[0.2, 0.1, 0], [-0.1, 0.2, 9], [1e-4, 0, 1]])
    with shared_device(DRIVERS[-1], "vulkan") as device:
        before, whole = (
            device.counters()["dispatches"],
            warped(images, matrices, (60, 72), edges="reflect"),
        )
        assert device.counters()["dispatches"] == before + 1
        assert vision.warp(images[0], matrices, 8).shape == (5, 3, 8, 8)
        compiled = vkops.compile(
            lambda x: vision.warp(x, matrices, (60, 72), edges="reflect", dtype="uint8")
        )
        np.testing.assert_array_equal(compiled(images).transpose(0, 2, 3, 1), whole)
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 16, stream_bytes=1 << 18):
        for given in (images, list(map(vkops.tensor, images))):
            np.testing.assert_array_equal(warped(given, matrices, (60, 72), edges="reflect"), whole)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        ([np.eye(3), [[0.1, 0.2, 0], [0.3, 0.6, 5]]], r"matrices\[1\].* is singular"),
        (np.eye(2), "2 by 3 or 3 by 3"),
        (np.full((2, 3), np.nan), "finite"),
        ([np.eye(3)] * 3, "3 matrices for 2 images"),
    ],
)
def test_bad_input(batch, matrices, message):
    with pytest.raises(vkops.Error, match=f"vision.warp: .*{message}"):
        vision.warp(batch[0][:2], matrices, 8)
