"""Linear algebra. The signs of eigenvectors and singular vectors are arbitrary, so these square them."""

import numpy as np
from numpy import linalg

from autograd import grad

from .table import M, T, dominant, real, sample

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
