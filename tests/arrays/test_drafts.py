"""Small writes into a large array go into a draft. That keeps loops linear, and changes no value or gradient."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_writes import leaf

import nn
from autograd import Tensor, detect_nan, grad, jit, jvp, no_grad, scan, vmap
from autograd.arrays.history import ancestry


def by_rows(u, i):
    u[i] = np.sin(u[i - 1]) + 1


def through_large_views(u, i):
    u.T.T[i] = np.sin(u[None][0][i - 1]) + 1


def by_adding_at(u, i):
    np.add.at(u, [i, i], (np.sin(u[i - 1]) + 1) / 2)


def by_the_real_part(u, i):
    u[i] = np.sin(u[i - 1].real) + 1


def by_elements(u, i):
    for k in range(3):
        u.T[k][i] = np.sin(u[i - 1, k]) + 1


STEPS = [by_rows, through_large_views, by_adding_at, by_the_real_part, by_elements]


def peak_bytes(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def filled(step, x, rows):
    u = np.zeros((rows, *x.shape), complex if step is by_the_real_part else float, like=x)
    u[0] = x
    for i in range(1, rows):
        step(u, i)
    return u.real


def exact(x, rows):
    """The rows, and the gradient of their sum."""
    u = filled(by_rows, x, rows)
    return u, 1 + np.cumprod(np.cos(u[:-1]), 0).sum(0)


@pytest.mark.parametrize(("step", "shape"), [(by_rows, ()), *((step, (3,)) for step in STEPS)])
def test_a_loop_that_fills_an_array_is_linear(step, shape):
    def run(rows):
        x = leaf(np.full(shape, 0.5))
        (u := filled(step, x, rows)).sum().backward()
        values, gradient = exact(x.numpy(), rows)
        assert_allclose(u.numpy(), values)
        assert_allclose(x.grad, gradient)

    assert peak_bytes(lambda: run(2000)) < 5 * peak_bytes(lambda: run(500))


X = np.array([0.5, 1.0, 2.0])
WAYS = {  # each gives the gradient of f at X
    "jit": lambda f: jit(grad(f), "numpy")(X),
    "vmap": lambda f: grad(lambda xs: vmap(f)(xs)[1])(np.stack([-X, X]))[1],
    "vmap of grad": lambda f: vmap(grad(f))(np.stack([-X, X]))[1],
    "scan": lambda f: jit(grad(lambda xs: scan(lambda c, x: (c, f(x)), 0.0, xs)[1].sum()), "numpy")(X[None])[0],
    "forward mode": lambda f: [jvp(f, [X], [e])[1] for e in np.eye(3)],
    "detect_nan": lambda f: detect_nan()(grad(f))(X),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=list(WAYS))
@pytest.mark.parametrize("step", [by_rows, through_large_views, by_elements])
def test_a_transformed_loop_copies_no_array_at_each_write(step, way):
    """The array is so long that one copy for each write would show."""
    rows, spare = 40, 100_000

    def f(x):
        u = np.zeros((rows + spare, 3), like=x)
        u[0] = x
        for i in range(1, rows):
            step(u, i)
        return u.sum()

    assert peak_bytes(lambda: assert_allclose(way(f), exact(X, rows)[1])) < 20 * spare * X.nbytes


def test_fixed_writes_vanish_from_a_program():
    compiled = jit(grad(lambda x: filled(by_rows, x, 300)[-1].sum()), "numpy")
    assert_allclose(compiled(X), np.prod(np.cos(exact(X, 300)[0][:-1]), 0))
    assert "put(" not in compiled.source


def turned(u, a):
    u = u.T
    u[1:-1] += a * u[:-2]
    return u


def shortened(u, a):
    u[1] += a * u[0]
    return u[1:]


@pytest.mark.parametrize(("step", "shape"), [(turned, (5, 4)), (shortened, (2000,))])
def test_views_of_views_do_not_pile_up(step, shape):
    def f(a, steps):
        u = np.ones(shape, like=a)
        for _ in range(steps):
            u = step(u, a)
        return np.sum(u * u)

    short, long = (len(ancestry([f(leaf(0.001), steps).node])) for steps in (250, 1000))
    assert long < 4.2 * short
    plain = [f(np.array(0.001 + h), 1000) for h in (1e-8, -1e-8)]
    assert_allclose(grad(f)(np.array(0.001), 1000), (plain[0] - plain[1]) / 2e-8, rtol=1e-4)
    assert_allclose(jit(grad(f), "numpy")(np.array(0.001), 40), grad(f)(np.array(0.001), 40))


@pytest.mark.parametrize("size", [4, 4000])
@pytest.mark.parametrize(
    "touch", [lambda w: None, lambda w: w.data, lambda w: w.data.fill(2), no_grad()(lambda w: w[0].fill(3))]
)
def test_a_view_has_its_gradient_whatever_was_done_to_its_base(touch, size):
    w = leaf(np.ones((size, 1)))
    _held = touch(w)
    a = w[1:]
    (2 * a[1] + a[:3].sum()).backward()
    assert a.grad[:3].ravel().tolist() == w.grad[1:4].ravel().tolist() == [1, 3, 1]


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
