"""Indexing."""

import numpy as np

from .table import M, T, integers, sample

sample(lambda x: (x[1], x[0, -1, 2], x[:, 1:], x[::-1, None, ..., ::2], x[()], x[:0]), T)
sample(lambda x: (x[[1, 1, 0]], x[:, [2, 0], [3, 3]], x[[0, 1], :, [[1], [2]]], x[np.array([True, False])], x[[]]), T)
sample(lambda x, i: (x[i], x[i, i], x[..., i], x[i[0]]), T, integers(-2, 2, 5))
sample(lambda x: x[x > 0], T, compiles=False)
sample(lambda x: (*np.nonzero(x > 0), *np.where(x > 0), np.flatnonzero(x > 0), np.argwhere(x > 0)), M, compiles=False)
sample(
    lambda x, i: (np.take(x, i), x.take(i, -1), np.take(x, i * 5, 1, mode="wrap"), x.take(i * 9, mode="clip")),
    M,
    integers(-3, 3, 2, 2),
)
sample(lambda x, i: np.take_along_axis(x, i, 1), M, integers(0, 3, 2, 4))
sample(lambda x: sum(row * row for row in x), M)
