"""Sorting and searching."""

from typing import Any

import numpy as np

from ..arrays.registry import define, helper, implements
from ..engine.broadcasting import Value
from .common import one_axis, only


@helper
def stable_order(x: Value, axis: int) -> Value:
    """With no ties every sort gives this order, and NumPy's default is several times as quick."""
    if x.size > 500 and x.dtype.kind == "f":
        values = np.sort(x, axis).swapaxes(0, axis)
        if (values[1:] > values[:-1]).all():
            return x.argsort(axis)
    return x.argsort(axis, kind="stable")


def _position_of(function: Any) -> None:
    name = function.__name__
    op = define(name, function, source=f"np.{name}({{0}}, {{axis}}, keepdims={{keepdims}})")
    implements(function)(
        lambda a, axis=None, *, keepdims=False: op(a, axis=axis if axis is None else int(axis), keepdims=bool(keepdims))
    )


for _function in (np.argmax, np.argmin, np.nanargmax, np.nanargmin):
    _position_of(_function)
_argpartition = define("argpartition", np.argpartition, source="np.argpartition({0}, {kth}, {axis})")
_digitize = define("digitize", np.digitize, source="np.digitize({0}, {1}, {right})")
_argsort = define("argsort", stable_order, source="stable_order({0}, {axis})")
NONZERO = define("nonzero", lambda x: np.array(x.nonzero()), source="np.array({0}.nonzero())")
_searchsorted = define("searchsorted", np.searchsorted, source="np.searchsorted({0}, {1}, {side})")

implements(np.digitize)(lambda x, bins, right=False: _digitize(x, bins, right=bool(right)))
implements(np.nonzero)(lambda a: tuple(NONZERO(a)))
implements(np.flatnonzero)(lambda a: NONZERO(a.ravel())[0])
implements(np.argwhere)(lambda a: NONZERO(a).T)
implements(np.searchsorted)(lambda a, v, side="left": _searchsorted(a, v, side=side))


@implements(np.argsort)
def argsort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    """Always stable, which is one of the orders that every `kind` may give."""
    only("sort", "kind", kind, None, "stable", "quicksort", "mergesort", "heapsort")
    a, axis = one_axis(a, axis)
    return _argsort(a, axis=axis)


@implements(np.sort)
def sort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    a, axis = one_axis(a, axis)
    order = argsort(a, axis, kind)
    return a[order] if a.ndim == 1 else np.take_along_axis(a, order, axis)


@implements(np.argpartition)
def argpartition(a: Value, kth: Any, axis: int | None = -1) -> Value:
    a, axis = one_axis(a, axis)
    return _argpartition(a, kth=np.asarray(kth).tolist(), axis=axis)


implements(np.partition)(lambda a, kth, axis=-1: np.take_along_axis(a, argpartition(a, kth, axis), axis))
