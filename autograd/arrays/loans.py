"""`t.data`: a copy of the values that the user may edit. The Tensor takes the edits over when it is next read."""

from sys import getrefcount
from typing import Any

import numpy as np

from ..engine.broadcasting import Value
from ..engine.graph import Node
from ..engine.modes import current
from ..engine.primitive import Handle
from .inputs import same_bits, snapshot
from .operand import Operand
from .places import is_small
from .registry import define
from .views import View


class Loan:
    """The source of a Tensor that has lent out this array."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def holders(self) -> int:
        return getrefcount(self.array)

    def is_back(self) -> bool:
        """Whether the user has let go of it and of its views."""
        return self.holders() == _ONLY_THE_LOAN

    def refresh(self, tensor: Handle) -> None:
        is_back = self.is_back()
        if not _same(self.array, tensor.node.out):
            is_ours = is_back and type(self.array) is np.ndarray
            tensor.node = edited(tensor.node, self.array if is_ours else snapshot(self.array))
        if is_back:
            tensor.source = None

    def read(self, view: View) -> None:
        """A small view looks for edits among its own elements only."""
        out = view.node.out
        is_traced = isinstance(out, Operand) or isinstance(self.array, Operand)
        if is_traced or view.read_only or not is_small(out.size, view.base.size):
            self.refresh(view.base)
            view.follow()
        elif not same_bits(lent := view.select(self.array), out):
            view.node = edited(view.node, lent.copy("K"))

    made = read


def edited(node: Node, value: Value) -> Node:
    """The Node for other values. The gradient of their uses goes where that of the old ones would have gone."""
    if isinstance(value, np.ndarray) != isinstance(node.out, np.ndarray):
        value = value[...] if isinstance(node.out, np.ndarray) else value[()]
    if node.parents:
        new = Node(value, _EDITED, [node.out, value], {}, {0: node})
        new.name = node.name
        return new
    if node.needs_grad and (hook := current().hook):
        hook.updating(node, value)
    node.out = value
    return node


def _same(lent: Any, value: Any) -> bool:
    if isinstance(lent, Operand):
        return isinstance(value, Operand) and lent.node.variable is value.node.variable
    return same_bits(lent, value)


_EDITED = define("edited", lambda old, new: new, lambda g, out, old, new: g, None, kind="elementwise")
_ONLY_THE_LOAN = Loan(object()).holders()  # which varies with Python's version
