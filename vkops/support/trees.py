"""Finds the arrays in nested tuples, lists, dicts, dataclasses and namespaces."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any


def attributes(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})


def is_record(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value))


class _Gap:
    """Where a leaf was taken out."""


def _mapped(function: Callable[[Any], Any], is_leaf: Callable[[Any], bool], tree: Any) -> Any:
    """The same structure, with `function` applied to each leaf in order."""
    if is_leaf(tree):
        return function(tree)
    if isinstance(tree, (tuple, list)):
        items = [_mapped(function, is_leaf, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if isinstance(tree, dict):
        parts, put = tree, type(tree).__setitem__
    elif is_record(tree):
        parts, put = attributes(tree), object.__setattr__
    else:
        return tree
    twin = copy.copy(tree)
    for name, part in parts.items():
        put(twin, name, _mapped(function, is_leaf, part))
    return twin


def split(tree: Any, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Any]:
    """The leaves, and the tree with gaps in their places."""
    leaves = []

    def take(leaf: Any) -> Any:
        leaves.append(leaf)
        return _Gap

    return leaves, _mapped(take, is_leaf, tree)


def join(skeleton: Any, leaves: list[Any]) -> Any:
    if skeleton is _Gap:
        return leaves[0]
    remaining = iter(leaves)
    return _mapped(lambda _: next(remaining), lambda part: part is _Gap, skeleton)
