"""Quantiles, covariances, counts, and the reductions that skip NaN."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..arrays.indexing import ARRAY, Index
from ..arrays.inputs import as_operand, value_of
from ..arrays.parts import scatter
from ..arrays.registry import implements
from ..engine.broadcasting import Value
from .calculus import linspace
from .common import axes_of, cast, only, promoted
from .index import take_along_axis
from .sorting import argsort


@lru_cache(maxsize=64)
def _ranks(function: Any, n: int, q: tuple[float, ...], method: Any) -> Value:
    """NumPy's quantiles of the ranks say where to look, by any method."""
    return function(np.arange(n), q, method=method)


def _quantile(
    function: Any, part: Any, a: Value, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: bool = False
) -> Value:
    a, q = as_operand(a), q if isinstance(q, int | float) else np.asarray(q)
    axes, dtype = axes_of(a, axis), np.result_type(a.dtype, function(part(np.zeros(1, a.dtype)), q, method=method))
    n, kept = math.prod(a.shape[k] for k in axes), [size for k, size in enumerate(a.shape) if k not in axes]
    rows = cast(a if axes == (a.ndim - 1,) else np.moveaxis(a, axes, range(-len(axes), 0)).reshape(*kept, n), dtype)
    values, levels = value_of(rows), tuple(np.ravel(q))
    order, missing = argsort(values), np.isnan(values).sum(-1, keepdims=True)  # NaN comes last
    if function in (np.nanquantile, np.nanpercentile):
        only("nanquantile", "method", method, "linear")
        places = np.maximum(n - 1 - missing, 0) * _ranks(function, 2, levels, method)
    else:
        places = np.where(missing, n - 1, _ranks(function, n, levels, method))
    low, high = (take_along_axis(order, rounded(places).astype(int)) for rounded in (np.floor, np.ceil))
    result = take_along_axis(rows, low)
    if dtype.kind in "fc":
        share = cast(np.where(low == high, 0.5, places % 1), dtype)  # never 0, which would make an infinity NaN
        result = result * (1 - share) + take_along_axis(rows, high) * share
    shape = [1 if k in axes else size for k, size in enumerate(a.shape)] if keepdims else kept
    result = (np.moveaxis(result, -1, 0) if np.ndim(q) else result).reshape((*np.shape(q), *shape))
    return result if result.ndim else result[()]


def _median(function: Any, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _quantile(function, np.real, a * 1.0, 0.5, axis, keepdims=keepdims)  # NumPy's quantiles refuse complex data


for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    implements(_function)(partial(_quantile, _function, np.asarray))
implements(np.median)(partial(_median, np.quantile))
implements(np.nanmedian)(partial(_median, np.nanquantile))


def _skipping_nan(function: Any, a: Value, axis: Any = None, dtype: Any = None, **options: Any) -> Value:
    counted = (a == a) & options.pop("where", True)
    result = function(a, axis, dtype, where=counted, **options)
    if (ddof := options.get("ddof") or options.get("correction")) and a.dtype.kind in "fc":  # NaN, where np.var has inf
        return np.where(counted.sum(axis).reshape(result.shape) > ddof, result, np.nan)[()]
    return result


for _name in ("sum", "prod", "mean", "var", "std"):
    implements(getattr(np, f"nan{_name}"))(partial(_skipping_nan, getattr(np, _name)))


def _nan_extreme(function: Any, worst: float, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    if a.dtype.kind in "iub":
        return function(a, axis, keepdims=keepdims)
    best = function(np.where(a == a, a, worst), axis, keepdims=keepdims)
    return np.where(np.any(a == a, axis, keepdims=keepdims), best, np.nan)[()]


implements(np.nanmax)(partial(_nan_extreme, np.max, -np.inf))
implements(np.nanmin)(partial(_nan_extreme, np.min, np.inf))
implements(np.nancumsum)(lambda a, axis=None, dtype=None: np.where(a == a, a, 0).cumsum(axis, dtype))
implements(np.nancumprod)(lambda a, axis=None, dtype=None: np.where(a == a, a, 1).cumprod(axis, dtype))


@implements(np.cov)
def cov(m: Value, y: Value | None = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Value:
    arrays = promoted(*([m] if y is None else [m, y]), at_least=np.float64(1))
    rows = np.vstack([x if rowvar else x.T for x in arrays])
    deviations = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return (deviations @ deviations.conj().T / max(freedom, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Value, y: Value | None = None, rowvar: bool = True) -> Value:
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    spreads = np.sqrt(c.diagonal().real)
    r = c / spreads[:, None] / spreads
    return np.where(abs(r.real) > 1, r / abs(np.where(r == 0, 1, r)), r)  # rounding may pass 1


@implements(np.bincount)
def bincount(x: Any, weights: Value | None = None, minlength: int = 0) -> Value:
    counts = np.bincount(bins := np.asarray(x), minlength=minlength)
    if weights is None:
        return counts
    if np.shape(weights) != bins.shape:
        raise ValueError(f"np.bincount has weights of shape {np.shape(weights)} for shape {bins.shape}")
    if (weights := as_operand(weights)).dtype.kind == "c":
        raise TypeError("np.bincount needs real weights")
    return scatter(counts.shape, [(Index((ARRAY,), [bins.astype(np.intp)]), weights.astype(np.float64))])


@implements(np.histogram)
def histogram(a: Value, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    """The counts have no derivative. The weights have one, and so have edges that follow the data's extremes."""
    a, values = as_operand(a), np.asarray(value_of(a)).ravel()
    counts, fixed = np.histogram(values, bins if isinstance(bins, str) else np.asarray(bins)[()], range)
    follows = range is None and not np.ndim(bins) and values.size and values.min() < values.max()
    edges = linspace(a.min(), a.max(), len(fixed)) if follows else fixed
    if weights is not None:
        places = np.where(values == fixed[-1], len(counts), np.searchsorted(fixed, values, "right"))
        counts = cast(bincount(places, np.ravel(weights), len(fixed) + 1)[1:-1], as_operand(weights).dtype)
    return counts / np.diff(edges) / counts.sum() if density else counts, edges
