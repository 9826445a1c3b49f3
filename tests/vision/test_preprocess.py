"""`vision.preprocess`, `placement` and `stream`."""

import doctest
import itertools

import numpy as np
import pytest
import torch
from PIL import Image

import vkops
from tests.conftest import DRIVERS, layouts_of, shared_device
from tests.vision import libraries
from vkops import vision
from vkops.vision import checks
from vkops.vision.boxes import cut_out

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SHAPES = [(48, 64), (90, 31), (33, 33), (200, 40), (17, 120)]


@pytest.fixture
def photos(rng):
    return [rng.integers(0, 256, (*shape, 3), "uint8") for shape in SHAPES]


def fitted(image, size, fit, like="pillow", short_side=None):
    """As torchvision and Ultralytics write it."""
    (height, width), resize = image.shape[:2], libraries.RESIZERS[like]
    if fit == "stretch":
        return resize(image, size, "bilinear")
    if fit == "crop":
        long = int(short_side * max(height, width) / min(height, width))
        image = resize(
            image, (short_side, long) if height <= width else (long, short_side), "bilinear"
        )
        top, left = (round((n - wanted) / 2) for n, wanted in zip(image.shape, size, strict=False))
        return image[top : top + size[0], left : left + size[1]]
    ratio = min(size[0] / height, size[1] / width)
    image = resize(image, (round(height * ratio), round(width * ratio)), "bilinear")
    margins = [(n - held) / 2 for n, held in zip(size, image.shape, strict=False)]
    return np.pad(
        image, [*((round(m - 0.1), round(m + 0.1)) for m in margins), (0, 0)], constant_values=114
    )


def stacked(images):
    return np.stack(images).transpose(0, 3, 1, 2)


@pytest.mark.parametrize("like", libraries.RESIZERS)
@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox"])
def test_each_step_in_order(driver_device, photos, fit, like):
    options = {"fit": fit, "like": like, "short_side": 29 if fit == "crop" else None}
    flips, size = [True, False, True, False, True], (21, 24)
    images = [
        fitted(x, size, **options)[:, :: -1 if f else 1, ::-1]
        for x, f in zip(photos, flips, strict=True)
    ]
    wanted = stacked([(x.astype("float32") / 255 - MEAN) / STD for x in images])
    for function in (vision.preprocess, vkops.reference.vision.preprocess):
        found = function(photos, size, **options, flip=flips, swap_rb=True, mean=MEAN, std=STD)
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
@pytest.mark.parametrize("size", [(8, 12), (7, 9)])
def test_every_type_and_layout(device, photos, dtype, size):
    wanted = stacked([fitted(x, size, "stretch") for x in photos])
    wanted = wanted if dtype == "uint8" else (wanted.astype("float32") / 255).astype(dtype)
    for layout in layouts_of(device):
        found = vision.preprocess(photos, size, dtype=dtype, layout=layout)
        assert getattr(found, "layout", None) == (
            layout if layout in ("packed", "texture") else None
        )
        out = vkops.tensor(np.zeros((1, 1, 1, 1), dtype), layout=layout)
        assert vision.preprocess(photos, size, dtype=dtype, out=out) is out
        for result in (found, out):
            np.testing.assert_array_equal(np.asarray(result), wanted, strict=True)


def test_every_kind_of_image(quick_device, photos):
    colour, grey = photos[0], photos[1][..., 0]
    pictures = [
        Image.fromarray(colour).convert(mode) for mode in ("P", "CMYK", "RGBA", "LA", "1", "L")
    ]
    given = [np.asfortranarray(colour), colour[::-1, ::2], grey, torch.tensor(colour), *pictures]
    plain = [
        colour,
        colour[::-1, ::2],
        np.dstack([grey] * 3),
        colour,
        *(np.asarray(p.convert("RGB")) for p in pictures),
    ]
    wanted = stacked([fitted(x, (16, 20), "stretch") for x in plain])
    np.testing.assert_array_equal(
        vision.preprocess(given, (16, 20), dtype="uint8"), wanted, strict=True
    )
    resident = [
        given[0],
        vkops.tensor(plain[1]),
        vkops.tensor(grey),
        vkops.tensor(colour, layout="packed"),
    ]
    np.testing.assert_array_equal(
        vision.preprocess(resident, (16, 20), dtype="uint8").numpy(), wanted[:4]
    )
    for hold in (np.asarray, vkops.tensor, torch.tensor):
        found = vision.preprocess(hold(np.stack([colour] * 2)), (16, 20), dtype="uint8")
        single = vision.resize(hold(colour), (16, 20))
        assert type(found) is type(single) is type(hold(colour))
        np.testing.assert_array_equal(found, wanted[[0, 0]])
        np.testing.assert_array_equal(single, wanted[0].transpose(1, 2, 0))


def test_boxes(quick_device, photos):
    boxes = [(3, 5, 30, 31), (0, 0, 31, 33), (10, 10, 11, 12)]
    for images in (photos[:3], photos[1], vkops.tensor(photos[1])):
        sources = images if isinstance(images, list) else [photos[1]] * 3
        crops = [
            x[top:bottom, left:right]
            for x, (left, top, right, bottom) in zip(sources, boxes, strict=True)
        ]
        found = vision.preprocess(images, (12, 8), boxes=boxes, dtype="uint8")
        np.testing.assert_array_equal(
            found, stacked([fitted(x, (12, 8), "stretch") for x in crops])
        )


def test_boxes_as_a_detector_gives_them(driver_device, photos):
    """Fractions, over the edge, empty, inverted and outside, in a list for each frame."""
    boxes = [
        np.array([[3.9, 5.2, 30.7, 31.99], [-8.5, -0.5, 70, np.inf], [9.1, 3, 9.9, 20]]),
        [],
        torch.tensor([[20.0, 20, 5, 30], [40, 40, 50, 50], [30, 1, 99, 9]]),
    ]
    first, _, last = images = photos[:3]
    empty = np.full((1, 1, 3), (1, 2, 3), "uint8")
    crops = first[5:31, 3:30], first, empty, empty, empty, last[1:9, 30:]
    wanted = stacked([fitted(x, (12, 8), "stretch") for x in crops])
    options = {"boxes": boxes, "fill": (1, 2, 3), "dtype": "uint8"}
    for given in (images, list(map(vkops.tensor, images))):
        np.testing.assert_array_equal(vision.preprocess(given, (12, 8), **options), wanted)
    for namespace in (vision, vkops.reference.vision):
        warped = namespace.warp(images, np.eye(3), (12, 8), edges="border", **options)
        np.testing.assert_array_equal(warped[2:5], wanted[2:5])
        np.testing.assert_array_equal(warped[0], stacked([first[5:17, 3:11]])[0])


def test_each_frames_boxes_share_its_upload(fresh):
    frames, boxes = np.zeros((2, 500, 500, 3), "uint8"), np.tile([0, 0, 500, 500], (2, 20, 1))
    with fresh(DRIVERS[-1], unified_memory=False) as device:
        assert len(vision.preprocess(frames, 4, like="opencv", boxes=boxes)) == 40
        assert device.memory().peak < 2.5 * frames.nbytes


def test_a_crop_larger_than_the_image_is_padded_with_zeros(quick_device, photos):
    found = vision.preprocess(photos[0], (15, 13), fit="crop", short_side=12, dtype="uint8")
    wanted = np.pad(fitted(photos[0], (12, 16), "stretch")[:, 2:15], [(1, 2), (0, 0), (0, 0)])
    np.testing.assert_array_equal(found, stacked([wanted]))


def test_stride(quick_device, photos):
    options = {"fit": "letterbox", "stride": 32}
    assert vision.placement((720, 1280), 640, **options)[1:] == ((12, 0), (360, 640))
    assert vision.placement((1300, 651), 640, **options)[1:] == ((0, 0), (640, 320))
    images = photos[1], photos[4]
    batch = vision.preprocess(images, 64, dtype="uint8", **options)
    assert batch.shape == (2, 3, 64, 64)
    for found, image, shape in zip(batch, images, [(64, 32), (32, 64)], strict=True):
        _, (top, left), (rows, columns) = vision.placement(image.shape, 64, **options)
        wanted = np.full((64, 64, 3), 114)
        wanted[top : top + rows, left : left + columns] = fitted(image, (rows, columns), "stretch")
        np.testing.assert_array_equal(found, wanted.transpose(2, 0, 1))
        assert vision.preprocess(image, 64, dtype="uint8", **options).shape[2:] == shape


def test_too_many_results_are_refused_before_they_are_listed(quick_device, photos, monkeypatch):
    many, seen = np.broadcast_to(photos[0], (10**6, *photos[0].shape)), []
    monkeypatch.setattr(checks, "cut_out", lambda *x: seen.append(cut_out(*x)) or seen[-1])
    for call in (
        lambda: vision.preprocess(many, 999),
        lambda: vision.preprocess([photos[0]] * 10**6, 999, layout="packed"),
        lambda: vision.preprocess(photos[0], 999, boxes=np.tile([0, 0, 9, 9], (10**6, 1))),
        lambda: vision.warp(many, np.eye(3), 999),
        lambda: next(vision.stream([many], 999)),
        lambda: vision.from_timm({"input_size": (3, 999, 999)})(many),
        lambda: vision.from_transformers({"image_processor_type": "Siglip2ImageProcessor"})(many),
    ):
        with pytest.raises(vkops.Error, match=r"GiB|memory|limit"):
            call()
    assert max(len(cutouts.images) for cutouts in seen) == 1


def test_a_batch_is_two_dispatches_and_a_new_size_builds_no_pipeline(rng):
    with vkops.Device(DRIVERS[-1], runtime="vulkan") as device:
        for turn, count in enumerate((1, 5, 60), 1):
            images = [np.zeros((*rng.integers(5, 200, 2), 3), "uint8") for _ in range(count)]
            vision.preprocess(images, 4 * count, filter="bicubic", like="pillow12", dtype="uint8")
            counters = device.counters()
            assert [counters[k] for k in ("dispatches", "submissions", "pipelines")] == [
                2 * turn,
                turn,
                2,
            ]


def test_only_the_needed_pixels_are_uploaded_and_only_once(fresh):
    frame = np.zeros((1000, 4000, 3), "uint8")
    for options, most in (({"fit": "crop"}, 0.3), ({"boxes": [(0, 0, 500, 500)] * 9}, 0.1)):
        with fresh(DRIVERS[-1], stream_bytes=1 << 30, unified_memory=False) as device:
            vision.preprocess(frame, 64, like="opencv", dtype="uint8", **options)
            # Each is held twice: staged, and on the device. The rest is the rows between passes.
            assert device.memory().peak < 2 * most * frame.nbytes + 9 * 500 * 64 * 8


def test_a_batch_past_the_limits_is_split(photos, rng):
    photos.append(rng.integers(0, 256, (300, 400, 3), "uint8"))
    wanted = stacked([fitted(x, (50, 70), "letterbox") for x in photos])
    run = lambda x: vision.preprocess(x, (50, 70), fit="letterbox", dtype="uint8")  # noqa: E731
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=1 << 16, stream_bytes=1 << 18):
        for found in (
            run(photos),
            run(list(map(vkops.tensor, photos))),
            vkops.compile(run)(photos),
        ):
            np.testing.assert_array_equal(found, wanted)
        np.testing.assert_array_equal(
            vision.resize(photos[-1], (99, 77)), fitted(photos[-1], (99, 77), "stretch")
        )


def test_inside_compile(quick_device, photos):
    chain = lambda x: vkops.max_pool2d(vision.preprocess(x, 16, mean=MEAN, std=STD), 2)  # noqa: E731
    compiled = vkops.compile(chain)
    for images in (photos, photos[::-1], photos[0]):
        np.testing.assert_array_equal(compiled(images), chain(images), strict=True)


def test_interpolate_stores_rgb_bytes_in_whole_words(quick_device, photos):
    x = photos[1].transpose(2, 0, 1)[None]
    with quick_device._engine.captured() as commands:
        found = vkops.interpolate(x, (51, 37), mode="bicubic")
    assert [(c.kernel.variant.lanes, c.kernel.name) for c in commands][-1] == (4, "unpack")
    np.testing.assert_array_equal(found, vkops.interpolate(x.copy(), (51, 37), mode="bicubic"))


def test_placement():
    assert vision.placement((480, 640), 224, fit="crop").resized == (224, 298)
    assert [vision.placement((4, n), 4, fit="crop").offset[1] for n in (5, 7, 9)] == [0, -2, -2]
    assert vision.placement((1571, 3775, 3), 1280, fit="letterbox") == (
        (533 / 1571, 1280 / 3775),
        (373, 0),
        (533, 1280),
    )


def test_a_placement_maps_boxes_and_points_both_ways():
    place = vision.placement((1080, 1920, 3), 640, fit="letterbox")
    boxes = torch.tensor([[0.0, 140, 640, 500], [320, 320, 330, 340]])
    found = place.to_source(boxes)
    torch.testing.assert_close(found, torch.tensor([[0.0, 0, 1920, 1080], [960, 540, 990, 600]]))
    torch.testing.assert_close(place.to_result(found), boxes)
    assert place.to_result([[3, 0]]).tolist() == [[1, 140]]
    assert place.to_source([]).shape == (0, 4)
    with pytest.raises(vkops.ArgumentError, match=r"boxes has shape \(1, 6\)"):
        place.to_source([[0] * 6])


def test_stream_keeps_order_and_reads_one_batch_ahead(fresh, photos):
    taken = []

    def batches():
        frame = np.empty_like(photos[0])  # A camera's buffer, which is written again each time.
        for turn in itertools.count():
            taken.append(turn)
            frame[...] = photos[0] + turn
            yield [frame, photos[turn % 5]] if turn < 40 else "the end"

    with fresh(DRIVERS[-1]) as device:
        results = vision.stream(batches(), 16, mean=MEAN, layout="channels_last")
        for turn, found in enumerate(itertools.islice(results, 40)):
            assert len(taken) == turn + 2
            wanted = vkops.reference.vision.preprocess(
                [photos[0] + turn, photos[turn % 5]], 16, mean=MEAN
            )
            np.testing.assert_array_equal(found, wanted, strict=True)
        assert device.memory().peak < 200_000
    with pytest.raises(vkops.Error, match=r"batches\[40\]: images is a str"):
        next(results)


def test_no_images_or_no_boxes_give_an_empty_batch(quick_device, photos):
    assert vision.preprocess([], (4, 6)).shape == (0, 3, 4, 6)
    assert vision.preprocess(photos[0], 4, boxes=[]).shape == (0, 3, 4, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boxes": [(0, 0, 4, 4), (0, 0, np.nan, 4)]}, r"boxes\[1\]=.* holds NaN"),
        ({"boxes": [np.ones((2, 4))] * 3}, "boxes has 3 arrays for 2 images"),
        ({"boxes": [[], np.ones((2, 6))]}, r"boxes\[1\] has shape \(2, 6\)"),
        ({"stride": 32}, "stride=32 does not apply to fit='stretch'"),
        *(
            ({"images": [Image.new(mode, (4, 4), 4000)]}, f"has mode '{mode}'.* vkops.interpolate")
            for mode in ("I;16", "I;16B", "I", "F")
        ),
        ({"boxes": [(0, 0, 4, 4)] * 3}, r"boxes has shape \(3, 4\) for 2 images"),
        ({"mean": (0, 0)}, "mean=.* for 3 channels"),
        ({"std": (1, 0, 1)}, "std=.* holds 0"),
        ({"flip": [True] * 3}, "flip=.* for 2 results"),
        ({"like": "opencv", "filter": "lanczos"}, "has no filter='lanczos'; give one of nearest"),
        ({"dtype": "uint8", "mean": 0.5}, "do not apply"),
        (
            {"images": [np.zeros((8, 8), "uint8"), np.zeros((3, 8, 8), "uint8")]},
            r"images\[1\].* looks channels-first",
        ),
        ({"images": [np.zeros((8, 8, 3))]}, r"images\[0\] has type float64"),
        ({"images": [np.zeros((1, 200_000), "uint8")]}, "past the limit of 16384"),
    ],
)
def test_bad_input(photos, options, message):
    with pytest.raises(vkops.Error, match=f"vision.preprocess: .*{message}"):
        vision.preprocess(**{"images": photos[:2], "size": 8} | options)


def test_docstrings(quick_device):
    assert doctest.testmod(vision, extraglobs={"vkops": vkops, "np": np}) == (0, 15)


def test_a_batch_of_bytes_is_uploaded_as_it_lies(quick_device):
    assert vkops.tensor(np.zeros((2, 64, 48, 3), "uint8")).layout == "planar"


def test_meta(photos):
    assert vkops.meta.vision.resize((480, 640, 3), (8, 9)) == (8, 9, 3)
    assert vkops.meta.vision.preprocess([(480, 640), photos[0]], 7) == (2, 3, 7, 7)
    with pytest.raises(vkops.Error, match="channels-first"):
        vkops.meta.vision.preprocess((2, 3, 480, 640), 7)


def test_under_torch_compile_with_boxes_that_have_gradients(photos, capfd):
    boxes, photo = torch.tensor([[1.0, 2, 30, 31]], requires_grad=True), torch.tensor(photos[0])
    call = lambda x: vision.preprocess(x, 8, boxes=boxes) * 2  # noqa: E731
    assert torch.equal(torch.compile(call, backend="eager")(photo), call(photo))
    assert "Traceback" not in capfd.readouterr().err
    with pytest.raises(vkops.Error, match="boxes has no values inside compile"):
        vkops.compile(lambda x, b: vision.preprocess(x, 8, boxes=b))(
            photos[0], np.ones((1, 4), "f")
        )
