"""Writes into a large array wait in a log. That keeps loops linear, and changes no value or gradient."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_writes import leaf

import nn
from autograd import Tensor, no_grad


def by_rows(u, i):
    u[i] = np.sin(u[i - 1]) + 1


def through_large_views(u, i):
    u.T.T[i] = np.sin(u[None][0][i - 1]) + 1


def by_adding_at(u, i):
    np.add.at(u, [i, i], (np.sin(u[i - 1]) + 1) / 2)


@pytest.mark.parametrize(
    ("step", "shape"), [(by_rows, ()), (by_rows, (3,)), (through_large_views, (3,)), (by_adding_at, (3,))]
)
def test_a_loop_that_fills_an_array_is_linear(step, shape):
    def fill(x, rows):
        u = np.zeros((rows, *shape), like=x)
        u[0] = x
        for i in range(1, rows):
            step(u, i)
        return u

    def peak_bytes(rows):
        x = leaf(np.full(shape, 0.5))
        tracemalloc.start()
        (u := fill(x, rows)).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        exact = fill(x.numpy(), rows)
        assert_allclose(u.numpy(), exact)
        assert_allclose(x.grad, 1 + np.cumprod(np.cos(exact[:-1]), 0).sum(0))
        return peak

    assert peak_bytes(2000) < 5 * peak_bytes(500)


def test_a_filled_array_has_the_gradient_of_its_small_reads_too():
    x = leaf(1.0)
    u = np.zeros(5000, like=x)
    u[0], u[1] = x, 2 * x
    (3 * u[1] + u[:2].sum() + u.sum()).backward()
    assert (x.grad, u.grad[:3].tolist()) == (12, [2, 5, 1])


@pytest.mark.parametrize("size", [4, 40_000])
@pytest.mark.parametrize("index", [2, slice(2, 3), (2, ...)])
def test_a_constant_in_a_result_has_a_gradient_at_any_size(size, index):
    w = Tensor(np.ones(size), requires_grad=True)
    u = w * 2
    with no_grad():
        u[2] = 5
    (u[index] * 3 + u[1]).sum().backward()
    assert (u.grad[:4].tolist(), w.grad[:4].tolist()) == ([0, 1, 3, 0], [0, 2, 0, 0])


def test_a_view_that_was_never_read_is_a_result_and_keeps_a_gradient():
    w = leaf(np.ones((40, 2)))
    w.data[...] = 2
    with pytest.raises(ValueError, match="computed Tensor"):
        nn.SGD([w[0]], 0.1)
    w.data[...] = 3
    row = w[0]
    row.grad = [4, 5]
    assert (row.tolist(), row.grad.tolist()) == ([3, 3], [4, 5])


@pytest.mark.parametrize("read", [lambda u: u[:3, [0, 1]], lambda u: np.sin(u[:3, :2].T), lambda u: u[::-1, 0][[0, 1]]])
@pytest.mark.parametrize("write", [lambda u: u, lambda u: u.data if isinstance(u, Tensor) else u])
def test_a_small_read_lies_in_memory_as_numpys_does(read, write):
    def f(u):
        write(u)[1] = 5
        y = read(u)
        y.ravel()[0] = 9  # which shows in y only if that is in C order
        return y

    x = np.arange(3000.0).reshape(-1, 3)
    assert_array_equal(f(leaf(x).copy()).numpy(), f(x.copy()))
