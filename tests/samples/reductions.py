"""Reductions and scans."""

import numpy as np

from .table import M, T, V, positive, real, sample

for f in (
    *(np.sum, np.mean, np.average, np.prod, np.max, np.amax, np.min, np.amin, np.ptp, np.var, np.std),
    *(np.cumsum, np.cumprod, np.diff, np.sort, np.trace, np.argmax, np.argmin, np.argsort),
    *(np.all, np.any, np.count_nonzero),
):
    sample(f, M)
for f in (np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or):
    sample(f.reduce, M)
sample(lambda x: (x.sum(0), x.sum(-1, keepdims=True), x.sum(dtype=x.dtype), x.sum(())), M)
sample(lambda x: (x.sum((0, -1)), x.mean((0, 2), keepdims=True), x.mean(1), x.prod((0, 2)), x.prod(1)), T)
sample(lambda x: (x.max(1), x.min((0, 1)), x.max(-1, keepdims=True), x.argmax(1), x.argmin(axis=0, keepdims=True)), T)
sample(lambda x: (x.var(1, ddof=1), x.std((0, 2), keepdims=True), np.std(x, axis=-1, ddof=1)), T)
sample(lambda x, w: np.average(x, 1, w), M, positive(3))
sample(lambda x, w: np.average(x, axis=(2, 0), weights=w, keepdims=True), T, positive(4, 2))
sample(lambda x, w: np.average(x, weights=w), M, positive(2, 3))
sample(lambda x: (x.cumsum(-2), x.cumprod(0), x.cumprod(-1)), T)
sample(lambda x: np.cumprod(x) ** 2, real(11))
sample(lambda x, y: (np.diff(x, 2), np.diff(x, axis=0, prepend=y, append=y)), M, real(1, 3))
sample(lambda x: (np.sort(x, 0), np.sort(x, None), x.argsort(0), x.trace(1, 1, 2)), T)
sample(lambda x, y: (np.allclose(x, y), np.allclose(x, x), np.array_equal(x, y), (x > 0).any(0), (x > 0).all()), M, M)
sample(lambda x, y: np.searchsorted(np.sort(x), y, side="right"), real(5), V)
sample(lambda x: (np.var(x, correction=1), np.std(x, 0, correction=0.5), np.vecdot(x, x * x, axis=0)), M)
sample(lambda x, y: (np.ediff1d(x), np.ediff1d(x, y, y[0])), M, V)
sample(lambda x: (np.unwrap(4 * x), np.unwrap(x, axis=0, period=1), np.unwrap(4 * x, 5)), T, in_complex=False)
if hasattr(np, "cumulative_sum"):
    for f in (np.cumulative_sum, np.cumulative_prod):
        sample(lambda x, f=f: (f(x[0]), f(x, axis=-1, include_initial=True), f(x[0, 0], include_initial=True)), M)
    sample(lambda x: (*np.unstack(x), *np.unstack(x, axis=-1)), M)
