"""Drafts. Copying an array at each write would make a loop that fills it quadratic, so NumPy writes in place.

The first small write copies the array, and the copy is a draft for as long as no op has seen it but those of views and
writes. Their rules look at no values, so it may go on changing under their Nodes. A small read copies its elements.
A large one gives the draft to the graph, and the next write starts another.
"""

from typing import Any

import numpy as np

from ..engine.graph import Node
from ..engine.modes import current
from ..engine.primitive import Handle, node_of
from .history import linked
from .indexing import Index, fill
from .operand import Operand
from .parts import PUT
from .places import is_small
from .thrift import LARGE, note
from .views import View


class _Draft:
    """The source of a Tensor whose values are a draft."""

    def refresh(self, tensor: Handle) -> None:
        tensor.source = None

    def made(self, view: View) -> None:
        out = view.node.out
        if any(isinstance(index, Operand) for index in view.operands):  # vmap or scan will read it all again
            view.base.source = None
        elif type(out) is np.ndarray and not view.read_only and is_small(out.size, view.base.size):
            view.node.out = out.copy("K")

    def read(self, view: View) -> None:
        out = view.node.out
        if type(out) is np.ndarray and np.may_share_memory(out, view.base.node.out):
            view.base.source = None


DRAFT = _Draft()


def write(tensor: Any, at: Index, given: Node) -> None:
    """Write a Node's values, which have the place's shape and the Tensor's dtype, into a Tensor that is no view."""
    old = tensor.node if tensor.source is DRAFT else node_of(tensor)
    values, static = [old.out, given.out, *at.arrays], {"templates": (at.template,)}
    parents = {0: old} if old.op else {}
    if given.needs_grad:
        parents[1] = given
    is_plain = type(old.out) is np.ndarray and not isinstance(given.out, Operand) and at.is_fixed()
    is_watched = old.op is None and old.needs_grad and current().hook  # which will compare old and new
    if is_watched or not (is_plain and is_small(given.out.size, old.out.size)):
        tensor._become(node := linked(PUT.apply(values, static), PUT, values, static, parents))
        if node.out.nbytes >= LARGE:
            note(node)
        return
    out = old.out[...] if tensor.source is DRAFT else np.array(old.out)  # a new object, by which views see the change
    node, index = linked(out, PUT, values, static, parents) if parents else old, fill(*at)
    if old.name is not None:
        node.name = old.name
    if tensor.source is not DRAFT and out.nbytes >= LARGE:
        note(node)
    out[index], node.out, tensor.node, tensor.source = given.out, out, node, DRAFT  # no Ctrl-C can come between these
