"""Factorisations where random samples never land: repeated values, unused parts, extreme scales and phases."""

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose, assert_array_equal

from autograd import Tensor, grad, gradcheck, hessian, jit

rng = np.random.default_rng(0)
W, GENERAL = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)) + 3 * np.eye(3)
REPEATED = 2 * np.eye(3) + 1


def along(f, direction):
    return lambda a: (grad(f)(a) * direction).sum()


def difference(f, a, direction, h=1e-5):
    return (f(a + h * direction) - f(a - h * direction)) / (2 * h)


REBUILT = {
    "eigh": lambda a: (lambda w, v: v * w @ v.T)(*linalg.eigh((a + a.T) / 2)),
    "svd": lambda a: (lambda u, s, vh: u * s @ vh)(*linalg.svd(a)),
    "eig": lambda a: (lambda w, v: (v * w @ linalg.inv(v)).real)(*linalg.eig(a)),
}


@pytest.mark.parametrize("rebuilt", REBUILT.values(), ids=list(REBUILT))
@pytest.mark.parametrize("a", [REPEATED, REPEATED.astype(np.float32) / 7, np.diag([0.0, 0, 1])])
def test_values_that_are_equal_up_to_rounding_count_as_repeated(rebuilt, a):
    f = lambda a: (rebuilt(a) * (W + W.T)).sum()  # noqa: E731
    for found, right in ((grad(f)(a), W + W.T), (grad(along(f, W))(a), 0)):
        assert (np.isnan(found) | np.isclose(found, right, atol=1e-5)).all()


TOP = {
    "eigenvector": lambda a: linalg.eigh(a)[1][:, -1] ** 2 @ W[0],
    "eigenvalue": lambda a: linalg.eigvalsh(a, "U")[-1],
    "singular vectors": lambda a: (lambda u, s, vh: u[:, 0] @ W @ vh[0])(*linalg.svd(a)),
    "2-norm": lambda a: linalg.norm(a, 2),
    "general eigenvalue": lambda a: (lambda w: w[w.real.argmax()].real)(linalg.eigvals(a)),
    "general eigenvector": lambda a: (lambda w, v: v[:, w.real.argmax()].real ** 2 @ W[0])(*linalg.eig(a)),
}


@pytest.mark.parametrize("f", TOP.values(), ids=list(TOP))
@pytest.mark.parametrize("a", [np.diag([1.0, 1, 3]), REPEATED, np.ones((3, 3))])
def test_unused_vectors_contribute_nothing_to_third_order(f, a):
    for _ in range(3):
        assert along(f, W)(a) == pytest.approx(difference(f, a, W), rel=1e-5, abs=1e-7)
        f = along(f, W)


def test_unused_vectors_compiled(backend):
    compiled = jit(hessian(TOP["eigenvalue"]), backend)
    compiled(GENERAL)
    assert_allclose(compiled(REPEATED), hessian(TOP["eigenvalue"])(REPEATED), atol=1e-12, equal_nan=False)


def test_a_null_vector_has_a_derivative():
    a = np.arange(12.0).reshape(4, 3)
    assert gradcheck(lambda a: linalg.svd(a).Vh[-1] ** 2, a, order=2)


@pytest.mark.parametrize(
    "f",
    [
        *(linalg.det, lambda a: linalg.slogdet(a)[1], lambda a: linalg.qr(a).Q, linalg.pinv, linalg.svdvals),
        *(lambda a: linalg.eigh(a)[1], lambda a: linalg.svd(a).U, lambda a: linalg.eig(a)[1].real),
    ],
)
def test_unused_matrices_of_a_stack_contribute_nothing(f):
    stack = np.stack([GENERAL, np.zeros((3, 3))])
    first, alone = (lambda a: (f(a)[0] ** 3).sum()), (lambda a: (f(a) ** 3).sum())
    for _ in range(3):
        assert_allclose(grad(first)(stack), [grad(alone)(GENERAL), np.zeros((3, 3))], rtol=1e-7, atol=1e-9)
        first, alone = along(first, W), along(alone, W)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize(
    ("f", "degree"),
    [
        *((lambda a: linalg.svd(a[:, :2], False).U, 0), (lambda a: linalg.svd(a).Vh, 0), (linalg.svdvals, 1)),
        *((lambda a: linalg.eigh(a)[1], 0), (lambda a: linalg.qr(a).Q, 0), (lambda a: linalg.qr(a).R, 1)),
        *((lambda a: linalg.pinv(a[:2]), -1), (linalg.inv, -1)),
        (lambda a: linalg.cholesky(np.diag(np.diag(a)) + a / 9), 0.5),
    ],
)
def test_rules_neither_overflow_nor_underflow(f, degree, scale):
    gradient = grad(lambda a, factor: ((f(a) * factor) ** 3).sum())
    assert_allclose(gradient(GENERAL * scale, scale**-degree) * scale, gradient(GENERAL, 1), rtol=1e-9, atol=1e-12)


def test_cofactors_of_a_determinant_that_overflows():
    with np.errstate(over="ignore"):
        assert_allclose(grad(linalg.det)(np.diag([1e200, 2e200])), np.diag([2e200, 1e200]))


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (3, 5), (2, 9), (9, 2)])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_vectors_have_numpys_signs_and_phases_and_their_derivatives(shape, imaginary):
    def parts(x, y):
        a, n = x + imaginary * y, min(shape)
        u, _, vh = linalg.svd(a)
        return u[:, :n], vh[:n], linalg.eigh(a[:n, :n])[1], linalg.eigh(a[:n, :n], "U")[1], linalg.eig(a[:n, :n])[1]

    x, y = np.random.default_rng(1).normal(size=(2, *shape))
    for ours, numpys in zip(parts(Tensor(x), Tensor(y)), parts(x, y), strict=True):
        assert_allclose(ours.numpy(), numpys, atol=1e-12)
    f = lambda x: sum(((part + 0.3) ** 3).real.sum() for part in parts(x, y))  # noqa: E731
    for g in (f, along(f, y)):
        assert along(g, y)(x) == pytest.approx(difference(g, x, y, 1e-6), rel=1e-5)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: linalg.eigvals(a).real, [[2.0, 1], [0, 2]]),
        (lambda a: linalg.eigvals(a).real, [[3.0, 1], [-1, 1]]),
        (lambda a: linalg.qr(a).Q, [[0.1, 0.3], [0.2, 0.6], [0.7, 2.1]]),
        (lambda a: linalg.qr(a, "complete").Q, [[1.0], [2]]),
        (lambda a: linalg.svd(a).U, [[1.0], [2]]),
        (lambda a: linalg.pinv(a, 0.5), [[3.0, 1], [0, 1]]),
    ],
)
def test_what_cannot_be_had_is_nan(f, a):
    assert np.isnan(grad(lambda a: f(a).sum())(np.array(a))).any()


def test_a_dtype_or_a_shape_that_depends_on_values_is_checked_at_each_call():
    eigvals, residuals = jit(linalg.eigvals), jit(lambda a: linalg.lstsq(a, W[0])[1])
    for a in ([[1.0, 2], [2, 1]], [[1.0, 2], [-2, 1]], [[1.0, 0], [2, 3]]):
        assert_allclose(eigvals(np.array(a)), linalg.eigvals(a), strict=True)
    for a in (GENERAL[:, :2], np.ones((3, 2))):
        assert_allclose(residuals(a), linalg.lstsq(a, W[0])[1], strict=True)


def test_large_triangles():
    a = np.random.default_rng(2).normal(size=(150, 150))
    f = lambda a: (linalg.cholesky(a @ a.T + 150 * np.eye(150)) ** 3).sum()  # noqa: E731
    assert along(f, a.T)(a) == pytest.approx(difference(f, a, a.T), rel=1e-5)


def test_the_rank_is_numpys():
    for a in (np.ones((3, 3)), np.zeros(3), np.stack([W, 0 * W])):
        assert_array_equal(linalg.matrix_rank(Tensor(a, True)), linalg.matrix_rank(a))


def test_a_large_cholesky_against_the_formula(maybe_jit):
    rng = np.random.default_rng(0)
    root, weights = rng.normal(size=(2, 2, 301, 301))
    a = root @ root.mT + 30 * np.eye(301)
    lower = np.linalg.cholesky(a)
    inverse, halved = np.linalg.inv(lower), np.tri(301) - np.eye(301) / 2
    s = inverse.mT @ (lower.mT @ np.tril(weights) * halved) @ inverse

    def f(a):
        return np.sum(np.linalg.cholesky(a) * weights)

    np.testing.assert_allclose(maybe_jit(grad(f))(a), (s + s.mT) * halved, atol=1e-10)
    assert gradcheck(lambda k: f(a + k * np.eye(301)), 1.0, order=2)
