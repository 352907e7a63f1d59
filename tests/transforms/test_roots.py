"""as_root and SciPy's root finders, against closed forms."""

import math
import pickle

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import autograd.numpy as anp
from autograd import Tensor, TraceError, as_root, grad, gradcheck, hessian, jacobian, jit, no_grad, scan, vmap
from autograd.scipy import optimize


def by_hand(a):
    with no_grad():
        z = a
        for _ in range(30):
            z = z - (z**3 - a) / (3 * z**2)
    return as_root(lambda z: z**3 - a, z)


CUBE_ROOTS = {
    "as_root": by_hand,
    "brentq": lambda a: optimize.brentq(lambda z: z**3 - a, 0, 10),
    "brentq, full": lambda a: optimize.brentq(lambda z, a: z**3 - a, 0, a, a, full_output=True)[1].root,
    "bisect": lambda a: optimize.bisect(f=lambda z, c: z**3 - c["a"], a=0, b=10, args=({"a": a},)),
    "newton": lambda a: optimize.newton(lambda z: z**3 / a - 1, a, lambda z: 3 * z**2 / a),
    "newton, array": lambda a: optimize.newton(lambda z: z**3 - a, np.ones(2), full_output=True).root[1],
    "fsolve": lambda a: optimize.fsolve(lambda z: [z[0] * z[1] - a, z[1] - z[0] ** 2], [1, 1], xtol=1e-12)[0],
    "root": lambda a: optimize.root(lambda z: (z**3 - a, np.diag(3 * z**2)), 1, jac=True, tol=1e-12).x[0],
}


@pytest.mark.parametrize("f", CUBE_ROOTS.values(), ids=CUBE_ROOTS)
def test_a_cube_root_to_third_order(f):
    for expected in (2, 1 / 12, -1 / 144, 5 / 3456):
        assert f(8.0) == pytest.approx(expected, rel=1e-9)
        f = grad(f)


def test_a_linear_system():
    A, b = np.eye(6) * 4 + np.random.default_rng(0).normal(size=(6, 6)), np.arange(6.0)

    def solution(b):
        def residual(x):
            r = anp.zeros(6)
            r[:] = A @ x - b
            return r

        return optimize.fsolve(residual, np.ones(6))

    inverse = np.linalg.inv(A)
    assert_allclose(jacobian(solution)(b), inverse)
    assert_allclose(hessian(lambda b: (solution(b) ** 2).sum())(b), 2 * inverse.T @ inverse)


def test_steps_whose_variables_are_rebound():
    rate, y = Tensor(0.5, True), 1.0
    for h in (0.1, 0.2):
        y = optimize.brentq(lambda new, old, h: new - old + h * rate * new, 0, 2, (y, h))
    y.backward()
    expected = -(0.1 / 1.05 + 0.2 / 1.1) / (1.05 * 1.1)
    assert rate.grad == pytest.approx(expected)

    def f(rate):
        y = 1.0
        for h in (0.1, 0.2):
            y = optimize.brentq(lambda new: new - y + h * rate * new, 0, 2)  # noqa: B023
        return y

    assert grad(f)(0.5) == pytest.approx(expected)
    assert gradcheck(f, 0.5, order=2)


def test_what_is_no_root_has_no_gradient():
    with pytest.raises(ValueError, match="no root"):
        as_root(lambda z: z**3 - 8, 2.01)
    a = Tensor(1.0, True)
    failed = optimize.root(lambda z: np.cosh(z - 1) + a, 3.0)
    assert not failed.success
    for x in (failed.x, optimize.brentq(lambda z: z + np.sign(z - 0.3) * a, -1, 1)):
        with pytest.raises(ValueError, match="no root"):
            x.sum().backward()
    with pytest.raises(ValueError, match="as many equations"):
        optimize.root(lambda z: [z[0] - a, z[0]], 1, method="lm").x.backward()
    optimize.brentq(lambda z: z - 2 * a, failed.x[0] - 9, 9).backward()  # a bracket or a guess contributes nothing
    assert a.grad == pytest.approx(2)


def test_a_function_that_loses_the_gradient_is_refused():
    with pytest.raises(TypeError, match=r"math\.exp"):
        grad(lambda a: optimize.brentq(lambda z: math.exp(a) - z, 0, 9))(1.0)


def test_compiled(backend):
    slope, curvature = jit(grad(by_hand), backend), jit(grad(grad(by_hand)), backend)
    for a in np.array([8.0, 27.0]):
        assert_allclose([slope(a), curvature(a)], [a ** (-2 / 3) / 3, -2 / 9 * a ** (-5 / 3)])
    with pytest.raises(TraceError, match="outside jit"):
        jit(grad(CUBE_ROOTS["brentq"]), backend)(np.float64(8))


def test_in_batches_and_loops():
    a = np.array([8.0, 27.0])
    assert_allclose(vmap(grad(by_hand))(a), [1 / 12, 1 / 27])
    for f in (
        grad(lambda a: vmap(by_hand)(a).sum()),
        jit(grad(lambda a: scan(lambda s, x: (s + by_hand(x), None), 0.0, a)[0])),
    ):
        with pytest.raises(TraceError, match="Python loop"):
            f(a)


def test_with_no_tensor_it_is_scipys():
    calls = []
    found = optimize.brentq(lambda z, log: log.append(z) or math.cos(z), 0, 2, (calls,), full_output=True)
    expected = scipy.optimize.brentq(math.cos, 0, 2, full_output=True)
    assert repr(found) == repr(expected) and len(calls) == expected[1].function_calls
    assert pickle.loads(pickle.dumps(optimize.brentq)) is optimize.brentq
