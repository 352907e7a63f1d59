"""Copying and choosing elements, and asking about them."""

import operator

import numpy as np

from .table import M, T, V, integers, real, sample
from .writes import after

sample(lambda x: (np.delete(x, 1), np.delete(x, [0, -1], 1), np.delete(x, np.s_[::2], 0), np.delete(x, [])), M)
sample(lambda x, y: (np.insert(x, 1, y, 0), np.insert(x, [0, 2, 2], y), np.insert(x, 3, 7, 1)), M, V)
sample(lambda x: (np.resize(x, (3, 3)), np.resize(x, 2), np.diagflat(x, 1)), M)
sample(lambda x, y: (np.block([[x, y[:2, None]], [y, 1]]), np.block([y, y[0]]), np.block([[[x]], [[x]]])), M, V)
sample(lambda x: [np.pad(x, ((1, 0), (4, 2)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")], M)
sample(lambda x, y: (*np.meshgrid(x, y), *np.meshgrid(y, [1, 2], x, indexing="ij", sparse=True)), real(2), V)
sample(lambda x: (np.compress([0, 1, 1], x, 1), x.compress([True, False, True]), np.extract(np.eye(2, 3), x)), M)
sample(lambda x: (np.unique(x), *np.unique(x, True, True, True, 1)), M, compiles=False)
sample(
    lambda i, x, y: (np.choose(i, [x, y, 2]), (i + (x > 0)).choose([y, x], mode="wrap"), np.choose([1, 0, 1], x)),
    *(integers(0, 3, 3), M, V),
)
sample(lambda x, y: (np.select([x > 1, x > 0], [y, x * x], y[0]), np.select([y < 0], [y])), M, V)
sample(lambda x: (np.piecewise(x, [x < -1, x > 0], [2, x[0, 0], 3]), np.piecewise(x[0], x[0] > 0, [1])), M)
sample(lambda x, y: np.piecewise(x, [x > 0], [np.sqrt, lambda x: x * y]), real(6), real(), compiles=False)
sample(lambda x: (np.apply_along_axis(np.prod, 1, x), np.apply_along_axis(lambda v: np.outer(v, v), -2, x)), T)
sample(lambda x: (x.flat[4], x.flat[-1], x.T.flat[1:5], x.flat[[0, 2]], sum(x.flat), x.view(), x.nbytes, x.itemsize), M)
sample(lambda x, y: after(x, lambda a: operator.setitem(a.T.flat, np.s_[::2], y), lambda a: a[0].partition(1)), M, V)
sample(lambda x, y: after(x, lambda a: setattr(a, "flat", y), lambda a: operator.setitem(a.flat, -2, 5)), M, real(4))

sample(lambda x: (*np.diag_indices_from(x), *np.tril_indices_from(x), *np.triu_indices_from(x, k=1)), real(3, 3))
sample(lambda x: (np.can_cast(x, complex), np.common_type(x)(1), len(np.einsum_path("ij,kj", x, x)[0])), M)
sample(lambda x: (np.shares_memory(x, x[0]), np.shares_memory(x[0], x[1]), np.may_share_memory(x, x.copy())), M)
sample(lambda x: (np.isin(x, x[0]), np.lexsort((x[0], x[1])), np.array_equiv(x, x)), M, compiles=False)
sample(lambda x: (len(np.array2string(x)), len(np.array_str(x)), len((x > 0).tobytes())), M, compiles=False)
