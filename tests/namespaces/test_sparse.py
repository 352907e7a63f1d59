"""Sparse matrices, against dense ones."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from autograd import Tensor, grad, gradcheck, jacobian, jit, value_and_grad, vmap
from autograd.scipy import sparse
from autograd.scipy.sparse.linalg import spsolve

ROW, COL = np.array([0, 1, 2, 3, 0, 2, 0, 3]), np.array([0, 1, 2, 3, 2, 1, 0, 1])  # one place comes twice
X = np.array([3, 4, 5, 6, 1, -1, 0.5, 0])
FIXED = scipy.sparse.csr_array(np.eye(4) * 3 + np.eye(4, k=1))


def dense(x):
    return ((np.eye(4)[ROW].T * x) @ np.eye(4)[COL])[...]


def same(f, g, x=X):
    """`f` has the values of `g`, which is linear algebra on ndarrays, and the derivatives of its differences."""
    assert_allclose(f(Tensor(x, True)).numpy(), g(x), atol=1e-13)
    slopes = [(g(x + step) - g(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]
    assert_allclose(jacobian(f)(x), np.stack(slopes, -1), 1e-6, 1e-7)


@pytest.mark.parametrize("build", [sparse.coo_array, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(
    "f",
    [
        lambda A, F, x: A.T - 2 * A + F / x[0] - x[1] * F + F * x[2],
        lambda A, F, x: F - sum([A, -A.transpose() / 3]),
        lambda A, F, x: A.T @ A + F @ A @ F,
        lambda A, F, x: A[[3, 0, 0], :][:, 1:],
        lambda A, F, x: A[np.ix_([2, 0], [0, 1])] + A[np.arange(4) > 1][:, [0, 2]],
        lambda A, F, x: A @ x[:4] + x[4:] @ A + F @ x[4:] + x[:4] @ F + np.ones(4) @ A + F.dot(x[:4]),
        lambda A, F, x: A @ x.reshape(4, 2) + (x.reshape(2, 4) @ F).T,
    ],
)
def test_algebra(build, f):
    def ours(x):
        result = f(build((x, (ROW, COL)), shape=(4, 4)).tocsr(), FIXED, x)
        return result.toarray() if hasattr(result, "toarray") else result

    same(ours, lambda x: f(dense(x), FIXED.toarray(), x))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: sparse.csr_array((x[:3], [0, 2, 1], [0, 2, 3])),
        lambda x: sparse.csc_matrix((x[:3], [0, 2, 1], [0, 2, 3]), shape=(4, 2)),
        lambda x: sparse.csr_matrix(sparse.coo_array(([x[0], 2.0], ([0, 1], [1, 1])))),
        lambda x: sparse.diags(x),
        lambda x: sparse.diags([x[:3], 2.0, x[4:7]], [-1, 0, 1], shape=(4, 4), format="csc"),
        lambda x: sparse.diags_array([x[0], x[7]], offsets=[0, 2], shape=(3, 5)),
        lambda x: sparse.diags(x.reshape(2, 4), [0, 1], (4, 5)),
        lambda x: sparse.diags(x[:4]) * sparse.csr_matrix(FIXED) * sparse.diags(x[4:]),
    ],
)
def test_constructors(build):
    same(lambda x: build(x).toarray(), lambda x: build(x).toarray())


def solution(x):
    return spsolve(sparse.csc_array((x, (ROW, COL))), x[:4] ** 2)


def test_spsolve():
    same(solution, lambda x: np.linalg.solve(dense(x), x[:4] ** 2))
    same(lambda x: spsolve(FIXED, x.reshape(4, 2)), lambda x: np.linalg.solve(FIXED.toarray(), x.reshape(4, 2)))
    assert gradcheck(solution, X, order=3) and gradcheck(solution, X + 0.3j, order=2)
    assert_allclose(vmap(solution)(np.stack([X, 2 * X])), [solution(X), solution(2 * X)])


def test_compiled(backend):
    A = FIXED.copy()
    f = value_and_grad(lambda x: (A @ solution(x)).sum())
    compiled = jit(f, backend)
    for x in (X, X + 1):
        assert_allclose(np.hstack(compiled(x)), np.hstack(f(x)))
        A.data[0] += 1


def test_a_later_edit_does_not_alter_the_gradient():
    x, row = Tensor(X, True), ROW.copy()
    loss = spsolve(sparse.coo_array((x, (row, COL))), np.ones(4)).sum()
    row[:] = 0
    loss.backward()
    inverse = np.linalg.inv(dense(X))
    assert_allclose(x.grad, -inverse.sum(0)[ROW] * inverse.sum(1)[COL])


def test_200_000_unknowns_with_one_factorisation(monkeypatch):
    n, calls, splu = 200_000, [], scipy.sparse.linalg.splu
    monkeypatch.setattr(scipy.sparse.linalg, "splu", lambda A: calls.append(A) or splu(A))
    b = np.r_[2, np.ones(n - 2), 2]  # so that the solution is 1 everywhere, and so is the adjoint

    def f(d):
        return b @ spsolve(sparse.diags([-1, d, -1], [-1, 0, 1], (n, n), "csc"), b)

    tracemalloc.start()
    assert_allclose(grad(f)(np.full(n, 3.0)), -1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(calls) == 1 and peak < 100e6


def test_with_no_tensor_it_is_scipys():
    assert sparse.csr_array is scipy.sparse.csr_array
    assert type(sparse.diags([1.0, 2])) is scipy.sparse.dia_matrix
    assert_allclose(np.ones(4) @ pickle.loads(pickle.dumps(FIXED)), [3, 4, 4, 4])
    assert pickle.loads(pickle.dumps(spsolve)) is spsolve


@pytest.mark.parametrize("f", [lambda A: A[0, 1], lambda A: A[[0], [1]], lambda A: A * np.ones(4), lambda A: A + 1])
def test_refusals(f):
    with pytest.raises(TypeError):
        f(sparse.coo_array((Tensor(X, True), (ROW, COL))))
