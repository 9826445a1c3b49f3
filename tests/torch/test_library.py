"""torch.Tensors, autograd, torch.library and `convert`."""

import copy
import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import vkops
import vkops.torch
from tests import oracle
from tests.processes import ROOT, script
from tests.records import RECORDS
from vkops.torch.arguments import normal
from vkops.torch.library import BINDINGS

each_record = pytest.mark.parametrize("record", RECORDS, ids=str)
each_twice_differentiable = pytest.mark.parametrize(
    "record", [r for r in RECORDS if r.operator != "grid_sample"], ids=str
)
LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def first(results):
    return results[0] if isinstance(results, tuple) else results


def operands_of(record, dtype=torch.float32):
    x, *indices = map(torch.from_numpy, record.case().operands)
    return x.to(dtype).requires_grad_(), *indices


def functions_of(record):
    """vkops' and PyTorch's."""
    theirs = SimpleNamespace(**{record.operator: oracle.function(record.operator)})
    return [record.case().function(namespace) for namespace in (vkops, theirs)]


@each_record
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_values_and_gradients(driver_device, record, dtype):
    (x, *indices), functions = operands_of(record, dtype), functions_of(record)
    wide = x.detach().float().requires_grad_()
    ours, theirs = functions[0](x, *indices), functions[1](wide, *indices)
    gradient = torch.randn(first(ours).shape, generator=torch.manual_seed(0)).to(dtype)
    first(ours).backward(gradient)
    first(theirs).backward(gradient.float())
    torch.testing.assert_close(first(ours), first(theirs).to(dtype))
    torch.testing.assert_close(x.grad, wide.grad.to(dtype))
    if isinstance(ours, tuple):
        torch.testing.assert_close(ours[1], theirs[1])


@each_twice_differentiable
def test_second_derivatives(record):
    x, *indices = operands_of(record)
    y = first(record.case().function(vkops)(x, *indices))
    gradient = torch.ones_like(y, requires_grad=True)
    (back,) = torch.autograd.grad(y, x, gradient, create_graph=True)
    # The backward pass is linear in its gradient, and its transpose takes x to y.
    torch.testing.assert_close(torch.autograd.grad(back, gradient, x.detach())[0], y)


@pytest.mark.parametrize(
    "record", [r for r in RECORDS if r.rank > 1 and r.operator != "affine_grid"], ids=str
)
def test_channels_last_stays_channels_last(record):
    x, *indices = operands_of(record)
    function, last = record.case().function(vkops), LAST[x.ndim]
    result = first(function(x.contiguous(memory_format=last), *indices))
    assert result.is_contiguous(memory_format=last)
    assert torch.equal(result, first(function(x, *indices)))


@each_record
def test_opcheck(record):
    (x, *indices), binding = operands_of(record), BINDINGS[record.operator]
    named = {option.name: option.default for option in binding.options} | record.case().kwargs
    options = [normal(option, named[option.name], x.shape[2:]) for option in binding.options]
    torch.library.opcheck(binding.op, (x, *indices, *options))
    y = binding.op(x, *indices, *options)
    if binding.with_indices:
        torch.library.opcheck(binding.with_indices.op, (x, *indices, *options))
        indices = binding.with_indices.op(x, *indices, *options)[1:]
    backward = BINDINGS[f"{record.operator}_backward"]
    known = (
        [x.detach(), *indices]
        if "input" in backward.operator.operands
        else [*indices, list(x.shape)]
    )
    arguments = y.detach().requires_grad_(), *known, *options
    torch.library.opcheck(backward.op, arguments, test_utils=("test_schema", "test_faketensor"))


class Head(nn.Module):
    def __init__(self, operators):
        super().__init__()
        self.operators = operators

    def forward(self, x):
        pooled = self.operators.max_pool2d(x.sin(), 3, stride=2, padding=1)
        resized = self.operators.interpolate(pooled, size=x.shape[2:], mode="bilinear")
        halved = self.operators.interpolate(resized + x, scale_factor=0.5, mode="bicubic")
        return self.operators.adaptive_avg_pool2d(halved, (3, None))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.slow
def test_torch_compile_takes_the_whole_graph_with_dynamic_shapes(backend):
    compiled = torch.compile(Head(vkops), backend=backend, fullgraph=True, dynamic=True)
    for height, width in (12, 14), (17, 9):
        x = torch.randn(2, 3, height, width, requires_grad=True)
        ours, theirs = compiled(x), Head(F)(x)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs))
        )


@pytest.mark.slow
def test_torch_compile_may_be_the_first_use():
    script("""
        import torch, vkops
        pool = torch.compile(lambda x: vkops.avg_pool2d(x, 2), backend="aot_eager", fullgraph=True)
        assert pool(torch.ones(1, 1, 2, 2)).item() == 1
    """)


def test_export():
    auto = torch.export.Dim.DYNAMIC
    program = torch.export.export(
        Head(vkops), (torch.randn(2, 3, 12, 14),), dynamic_shapes=[{0: auto, 2: auto}]
    )
    assert "vkops.max_pool2d" in program.graph_module.code
    x = torch.randn(3, 3, 19, 14)
    torch.testing.assert_close(program.module()(x), Head(F)(x))


def test_out_grad_and_compile_take_tensors():
    x, out = torch.randn(1, 2, 4, 4), torch.empty(1, 2, 2, 2)
    assert vkops.avg_pool2d(x, 2, out=out) is out
    torch.testing.assert_close(out, F.avg_pool2d(x, 2))
    torch.testing.assert_close(vkops.grad.avg_pool2d(out, x, 2), F.interpolate(out, 4) / 4)
    torch.testing.assert_close(vkops.compile(lambda x: vkops.avg_pool2d(x, 2))(x), out)
    with pytest.raises(vkops.ArgumentError, match="out cannot carry gradients"):
        vkops.avg_pool2d(x.requires_grad_(), 2, out=out)


def test_bfloat16_in_every_layout():
    x = torch.randn(1, 5, 6, 7).bfloat16()
    for layout in ("planar", "channels_last", "packed", "texture"):
        bits = vkops.avg_pool2d(vkops.tensor(x, layout=layout), 3).numpy().view(np.uint16)
        assert torch.equal(torch.from_numpy(bits).view(torch.bfloat16), vkops.avg_pool2d(x, 3))


@pytest.mark.parametrize(
    ("x", "kernel", "message"),
    [
        (torch.ones(1, 1, 4, 4).to_sparse(), 2, "to_dense"),
        (torch.ones(1, 1, 4, 4, dtype=torch.complex64), 2, "complex64"),
        (torch.ones(1, 1, 4, 4), 2.5, r"kernel_size holds 2\.5"),
    ],
)
def test_bad_tensors(x, kernel, message):
    with pytest.raises(vkops.Error, match=message):
        vkops.max_pool2d(x, kernel)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.middle, self.leave = (
            nn.Conv2d(3, 8, 3),
            nn.Conv2d(8, 8, 3, 1, 1),
            nn.Conv2d(16, 2, 1),
        )
        self.pool, self.unpool = nn.MaxPool2d(2, return_indices=True), nn.MaxUnpool2d(2)
        self.up = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)

    def bottom(self, x):
        return F.interpolate(self.up(self.middle(F.avg_pool2d(x, 3, 2))), size=x.shape[2:])

    def forward(self, x):
        skip = self.enter(x).tanh()
        pooled, indices = self.pool(skip)
        up = self.unpool(self.bottom(pooled), indices, output_size=skip.shape)
        return self.leave(torch.cat([up, torch.max_pool2d(skip, 3, 1, 1)], 1))


class Dispatched(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.namespaces = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if "pool" in func.name() or "upsample" in func.name() or "interpolate" in func.name():
            self.namespaces.add(func.namespace)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["resnet18", "unet"])
@pytest.mark.slow
def test_a_converted_model_gives_the_same_outputs_and_gradients(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    torch.manual_seed(0)
    original = (__import__("resnet").resnet18() if name == "resnet18" else UNet()).eval()
    converted, x = copy.deepcopy(original), torch.randn(2, 3, 67, 70)
    vkops.torch.convert(converted)
    torch.testing.assert_close(converted.state_dict(), original.state_dict(), rtol=0, atol=0)
    found = []
    for model, namespace in (converted, "vkops"), (original, "aten"):
        with Dispatched() as seen:
            y = model(x)
            found.append((y, torch.autograd.grad(y.square().mean(), list(model.parameters()))))
        assert seen.namespaces == {namespace}
    torch.testing.assert_close(*found)


@pytest.mark.slow
def test_convert_reports_and_the_model_still_copies_saves_and_exports():
    model, x = nn.Sequential(UNet(), nn.LPPool2d(2, 2)), torch.randn(1, 3, 20, 20)
    expected, report = model(x), vkops.torch.convert(model)
    assert report.left == []
    assert report.moved == [
        *[("0", "avg_pool2d"), ("0", "interpolate"), ("0", "max_pool2d")],
        *[("0.pool", "max_pool2d"), ("0.unpool", "max_unpool2d"), ("0.up", "interpolate")],
        ("1", "lp_pool2d"),
    ]
    assert vkops.torch.convert(model) == report
    torch.save(model, saved := io.BytesIO())
    twins = copy.deepcopy(model), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    program = torch.export.export(model, (x,))
    assert "vkops.interpolate" in program.graph_module.code
    torch.testing.assert_close(program.module()(x), expected)
    torch.testing.assert_close(torch.compile(model, backend="aot_eager")(x), expected)
    nn.init.zeros_(model[0].enter.weight)
    for twin in twins:
        torch.testing.assert_close(twin(x), expected)


def test_a_tensor_on_another_device_is_refused():
    with (
        FakeTensorMode(),
        pytest.raises(vkops.Error, match=r"on the device cuda:0; move it with \.cpu"),
    ):
        vkops.max_pool2d(torch.empty(1, 1, 4, 4, device="cuda"), 2)


def test_convert_reports_what_it_leaves():
    report = vkops.torch.convert(nn.Sequential(torch.jit.script(nn.MaxPool2d(2))))
    assert (report.moved, report.left) == ([], [("0", "TorchScript")])


def test_an_exported_pool_and_upsample_take_odd_sizes():
    model, auto = nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2)), torch.export.Dim.AUTO
    x = torch.randn(2, 4, 11, 15)
    expected, _ = model(x), vkops.torch.convert(model)
    program = torch.export.export(
        model, (torch.randn(2, 4, 8, 8),), dynamic_shapes=[{2: auto, 3: auto}]
    )
    torch.testing.assert_close(program.module()(x), expected)


def test_convert_looks_at_a_class_attribute_without_using_it():
    class Head(torch.nn.Module):
        anchors, grid = torch.empty(0), np.zeros(3)

        @staticmethod
        def pooled(x):
            return torch.nn.functional.max_pool2d(x, 2)

        def forward(self, x):
            return self.pooled(x) + len(self.anchors) + len(self.grid)

    assert vkops.torch.convert(Head()).moved == [("", "max_pool2d")]
