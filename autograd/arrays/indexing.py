"""Indices as primitives take them, and the NumPy code that writes at many of them.

An index is a static template, and the arrays that fill the template's ARRAY slots. The arrays are operands, so
they are copied like any other, and a trace can vary them.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..engine.broadcasting import Shape, Value
from ..engine.primitive import Handle
from .inputs import snapshot, value_of
from .operand import Operand
from .registry import HELPERS, helper
from .ties import selects

T = TypeVar("T")
ARRAY = "array"
Template = tuple[Any, ...]

_PLAIN_BOUNDS = frozenset({int, type(None)})


class Index(NamedTuple):
    template: Template
    arrays: Sequence[Value] = ()

    def is_fixed(self) -> bool:
        """Whether it is the same at every call of a traced program."""
        return not (self.arrays and any(isinstance(array, Operand) for array in self.arrays))


def parse(index: Any) -> Index:
    """Anything that may stand in square brackets."""
    if type(index) is int:
        return Index((index,))
    template, arrays = [], []
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is slice:
            if not _PLAIN_BOUNDS.issuperset(map(type, bounds := (item.start, item.stop, item.step))):
                item = slice(*(None if bound is None else operator.index(bound) for bound in bounds))
        elif not (type(item) is int or item is None or item is ...):
            if isinstance(item, Handle):
                selects(item.node)
                item = value_of(item)
            if issubclass(type(item), np.integer):
                item = int(item)
            else:
                arrays.append(_index_array(item))
                item = ARRAY
        template.append(item)
    return Index(tuple(template), arrays)


def _index_array(item: Any) -> Value:
    array = snapshot(value_of(item))
    if array.size == 0 and not isinstance(item, np.ndarray | Operand):
        array = array.astype(np.intp)  # an empty list
    if array.dtype.kind not in "iub":
        raise IndexError(f"an index must hold integers or booleans, not {array.dtype}; use .astype(int)")
    return np.asarray(array) if issubclass(type(array), np.generic) else array


def along(axis: int, index: object) -> Template:
    """The index that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def fill(template: Template, arrays: Sequence[object]) -> tuple[Any, ...]:
    if not arrays:
        return template
    remaining = iter(arrays)
    return tuple([next(remaining) if item is ARRAY else item for item in template])


def pieces_of(operands: Sequence[T], templates: Sequence[Template]) -> Iterator[tuple[Template, T, Sequence[T]]]:
    """Regroup the flat operands of SCATTER or PUT as (template, values, index arrays)."""
    start = 0
    for template in templates:
        stop = start + 1 + template.count(ARRAY)
        yield template, operands[start], operands[start + 1 : stop]
        start = stop


def unravelled(places: Any, shape: Shape) -> list[Any]:
    """`np.unravel_index` in arithmetic, which can be traced. A position out of range is so on the first axis."""
    coordinates: list[Any] = []
    for n in reversed(shape[1:]):
        coordinates.insert(0, places % max(n, 1))
        places = places // max(n, 1)
    return [places, *coordinates]


def index_source(template: Template, arrays: Sequence[str]) -> str:
    def show(item: object) -> str:
        if isinstance(item, slice):
            bounds = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        return "..." if item is ... else str(item)

    return ", ".join(map(show, fill(template, arrays))) or "()"


def pieces_source(operands: Sequence[str], templates: Sequence[Template]) -> str:
    return ", ".join(
        f"(np.index_exp[{index_source(t, arrays)}], {x})" for t, x, arrays in pieces_of(operands, templates)
    )


def _scatter_add(shape: Shape, *pieces: tuple[Template, Value], add_at: Callable[..., None] = np.add.at) -> Value:
    """Zeros, with each (index, values) piece added at its index. Repeated indices add up."""
    dtype = pieces[0][1].dtype
    terms = sum([max([1] + [x.size for x in index if type(x) is np.ndarray]) for index, _ in pieces])
    # Added one by one, many float32 terms would lose more digits than in NumPy's pairwise sum.
    total = np.zeros(shape, np.promote_types(dtype, np.float64) if terms > 128 and dtype.char in "fF" else dtype)
    for index, values in pieces:
        if np.ndarray in map(type, index):
            add_at(total, index, values)
        else:
            total[index] += values
    return total.astype(dtype, copy=False)


def _quick_add_at(total: Value, index: tuple[Any, ...], values: Value) -> None:
    """`np.add.at`, which is itself quick only with one dtype, one index and one axis."""
    values = values.astype(total.dtype, copy=False)
    if values.size < 500 or any(type(x) is not np.ndarray or x.dtype == bool for x in index):
        return np.add.at(total, index, values)
    rows, width = index[0].astype(np.intp, copy=False), total[(0,) * len(index)].size
    if len(index) > 1:
        lines = [x.astype(np.intp) + n * (x < 0) for x, n in zip(index, total.shape, strict=False)]
        rows = np.ravel_multi_index(lines, total.shape[: len(index)])
    if width > 256:
        for row, addend in zip(rows.flat, values.reshape(-1, width), strict=True):
            total.reshape(-1, width)[row] += addend
    else:
        places = rows.reshape(-1, 1) * width + np.arange(width) if width > 1 else rows
        np.add.at(total.ravel(), places.ravel(), values.ravel())


scatter_add = HELPERS["scatter_add"] = partial(_scatter_add, add_at=_quick_add_at)  # `explain` shows it without


@helper
def put(array: Value, *pieces: tuple[Template, Value]) -> Value:
    """A copy of the array, with each (index, values) piece written at its index in turn."""
    result = np.array(array)
    for index, values in pieces:
        result[index] = values
    return result
