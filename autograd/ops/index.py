"""Indexing, and the scatter-add that is its derivative.

An index is a pair: a static template, and the arrays that fill the template's ARRAY slots. The arrays
are operands, so they are copied like any other and a trace can vary them.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.arrays import as_operand
from ..core.dispatch import Operand, Shape, Value
from ..core.graph import Part
from .registry import define, helper, implements, only
from .shape import along

ARRAY = "array"
Template = tuple[Any, ...]


def fill(template: Template, arrays: Sequence[Value]) -> tuple[Any, ...]:
    remaining = iter(arrays)
    return tuple([next(remaining) if item is ARRAY else item for item in template])


def pieces_of(operands: Sequence[Value], templates: Sequence[Template]) -> Iterator[tuple[Template, Value, Any]]:
    """Regroup scatter_add's flat operands as (template, gradient, index arrays)."""
    start = 0
    for template in templates:
        stop = start + 1 + template.count(ARRAY)
        yield template, operands[start], operands[start + 1 : stop]
        start = stop


@helper
def scatter_add(shape, *pieces):  # type: ignore[no-untyped-def]
    """Zeros, with each (index, values) piece added at its index. Repeated indices add up."""
    total = np.zeros(shape, pieces[0][1].dtype)
    for index, values in pieces:
        if np.ndarray not in map(type, index):
            total[index] += values
        elif len(index) > 1 or index[0].dtype == bool or not values.size:
            np.add.at(total, index, values)
        elif (width := total[0].size) > 256:  # whole rows, on which np.add.at is slow: add long ones in a loop
            for row, addend in zip(index[0].flat, values.reshape(-1, *shape[1:]), strict=True):
                total[row] += addend
        else:  # and short ones by flat indices
            flat = index[0].reshape(-1, 1).astype(np.intp) * width + np.arange(width) if width > 1 else index[0]
            np.add.at(total.reshape(-1), flat.reshape(-1), values.reshape(-1))
    return total


def _index_source(template: Template, arrays: Sequence[str]) -> str:
    def show(item: Any) -> str:
        if isinstance(item, slice):
            bounds = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        return "..." if item is ... else str(item)

    return ", ".join(map(show, fill(template, arrays))) or "()"


def _scatter_forward(*operands: Value, shape: Shape, templates: Sequence[Template]) -> Value:
    pieces = [(fill(t, arrays) if arrays else t, g) for t, g, arrays in pieces_of(operands, templates)]
    return scatter_add(shape, *pieces)  # type: ignore[no-untyped-call]


def _scatter_source(*operands: str, shape: Shape, templates: Sequence[Template]) -> str:
    pieces = (f"(np.index_exp[{_index_source(t, arrays)}], {g})" for t, g, arrays in pieces_of(operands, templates))
    return f"scatter_add({shape}, {', '.join(pieces)})"


def _scatter_rule(g: Value, out: Value, *operands: Value, shape: Shape, templates: Any) -> list[Value]:
    gradients = []
    for template, _, arrays in pieces_of(operands, templates):
        gradients += [INDEX(g, *arrays, template=template), *[None] * len(arrays)]
    return gradients


INDEX = define(
    "index",
    lambda x, *arrays, template: x[fill(template, arrays) if arrays else template],
    lambda g, out, x, *arrays, template: Part(g, (template, arrays)),
    source=lambda x, *arrays, template: f"{x}[{_index_source(template, arrays)}]",
    kind="moves",
)
SCATTER = define("scatter_add", _scatter_forward, _scatter_rule, source=_scatter_source, kind="moves", variadic=True)


@implements("scatter_add")
def scatter(shape: Shape, parts: Sequence[Part]) -> Value:
    operands = [operand for part in parts for operand in (part.gradient, *part.index[1])]
    return SCATTER(*operands, shape=shape, templates=tuple([part.index[0] for part in parts]))


_PLAIN_BOUNDS = frozenset({int, type(None)})


@implements(operator.getitem)
def getitem(x: Value, index: Any) -> Value:
    template, arrays = [], []
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is slice:
            if not _PLAIN_BOUNDS.issuperset(map(type, bounds := (item.start, item.stop, item.step))):
                item = slice(*(None if bound is None else operator.index(bound) for bound in bounds))
        elif not (type(item) is int or item is None or item is ...):
            array = as_operand(item)
            if array.size == 0 and not isinstance(item, np.ndarray | Operand):
                array = array.astype(np.intp)  # an empty list
            if array.dtype.kind == "f":
                raise IndexError(f"an index must hold integers or booleans, not {array.dtype}; use .astype(int)")
            arrays.append(array)
            item = ARRAY
        template.append(item)
    return INDEX.apply((x, *arrays), {"template": tuple(template)})


@implements(np.take)
def take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    only("take", "mode", mode, "raise", "wrap", "clip")
    a, indices = as_operand(a), as_operand(indices)
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if indices.dtype == bool or indices.size == 0:
        indices = indices.astype(np.intp)
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return getitem(a, along(axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"np.take_along_axis needs integer indices with as many axes as shape {arr.shape}")
    grid = list(np.indices([1 if k == axis else n for k, n in enumerate(arr.shape)], sparse=True))
    grid[axis] = indices
    return getitem(arr, tuple(grid))


def _diagonal_index(rows: int, columns: int, offset: int) -> tuple[Value, Value]:
    row = np.arange(max(-offset, 0), min(rows, columns - offset))
    return row, row + offset


@implements(np.diagonal)
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    return a[(..., *_diagonal_index(a.shape[-2], a.shape[-1], offset))]


@implements(np.diag)
def diag(v: Value, k: int = 0) -> Value:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag needs a vector or a matrix, and the shape is {v.shape}")
    n = len(v) + abs(k)
    return scatter((n, n), [Part(v, ((ARRAY, ARRAY), _diagonal_index(n, n, k)))])


def _triangle(m: Value, k: int) -> Value:
    return np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


implements(np.tril)(lambda m, k=0: np.where(_triangle(m, k), m, m.dtype.type(0)))
implements(np.triu)(lambda m, k=0: np.where(_triangle(m, k - 1), m.dtype.type(0), m))
