"""The graph, and backpropagation over it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .broadcasting import unbroadcast
from .dispatch import Value

if TYPE_CHECKING:
    from .primitive import Primitive

Static = Mapping[str, Any]
Edges = Sequence[tuple[int, "Node"]]  # each with its position among the operands
Fit = Callable[[Value, Value], Value]
Pull = Callable[["Node", Value], Iterable[tuple["Node", Value]]]

NO_STATIC: Static = {}
now = count(1).__next__  # a clock that ticks once for each Node; 0 is before them all


class Node:
    """A value, and how it was made. A leaf, such as a weight or a constant, has no op."""

    __slots__ = (
        "__weakref__",
        "constants",
        "edges",
        "grad",
        "name",
        "needs_grad",
        "op",
        "order",
        "out",
        "static",
        "values",
    )

    def __init__(
        self,
        out: Value,
        op: Primitive | None = None,
        values: Sequence[Value] = (),
        static: Static = NO_STATIC,
        edges: Edges = (),
        constants: Edges = (),
    ) -> None:
        self.out = out  # op.forward(*values, **static)
        self.op = op
        self.values = values  # the operands, as the forward pass saw them
        self.static = static
        self.edges = edges  # the operands that need a gradient
        self.constants = constants  # and the Tensors among the others
        self.needs_grad = op is not None
        self.order = now()
        self.grad: Value | None = None
        self.name: str | None = None


def chain_rule(node: Node, g: Value, fit: Fit = unbroadcast) -> Iterator[tuple[Node, Value]]:
    """Each operand's share of the gradient g."""
    op, arguments = node.op, (g, node.out, *node.values)
    if op is not None:
        shares = op.rules[0](*arguments, **node.static) if op.variadic else None
        for i, parent in node.edges:
            share = shares[i] if shares else op.rules[i](*arguments, **node.static)
            yield parent, fit(share, node.values[i])


def sweep(seeds: Mapping[Node, Value], pull: Pull = chain_rule, since: int = 0) -> Iterator[tuple[Node, Value]]:
    """Backpropagation. The newest node goes first, so a gradient is complete before it is passed on."""
    totals = dict(seeds)
    for node in reversed(ancestry(totals, since)):
        if node in totals:
            g = totals.pop(node)
            yield node, g
            for parent, share in pull(node, g):
                totals[parent] = totals[parent] + share if parent in totals else share


def ancestry(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """The roots and all that they were made from, oldest first. It looks behind no node older than `since`."""
    found = set(roots)
    stack = list(found)
    while stack:
        node = stack.pop()
        if node.order >= since:
            for _, parent in node.edges:
                if parent not in found:
                    found.add(parent)
                    stack.append(parent)
    return sorted(found, key=attrgetter("order"))
