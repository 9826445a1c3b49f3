"""Too many boxes are refused at once, however they are given."""

from unittest import mock

import numpy as np
import pytest

import vkops
from vkops import vision
from vkops.vision import checks, warping

IMAGE, BOX, MANY = np.zeros((9, 9, 3), "uint8"), [0, 0, 9, 9], 10**6


@pytest.mark.parametrize(
    ("images", "boxes"),
    [
        (np.broadcast_to(IMAGE, (MANY, 9, 9, 3)), np.broadcast_to(BOX, (MANY, 1, 4))),
        ([IMAGE] * 2, [[], np.broadcast_to(BOX, (MANY, 4))]),
        (IMAGE, [BOX] * MANY),
    ],
    ids=["an array for all", "an array for each", "a list"],
)
def test_only_the_first_box_is_read(images, boxes):
    message = r"^vision.preprocess: the result would have shape \(1000000, 3, 999, 999\)"
    with (
        mock.patch.object(checks, "cut_out", wraps=checks.cut_out) as cut_out,
        pytest.raises(vkops.Error, match=message),
    ):
        vision.preprocess(images, 999, boxes=boxes)
    assert [len(call.args[1]) for call in cut_out.call_args_list] == [1]


@pytest.mark.parametrize("matrices", [np.broadcast_to(np.eye(3), (MANY, 3, 3)), [np.eye(3)] * MANY])
def test_too_many_matrices_are_not_read(matrices):
    with mock.patch.object(warping, "matrices_of", wraps=warping.matrices_of) as read:
        with pytest.raises(vkops.Error, match=r"shape \(1000000, 3, 999, 999\)"):
            vision.warp(IMAGE, matrices, 999)
        with pytest.raises(vkops.Error, match="1000000 matrices for 2 images"):
            vision.warp([IMAGE] * 2, matrices, 1)
    assert all(len(call.args[0]) < MANY for call in read.call_args_list)
