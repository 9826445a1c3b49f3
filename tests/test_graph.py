"""`vkops.compile`."""

import cProfile
import dataclasses
import pickle
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import vkops
from tests.conftest import EVERY_DEVICE, layouts_of
from vkops import reference
from vkops.calls import graph_builder
from vkops.diagnostics.check.compare import mismatch
from vkops.support import trees


def decoder(operators, deep, skip, window=3):
    enlarged = operators.upsample_nearest2d(
        operators.avg_pool2d(deep, window, 1, 1), skip.shape[2:]
    )
    values, indices = operators.max_pool2d(skip, 2, return_indices=True)
    return operators.interpolate(enlarged, scale_factor=0.7, mode="bilinear"), values, indices


@vkops.compile
def halve(x, window=2):
    return vkops.max_pool2d(x, window)


class Holder:
    def __init__(self, x, window=2):
        self.x, self.window = x, window


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object


def normal(rng, *shape):
    return rng.standard_normal(shape, "float32")


def test_follows_new_shapes_and_never_changes_an_earlier_result(device, rng):
    compiled, kept = vkops.compile(decoder), []
    for layout in (None, *layouts_of(device)):
        for deep, skip in [
            ((5, 6), (11, 13)),
            ((9, 4), (30, 7)),
            ((5, 6), (11, 13)),
            ((5, 6), (8, 8)),
        ]:
            arrays = normal(rng, 2, 5, *deep), normal(rng, 1, 3, *skip)
            operands = [vkops.tensor(x, layout=layout) if layout else x for x in arrays]
            results = compiled(vkops, *operands)
            assert {getattr(result, "layout", None) for result in results} == {layout}
            kept.append((results, decoder(vkops, *arrays)))
    for results, eager in kept:
        assert mismatch(results, eager, exact=True) is None


@pytest.mark.parametrize(("unified", "static"), [(True, True), (False, False)])
def test_the_same_shapes_replay_in_one_submission(fresh, unified, static, rng):
    traces = []

    @partial(vkops.compile, static=static)
    def chain(x):
        traces.append(x.shape)
        return decoder(vkops, x, x)

    with fresh(unified_memory=unified) as device:
        for _ in range(2):
            chain(normal(rng, 1, 8, 200, 200))
        before, x = device.counters(), normal(rng, 1, 8, 200, 200)
        results, after = chain(x), device.counters()
    submissions = after.pop("submissions") - before.pop("submissions")
    assert after.pop("dispatches") > before.pop("dispatches")
    transfers = after.pop("transfers") - before.pop("transfers")
    assert transfers == (0 if unified or device.runtime == "kompute" else 1 + len(results))
    assert (after, len(traces)) == (before, 1 if static else 3)
    assert submissions == 1 or device.runtime == "kompute"
    assert mismatch(results, decoder(reference, x, x), exact=False) is None


@pytest.mark.slow
def test_smaller_shapes_allocate_nothing_and_build_few_pipelines(fresh, rng):
    def chain(operators, x):
        pooled = operators.max_pool2d(operators.avg_pool2d(x, 3, 1, 1), 2)
        return operators.upsample_nearest2d(pooled, x.shape[2:])

    compiled, sizes = vkops.compile(chain), rng.permutation(np.mgrid[4:96, 4:96].reshape(2, -1).T)
    with fresh() as device:
        for layout in layouts_of(device)[2:]:
            compiled(vkops, vkops.tensor(normal(rng, 1, 8, 96, 96), layout=layout)).numpy()
            warm = device.counters()
            for size in sizes[: 500 if EVERY_DEVICE else 200]:
                x = normal(rng, 1, 8, *size)
                result = compiled(vkops, vkops.tensor(x, layout=layout))
                np.testing.assert_allclose(result, chain(reference, x), atol=1e-5)
            assert device.counters()["allocations"] == warm["allocations"]
            # Small tensors take the general kernels; Kompute has a pipeline for each class of grid.
            built = device.counters()["pipelines"] - warm["pipelines"]
            assert built <= {"vulkan": 3, "kompute": 25}[device.runtime]


def test_intermediates_share_memory(fresh, rng):
    @vkops.compile
    def deep(x):
        for _ in range(12):
            x = vkops.max_pool2d(x, 3, 1, 1)
        return x

    x = normal(rng, 1, 8, 64, 64)
    with fresh() as device:
        for layout in layouts_of(device)[2:]:
            t = vkops.tensor(x, layout=layout)
            device.empty_cache()
            result = deep(t)
            assert device.memory().peak < 4.1 * x.nbytes  # The input, the output and two between.
            np.testing.assert_array_equal(result, reference.max_pool2d(x, 25, 1, 12))
            del result


def test_a_refused_shape_raises_the_usual_error_and_leaves_the_graph_usable(device, rng):
    x = normal(rng, 1, 2, 6, 6)
    halve(x)
    with pytest.raises(vkops.ArgumentError, match="max_pool2d: kernel_size=2"):
        halve(normal(rng, 1, 2, 1, 6))
    for window in (2, 3, [1, 2]):
        np.testing.assert_array_equal(halve(x, window=window), reference.max_pool2d(x, window))
    with pytest.raises(vkops.ArgumentTypeError, match=r"2\.0"):
        halve(x, window=2.0)


def test_structures_constants_and_nested_graphs(device, rng):
    x, constant = normal(rng, 1, 4, 6, 6), normal(rng, 1, 4, 8, 8)

    @vkops.compile
    def mixed(inputs, *, label):
        pooled = halve(vkops.tensor(inputs["x"], layout="packed"))
        return {"same": inputs["x"], "twice": [pooled, pooled], "host": halve(constant), label: 7}

    for _ in range(2):
        constant += 1
        results = mixed({"x": x}, label="seven")
        assert (results["seven"], results["twice"][0].layout) == (7, "packed")
        assert not np.shares_memory(results["same"], x)
        np.testing.assert_array_equal(results["same"], x)
        np.testing.assert_array_equal(results["twice"][1], reference.max_pool2d(x, 2))
        np.testing.assert_array_equal(results["host"], reference.max_pool2d(constant, 2))


def test_unpooling_indices_are_checked_inside_a_graph(device):
    there_and_back = vkops.compile(
        lambda x: vkops.max_unpool1d(*vkops.max_pool1d(x, 3, 2, return_indices=True), 2)
    )
    rising = np.arange(5, dtype="float32")[None, None]
    assert there_and_back(-rising).ravel().tolist() == [0, 0, -2, 0]
    with pytest.raises(vkops.ArgumentError, match="indices holds 4"):
        there_and_back(rising)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x.sum(),
        lambda x: x**2,
        np.abs,
        lambda x: Holder(halve(x)),
        lambda x: x if x[0, 0, 0, 0] == 0 else -x,
        lambda x: vkops.max_pool2d(x, 1, out=x),
    ],
)
def test_what_cannot_be_traced_is_refused(misuse, rng):
    with pytest.raises(vkops.Error, match=r"inside vkops\.compile"):
        vkops.compile(misuse)(normal(rng, 1, 1, 4, 4))


def test_compiled_functions_pickle(rng):
    x = normal(rng, 1, 2, 6, 6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(halve))(x), halve(x))
    copy = pickle.loads(pickle.dumps(vkops.compile(decoder)))
    assert mismatch(copy(vkops, x, x), decoder(vkops, x, x), exact=True) is None


def test_changed_attributes_and_rebound_arrays_are_noticed(rng):
    holder, outer = Holder(normal(rng, 1, 1, 8, 8)), normal(rng, 1, 1, 8, 8)
    compiled = vkops.compile(lambda held: Pair(halve(held.x, held.window), halve(outer)))
    for change in ("none", "array", "window", "outer"):
        holder.x = holder.x + 1 if change == "array" else holder.x
        holder.window += change == "window"
        outer = outer + 1 if change == "outer" else outer
        pair = compiled(holder)
        np.testing.assert_array_equal(pair.first, reference.max_pool2d(holder.x, holder.window))
        np.testing.assert_array_equal(pair.second, reference.max_pool2d(outer, 2))


class Camera:
    def run(self, x):
        return vkops.max_pool2d(self.frame, 2)


FRAMES = {}


def latest():
    return FRAMES["a"]


@pytest.mark.parametrize("hold", [np.asarray, vkops.tensor])
def test_a_captured_array_is_never_stale_and_its_plan_is_reused(fresh, hold):
    camera = Camera()
    ways = [
        camera.run,
        lambda x: vkops.max_pool2d(latest(), 2),
        lambda x: next(vkops.max_pool2d(FRAMES[key], 2) for key in "a"),
        lambda x: vkops.max_pool2d(vkops.tensor(FRAMES["a"]), 2),
        lambda x: vkops.max_pool2d(np.asarray(FRAMES["a"]) * 1, 2),
        lambda x: x[..., :1, :1] * FRAMES["a"][0, 0, 0, :2],
    ]
    with fresh() as device, patch.object(graph_builder, "Plan", wraps=graph_builder.Plan) as plan:
        for compiled in map(vkops.compile, ways):
            for value, side in ((1, 4), (2, 4), (3, 4), (4, 6)):
                camera.frame = FRAMES["a"] = hold(np.full((1, 1, side, side), value, "float32"))
                plan.reset_mock()
                result = compiled(np.ones((1, 1, 4, 4), "float32"))
                assert plan.call_count == 0 or value != 3
                assert (np.asarray(result) == value).all()
    FRAMES.clear()
    assert device.counters()["dispatches"] > 0


@pytest.mark.parametrize("wrap", [float, np.float32, lambda x: [x], lambda x: {"by": (x,)}])
def test_the_two_zeros_are_two_arguments(wrap):
    def scaled(x, factor):
        return x * trees.split(factor, np.isscalar)[0][0]

    x = np.ones((2, 2), "float32")
    for compiled in vkops.compile(scaled), vkops.compile(scaled, static=True):
        assert [np.signbit(compiled(x, wrap(zero))).all() for zero in (0.0, -0.0)] == [False, True]


def python_calls(action):
    profile = cProfile.Profile()
    profile.runcall(action)
    return sum(entry.callcount for entry in profile.getstats())


def deep(a, steps):
    for _ in range(steps):
        a = a * a + a
    return a


def joined(x, count):
    parts = [x * 2 for _ in range(count)]
    return vkops.cat([*parts, *[x] * count, *parts])


@pytest.mark.parametrize("fn", [deep, joined])
@pytest.mark.slow
def test_planning_is_linear(fn):
    x = np.full((4, 4), -0.25, "float32")
    np.testing.assert_array_equal(vkops.compile(deep)(x, 30), deep(x, 30))
    with vkops.Device():
        few, many = (python_calls(partial(vkops.explain, fn, x, n)) for n in (30, 300))
    assert many < 12 * few
    assert len(vkops.explain(deep, x, 6)) < 400


def test_a_decorator_takes_static():
    runs = []

    @vkops.compile(static=True)
    def halved(x):
        runs.append(x.shape)
        return vkops.max_pool2d(x, 2)

    found = [halved(np.full((1, 2, 2), n, "float32")).item() for n in (3, 4)]
    assert (found, runs) == ([3, 4], [(1, 2, 2)])
