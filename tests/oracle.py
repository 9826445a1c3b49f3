"""PyTorch on the CPU, on contiguous tensors: the right answer."""

import numpy as np
import torch
import torch.nn.functional as F

import vkops
from vkops.diagnostics.check.compare import as_arrays, mismatch


def function(name):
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
    wide = np.float64 if array.dtype in (np.int32, np.float64) else np.float32
    return torch.from_numpy(np.array(array, wide, order="C"))


def answer(case):
    first, *indices = case.operands
    call, indices = function(case.operator), [torch.from_numpy(np.array(x)) for x in indices]
    if first.dtype == np.int64:  # Nearest only moves bits, so it can move positions.
        positions = torch.arange(first.size, dtype=torch.float32).reshape(first.shape)
        return first.ravel()[call(positions, **case.kwargs).long().numpy()]
    results = call(_widened(first), *indices, **case.kwargs)
    values, *rest = as_arrays(results)
    if first.dtype == np.uint8:
        values = np.clip(np.rint(values), 0, 255)
    with np.errstate(over="ignore"):
        return (values.astype(first.dtype), *rest)


def pytorchs_own(case):
    """Given torch.Tensors, the tensor operations are PyTorch's."""
    return case.function(vkops)(*(torch.tensor(x.copy()) for x in case.operands)).numpy()


def gradient(case, backward):
    x = _widened(case.operands[0]).requires_grad_()
    results = function(case.operator)(x, *map(torch.from_numpy, case.operands[1:]), **case.kwargs)
    values = results[0] if isinstance(results, tuple) else results
    values.backward(_widened(backward.operands[0]))
    return x.grad.numpy().astype(backward.operands[0].dtype)


def run(case, layout=None, wrap=lambda function: function):
    operands = [vkops.tensor(x, layout=layout) if layout else x for x in case.operands]
    return wrap(case.function(vkops))(*operands)


def check(case, results, expected=None, note=""):
    """Against PyTorch for a forward case, and against the reference for a backward one."""
    if expected is None:
        expected = case.expected if case.input_shape else answer(case)
    fault = mismatch(results, expected, exact=case.is_exact)
    assert fault is None, f"{case} {note}: {fault}"
