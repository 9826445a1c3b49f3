"""A compiled function on torch tensors: one graph where it can be, and otherwise call by call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch

from vkops.calls.device_array import DeviceArray
from vkops.calls.spec import Operand
from vkops.dtypes import FLOAT32
from vkops.graph import Compiled, key_of
from vkops.operators.tensor.elementwise import CAST
from vkops.support import trees
from vkops.support.lru import Lru
from vkops.torch.tensors import TO_TORCH, from_array
from vkops.torch.tracing import Declined, TorchResult, TorchTracer, is_leaf, is_plain

_REMEMBERED = 1024  # For each function, the calls that it could not fuse.
_declined: WeakKeyDictionary[Compiled, Lru[bool]] = WeakKeyDictionary()
_casting: WeakKeyDictionary[Compiled, bool] = WeakKeyDictionary()


class _WithAstype(torch.Tensor):
    """PyTorch passes this class on to all that is computed from it."""

    def astype(self, dtype: Any) -> torch.Tensor:
        wanted = TO_TORCH[CAST.check([Operand((), FLOAT32)], (dtype,)).results[0].dtype]
        if not self.is_floating_point() or wanted.is_floating_point or wanted == torch.bool:
            return self.to(wanted, copy=True)
        limits, values = torch.iinfo(wanted), self.detach().double().nan_to_num()
        is_high = values >= float(limits.max)
        inside = values.clamp(min=float(limits.min)).masked_fill(is_high, 0).to(wanted)
        return torch.where(is_high, inside.new_full((), limits.max), inside)


def _is_watched() -> bool:
    """Whether a tracer, a transform or a mode of PyTorch's has to see each call."""
    return bool(
        torch._C._is_tracing()
        or torch._C._functorch.peek_interpreter_stack()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch.is_autocast_enabled("cpu")
        or torch.get_default_dtype() != torch.float32
    )


def _mapped(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    leaves, skeleton = trees.split(tree, lambda leaf: type(leaf) is kind)
    return trees.join(skeleton, [*map(change, leaves)])


def _call_by_call(compiled: Compiled, args: Any, kwargs: Any) -> Any:
    """A function gets its caller's own tensors, unless it turns out to need `astype`."""
    if compiled not in _casting:
        try:
            return compiled.fn(*args, **kwargs)
        except AttributeError as error:
            if error.name != "astype" or not isinstance(error.obj, torch.Tensor):
                raise
        _casting[compiled] = True
    for kind in torch.Tensor, torch.nn.Parameter:
        args, kwargs = _mapped((args, kwargs), kind, lambda x: x.as_subclass(_WithAstype))
    return _mapped(compiled.fn(*args, **kwargs), _WithAstype, lambda x: x.as_subclass(torch.Tensor))


def call(compiled: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if torch.compiler.is_compiling():
        return compiled.fn(*args, **kwargs)
    leaves, skeleton = trees.split((args, kwargs), is_leaf)
    if _is_watched() or not all(
        is_plain(x) if isinstance(x, torch.Tensor) else not isinstance(x, DeviceArray)
        for x in leaves
    ):
        return _call_by_call(compiled, args, kwargs)
    others = key_of(skeleton), torch.is_grad_enabled(), *map(type, leaves)
    declined = _declined.setdefault(compiled, Lru(_REMEMBERED))
    # Shapes are left out, so that a function that cannot fuse does not try again at each new one.
    key = others, *(getattr(x, "dtype", None) for x in leaves)
    if not declined.get(key):
        try:
            results = compiled.run((args, kwargs), leaves, others, TorchTracer)
            return _mapped(results, TorchResult, lambda result: from_array(result.array))
        except Declined:
            results = _call_by_call(compiled, args, kwargs)
            declined.put(key, True)
            return results
    return _call_by_call(compiled, args, kwargs)
