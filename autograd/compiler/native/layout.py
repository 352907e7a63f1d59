"""Where each variable's elements lie. A view costs nothing: it is other strides into its operand's buffer."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...arrays.parts import INDEX
from ...engine.broadcasting import Shape
from ...ops.shape import BROADCAST
from ..tracing.program import Var


class Place(NamedTuple):
    """Elements of the C-ordered buffer of `root`. The offset and the strides count elements."""

    root: Var
    offset: int
    shape: Shape
    strides: Shape

    def stretched(self, shape: Shape) -> "Place":
        """As broadcast to `shape`."""
        if shape == self.shape:
            return self
        strides = tuple([0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)])
        return Place(self.root, self.offset, shape, (0,) * (len(shape) - len(strides)) + strides)

    def axes(self, axes: Iterable[int | None]) -> "Place":
        """Just these axes, in this order. None makes a new one."""
        pairs = [(1, 0) if k is None else (self.shape[k], self.strides[k]) for k in axes]
        return Place(self.root, self.offset, tuple(n for n, _ in pairs), tuple(stride for _, stride in pairs))

    def cut(self, axis: int, start: int, size: int, count: int = 1) -> "Place":
        """`count` consecutive pieces of an axis, stacked on a new first axis."""
        shape, stride = list(self.shape), self.strides[axis]
        shape[axis] = size
        return Place(self.root, self.offset + start * stride, (count, *shape), (size * stride, *self.strides))


def whole(var: Var, shape: Shape | None = None) -> Place:
    shape = var.shape if shape is None else shape
    return Place(var, 0, shape, _c_strides(shape))


@lru_cache(maxsize=1024)
def _c_strides(shape: Shape) -> Shape:
    return tuple(prod(shape[k + 1 :]) for k in range(len(shape)))


def _try_view(function: Callable[[Any], Any], shape: Shape, strides: Shape) -> tuple[int, Shape, Shape] | None:
    """The offset, shape and strides of what a NumPy function makes of such an array; None if it has to copy."""
    spans = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    memory = np.empty(sum(map(abs, spans)) + 1, np.uint8)  # never touched, so never really allocated
    array = np.ndarray(shape, np.uint8, memory, -sum(span for span in spans if span < 0), strides)
    result = function(array)
    if result.size and not np.may_share_memory(result, memory):
        return None
    return result.ctypes.data - array.ctypes.data, result.shape, result.strides


class Layout(dict[Var, Place]):
    """The place of each variable. One that is no view has a buffer of its own."""

    def __init__(self) -> None:
        self._views: dict[Any, tuple[int, Shape, Shape] | None] = {}

    def __missing__(self, var: Var) -> Place:
        place = self[var] = whole(var)
        return place

    def add_view(self, var: Var) -> bool:
        """Make `var` a view of its operand if it can be one, and say so."""
        op = var.op
        if op is None or not var.is_view or 0 in var.shape or var.args[0].weak or var.dtype != var.args[0].dtype:
            return False
        source = self[var.args[0]]
        if op is INDEX:
            place: Place | None = self.indexed(source, var.static["template"])
        elif op is BROADCAST:
            place = source.stretched(var.shape)
        elif not var.shape or not source.shape:
            place = Place(source.root, source.offset, var.shape, (0,) * len(var.shape))
        else:
            place = self._view(source, (op, repr(var.static)), lambda x: op.forward(x, **var.static))
        if place:
            self[var] = place
        return bool(place)

    def indexed(self, source: Place, template: tuple[Any, ...]) -> Place:
        """The result of a basic index. An ellipsis makes even a single element a view."""
        place = self._view(source, repr(template), lambda x: x[template if ... in template else (*template, ...)])
        assert place is not None
        return place

    def _view(self, source: Place, name: Any, function: Callable[[Any], Any]) -> Place | None:
        key = (name, source.shape, source.strides)
        if key not in self._views:
            self._views[key] = _try_view(function, source.shape, source.strides)
        view = self._views[key]
        return view and Place(source.root, source.offset + view[0], view[1], view[2])
