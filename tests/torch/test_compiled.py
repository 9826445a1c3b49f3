"""`vkops.compile` on torch tensors."""

import gc
import io
import operator
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.fx.experimental.proxy_tensor
import torch.nn.functional as F

import vkops
from vkops.support import trees

X = torch.randn(2, 5, 8, 12, generator=torch.Generator().manual_seed(0))
WEIGHT = torch.nn.Parameter(torch.full((5, 1, 1), 2.0))

pytestmark = pytest.mark.usefixtures("quick_device")


def counted(quick_device, call, *arguments):
    before = quick_device.counters()["dispatches"]
    return call(*arguments), quick_device.counters()["dispatches"] - before


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    torch.testing.assert_close(found, wanted, rtol=0, atol=0, equal_nan=True)


def labels(logits):
    scores = vkops.interpolate(logits, (16, 24), mode="bilinear")
    return vkops.argmax(scores, 1).astype("uint8")


@pytest.mark.parametrize("static", [False, True])
def test_it_fuses(quick_device, static):
    runs, wanted = [], F.interpolate(X, (16, 24), mode="bilinear").argmax(1).byte()
    compiled = vkops.compile(lambda x: runs.append(0) or {"labels": labels(x)}, static=static)
    for count in 1, 2:
        found, dispatches = counted(quick_device, compiled, X)
        assert_same(found["labels"], wanted)
        assert (dispatches, len(runs)) == (1, 1 if static else count)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            found, dispatches = counted(quick_device, compiled, torch.nn.Parameter(X))
        assert_same(found["labels"], wanted)
        assert dispatches == 1


def test_with_a_gradient_astype_works_too():
    def both(x):
        return labels(x), vkops.avg_pool2d(x, 2).astype("float16"), (x * 999).astype(np.int8)

    x, compiled = X.clone().requires_grad_(), vkops.compile(both)
    found = compiled(x)
    for result, wanted in zip(found, compiled(X), strict=True):
        assert_same(result.detach(), wanted)
    found[1].sum().backward()
    assert_same(x.grad, torch.full_like(X, 0.25))
    assert_same(torch.func.grad(lambda x: compiled(x)[1].sum())(X), x.grad)
    assert_same(torch.vmap(compiled)(X[None])[0][0], found[0])


def test_a_captured_parameter_keeps_its_gradient_and_its_new_values(quick_device):
    compiled = vkops.compile(lambda x: vkops.max_pool2d(WEIGHT * x, 2))
    assert torch.autograd.grad(compiled(X).sum(), WEIGHT)[0].all()
    with torch.no_grad():
        for value in 3, 2:
            WEIGHT.fill_(value)
            assert_same(compiled(X), F.max_pool2d(X * value, 2))


def in_place(x):
    x = vkops.max_pool2d(x, 2)
    x += 1
    return x


def swallows(x):
    try:
        return x.relu()
    except Exception:
        return x


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: vkops.max_pool2d(x.relu(), 2).flatten(1),
        lambda x: torch.cat([x, vkops.avg_pool2d(x, 1)]).to(x.dtype),
        lambda x: x * 2 if isinstance(x, torch.Tensor) and x.dtype == torch.float32 else x,
        lambda x: x[x.size(0) - 1, : x.dim()] + torch.ones(x.shape[-1], device=x.device),
        lambda x: x * 2 if x.max() > 0 else x,
        lambda x: (x * 99).byte(),
        lambda x: x.numpy() + 1,
        lambda x: x[x > 0],
        lambda x: torch.add(x, x, alpha=2),
        lambda x: torch.ones(3),
        lambda x: (x > 0).astype("uint8") > 256 if hasattr(x, "astype") else (x > 0).byte() > 256,
        lambda x: (x + 1).where(x > 0, x * 2),
        lambda x: torch.tensor(x.tolist()) + np.asarray(x * 2),
        lambda x: F.conv2d(x + 1, X[:1]),
        lambda x: vkops.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1).view(-1),
        lambda x: (x.permute(3, 2, 1, 0) * 2).permute(3, 2, 1, 0).view(-1),
        lambda x: vkops.sigmoid(x).flatten(),
        in_place,
        swallows,
    ],
)
def test_torchs_own_methods_keep_working(fn):
    compiled = vkops.compile(fn)
    for x in X, -X:
        assert_same(compiled(x), fn(x))


def test_what_a_function_keeps_or_writes_has_values():
    kept, features, x = [], {"x": X}, X.clone()
    vkops.compile(lambda x: kept.append(x + 1) or x * 2)(X)
    vkops.compile(lambda found: found.update(y=found["x"] + 1))(features)
    vkops.compile(lambda x: x.add_(1))(x)
    for found in kept[-1], features["y"], x:
        assert_same(found, X + 1)


def test_a_recursive_helper_still_fuses(quick_device):
    def shifted(x):
        def total(count):
            return total(count - 1) + x if count else x

        return total(2)

    found, dispatches = counted(quick_device, vkops.compile(shifted), X)
    assert_same(found, X + X + X)
    assert dispatches == 1


def test_results_have_the_strides_that_pytorch_gives():
    picture = X[0].permute(2, 0, 1)
    for fn in (lambda x: vkops.max_pool2d(x, 2)), (lambda x: vkops.topk(x, 2)[1]):
        for found in fn(picture), vkops.compile(fn)(picture):
            assert_same(found.view(-1), fn(picture.contiguous()).view(-1))


def test_a_captured_tensor_is_read_where_the_function_reads_it():
    def scaled(x):
        factor = torch.full((1,), 2.0)
        x = x * factor
        factor += 1
        with torch.autocast("cpu"):
            return x.relu()

    assert_same(vkops.compile(scaled)(X), (X * 2).relu())


def test_a_function_runs_once_for_each_call():
    factors, x = [1, 2], X.clone()
    assert_same(vkops.compile(lambda x: (x * factors.pop()).relu())(X), (X * 2).relu())
    assert_same(vkops.compile(lambda x: x.add_(1).astype("float16"))(x), (X + 1).half())
    assert factors == [1]
    assert not hasattr(x, "astype")


def test_what_it_reads_from_pytorch_is_read_each_time(quick_device):
    scale = torch.tensor(1.0)
    compiled = vkops.compile(lambda x: labels(x * scale.item()))
    for value in 1, -1:
        scale.fill_(value)
        found, dispatches = counted(quick_device, compiled, X)
        assert_same(found, vkops.compile(labels)(X * value))
        assert dispatches <= 2


def test_views_of_an_argument_stay_views():
    def through_a_view(x):
        x[0].permute(2, 0, 1).mul_(2)
        return x[1]

    x = torch.ones(2, 2, 3, 4)
    vkops.compile(through_a_view)(x).add_(2)
    vkops.compile(lambda x: x[:, 0])(x).neg_()
    assert x[..., 0, 0].tolist() == [[-2, 2], [-3, 3]]


def test_astype_works_on_the_functions_own_tensors_and_no_other_thread_has_it():
    class Mine(torch.Tensor):
        pass

    def cast(x):
        with ThreadPoolExecutor(1) as other:
            assert not other.submit(lambda: hasattr(torch.ones(1), "astype")).result()
        assert not hasattr(X, "astype")
        made = torch.ones(1).astype("int8") + (WEIGHT / 2).astype("int8")
        return vkops.max_pool2d(x, 1).astype("int8") + made

    for x in X, X.as_subclass(Mine):
        found = vkops.compile(cast)(x)
        assert type(found) is type(x)
        assert torch.equal(found, X.char() + 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.uint8])
def test_arithmetic_follows_pytorchs_rules(dtype):
    x = (X * 20).abs().to(dtype)
    others = 0.1, 3, np.float32(0.3), np.int32(2), x.int() + 1, torch.tensor(0.7, dtype=torch.float)
    for other in others:
        for step in operator.add, operator.mul, operator.truediv, operator.lt:
            assert_same(vkops.compile(step)(x, other), step(x, other))
    for step in (lambda x: 0.3 - x), (lambda x: 3 / x), (lambda x: x - 0.3), (lambda x: x >= 0.1):
        assert_same(vkops.compile(step)(x), step(x))


def test_the_steps_that_finish_a_job(quick_device):
    def finish(x, palette):
        best = vkops.argmax(abs(-x).permute(0, 2, 3, 1), 3)
        mask = ~((best > 1) & (best != 3)) ^ (best == 0) | (best > 3)
        return palette[best], *vkops.topk(vkops.where(mask, best, 0).reshape(2, -1), 9)

    compiled, palette = vkops.compile(finish), torch.arange(15).reshape(5, 3)
    for table, fuses in (palette, True), (palette, True), (palette.numpy(), False):
        found, dispatches = counted(quick_device, compiled, X, table)
        assert (dispatches > 0) == fuses
        for result, wanted in zip(found, finish(X, table), strict=True):
            assert_same(result, wanted)


def test_errors_are_the_functions_own():
    with pytest.raises(vkops.Error, match="kernel_size"):
        vkops.compile(lambda x: vkops.max_pool2d(x, 0))(X)
    with pytest.raises(RuntimeError, match="must match the size"):
        vkops.compile(lambda x: x + x[..., 1:])(X)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_pytorchs_tracers_see_each_call():
    compiled = vkops.compile(lambda x: vkops.max_pool2d(x * 2, 2))
    for traced in (
        torch.compile(lambda x: compiled(x), fullgraph=True, backend="aot_eager"),
        torch.jit.trace(lambda x: compiled(x), X),
        torch.fx.experimental.proxy_tensor.make_fx(lambda x: compiled(x))(X),
    ):
        assert_same(traced(-X), F.max_pool2d(-X * 2, 2))


class Branches(torch.nn.Module):
    def forward(self, x):
        return vkops.max_pool2d(x, 2) if self.training else vkops.avg_pool2d(x, 2)


def test_a_module_follows_its_mode():
    compiled = vkops.compile(module := Branches())
    for training in True, False, True:
        module.train(training)
        assert_same(compiled(X), module(X))


def test_an_outside_number_is_read_each_time_and_the_function_still_fuses(quick_device):
    compiled = vkops.compile(lambda x: vkops.max_pool2d(x, 2) * scale)
    for scale in 1, 5:
        found, dispatches = counted(quick_device, compiled, X)
        assert_same(found, F.max_pool2d(X, 2) * scale)
        assert dispatches == 1


def test_an_index_out_of_range_raises():
    with pytest.raises(IndexError, match="255"):
        vkops.compile(lambda x: torch.eye(3)[x])(torch.tensor([[0, 255]]))


def with_gradient(x):
    with torch.enable_grad():
        return vkops.max_pool2d(x * WEIGHT, 2) + 1


def with_autocast(x):
    with torch.autocast("cpu"):
        return vkops.grid_sample(x.bfloat16(), x[..., :2].bfloat16()), vkops.cat([x, x.half()])


def with_another_default_type(x):
    before = vkops.argmax(x, 1) * 0.1
    torch.set_default_dtype(torch.float64)
    try:
        return before, vkops.argmax(x, 1) * 0.1
    finally:
        torch.set_default_dtype(torch.float32)


def with_inference(x):
    before = x + 1
    with torch.inference_mode():
        x.relu()
    return before.add_(1)


class Doubles(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x)
        return x * weight

    @staticmethod
    def backward(ctx, gradient):
        return None, 2 * (gradient * ctx.saved_tensors[0]).sum((0, 2, 3))[:, None, None]


def saves(x):
    torch.save([x + 1, x.relu()], file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    "fn",
    [
        with_gradient,
        with_autocast,
        with_another_default_type,
        with_inference,
        saves,
        lambda x: Doubles.apply(x + 1, WEIGHT),
        lambda x: torch.vmap(lambda row: row * 2)(x + 1),
        lambda x: torch.func.grad(lambda y: (y * (x + 1)).sum())(x * 2),
        lambda x: vkops.compile(lambda y: y + 1)(x * 2),
    ],
)
def test_the_state_that_a_function_sets_counts(fn, trains):
    with torch.set_grad_enabled(trains):
        found, wanted = (trees.leaves(f(X), torch.is_tensor) for f in (vkops.compile(fn), fn))
    for ours, theirs in zip(found, wanted, strict=True):
        assert_same(ours, theirs)
        assert ours.requires_grad == theirs.requires_grad
        if ours.requires_grad:
            assert_same(*(torch.autograd.grad(y.sum(), WEIGHT)[0] for y in (ours, theirs)))


def test_a_result_inside_any_object_is_an_ordinary_tensor(quick_device, monkeypatch):
    class Output:
        def __init__(self, value):
            self.value = value

    monkeypatch.delattr(gc, "collect")
    state = SimpleNamespace()

    def stores(x):
        state.last = x * 2
        return Output(vkops.max_pool2d(state.last, 2))

    found, dispatches = counted(quick_device, vkops.compile(stores), X)
    assert_same(found.value, F.max_pool2d(X * 2, 2))
    assert_same(state.last, X * 2)
    assert dispatches > 0
