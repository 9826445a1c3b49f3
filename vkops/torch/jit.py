"""Makes calls under `torch.jit.trace`, which hands sizes over as tensors.

It does so in order that a trace follows its input's shape, but a custom op cannot take those
tensors as integers. The op `traced` takes them as they are, and calls the real op.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import torch

from vkops.support import trees
from vkops.torch.library import BINDINGS, LIBRARY
from vkops.torch.tensors import is_tensor

_GAP = "<tensor>"
is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def _traced(
    name: str, operands: list[torch.Tensor], options: str, sizes: list[torch.Tensor]
) -> Any:
    _, skeleton = trees.split(json.loads(options), lambda value: value == _GAP)
    results = BINDINGS[name].op(*operands, *trees.join(skeleton, [size.item() for size in sizes]))
    return list(results) if isinstance(results, tuple) else [results]


LIBRARY.define("traced(str name, Tensor[] operands, str options, Tensor[] sizes) -> Tensor[]")
LIBRARY.impl("traced", _traced, "CompositeImplicitAutograd")


def call(name: str, operands: tuple[Any, ...], options: list[Any]) -> Any:
    """Call the op of this name through `traced`. Any tensor among the options is a size."""
    sizes, skeleton = trees.split(options, is_tensor)
    text = json.dumps(trees.join(skeleton, [_GAP] * len(sizes)))
    results = torch.ops.vkops.traced(name, list(operands), text, sizes)
    return results[0] if len(results) == 1 else tuple(results)
