"""Reductions, scans and sorting."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.arrays import as_operand
from ..core.broadcasting import total
from ..core.dispatch import Operand, Shape, Value, dispatch
from ..core.handle import value_of
from ..core.indexing import along
from ..core.primitive import Primitive
from ..core.registry import define, helper, implements
from .common import axes_of, cast, only, promoted
from .lengths import LENGTH
from .shape import BROADCAST, concatenate


def _kept(y: Value, x: Value, axis: Shape) -> Value:
    """A reduction's result, shaped to broadcast against its operand."""
    if y.ndim in (0, x.ndim) or axis == tuple(range(len(axis))):
        return y
    return y.reshape([1 if k in axis else n for k, n in enumerate(x.shape)])


def _reduction(name: str, function: np.ufunc, *rules: Any, **options: Any) -> Primitive:
    def source(x: str, axis: Shape, keepdims: bool) -> str:
        return f"{x}.{name}(axis={axis[0] if len(axis) == 1 else axis}{', keepdims=True' * keepdims})"

    return define(name, total if function is np.add else function.reduce, *rules, source=source, **options)


def _sum_rule(g: Value, out: Value, x: Value, axis: Shape, keepdims: bool) -> Value:
    return BROADCAST.apply((_kept(g, x, axis),), {"shape": x.shape})


def _extreme_rule(g: Value, out: Value, x: Value, axis: Shape, keepdims: bool) -> Value:
    winners = (x == _kept(out, x, axis)).astype(g.dtype)
    return winners * (_kept(g, x, axis) / winners.sum(axis, keepdims=True))


def _shifted(x: Value, first: int) -> Value:
    """`x` moved one step along its last axis, with `first` coming in."""
    return np.concatenate([np.full((*x.shape[:-1], min(x.shape[-1], 1)), first, x.dtype), x[..., :-1]], -1)


def _can_divide(products: Value) -> bool:
    """Whether plain values show that no factor is 0 and nothing over- or underflowed, which allows a short cut."""
    if isinstance(products, Operand) or not products.size:
        return False
    sizes, limit = abs(products), np.finfo(products.dtype).max ** 0.25
    return bool(1 / limit < sizes.min() and sizes.max() < limit)


def _prod_rule(g: Value, out: Value, x: Value, axis: Shape, keepdims: bool) -> Value:
    if _can_divide(out):
        return _kept(g * out, x, axis) / x
    # The product of the others is (all before) · (all after).
    last = range(x.ndim - len(axis), x.ndim)
    moved = np.moveaxis(x, axis, last)
    rows = moved.reshape((*moved.shape[: last.start], math.prod(moved.shape[last.start :])))
    others = _shifted(rows.cumprod(-1), 1) * _shifted(rows[..., ::-1].cumprod(-1), 1)[..., ::-1]
    return _kept(g, x, axis) * np.moveaxis(others.reshape(moved.shape), last, axis)


def _reach(live: Value, x: Value, axis: Shape, keepdims: bool) -> list[Value]:
    return [_kept(live, x, axis)]


SUM = _reduction("sum", np.add, _sum_rule, kind="moves")
PROD = _reduction("prod", np.multiply, _prod_rule, reach=_reach)
MAX = _reduction("max", np.maximum, _extreme_rule, reach=_reach)
MIN = _reduction("min", np.minimum, _extreme_rule, reach=_reach)
ALL, ANY = _reduction("all", np.logical_and), _reduction("any", np.logical_or)


def _register(op: Primitive, ufunc: np.ufunc, *functions: Any) -> None:
    def typed(
        a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Value:
        a = cast(a, dtype)
        if where is not True:
            neutral = initial if ufunc.identity is None else ufunc.identity
            if neutral is None:
                raise ValueError(f"{op.name} has no identity, so where= needs initial=")
            a = np.where(np.broadcast_to(where, a.shape), a, as_operand(neutral).astype(a.dtype))
        result = op.apply((a,), {"axis": axes_of(a, axis), "keepdims": bool(keepdims)})
        return cast(result if initial is None else ufunc(result, as_operand(initial).astype(result.dtype)), dtype)

    def untyped(a: Value, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Value:
        if initial is not None and not a.size:
            return np.full_like(a.sum(axis, keepdims=keepdims), initial, a.dtype)[()]
        return typed(a, axis, keepdims=keepdims, initial=initial, where=where)

    implements(*functions)(typed if op in (SUM, PROD) else untyped)
    implements(ufunc.reduce)(lambda array, axis=0, **options: dispatch(functions[0], (array, axis), options))


_register(SUM, np.add, np.sum)
_register(PROD, np.multiply, np.prod)
_register(MAX, np.maximum, np.max, np.amax)
_register(MIN, np.minimum, np.min, np.amin)
_register(ALL, np.logical_and, np.all)
_register(ANY, np.logical_or, np.any)


def _averaged(a: Value, axes: Shape, keepdims: bool, where: Any, ddof: float = 0) -> Value:
    if where is True:
        count = math.prod([a.shape[k] for k in axes])
        return SUM.apply((a,), {"axis": axes, "keepdims": bool(keepdims)}) / max(count - ddof, 0)
    return np.where(where, a, 0).sum(axes, keepdims=keepdims) / _counts(a, axes, keepdims, where, ddof)


def _counts(a: Value, axes: Shape, keepdims: bool, where: Any, ddof: float) -> Value:
    return cast(np.maximum(np.broadcast_to(where, a.shape).sum(axes, keepdims=keepdims) - ddof, 0), a.real.dtype)


def _summable(a: Value, dtype: Any) -> Value:
    return cast(a, np.float64 if dtype is None and a.dtype.kind not in "fc" else dtype)


@implements(np.mean)
def mean(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Value:
    return cast(_averaged(_summable(a, dtype), axes_of(a, axis), keepdims, where), dtype)


@implements(np.var)
def var(
    a: Value, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, where: Any = True
) -> Value:
    a, axes = _summable(a, dtype), axes_of(a, axis)
    deviations = a - _averaged(a, axes, True, where)
    squares = (deviations * deviations.conj()).real if a.dtype.kind == "c" else np.square(deviations)
    return _averaged(squares, axes, keepdims, where, float(ddof))


@implements(np.std)
def std(
    a: Value, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, where: Any = True
) -> Value:
    a, axes = _summable(a, dtype), axes_of(a, axis)
    deviations, keepdims = a - _averaged(a, axes, True, where), bool(keepdims)
    if where is True:
        count = max(math.prod([a.shape[k] for k in axes]) - float(ddof), 0)
        return LENGTH(deviations, axis=axes, keepdims=keepdims, count=count)
    length = LENGTH(np.where(where, deviations, 0), axis=axes, keepdims=keepdims, count=1)
    return length / np.sqrt(_counts(a, axes, keepdims, where, ddof))


@implements(np.average)
def average(a: Value, axis: Any = None, weights: Value | None = None, *, keepdims: bool = False) -> Value:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = promoted(as_operand(a), as_operand(weights), at_least=1.0)
    if weights.shape != a.shape:
        axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape} along axis={axis}")
        weights = weights.transpose(np.argsort(axes)).reshape([n if k in axes else 1 for k, n in enumerate(a.shape)])
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


implements(np.ptp)(
    lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
)
implements(np.count_nonzero)(lambda a, axis=None, *, keepdims=False: (a != 0).sum(axis, keepdims=keepdims))
implements(np.trace)(lambda a, offset=0, axis1=0, axis2=1: np.diagonal(a, offset, axis1, axis2).sum(-1))
implements(np.array_equal)(lambda a1, a2: np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2)))
implements(np.allclose)(
    lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: np.isclose(a, b, rtol, atol, equal_nan).all()
)


@helper
def recurrence(a, b):  # type: ignore[no-untyped-def]
    """y[i] = a[i] * y[i-1] + b[i] along the last axis, by solving for the odd elements first."""
    y = np.array(b)
    if (n := y.shape[-1]) > 1:
        odd, before, even = np.s_[..., 1::2], np.s_[..., : n - 1 : 2], np.s_[..., 2::2]
        y[odd] = recurrence(a[odd] * a[before], a[odd] * b[before] + b[odd])  # type: ignore[no-untyped-call]
        y[even] += a[even] * y[..., 1 : n - 1 : 2]
    return y


def _backwards(a: Value, g: Value) -> Value:
    """s[i] = g[i] + a[i+1] * s[i+1]: what reaches step i of a recurrence from the steps after it."""
    return _recurrence(_shifted(a[..., ::-1], 0), g[..., ::-1])[..., ::-1]


def _cumsum_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    backwards = along(axis, slice(None, None, -1))
    return g[backwards].cumsum(axis)[backwards]


def _cumprod_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    if _can_divide(out):
        return _cumsum_rule(g * out, out, x, axis) / x
    g, out, x = (array.swapaxes(axis, -1) for array in (g, out, x))
    return (_backwards(x, g) * _shifted(out, 1)).swapaxes(axis, -1)


_recurrence = define(
    "recurrence",
    recurrence,
    lambda g, out, a, b: _backwards(a, g) * _shifted(out, 0),
    lambda g, out, a, b: _backwards(a, g),
    source="recurrence({0}, {1})",
)
CUMSUM = define("cumsum", lambda x, axis: x.cumsum(axis), _cumsum_rule, source="{0}.cumsum({axis})", kind="moves")
CUMPROD = define(
    "cumprod",
    lambda x, axis: x.cumprod(axis),
    _cumprod_rule,
    source="{0}.cumprod({axis})",
    reach=lambda live, x, axis: [_cumsum_rule(live, live, x, axis) > 0],
)


def _one_axis(a: Value, axis: int | None) -> tuple[Value, int]:
    return (a.ravel(), 0) if axis is None or a.ndim == 0 else (a, normalize_axis_index(axis, a.ndim))


def _scan(op: Primitive, a: Value, axis: int | None, dtype: Any) -> Value:
    a, axis = _one_axis(cast(a, dtype), axis)
    return cast(op(a, axis=axis), dtype)


implements(np.cumsum)(lambda a, axis=None, dtype=None: _scan(CUMSUM, a, axis, dtype))
implements(np.cumprod)(lambda a, axis=None, dtype=None: _scan(CUMPROD, a, axis, dtype))
implements(np.add.accumulate)(lambda array, axis=0, dtype=None: _scan(CUMSUM, array, axis, dtype))
implements(np.multiply.accumulate)(lambda array, axis=0, dtype=None: _scan(CUMPROD, array, axis, dtype))


def _accumulate(ufunc: np.ufunc, array: Value, axis: int = 0) -> Value:
    """Each round doubles the stretch that an element covers."""
    a, step = array.swapaxes(0, axis).copy(), 1
    while step < len(a):
        a, step = concatenate([a[:step], ufunc(a[:-step], a[step:])]), 2 * step
    return a.swapaxes(0, axis)


for _ufunc in (np.maximum, np.minimum, np.logaddexp):
    implements(_ufunc.accumulate)(partial(_accumulate, _ufunc))


@implements(np.logaddexp.reduce)
def _log_sum_exp(array: Value, axis: Any = 0, *, keepdims: bool = False) -> Value:
    top = value_of(array).max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        result = np.log(np.exp(array - top).sum(axis, keepdims=True)) + top
    return result if keepdims else result.squeeze(axis)[()]


@implements(np.diff)
def diff(a: Value, n: int = 1, axis: int = -1, prepend: Value | None = None, append: Value | None = None) -> Value:
    if n < 0:
        raise ValueError(f"the order of np.diff cannot be negative, and is {n}")
    a = as_operand(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        pieces = [x if np.ndim(x) else np.broadcast_to(x, edge) for x in (prepend, a, append) if x is not None]
        a = concatenate(pieces, axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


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
_argsort = define(
    "argsort", lambda x, axis: x.argsort(axis, kind="stable"), source="{0}.argsort({axis}, kind='stable')"
)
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
    a, axis = _one_axis(a, axis)
    return _argsort(a, axis=axis)


@implements(np.sort)
def sort(a: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    a, axis = _one_axis(a, axis)
    order = argsort(a, axis, kind)
    return a[order] if a.ndim == 1 else np.take_along_axis(a, order, axis)


@implements(np.argpartition)
def argpartition(a: Value, kth: Any, axis: int | None = -1) -> Value:
    a, axis = _one_axis(a, axis)
    return _argpartition(a, kth=np.asarray(kth).tolist(), axis=axis)


implements(np.partition)(lambda a, kth, axis=-1: np.take_along_axis(a, argpartition(a, kth, axis), axis))
