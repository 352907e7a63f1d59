"""Inside grad a graph drops what no rule reads, and the derivatives stay what they were."""

import tracemalloc

import numpy
import pytest
from numpy.testing import assert_allclose

import autograd.numpy as np
from autograd import Tensor, draw, grad, jacobian

START = numpy.sin(numpy.arange(20_000) * 0.1)


def heat(rate, steps=200):
    u = np.array(START)
    for _ in range(steps):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0], u[-1] = u[1], 0
    return np.sum(u * u)


def mixed(p):
    kept = u = START * p[0]  # a name that outlives many tidies
    for _ in range(12):
        v = np.where(u > 0, np.exp(-u * u), np.sqrt(1 + u**2) / 2) - np.log(2 + np.cos(u)) / (3 + np.sin(u))
        u = np.tanh(np.concatenate([v[1:], v[:1]]) * p[1] + (v.reshape(-1, 2) @ numpy.eye(2)).ravel())
    return np.mean(u * kept)


def test_a_stencil_keeps_under_three_states_a_step():
    tracemalloc.start()
    slope = grad(heat)(0.2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 200 * START.nbytes
    assert_allclose(slope, (heat(0.2 + 1e-6) - heat(0.2 - 1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("f", [mixed, grad(mixed)], ids=["first", "second"])
def test_derivatives_against_differences(f):
    p = numpy.array([0.7, 0.3])
    expected = [(f(p + step) - f(p - step)) / 2e-8 for step in 1e-8 * numpy.eye(2)]
    assert_allclose(jacobian(f)(p).T, expected, 1e-4)


def test_a_picture_shows_no_number_for_what_was_dropped():
    slope = grad(heat)(Tensor(0.2, requires_grad=True), 12)
    source = draw(slope, detail="all").source
    assert "not kept" in source and "nan" not in source
