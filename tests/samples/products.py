"""Products."""

import numpy as np
from numpy import linalg

from .table import M, T, V, real, sample

for a, b in (((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((2, 2, 3), (3, 2)), ((2, 2, 3), (3,))):
    sample(np.matmul, real(*a), real(*b))
for a, b in (((3,), (2, 3, 2)), ((2, 3), (2, 3, 2)), ((2, 1, 2, 3), (3, 3, 2))):
    sample(np.matmul, real(*a), real(*b))
for f in (np.inner, np.outer, np.kron, np.cross, linalg.cross):
    sample(f, M, V)
sample(lambda x, y: (np.dot(x, y), x.dot(y[0]), np.dot(x[0, 0], y), linalg.matmul(x, y), np.vdot(x, x)), M, T)
sample(lambda x, y: (np.tensordot(x, y), np.tensordot(x, y, ([1, 0], [1, 0])), np.tensordot(x[0], y[0, 0], 0)), M, T)
sample(lambda x, y: np.cross(x, y, axis=0), real(3, 2), real(3, 1))
sample(lambda x, y: (np.einsum("ij,ijk->ki", x, y), np.einsum("ab,abc", x, y), np.einsum("ij,klm->j", x, y)), M, T)
sample(
    lambda x: (np.einsum("iij->ij", x), np.einsum("iij", x), np.einsum("kji", x), np.einsum("ii...", x)), real(3, 3, 2)
)
sample(lambda x, y: np.einsum("...ij,...jk->...ik", x, y), real(2, 1, 2, 3), real(3, 3, 2))
sample(lambda x, y, z: np.einsum("i,ij,jk,k,->", x[0], z, x.T, y[:2], y[0], optimize=True), M, V, real(3, 3))
sample(lambda x, y: (np.einsum("ij,ij->i", x, y), np.einsum("ij,ij->ij", y, x)), M, real(1, 1))
sample(lambda x: np.einsum("ij,jk,k->i", np.ones((2, 3), bool), np.full((3, 3), 200, np.uint8), x), V)
sample(lambda x, y: (np.einsum(x, [30, 1], y, [30, 2, ...]), np.einsum(y, [0, 1, 2], [2, 0])), M, T)
