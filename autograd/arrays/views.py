"""Views. One remembers its base and how it was made, and is made again when the base has changed."""

from dataclasses import dataclass
from operator import is_
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .dispatch import Value
from .graph import Static
from .mode import current, using
from .operand import Operand
from .primitive import Primitive

T = TypeVar("T")


class Step(NamedTuple):
    """One op that selects or rearranges elements, and the steps before it."""

    op: Primitive
    operands: tuple[Value, ...]
    static: Static
    before: "Step | None" = None

    def chain(self) -> list["Step"]:
        steps = [self]
        while steps[-1].before is not None:
            steps.append(steps[-1].before)
        return steps[::-1]

    def is_fixed(self) -> bool:
        """Whether it is the same at every call of a traced program."""
        return not any(isinstance(x, Operand) for step in self.chain() for x in step.operands)

    def select(self, x: T) -> T:
        for step in self.chain():
            x = step.op.apply((x, *step.operands), step.static)
        return x


class Changes:
    """What is pending for a base. Settling it takes time in proportion to the whole base, so views avoid that."""

    __slots__ = ()

    def settle(self, base: Any, /) -> None:
        raise NotImplementedError

    def version(self) -> object:
        return self

    def spares(self, view: "View", x: Any) -> bool:
        """Whether `x`, which that view made, is still up to date."""
        return view.version is self.version()

    def read(self, view: "View") -> Operand | None:
        """The view's elements, or None if settling is the better way to them."""
        raise NotImplementedError


@dataclass(slots=True, eq=False)
class View:
    base: Operand  # which is itself no view
    step: Step
    layout: Value  # what NumPy made of an array that lies in memory as the base does
    read_only: bool = False
    detached: bool = False  # made under no_grad, from what has a graph
    state: tuple[object, ...] | None = None  # of the base when the view was last made; None if it never was
    version: object = None  # of the base's pending changes then

    def make(self) -> Operand:
        changes = self.base.pending
        made = changes.read(self) if isinstance(changes, Changes) else None
        return self.step.select(self.base) if made is None else made

    def of(self, base: T) -> T:
        """The same view of another base, which lies in memory alike."""
        with using(recording=not self.detached):
            for step in self.step.chain():
                base = derive(step.op, base, *step.operands, read_only=self.read_only, **step.static)
        return base

    def remember(self) -> None:
        changes = self.base.pending
        self.state, self.version = self.base._state(), changes.version() if isinstance(changes, Changes) else None

    def _is_up_to_date(self, x: Operand) -> bool:
        if self.state is None or not all(map(is_, self.state, self.base._state())):
            return False
        changes = self.base.pending
        return changes.spares(self, x) if isinstance(changes, Changes) else self.version is None

    def settle(self, x: Operand, /) -> None:
        if self._is_up_to_date(x):
            return
        with using(recording=not self.detached):
            x._become(self.make())
        self.remember()


def derive(op: Primitive, x: Any, *operands: Value, read_only: bool = False, **static: object) -> Any:
    """Apply an op that gives a view of `x` wherever NumPy's does."""
    if not isinstance(x, Operand):
        return op.apply((x, *operands), static)
    x = x._here()
    if type(parent := x.pending) is View:
        step = Step(op, operands, static, parent.step)
        view = View(parent.base, step, parent.layout, read_only or parent.read_only, parent.detached)
    else:
        view = View(x, Step(op, operands, static), x._layout(), read_only)

    source = view.layout
    result = op.apply((x, *operands), static) if view.base.pending is None or view.detached else None
    if result is not None and x._layout() is source:
        view.layout = result._layout()
    else:
        view.layout = op.forward(source, *map(layout_of, operands), **static)
    if not (type(view.layout) is np.ndarray and np.may_share_memory(view.layout, source)):
        return view.make() if result is None else result
    view.detached |= not current().recording and view.base._is_tracked()
    if result is None:  # it is made when it is read, which the `u[0]` of `u[0][i]` never is
        result = x._blank(view.layout)
    else:
        view.remember()
    result.pending = view
    return result


def layout_of(x: Any) -> Any:
    """A real array or scalar that lies in memory as `x` would."""
    if not isinstance(x, Operand):
        return x
    return x.pending.layout if type(x.pending) is View else x._layout()


def base_of(x: Operand) -> Operand:
    """What owns the elements."""
    return x.pending.base if type(x.pending) is View else x
