"""PyTorch on the CPU, on contiguous tensors: the right answer."""

import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F

import vkops
from vkops.diagnostics.check.cases import Case
from vkops.diagnostics.check.compare import as_arrays, mismatch
from vkops.operators import OPERATORS


def _roi_weights(low, high, bins, size, ratio, aligned):
    step = (high - low if aligned else max(high - low, np.float32(1))) / bins
    count, weights = ratio if ratio > 0 else math.ceil(step), torch.zeros(bins, size)
    for row, number in itertools.product(range(bins), range(count)):
        at = low + row * step + (number + 0.5) * step / count
        if -1 <= at <= size:
            weights[row] += (
                1 - abs(torch.arange(size) - float(at.clip(0, size - 1)))
            ).relu() / count
    return weights


def roi_align(x, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False):
    """Differentiable. `test_roi_align.py` holds vkops to ONNX Runtime's as well."""
    crops = []
    for image, *ends in boxes.tolist():
        x1, y1, x2, y2 = np.float32(ends) * spatial_scale - 0.5 * aligned
        axes = zip((y1, x1), (y2, x2), output_size, x.shape[2:], strict=True)
        down, across = (_roi_weights(*axis, sampling_ratio, aligned).to(x.dtype) for axis in axes)
        with torch.autocast("cpu", enabled=False):
            crops.append(down @ x[int(image)] @ across.T)
    return torch.stack(crops)


def mode_pool(x, rank, kernel_size, stride=None, padding=0, ceil_mode=False):
    """A window at a time. PyTorch says how many there are."""
    window = kernel_size, stride or kernel_size, padding
    shape = getattr(F, f"max_pool{rank}d")(torch.zeros(x.shape), *window, 1, ceil_mode).shape
    kernel, stride, padding = (np.broadcast_to(value, rank) for value in window)
    result = np.empty(shape, x.dtype)
    for at in np.ndindex(shape):
        start = at[-rank:] * stride - padding
        labels, counts = np.unique(
            x[at[:-rank]][tuple(map(slice, start.clip(0), start + kernel))], return_counts=True
        )
        result[at] = labels[counts.argmax()]
    return result


def interpolate(input, size=None, scale_factor=None, mode="nearest", **options):
    """What PyTorch lacks is its 2-D filter, down the columns of each axis in turn."""
    is_new = mode in ("cubic", "tricubic") or (
        options.get("antialias") and mode in ("linear", "trilinear")
    )
    if not is_new or input.ndim - 2 != (3 if mode.startswith("tri") else 1):
        return F.interpolate(input, size, scale_factor, mode, **options)
    given, name = (scale_factor, "scale_factor") if size is None else (size, "size")
    for axis, value in enumerate(np.broadcast_to(given, input.ndim - 2).tolist(), 2):
        columns = input.movedim(axis, -1)
        images = columns.reshape(-1, 1, columns.shape[-1], 1).repeat(1, 1, 1, 2)
        sized = {name: (value, 1.0 if size is None else 2)}
        found = F.interpolate(images, **sized, mode="bi" + mode.removeprefix("tri"), **options)
        input = found[..., 0].reshape(*columns.shape[:-1], found.shape[2]).movedim(-1, axis)
    return input


def function(name):
    if name == "interpolate":
        return interpolate
    if name == "roi_align":
        return roi_align
    if not name.startswith("upsample"):
        return getattr(F, name)
    native = getattr(torch._C._nn, name)

    def upsample(input, output_size=None, scale_factors=None, align_corners=False):
        size, scale = (
            [value] * (input.ndim - 2) if np.isscalar(value) else value
            for value in (output_size, scale_factors)
        )
        return native(input, size, *[align_corners] * ("nearest" not in name), scale)

    return upsample


def _widened(array):
    """PyTorch lacks some types. Floats hold their values exactly, and are the oracle for halves."""
    wide = np.float64 if array.dtype in (np.int32, np.uint32, np.float64) else np.float32
    return torch.from_numpy(np.array(array, wide, order="C"))


def answer(case):
    first, *indices = case.operands
    if case.operator.startswith("mode"):
        return (mode_pool(first, int(case.operator[-2]), **case.kwargs),)
    call, indices = function(case.operator), [torch.from_numpy(np.array(x)) for x in indices]
    if first.dtype in (np.int32, np.uint32, np.float64):
        indices = [x.double() if x.is_floating_point() else x for x in indices]
    if first.dtype in (np.int64, np.uint64):  # These are only selected, so their ranks will do.
        known, ranks = np.unique(np.append(first, first.dtype.type(0)), return_inverse=True)
        zero = ranks[-1]
        ranked = (ranks[:-1] - zero).astype("int32").reshape(first.shape)
        values, *rest = answer(Case(case.operator, (ranked, *case.operands[1:]), case.kwargs))
        return known[values + zero], *rest
    results = OPERATORS[case.operator].invoke(call, [_widened(first), *indices], **case.kwargs)
    values, *rest = as_arrays(results)
    if first.dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(first.dtype).min, np.iinfo(first.dtype).max)
    with np.errstate(over="ignore"):
        return (values.astype(first.dtype), *rest)


def pytorchs_own(case):
    """Given torch.Tensors, the tensor operations are PyTorch's."""
    return tuple(as_arrays(case.function(vkops)(*(torch.tensor(x.copy()) for x in case.operands))))


def gradient(case, backward):
    """One for each operand that has one."""
    operator, (x, *rest) = OPERATORS[case.operator], case.operands
    operands = [_widened(x), *map(torch.from_numpy, rest)]
    wanted = [x.requires_grad_() for x in operands[: operator.backward.result_count]]
    results = operator.invoke(function(case.operator), operands, **case.kwargs)
    values = results[0] if isinstance(results, tuple) else results
    found = torch.autograd.grad(values, wanted, _widened(backward.operands[0]))
    return found[0].numpy().astype(backward.operands[0].dtype), *as_arrays(found[1:])


def run(case, layout=None, wrap=lambda function: function):
    operands = [vkops.tensor(x, layout=layout) if layout else x for x in case.operands]
    return wrap(case.function(vkops))(*operands)


def check(case, results, expected=None, note=""):
    """Against PyTorch for a forward case, and against the reference for a backward one."""
    if expected is None:
        expected = case.expected if case.input_shape else answer(case)
    fault = mismatch(results, expected, exact=case.is_exact)
    assert fault is None, f"{case} {note}: {fault}"
