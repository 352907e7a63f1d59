"""Integrals, against closed forms."""

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

from autograd import grad, hessian, jvp
from autograd.scipy.integrate import quad


def test_three_orders_on_an_infinite_range():
    def f(k):
        return quad(lambda x, k: np.exp(-k * x), 0, np.inf, k)[0]

    assert jvp(f, (2.0,), (1.0,)) == pytest.approx((1 / 2, -1 / 4))
    for expected in (-1 / 4, 2 / 8, -6 / 16):
        f = grad(f)
        assert f(2.0) == pytest.approx(expected, rel=1e-8)


def test_limits_and_captured_tensors():
    def f(p):
        return quad(lambda x: 3 * p[2] ** 2 * x**2, p[0], p[1])[0]  # c² (b³ - a³)

    p = np.array([1.0, 2, 3])
    assert_allclose(grad(f)(p), [-27, 108, 42])
    assert_allclose(hessian(f)(p), [[-54, 0, -18], [0, 108, 72], [-18, 72, 14]])


def test_a_singular_end():
    assert grad(lambda s: quad(lambda x: x**s, 0, 1)[0])(-0.5) == pytest.approx(-4, rel=1e-7)


def test_refusals():
    with pytest.raises(RuntimeError, match="did not converge"), pytest.warns(scipy.integrate.IntegrationWarning):
        grad(lambda k: quad(lambda x: np.sin(k * x), 0, 1000, limit=2)[0])(1.0)
    with pytest.raises(TypeError, match="weight"):
        grad(lambda k: quad(lambda x: k * x, 0, 1, weight="sin", wvar=1)[0])(1.0)
