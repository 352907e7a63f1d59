"""Writes at fixed places vanish from a trace: a read goes straight to the write that it meets.

So a write is only noted in a log, and its result is put off until an op needs more of it than that can give.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays.indexing import Index, fill
from ...arrays.inputs import positions
from ...arrays.parts import INDEX, PUT
from ...arrays.places import is_small, place_at
from ...arrays.views import RESHAPE, TRANSPOSE
from ...engine.broadcasting import Value
from ...engine.graph import Static
from ...engine.primitive import Primitive
from ...ops.joining import CONCATENATE
from .traced import Traced

Step = tuple[Primitive, Sequence[Value], Static]  # an op that selects elements, with its indices


class Log:
    def __init__(self, origin: Traced, note: Callable[..., Traced]) -> None:
        self.note = note  # adds an op to the trace, which need not be the innermost by then
        self.sources = [origin]  # then the values of each write
        self.writes: list[Index] = []
        # The elements of the sources are numbered on from one another. These are each one's first, and the end.
        self.firsts = [0, origin.size]
        self.numbers: Any = None  # for each element of the array, the number of the one that it holds
        self.numbered = 0  # the writes that this takes in

    def add(self, at: Index, values: Traced) -> "Version":
        self.writes.append(at)
        self.sources.append(values)
        self.firsts.append(self.firsts[-1] + values.size)
        return Version(self, len(self.writes))

    def whole(self, count: int) -> Traced:
        """The array after so many writes, as one op."""
        pieces = [x for k in range(count) for x in (self.sources[k + 1], *self.writes[k].arrays)]
        return self.note(PUT, self.sources[0], *pieces, templates=tuple([at.template for at in self.writes[:count]]))

    def read(self, count: int, steps: Sequence[Step]) -> Traced | None:
        """Some elements of that, in any shape; or None if they are better taken from the whole."""
        (op, indices, static), *others = steps
        if op is INDEX and not (indices or others) and static["template"] == self.writes[count - 1].template:
            return self.sources[count]  # as in `u[i] = f(u[i - 1])`
        if self.numbered > count:
            return None
        numbers = self._numbers_after(count)
        for op, indices, static in steps:
            numbers = np.asarray(op.forward(numbers, *indices, **static))
        k = bisect_right(self.firsts, numbers.min(initial=self.firsts[-1])) - 1
        if k == 0 and numbers.max() < self.firsts[1]:
            return self.selected(self.sources[0], steps)
        if numbers.size and numbers.max() < self.firsts[k + 1]:
            return self._from_one(k, numbers)
        return self._from_several(numbers.ravel()) if numbers.size and is_small(numbers.size, self.firsts[1]) else None

    def selected(self, x: Traced, steps: Sequence[Step]) -> Traced:
        for op, indices, static in steps:
            x = self.note(op, x, *indices, **static)
        return x

    def _numbers_after(self, count: int) -> Value:
        if self.numbers is None:
            self.numbers = positions(self.sources[0].shape)
        for k in range(self.numbered, count):
            self.numbers[fill(*self.writes[k])] = positions(self.sources[k + 1].shape) + self.firsts[k + 1]
        self.numbered = count
        return self.numbers

    def _from_one(self, k: int, numbers: Value) -> Traced:
        return self._gathered(self.sources[k], numbers - self.firsts[k])

    def _from_several(self, numbers: Value) -> Traced | None:
        origins = np.array([bisect_right(self.firsts, n) - 1 for n in numbers.tolist()])
        runs = np.cumsum(np.diff(origins, prepend=origins[0]) != 0)
        groups = runs if runs[-1] < 2 * len(np.unique(origins)) else origins  # a few runs need no shuffle afterwards
        labels, firsts = np.unique(groups, return_index=True)
        if not is_small(64 * len(labels), self.firsts[1]):
            return None
        parts = [self._from_one(origins[first], numbers[groups == k]) for k, first in zip(labels, firsts, strict=True)]
        joined = self.note(CONCATENATE, *[self.note(RESHAPE, x, shape=(-1,)) for x in parts], axis=0)
        return self._gathered(joined, groups.argsort(kind="stable").argsort())

    def _gathered(self, x: Traced, places: Value) -> Traced:
        x = x if x.ndim or places.size == 1 else self.note(RESHAPE, x, shape=(1,))
        at, _, order = place_at(np.asarray(places), x.shape)
        x = self.note(INDEX, x, *at.arrays, template=at.template)
        if list(order) == sorted(order):
            return x
        x = self.note(RESHAPE, x, shape=tuple([places.shape[k] for k in order]))
        return self.note(TRANSPOSE, x, axes=tuple(map(order.index, range(len(order)))))


class Version(NamedTuple):
    """An array after some of a log's writes; or what some steps select from that `whole`."""

    log: Log
    writes: int
    whole: Traced | None = None
    steps: tuple[Step, ...] = ()

    def make(self, layout: Value) -> tuple[Traced, Value]:
        """Its stand-in, and an example that lies in memory as `layout` does."""
        log = self.log
        if self.whole is None:
            return (x := log.whole(self.writes)), x.example
        is_spread = 0 in layout.strides and not layout.flags.forc  # a broadcast, which no copy lies like
        found = log.read(self.writes, self.steps) if self.whole.node.later and not is_spread else None
        if found is None:
            return (x := log.selected(self.whole, self.steps)), x.example
        found = found if found.shape == layout.shape else log.note(RESHAPE, found, shape=layout.shape)
        if type(layout) is not np.ndarray:
            return found, found.example[()]
        example = np.empty_like(layout)
        example[...] = found.example
        return found, example
