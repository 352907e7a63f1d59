"""Reductions."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.dispatch import dispatch
from ..arrays.inputs import as_operand
from ..arrays.operand import Operand
from ..arrays.registry import Facts, implements
from ..engine.broadcasting import Shape, Value
from ..engine.primitive import Primitive
from ..engine.rules import SUM, kept
from .choices import Choice, chosen
from .common import axes_of, cast, promoted
from .lengths import LENGTH


def _source(name: str, x: str, axis: Shape, keepdims: bool) -> str:
    return f"{x}.{name}(axis={axis[0] if len(axis) == 1 else axis}{', keepdims=True' * keepdims})"


def _reduction(name: str, function: np.ufunc, *rules: Any, kind: type[Primitive] = Primitive) -> Primitive:
    facts = Facts(source=partial(_source, name), reach=lambda live, x, axis, **_: [kept(live, x, axis)])
    return kind(name, function.reduce, rules, facts=facts)


def _extreme_rule(g: Value, out: Value, x: Value, axis: Shape, keepdims: bool, sides: object, masked: bool) -> Any:
    """The winners share it. A NaN wins."""
    loses = (x != kept(out, x, axis)) & (x == x)
    return chosen(x, loses, kept(g, x, axis) / (~loses).astype(g.dtype).sum(axis, keepdims=True), masked)


def shifted(x: Value, first: int) -> Value:
    """`x` moved one step along its last axis, with `first` coming in."""
    return np.concatenate([np.full((*x.shape[:-1], min(x.shape[-1], 1)), first, x.dtype), x[..., :-1]], -1)


def can_divide(products: Value) -> bool:
    """Whether plain values show that no factor is 0 and nothing over- or underflowed, which allows a short cut."""
    if isinstance(products, Operand) or not products.size:
        return False
    sizes, limit = abs(products), np.finfo(products.dtype).max ** 0.25
    return bool(1 / limit < sizes.min() and sizes.max() < limit)


def _prod_rule(g: Value, out: Value, x: Value, axis: Shape, keepdims: bool) -> Value:
    if can_divide(out):
        return kept(g * out, x, axis) / x
    # The product of the others is (all before) · (all after).
    last = range(x.ndim - len(axis), x.ndim)
    moved = np.moveaxis(x, axis, last)
    rows = moved.reshape((*moved.shape[: last.start], math.prod(moved.shape[last.start :])))
    others = shifted(rows.cumprod(-1), 1) * shifted(rows[..., ::-1].cumprod(-1), 1)[..., ::-1]
    return kept(g, x, axis) * np.moveaxis(others.reshape(moved.shape), last, axis)


SUM.facts = Facts(source=partial(_source, "sum"), kind="moves")
PROD = _reduction("prod", np.multiply, _prod_rule)
MAX = _reduction("max", np.maximum, _extreme_rule, kind=Choice)
MIN = _reduction("min", np.minimum, _extreme_rule, kind=Choice)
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


def _variance(deviations: Value, axes: Shape, keepdims: bool, where: Any, ddof: float) -> Value:
    squares = (deviations * deviations.conj()).real if deviations.dtype.kind == "c" else np.square(deviations)
    return _averaged(squares, axes, keepdims, where, ddof)


def _deviation(deviations: Value, axes: Shape, keepdims: bool, where: Any, ddof: float) -> Value:
    if where is True:
        count = max(math.prod([deviations.shape[k] for k in axes]) - ddof, 0)
        return LENGTH(deviations, axis=axes, keepdims=keepdims, count=count)
    length = LENGTH(np.where(where, deviations, 0), axis=axes, keepdims=keepdims, count=1)
    return length / np.sqrt(_counts(deviations, axes, keepdims, where, ddof))


def _spread(measure, a, axis=None, dtype=None, *, ddof=0, keepdims=False, where=True, correction=0):  # type: ignore[no-untyped-def]
    if ddof and correction:
        raise ValueError("ddof and correction are two names for one thing; pass only one")
    a, axes = _summable(a, dtype), axes_of(a, axis)
    return measure(a - _averaged(a, axes, True, where), axes, bool(keepdims), where, float(ddof or correction))


implements(np.var)(partial(_spread, _variance))
implements(np.std)(partial(_spread, _deviation))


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
