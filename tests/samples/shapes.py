"""Shapes."""

import numpy as np
from numpy import linalg
from numpy.lib.stride_tricks import sliding_window_view

from .table import M, T, V, real, sample

for f in (np.ravel, np.copy, np.transpose, np.matrix_transpose, linalg.matrix_transpose, np.flip, np.flipud, np.fliplr):
    sample(f, M)
for f in (np.rot90, np.tril, np.triu, np.diag, np.diagonal, np.zeros_like, np.ones_like, np.atleast_3d):
    sample(f, M)
for f in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj):
    sample(f, M)
sample(lambda x: (np.empty_like(x).shape, np.result_type(x, 1.0).itemsize > 2), M)
sample(lambda x, y: np.full_like(x, y) * x, M, real())
sample(lambda x: (x.reshape(4, -1), np.reshape(x, (6, 4), order="F"), x.T.reshape(-1), x.flatten(), x.ravel("F")), T)
sample(lambda x: (x.transpose(1, 2, 0), x.transpose((0, -1, 1)), x.mT, x.swapaxes(0, -1)), T)
sample(lambda x: (np.moveaxis(x, 0, -1), np.moveaxis(x, (0, 1), (2, 0)), np.rollaxis(x, 2, 1)), T)
sample(lambda x: (np.squeeze(x), x.squeeze(-1), np.expand_dims(x, (0, -1))), real(1, 3, 1))
sample(lambda x, y: (np.atleast_1d(x), *np.atleast_2d(x, y)), real(), V)
sample(lambda x, y: (np.broadcast_to(x, (4, 2, 3)), *np.broadcast_arrays(x, y)), real(2, 1), V)
sample(lambda x: np.astype(x.astype(np.float64), x.dtype) * x.astype(int) + x.copy(), M)
sample(
    lambda x, y: (np.concatenate([x, y, x]), np.concatenate((x, x), -1), np.concatenate([x, y], None)), M, real(1, 3)
)
sample(lambda x, y: (np.stack([x, y]), np.stack([x, y, x], -1), np.dstack([x, y]), np.hstack([x, y])), M, M)
sample(lambda x, y: (np.vstack([x, y]), np.hstack([y, y[0]]), np.column_stack([x.T, y])), M, V)
sample(lambda x, y: (np.append(x, y), np.append(x, y[None], axis=0)), M, V)
sample(lambda x: (*np.split(x, 2, -1), *np.split(x, [1, 3], axis=2), *np.array_split(x, 2, 1)), T)
sample(lambda x: (*np.vsplit(x, 2), *np.hsplit(x, [2]), *np.dsplit(x, 2)), T)
sample(lambda x: (np.repeat(x, 2), x.repeat(3, -1), np.repeat(x, [2, 0, 1], axis=1)), M)
sample(lambda x: (np.tile(x, 2), np.tile(x, (2, 1, 3))), M)
sample(lambda x: (np.roll(x, 5), np.roll(x, -1, 1), np.roll(x, (1, 2), (0, -1)), np.roll(x, 0, 0)), T)
sample(lambda x: (np.flip(x, (0, 2)), np.rot90(x, 2), np.rot90(x, -1, (2, 1))), T)
sample(lambda x, c: (np.pad(x, 1), np.pad(x, ((0, 2), (1, 0)), constant_values=c)), M, real())
sample(lambda x: (np.diag(x), np.diag(x, -2), np.tril(x)), V)
sample(lambda x: (x.diagonal(1, 2, 1), np.tril(x, -1), np.triu(x, 1)), T)
sample(lambda x: (sliding_window_view(x, (2, 2), (1, 2)), sliding_window_view(x, 3, -1)), T)
sample(lambda x: sliding_window_view(x, (2, 2)), M)
