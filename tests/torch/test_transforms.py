"""What PyTorch's own functions take and do, under its compilers, tracers and transforms."""

import io
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import vkops
import vkops.torch
from tests.records import RECORDS
from tests.torch.test_library import UNet, first, functions_of, operands_of
from vkops.operators import OPERATORS

each_record = pytest.mark.parametrize("record", RECORDS, ids=str)
SIZES = tuple(np.array([5, 6]))


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize(
    ("call", "values"),
    [
        (lambda o, x, s: o.interpolate(x, scale_factor=s), (0.5, 0.75, 2.0)),
        (lambda o, x, s: o.interpolate(x, scale_factor=(s, 2), mode="bicubic"), (2, 3, 1.5)),
        (lambda o, x, n: o.interpolate(x, size=n), (2, 4, 7)),
        (lambda o, x, _: o.interpolate(x, scale_factor=16 / x.shape[2]), (0, 0, 0)),
        (lambda o, x, _: o.interpolate(x, size=SIZES), (0, 0)),
        (lambda o, x, _: o.interpolate(x, x.shape[2] // 2, mode="area"), (0, 0)),
        (lambda o, x, n: o.max_pool2d(x, n, n - 1), (2, 3, 4)),
        (lambda o, x, n: o.avg_pool2d(x, 2, divisor_override=n), (2, 3, 4)),
        (lambda o, x, n: o.adaptive_avg_pool2d(x, (None, n)), (2, 3, 4)),
    ],
)
@pytest.mark.slow
def test_symbolic_scalars(call, values, dynamic):
    function = compiled(lambda x, value: call(vkops, x, value), dynamic=dynamic)
    for turn, value in enumerate(values):
        x = torch.randn(2, 3, 8 + 3 * turn, 12)
        assert_close(function(x, value), call(F, x, value))


def test_a_converted_upsample_with_dynamic_shapes():
    vkops.torch.convert(model := nn.Sequential(nn.Upsample(scale_factor=2.0)))
    function = compiled(model, dynamic=True)
    for side in (5, 8):
        x = torch.randn(2, 3, side, 7)
        assert_close(function(x), F.interpolate(x, scale_factor=2.0))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda o, x: o.interpolate(o.max_pool2d(x, 2), x.shape[2:]),
        lambda o, x: o.interpolate(x, x.shape[2] * 2, mode="bilinear"),
        lambda o, x: o.interpolate(x, scale_factor=1.5),
        lambda o, x: o.adaptive_avg_pool2d(x, (None, 1)),
        lambda o, x: o.avg_pool2d(x, 3, 2),
        lambda o, x: o.max_unpool2d(
            *o.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape
        ),
    ],
)
def test_a_jit_trace_follows_its_inputs_shape(call):
    traced = torch.jit.trace(lambda x: call(vkops, x), torch.randn(2, 3, 8, 10))
    torch.jit.save(traced, saved := io.BytesIO())
    x = torch.randn(1, 3, 13, 7, requires_grad=True)
    ours, theirs = torch.jit.load(io.BytesIO(saved.getvalue()))(x), call(F, x)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


def both(record):
    """vkops' and PyTorch's function of the first operand, and a value for it."""
    x, *rest = operands_of(record)
    return [lambda x, f=f: first(f(x, *rest)) for f in functions_of(record)], x.detach()


@each_record
def test_autocast_gives_pytorchs_type(record):
    (ours, theirs), x = both(record)
    with torch.autocast("cpu", torch.bfloat16):
        found = ours(x.bfloat16().requires_grad_())
        try:
            wanted = theirs(x.bfloat16()).dtype
        except NotImplementedError:  # PyTorch has no such kernel for bfloat16.
            wanted = torch.bfloat16
        assert ours(x).dtype == torch.float32
    assert found.dtype == wanted


@pytest.mark.parametrize(
    "call",
    [
        lambda o, x: o.interpolate(x, 5, mode="bilinear", antialias=None),
        lambda o, x: o.interpolate(x, scale_factor=0.7, recompute_scale_factor=1),
        lambda o, x: o.max_pool2d(x, 2, return_indices=1),
        lambda o, x: o.adaptive_max_pool2d(x, 2, return_indices=None),
        lambda o, x: o.adaptive_avg_pool2d(x, torch.tensor([2, 3])),
        lambda o, x: o.avg_pool2d(x, (torch.tensor(2), np.int32(3))),
        lambda o, x: o.interpolate(x, size=torch.tensor(5)),
    ],
)
def test_arguments_that_pytorch_takes(call):
    x = torch.randn(1, 2, 8, 9)
    assert_close(call(vkops, x), call(F, x))
    assert_close(torch.tensor(first(call(vkops, x.numpy()))), first(call(F, x)))


@each_record
def test_meta_tensors(record):
    operands = operands_of(record)
    x, *rest = (operand.detach().to("meta") for operand in operands)
    function = record.case().function(vkops)
    y = first(function(x.requires_grad_(), *rest))
    assert (y.device.type, y.shape) == ("meta", first(function(*operands)).shape)
    assert torch.autograd.grad(y.sum(), x)[0].shape == x.shape


@each_record
def test_func_grad_and_forward_mode(record):
    functions, x = both(record)
    tangent = torch.randn(x.shape, generator=torch.manual_seed(0))
    assert_close(*(torch.func.grad(lambda x, f=f: f(x).square().sum())(x) for f in functions))
    if record.operator == "grid_sample":
        with pytest.raises(vkops.Error, match="use reverse mode"):
            torch.func.jvp(functions[0], (x,), (tangent,))
        return
    ours, theirs = (torch.func.jvp(f, (x,), (tangent,)) for f in functions)
    assert_close(ours, theirs)
    with forward_ad.dual_level():
        assert_close(
            tuple(forward_ad.unpack_dual(functions[0](forward_ad.make_dual(x, tangent)))), theirs
        )


@each_record
def test_vmap_is_one_call(record):
    (ours, theirs), x = both(record)
    stack, device = torch.stack([x, 2 * x, x + 1], 2), vkops.current_device()
    counts = []
    for call in (lambda: ours(x), lambda: torch.vmap(ours, in_dims=2)(stack)):
        with device._engine.captured() as commands:
            found = call()
        counts.append(len(commands))
    assert counts[1] == counts[0] * (1 if OPERATORS[record.operator].folds_batch else 3)
    assert_close(found, torch.stack([theirs(each.contiguous()) for each in stack.unbind(2)]))


@pytest.mark.parametrize(
    "call",
    [
        lambda o, x: o.max_pool2d(x, 2),
        lambda o, x: o.interpolate(x, (3, 5), mode="bilinear"),
        lambda o, x: o.lp_pool2d(x, 2, 2),
    ],
)
@pytest.mark.slow
def test_transforms_compose(call):
    x = torch.randn(1, 2, 4, 4, generator=torch.manual_seed(0))
    losses = [lambda x, o=o: call(o, x.sin()).square().sum() for o in (vkops, F)]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # As `vmap` gives when it loops.
        hessian = torch.func.hessian(losses[0])(x)
    assert_close(hessian, torch.func.hessian(losses[1])(x))
    assert_close(torch.func.jacrev(torch.func.jacrev(losses[0]))(x), hessian)
    assert_close(compiled(torch.func.grad(losses[0]))(x), torch.func.grad(losses[1])(x))


@pytest.mark.filterwarnings("ignore")
def test_revert_lets_a_model_export_to_onnx():
    model = nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2), UNet())
    model[0].forward = own = lambda x: F.max_pool2d(x, 2)
    vkops.torch.convert(model)
    vkops.torch.revert(model)
    assert [vars(m).get("forward") for m in model.modules() if "forward" in vars(m)] == [own]
    torch.onnx.export(model[:2], (torch.randn(1, 3, 8, 8),), saved := io.BytesIO(), dynamo=False)
    assert b"MaxPool" in saved.getvalue()
    assert b"Resize" in saved.getvalue()
