"""scipy.linalg: functions of matrices, triangular systems, and what NumPy has too."""

from typing import Any

import numpy as np
import scipy.linalg

from ..arrays.dispatch import Unsupported
from ..arrays.inputs import as_operand, plain
from ..arrays.registry import define
from ..engine.broadcasting import Value
from ..engine.primitive import Primitive
from ..ops import linalg_spectra as spectra
from ..ops.common import only
from ..ops.linalg import TRIANGULAR, holds, matrix_op, size_of, without_slope
from ..ops.moving import moved
from ..transforms.attach import Arrays, attached
from .common import extending, names_of

__all__, __getattr__, __dir__ = names_of(scipy.linalg)
_extend = extending(scipy.linalg)
_SINCE_1_18 = np.lib.NumpyVersion(scipy.__version__) > "1.17.99"


def _expm_rule(g: Value, out: Value, a: Value) -> Value:
    """The derivative is a corner of the exponential of a block matrix."""
    n, size = a.shape[-1], size_of(g)
    rows = [np.concatenate(row, -1) for row in ([a.mT, g / size], [np.zeros(a.shape, a.dtype), a.mT])]
    return _expm(np.concatenate(rows, -2))[..., :n, n:] * size


def _sylvester_rule(g: Value, out: Value, a: Value, b: Value, q: Value) -> tuple[Value, Value, Value]:
    of_q = _sylvester(a.mT, b.mT, g)
    return -of_q @ out.mT, -out.mT @ of_q, of_q


_expm: Primitive = matrix_op("expm", scipy.linalg.expm, "scipy.linalg.expm({0})", _expm_rule)
_sylvester: Primitive = matrix_op(
    "sylvester",
    scipy.linalg.solve_sylvester,
    "scipy.linalg.solve_sylvester({0}, {1}, {2})",
    _sylvester_rule,
    variadic=True,
)
_sqrtm = matrix_op(
    "sqrtm",
    lambda a: scipy.linalg.sqrtm(a).astype(np.result_type(a, 1j)),
    "scipy.linalg.sqrtm({0}).astype(np.result_type({0}, 1j))",
    lambda g, out, a: _sylvester(out.mT, out.mT, g),
)
_eigh = matrix_op(  # whose vectors have other signs than NumPy's
    "scipy_eigh", lambda a, UPLO: scipy.linalg.eigh(a, lower=UPLO == "L"), "scipy.linalg.eigh({0}, lower={UPLO} == 'L')"
)


def _hermitian(a: Value, lower: bool) -> Value:
    is_read = np.tri(a.shape[-1], dtype=bool) == bool(lower)
    return np.where(np.eye(a.shape[-1], dtype=bool), a.real, np.where(is_read, a, a.mT.conj()))


@_extend
def sqrtm(A: Value) -> Value:
    is_singular = np.linalg.matrix_rank(A) < A.shape[-1]  # where the slope is infinite
    root = without_slope(_sqrtm(A), A, is_singular[..., None, None])
    return root.real if A.dtype.kind != "c" and holds((root.imag == 0).all()) else root


@_extend
def cho_factor(a: Value, lower: bool = False) -> tuple[Value, Any]:
    factor, is_factor = np.linalg.cholesky(a, upper=not lower), np.tri(a.shape[-1], dtype=bool)
    factor = factor if _SINCE_1_18 else np.where(is_factor if lower else is_factor.T, factor, a)
    return factor, np.full(a.shape[:-2], lower) if a.ndim > 2 else lower


@_extend
def cho_solve(c_and_lower: tuple[Value, bool], b: Value) -> Value:
    c, (lower,) = c_and_lower[0], np.unique(c_and_lower[1])  # a batch has a flag for each factor, and they must agree
    half = solve_triangular(c, b if b.ndim > 1 else b[:, None], "N" if lower else "C", lower, check_finite=False)
    x = solve_triangular(c, half, "C" if lower else "N", lower, check_finite=False)
    return x if b.ndim > 1 else x[..., 0]


@_extend
def solve_triangular(a: Value, b: Value, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False) -> Value:
    if trans not in (0, 1, 2, "N", "T", "C") or a.shape[-2:] != (b.shape[-2 if b.ndim > 1 else 0],) * 2:
        raise ValueError(f"solve_triangular cannot join shapes {a.shape} and {b.shape} with trans={trans!r}")
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else a.mT.conj(), not lower
    x = TRIANGULAR(a, b if b.ndim > 1 else b[:, None], lower=bool(lower))
    return x if b.ndim > 1 else x[..., 0]


@_extend
def solve(a: Value, b: Value, lower: bool = False, *, assume_a: Any = None, transposed: bool = False) -> Value:
    if a.ndim < 2 or (transposed and "c" in (a.dtype.kind, b.dtype.kind)):
        raise Unsupported("needs a matrix on Tensors, and real numbers with transposed=True")
    if assume_a in ("pos", "positive definite"):
        return cho_solve((np.linalg.cholesky(a, upper=not lower), lower), b, check_finite=False)
    if assume_a in ("her", "hermitian"):
        a = _hermitian(a, lower)
    elif assume_a in ("sym", "symmetric"):
        a = np.tril(a) + np.tril(a, -1).mT if lower else np.triu(a) + np.triu(a, 1).mT
    else:
        only("linalg.solve", "assume_a", assume_a, None, "gen", "general")
    return np.linalg.solve(a.mT if transposed else a, b)


def _row_order(pivots: Any) -> Value:
    order = np.arange(len(pivots))
    for row, other in enumerate(plain(pivots)):
        order[row], order[other] = order[other], order[row]
    return order


@_extend
def lu_factor(a: Value) -> tuple[Value, Value]:
    only("linalg.lu_factor", "shape", a.shape, (len(a), len(a)))
    lu, pivots = scipy.linalg.lu_factor(plain(a), check_finite=False)
    back = np.argsort(_row_order(pivots))

    def backward(seeds: Arrays, masks: Arrays, results: Arrays, operands: Arrays) -> Arrays:
        low, up = np.tril(results[0], -1) + np.eye(len(back), dtype=lu.dtype), np.triu(results[0])
        middle = np.tril(low.T @ np.tril(seeds[0], -1), -1) + np.triu(np.triu(seeds[0]) @ up.T)
        return [TRIANGULAR(up, TRIANGULAR(low.T, middle, lower=False).T, lower=False).T[back]]

    return attached([lu], [a], backward)[0], pivots


@_extend
def lu_solve(lu_and_piv: tuple[Value, Value], b: Value, trans: int = 0) -> Value:
    only("linalg.lu_solve", "trans", trans, 0, 1, 2)
    lu, order = lu_and_piv[0], _row_order(lu_and_piv[1])
    if lu.shape != (len(b), len(b)) or b.ndim > 2:
        raise ValueError(f"lu_solve cannot join shapes {lu.shape} and {b.shape} on Tensors")
    x = b if trans else b[order]
    for lower in (not trans, bool(trans)):
        x = solve_triangular(lu, x, trans, lower, unit_diagonal=lower, check_finite=False)
    return x[np.argsort(order)] if trans else x


def _band_rows(ab: Value, above: int) -> tuple[Value, Value]:
    """For each element of the bands, its row in the matrix, and whether it lies inside."""
    row = np.indices(ab.shape).sum(0) - above
    return row % ab.shape[1], (row >= 0) & (row < ab.shape[1])


def _banded_rule(g: Value, out: Value, ab: Value, b: Value, bands: tuple[int, int]) -> tuple[Value, Value]:
    row, is_inside = _band_rows(ab, bands[0])
    of_b = _banded(np.where(is_inside, np.take_along_axis(ab[::-1], row, 1), 0), g, bands=bands[::-1])
    row, is_inside = _band_rows(ab, bands[1])
    return np.where(is_inside, -(of_b[row] * out).sum(tuple(range(2, b.ndim + 1))), 0), of_b


_banded: Primitive = define(
    "solve_banded",
    lambda ab, b, bands: scipy.linalg.solve_banded(bands, ab, b, check_finite=False),
    _banded_rule,
    source="scipy.linalg.solve_banded({bands}, {0}, {1}, check_finite=False)",
    variadic=True,
)


@_extend
def solve_banded(l_and_u: tuple[int, int], ab: Value, b: Value) -> Value:
    if ab.ndim != 2 or b.ndim > 2:
        raise Unsupported("takes no batch on Tensors")
    return _banded(ab, b, bands=tuple(map(int, l_and_u)))


@_extend
def block_diag(arrs: tuple[Any, ...]) -> Value:
    return moved(lambda zero, *places: scipy.linalg.block_diag(*places), False, *map(as_operand, arrs))


@_extend
def eigh(a: Value, b: Value | None = None, *, lower: bool = True, eigvals_only: bool = False) -> Any:
    if b is None:
        w, v = spectra.eigh(a, "L" if lower else "U", _eigh)
    else:
        factor = np.linalg.cholesky(_hermitian(b, lower))
        half = TRIANGULAR(factor, _hermitian(a, lower), lower=True)
        w, v = np.linalg.eigh(TRIANGULAR(factor, half.mT.conj(), lower=True), "L" if lower else "U")
        v = TRIANGULAR(factor.mT.conj(), v, lower=False)
    return w if eigvals_only else (w, v)


@_extend
def eig(a: Value) -> tuple[Value, Value]:
    w, v = spectra.complex_eig(a)
    return w, v.real if a.dtype.kind != "c" and holds((w.imag == 0).all()) else v


@_extend
def qr(a: Value, *, mode: str = "full") -> Any:
    only("linalg.qr", "mode", mode, "full", "economic", "r")
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@_extend
def lstsq(a: Value, b: Value, cond: float | None = None) -> tuple[Any, ...]:
    eps = np.finfo(np.result_type(a.dtype, b.dtype, 1.0)).eps
    x, residuals, rank, s = np.linalg.lstsq(a, b, float(eps) if cond is None else cond)
    if not len(residuals):  # as the rank is not full, or the matrix is not tall
        residuals = np.full(b.size // len(b) if _SINCE_1_18 and len(a) > len(x) else 0, np.nan, x.dtype)
    return x, residuals[0] if b.ndim == 1 and len(residuals) else residuals, rank.astype(int), s


@_extend
def pinv(a: Value, *, rtol: float | None = None) -> Value:
    return np.linalg.pinv(a, max(a.shape[-2:]) * np.finfo(np.result_type(a.dtype, 1.0)).eps if rtol is None else rtol)


@_extend
def norm(a: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    if a.ndim != 1 or a.dtype.kind not in "fc" or ord not in (None, 2) or axis is not None or keepdims:
        return np.linalg.norm(a, ord, axis, keepdims)
    size = size_of(np.where(np.isfinite(a), a, 0)[None]).reshape(())  # here SciPy's squares stay in range
    return np.linalg.norm(a / size) * size


expm = _extend(lambda A: _expm(A), "expm")
cholesky = _extend(lambda a, lower=False: np.linalg.cholesky(a, upper=not lower), "cholesky")
inv = _extend(lambda a: np.linalg.inv(a), "inv")
det = _extend(lambda a: np.linalg.det(a.astype(np.result_type(a.dtype, float))), "det")
svd = _extend(lambda a, full_matrices=True, compute_uv=True: np.linalg.svd(a, full_matrices, compute_uv), "svd")
svdvals = _extend(lambda a: np.linalg.svdvals(a), "svdvals")
eigvals = _extend(lambda a: spectra.complex_eig(a).eigenvalues, "eigvals")
eigvalsh = _extend(lambda a, b=None, *, lower=True: eigh(a, b, lower=lower, check_finite=False)[0], "eigvalsh")
