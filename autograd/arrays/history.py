"""Looking back through a graph, and the Nodes that stand for another one or for none."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import NoReturn

from ..engine.broadcasting import Value
from ..engine.graph import Node, Static
from ..engine.primitive import Primitive
from .registry import define


def _lost(*_: object) -> NoReturn:
    raise RuntimeError(
        "the backward pass reached a result of jit, or a pickled one, whose graph was left behind. "
        "Compile the whole step, backward() included; or detach() it, if it is a constant"
    )


LOST = define("lost graph", _lost, _lost, variadic=True)  # the op of a Node that was parted from its graph
IDENTITY = define("copy", lambda x: x, lambda g, out, x: g, kind="moves")
VARIABLES: set[Node] = set()  # those that the running transforms differentiate by


def ancestry(roots: Iterable[Node], since: int = 0) -> list[Node]:
    """The roots and all that they were made from, oldest first. It looks behind no node older than `since`."""
    found = set(roots)
    stack = list(found)
    while stack:
        node = stack.pop()
        if node.order >= since:
            for parent in node.parents.values():
                if parent not in found:
                    found.add(parent)
                    stack.append(parent)
    return sorted(found, key=attrgetter("order"))


def is_live(node: Node) -> bool:
    """Whether a transform that is still running, in any thread, will need a gradient through this Node."""
    variables = set(VARIABLES)
    return bool(variables) and not variables.isdisjoint(ancestry([node], min([x.order for x in variables])))


def linked(out: Value, op: Primitive, values: Sequence[Value], static: Static, parents: Mapping[int, Node]) -> Node:
    """The Node of a result. What comes of lost graphs alone is lost too, so a running total of them builds none."""
    for parent in parents.values():
        if parent.op is not LOST:
            return Node(out, op, values, static, parents)
    return Node(out, LOST if parents else None)


def copy_of(node: Node, value: Value | None = None) -> Node:
    """A new Node whose gradient goes to this one."""
    value = node.out if value is None else value
    return linked(value, IDENTITY, [value], {}, {0: node})


def altered(node: Node, out: Value, values: Sequence[Value], parents: Mapping[int, Node] | None = None) -> Node:
    """A stand-in for a Node, for its rules to run on other values or for fewer parents."""
    twin = Node(out, node.op, values, node.static, node.parents if parents is None else parents)
    twin.order = node.order
    return twin


def operands_of(node: Node) -> Sequence[Value]:
    """A Node's values, without what its op has prepared from them."""
    return node.values[: len(node.op.rules)] if node.op and node.op.prepare else node.values
