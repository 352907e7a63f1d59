"""One op on every row of a batch at once. These are facts about axes; the derivatives are the ops' own."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...arrays.history import IDENTITY
from ...arrays.indexing import ARRAY, Index, Template, fill, pieces_of
from ...arrays.parts import INDEX, PUT, SCATTER, scatter, written
from ...arrays.views import RESHAPE, TRANSPOSE, derive
from ...engine.broadcasting import Shape
from ...engine.graph import Static
from ...engine.primitive import Primitive
from ...engine.rules import MATMUL
from ...ops.index import DIAGONAL
from ...ops.lengths import LENGTH
from ...ops.shape import BROADCAST, CAST
from .program import ITEM


class Rows(NamedTuple):
    """An array or a Tensor with `count` rows on a new first axis; or, with no count, one value for every row."""

    value: Any
    count: int | None = None  # type: ignore[assignment]

    @property
    def shape(self) -> Shape:
        """That of one row."""
        return getattr(self.value, "shape", ())[self.count is not None :]

    def stacked(self, count: int) -> Any:
        return np.broadcast_to(self.value, (count, *self.shape)) if self.count is None else self.value

    def aligned(self, ndim: int) -> Any:
        """With rows of so many axes, so that broadcasting pairs the batch axes with each other."""
        if self.count is None or len(self.shape) == ndim:
            return self.value
        return self.value.reshape(self.count, *[1] * (ndim - len(self.shape)), *self.shape)


# A batcher gets the number of rows, the shape of one row of the result, the operands and the static arguments.
BATCHERS: dict[Primitive, Callable[..., Any]] = {}
LOOPS: dict[Primitive, Callable[..., Any]] = {}  # likewise, for ops that hold a function; the number may be None


def apply_to_rows(op: Primitive, operands: Sequence[Rows], static: Static, shape: Shape) -> Rows:
    count = next((x.count for x in operands if x.count is not None), None)
    if op in LOOPS:
        return Rows(LOOPS[op](count, operands, **static), count)
    if op is ITEM:
        return Rows(operands[0].value[static["k"]], count)
    if count is None:
        values = [x.value for x in operands]
        return Rows(derive(op, *values, **static) if op in (INDEX, RESHAPE, TRANSPOSE) else op.apply(values, static))
    result = None
    if op in BATCHERS:
        result = BATCHERS[op](count, shape, *operands, **static)
    elif op.facts.kind in ("elementwise", "matrices") or op in (CAST, IDENTITY):
        ndim = max(len(x.shape) for x in operands)
        result = op.apply([x.aligned(ndim) for x in operands], static)
    elif (op.facts.source is not None or op is LENGTH) and static.get("axis") is not None:
        result = op.apply([x.stacked(count) for x in operands], {**static, "axis": _shifted(static["axis"])})
    return Rows(_row_by_row(op, operands, static, count, shape) if result is None else result, count)


def _row_by_row(op: Primitive, operands: Sequence[Rows], static: Static, count: int, shape: Shape) -> Any:
    if not count:
        raise ValueError(f"vmap needs at least one row for {op.name}, which it runs one row at a time")
    results = [op.apply([x.value if x.count is None else x.value[k] for x in operands], static) for k in range(count)]
    if isinstance(results[0], tuple):
        return tuple(map(np.stack, zip(*results, strict=True)))
    if any(y.shape != shape for y in results):
        raise ValueError(f"vmap needs results of one shape, and {op.name} gave {sorted({y.shape for y in results})}")
    return np.stack(results)


def _shifted(axis: Any) -> Any:
    return tuple(map(_shifted, axis)) if isinstance(axis, tuple) else axis + (axis >= 0)


def _matmul(count: int, shape: Shape, a: Rows, b: Rows) -> Any:
    """Where one side is shared, it is a single product; so is that side's gradient."""
    if b.count is None and len(b.shape) <= 2:
        product = a.value.reshape(prod(a.value.shape[:-1]), a.shape[-1]) @ b.value
    elif a.count is None and len(a.shape) <= 2 and len(b.shape) == 1:
        product = b.value @ a.value.T
    elif len(a.shape) == len(b.shape) == 1:
        product = (a.value * b.value).sum(-1, np.result_type(a.value, b.value))
    else:
        b = b._replace(value=b.value[..., None]) if len(b.shape) == 1 else b
        a = a._replace(value=a.value[..., None, :]) if len(a.shape) == 1 else a
        ndim = max(len(a.shape), len(b.shape))
        product = a.aligned(ndim) @ b.aligned(ndim)
    return product if product.shape == (count, *shape) else product.reshape(count, *shape)


class _Place(NamedTuple):
    """An index into a batch, and the axes of its result that must be moved for that to be a batch of results."""

    at: Index
    source: Sequence[int] = ()
    destination: Sequence[int] = ()

    def read(self, x: Any) -> Any:
        return self.moved(derive(INDEX, x, *self.at.arrays, template=self.at.template), self.source, self.destination)

    def piece(self, values: Any) -> tuple[Index, Any]:
        return self.at, self.moved(values, self.destination, self.source)

    @staticmethod
    def moved(x: Any, source: Sequence[int], destination: Sequence[int]) -> Any:
        return x if list(source) == list(destination) else np.moveaxis(x, source, destination)


def _place(template: Template, arrays: Sequence[Rows], ndim: int, count: int | None) -> _Place:
    """For an array with `count` rows of `ndim` axes, or for one that all rows share."""
    if not arrays:
        return _Place(Index((slice(None), *template)))
    # NumPy puts the axes of index arrays in their place if they are neighbours, and otherwise first.
    advanced = [k for k, item in enumerate(template) if item is ARRAY or type(item) is int]
    before = template[: advanced[0]] if advanced[-1] - advanced[0] < len(advanced) else ()
    indexed = sum(item is not None and item is not ... for item in template)
    indexed += sum(len(x.shape) - 1 for x in arrays if x.value.dtype == bool)
    position = sum(ndim - indexed if item is ... else 1 for item in before)
    rank = max(1 if x.value.dtype == bool else len(x.shape) for x in arrays)
    aligned = [x.aligned(rank) for x in arrays]
    if count is None:
        return _Place(Index(template, aligned), [position], [0])
    at = Index((ARRAY, *template), [np.arange(count).reshape(count, *[1] * rank), *aligned])
    return _Place(at, range(1, 1 + rank), range(1 + position, 1 + position + rank))


def _pieces(count: int, ndim: int, operands: Sequence[Rows], templates: Sequence[Template]) -> list[tuple[Index, Any]]:
    pieces = pieces_of(operands, templates)
    return [_place(template, arrays, ndim, count).piece(values.stacked(count)) for template, values, arrays in pieces]


def write_to_rows(x: Rows, *operands: Rows, templates: Sequence[Template]) -> Rows | None:
    """PUT in place, if `x` has rows wherever the others do."""
    if x.count is not None:
        [(at, values)] = _pieces(x.count, len(x.shape), operands, templates)
    elif all(operand.count is None for operand in operands):
        at, values = Index(templates[0], [index.value for index in operands[1:]]), operands[0].value
    else:
        return None
    x.value[fill(*at)] = values
    return x


BATCHERS |= {
    MATMUL: _matmul,
    RESHAPE: lambda count, row, x, shape: x.value.reshape(count, *row),
    BROADCAST: lambda count, row, x, shape: np.broadcast_to(x.aligned(len(row)), (count, *row)),
    TRANSPOSE: lambda count, row, x, axes: x.value.transpose(0, *_shifted(axes)),
    DIAGONAL: lambda count, row, x, offset, axis1, axis2: x.value.diagonal(offset, axis1 + 1, axis2 + 1),
    INDEX: lambda count, row, x, *arrays, template: _place(template, arrays, len(x.shape), x.count).read(x.value),
    SCATTER: lambda count, row, *operands, shape, templates: scatter(
        (count, *row), _pieces(count, len(row), operands, templates)
    ),
    PUT: lambda count, row, x, *operands, templates: written(
        x.stacked(count), _pieces(count, len(row), operands, templates)
    ),
}
