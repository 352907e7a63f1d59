"""Pickles and copies of a Tensor. A leaf's copy is a new leaf, and a result's passes its gradient back or raises."""

import copy
from typing import Any

import numpy as np

from ..engine.broadcasting import Value
from ..engine.graph import Node
from ..engine.primitive import node_of
from .history import LOST, ancestry, is_live
from .hooks import transforming, using
from .parts import grad_of
from .refusals import LostGradient
from .registry import define
from .standing import is_parameter

State = tuple[Value, bool | None, str | None, Value | None, dict[str, Any] | None]


def state_of(tensor: Any) -> State:
    """The values, whether they need a gradient (None if their graph stays behind), name, gradient and attributes."""
    node = node_of(tensor)
    needs_grad = node.needs_grad if node.op is None else None
    return (
        tensor._concrete("a copy"),
        needs_grad,
        node.name,
        copy.copy(grad_of(node)),
        getattr(tensor, "__dict__", None),
    )


def restore(tensor: Any, state: State) -> None:
    value, needs_grad, name, grad, attributes = state
    node = Node(np.array(value) if needs_grad else copy.copy(value), LOST if needs_grad is None else None)
    node.needs_grad, node.name, node.grad = needs_grad is not False, name, grad
    tensor.node, tensor.source, tensor._lent_grad = node, None, None
    if attributes:
        vars(tensor).update(attributes)


def reduce(tensor: Any, protocol: Any) -> Any:
    """A pool of processes pickles in a thread of its own, so this goes by the graph and not by the mode."""
    if is_live(node_of(tensor)):
        raise LostGradient(
            "A Tensor was pickled inside grad, as for another process, which would lose its gradient. "
            "Call grad in each process, and add up the gradients"
        )
    if transforming() and not is_parameter(tensor):  # it stands for an array that the program made
        return tensor._concrete("a pickle").__reduce_ex__(protocol)
    return object.__reduce_ex__(tensor, protocol)


def _is_in_a_graph(node: Node) -> bool:
    return node.needs_grad and node.op is not LOST and (node.op is not None or transforming())


def shallow(tensor: Any) -> Any:
    if _is_in_a_graph(node_of(tensor)):
        with using(recording=True):
            return tensor.copy("K")
    twin = object.__new__(type(tensor))
    restore(twin, state_of(tensor))
    return twin


def deep(tensor: Any, memo: dict[Any, Any]) -> Any:
    node, copied_leaves = node_of(tensor), memo.setdefault(_DEEP_COPY, set())
    if _is_in_a_graph(node):
        with using(recording=True):
            return _DEEP_COPY.apply((tensor,), {"origin": node, "copied": copied_leaves})
    copied_leaves.add(node)
    twin = memo[id(tensor)] = shallow(tensor)
    if hasattr(twin, "__dict__"):
        vars(twin).update(copy.deepcopy(vars(tensor), memo))
    return twin


def _deep_copy_rule(g: Value, out: Value, x: Value, origin: Node, copied: set[Node]) -> Value:
    if copied and not copied.isdisjoint(ancestry([origin])):
        raise RuntimeError(
            "the backward pass reached a result that was deep-copied together with a leaf that it was made from, so "
            "the gradient would go to the old leaf and not to its copy. Compute the result again from the copy"
        )
    return g


_DEEP_COPY = define("deep copy", lambda x, origin, copied: x, _deep_copy_rule, kind="elementwise")
