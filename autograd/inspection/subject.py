"""Calling the function under test again and again: in double precision, from one state, and leaving no mark."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ..arrays.caller import argument_names
from ..arrays.hooks import H, Hook, using
from ..arrays.inputs import value_of
from ..arrays.tensor import Tensor, restorer
from ..arrays.views import base_of, view_of
from ..engine.broadcasting import Value
from ..engine.graph import Node
from ..engine.primitive import node_of
from ..transforms.tree import paths

RANDOM = "the function is random, or keeps state: two calls gave different results. Seed its generator inside it"


class Undo(Hook):
    """Notes how each Tensor from before its time stands when it is first touched."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[int, Tensor] = {}
        self.put_backs: list[Callable[[], None]] = []

    def stand_in(self, tensor: H) -> H:
        tensor = super().stand_in(tensor)  # an enclosing Undo must see it first
        for x in (base_of(tensor), tensor):
            if isinstance(x, Tensor) and self.is_outside(x) and id(x) not in self.tensors:
                self._keep(x)
        return tensor

    def _keep(self, x: Tensor) -> None:
        with using(unhooked=True):
            node, restore = node_of(x), restorer(x)
        source, grad = x.source, node.grad

        def put_back() -> None:
            with using(unhooked=True):
                restore()
            x.node, x.source, node.grad = node, source, grad

        self.tensors[id(x)] = x
        self.put_backs.append(put_back)
        x.source = copy.copy(view_of(x))  # an array that is lent out stays apart


@contextmanager
def undone() -> Iterator[Undo]:
    """Whatever the block does to Tensors from outside, such as running statistics, is taken back at its end."""
    undo = Undo()
    try:
        with using(hook=undo):
            yield undo
    finally:
        for put_back in reversed(undo.put_backs):
            put_back()


def widen_all(tensors: list[Tensor]) -> list[Node]:
    """Point the float Tensors at leaves in double precision. Gives those that stand for parameters, oldest first."""
    parameters = []
    for x in sorted(tensors, key=lambda x: x.node.order):
        if x.source is None and hasattr(x.node.out, "dtype") and is_inexact(x):  # neither a view nor a Scalar's cell
            old, x.node = x.node, Node(widened(x))
            x.node.name, x.node.needs_grad = old.name, old.needs_grad and old.op is None
            parameters += [x.node] if x.node.needs_grad else []
    for x in tensors:
        node_of(x)  # views follow their bases
    return parameters


def is_inexact(x: object) -> bool:
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind != "O":  # which may hold text, say
        return x.dtype.kind in "fc"
    return isinstance(x, float | complex) or (hasattr(x, "__array__") and value_of(x).dtype.kind in "fc")


def widened(x: object) -> Value:
    """A copy in float64 or complex128. A number stays a scalar."""
    value = value_of(x)
    wide = np.array(value, np.result_type(value, np.float64), order="C")
    return wide[()] if np.isscalar(value if isinstance(x, Tensor) else x) else wide


def names_of(f: Callable[..., object], args: tuple[object, ...]) -> list[str]:
    """How to write each leaf of the arguments."""
    return [path for name, x in zip(argument_names(f, len(args)), args, strict=True) for path in paths(x, name)]
