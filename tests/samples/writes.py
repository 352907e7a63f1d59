"""Writes. Each sample works on a copy, since its arguments are leaves."""

import operator

import numpy as np

from .table import M, V, integers, real, sample


def after(x, *writes):
    y = x.copy()
    for write in writes:
        write(y)
    return y


def assigned(x, *pairs):
    return after(x, *(lambda y, pair=pair: operator.setitem(y, *pair) for pair in pairs))


s = np.s_
sample(lambda x, y: assigned(x, (0, y), (s[:, 1:], y[0]), (s[..., None, ::-2], 2), (s[-1, 0], y[1])), M, V)
sample(lambda x, y: (assigned(x, (..., y)), assigned(x, (s[:], x[::-1])), assigned(x, (1, y[None]))), M, V)
sample(lambda x, y, i: assigned(x, (s[0, i], y), (s[i[0] % 2], y), (s[[1, 1, 0], i], y)), M, V, integers(-3, 3, 3))
sample(lambda x, y: assigned(x, (x > 0, y[0]), (s[:, y > 0], 1), (x[:, 0] < 0, y), (s[..., y < 0], y[1])), M, V)
sample(lambda x: assigned(x, (x > 0, x[x > 0] ** 2), (np.eye(2, 3, dtype=bool), x[:, 0])), M, compiles=False)
sample(lambda x, y: after(x, lambda a: np.fill_diagonal(a, y), lambda a: a[1].fill(y[0])), real(4, 3), real(2))
sample(lambda x, y: after(x, lambda a: np.copyto(a, y, where=x > 0), lambda a: np.copyto(a[0], y[0])), M, V)
sample(lambda x, y, i: after(x, lambda a: np.put(a, i, y), lambda a: a.put(9, 1, "clip")), M, V, integers(-6, 6, 4))
sample(lambda x, y, i: after(x, lambda a: np.put_along_axis(a, i, y, 1)), M, real(2), integers(0, 3, 2, 2))
sample(lambda x, y: after(x, lambda a: np.putmask(a, x > 0, y), lambda a: np.place(a, np.eye(2, 3), y)), M, real(4))
sample(
    lambda x, y, i: after(x, lambda a: np.add.at(a, i, y), lambda a: np.subtract.at(a, 0, y)), M, V, integers(0, 2, 4)
)
sample(lambda x, y: after(x, lambda a: np.multiply(a, y, out=a), lambda a: np.exp(y, out=a[0], where=y > 0)), M, V)
sample(lambda x: after(x, lambda a: np.cumsum(a, 0, out=a), lambda a: a.clip(-1, 1, out=a), lambda a: a.sort()), M)
sample(
    lambda x: [
        assigned(f(3, dtype=x.dtype, like=x), (1, x[0])) for f in (np.zeros, np.ones, np.eye, np.identity, np.arange)
    ],
    V,
)
sample(lambda x: (np.full(2, x[0], like=x), assigned(np.empty(3, x.dtype, like=x), (..., x))), V)
