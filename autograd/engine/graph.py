"""The graph of a computation, and backpropagation over it. `g` is always a gradient of the final result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy import ndarray

from .broadcasting import Value, unbroadcast

if TYPE_CHECKING:
    from .primitive import Primitive

Static: TypeAlias = Mapping[str, Any]  # an op's settings, such as an axis, which have no gradient
Values: TypeAlias = Sequence[Value]
Parents: TypeAlias = Mapping[int, "Node"]
Shares: TypeAlias = list[tuple["Node", Any]]  # what a Node's gradient adds to that of each parent
Pull: TypeAlias = Callable[["Node", Any], Shares]  # one step backwards: the chain rule, or what stands for it

now = count(1).__next__  # a clock that ticks once for each Node


class Node:
    """A value, and how it was made. A leaf, such as a weight or a constant, has no op."""

    __slots__ = ("__dict__", "__weakref__", "grad", "needs_grad", "op", "order", "out", "parents", "static", "values")
    name, constants, calls = None, (), ()  # type: str | None, Any, Any  # for pictures

    def __init__(
        self, out: Value, op: Primitive | None = None, values: Values = (), static: Static = {}, parents: Parents = {}
    ) -> None:
        self.out = out  # op.forward(*values, **static)
        self.op, self.static = op, static
        self.values = values  # the operands, as the forward pass saw them
        self.parents = parents  # the Nodes of those that need a gradient, by position
        self.needs_grad = op is not None
        self.order = now()  # later than that of every parent
        self.grad: Any = None


def chain_rule(node: Node, g: Any, fit: Callable[[Value, Value], Value] = unbroadcast) -> Shares:
    """Each parent's share of the Node's gradient: what its rule gives, made to `fit` the parent's shape."""
    op, values, static = node.op, node.values, node.static
    if op is None or (type(g) is not ndarray and isinstance(g, Lazy)):  # a leaf, or the seam at this file's end
        return g.pull(node) if op else []
    arguments, shares = (g, node.out, *values), []
    every_share = op.rules[0](*arguments, **static) if op.variadic else None
    for i, parent in node.parents.items():
        share = every_share[i] if every_share else op.rules[i](*arguments, **static)
        shares.append((parent, fit(share, values[i])))
    return shares


def sweep(seeds: Mapping[Node, Any], pull: Pull = chain_rule) -> Iterator[tuple[Node, Any]]:
    """Each Node with its gradient. The newest goes first, so all that used it have already added their shares."""
    totals, added = dict(seeds), {}  # type: ignore[var-annotated]
    waiting = sorted([(-node.order, node) for node in totals])  # a heap, whose smallest item is the newest Node
    while totals:
        node = heappop(waiting)[1] if waiting else next(reversed(totals))  # the leaves need no order, and go last
        g = totals.pop(node)
        g = unbroadcast(g, node.out) if added and added.pop(node, 0) > 128 else g  # only to undo `widened`
        yield node, g
        for parent, share in pull(node, g):
            if parent in totals:
                added[parent] = n = added.get(parent, 0) + 1
                totals[parent] = totals[parent] + (widened(share) if n > 128 else share)
            else:
                totals[parent] = share
                if parent.op:
                    heappush(waiting, (-parent.order, parent))


def backpropagate(root: Node, seed: Value, pull: Pull = chain_rule) -> None:
    """Set `.grad` on the root, to `seed`, and on all that it was made from. A leaf adds to the one that it has."""
    found = []
    for node, g in sweep({root: seed}, pull):
        if node.needs_grad:  # a leaf may have been frozen since it was used
            if type(g) is not ndarray or g.dtype.kind == "c":
                g = g.keep(node) if isinstance(g, Lazy) else conjugated(g)
            found.append((node, g if node.op or node.grad is None else node.grad + g))
    for node, g in found:  # only now, so that an error on the way leaves no half-summed gradient
        node.grad = g


def widened(g: Any) -> Any:
    """In double precision, since a very long sum in single precision would lose its digits."""
    return g if isinstance(g, Lazy) or g.dtype.char not in "fF" else g * np.float64(1)


def conjugated(g: Value) -> Value:
    """The sweep carries the conjugate of a complex gradient, for which the rules of real numbers hold as they are."""
    return np.conjugate(g) if g.dtype.kind == "c" else g


class Lazy:
    """A seam, unused in this folder: a gradient that is no array yet, as for one row of a large array."""

    __array_ufunc__ = None  # NumPy's sign that `array + lazy` is for the Lazy to add
    pull: Callable[[Node], Shares]  # in place of the chain rule
    keep: Callable[[Node], Any]  # gives what the Node is to have as its `.grad`
