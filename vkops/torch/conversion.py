"""`convert` and `revert`. A converted model's calls go to vkops while its forward methods run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from vkops.errors import Argument, ArgumentTypeError
from vkops.operators import OPERATORS, bridged


def _with_indices(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs | {"return_indices": True})


def _roi_align(input: Any, rois: Any, scale: float, height: int, width: int, *rest: Any) -> Any:
    """Call `roi_align` with the arguments of the op that torchvision's function calls."""
    return OPERATORS["roi_align"].function(input, rois, (height, width), scale, *rest)


def _replacements() -> dict[Any, Callable[..., Any]]:
    """Return vkops' replacement for each PyTorch function that it takes over."""
    found: dict[Any, Callable[..., Any]] = {}
    for name, operator in bridged().items():
        ours = operator.function
        for suffix, replacement in (("", ours), ("_with_indices", partial(_with_indices, ours))):
            # `torch.adaptive_max_pool1d` always returns indices, unlike its namesake.
            homes = (F,) if name == "adaptive_max_pool1d" else (F, torch)
            found |= {
                getattr(h, name + suffix): replacement for h in homes if hasattr(h, name + suffix)
            }
    found[torch.adaptive_max_pool1d] = partial(
        _with_indices, OPERATORS["adaptive_max_pool1d"].function
    )
    return found


_REPLACEMENTS = _replacements()
_MOVED = {*(function.__name__ for function in _REPLACEMENTS), *bridged()}
_MOVED |= {"upsample", "upsample_nearest", "upsample_bilinear"}  # These call `interpolate`.


class _Redirect(TorchFunctionMode):
    """The mode that sends PyTorch's calls to their replacements."""

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        # The name is tested first, since a look-up of an op that is not registered is slow.
        is_roi_align = getattr(func, "__name__", None) == "roi_align"
        if is_roi_align and func is getattr(torch.ops.torchvision, "roi_align", None):
            return _roi_align(*args)
        return _REPLACEMENTS.get(func, func)(*args, **kwargs or {})


class _Forward:
    """A module's replaced `forward`. It is an object so that the module can copy and pickle."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._original = vars(module).get("forward") or partial(type(module).forward, module)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._original)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _Redirect():
            return self._original(*args, **kwargs)

    def restore(self, module: torch.nn.Module) -> None:
        original = self._original
        if isinstance(original, partial) and original.func is type(module).forward:
            del module.forward
        else:
            module.forward = original

    __code__ = __call__.__code__  # torch.export looks for it.


@dataclass
class Report:
    """The calls that `convert` found in a model. Print it for a listing.

    `moved` holds those that now run on vkops, and `left` those that stay on PyTorch. Each entry is
    a module's name, as `named_modules` gives it, and the name of a function that the module calls.
    A scripted module is left whole, under the name "TorchScript".
    """

    moved: list[tuple[str, str]] = field(default_factory=list)
    left: list[tuple[str, str]] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        for title, entries in (("Moved to vkops", self.moved), ("Left on PyTorch", self.left)):
            lines.append(f"{title}: {len(entries)}")
            lines += [f"  {module or '(the model)'}: {function}" for module, function in entries]
        return "\n".join(lines)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _mentions(module: torch.nn.Module) -> set[str]:
    """Return the names in `forward`, and in the methods and global functions that it leads to."""
    names: set[str] = set()
    pending = [type(module).forward]
    while pending:
        function = inspect.unwrap(pending.pop())
        if not inspect.isfunction(function):
            continue
        for name in set(_names_in(function.__code__)) - names:
            names.add(name)
            # An attribute may be anything, so it is neither evaluated nor asked for its truth.
            member = inspect.getattr_static(type(module), name, None)
            member = member.__func__ if isinstance(member, (staticmethod, classmethod)) else member
            pending += [
                helper
                for helper in (member, function.__globals__.get(name))
                if inspect.isfunction(helper) and not str(helper.__module__).startswith("torch.")
            ]
    return names - {name for name, _ in module.named_children()}


def _check_model(function: str, model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise ArgumentTypeError(
            Argument(f"{function}: model"),
            f" is a {type(model).__name__}",
            fix="give a torch.nn.Module",
        )


def convert(model: torch.nn.Module) -> Report:
    """Move a model's pooling, upsampling and sampling onto vkops in place, and return a `Report`.

    Modules and functional calls move alike. Classes, parameters and the `state_dict` stay the same.
    """
    _check_model("convert", model)
    report = Report()
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            report.left.append((name, "TorchScript"))
            continue
        mentioned = _mentions(module)
        report.moved += [(name, function) for function in sorted(mentioned & _MOVED)]
        if (module is model or mentioned & _MOVED) and not isinstance(module.forward, _Forward):
            module.forward = _Forward(module)
    return report


def revert(model: torch.nn.Module) -> None:
    """Undo `convert`, in place, so that the model can be scripted or exported to ONNX."""
    _check_model("revert", model)
    for module in model.modules():
        if isinstance(forward := vars(module).get("forward"), _Forward):
            forward.restore(module)
