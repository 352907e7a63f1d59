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
from .common import cast, one_axis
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
