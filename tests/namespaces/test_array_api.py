"""SciPy's own code on Tensors. SciPy reads SCIPY_ARRAY_API when it is imported, so its tests run in a process apart."""

import os
import subprocess
import sys

import numpy
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy import fft, integrate, signal, stats
from scipy.optimize import elementwise, minimize

import autograd.numpy as np
from autograd import Tensor, grad, value_and_grad

IS_SET = "SCIPY_ARRAY_API" in os.environ
X, Y = numpy.random.default_rng(0).uniform(0.2, 0.9, (2, 12))
with_it = pytest.mark.skipif(not IS_SET, reason="test_with_the_setting runs it")
without_it = pytest.mark.skipif(IS_SET, reason="it is about running without the setting")
recent = pytest.mark.skipif(numpy.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="SciPy lacks it")


def run_with_the_setting(file):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", file]
    run = subprocess.run(command, env=os.environ | {"SCIPY_ARRAY_API": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


@without_it
def test_with_the_setting():
    run_with_the_setting(__file__)


@without_it
@pytest.mark.parametrize("f", [stats.skew, stats.gmean, integrate.cumulative_trapezoid])
def test_a_refusal_names_the_setting(f):
    with pytest.raises(TypeError, match="SCIPY_ARRAY_API=1"):
        grad(f)(X)


def test_every_array_of_the_namespace_is_a_tensor():
    x = Tensor(X, True)
    xp = x.__array_namespace__()
    made = [xp.arange(3, device=x.device), xp.asarray(True), xp.linalg.inv(numpy.eye(2)), *xp.nonzero(x), xp.fft.fft(x)]
    assert all(type(array) is Tensor and array.__array_namespace__() is xp for array in made)
    assert xp.float64 is numpy.float64 and xp.asarray(x) is x


def assert_right_gradient(f, x):
    def loss(x):
        result = np.ravel(f(x))
        return np.sum((result.real + result.imag) * numpy.cos(numpy.arange(result.size)))

    value, gradient = value_and_grad(loss)(x)
    assert_allclose(value, loss(x))
    assert_allclose(
        gradient, [(loss(x + step) - loss(x - step)) / 2e-6 for step in 1e-6 * numpy.eye(len(x))], atol=1e-6
    )


@with_it
@recent
@pytest.mark.parametrize(
    "f",
    [
        *(stats.skew, stats.kurtosis, stats.gmean, stats.zscore, stats.entropy, stats.circmean, stats.sem),
        *(integrate.trapezoid, integrate.cumulative_simpson, fft.fft, signal.hilbert),
        lambda x: stats.pearsonr(x, np.array(Y)).statistic,
        lambda x: stats.ttest_ind(x[:6], x[6:]).statistic,
        lambda x: stats.jarque_bera(x).pvalue,
        lambda x: integrate.tanhsinh(np.exp, x[0], x[1] + 1).integral,
    ],
)
def test_scipys_functions(f):
    assert_right_gradient(f, X)


@with_it
@pytest.mark.parametrize(
    "solve",
    [
        lambda a: elementwise.find_root(lambda x, a: x - a, (0.0, 1.0), args=(a,)),
        lambda a: elementwise.find_root(lambda x: x - a, (np.zeros(1), np.ones(1))),
        lambda a: elementwise.find_minimum(lambda x: (x - a) ** 2, (a - 1, a + 0.1, a + 1)),
    ],
)
def test_solvers_refuse(solve):
    with pytest.raises(TypeError, match="would lose the gradient"):
        grad(lambda a: solve(a).x.sum())(0.5)


@with_it
def test_a_function_that_a_solver_calls_is_not_refused():
    assert_allclose(minimize(value_and_grad(lambda x: (stats.gmean(x) - 1) ** 2), X[:1], jac=True).x, 1, rtol=1e-4)
