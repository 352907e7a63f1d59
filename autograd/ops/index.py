"""Taking elements by index, diagonals and triangles."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.indexing import ARRAY, Index, along
from ..arrays.inputs import as_operand
from ..arrays.parts import Part, Piece, scatter
from ..arrays.registry import define, implements
from ..arrays.views import derive
from ..arrays.writes import getitem
from ..engine.broadcasting import Value
from .common import only


def flat_index(indices: Any, size: int, mode: str) -> Value:
    """The indices of np.take or np.put, wrapped or clipped as the mode says."""
    only("take", "mode", mode, "raise", "wrap", "clip")
    array: Value = as_operand(indices)
    if array.dtype == bool or array.size == 0:
        array = array.astype(np.intp)
    if mode == "raise":
        return array
    return array % size if mode == "wrap" else np.clip(array, 0, size - 1)


@implements(np.take)
def take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    a = as_operand(a)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    return getitem(a, along(axis, flat_index(indices, a.shape[axis], mode)[...]))  # as an array, so never a view


def grid_along(arr: Value, indices: Value, axis: int) -> tuple[Value, ...]:
    """The index of np.take_along_axis and np.put_along_axis."""
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"the indices must be integers, with as many axes as shape {arr.shape}")
    axis = normalize_axis_index(axis, arr.ndim)
    grid = list(np.indices([1 if k == axis else n for k, n in enumerate(arr.shape)], sparse=True))
    grid[axis] = indices
    return tuple(grid)


@implements(np.take_along_axis)
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, axis)
    return getitem(arr, grid_along(arr, indices, axis))


def _diagonal_index(rows: int, columns: int, offset: int) -> tuple[Value, Value]:
    row = np.arange(max(-offset, 0), min(rows, columns - offset))
    return row, row + offset


def _diagonal_rule(g: Value, out: Value, x: Value, offset: int, axis1: int, axis2: int) -> Part:
    template = tuple(ARRAY if k in (axis1, axis2) else slice(None) for k in range(x.ndim))
    arrays = _diagonal_index(x.shape[axis1], x.shape[axis2], offset)
    # NumPy puts the axis of index arrays in their place if they are neighbours, and otherwise first.
    place = min(axis1, axis2) if abs(axis1 - axis2) == 1 else 0
    return Part(x, Piece(np.moveaxis(g, -1, place), Index(template, arrays if axis1 < axis2 else arrays[::-1])))


DIAGONAL = define(
    "diagonal",
    lambda x, offset, axis1, axis2: x.diagonal(offset, axis1, axis2),
    _diagonal_rule,
    source="{0}.diagonal({offset}, {axis1}, {axis2})",
    kind="moves",
)


@implements(np.diagonal)
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    axis1, axis2 = normalize_axis_tuple((axis1, axis2), a.ndim)
    return derive(DIAGONAL, a, read_only=True, offset=int(offset), axis1=axis1, axis2=axis2)


@implements(np.diag)
def diag(v: Value, k: int = 0) -> Value:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag needs a vector or a matrix, and the shape is {v.shape}")
    n = len(v) + abs(k)
    return scatter((n, n), [(Index((ARRAY, ARRAY), _diagonal_index(n, n, k)), v)])


def _triangle(m: Value, k: int) -> Value:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


implements(np.tril)(lambda m, k=0: np.where(_triangle(m, k), m, m.dtype.type(0)))
implements(np.triu)(lambda m, k=0: np.where(_triangle(m, k - 1), m.dtype.type(0), m))
