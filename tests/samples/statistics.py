"""Quantiles, covariances, counts, and reductions that leave elements out."""

import numpy as np

from .table import M, T, V, real, sample

GAPS = np.array([[0, np.nan, 0, 0], [0, 0, 0, 0], [np.nan, 0, 0, np.nan]], np.float32)

sample(lambda x: (np.median(x), np.median(x, 1), np.median(x, (0, 2), keepdims=True)), T)
sample(lambda x: (np.quantile(x, 0.3), np.quantile(x, [[0, 0.45, 1]], -1), np.percentile(x, [5, 95], keepdims=True)), M)
sample(lambda x: [np.quantile(x, 0.4, 1, method=m) for m in ("lower", "nearest", "midpoint", "hazen")], real(2, 5))
sample(lambda x: (np.partition(x, 2), np.partition(x, [0, 1], 1), np.partition(x, 3, None), x.argpartition(1)), T)
for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmin, np.nanmedian):
    sample(lambda x, f=f: (f(x + GAPS), f(x + GAPS, 0, keepdims=True)), real(3, 4))
for f in (np.nancumsum, np.nancumprod, np.nanargmax, np.nanargmin):
    sample(lambda x, f=f: f(x + GAPS, 1), real(3, 4))
sample(lambda x: (np.nanquantile(x + GAPS, [0.2, 1], 1), np.nanpercentile(x + GAPS, 30)), real(3, 4))
sample(lambda x: [f(x, 1, where=[True, False, True]) for f in (np.sum, np.prod, np.mean, np.var, np.std, np.any)], M)
sample(lambda x: (x.sum(where=x > 0, initial=2), x.max(0, where=x < 0, initial=-1), x[:0].min(0, initial=3)), M)
sample(lambda x, y: (np.cov(x), np.cov(y), np.cov(x, y, bias=True), np.cov(x, rowvar=False, ddof=0)), M, V)
sample(lambda x, y: (np.corrcoef(x), np.corrcoef(x[0], y), np.corrcoef(x.T, rowvar=False)), real(2, 4), real(4))
sample(lambda w: (np.bincount([2, 0, 2], w), np.bincount([1, 1, 0], w, 4)), V, in_complex=False)
sample(
    lambda x, w: (*np.histogram(x, 3, density=True), *np.histogram(x, [-1, 0, 1], weights=w)),
    M,
    M,
    compiles=False,
    in_complex=False,
)
sample(lambda x, y: (np.digitize(x, [-1, 0, 1]), np.sort(y).searchsorted(x), np.fix(x), *divmod(x, y)), M, V)
sample(lambda x, y: (np.multiply.outer(x, y), np.subtract.outer([1, 2], y), np.hypot.outer(y[0], y)), M, V)
sample(
    lambda x: [f.accumulate(x, k) for f in (np.add, np.multiply, np.maximum, np.minimum) for k in (0, -1)], real(2, 5)
)
sample(lambda x: (np.logaddexp.accumulate(x, 1), np.logaddexp.reduce(x), np.logaddexp.reduce(x, None)), M)
