"""Where the elements of a view lie in the array that it was made from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..engine.broadcasting import Shape, Value
from .indexing import ARRAY, Index, fill, unravelled
from .inputs import hollow, positions


def is_small(part: int, whole: int) -> bool:
    """Whether it pays to handle so many elements apart, and leave the rest of the array alone."""
    return 4 * part + 256 < whole


class Place(NamedTuple):
    """`array[at]`, of this shape, has the elements of a view whose axes are put in this order."""

    at: Index
    shape: Shape
    order: Shape

    def fit(self, values: Value) -> Value:
        """From the view's shape to that of `array[at]`."""
        values = values if list(self.order) == sorted(self.order) else values.transpose(self.order)
        return values if values.shape == self.shape else values.reshape(self.shape)


def place_of(shape: Shape, select: Callable[[Value], Value], at: Index) -> Place:
    """Of `select(array)[at]`. NumPy makes the view, of memory that is never touched, and its strides tell."""
    view = select(probe := np.empty(shape, bool))
    if not np.may_share_memory(view, probe):  # a reshape that is a view only in another order than C's
        return place_at(np.asarray(select(positions(shape))[fill(*at)]), shape)
    if not at.arrays:
        view, at = view[at.template if ... in at.template else (*at.template, ...)], Index((...,))
    first = view.ctypes.data - probe.ctypes.data
    if not at.arrays and (box := _box(first, view.shape, view.strides, shape)):
        return box
    steps = [np.broadcast_to(step, view.shape)[fill(*at)] for step in _steps(view.shape, view.strides)]
    return listed(first + sum(steps, hollow(view.shape, np.intp)[fill(*at)]), shape)


def place_at(places: Value, shape: Shape) -> Place:
    """Of the elements at these flat positions."""
    if places.size:
        first = int(places.flat[0])
        strides = [int(places.swapaxes(k, -1).flat[int(n > 1)]) - first for k, n in enumerate(places.shape)]
        if np.all(first + sum(_steps(places.shape, strides)) == places):
            return _box(first, places.shape, strides, shape) or listed(places, shape)
    return listed(places, shape)


def listed(places: Value, shape: Shape) -> Place:
    """The same as index arrays, which is always possible. The positions may vary in a trace."""
    return Place(Index((ARRAY,) * len(shape), [x[...] for x in unravelled(places, shape)]), places.shape, ())


def _steps(lengths: Shape, strides: Sequence[int]) -> list[Value]:
    """For each axis, how far along it each element lies. They broadcast against one another."""
    return [*np.ix_(*[np.arange(n) * stride for n, stride in zip(lengths, strides, strict=True)])]


def _box(first: int, lengths: Shape, strides: Sequence[int], shape: Shape) -> Place | None:
    """Slices for evenly spaced flat positions, if each of their axes runs along another axis of the array."""
    if 0 in lengths:
        return None
    start: list[int] = unravelled(first, shape)[: len(shape)]
    items: list[int | slice] = list(start)
    along: dict[int, int] = {}  # for each axis of the view, that of the array
    for k, (n, stride) in enumerate(zip(lengths, strides, strict=True)):
        if n > 1:
            second, last = (unravelled(first + i * stride, shape) for i in (1, n - 1))
            moved = [j for j, i in enumerate(start) if i != second[j] or i != last[j]]
            if len(moved) != 1 or moved[0] in along.values():
                return None
            along[k] = j = moved[0]
            step = second[j] - start[j]
            items[j] = slice(start[j], last[j] + step if last[j] + step >= 0 else None, None if step == 1 else step)
    order = tuple(sorted(range(len(lengths)), key=lambda k: along.get(k, -1) if len(along) > 1 else k))
    return Place(Index(tuple(items)), tuple([lengths[k] for k in order if k in along]), order)
