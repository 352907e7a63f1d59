"""Eigenvalues and singular values, and their vectors.

The derivative of one vector, at any order, needs only that vector, its value and its resolvent, which is the inverse of
(value - matrix) away from the vector. So a vector that is not used can be masked, and may belong to a repeated value.
"""

from collections import namedtuple
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays.inputs import value_of
from ..arrays.registry import helper, implements
from ..arrays.tensor import Tensor
from ..engine.broadcasting import Value
from ..engine.primitive import Primitive, Rule
from .common import only
from .linalg import holds, matrix_op, onto_lower, size_of, without_slope

EigResult = namedtuple("EigResult", "eigenvalues eigenvectors")
EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")


class _Spectrum(NamedTuple):
    """Of a matrix M that is made from `a`. Values are rows, and vectors are columns."""

    a: Value
    w: Value
    right: Value
    left: Value
    all_w: Value  # these three are constants, and never masked
    all_right: Value
    all_left: Value

    def transposed(self) -> "_Spectrum":
        return self._replace(right=self.left, left=self.right, all_right=self.all_left, all_left=self.all_right)


def _share(z: Value, y: Value, a: Value, form: str) -> Value:
    """The gradient of Σ zᵀ M y by `a`. M is `a`, its Gram matrix a aᴴ, or Hermitian with the triangle L or U of `a`."""
    if form == "gram":
        return z @ (y.mT @ a.conj()) + (y @ (z.mT @ a)).conj()
    if form == "U":
        return onto_lower(y @ z.mT).mT
    return onto_lower(z @ y.mT) if form == "L" else z @ y.mT


@helper
def resolvent(g: Value, used: Value, values: Value, right: Value, left: Value, are_roots: bool) -> Value:
    """Each column of g under the resolvent of its value: NaN if that is repeated up to rounding, and 0 if not used."""
    m, n = right.shape[-2:]
    others = np.concatenate([values, np.zeros_like(values[..., :1])], -1).mT  # beyond a thin basis the value is 0
    rounding = 16 * np.finfo(values.dtype).eps + 1e-14 * n
    rounding *= abs(values).max(-1, keepdims=True, initial=0) * abs(left).max((-2, -1), keepdims=True, initial=1)
    gaps = np.where(abs(values - others) <= rounding, np.nan, values - others)
    if are_roots:
        gaps = gaps * (values + others)
        if np.iscomplexobj(right):  # the phase of the vectors of 0 is free
            gaps = gaps + 0 * gaps[..., n:, :]
    with np.errstate(invalid="ignore"):
        weights = np.where(np.eye(n + 1, n, dtype=bool) | ~used.any(-2, keepdims=True), 0, 1 / gaps)
    along = left.mT @ g
    inside = right @ (along * weights[..., :n, :])
    return inside + (g - right @ along) * weights[..., n:, :] if m > n else inside


def _resolvent_rule(h: Value, y: Value, g: Value, *operands: Value, form: str, flipped: bool) -> list[Any]:
    s = _Spectrum(*operands)
    z = _resolvent(h, *s.transposed(), form=form, flipped=not flipped)
    of_a = _share(y, z, s.a, form) if flipped else _share(z, y, s.a, form)
    return [z, of_a, -_dots(z, y), -z * _dots(s.left, g), -y * _dots(s.right, h)]


def _dots(x: Value, y: Value) -> Value:
    return (x * y).sum(-2, keepdims=True)


_resolvent = matrix_op(
    "resolvent",
    lambda g, *s, form, flipped: resolvent(g, s[2], s[4], s[5], s[6], form == "gram"),
    lambda g, *s, form, flipped: f"resolvent({g}, {s[2]}, {s[4]}, {s[5]}, {s[6]}, {form == 'gram'})",
    _resolvent_rule,
    variadic=True,
    stands_alone=False,
)


def _of_vectors(g: Value, s: _Spectrum, form: str) -> Value:
    return _share(_resolvent(g, *s.transposed(), form=form, flipped=True), s.right, s.a, form)


def _of_singular_vectors(g: Value, a: Value, s: Value, u: Value, all_s: Value, all_u: Value) -> Value:
    size = size_of(all_s)  # or the squares could overflow or underflow
    spectrum = _Spectrum(a / size, (s / size) ** 2, u, u.conj(), all_s / size, all_u, all_u.conj())
    return _of_vectors(g, spectrum, "gram") / size


def _factorisation(whole: Callable[..., Any], **rules: Rule) -> Callable[..., tuple[Value, ...]]:
    """Values and vectors from one run of LAPACK. Each is a primitive, so one that is not used costs nothing."""

    def run(a: Value, **static: Any) -> tuple[Value, ...]:
        values, *vectors = whole(value_of(a), **static)
        return (values[..., None, :], *vectors) * 2

    def factorise(a: Value, **static: Any) -> tuple[Value, ...]:
        results = run(a, **static)
        return tuple(op.apply((a,), static, results) for op in ops)

    def prepare(a: Value, **static: Any) -> tuple[Value, ...]:
        results = factorise(a, **static)
        return (*results, *map(value_of, results))

    def reach(live: Value, *operands: Value, **static: Any) -> list[Any]:
        columns = live.any(-2, keepdims=True)
        return [columns.any(-1, keepdims=True), *[columns] * len(rules), *[np.True_] * len(rules)]

    def part(k: int, name: str) -> Primitive:
        facts = {"prepare": prepare, "reach": reach, "stands_alone": k == 0}
        return matrix_op(name, lambda a, *results, **_: results[k], None, rules[name], **facts)

    ops = [part(k, name) for k, name in enumerate(rules)]
    return factorise


@helper
def eigensystem(a: Value) -> tuple[Value, Value, Value]:
    """Eigenvalues, right vectors and left vectors, all complex. A value that is defective has NaN on the left."""
    values, right = (x.astype(complex) for x in np.linalg.eig(a.astype(np.result_type(a, float))))
    left = np.linalg.pinv(right).mT
    sizes = abs(left).max(-2, keepdims=True, initial=0)
    errors = abs(a.mT @ left - left * values[..., None, :]).max(-2, keepdims=True, initial=0)
    is_sound = (sizes < 1e6) & (errors <= 1e-8 * sizes * abs(a).max((-2, -1), keepdims=True, initial=0))
    dtype = np.result_type(a, 1j)
    return values.astype(dtype), right.astype(dtype), np.where(is_sound, left, np.nan).astype(dtype)


_eigensystem = matrix_op("eig", eigensystem, "eigensystem({0})")
_numpy_eigh = matrix_op("eigh", np.linalg.eigh, "np.linalg.eigh({0}, {UPLO})")
_numpy_svd = matrix_op("svd", np.linalg.svd, "np.linalg.svd({0}, {full_matrices})")


def _thin_svd(a: Value) -> tuple[Value, Value, Value]:
    u, s, vh = _numpy_svd(a, full_matrices=False)
    return s, u, vh.mT


_eig = _factorisation(
    _eigensystem,
    general_eigenvalues=lambda g, out, a, w, right, left, *_: (left * g) @ right.mT,
    right_eigenvectors=lambda g, out, *s: _of_vectors(g, _Spectrum(*s), "a"),
    left_eigenvectors=lambda g, out, a, w, v, left, *s: (
        left @ _resolvent(g, a, w, v, left, *s, form="a", flipped=False).mT
    ),
)
_eigh = _factorisation(
    lambda a, form, solver: solver(a, UPLO=form),
    eigenvalues=lambda g, out, a, w, v, *_, form, solver: _share(v.conj() * g, v, a, form),
    eigenvectors=lambda g, out, a, w, v, all_w, all_v, form, solver: _of_vectors(
        g, _Spectrum(a, w, v, v.conj(), all_w, all_v, all_v.conj()), form
    ),
)
_svd = _factorisation(
    _thin_svd,
    singular_values=lambda g, out, a, s, u, v, *_: ((_paired(u, v, a) * g) @ v.mT).conj(),
    left_vectors=lambda g, out, a, s, u, v, all_s, all_u, all_v: _of_singular_vectors(g, a, s, u, all_s, all_u),
    right_vectors=lambda g, out, a, s, u, v, all_s, all_u, all_v: _of_singular_vectors(g, a.mT, s, v, all_s, all_v).mT,
)


def _turned(vectors: Value, pivots: Callable[[], Value], least: float = 1e-5) -> Value:
    """The rules leave the phase of a complex vector free. This holds it as LAPACK does, by keeping its pivot real."""
    if vectors.dtype.kind != "c" or not isinstance(vectors, Tensor):
        return vectors
    pivot = pivots()
    pivot = np.where(abs(pivot) > least, pivot, 1)
    return vectors * np.sign(pivot / value_of(pivot)).conj()


def _paired(u: Value, v: Value, a: Value) -> Value:
    """`u` in the phase that keeps the singular values real."""
    return _turned(u, lambda: _dots(u, a.conj() @ v), 0)


@implements(np.linalg.eigh)
def _numpys_eigh(a: Value, UPLO: str = "L") -> EighResult:
    return eigh(a, UPLO, _numpy_eigh)


def eigh(a: Value, UPLO: str, solver: Primitive) -> EighResult:
    only("linalg.eigh", "UPLO", form := UPLO.upper(), "L", "U")
    w, v = _eigh(a, form=form, solver=solver)
    return EighResult(w[..., 0, :], _turned(v, lambda: v[..., :1, :] if form == "L" else v[..., -1:, :]))


@implements(np.linalg.eig)
def eig(a: Value) -> EigResult:
    w, v = complex_eig(a)
    is_real = np.linalg.eigvals(np.ones((1, 1), a.dtype)).dtype.kind == "f" and holds((w.imag == 0).all())
    return EigResult(w.real, v.real) if is_real else EigResult(w, v)


def complex_eig(a: Value) -> EigResult:
    w, v, _ = _eig(a)
    largest = (abs(value_of(v)) * (value_of(v).imag == 0)).argmax(-2, keepdims=True)
    v = _turned(v, lambda: np.take_along_axis(v, largest, -2))
    return EigResult(w[..., 0, :], v / np.linalg.norm(v, axis=-2, keepdims=True))


@implements(np.linalg.svd)
def svd(a: Value, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    s, u, v = _svd(a)
    if not compute_uv:
        return s[..., 0, :]
    m, n = a.shape[-2:]
    if m >= n:
        v = _turned(v, lambda: v[..., :1, :])
        u = _paired(u, v, a)
    else:
        u = _turned(u, lambda: u[..., :1, :])
        v = _paired(v, u, a.mT)
    if full_matrices and m != n:  # the other vectors are any basis of a null space
        full = _numpy_svd(value_of(a), full_matrices=True)
        u = np.concatenate([u, without_slope(full[0][..., n:], a)], -1) if m > n else u
        v = np.concatenate([v, without_slope(full[2].mT[..., m:], a)], -1) if n > m else v
    return SVDResult(u, s[..., 0, :], v.mT)


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": np.linalg.eigh(a, UPLO).eigenvalues)
implements(np.linalg.eigvals)(lambda a: eig(a).eigenvalues)
implements(np.linalg.svdvals)(lambda x: svd(x, compute_uv=False))
