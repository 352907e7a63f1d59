"""Running sums and products, and differences."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays.indexing import along
from ..arrays.inputs import as_operand
from ..arrays.registry import define, helper, implements
from ..engine.broadcasting import Value
from ..engine.primitive import Primitive
from .common import cast, one_axis, only
from .joining import concatenate
from .reduce import can_divide, shifted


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
    return _recurrence(shifted(a[..., ::-1], 0), g[..., ::-1])[..., ::-1]


def _cumsum_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    backwards = along(axis, slice(None, None, -1))
    return g[backwards].cumsum(axis)[backwards]


def _cumprod_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    if can_divide(out):
        return _cumsum_rule(g * out, out, x, axis) / x
    g, out, x = (array.swapaxes(axis, -1) for array in (g, out, x))
    return (_backwards(x, g) * shifted(out, 1)).swapaxes(axis, -1)


_recurrence = define(
    "recurrence",
    recurrence,
    lambda g, out, a, b: _backwards(a, g) * shifted(out, 0),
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


def _scan(op: Primitive, a: Value, axis: int | None, dtype: Any) -> Value:
    a, axis = one_axis(cast(a, dtype), axis)
    return cast(op(a, axis=axis), dtype)


def _cumulative(op: Any, x: Value, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Value:
    if axis is None and x.ndim > 1:
        raise ValueError(f"an array of shape {x.shape} needs an axis to run along")
    return _scan(op, np.insert(x, 0, op is CUMPROD, axis) if include_initial else x, axis, dtype)


implements(np.cumsum)(lambda a, axis=None, dtype=None: _scan(CUMSUM, a, axis, dtype))
implements(np.cumprod)(lambda a, axis=None, dtype=None: _scan(CUMPROD, a, axis, dtype))
implements(np.add.accumulate)(lambda array, axis=0, dtype=None: _scan(CUMSUM, array, axis, dtype))
implements(np.multiply.accumulate)(lambda array, axis=0, dtype=None: _scan(CUMPROD, array, axis, dtype))
if hasattr(np, "cumulative_sum"):  # from NumPy 2.1
    implements(np.cumulative_sum)(partial(_cumulative, CUMSUM))
    implements(np.cumulative_prod)(partial(_cumulative, CUMPROD))


def _accumulate(ufunc: np.ufunc, array: Value, axis: int = 0) -> Value:
    """Each round doubles the stretch that an element covers."""
    a, step = array.swapaxes(0, axis).copy(), 1
    while step < len(a):
        a, step = concatenate([a[:step], ufunc(a[:-step], a[step:])]), 2 * step
    return a.swapaxes(0, axis)


for _ufunc in (np.maximum, np.minimum, np.logaddexp):
    implements(_ufunc.accumulate)(partial(_accumulate, _ufunc))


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


@implements(np.ediff1d)
def ediff1d(ary: Value, to_end: Any = None, to_begin: Any = None) -> Value:
    a = as_operand(ary).ravel()
    result = concatenate([x for x in (to_begin, a[1:] - a[:-1], to_end) if x is not None], None)
    if not np.can_cast(result.dtype, a.dtype, "same_kind"):
        raise TypeError(f"to_begin and to_end must fit the dtype {a.dtype}")
    return cast(result, a.dtype)


@implements(np.unwrap)
def unwrap(p: Value, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Value:
    only("unwrap", "dtype", p.dtype.name, "float64", "float32")
    steps, half = diff(p, axis=axis), period / 2
    wrapped = (steps + half) % period - half
    jumps = np.where((wrapped == -half) & (steps > 0), half, wrapped) - steps
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, jumps)
    return p + np.insert(jumps, 0, 0, axis).cumsum(axis)
