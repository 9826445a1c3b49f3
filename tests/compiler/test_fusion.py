"""A fused graph gives the bits of its eager calls, in fewer dispatches."""

import doctest

import numpy as np
import pytest

import vkops
from tests.conftest import DRIVERS, in_turn, layouts_of, shared_device, specialised
from vkops import amax, argmax, avg_pool2d, cat, clamp, interpolate, max_pool2d, pad, where
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import values
from vkops.operators.common.draws import pick

# Each takes a tensor and one of twice its size.
ONE_DISPATCH = {
    "labels": lambda x, _: argmax(interpolate(x, (45, 52), mode="bilinear"), 1).astype("uint8"),
    "pyramid": lambda top, lateral: lateral + interpolate(top, scale_factor=2),
    "peaks": lambda _, h: where(max_pool2d(h, 3, 1, 1) == h, h, 0.0),
    "crop": lambda _, x: avg_pool2d(x[:, :, 4:-4, 6:-2], 2) * 2 - 1,
    "padded": lambda x, _: max_pool2d(pad(x.astype("float16"), (2, 1, 0, 3), "reflect"), 3, 2),
    "two inputs": lambda x, y: interpolate(x - y[..., ::2, 1::2], (7, 9), mode="bicubic")[0, 1:4],
    "padded after": lambda x, _: pad(avg_pool2d(x, 3)[..., ::-1], (1, 2, 3, 0, 1, 1), value=7),
    "to bytes": lambda x, _: (
        clamp(interpolate(x, 17) * 99, 0, 255).astype("uint8").permute(0, 2, 3, 1)
    ),
    "scores": lambda _, x: amax(avg_pool2d(-x, 3, 1, 1), 1) > 0.5,
    "nearest labels": lambda x, _: argmax(interpolate(x, scale_factor=2), 1),
    "indices": lambda x, _: max_pool2d(x[:, 1:] * x[:, :1], 2, return_indices=True),
    "pointwise": lambda x, y: where(x > 0, x, x * 0.1) / y[:, :, :1, :1],
}


def dispatched(device, function, *operands):
    if not device.limits.unified_memory:  # The first call also copies its tables over.
        function(*operands)
    before = device.counters()["dispatches"]
    results = function(*operands)
    return results, device.counters()["dispatches"] - before


def inputs(rng, batch=2, channels=6, special=True):
    shapes = (batch, channels, 12, 16), (batch, channels, 24, 32)
    return [values(rng, shape, np.dtype("float32"), special=special) for shape in shapes]


@pytest.mark.parametrize("name", ONE_DISPATCH)
def test_one_dispatch_with_the_eager_bits(device, name, rng):
    function, arrays = ONE_DISPATCH[name], inputs(rng)
    eager = function(*map(vkops.tensor, arrays))
    layout = dict(in_turn(device, list(ONE_DISPATCH), layouts_of(device)))[name]
    with specialised(device):
        tensors = [vkops.tensor(x, layout=layout) for x in arrays]
        results, count = dispatched(device, vkops.compile(function), *tensors)
    assert (mismatch(results, eager, exact=True), count) == (None, 1), layout


@pytest.mark.parametrize("name", ONE_DISPATCH)
def test_a_fused_graph_is_split_like_any_other(name, rng):
    function, arrays = ONE_DISPATCH[name], inputs(rng)
    with shared_device(DRIVERS[-1], "vulkan"):
        eager = function(*map(vkops.tensor, arrays))
    with shared_device(DRIVERS[-1], "vulkan", binding_bytes=4096):
        for operands in (arrays, [vkops.tensor(x, layout="packed") for x in arrays]):
            assert mismatch(vkops.compile(function)(*operands), eager, exact=True) is None


@pytest.mark.parametrize(
    "core",
    [
        lambda x: max_pool2d(x, 3, 2, 1),
        lambda x: vkops.adaptive_avg_pool2d(x, 1),
        lambda x: interpolate(x, (20, 21), mode="bicubic", antialias=True),
    ],
    ids=["tile", "cluster", "separable"],
)
def test_fusion_keeps_a_gpus_schedule(core, rng):
    def schedules(function):
        lines = vkops.explain(function, t).splitlines()[1:-1]
        return [line.split("# ")[1].split(",")[0] for line in lines]

    def longer(x):
        return core(x * 2) + 1

    with shared_device(DRIVERS[-1], "vulkan", kind="discrete"):
        t = vkops.tensor(rng.standard_normal((2, 8, 45, 47), "float32"), layout="planar")
        assert schedules(longer) == schedules(core)
        assert mismatch(vkops.compile(longer)(t), longer(t), exact=True) is None


@pytest.mark.slow
def test_labels_leave_no_intermediate_in_memory(fresh, rng):
    logits = rng.standard_normal((1, 21, 90, 160), "float32")
    labels = vkops.compile(
        lambda x: argmax(interpolate(x, (720, 1280), mode="bilinear"), 1).astype("uint8")
    )
    with fresh(DRIVERS[-1]) as device:
        mask = labels(logits)
        assert (
            device.memory().peak < logits.nbytes + 2 * mask.nbytes
            or device.limits.kind != "software"
        )
        np.testing.assert_array_equal(
            mask, interpolate(logits, (720, 1280), mode="bilinear").argmax(1)
        )


@pytest.mark.parametrize(
    "core", [lambda x: avg_pool2d(x, 3, 1), lambda x: interpolate(x, (7, 5), mode="bicubic")]
)
def test_a_reduction_whose_last_tile_has_fewer_rows(driver_device, core, rng):
    x, labels = rng.standard_normal((3, 6, 13, 9), "float32") - 5, lambda x: argmax(core(x), 1)
    wanted = labels(x)
    with specialised(driver_device):
        np.testing.assert_array_equal(vkops.compile(labels)(x), wanted)


def sppf(x):
    levels = [x]
    for _ in range(3):
        levels.append(max_pool2d(levels[-1], 5, 1, 2))
    return cat(levels, 1)


@pytest.mark.parametrize(("batch", "channels"), [(1, 8), (2, 5)])
def test_sppf_copies_only_its_input(device, batch, channels, rng):
    x = inputs(rng, batch, channels, special=False)[0]
    wanted = np.concatenate(
        [x, *(vkops.reference.max_pool2d(x, k, 1, k // 2) for k in (5, 9, 13))], 1
    )
    for layout in layouts_of(device)[:3]:
        t = vkops.tensor(x, layout=layout)
        vkops.compile(sppf)(t)  # A discrete GPU's first call also copies its tables over.
        device.synchronize()
        with device._engine.captured() as commands:
            result = vkops.compile(sppf)(t)
        np.testing.assert_array_equal(result, wanted)
        assert [command.level for command in commands] == [0, 0, 1, 2]


STEPS = [
    lambda x, r: x[..., r.integers(2) :: pick(r, (1, 2)), :: pick(r, (1, -1))],
    lambda x, r: x[:, r.integers(x.shape[1]) :],
    lambda x, r: x.permute(*pick(r, [(0, 1, 3, 2), (1, 0, 2, 3), (0, 2, 1, 3)])),
    lambda x, r: pad(x, (1, 0, 0, 1), pick(r, ("constant", "replicate", "circular"))),
    lambda x, r: x.astype(pick(r, ("float16", "int16"))).astype("float32"),
    lambda x, r: x * 1.5 - x[:, :1],
    lambda x, r: where(x > 0.25, x, -x) / 3,
    lambda x, r: x + vkops.adaptive_avg_pool2d(x, 1),
    lambda x, r: cat([x, max_pool2d(x, 3, 1, 1), x * 2][r.integers(2) :], int(r.integers(4))),
    lambda x, r: avg_pool2d(x, 2, ceil_mode=True),
    lambda x, r: max_pool2d(x, 3, int(r.integers(1, 3)), 1),
    lambda x, r: max_pool2d(x, 1, return_indices=True)[0],
    lambda x, r: interpolate(x, (9, 12), mode=pick(r, ("nearest", "bilinear", "area"))),
    lambda x, r: interpolate(x, (3, 4), mode="bicubic", antialias=True),
    lambda x, r: pick(r, (amax, argmax))(x, pick(r, (1, 1, 3)), True).astype("float32"),
]


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    def graph(x):
        choices, kept = np.random.default_rng(seed), [x]
        for _ in range(5):
            kept.append(pick(choices, STEPS)(kept[-1], choices))
        return kept[-1], kept[choices.integers(-2, 5)]

    limits = {"binding_bytes": 4096} if seed % 5 == 0 else {}
    x = inputs(np.random.default_rng(seed), special=False)[0]
    with shared_device(DRIVERS[-1], "vulkan", **limits) as device, specialised(device):
        t = vkops.tensor(x, layout=layouts_of(device)[seed % 4])
        assert mismatch(vkops.compile(graph)(t), graph(t), exact=True) is None, vkops.explain(
            graph, t
        )


def test_more_steps_than_a_kernel_holds_still_run(rng):
    def long(x):
        for n in range(30):
            x = x * 0.9 + x[:, :1] * n
        return avg_pool2d(x, 2)

    with shared_device(DRIVERS[-1], "vulkan") as device:
        t = vkops.tensor(inputs(rng, special=False)[0])
        (eager, many), (fused, few) = (
            dispatched(device, f, t) for f in (long, vkops.compile(long))
        )
    assert mismatch(fused, eager, exact=True) is None
    assert 1 < few < many / 3


def test_new_numbers_and_shapes_build_no_pipeline(rng):
    function = vkops.compile(lambda x, gain: avg_pool2d(x[..., 1:], 2) * gain)
    with vkops.Device(DRIVERS[-1], runtime="vulkan") as device:
        for side in range(40, 60):
            function(vkops.tensor(np.ones((1, 8, side, 99 - side), "float32")), side / 7)
    assert device.counters()["pipelines"] == 2  # One packs.


def test_explain_prints_the_graph():
    names = {"np": np, "vkops": vkops}
    test = doctest.DocTestParser().get_doctest(vkops.explain.__doc__, names, "explain", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test) == (0, 1)


def test_axes_of_one_cost_no_dispatch_and_the_result_stays_the_callers(quick_device):
    t = vkops.tensor(np.ones((2, 3, 4), "float32"), layout="planar")
    with quick_device._engine.captured() as commands:
        result = vkops.compile(lambda x: x[None][:, None][0])(t)
    assert commands == []
    max_pool2d(vkops.tensor(np.zeros((2, 3, 4), "float32")), 1, out=t)
    np.testing.assert_array_equal(result, np.ones((1, 2, 3, 4)))
