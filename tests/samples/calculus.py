"""Grids, interpolation, differences, integrals, convolution and polynomials."""

import numpy as np

from .table import M, T, V, between, positive, real, sample

sample(
    lambda a, b: (np.linspace(a, b, 4), np.linspace(0, a, 1), *np.linspace(a, b, 3, False, True, axis=-1)), real(), V
)
sample(
    lambda a, b: (np.logspace(a, b, 3), np.logspace(0, b, 3, False, 2), np.geomspace(a, b, 4)), positive(), positive(2)
)
sample(
    lambda x, steps, f: (np.interp(x, np.cumsum(steps), f), np.interp(x[0, 0], [1, 2], f[:2], f[2], 7)),
    *(between(0, 5, 2, 4), positive(3), V),
)
sample(lambda x, f: (np.interp(x, [0.0], f[:1]), np.interp([-1, 0.5, 2, np.inf], [0, 1, 1], f)), V, V)
sample(
    lambda x, h: (*np.gradient(x), *np.gradient(x, h, axis=(0, 2)), np.gradient(x, h, axis=-1, edge_order=2)), T, real()
)
sample(
    lambda x, h: (*np.gradient(x, 2, np.cumsum(h)), np.gradient(x[0], np.cumsum(h), edge_order=2)),
    real(2, 4),
    positive(4),
)
sample(
    lambda y, x: (np.trapezoid(y), np.trapezoid(y, x), np.trapezoid(y, y * y, axis=0), np.trapezoid(y, dx=x[0])), M, V
)
for f in (np.convolve, np.correlate):
    for n, m in ((5, 2), (3, 4), (4, 3), (2, 2)):
        sample(lambda a, v, f=f: [f(a, v, mode) for mode in ("full", "same", "valid")], real(n), real(m))
sample(lambda p, x: (np.polyval(p, x), np.polyval([p[0], p[1]], x[0, 0]), np.polyval(p, [1, 2])), V, M)
sample(lambda x: (np.vander(x), np.vander(x, 4, True)), V)
sample(lambda p, q: (np.polyder(p), np.polyder(p, 2), np.polymul(p, q), np.polymul([1, 2], q)), real(4), V)
