"""Finds the arrays in nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure, with `function` applied to each leaf in order."""
    kind = type(tree)
    if isinstance(tree, dict):
        return {key: mapped(function, value) for key, value in tree.items()}
    if not isinstance(tree, (tuple, list)):
        return function(tree)
    items = [mapped(function, item) for item in tree]
    return kind(*items) if hasattr(tree, "_fields") else kind(items)


class _Gap:
    """Where a leaf was taken out."""


def split(tree: Any, is_taken: Callable[[Any], bool]) -> tuple[list[Any], Any]:
    """The chosen leaves, and the tree with gaps in their places."""
    taken = []

    def take(leaf: Any) -> Any:
        if not is_taken(leaf):
            return leaf
        taken.append(leaf)
        return _Gap

    return taken, mapped(take, tree)


def join(skeleton: Any, leaves: list[Any]) -> Any:
    remaining = iter(leaves)
    return mapped(lambda leaf: next(remaining) if leaf is _Gap else leaf, skeleton)
