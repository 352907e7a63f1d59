"""autograd.numpy, and the errors where plain NumPy or SciPy cannot be followed."""

import math
import pickle
import re
import subprocess
import sys
import traceback

import numpy
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, ndimage, sparse

import autograd.numpy as np
from autograd import Tensor, TraceError, grad, hessian, jit, primitive, scan, value_and_grad, vmap

X = numpy.array([0.5, -1.5, 2.0])


def inside(f):
    """What `f()` gives when it is called in a transform."""
    found = []
    grad(lambda x: found.append(f()) or x)(1.0)
    return found[0]


def test_outside_a_transform_it_is_numpy():
    assert set(numpy.__all__) <= set(dir(np))
    assert np.ndarray is numpy.ndarray and np.float64 is numpy.float64 and np.asarray(X) is X
    for made in (np.zeros(2), np.sin([1, 2]), np.r_[1.0, X], np.c_[X, X], np.random.normal(size=2), np.fft.fft(X)):
        assert type(made) is numpy.ndarray
    assert (np.add.nin, np.add.identity, np.add.reduce([1, 2]), np.sin.__name__) == (2, 0, 3, "sin")
    assert isinstance(np.sin, np.ufunc) and np.abs is np.absolute
    for f in (np.sin, np.sum, np.linalg.norm, np.random.normal):
        assert pickle.loads(pickle.dumps(f)) is f
    with pytest.raises(AttributeError, match="no_such"):
        np.no_such  # noqa: B018


def test_submodules_import_and_scipy_is_not_loaded():
    program = (
        "import autograd.numpy.linalg, autograd.numpy.random, sys; from autograd.numpy.fft import rfft; "
        "assert autograd.numpy.linalg.norm([3, 4]) == 5 and 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def written(array, x):
    array[0] = x[0]
    array[1:] *= x[1]
    return array


@pytest.mark.parametrize(
    "f",
    [
        lambda np, x: np.array([[x[0], 1], [2, x[1]]], ndmin=3),
        lambda np, x: np.exp([x[0], x[1]]) + np.sum([x, x]) + np.add.reduce([x[0], 1]) + np.linalg.norm((x[0], 2)),
        lambda np, x: np.concatenate([[x[0]], x, X]) * np.hstack([x[1], x, X]),
        lambda np, x: np.r_[x[0], 1:3, x, 0:1:3j, [x[1], 2]],
        lambda np, x: np.c_[x, X, 2 * x] + np.r_["0,2", x, X, x],
        lambda np, x: np.full((2, 3), x[0]) * np.full(3, x) * np.diag([x[0], x[1], 1])[:2],
        lambda np, x: written(np.sin(X), x) + written(np.linspace(0, 1, 3), x) + written(np.r_[X], x),
        lambda np, x: written(np.array(X), x) + written(np.copy(X), x) + written(np.zeros_like(X), x),
        lambda np, x: written(np.meshgrid(X, X)[0], x) + written(np.linalg.eigh(numpy.diag(X)).eigenvectors, x),
        lambda np, x: written(np.asarray(y := x * 1, dtype=float), x) + y + written(np.array(y), x) + y,
        lambda np, x: written(np.ascontiguousarray((y := x * 1)[::-1]), x) + y,
        lambda np, x: x * isinstance(x, np.ndarray) + np.isscalar(x[0]) + 2 * isinstance(x[0], np.ndarray),
        lambda np, x: np.vectorize(lambda a, b: (a * b, a + x[0]))(X[:, None], x)[1],
        lambda np, x: np.apply_along_axis(lambda row: row @ x, 1, numpy.outer(X, X)),
        lambda np, x: x * X[np.argsort(np.cos(X))] * math.exp(np.ones(3)[0]) * len({np.sum(np.ones(2)), 2.0}),
        lambda np, x: np.pad(X, 1, constant_values=x[0]) * np.take(X, np.argmax(x)),
        lambda np, x: x * np.pad(np.sin(X), 1, "mean")[1:-1] * np.roots(np.array([1.0, -2])),
    ],
)
def test_a_program_gives_numpys_value_and_its_slope(f, maybe_jit):
    expected = f(numpy, X)
    assert_allclose(maybe_jit(lambda x: f(np, x))(X), expected, strict=True)
    weights = numpy.cos(numpy.arange(expected.size)).reshape(expected.shape)
    value, gradient = maybe_jit(value_and_grad(lambda x: np.sum(f(np, x) * weights)))(X)
    slopes = [numpy.sum((f(numpy, X + h) - f(numpy, X - h)) * weights) / 2e-6 for h in 1e-6 * numpy.eye(3)]
    assert_allclose([value, *gradient], [numpy.sum(expected * weights), *slopes], atol=1e-7)


def test_captured_arrays_keep_their_aliases():
    a, series = numpy.zeros((2, 2)), pd.Series(X)
    assert inside(lambda: np.asarray(a)) is a and inside(lambda: np.add(a, 0, out=(a,))) is a
    for view in (np.ravel, np.transpose, lambda a: np.split(a, 2)[0], lambda a: np.frombuffer(a.data)):
        assert numpy.shares_memory(inside(lambda view=view: view(a)), a)
    assert type(inside(lambda: np.asarray(series))) is numpy.ndarray


def test_what_a_transform_makes_still_acts_as_an_array():
    def uses(np):
        np.random.seed(0)
        a, rows = np.random.normal(size=4), np.eye(3)
        a.sort()
        np.random.shuffle(rows)
        spline = interpolate.CubicSpline(a, np.cos(a))
        area = integrate.solve_ivp(lambda t, y: np.array([-y[0]]), (0, 1), np.ones(1)).y[0, -1]
        product = sparse.csr_array(rows) @ a[:3]
        text = f"{a[0]:.3f} {a.max():8.2e} {a} {a[1]}" + "%.2f" % a[2]  # noqa: UP031
        return (
            text,
            spline(0.5),
            area,
            product.tolist(),
            sorted(a.flat),
            rows.tolist(),
            pd.Series(a).sum(),
            rows.T.flags.f_contiguous,
            a.strides,
        )

    assert inside(lambda: uses(np)) == uses(numpy)


def test_a_write_by_scipy_is_kept_or_refused():
    def f(x):
        u = np.zeros(4)
        ndimage.uniform_filter(X, 2, output=u[1:])
        return u[1:] @ x

    assert_allclose(grad(f)(X), ndimage.uniform_filter(X, 2))
    with pytest.raises(ValueError, match="read-only"):
        jit(f)(X)


def test_under_vmap_and_scan():
    def step(carry, x):
        return written(np.ones(3), carry), np.sum([x, carry[0]])

    assert_allclose(vmap(lambda x: written(np.ones(3), x))(numpy.stack([X, -X])), [[0.5, -1.5, -1.5], [-0.5, 1.5, 1.5]])
    assert_allclose(jit(grad(lambda x: scan(step, x, X)[0].sum()))(X), [1, 2, 0])


def test_a_gap_in_the_data_spreads_no_further_than_in_numpy():
    gappy = numpy.array([1, numpy.nan, 2, 4, 3])
    points = [0, 0.5, 2, 2.5]
    assert_allclose(np.interp(points, range(5), Tensor(gappy)).numpy(), numpy.interp(points, range(5), gappy))
    assert_allclose(grad(lambda v: np.nansum(np.convolve(gappy, v, "valid")))(X[:2]), [7, 6])


def test_random_numbers_are_not_compiled_in():
    with pytest.raises(TraceError, match="random"):
        jit(lambda x: x + np.random.normal(size=3))(X)


def test_a_primitive_may_use_it():
    def rule(g, out, x):
        return g * np.ones(3) * np.exp(x)

    exp = primitive(lambda x: np.exp(x), rule)
    assert_allclose(hessian(lambda x: exp(x).sum())(X), numpy.diag(numpy.exp(X)))


def add_in_place(x):
    total = numpy.zeros(3)
    total += x


@pytest.mark.parametrize(
    ("f", "cure"),
    [
        (lambda x: numpy.array([x[0], x[1]]), "autograd.numpy"),
        (lambda x: written(numpy.zeros(3), x), "autograd.numpy"),
        (lambda x: written(X.copy(), x), r"np\.copy\(a\)"),
        (add_in_place, "autograd.numpy"),
        (lambda x: np.float64(x[0]), r"astype\(float\)"),
        (lambda x: np.pad(x, 1, "mean"), "mode='mean'.*primitive"),
        (lambda x: integrate.solve_ivp(lambda t, y: -x * y, (0, 1), X), "from autograd.scipy"),
        (lambda x: integrate.solve_ivp(lambda t, y: -y, (0, 1), x), "from autograd.scipy"),
        (lambda x: integrate.odeint(lambda y, t, k: [-k * y[0]], 1.0, [0, 1], (x[0],)), "from autograd.scipy"),
        (lambda x: integrate.odeint(lambda y, t: -y, x, [0, 1]), "from autograd.scipy"),
        (lambda x: sparse.diags(x), "autograd.scipy.sparse"),
        (lambda x: sparse.linalg.spsolve(sparse.eye(3).tocsc(), x), "autograd.scipy.sparse"),
    ],
)
def test_errors_name_the_cure(f, cure):
    with pytest.raises((TypeError, ValueError)) as caught:
        grad(f)(X)
    assert re.search(cure, "".join(traceback.format_exception(caught.value, limit=0)))


def test_a_long_scattered_sum_keeps_float32s_digits(maybe_jit):
    index, tenths = numpy.zeros(10**6, int), numpy.full(10**6, 0.1, numpy.float32)
    gradient = maybe_jit(grad(lambda x: (x[index] * tenths).sum()))(numpy.float32([1, 2]))
    assert_allclose(gradient, numpy.float32([1e5, 0]), 1e-6, strict=True)
    assert_allclose(numpy.bincount(index, Tensor(tenths)).numpy(), [1e5], 1e-7)
