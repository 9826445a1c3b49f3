"""An image too large to take whole goes through the engine's splitter, with the same bytes."""

import numpy as np
import pytest
from PIL import Image

import vkops
from tests.conftest import DRIVERS, shared_device
from vkops import reference, vision
from vkops.vision.weights import RULES

FILTERS = [(like, name) for like in ("pillow", "torch", "opencv") for name in RULES[like]]


def small_device(**more):
    return shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 16, stream_bytes=1 << 18, **more)


@pytest.mark.parametrize(("like", "name"), FILTERS)
@pytest.mark.slow
def test_each_filter_at_random_sizes(like, name):
    turn = FILTERS.index((like, name))
    rng, channels = np.random.default_rng(turn), (3, 1, 3, 4)[turn % 4]
    with small_device(**{"kind": "discrete"} if turn % 3 == 0 else {}):
        for height, width in (400, 300), (480, 150), (70, 1300):
            image = rng.integers(0, 256, (height, width, channels), "uint8")
            box = [(3, 5, width - 2, height - 7)] if rng.integers(2) else None
            options = {
                "like": like,
                "filter": name,
                "boxes": box,
                "dtype": "uint8",
                "swap_rb": True,
            }
            for size, fit in ((1, 1), "stretch"), ((9, 37), "crop"), ((150, 171), "letterbox"):
                options |= {"fit": fit, "flip": bool(rng.integers(2))}
                wanted = reference.vision.preprocess(image, size, **options)
                np.testing.assert_array_equal(vision.preprocess(image, size, **options), wanted)


@pytest.mark.parametrize("shape", [(400, 300), (400, 300, 3)])
def test_resize_keeps_its_axes_for_every_kind_of_result(shape, rng):
    image = rng.integers(0, 256, shape, "uint8")
    wanted = reference.vision.resize(image, (21, 10))
    with small_device():
        t, out = vkops.tensor(image, layout="planar"), vkops.tensor(wanted * 0, layout="planar")
        for found in (
            vision.resize(image, (21, 10)),
            vision.resize(t, (21, 10)),
            vision.resize(image, (21, 10), out=out),
            vkops.compile(vision.resize)(image, (21, 10)),
        ):
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    ("shape", "size", "name"),
    [((6048, 8064), 8, "lanczos"), ((8064, 3000), 8, "lanczos"), ((4000, 6000), 1, "box")],
)
@pytest.mark.slow
def test_thumbnails_at_real_size(shape, size, name, rng):
    coarse = rng.integers(0, 256, (shape[0] // 8, shape[1] // 8, 3), "uint8")
    image = coarse.repeat(8, 0).repeat(8, 1)
    wanted = Image.fromarray(image).resize((size, size), Image.Resampling[name.upper()])
    with shared_device(DRIVERS[-1], "vulkan"):
        np.testing.assert_array_equal(vision.resize(image, size, filter=name), wanted)
