"""np.linalg: inverses, determinants, Cholesky and QR. A gradient is that of the function as NumPy computes it."""

from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.hooks import tracing
from ..arrays.inputs import as_operand, value_of
from ..arrays.registry import define, helper, implements
from ..arrays.tensor import Tensor
from ..arrays.views import layout_of
from ..engine.broadcasting import Value
from ..engine.primitive import Primitive, Rule
from .common import only
from .lengths import UNKNOWN

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
QRResult = namedtuple("QRResult", "Q R")


def matrix_op(name: str, forward: Any, source: Any, *rules: Rule | None, **options: Any) -> Primitive:
    return define(name, forward, *rules, source=source, kind="matrices", **options)


def holds(condition: Any) -> bool:
    """A fact about values on which a shape, a dtype or an error depends. A compiled program checks it at each call."""
    answer = bool(layout_of(condition := value_of(condition)))
    if trace := tracing():
        trace.expect(condition == answer)
    return answer


def size_of(a: Value) -> Value:
    """Each matrix's largest element, as a constant to scale it by."""
    size = abs(value_of(a)).max((-2, -1), keepdims=True) if a.size else np.finfo(a.dtype).dtype.type(1)
    return size + (size == 0)


def without_slope(result: Value, a: Value, mask: Any = np.True_) -> Value:
    """`result`, with a derivative by `a` that is NaN where the mask is set."""
    zero = (a - value_of(a)).real.sum((-2, -1), keepdims=True)
    return result + UNKNOWN(np.broadcast_to(zero, result.shape).astype(result.dtype), 0, mask)


def onto_lower(g: Value) -> Value:
    """A Hermitian matrix's gradient, for a function that reads only the lower triangle."""
    return _lower_half(g + g.mT.conj())


def _lower_half(x: Value) -> Value:
    """The lower triangle, with the diagonal halved."""
    n, dtype = x.shape[-1], np.finfo(x.dtype).dtype
    return x * (np.tri(n, dtype=dtype) - 0.5 * np.eye(n, dtype=dtype))


@helper
def triangular_solve(a: Value, b: Value, lower: bool) -> Value:
    """Substitution by halves, so that products do most of the work. The other triangle is not read."""
    n, step = a.shape[-1], -1 if lower else 1
    if n <= 64:  # an upper triangle needs no pivoting
        return np.linalg.solve(np.triu(a[..., ::step, ::step]), b[..., ::step, :])[..., ::step, :].copy()
    first, second = (slice(n // 2, n), slice(n // 2))[::step]
    x = triangular_solve(a[..., first, first], b[..., first, :], lower)
    y = triangular_solve(a[..., second, second], b[..., second, :] - a[..., second, first] @ x, lower)
    return np.concatenate([y, x][::step], -2)


@helper
def cofactors(a: Value) -> Value:
    """The derivative of the determinant, which exists at singular matrices too."""
    with np.errstate(over="ignore"):
        determinant = np.linalg.det(a)[..., None, None]
    if not ((abs(determinant) < np.finfo(a.dtype).tiny) | np.isinf(determinant)).any():
        return determinant * np.linalg.inv(a).mT
    u, s, vh = np.linalg.svd(a)
    with np.errstate(divide="ignore"):
        others = np.exp(np.where(np.eye(a.shape[-1], dtype=bool), 0, np.log(s[..., None, :])).sum(-1))
    return np.linalg.det(u @ vh)[..., None, None] * ((u * others[..., None, :]) @ vh).conj()


@helper
def exact_inverse(a: Value) -> Value:
    """The inverse, for a formula that subtracts its large terms and so needs half of its digits."""
    if (np.linalg.cond(a, 1) > np.finfo(a.dtype).eps ** -0.5).any():
        raise np.linalg.LinAlgError("the second derivative of det needs a matrix further from singular")
    return np.linalg.inv(a)


def _solve_rule(g: Value, out: Value, a: Value, b: Value) -> tuple[Value, Value]:
    of_b = _solve(a.mT, g)
    return -of_b @ out.mT, of_b


def _triangular_rule(g: Value, out: Value, a: Value, b: Value, lower: bool) -> tuple[Value, Value]:
    of_b = TRIANGULAR(a.mT, g, lower=not lower)
    return (np.tril if lower else np.triu)(-of_b @ out.mT), of_b


def _cholesky_rule(g: Value, out: Value, a: object) -> Value:
    """A large real matrix goes by halves, which takes a fifth of the arithmetic."""
    if (k := out.shape[-1] // 2) > 64 and out.dtype.kind == "f":
        first, below = out[..., :k, :k], out[..., k:, :k]
        of_last = _cholesky_rule(g[..., k:, k:], out[..., k:, k:], a)
        of_below = TRIANGULAR(first.mT, (g[..., k:, :k] - (of_last + of_last.mT) @ below).mT, lower=False).mT
        of_first = _cholesky_rule(g[..., :k, :k] - of_below.mT @ below, first, a)
        top = np.concatenate([of_first, np.zeros(of_below.mT.shape, out.dtype)], -1)
        return np.concatenate([top, np.concatenate([of_below, of_last], -1)], -2)
    half = TRIANGULAR(out.mT, _lower_half(out.mT @ np.tril(g)), lower=False)
    return onto_lower(TRIANGULAR(out.mT.conj(), half.mT, lower=False).mT)


def _inv_rule(g: Value, out: Value, a: Value) -> Value:
    return -out.mT @ g @ out.mT


def _cofactors_rule(g: Value, out: Value, a: Value) -> Value:
    inverse = _exact_inverse(a).mT
    return (g * out).sum((-2, -1), keepdims=True) * inverse - out @ g.mT @ inverse


def _pinv_rule(g: Value, out: Value, a: Value, rcond: float) -> Value:
    """No product here has more elements than the matrix, and the scaling keeps each within range."""
    if a.shape[-2] < a.shape[-1]:
        return _pinv_rule(g.mT, out.mT, a.mT, rcond).mT
    size = size_of(out)
    g, out, a = g * size, out / size, a * size
    left, right = g.mT @ (out @ out.mT.conj()), out.mT.conj() @ (out @ g.mT)
    return ((left - a @ (out @ left) + right - right @ (out @ a)).conj() - out.mT @ (g @ out.mT)) * size


def _qr_rule(g: Value, out: Value, a: Value) -> Value:
    m, n = a.shape[-2:]
    q, r, of_q, of_r = out[..., :m, :], out[..., m:, :], g[..., :m, :], np.triu(g[..., m:, :])
    if not n:
        return of_q
    r, of_q = r / size_of(r), of_q / size_of(r)
    half = _lower_half(r @ of_r.mT - of_q.mT @ q)
    sizes = abs(value_of(r))  # a column that depends on the ones before it has no derivative
    is_dependent = np.eye(n, dtype=bool) & (sizes <= 8 * n * np.finfo(r.dtype).eps * sizes.max(-2, keepdims=True))
    return TRIANGULAR(
        np.where(is_dependent, np.nan, r), (of_q + (q @ (half + half.mT.conj())).conj()).mT, lower=False
    ).mT


TRIANGULAR = matrix_op(
    "triangular_solve", triangular_solve, "triangular_solve({0}, {1}, {lower})", _triangular_rule, variadic=True
)
_solve = matrix_op("solve", np.linalg.solve, "np.linalg.solve({0}, {1})", _solve_rule, variadic=True)
_inv = matrix_op("inv", np.linalg.inv, "np.linalg.inv({0})", _inv_rule)
_exact_inverse = matrix_op("exact_inverse", exact_inverse, "exact_inverse({0})", _inv_rule)
_pinv = matrix_op("pinv", np.linalg.pinv, "np.linalg.pinv({0}, {rcond})", _pinv_rule)
_cholesky = matrix_op("cholesky", np.linalg.cholesky, "np.linalg.cholesky({0})", _cholesky_rule)
_cofactors = matrix_op("cofactors", cofactors, "cofactors({0})", _cofactors_rule)
_det = matrix_op("det", np.linalg.det, "np.linalg.det({0})", lambda g, out, a: g[..., None, None] * _cofactors(a))
_qr = matrix_op("qr", lambda a: np.concatenate(np.linalg.qr(a), -2), "np.concatenate(np.linalg.qr({0}), -2)", _qr_rule)
_complete_q = matrix_op("complete_q", lambda a: np.linalg.qr(a, "complete").Q, "np.linalg.qr({0}, 'complete').Q")
_slogdet = matrix_op("slogdet", np.linalg.slogdet, "np.linalg.slogdet({0})")

implements(np.linalg.inv)(lambda a: _inv(a))
implements(np.linalg.det)(lambda a: _det(a))
implements(np.linalg.cholesky)(lambda a, *, upper=False: _cholesky(a.mT).mT if upper else _cholesky(a))


def _part_of_slogdet(name: str, k: int, factor: Callable[[Value, Value], Value]) -> Primitive:
    return matrix_op(
        name,
        lambda a, *parts: parts[k][..., 0, 0][()],
        None,
        lambda g, out, a, *parts: factor(g, out)[..., None, None] * _inv(a).mT,
        prepare=lambda a: tuple(x[..., None, None] for x in _slogdet(value_of(a))),
    )


_phase = _part_of_slogdet("determinant_phase", 0, lambda g, out: (g * out).imag * 1j)
_logabsdet = _part_of_slogdet("logabsdet", 1, lambda g, out: g)


@implements(np.linalg.slogdet)
def slogdet(a: Value) -> SlogdetResult:
    parts = [x[..., None, None] for x in _slogdet(value_of(a))]
    sign = _phase.apply((a.detach() if isinstance(a, Tensor) and a.dtype.kind != "c" else a,), {}, parts)
    return SlogdetResult(sign, _logabsdet.apply((a,), {}, parts))


@implements(np.linalg.solve)
def solve(a: Value, b: Value) -> Value:
    a, b = as_operand(a), as_operand(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


@implements(np.linalg.pinv)
def pinv(a: Value, rcond: float | None = None, *, rtol: float | None = None) -> Value:
    cutoff = float(next(x for x in (rcond, rtol, 1e-15) if x is not None))
    result, rounding = _pinv(a, rcond=cutoff), 16 * max(a.shape[-2:]) * np.finfo(np.result_type(a.dtype, 1.0)).eps
    if cutoff <= rounding:
        return result
    s = np.linalg.svdvals(value_of(a))[..., None, :]  # the rule holds only if what is cut off is rounding
    return without_slope(result, a, ((rounding * s[..., :1] < s) & (s <= cutoff * s[..., :1])).any(-1, keepdims=True))


@implements(np.linalg.qr)
def qr(a: Value, mode: str = "reduced") -> Any:
    only("linalg.qr", "mode", mode, "reduced", "complete", "r")
    m, n = a.shape[-2:]
    both = _qr(a if m >= n else a[..., :m])
    q, r = both[..., :m, :], both[..., m:, :]
    if m < n:
        r = np.concatenate([r, q.mT.conj() @ a[..., m:]], -1)
    elif m > n and mode == "complete":
        q = np.concatenate([q, without_slope(_complete_q(value_of(a))[..., n:], a)], -1)
        r = np.concatenate([r, np.zeros((*r.shape[:-2], m - n, n), r.dtype)], -2)
    return r if mode == "r" else QRResult(q, r)
