"""Views. One remembers how it was made from its base, and is made again when it is read after the base has changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine.broadcasting import Value
from ..engine.graph import Static
from ..engine.modes import current
from ..engine.primitive import Primitive
from .hooks import using
from .indexing import Index
from .operand import Operand
from .parts import INDEX
from .places import place_of
from .registry import define

T = TypeVar("T")

_LONGEST, _KEPT = 12, 4  # views of views, as a loop of `u = u.T` piles up. All but the last few are cut short.

RESHAPE = define(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    source="{0}.reshape({shape})",
    kind="moves",
    views=True,
)
TRANSPOSE = define(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(sorted(range(len(axes)), key=axes.__getitem__)),
    source=lambda x, axes: f"{x}.T" if axes == (1, 0) else f"{x}.transpose({axes})",
    kind="moves",
    views=True,
)


class View:
    """The source of a view: `op` on its parent, or on the base if it has none. The base is itself no view.

    If the base has a source, that is told when the view is `made` and when it is `read`, as it may save work.
    """

    __slots__ = ("base", "detached", "layout", "node", "op", "operands", "parent", "read_only", "seen", "static")

    def __init__(self, base: Any, parent: View | None, op: Primitive, operands: Sequence[Value], static: Static):
        self.base, self.parent, self.op, self.operands, self.static = base, parent, op, operands, static
        self.read_only: bool = parent is not None and parent.read_only
        self.detached: bool = parent is not None and parent.detached  # made under no_grad, from what has a graph
        self.layout: Any = None  # what NumPy made of an array that lies in memory as the base does
        self.node: Any = None
        self.seen: tuple[Any, ...] = (None, None, None)  # the base, when the Node was made

    def chain(self) -> list[View]:
        """From the base to this one."""
        views = [self]
        while views[-1].parent is not None:
            views.append(views[-1].parent)
        return views[::-1]

    def select(self, x: T) -> T:
        """The same elements of another array."""
        for view in self.chain():
            x = view.op.apply((x, *view.operands), view.static)
        return x

    def of(self, base: T) -> T:
        """The same view of another base, which lies in memory alike."""
        with using(recording=not self.detached):
            for view in self.chain():
                base = derive(view.op, base, *view.operands, read_only=self.read_only, **view.static)
        return base

    def refresh(self, x: Operand) -> None:
        self.follow()
        if self.base.source:
            self.base.source.read(self)
        x.node = self.node

    def follow(self) -> None:
        """Make its Node again if the base has changed, and before it those of its parents."""
        node, stale, view = self.base.node, [], self
        while view and not (view.seen[0] is node and view.seen[1] is node.out and view.seen[2] is node.needs_grad):
            stale.append(view)
            view = view.parent  # type: ignore[assignment]
        if len(stale) > _LONGEST and stale[_KEPT]._cut_short():
            stale = self.chain()[::-1]
        for view in reversed(stale):
            view._make()

    def _make(self) -> None:
        base, old = self.base, self.node
        below = self.parent.node if self.parent else base.node
        self.node = base._moved(below, self.op, self.operands, self.static, not self.detached)
        self.seen = base.node, base.node.out, base.node.needs_grad
        if old is not None and old.name is not None:
            self.node.name = old.name
        if base.source:
            base.source.made(self)

    def _cut_short(self) -> bool:
        """Make it from the base by slices, a reshape and a transpose, if that can be done."""
        if self.read_only or not all(view.op.facts.views and not view.operands for view in self.chain()):
            return False
        at, _, order = place_of(self.base.shape, self.select, Index((...,)))
        if at.arrays:
            return False
        box = View(self.base, None, INDEX, (), {"template": (*at.template, ...)})
        self.parent = View(self.base, box, RESHAPE, (), {"shape": tuple([self.layout.shape[k] for k in order])})
        self.op, self.static = TRANSPOSE, {"axes": tuple(map(order.index, range(len(order))))}
        return True


def derive(op: Primitive, x: Any, *operands: Value, read_only: bool = False, **static: object) -> Any:
    """Apply an op that gives a view of `x` wherever NumPy's does."""
    if not isinstance(x, Operand):
        return op.apply((x, *operands), static)
    x = x._here()
    parent, whole = view_of(x), layout_of(x)
    view = View(parent.base if parent else x, parent, op, operands, static)
    view.read_only |= read_only
    view.detached |= view.base.node.needs_grad and not current().recording
    view.follow()
    result = x._on(view.node)
    if operands and isinstance(operands[0], np.ndarray):  # an index array, with which NumPy always copies
        view.layout = result._layout()
    else:
        view.layout = op.forward(whole, *map(layout_of, operands), **static)
        if type(view.layout) is np.ndarray and np.may_share_memory(view.layout, whole):
            result.source = view
            return result
    view.refresh(result)
    return result


def view_of(x: Any) -> View | None:
    return x.source if type(x.source) is View else None


def base_of(x: Any) -> Any:
    """What owns the elements."""
    return x.source.base if isinstance(x, Operand) and type(x.source) is View else x


def layout_of(x: Any) -> Any:
    """A real array or scalar that lies in memory as `x` would."""
    if not isinstance(x, Operand):
        return x
    return x.source.layout if type(x.source) is View else x._layout()
