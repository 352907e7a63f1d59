"""What a primitive needs of a Tensor: the Node that it points at."""

from typing import Any

import numpy as np

from .dispatch import Value
from .graph import Node
from .inputs import as_operand
from .mode import current
from .operand import Operand


class Handle(Operand):
    """Points at a Node. A write points it at another, and whatever read the old one keeps that."""

    __slots__ = ("node",)
    node: Node  # out of date while something is `pending`; `node_of` sees to that

    @staticmethod
    def _on(node: Node) -> "Handle":
        """A new Tensor that points at `node`."""
        raise NotImplementedError


def node_of(tensor: Handle) -> Node:
    """The Node that holds a Tensor's present values."""
    hook = current().hook
    if hook is not None:
        tensor = hook.stand_in(tensor)
    if tensor.pending is not None:
        tensor.pending.settle(tensor)
    return tensor.node


def value_of(data: Any) -> Value:
    """The values of a Tensor or of any array-like, uncopied and with no graph."""
    data = as_operand(data.A if isinstance(data, np.matrix) else data)
    return node_of(data).out if isinstance(data, Handle) else data
