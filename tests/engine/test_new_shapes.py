"""What a call keeps for other shapes, for its own parts, and for the next frame."""

from unittest import mock

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, open_device, shared_device
from vkops import reference, vision
from vkops.engine import wiring
from vkops.schedules import table
from vkops.vision import axes, resizing

CALLS = {
    "max": lambda ops, x: ops.max_pool2d(x, 3, 2, 1),
    "nearest": lambda ops, x: ops.upsample_nearest2d(x, scale_factors=1.5),
    "labels": lambda ops, x: ops.argmax(ops.interpolate(x, scale_factor=2, mode="bilinear"), 1),
}


def spy(owner, name):
    return mock.patch.object(owner, name, side_effect=getattr(owner, name), autospec=True)


@pytest.mark.parametrize("name", CALLS)
def test_shapes_of_one_class_share_their_wiring_and_stay_right(name, rng):
    call = vkops.compile(lambda x: CALLS[name](vkops, x))
    with shared_device(DRIVERS[-1], "vulkan", kind="discrete"):
        before = wiring.wiring_of.cache_info().misses
        for size in rng.integers(50, 64, (12, 2)).tolist():
            x = rng.integers(0, 99, (1, 4, *size)).astype("float32")
            np.testing.assert_array_equal(call(vkops.tensor(x)), CALLS[name](reference, x))
        assert wiring.wiring_of.cache_info().misses <= before + 3


def test_a_split_call_is_planned_once(rng):
    x = rng.standard_normal((8, 4, 60, 60), "float32")
    with open_device(DRIVERS[-1], "vulkan", stream_bytes=1 << 19) as device:
        vkops.max_pool2d(x, 2)
        assert device.counters()["dispatches"] > 4
        with (
            spy(table, "launches") as launches,
            spy(type(device._engine.executor), "steps") as steps,
        ):
            np.testing.assert_array_equal(vkops.max_pool2d(-x, 2), reference.max_pool2d(-x, 2))
        assert not launches.call_count + steps.call_count


def test_frames_of_one_shape_replay_and_other_calls_find_their_weights(quick_device, rng):
    first, second = rng.integers(0, 256, (2, 71, 93, 3), "uint8")
    vision.preprocess(first, (21, 28))
    with spy(resizing.Resizing, "draft") as draft, spy(axes, "_make") as make:
        found = vision.preprocess(second, (21, 28))
        assert not draft.call_count
        other = vision.preprocess([first, second], (21, 28), swap_rb=True)
        assert (draft.call_count, make.call_count) == (1, 0)
    np.testing.assert_array_equal(found, reference.vision.preprocess(second, (21, 28)))
    np.testing.assert_array_equal(other[1, ::-1], found[0])


def test_a_replay_sees_options_that_were_changed_in_place(quick_device, rng):
    frame, box, mean = rng.integers(0, 256, (40, 50, 3), "uint8"), np.array([0, 0, 20, 20]), [0.0]
    for turn in range(3):
        box[2], mean[0] = 20 + turn, turn / 4
        wanted = reference.vision.preprocess(frame[:20, : 20 + turn], 8, mean=turn / 4)
        np.testing.assert_array_equal(vision.preprocess(frame, 8, boxes=box, mean=mean), wanted)
