"""Finds the arrays in nested tuples, lists, dicts, dataclasses and namespaces."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

Parts = dict[Any, Any]  # These are a container's contents, by position, key or name.
Test = Callable[[Any], bool]
_NOTHING: Parts = {}


def _attributes(record: Any) -> Parts:
    names = (field.name for field in dataclasses.fields(record) if hasattr(record, field.name))
    return {name: getattr(record, name) for name in names} | getattr(record, "__dict__", {})


@functools.lru_cache(256)
def _reader(kind: type) -> Callable[[Any], Parts] | None:
    """Return the function that lists the contents of a kind of container, or None for a leaf."""
    if issubclass(kind, (tuple, list)):
        return lambda items: dict(enumerate(items))
    if issubclass(kind, dict):
        return dict
    if issubclass(kind, SimpleNamespace):
        return lambda space: dict(vars(space))
    return _attributes if dataclasses.is_dataclass(kind) else None


def is_container(value: Any) -> bool:
    return _reader(value.__class__) is not None


def _parts(tree: Any) -> Parts:
    """Return what a container holds. Anything else holds nothing."""
    read = _reader(tree.__class__)
    return read(tree) if read else _NOTHING


def _are_same(first: Parts, second: Parts) -> bool:
    return [*first] == [*second] and all(map(operator.is_, first.values(), second.values()))


def _fill(container: Any, parts: Parts) -> Any:
    """Give a mutable container these contents, and return it."""
    if isinstance(container, list):
        container[:] = parts.values()
        return container
    is_dict = isinstance(container, dict)
    for key in _parts(container).keys() - parts.keys():
        (operator.delitem if is_dict else object.__delattr__)(container, key)
    for key, part in parts.items():
        (operator.setitem if is_dict else object.__setattr__)(container, key, part)
    return container


def _rebuilt(tree: Any, parts: Parts) -> Any:
    """Return a copy of a container, with these contents."""
    if type(tree) is dict:
        return dict(parts)
    if not isinstance(tree, tuple):
        return _fill(copy.copy(tree), parts)
    items = parts.values()
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves(tree: Any, is_leaf: Test) -> list[Any]:
    """Return the leaves of a tree, in order."""
    if type(tree) not in (tuple, dict) and is_leaf(tree):
        return [tree]
    found = []
    for part in tree if type(tree) is tuple else _parts(tree).values():
        found += leaves(part, is_leaf)
    return found


def mapped(tree: Any, is_leaf: Test, change: Callable[[Any], Any]) -> Any:
    """Return the tree with each leaf changed. Only the containers that hold a change are copied."""
    if type(tree) is tuple:  # This is the commonest case.
        items = [mapped(item, is_leaf, change) for item in tree]
        return tree if all(map(operator.is_, items, tree)) else tuple(items)
    if type(tree) is not dict and is_leaf(tree):
        return change(tree)
    if not (old := _parts(tree)):
        return tree
    new = {key: mapped(part, is_leaf, change) for key, part in old.items()}
    return tree if _are_same(old, new) else _rebuilt(tree, new)


class Gap:
    """A marker for the place from which a leaf was taken out."""


def split(tree: Any, is_leaf: Test) -> tuple[list[Any], Any]:
    """Return the leaves, and the tree with gaps in their places."""
    found = []

    def take(leaf: Any) -> Any:
        found.append(leaf)
        return Gap

    return found, mapped(tree, is_leaf, take)


def join(skeleton: Any, found: list[Any]) -> Any:
    """Return the tree that `split` took apart, with these leaves in its gaps."""
    if skeleton is Gap:
        return found[0]
    remaining = iter(found)
    return mapped(skeleton, lambda part: part is Gap, lambda _: next(remaining))


class Loan:
    """A loan of arguments to a function, with their leaves changed while it has them.

    `settle` then applies what the function did to the originals.

    The function gets a copy of each container that holds a leaf, since other threads may be
    reading the original.
    """

    def __init__(self, is_leaf: Test, change: Callable[[Any], Any]) -> None:
        self._is_leaf, self._change = is_leaf, change
        # This has what was lent for each container, by the container's identity.
        self._lent: dict[int, Any] = {}
        # By the identity of each lent container, this has that container, its original, and the
        # contents that it was lent with.
        self._records: dict[int, tuple[Any, Any, Parts]] = {}

    def lend(self, tree: Any) -> Any:
        """Return the tree as the function gets it, with each leaf changed."""
        if self._is_leaf(tree):
            return self._change(tree)
        if not is_container(tree):
            return tree
        if id(tree) not in self._lent:
            old = _parts(tree)
            new = {key: self.lend(part) for key, part in old.items()}
            lent = self._lent[id(tree)] = tree if _are_same(old, new) else _rebuilt(tree, new)
            self._records[id(lent)] = lent, tree, new
        return self._lent[id(tree)]

    def lend_call(self, args: Any, kwargs: Parts) -> tuple[list[Any], Parts]:
        return [*map(self.lend, args)], {name: self.lend(x) for name, x in kwargs.items()}

    def changed(self) -> list[Any]:
        """Return the lent containers that the function has changed."""
        return [x for x, _, held in self._records.values() if not _are_same(held, _parts(x))]

    def additions(self, tree: Any, is_leaf: Test) -> list[Any]:
        """Return a tree's leaves, except those that still lie where they were lent."""
        if is_leaf(tree):
            return [tree]
        found, (*_, lent) = [], self._records.get(id(tree), (_NOTHING,))
        for key, part in _parts(tree).items():
            if lent.get(key) is not part or is_container(part):
                found += self.additions(part, is_leaf)
        return found

    def settle(self, tree: Any, is_leaf: Test, value_of: Callable[[Any], Any]) -> Any:
        """Put values in place of the `additions`, and each original in place of its copy."""
        if is_leaf(tree):
            return value_of(tree)
        if not is_container(tree):
            return tree
        _, original, lent = self._records.get(id(tree), (tree, tree, _NOTHING))
        held, own = _parts(tree), _parts(original)
        new = {
            key: own.get(key)
            if lent.get(key) is part and is_leaf(part)
            else self.settle(part, is_leaf, value_of)
            for key, part in held.items()
        }
        if _are_same(own, new) or (original is not tree and _are_same(lent, held)):
            return original
        return _rebuilt(tree, new) if isinstance(tree, tuple) else _fill(original, new)
