"""A compiled function gives what the plain one gives, or raises, whatever changes between calls."""

import dataclasses
import pickle
import random
import threading

import numpy as np
import pytest

import vkops
from vkops.calls import snapshots

pytestmark = pytest.mark.usefixtures("quick_device")
X = np.arange(256, dtype="float32").reshape(1, 16, 16)
both_modes = pytest.mark.parametrize("static", [False, True])


class Pose:
    def __init__(self, shift):
        self.matrix = np.array([[1.0, 0, shift], [0, 1, 0]])


@both_modes
def test_an_argument_that_holds_a_new_matrix(static):
    def moved(x, pose):
        return vkops.ndimage.affine_transform(x, pose.matrix, order=0)

    compiled, kept = vkops.compile(moved, static=static), Pose(0)
    for shift in range(8):
        kept.matrix[0, 2] = shift
        for pose in Pose(shift), kept:
            np.testing.assert_array_equal(compiled(X[0], pose), moved(X[0], pose))


def test_a_random_crop_is_drawn_each_time():
    def crop(x):
        left = random.randrange(8)
        return vkops.max_pool2d(x[..., left : left + 8], 2)

    found = []
    for fn in crop, vkops.compile(crop):
        random.seed(0)
        found.append([fn(X).max() for _ in range(12)])
    assert found[0] == found[1]
    assert len({*found[0]}) > 3


@both_modes
@pytest.mark.parametrize("shape", [(16,), (1, 16, 16)])
def test_an_outside_array_counts_as_it_is_at_each_use(static, shape):
    outside = np.zeros(shape, "float32")

    def total(x):
        for value in 1, 2, 3:
            outside[...] = value
            x = x + outside
        return x

    np.testing.assert_array_equal(vkops.compile(total, static=static)(X), X + 6)


def test_an_option_that_changes_after_its_call():
    def shrink(x):
        window = [2, 2]
        x = vkops.max_pool2d(x, window)
        window[0] = rows
        return vkops.max_pool2d(x, window)

    for rows in 1, 4:  # noqa: B007  # The second graph starts with steps that are cached.
        np.testing.assert_array_equal(vkops.compile(shrink)(X), shrink(X))


def test_a_write_to_an_array_that_was_not_copied_raises(monkeypatch):
    monkeypatch.setattr(snapshots, "LARGEST_COPIED", 0)
    outside = X.copy()

    def spoils(x):
        total = x + outside
        outside[0, 3, 3] += 1
        return total

    for x in X, outside:
        with pytest.raises(vkops.ArgumentError, match="was written before the graph"):
            vkops.compile(spoils)(x)


@dataclasses.dataclass
class Tracker:
    frame: np.ndarray
    calls: int = 0
    last: object = None


def test_what_a_function_stores_in_its_arguments_stays():
    @vkops.compile
    def track(tracker, sample, log):
        tracker.calls += 1
        tracker.last = vkops.max_pool2d(tracker.frame, 2)
        sample["half"] = vkops.avg_pool2d(sample.pop("other"), 2)
        log.append(tracker.last + 1)
        return sample

    tracker, sample, log = Tracker(X), {"x": X, "other": -X}, []
    assert track(tracker, sample, log) is sample
    assert (tracker.calls, [*sample]) == (1, ["x", "half"])
    assert tracker.frame is sample["x"] is X
    np.testing.assert_array_equal(tracker.last, vkops.max_pool2d(X, 2))
    np.testing.assert_array_equal(sample["half"], vkops.avg_pool2d(-X, 2))
    np.testing.assert_array_equal(log, [tracker.last + 1])


@pytest.mark.parametrize("hold", [np.asarray, vkops.tensor])
def test_arithmetic_in_place(hold):
    def through_another_name(x):
        first = second = vkops.max_pool2d(x, 2)
        first += 1
        return second

    x = hold(X)
    np.testing.assert_array_equal(vkops.compile(through_another_name)(x), through_another_name(x))


def test_a_write_through_a_view_or_to_an_argument_raises():
    def through_a_view(x):
        whole = x * 2
        part = whole[0]
        part += 1
        return whole

    for fn in through_a_view, lambda x: x.__iadd__(1):
        with pytest.raises(vkops.ArgumentError, match=r"x = x \+ y"):
            vkops.compile(fn)(X)


def test_a_static_function_runs_once_for_each_set_of_arguments():
    runs, offset = [], np.ones(16, "float32")

    def pooled(x, window):
        runs.append(window)
        return vkops.max_pool2d(x + offset, window), np.zeros(2)

    compiled = vkops.compile(pooled, static=True)
    for window in 2, 2, [4, 4], [4, 4], 2:
        found, constant = compiled(X, window)
        np.testing.assert_array_equal(found, vkops.max_pool2d(X + 1, window))
        assert constant.tolist() == [0, 0]
        constant += 1
    assert runs == [2, [4, 4]]
    assert pickle.loads(pickle.dumps(vkops.compile(vkops.max_pool2d, static=True))).static


@pytest.mark.parametrize("value", [threading.Lock(), (lambda held: lambda: held)([])])
def test_a_static_function_refuses_an_argument_that_has_no_value(value):
    with pytest.raises(vkops.ArgumentTypeError, match="static=True needs the value"):
        vkops.compile(lambda x, _: x * 2, static=True)(X, value)


def test_another_thread_can_use_the_device_while_a_function_runs():
    resident = vkops.tensor(X)

    def waits(x):
        other = threading.Thread(target=vkops.max_pool2d, args=(resident, 2))
        other.start()
        other.join(20)
        return x * (not other.is_alive())

    np.testing.assert_array_equal(vkops.compile(waits)(X), X)


TABLE = np.arange(6, dtype="uint8").reshape(3, 2)


@pytest.mark.parametrize("hold", [np.asarray, vkops.tensor])
@pytest.mark.parametrize(("label", "dtype"), [(255, "uint8"), (3, "uint64"), (-4, "int32")])
def test_an_index_out_of_range_raises(hold, label, dtype):
    table, labels = vkops.tensor(TABLE), hold(np.array([[0, label]], dtype))
    for look_up in table.__getitem__, vkops.compile(lambda x: table[x]):
        with pytest.raises(IndexError, match=f"index {label} is out of range for a table of 3"):
            look_up(labels).numpy()
    with pytest.raises(IndexError, match=f"index {label} is"):
        vkops.compile(lambda x: table[x * 1])(labels).numpy()


def test_indices_that_are_known_to_be_in_range_are_not_downloaded(quick_device):
    table, scores = vkops.tensor(TABLE), vkops.tensor(X[0, :3])
    for fn in (
        lambda x: table[vkops.argmax(x, 0).astype("uint8")],
        lambda x: table[vkops.clamp(x.astype("int32"), -3, 2)],
    ):
        assert len(vkops.explain(fn, scores).splitlines()[-1].split()) == 2
        np.testing.assert_array_equal(vkops.compile(fn)(scores), fn(scores))
