"""NumPy's functions that write into their first argument. Each comes down to one item assignment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.indexing import ARRAY, Index, fill, parse, unravelled
from ..arrays.inputs import NUMBERS, as_operand, hollow, positions, value_of
from ..arrays.parts import scatter
from ..arrays.registry import implements
from ..arrays.views import layout_of
from ..engine.broadcasting import Value
from .index import flat_index, grid_along


def _write_as_numpy_would(write: Callable[[Value, Value], object], target: Value, values: Any) -> None:
    """Let NumPy write the values' positions, which shows where each one goes."""
    values = as_operand(values)
    sources = np.full(target.shape, -1)
    write(sources, positions(values.shape))
    written = np.nonzero(sources >= 0)
    target[written] = values if values.ndim == 0 else values.ravel()[sources[written]]


@implements(np.fill_diagonal)
def fill_diagonal(a: Value, val: Any, wrap: bool = False) -> None:
    _write_as_numpy_would(lambda a, val: np.fill_diagonal(a, val, wrap), a, val)


@implements(np.place)
def place(arr: Value, mask: Any, vals: Any) -> None:
    _write_as_numpy_would(lambda arr, vals: np.place(arr, np.asarray(mask), vals), arr, vals)


@implements(np.putmask)
def putmask(a: Value, mask: Any, values: Any) -> None:
    values = as_operand(values).ravel()
    a[...] = np.where(np.reshape(mask, a.shape), values[positions(a.shape) % values.size], a)


@implements(np.copyto)
def copyto(dst: Value, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    np.copyto(np.empty(0, dst.dtype), src if type(src) in NUMBERS else np.empty(0, as_operand(src).dtype), casting)
    dst[...] = src if where is True else np.where(where, as_operand(src).astype(dst.dtype), dst)


@implements(np.put)
def put(a: Value, ind: Any, v: Any, mode: str = "raise") -> None:
    indices, values = value_of(flat_index(ind, a.size, mode)).ravel(), as_operand(v).ravel()
    if values.size:
        a = a if a.ndim else a[None]
        a[tuple(unravelled(indices, a.shape))] = values[np.arange(indices.size) % values.size]


@implements(np.put_along_axis)
def put_along_axis(arr: Value, indices: Value, values: Any, axis: int | None) -> None:
    if axis is None:
        return put(arr, indices, np.broadcast_to(values, indices.shape))
    arr[grid_along(arr, indices, axis)] = values


@implements(np.add.at)
def add_at(a: Value, indices: Any, b: Any) -> None:
    at = parse(indices)
    if not at.arrays:
        a[indices] += b
        return
    index = fill(at.template, [*map(layout_of, at.arrays)])
    terms = np.broadcast_to(b, hollow(a.shape)[index].shape)
    terms = terms.astype(np.result_type(a, b if type(b) in NUMBERS else terms), copy=False)
    if not at.is_fixed() or 4 * terms.size > a.size:
        a += scatter(a.shape, [(at, terms)])
        return
    # A few elements of many, as when a matrix is assembled in a loop: the others are left alone.
    lines: Any = np.indices(a.shape, sparse=True)
    coordinates = [np.broadcast_to(line, a.shape)[index] for line in lines]
    places, slots = np.unique(np.ravel_multi_index(coordinates, a.shape).ravel(), return_inverse=True)
    a[np.unravel_index(places, a.shape)] += scatter(places.shape, [(Index((ARRAY,), [slots]), terms.ravel())])


implements(np.subtract.at)(lambda a, indices, b: add_at(a, indices, np.negative(b)))


@implements(np.flatiter)
class Flat:
    """`a.flat`."""

    def __init__(self, base: Value) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __getitem__(self, index: Any) -> Value:
        if isinstance(index, int):  # in constant time, for loops
            return self.base[np.unravel_index(range(self.base.size)[index], self.base.shape)]
        return self.base.ravel()[index].copy()

    def __setitem__(self, index: Any, values: Any) -> None:
        places = range(self.base.size)[index] if isinstance(index, int) else np.arange(self.base.size)[index]
        put(self.base, places, values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Value:
        return np.asarray(self.base, dtype).ravel()
