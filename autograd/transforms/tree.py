"""Nested lists, tuples and dicts, whose other contents are their leaves."""

import copy
from collections.abc import Callable, Iterable
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    if not issubclass(type(tree), (dict, list, tuple)):  # isinstance is slow to say no of a Tensor inside grad
        return function(tree)
    if isinstance(tree, dict):
        mapped = {} if type(tree) is dict else copy.copy(tree)
        for key, item in tree.items():
            mapped[key] = tree_map(function, item)
        return mapped
    items = [tree_map(function, item) for item in tree]
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """`tree` with its leaves replaced, in order."""
    remaining = iter(new_leaves)
    return tree_map(lambda _: next(remaining), tree)


def leaves_like(tree: Any, other: Any, what: str) -> list[Any]:
    """The parts of `other` that stand where `tree` has its leaves."""
    if isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise ValueError(f"{what} must be a dict with the keys {list(tree)}")
        return [leaf for key in tree for leaf in leaves_like(tree[key], other[key], what)]
    if isinstance(tree, (list, tuple)):
        if not isinstance(other, (list, tuple)) or len(other) != len(tree):
            raise ValueError(f"{what} must be a list or tuple of {len(tree)}")
        return [leaf for pair in zip(tree, other, strict=True) for leaf in leaves_like(*pair, what)]
    return [other]


def paths(tree: Any, name: str) -> list[str]:
    """How to write each leaf, if the tree is called `name`."""
    if not isinstance(tree, (dict, list, tuple)):
        return [name]
    keys = tree if isinstance(tree, dict) else range(len(tree))
    return [path for key in keys for path in paths(tree[key], f"{name}[{key!r}]")]
