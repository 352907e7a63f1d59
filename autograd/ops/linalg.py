"""np.linalg. Each gradient is that of the function as NumPy computes it, unread triangles included."""

from collections import namedtuple
from typing import Any

import numpy as np

from ..core.arrays import as_operand
from ..core.dispatch import Value
from ..core.handle import value_of
from ..core.primitive import Primitive
from ..core.registry import define, helper, implements
from ..core.tensor import Tensor
from .common import only

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")


def _eye(like: Value) -> Value:
    return np.eye(like.shape[-1], dtype=like.dtype)


def _lower_half(x: Value) -> Value:
    """The lower triangle, with the diagonal halved."""
    return x * (np.tri(x.shape[-1], dtype=x.dtype) - 0.5 * _eye(x))


def _onto_lower(g: Value) -> Value:
    """A symmetric matrix's gradient, for a function that reads only the lower triangle."""
    return _lower_half(g + g.mT)


def _solve_rule(g: Value, out: Value, a: Value, b: Value) -> tuple[Value, Value]:
    of_b = _solve(a.mT, g)
    return -of_b @ out.mT, of_b


def _cholesky_rule(g: Value, out: Value, a: Value) -> Value:
    inverse = _inv(out)
    return _onto_lower(inverse.mT @ _lower_half(out.mT @ g) @ inverse)


@helper
def cofactors(a):  # type: ignore[no-untyped-def]
    """The derivative of the determinant, which exists at singular matrices too."""
    determinant = np.linalg.det(a)[..., None, None]
    if (abs(determinant) >= np.finfo(a.dtype).tiny).all():
        return determinant * np.linalg.inv(a).mT
    u, s, vh = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.linalg.det(u @ vh)[..., None, None] * (u * others[..., None, :]) @ vh


@helper
def exact_inverse(a):  # type: ignore[no-untyped-def]
    """The inverse, for a formula that subtracts its large terms and so needs half of its digits."""
    if (np.linalg.cond(a, 1) > np.finfo(a.dtype).eps ** -0.5).any():
        raise np.linalg.LinAlgError("the second derivative of det needs a matrix further from singular")
    return np.linalg.inv(a)


def _inv_rule(g: Value, out: Value, a: Value) -> Value:
    return -out.mT @ g @ out.mT


def _cofactors_rule(g: Value, out: Value, a: Value) -> Value:
    inverse = _exact_inverse(a).mT
    return (g * out).sum((-2, -1), keepdims=True) * inverse - out @ g.mT @ inverse


def _pinv_rule(g: Value, out: Value, a: Value, rcond: float) -> Value:
    left, right = g.mT @ out @ out.mT, out.mT @ out @ g.mT
    return -out.mT @ g @ out.mT + (left - a @ (out @ left)) + (right - (right @ out) @ a)


_solve = define("solve", np.linalg.solve, _solve_rule, source="np.linalg.solve({0}, {1})", variadic=True)
_inv = define("inv", np.linalg.inv, _inv_rule, source="np.linalg.inv({0})")
_exact_inverse = define("exact_inverse", exact_inverse, _inv_rule, source="exact_inverse({0})")
_pinv = define("pinv", np.linalg.pinv, _pinv_rule, source="np.linalg.pinv({0}, {rcond})")
_cholesky = define("cholesky", np.linalg.cholesky, _cholesky_rule, source="np.linalg.cholesky({0})")
_cofactors = define("cofactors", cofactors, _cofactors_rule, source="cofactors({0})")
_det = define("det", np.linalg.det, lambda g, out, a: g[..., None, None] * _cofactors(a), source="np.linalg.det({0})")

implements(np.linalg.inv)(lambda a: _inv(a))
implements(np.linalg.det)(lambda a: _det(a))
implements(np.linalg.pinv)(lambda a, rcond=1e-15: _pinv(a, rcond=1e-15 if rcond is None else float(rcond)))
implements(np.linalg.cholesky)(lambda a, *, upper=False: _cholesky(a.mT).mT if upper else _cholesky(a))


@implements(np.linalg.solve)
def solve(a: Value, b: Value) -> Value:
    a, b = as_operand(a), as_operand(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


# A factorisation has several results, and each is a primitive of its own, so an unused result sends
# back nothing. That keeps the eigenvalues' gradient finite where the eigenvectors' does not exist.


def _factorisation(name: str, function: Any, call: str, *rules: Any) -> Any:
    """A function that gives all the results of `function` from one run of LAPACK."""
    whole = define(name, function, source=call)

    def parts(a: Value) -> tuple[Value, ...]:
        return factorise(a) if isinstance(a, Tensor) else tuple(whole(a))

    def part(k: int, title: str, rule: Any) -> Primitive:
        return define(title, lambda a, *results: results[k], *([rule] if rule else []), prepare=parts)

    ops = [part(k, title, rule) for k, (title, rule) in enumerate(rules)]

    def factorise(a: Value) -> tuple[Value, ...]:
        results = tuple(whole(value_of(a)))
        return tuple(op.apply((a,), {}, results) for op in ops) if isinstance(a, Tensor) else results

    return factorise


def _inverse_gaps(values: Value) -> Value:
    """1 / (values[j] - values[i]) at (i, j), and 0 on the diagonal."""
    eye = _eye(values)
    return (1 - eye) / (values[..., None, :] - values[..., :, None] + eye)


def _left_vectors_rule(g: Value, u: Value, s: Value, vh: Value) -> Value:
    overlap, columns = u.mT @ g, s[..., None, :]
    result = u @ (_inverse_gaps(s * s) * (overlap - overlap.mT) * columns)
    if u.shape[-2] > u.shape[-1]:
        result = result + (g - u @ overlap) / columns
    return result @ vh


_slogdet = _factorisation(
    "slogdet",
    np.linalg.slogdet,
    "np.linalg.slogdet({0})",
    ("determinant_sign", None),
    ("logabsdet", lambda g, out, a, *_: g[..., None, None] * _inv(a).mT),
)
_eigh = _factorisation(
    "eigh",
    np.linalg.eigh,
    "np.linalg.eigh({0})",
    ("eigenvalues", lambda g, out, a, w, v: _onto_lower((v * g[..., None, :]) @ v.mT)),
    ("eigenvectors", lambda g, out, a, w, v: _onto_lower(v @ (_inverse_gaps(w) * (v.mT @ g)) @ v.mT)),
)
_svd = _factorisation(
    "svd",
    lambda a: np.linalg.svd(a, full_matrices=False),
    "np.linalg.svd({0}, full_matrices=False)",
    ("left_vectors", lambda g, out, a, u, s, vh: _left_vectors_rule(g, u, s, vh)),
    ("singular_values", lambda g, out, a, u, s, vh: (u * g[..., None, :]) @ vh),
    ("right_vectors", lambda g, out, a, u, s, vh: _left_vectors_rule(g.mT, vh.mT, s, u.mT).mT),
)


@implements(np.linalg.eigh)
def eigh(a: Value, UPLO: str = "L") -> EighResult:
    only("linalg.eigh", "UPLO", UPLO.upper(), "L", "U")
    return EighResult(*_eigh(a if UPLO.upper() == "L" else a.mT))


implements(np.linalg.slogdet)(lambda a: SlogdetResult(*_slogdet(a)))
implements(np.linalg.eigvalsh)(lambda a, UPLO="L": eigh(a, UPLO).eigenvalues)
implements(np.linalg.svdvals)(lambda x: _svd(x)[1])


@implements(np.linalg.svd)
def svd(a: Value, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if compute_uv and a.shape[-2:] != a.shape[-2:][::-1]:
        only("linalg.svd", "full_matrices", full_matrices, False)
    return SVDResult(*_svd(a)) if compute_uv else _svd(a)[1]
