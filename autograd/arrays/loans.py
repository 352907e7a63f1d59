"""`t.data`: a copy of the values that the user may edit. The Tensor takes the edits over when it is next read."""

from sys import getrefcount
from typing import Any

import numpy as np

from .dispatch import Value
from .graph import Node
from .handle import Handle
from .inputs import same_bits, snapshot
from .mode import current
from .operand import Operand
from .registry import define
from .views import Changes, View


class Loan(Changes):
    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def holders(self) -> int:
        return getrefcount(self.array)

    def settle(self, tensor: Handle, /) -> None:
        is_back = self.holders() == _ONLY_THE_LOAN  # the user has let go of it and of its views
        if not _same(self.array, tensor.node.out):
            edit(tensor, self.array if is_back and type(self.array) is np.ndarray else snapshot(self.array))
        if is_back:
            tensor.pending = None

    def spares(self, view: View, x: Handle) -> bool:
        return _same(view.step.select(self.array), x.node.out)

    def read(self, view: View) -> Operand | None:
        base = view.base
        assert isinstance(base, Handle)
        if isinstance(self.array, Operand) or 4 * view.layout.size > base.size:
            return None
        made = view.step.select(base._on(base.node))
        edit(made, view.step.select(self.array).copy("K"))
        return made


def edit(tensor: Handle, value: Value) -> None:
    """Give a Tensor other values. The gradient of its later uses goes where it would have gone."""
    node = tensor.node
    if isinstance(value, np.ndarray) != isinstance(node.out, np.ndarray):
        value = value[...] if isinstance(node.out, np.ndarray) else value[()]
    if not node.edges:
        if node.needs_grad and (hook := current().hook) is not None:
            hook.updating(node, value)
        node.out = value
    else:
        tensor.node = Node(value, _EDITED, [node.out, value], {}, [(0, node)])
        tensor.node.name = node.name


def lendable(value: Value) -> Value:
    return value[...].copy("K") if isinstance(value, Operand) else np.array(value)


def _same(lent: Value, value: Value) -> bool:
    if isinstance(lent, Operand):
        return isinstance(value, Operand) and lent.copy("K")._state()[0] is value._state()[0]
    return same_bits(lent, value)


_EDITED = define("edited", lambda old, new: new, lambda g, out, old, new: g, None, kind="elementwise")
_ONLY_THE_LOAN = Loan(object()).holders()  # which varies with Python's version
