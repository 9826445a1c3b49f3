"""Seeded random arguments, valid and not: vkops answers as PyTorch does, or both refuse."""

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings, strategies as st

import vkops
from tests import oracle
from tests.conftest import EVERY_DEVICE, layouts_of, specialised
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import as_arrays
from vkops.diagnostics.check.generate import random_case, values
from vkops.operators import bridged, commands
from vkops.operators.resampling.checks import FILTERS, MODES

OPERATORS = bridged()


def per_axis(rank, element):
    return element | st.tuples(*[element] * rank)


def mostly(usual, *odd):
    return st.integers(0, 19).flatmap(lambda roll: st.sampled_from(odd) if roll == 19 else usual)


@st.composite
def calls(draw, name):
    rank = OPERATORS[name].rank or draw(st.integers(1, 3))
    sizes = draw(st.tuples(*[st.integers(1, {1: 90, 2: 70, 3: 9}[rank])] * rank))
    planes = draw(st.sampled_from([(1, 1), (2, 3), (1, 4), (3, 5)] + [(3,)] * ("pool" in name)))
    size = per_axis(rank, mostly(st.integers(1, 40 if rank < 3 else 12), 0, -1))
    scale = per_axis(
        rank, mostly(st.floats(0.2, 3) | st.sampled_from([1.0, 2.0, 1.01, 2.01]), 0.0, -1.0)
    )
    fitting = [mode for mode in MODES if mode not in FILTERS or FILTERS[mode].rank == rank]
    arguments = {
        "kernel_size": per_axis(rank, mostly(st.integers(1, 6), 0, -2, 20)),
        "stride": st.none() | per_axis(rank, mostly(st.integers(1, 4), 0)),
        "padding": per_axis(rank, mostly(st.integers(0, 1), -1, 2, 3)),
        "dilation": per_axis(rank, mostly(st.integers(1, 3), 0)),
        "norm_type": st.sampled_from([2, 4, np.inf]),
        "divisor_override": st.none() | st.integers(-3, 5),
        "mode": mostly(st.sampled_from(fitting), *MODES, "spline"),
    }
    options = [option.name for option in OPERATORS[name].options]
    kwargs = {key: draw(arguments[key]) for key in options if key in arguments}
    flags = ("ceil_mode", "count_include_pad", "return_indices")
    kwargs |= {key: draw(st.booleans()) for key in options if key in flags}
    if "kernel_size" not in options:
        size_name, scale_name = (
            next(iter(options)),
            next((k for k in options if k.startswith("scale")), None),
        )
        kwargs |= (
            {scale_name: draw(scale)}
            if scale_name and draw(st.booleans())
            else {size_name: draw(size)}
        )
    filters = kwargs.get("mode", "linear") in FILTERS
    for key in {"align_corners", "antialias", "recompute_scale_factor"} & set(options):
        suits = filters if key[0] == "a" else "size" not in kwargs
        if suits:
            kwargs[key] = True
    for key in sorted({"align_corners", "antialias", "recompute_scale_factor"} & set(kwargs)):
        kwargs[key] = draw(st.booleans())
    if name == "lp_pool1d":  # PyTorch's takes no sequence.
        kwargs["kernel_size"] = np.ravel(kwargs["kernel_size"]).item()
    special = OPERATORS[name].takes_specials and draw(st.booleans())
    x = values(np.random.default_rng(0), (*planes, *sizes), np.dtype("float32"), special=special)
    return Case(name, (x,), kwargs)


@pytest.mark.parametrize(
    "name", [name for name in commands() if "unpool" not in name and "mode" not in name]
)
@settings(  # Not a profile, which importing PyTorch's own tests would replace.
    max_examples=80 if EVERY_DEVICE else 25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
@pytest.mark.slow
def test_answers_or_refuses_as_pytorch_does(device, name, data):
    case = data.draw(calls(name))
    try:
        expected = oracle.answer(case)
        if 0 in np.ravel(case.kwargs.get("scale_factor", 1)):  # `area` lets that through.
            raise ValueError
    except (RuntimeError, ValueError, NotImplementedError):
        with pytest.raises(vkops.ArgumentError):
            oracle.run(case)
        return
    # PyTorch's antialiasing goes wrong for an output one column wide; the next test covers that.
    assume(not (case.kwargs.get("antialias") and expected[0].shape[-1] == 1))
    oracle.check(case, case.expected, expected, "reference")
    oracle.check(case, oracle.run(case), expected, device)


def test_antialiasing_to_one_column_is_that_to_one_row_transposed(rng):
    x, options = (
        rng.standard_normal((1, 2, 9, 12), "float32"),
        {"mode": "bilinear", "antialias": True},
    )
    (row,) = oracle.answer(Case("interpolate", (x.swapaxes(2, 3),), {"size": (1, 5)} | options))
    np.testing.assert_allclose(
        vkops.interpolate(x, (5, 1), **options), row.swapaxes(2, 3), 1e-5, 1e-5
    )


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.slow
def test_specialised_kernels_on_random_calls(driver_device, name, rng):
    layouts = layouts_of(driver_device)
    with specialised(driver_device):
        for turn in range(4):
            case = random_case(rng, name)
            oracle.check(case, oracle.run(case, layouts[turn % len(layouts)]), case.expected)


@pytest.mark.parametrize("name", ["avg_pool2d", "max_pool2d"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 3), (2, 3)])
def test_tiles_meet_the_edges_in_every_way(driver_device, name, kernel, stride, rng):
    """Among them, padding before a row that is as long as the unread end of it."""
    window = {"kernel_size": kernel, "stride": stride, "padding": 1}
    with specialised(driver_device):
        for height in range(9, 12):
            for width in range(12, 24):
                x = rng.standard_normal((1, 2, height, width), "float32")
                case = Case(name, (x,), window)
                oracle.check(case, oracle.run(case, "planar"), oracle.answer(case))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_pytorchs_sources_on_both_sides_of_its_small_image_rule(mode):
    for height in (3, 60, 63, 64, 123):
        for width in range(1, 14):
            x = np.arange(height * width, dtype="float32").reshape(1, 1, height, width)
            for scale in ((1.0, 1.1), (2.0, 2.07), (1.01, 1.3), (0.5, 41.0), (1.7, 2.0)):
                case = Case("interpolate", (x,), {"scale_factor": scale, "mode": mode})
                np.testing.assert_array_equal(oracle.run(case), as_arrays(oracle.answer(case))[0])


@pytest.mark.slow
def test_wide_sliding_maxima_share_rows_correctly(driver_device, rng):
    layouts = layouts_of(driver_device)
    with specialised(driver_device):
        for turn, height in enumerate((4, 5, 7, 8, 9, 13, 16)):
            kernel = (height, int(rng.integers(1, 8 if height < 8 else 17)))
            for rows, padding in (
                (height // 2 + 1, height // 2),
                (height + 3, 1),
                (300, height // 2),
            ):
                x = values(rng, (1, 4, rows, 19), np.dtype("float32"), special=True)
                window = {"kernel_size": kernel, "stride": 1, "padding": (padding, kernel[1] // 2)}
                case = Case("max_pool2d", (x,), window | {"return_indices": height in (5, 7)})
                # Mostly negative and finite, so that the winners differ from window to window.
                x[rng.random(x.shape) < 0.97] = -np.inf
                x[...] = np.where(np.isneginf(x), -rng.random(x.shape), x)
                oracle.check(case, oracle.run(case, layouts[turn % len(layouts)]))
