"""Writes that wait. Copying the array at each one would make a loop that fills it quadratic.

A small read goes straight to the writes that its elements came from. A large one folds the log into one PUT.
"""

from bisect import bisect_right
from typing import Any

import numpy as np

from .dispatch import Shape, Value
from .indexing import Index, fill, locate
from .inputs import positions
from .mode import current, using
from .operand import Operand
from .parts import IDENTITY, INDEX, pick, scatter, written
from .views import Changes, Step, View, layout_of

_SHARE = 4  # once one element in this many has been written or is read, a copy of them all is no waste
_HELD = 2  # times the array's size, which the origin and the writes may hold together
_OP_COST = 256  # elements that NumPy copies in the time that it takes to record an op


class Log(Changes):
    __slots__ = ("_numbered", "_numbers", "_positions", "firsts", "reads", "sources", "writes")

    def __init__(self, base: Operand) -> None:
        self.sources: list[Any] = [base._frozen()]  # then the values of each write
        self.writes: list[Index] = []
        self.reads: list[tuple[Step, Any]] = []  # those since the last write, whose gradient is the base's too
        # The elements of the sources are numbered on from one another. These are each one's first, and the end.
        self.firsts = [0, base.size]
        self._positions: Value | None = None
        self._numbers: Value | None = None
        self._numbered = 0

    def add(self, at: Index, values: Operand) -> None:
        self.writes.append(at)
        self.sources.append(values)
        self.firsts.append(self.firsts[-1] + values.size)
        self.reads.clear()

    def is_full(self) -> bool:
        return self.firsts[-1] >= _HELD * self.firsts[1]

    def version(self) -> object:
        return self.sources[-1]

    def settle(self, base: Operand, /) -> None:
        if self.writes:
            with using(recording=True):  # each write was recorded, or not, when it was made
                folded: Any = written(self.sources[0], list(zip(self.writes, self.sources[1:], strict=True)))
            base._become(folded)
            self.writes, self.sources, self._numbers = [], self.sources[:1], None
        if not self.reads:
            base.pending = None

    def index_of(self, step: Step) -> tuple[Index, Shape]:
        """Where a selection lies in the base, and in what shape, found by making it from an array of positions."""
        if self._positions is None:
            self._positions = positions(self.sources[0].shape)
        at = locate(step.select(self._positions), self._positions.shape)
        return at, self._positions[fill(at.template, [*map(layout_of, at.arrays)])].shape

    def read(self, view: View) -> Operand | None:
        size = self.firsts[1]
        budget = size - _SHARE * (self.firsts[-1] - size + view.layout.size) - _OP_COST * (1 + len(self.reads))
        skips_a_leaf = view.base._is_tracked() and not self.sources[0]._is_tracked() and current().recording
        if budget <= 0 or skips_a_leaf or not (self.writes and view.layout.size and view.step.is_fixed()):
            return None
        if view.base.dtype != view.layout.dtype:  # a real or an imaginary part, which has no positions of its own
            return None
        if view.read_only:  # such as a broadcast, which lies in memory as no copy can
            return None
        found: Any = IDENTITY(self.sources[-1]._frozen()) if self._is_latest(view) else self._traced_back(view, budget)
        if found is None:
            return None
        if not found._is_tracked() and view.base._is_tracked() and current().recording:
            found = self._tracked(found)
        found = _lying_like(found, view.layout)
        if found._is_tracked():
            self.reads.append((view.step, found._frozen()))
        return found

    def _tracked(self, constant: Any) -> Any:
        """Its gradient goes no further, but is part of the base's `.grad`. Taking away an empty sum records that."""
        tracked = constant - self.sources[0][None][:0].sum()
        return pick(tracked, Index((...,))) if isinstance(constant._layout(), np.ndarray) else tracked

    def _is_latest(self, view: View) -> bool:
        """Whether the view is just what was written last, as it is in `u[i] = f(u[i - 1])`."""
        (op, arrays, static, before), values = view.step, self.sources[-1]._layout()
        is_same_place = op is INDEX and not (arrays or before) and static["template"] == self.writes[-1].template
        return is_same_place and type(values) is type(view.layout)

    def _traced_back(self, view: View, budget: int) -> Any:
        numbers = view.step.select(self._present_numbers())
        k = bisect_right(self.firsts, numbers.min() if numbers.ndim else numbers) - 1
        if not numbers.ndim or numbers.max() < self.firsts[k + 1]:
            found = self._from_one(k, numbers)
        else:
            origins = np.array([bisect_right(self.firsts, n) - 1 for n in numbers.flat])
            if _OP_COST * len(distinct := np.unique(origins)) > budget:
                return None
            found = self._from_several(distinct, origins, numbers.ravel())
        if found.shape != numbers.shape or isinstance(found._layout(), np.ndarray) != isinstance(numbers, np.ndarray):
            found = pick(found.reshape(numbers.shape), Index((...,) if isinstance(numbers, np.ndarray) else ()))
        return found

    def _present_numbers(self) -> Value:
        """For each element, the number of the source's element that it now holds."""
        if self._numbers is None:
            self._numbers = positions(self.sources[0].shape)
        for k in range(self._numbered + 1, len(self.sources)):
            self._numbers[fill(*self.writes[k - 1])] = positions(self.sources[k].shape) + self.firsts[k]
        self._numbered = len(self.writes)
        return self._numbers

    def _from_one(self, k: int, numbers: Value) -> Any:
        source, places = self.sources[k], numbers - self.firsts[k]
        if places.size == source.size and (not places.ndim or (places.ravel() == np.arange(source.size)).all()):
            return IDENTITY(source._frozen())
        if not places.ndim:
            return pick(source, Index(tuple(map(int, np.unravel_index(places, source.shape)))))
        source = source if source.ndim else source.reshape(1)
        return pick(source, locate(places, source.shape))

    def _from_several(self, distinct: Value, origins: Value, numbers: Value) -> Any:
        joined = np.concatenate([self._from_one(k, numbers[origins == k]).reshape(-1) for k in distinct])
        return pick(joined, locate(origins.argsort(kind="stable").argsort(), joined.shape))

    def gradient(self, g: Value | None) -> Value | None:
        """The base's gradient `g`, with that of the reads that passed it by."""
        pieces = []
        for step, read in self.reads:
            if (share := read.node.grad) is not None:
                at, shape = self.index_of(step)
                pieces.append((at, share.reshape(shape)))
        if not pieces:
            return g
        return scatter(self.sources[0].shape, pieces) + (0 if g is None else g)


def _lying_like(x: Any, layout: Value) -> Any:
    """`x` in the order in memory that NumPy gave `layout`. It decides whether a later reshape is a view."""
    mine = x._layout()
    if mine.strides == layout.strides or (mine.flags.c_contiguous and layout.flags.c_contiguous):
        return x
    order = np.argsort(np.negative(np.abs(layout.strides)), kind="stable")
    if mine.flags.c_contiguous and (order == np.arange(x.ndim)).all():
        return x
    return x.transpose(order).copy().transpose(order.argsort())._frozen()
