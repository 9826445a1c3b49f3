"""`roi_align`, against ONNX Runtime's."""

import numpy as np
import pytest
import torch
from torch import nn

import vkops
import vkops.torch
from tests import oracle
from vkops.diagnostics.bench.peers import onnx_roi_align
from vkops.diagnostics.check.cases import Case

SQUARE = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)


def test_known_values_from_boxes_in_any_form(device):
    box = np.array([[1, 1, 3, 3]])
    for boxes in (
        [box],
        [vkops.tensor(box)],
        [[0, 1, 1, 3, 3]],
        np.insert(box, 0, 0, 1),
        [box.tolist()],
    ):
        for aligned, wanted in (True, [5, 6, 9, 10]), (False, [7.5, 8.5, 11.5, 12.5]):
            assert np.ravel(vkops.roi_align(SQUARE, boxes, 2, aligned=aligned)).tolist() == wanted
    pair, none = torch.tensor(SQUARE).repeat(2, 1, 1, 1).cumsum(0), []
    assert vkops.roi_align(pair, [none, torch.tensor(box)], 1, aligned=True).item() == 15
    for boxes in ([], np.zeros((0, 5)), [np.zeros((0, 4))]):
        assert vkops.roi_align(SQUARE, boxes, 3).shape == (0, 1, 3, 3)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [-1, 2])
def test_against_onnx_runtime(driver_device, aligned, ratio, rng):
    x, corners = rng.standard_normal((3, 21, 30, 40), "float32"), rng.uniform(-30, 80, (40, 2))
    ends = corners + rng.uniform(0, 90, (40, 2)) * (rng.random((40, 1)) > 0.1)
    boxes = np.column_stack([rng.integers(0, 3, 40), corners, ends]).astype("float32")
    options = {
        "output_size": (3, 5),
        "spatial_scale": 0.5,
        "sampling_ratio": ratio,
        "aligned": aligned,
    }
    case = Case("roi_align", (x, boxes), options)
    oracle.check(case, oracle.run(case), onnx_roi_align(**options)(x, boxes))


def test_a_bin_of_very_many_samples(driver_device, rng):
    boxes = np.float32([[0, 3, 5, 395, 290], [0, -3000, -4000, 5000, 200], [0, 1, 1, 4, 4]])
    for dtype in ("float32", "float16"):
        case = Case(
            "roi_align", (rng.random((1, 1, 300, 400)).astype(dtype), boxes), {"output_size": 1}
        )
        for direction in (case, case.backward(rng)):
            oracle.check(direction, oracle.run(direction), direction.expected)


def test_wild_boxes_read_nothing_and_end(driver_device):
    wild = (np.nan, np.inf, -np.inf, 1e38, -1e38)
    boxes = np.float32([[0, a, a, b, b] for a in wild for b in wild])
    found = vkops.roi_align(SQUARE, boxes, 2)
    assert np.abs(found).max() < 1e-9
    assert np.abs(vkops.grad.roi_align(found + 1, SQUARE, boxes, 2)).max() < 1e-9


@pytest.mark.parametrize("image", [1, -1, 0.5, np.nan])
def test_an_image_that_is_not_in_the_batch(image):
    boxes, align = np.float32([[0, 0, 0, 2, 2], [image, 0, 0, 2, 2]]), vkops.roi_align
    for call in (
        align,
        vkops.reference.roi_align,
        vkops.compile(lambda x, b, n: align(x, b * 1, n)),
    ):
        with pytest.raises(vkops.Error, match=r"roi_align: boxes\[1\] is in image .* from 0 to 0"):
            call(SQUARE, boxes, 2)


def test_convert_moves_torchvisions_op():
    class Head(nn.Module):
        def forward(self, x, rois):
            return torch.ops.torchvision.roi_align(x, rois, 1.0, 2, 2, -1, True)

    with torch.library._scoped_library("torchvision", "FRAGMENT") as library:
        library.define(
            "roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height,"
            " SymInt pooled_width, int sampling_ratio, bool aligned) -> Tensor"
        )
        model = Head()
        assert vkops.torch.convert(model).moved == [("", "roi_align")]
        found = model(torch.tensor(SQUARE), torch.tensor([[0.0, 1, 1, 3, 3]]))
    assert found.ravel().tolist() == [5, 6, 9, 10]
