"""Functions that copy or choose elements. Most of them run NumPy's own on positions, and then gather."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..arrays.inputs import as_operand, positions, value_of
from ..arrays.registry import implements
from ..engine.broadcasting import Value
from .common import promoted
from .index import flat_index


def moved(move: Callable[..., Value], *operands: Any) -> Value:
    """`move(*operands)` as a new array, for a function that does nothing but put their elements in other places."""
    arrays = promoted(*operands)
    firsts = accumulate([x.size for x in arrays], initial=0)
    places = move(*[positions(x.shape) + first for x, first in zip(arrays, firsts, strict=False)])
    return np.concatenate(arrays, None)[np.asarray(places)]


def _plain(index: Any) -> Any:
    return index if isinstance(index, slice | int | list) else np.asarray(index)


def _cast(values: Any, like: Value) -> Value:
    return as_operand(values).astype(as_operand(like).dtype)


implements(np.delete)(lambda arr, obj, axis=None: moved(lambda a: np.delete(a, _plain(obj), axis), arr))
implements(np.insert)(
    lambda arr, obj, values, axis=None: moved(lambda a, v: np.insert(a, _plain(obj), v, axis), arr, _cast(values, arr))
)
implements(np.resize)(lambda a, new_shape: moved(lambda a: np.resize(a, new_shape), a))
implements(np.compress)(lambda condition, a, axis=None: np.take(a, np.flatnonzero(condition), axis))
implements(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))
implements(np.diagflat)(lambda v, k=0: np.diag(v.ravel(), k))


@implements(np.block)
def block(arrays: Any) -> Value:
    def blocks(x: Any) -> list[Any]:
        return [leaf for item in x for leaf in blocks(item)] if type(x) is list else [as_operand(x)]

    def nested(x: Any, places: Any) -> Any:
        return [nested(item, places) for item in x] if type(x) is list else next(places)

    return moved(lambda *places: np.block(nested(arrays, iter(places))), *blocks(arrays))


@implements(np.meshgrid)
def meshgrid(*xi: Value, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> tuple[Value, ...]:
    lines = np.meshgrid(*[np.empty(np.size(x), bool) for x in xi], sparse=True, indexing=indexing)
    grids = [as_operand(x).reshape(line.shape) for x, line in zip(xi, lines, strict=True)]
    return tuple(x.copy() if copy else x for x in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.unique)
def unique(
    ar: Value, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, axis: Any = None
) -> Any:
    """The gradient goes to the first of equal elements."""
    _, first, *rest = np.unique(np.asarray(value_of(ar)), True, return_inverse, return_counts, axis)  # type: ignore[call-overload]
    extras = [first, *rest] if return_index else rest
    return (np.take(ar, first, axis), *extras) if extras else np.take(ar, first, axis)


@implements(np.choose)
def choose(a: Value, choices: Sequence[Value], *, mode: str = "raise") -> Value:
    index, *options = np.broadcast_arrays(flat_index(a, len(choices), mode), *promoted(*choices))
    index = np.where(index < 0, len(choices), index)  # out of range, as it is for NumPy
    return np.take_along_axis(np.stack(options), index[None], 0)[0]


@implements(np.select)
def select(condlist: Sequence[Value], choicelist: Sequence[Value], default: Any = 0) -> Value:
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = np.where(condition, choice, result)
    return result


@implements(np.piecewise)
def piecewise(x: Value, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Value:
    """As in NumPy, each function sees only its own elements."""
    x = as_operand(x)
    masks = np.atleast_1d(as_operand(condlist).astype(bool))
    conditions = [mask.reshape(x.shape) for mask in (np.atleast_2d(masks) if x.ndim else masks)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), 0))
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result = np.where(condition, _cast(piece, x), result)
        elif condition.any():
            values = _cast(piece(x[condition], *args, **kw), x)
            result = np.where(False, values.ravel()[0], result)  # a Tensor, if the values are
            result[condition] = values
    return result


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Value, *args: Any, **kwargs: Any) -> Value:
    rows = np.moveaxis(as_operand(arr), axis, -1)
    results = [as_operand(func1d(rows[index], *args, **kwargs)) for index in np.ndindex(rows.shape[:-1])]
    stacked = np.stack([_cast(x, results[0]) for x in results]).reshape(rows.shape[:-1] + results[0].shape)
    new = np.arange(results[0].ndim)
    return np.moveaxis(stacked, new + rows.ndim - 1, new + axis % rows.ndim)
