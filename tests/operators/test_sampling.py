"""`grid_sample`, `affine_grid` and fractional max pooling, beyond what every operator is put to."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing._internal.common_methods_invocations import op_db

import vkops
import vkops.torch
from tests import oracle
from tests.conftest import DRIVERS, layouts_of, shared_device
from tests.engine.test_splitting import SMALL
from tests.records import MODES, PADDINGS, WILD
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import mismatch
from vkops.diagnostics.check.generate import random_case

ROW = np.float32([[[[10, 20, 30, 40]]]])


def along_x(*xs):
    return np.float32([[[(x, 0) for x in xs]]])


def test_known_values(device):
    nearest = vkops.grid_sample(ROW, along_x(-1, -0.5, 0, 0.5, 1), "nearest")
    assert nearest.ravel().tolist() == [10, 10, 30, 30, 0]
    for padding, wanted in ("zeros", [15, 15, -60]), ("border", [0, 15, 0]):
        ones = np.ones((1, 1, 1, 3), "float32")
        _, found = vkops.grad.grid_sample(ones, ROW, along_x(-1, 0, 1), "bilinear", padding, True)
        assert found[..., 0].ravel().tolist() == wanted
    alone = vkops.grid_sample(ROW[..., :1], along_x(-7, 0.3), "bilinear", "reflection", True)
    assert alone.ravel().tolist() == [10, 10]


def assert_as_near_as_pytorch(name, sample):
    """Within the tolerance, or no further from float64 than PyTorch is."""

    def results(namespace, dtype):
        torch.manual_seed(0)
        cast = lambda v: v.detach().to(dtype) if isinstance(v, torch.Tensor) else v  # noqa: E731
        given, named = (
            list(map(cast, (sample.input, *sample.args))),
            {k: cast(v) for k, v in sample.kwargs.items()},
        )
        wanted = [v.requires_grad_() for v in given if isinstance(v, torch.Tensor)]
        y = getattr(namespace, name)(*given, **named)
        y, *indices = y if isinstance(y, tuple) else [y]
        gradient = torch.arange(y.numel()).cos().reshape(y.shape).to(dtype)
        return y, *indices, *torch.autograd.grad(y, wanted, gradient)

    ours, theirs = results(vkops, torch.float32), results(F, torch.float32)
    exact = theirs if "fractional" in name else results(F, torch.float64)
    for a, b, c in zip(ours, theirs, exact, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert torch.allclose(a, b, 1e-5, 1e-5) or (a - c).abs().max() <= (b - c).abs().max(), (
            sample
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["grid_sample", "fractional_max_pool2d", "fractional_max_pool3d"])
@pytest.mark.slow
def test_pytorchs_own_samples_with_their_gradients(driver_device, name):
    (info,) = (info for info in op_db if info.name == f"nn.functional.{name}")
    samples = list(info.sample_inputs("cpu", torch.float32))
    assert len(samples) > 20
    for sample in samples:
        assert_as_near_as_pytorch(name, sample)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", ["grid_sample", "affine_grid", "roi_align", "fractional_max_pool2d"]
)
@pytest.mark.slow
def test_random_calls(name, rng):
    for turn in range(30):
        case = random_case(rng, name, backward=turn % 2 == 0)
        with shared_device(DRIVERS[turn % 3 % len(DRIVERS)], "vulkan") as device:
            found = oracle.run(case, layouts_of(device)[turn // 2 % 4])
        oracle.check(case, found, case.expected)
        if not case.input_shape and case.operands[0].dtype == np.float32:
            oracle.check(case, found)


@pytest.mark.parametrize(("mode", "padding"), list(itertools.product(MODES, PADDINGS)))
def test_wild_coordinates_follow_the_rule(mode, padding, rng):
    x, grid = rng.random((1, 2, 3, 5), "float32"), np.stack(np.meshgrid(WILD, WILD), -1)[None]
    tamed = np.nan_to_num(grid, nan=-np.inf).clip(-(2**24), 2**24)
    wanted = vkops.reference.grid_sample(x, tamed, mode, padding)
    with shared_device(DRIVERS[MODES.index(mode) % len(DRIVERS)], "vulkan"):
        np.testing.assert_allclose(vkops.grid_sample(x, grid, mode, padding), wanted, 0, 1e-5)
        assert all(
            np.isfinite(g).all() for g in vkops.grad.grid_sample(wanted, x, grid, mode, padding)
        )
    assert padding != "zeros" or np.count_nonzero(wanted) == 2


def test_every_sample_on_one_pixel(driver_device, rng):
    gradient, grid = rng.random((1, 1, 600, 600), "float32"), np.zeros((1, 600, 600, 2), "float32")
    x = np.zeros((1, 1, 3, 3), "float32")
    found, _ = vkops.grad.grid_sample(gradient, x, grid)
    x[..., 1, 1] = gradient.sum(dtype=float)
    np.testing.assert_allclose(found, x, 1e-7)
    shuffled = rng.permutation(gradient.ravel()).reshape(gradient.shape)
    assert vkops.grad.grid_sample(shuffled, x, grid)[0].tobytes() == found.tobytes()


def test_gradients_of_any_size_keep_their_accuracy(device):
    gradient = np.float32([1e30, 1e-30, -3, 1e-20, np.inf, 5, 7, 1, np.nan, 2, 4, -np.inf, np.inf])
    places = np.float32([0, 1, 2, 3, 5.5, 8, 8.25, 9, 11.5, 14, 14, 15.5, 16.5])
    grid, x = along_x(*(places / 16 - 1)), torch.zeros(1, 1, 1, 33, requires_grad=True)
    F.grid_sample(x, torch.tensor(grid), align_corners=True).backward(
        torch.tensor(gradient[None, None, None])
    )
    found, _ = vkops.grad.grid_sample(
        gradient[None, None, None], x.detach().numpy(), grid, align_corners=True
    )
    np.testing.assert_allclose(found, x.grad, 1e-6)


def test_the_grids_gradient_over_very_many_channels(driver_device, rng):
    case = Case(
        "grid_sample", (rng.random((1, 70_000, 2, 2), "float32"), along_x(0.1, -0.2)), {}
    ).backward(rng)
    oracle.check(case, oracle.run(case))


def turned(x, theta, **options):
    return vkops.grid_sample(x, vkops.affine_grid(theta, x.shape), **options)


@pytest.mark.parametrize(
    ("sizes", "points", "dtype", "mode"),
    [
        ((9, 7), (6, 10), "float32", "bilinear"),
        ((9, 7), (4, 5), "float16", "nearest"),
        ((5, 6, 7), (2, 3, 6), "float16", "bilinear"),
    ],
)
def test_planar_pixels_in_fours_have_the_packed_layouts_bits(sizes, points, dtype, mode, rng):
    x = rng.standard_normal((2, 19, *sizes)).astype(dtype)
    grid = rng.uniform(-1.3, 1.3, (2, *points, len(sizes))).astype(dtype)
    grid.flat[:3] = WILD[:3]
    case = Case("grid_sample", (x, grid), {"mode": mode, "align_corners": False})
    with shared_device(DRIVERS[-1], "vulkan"):
        found = oracle.run(case, "planar")
        oracle.check(case, found, case.expected)
        assert mismatch(found, oracle.run(case, "packed"), exact=True) is None


@pytest.mark.parametrize("shape", [(2, 5, 20, 24), (1, 4, 9, 10, 11)])
def test_an_affine_warp_is_one_dispatch(device, shape, rng):
    x = vkops.tensor(rng.random(shape, "float32"))
    for dtype in ("float32", "float16"):
        theta = vkops.tensor(rng.normal(0, 0.6, (shape[0], x.ndim - 2, x.ndim - 1)).astype(dtype))
        compiled = vkops.compile(turned)
        compiled(x, theta)  # A discrete GPU's first call also copies tables in.
        before, found = device.counters()["dispatches"], compiled(x, theta)
        device.synchronize()
        assert device.counters()["dispatches"] == before + 1
        assert mismatch(found, turned(x, theta), exact=True) is None


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.slow
def test_an_affine_warp_streams_only_the_boxes_that_it_needs(fresh, padding, rng, monkeypatch):
    x, sine = rng.random((1, 1, 64, 72, 80), "float32"), 0.5**0.5
    theta = np.float32([[[sine, 0, sine, 0.3], [0, 1.1, 0, 0], [-sine, 0, sine, 0]]])
    wanted, device, uploads = (
        turned(x, theta, padding_mode=padding),
        fresh(binding_bytes=1 << 19, stream_bytes=1 << 21),
        [],
    )
    transfers = device._engine.executor.transfers
    upload = transfers.upload
    monkeypatch.setattr(
        transfers, "upload", lambda a, *rest: uploads.append(a.nbytes) or upload(a, *rest)
    )
    with device:
        assert (
            mismatch(vkops.compile(turned)(x, theta, padding_mode=padding), wanted, exact=True)
            is None
        )
        assert sum(uploads) < 5 * x.nbytes
        with pytest.raises(vkops.Error, match=r"grid_sample: a plane .* binding_bytes of 524288"):
            turned(x, theta)


@pytest.mark.parametrize("name", ["grid_sample", "roi_align", "fractional_max_pool2d"])
@pytest.mark.slow
def test_planes_that_only_just_fit(name, rng):
    x = rng.standard_normal((2, 5, 60, 72), "float32")
    options = {"roi_align": {"output_size": (30, 40), "spatial_scale": 1.0}, "grid_sample": {}}
    options = options.get(name, {"kernel_size": 3, "output_size": 50})
    case = Case(name, *vkops.operators.OPERATORS[name].call_on(x, options))
    for direction in (case, case.backward(rng)):
        whole = oracle.run(direction)
        with shared_device(DRIVERS[-1], "vulkan", **SMALL):
            for layout in (None, "channels_last", "packed"):
                assert mismatch(oracle.run(direction, layout), whole, exact=True) is None, layout


def test_one_coordinate_of_a_grid_that_is_split(rng):
    theta, ys = (
        rng.random((1, 2, 3), "float32"),
        lambda t: vkops.affine_grid(t, (1, 1, 200, 210))[..., 1],
    )
    wanted = ys(theta)
    with shared_device(DRIVERS[0], "vulkan", **SMALL):
        np.testing.assert_array_equal(vkops.compile(ys)(theta), wanted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_seed_gives_pytorchs_windows(dtype):
    x, found = torch.randn(2, 3, 40, 50).to(dtype), []
    for namespace in (vkops, F):
        torch.manual_seed(3)
        found.append(namespace.fractional_max_pool2d(x, 3, None, (0.6, 0.7), True))
    torch.testing.assert_close(*found, rtol=0, atol=0)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.theta, self.pool = nn.Parameter(torch.rand(2, 2, 3)), nn.FractionalMaxPool2d(2, 5)

    def forward(self, x):
        grid = F.affine_grid(self.theta, x.size(), align_corners=False)
        return self.pool(F.grid_sample(x, grid, padding_mode="border", align_corners=False))


@pytest.mark.slow
def test_convert_moves_them_and_they_compile():
    model, x, found = Transformer(), torch.randn(2, 3, 9, 11), []
    for turn in range(3):
        torch.manual_seed(0)
        y = (torch.compile(model, backend="aot_eager", fullgraph=True) if turn == 2 else model)(x)
        assert ("vkops" in y.grad_fn.name()) == (turn == 1)
        found.append((y, torch.autograd.grad(y.mean(), model.theta)))
        report = vkops.torch.convert(model)
    assert [name for _, name in report.moved] == [
        "affine_grid",
        "grid_sample",
        "fractional_max_pool2d",
    ]
    torch.testing.assert_close(found[1:], found[:1] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: vkops.grid_sample(ROW, along_x(0)[0]),
            r"grid has shape .*; give one of \(1, H, W, 2\)",
        ),
        (lambda: vkops.grid_sample(ROW, along_x(0).repeat(2, 0)), r"give one of \(1, H"),
        (lambda: vkops.grid_sample(ROW, along_x(0), "area"), "give one of bilinear, nearest"),
        (lambda: vkops.affine_grid(ROW[0], (1, 1, 4, 4)), r"give one of shape \(1, 2, 3\)"),
        (lambda: vkops.fractional_max_pool2d(ROW, 1), "no output_size or output_ratio"),
        (lambda: vkops.fractional_max_pool2d(ROW, 1, 2), "does not fit"),
        (lambda: vkops.grad.fractional_max_pool2d(ROW, ROW, 1, (1, 4)), "give indices="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(vkops.Error, match=message):
        call()
