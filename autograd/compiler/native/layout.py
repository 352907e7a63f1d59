"""Where each variable's elements lie. A view costs nothing: it is other strides into its operand's buffer."""

from typing import Any, NamedTuple

import numpy as np

from ...core.dispatch import Shape
from ..program import Program, Var, copy_of


class Place(NamedTuple):
    """Elements of the C-ordered buffer of `root`. The offset and the strides count elements."""

    root: Var
    offset: int
    shape: Shape
    strides: Shape

    def stretched(self, shape: Shape) -> "Place":
        """As broadcast to `shape`."""
        strides = tuple(0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        return Place(self.root, self.offset, shape, (0,) * (len(shape) - len(strides)) + strides)

    def view(self, function: Any) -> "Place | None":
        """What a NumPy function makes of these elements, found by trying it; None if it has to copy."""
        memory = np.empty(self.root.size, np.uint8)  # never touched, so never really allocated
        result = function(np.ndarray(self.shape, np.uint8, memory, self.offset, self.strides))
        if result.base is not memory:
            return None
        return Place(self.root, result.ctypes.data - memory.ctypes.data, result.shape, result.strides)

    def indexed(self, template: tuple[Any, ...]) -> "Place":
        """The result of a basic index. An ellipsis makes even a single element a view."""
        place = self.view(lambda x: x[template if ... in template else (*template, ...)])
        assert place is not None
        return place


def whole(var: Var) -> Place:
    strides, step = [], 1
    for n in reversed(var.shape):
        strides.append(step)
        step *= n
    return Place(var, 0, var.shape, tuple(reversed(strides)))


class Layout(dict[Var, Place]):
    """The place of each variable. A reshape that cannot be a view gets a copy put before it."""

    def __init__(self, program: Program) -> None:
        body = []
        for var in program.body:
            if var.is_view and var.size:
                place = self._view(var)
                if place is None:
                    var.args = (copy_of(var.args[0]),)
                    body.append(var.args[0])
                    place = self._view(var)
                assert place is not None
                self[var] = place
            body.append(var)
        program.body = body

    def __missing__(self, var: Var) -> Place:
        self[var] = whole(var)
        return self[var]

    def _view(self, var: Var) -> Place | None:
        op, source = var.op, self[var.args[0]]
        assert op is not None
        if op.name == "broadcast_to":
            return source.stretched(var.shape)
        if op.name == "index":
            return source.indexed(var.static["template"])
        if op.name == "sliding_window_view":
            return source._replace(shape=var.shape, strides=(*source.strides, source.strides[var.static["axis"]]))
        return source.view(lambda x: op.forward(x, **var.static))

    def is_view(self, var: Var) -> bool:
        return self[var].root is not var
