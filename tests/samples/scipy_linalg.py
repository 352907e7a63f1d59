"""scipy.linalg. Run on ndarrays, these are SciPy's own functions."""

from autograd.scipy import linalg

from .table import M, V, dominant, real, sample

A, B = dominant(3, 3), real(3, 2)
sample(lambda a: linalg.expm(a), real(2, 2, 2))
sample(lambda a: linalg.sqrtm(a), A)
sample(lambda a: (linalg.cholesky(a), linalg.cholesky(a, lower=True, check_finite=False)), A)
sample(lambda a, b: (linalg.cho_solve(linalg.cho_factor(a), b), linalg.cho_solve((a, True), b[:, 0])), A, B)
sample(lambda a: linalg.cho_factor(a, lower=True)[0], A)
sample(lambda a, b: [linalg.solve_triangular(a, b, trans, trans == 1) for trans in ("N", 1, "C")], A, B)
sample(lambda a, b: linalg.solve_triangular(a, b, lower=True, unit_diagonal=True), A, V)
sample(lambda a, b: [linalg.solve(a, b, assume_a=kind) for kind in (None, "sym", "her", "pos")], A, B)
sample(lambda a: (linalg.inv(a), linalg.det(a), linalg.norm(a, 1, 0), linalg.eigvals(a), linalg.eigvalsh(a)), A)
sample(lambda a: [x * x for x in (*linalg.eigh(a), *linalg.eigh(a, lower=False), *linalg.eig(a))], A)
sample(lambda a, b: [x * x for x in linalg.eigh(a, b[::-1, ::-1])], A, A)
sample(lambda a: (linalg.svd(a, False)[1], linalg.svdvals(a), linalg.pinv(a)), M)
sample(lambda a: (linalg.qr(a.T, mode="economic"), linalg.qr(a), linalg.qr(a.T, mode="r")), M)
# For complex data, SciPy 1.18 gives the sum of squares a complex dtype.
sample(lambda a, b: (linalg.lstsq(a, b)[0], linalg.lstsq(a, b)[1].real), dominant(3, 2), V)
sample(lambda a: linalg.lu_factor(a[[1, 2, 0]])[0], A, compiles=False)
sample(lambda a, b: [linalg.lu_solve(linalg.lu_factor(a[[1, 2, 0]]), b, k) for k in range(3)], A, B, compiles=False)
sample(lambda a, b: linalg.solve_banded((1, 0), a * [[9], [1]], b), M, B)
sample(lambda a, b: linalg.block_diag(a, b, [[1]]), M, V)
