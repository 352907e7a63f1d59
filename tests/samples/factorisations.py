"""Linear algebra. LAPACK may flip the sign of a vector at any step, so most of these square them."""

import numpy as np
from numpy import linalg

from autograd import grad

from .table import M, T, V, dominant, real, sample

for f in (linalg.inv, linalg.det, linalg.slogdet, linalg.cholesky, linalg.eigvalsh, linalg.svdvals):
    sample(f, dominant(2, 3, 3))
for shape in ((4, 2), (2, 2, 3), (3, 3)):
    sample(linalg.pinv, dominant(*shape))
    sample(lambda a: [x * x for x in linalg.svd(a, full_matrices=False)], dominant(*shape))
sample(lambda a: linalg.svd(a, compute_uv=False), dominant(2, 3))
sample(lambda a: grad(linalg.det)(a), dominant(3, 3), reference=lambda a: linalg.det(a) * linalg.inv(a).T)
sample(lambda a: linalg.cholesky(a, upper=True), dominant(3, 3))
sample(lambda a: [x * x for x in (*linalg.eigh(a), *linalg.eigh(a, "U"))], dominant(2, 3, 3))
sample(
    lambda a, b: (linalg.solve(a, b), linalg.solve(a, b[:, 0]), linalg.solve(a[0], b[:, 0])),
    dominant(2, 3, 3),
    real(3, 2),
)
sample(lambda x: [linalg.norm(x, p, -1) for p in (None, 0, 1, 2, 3, -1.5, np.inf, -np.inf)], M)
sample(lambda x: [linalg.norm(x, p) for p in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)], dominant(2, 3))
sample(lambda x: (linalg.norm(x, keepdims=True), linalg.norm(x, 1, (2, 0), True)), T)
sample(lambda x: (linalg.vector_norm(x), linalg.vector_norm(x, axis=(0, 2), ord=3, keepdims=True)), T)
sample(lambda a: (linalg.matrix_norm(a), linalg.matrix_norm(a, ord=1, keepdims=True)), T)

for shape in ((2, 3, 2), (2, 3), (3, 3)):
    sample(lambda a: (linalg.qr(a), linalg.qr(a, "r")), dominant(*shape))
sample(lambda a: (linalg.qr(a, "complete").Q[:, :2], linalg.qr(a, "complete").R), dominant(3, 2))
sample(lambda a: (linalg.svd(a).U[:, :2] ** 2, linalg.svd(a.T).Vh[:2] ** 2), dominant(3, 2))
sample(lambda a: linalg.pinv(a, rtol=1e-3), dominant(3, 2))
sample(lambda a, b: linalg.lstsq(a, b), dominant(4, 2), real(4))
sample(lambda a, b: linalg.lstsq(a, b, rcond=None), dominant(2, 3), real(2, 2))
sample(
    lambda x, y, w: (np.polyfit(x + np.arange(-4, 6, 3), y, 2), np.polyfit(x, y[:, 0], 1, w=w)),
    real(4),
    real(4, 2),
    real(4),
)
sample(lambda a: [x * x for x in linalg.eig(a)], dominant(2, 3, 3))
sample(lambda a: [x * x for x in linalg.eig(a + np.array([[0, -3, 0], [3, 0, 0], [0, 0, 0]]))], dominant(3, 3))
sample(lambda a: linalg.slogdet(a + 0.5j * a.T), dominant(3, 3))
sample(linalg.eigvals, dominant(3, 3))
sample(lambda a: [linalg.matrix_power(a / 3, n) for n in (0, 1, 6, -3)], dominant(2, 2, 2))
sample(lambda a, v: (linalg.multi_dot([a, a.T, a, v]), linalg.multi_dot([v, a.T, a])), M, V)
# For complex data, NumPy 2.0 gives some condition numbers a complex dtype.
sample(lambda a: ([linalg.cond(a, p).real for p in (None, -2, 1, "fro")], linalg.matrix_rank(a)), dominant(3, 3))
sample(lambda a: linalg.tensorinv(a.reshape(4, 2, 2), 1), dominant(4, 4))
sample(lambda a, b: linalg.tensorsolve(a.reshape(4, 2, 2), b), dominant(4, 4), real(4))
sample(lambda x: (linalg.diagonal(x, offset=1), linalg.trace(x), linalg.tensordot(x, x.T, axes=1)), T)
sample(lambda a, v: (linalg.outer(v, v), np.vecdot(a, v), linalg.vecdot(a, a, axis=0)), M, V)
