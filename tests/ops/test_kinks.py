"""Derivatives at kinks, ties and limits, and where elements do not count. The expected values are worked by hand."""

import numpy
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import autograd.numpy as np
import nn
from autograd import grad, jit, scan, value_and_grad, vmap

pytestmark = pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")


def stable_sigmoid(z, is_upper=lambda z: z >= 0):
    e = np.exp(-abs(z))
    return np.where(is_upper(z), 1 / (1 + e), e / (1 + e))


def by_writes(z):
    e, out, upper = np.exp(-abs(z)), np.zeros_like(z), z >= 0
    out[upper], out[~upper] = 1 / (1 + e[upper]), e[~upper] / (1 + e[~upper])
    return out


def by_a_branch(z):
    e = np.exp(-abs(z))
    return 1 / (1 + e) if z >= 0 else e / (1 + e)


def softplus(ramp):
    return lambda z: ramp(z) + np.log1p(np.exp(-abs(z)))


SMOOTH = {  # each with its first two derivatives at 0
    ">=": (stable_sigmoid, 0.25, 0),
    ">": (lambda z: stable_sigmoid(z, lambda z: z > 0), 0.25, 0),
    "not <": (lambda z: stable_sigmoid(z, lambda z: ~(z < 0)), 0.25, 0),
    "0 <=": (lambda z: stable_sigmoid(z, lambda z: 0 <= z), 0.25, 0),  # noqa: SIM300
    "relu": (softplus(nn.relu), 0.5, 0.25),
    "a mask": (softplus(lambda z: (z > 0) * z), 0.5, 0.25),
    "a cast mask": (softplus(lambda z: z * (z >= 0).astype(float)), 0.5, 0.25),
    "a sign": (lambda z: np.where(z >= 0, 1.0, -1.0) * np.expm1(abs(z)), 1, None),
    "maximum": (lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))), 1, 1),
    "minimum": (lambda z: np.where(z < 0, np.sin(z), np.sin(np.maximum(z, 0))), 1, 0),
    "clip": (lambda z: np.where(z <= 0, np.clip(z, -1, 0), z), 1, 0),
    "two Tensors": (lambda z: np.where(z > (y := -z), z, np.minimum(z, y)), 1, 0),
}


@pytest.mark.parametrize(("f", "first", "second"), SMOOTH.values(), ids=list(SMOOTH))
def test_kinks_on_one_value_take_the_same_side(f, first, second, maybe_jit):
    assert_allclose(maybe_jit(grad(f))(0.0), first)
    assert_allclose(maybe_jit(grad(lambda z: vmap(f)(z).sum()))(numpy.zeros(2)), first)
    if second is not None:
        assert_allclose(maybe_jit(grad(grad(f)))(0.0), second, atol=1e-15)


def test_so_do_those_beside_a_write_and_a_branch():
    assert grad(by_a_branch)(0.0) == grad(lambda z: by_writes(z).sum())(numpy.zeros(1)) == 0.25


def test_logistic_regression_leaves_zero_weights_for_its_optimum(maybe_jit):
    rng = numpy.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = x @ [1, -2, 0.5] + rng.normal(size=200) > 0

    def loss(w):
        p = stable_sigmoid(x @ w)
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

    w = minimize(maybe_jit(value_and_grad(loss)), numpy.zeros(3), jac=True, tol=1e-9).x
    assert_allclose(x.T @ (1 / (1 + numpy.exp(-x @ w)) - y), 0, atol=1e-5)


def test_a_kink_alone_or_beside_a_count_keeps_its_slope(maybe_jit):
    penalty = maybe_jit(grad(lambda w: abs(w).sum() + 0.0 * np.sum(w > 0) + 3 * np.maximum(w, 0)[0]))
    assert penalty(numpy.array([0.0, 0.0, -2.0])).tolist() == [1.5, 0, -1]


def test_a_parameters_side_lapses_with_its_values():
    w = nn.Parameter([0.0])
    np.where(w > 0, w, 0)
    w.data = [0.0]
    abs(w).sum().backward()
    assert w.grad == 0


UNSELECTED = [
    (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(nn.relu(x)), [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(-np.minimum(-x, 0)), [-1, 4], [0, 0.25]),
    (lambda x: np.sqrt(np.clip(x, 0, 9)), [-1, 4], [0, 0.25]),
    (lambda p: np.maximum(np.sqrt(np.sum(p * p)), 1e-3), [0, 0], [0, 0]),
    (lambda x: nn.relu(np.sqrt(x) - 1), [0, 4], [0, 0.25]),
    (lambda x: np.clip(np.log(x), -5, 5), [0, 4], [0, 0.25]),
    (lambda x: np.maximum(np.sqrt(x)[:, None] @ np.ones((1, 1)), 1), [0, 4], [0, 0.25]),
    (lambda x: np.sqrt(x).max(), [0, 4], [0, 0.25]),
    (lambda x: np.min(1 / x), [0, 4], [0, -1 / 16]),
]


@pytest.mark.parametrize(("f", "x", "expected"), UNSELECTED)
def test_what_a_maximum_did_not_select_contributes_nothing(f, x, expected, maybe_jit):
    assert_allclose(maybe_jit(grad(lambda x: f(x).sum()))(numpy.array(x, float)), expected)


def test_a_limit_that_nan_to_num_replaces_has_no_slope_and_missing_data_has_none_to_give(maybe_jit):
    def rotation(r):
        t = np.linalg.norm(r)
        return (np.sin(t) * np.nan_to_num(r / t))[0]

    assert numpy.isnan(maybe_jit(grad(rotation))(numpy.zeros(3))[0])
    data = numpy.array([numpy.nan, 6.0])
    assert_allclose(
        maybe_jit(grad(lambda p: np.nan_to_num(data * p[0] / p[1]).sum()))(numpy.array([1.0, 2.0])), [3, -1.5]
    )


def test_what_a_scan_gives_and_nobody_uses_contributes_nothing(maybe_jit):
    data = numpy.array([1.0, numpy.nan, 3.0])

    def step(c, x):
        return np.sqrt(c * x), (c, np.sqrt(c - c * x), (c - x) ** 2)

    def unused(k):  # the last carry and the second y have infinite slopes
        return scan(step, k, numpy.array([1.0, 0.0]))[1][0].sum()

    def partly(k):
        return scan(lambda c, x: (c, np.sqrt(c * x)), k, numpy.array([1.0, 0.0]))[1][0]

    def missing(k):
        return np.nansum(scan(lambda c, x: (c, (c * x - 1) ** 2), k, data)[1])

    assert_allclose([maybe_jit(grad(f))(4.0) for f in (unused, partly, missing)], [1.25, 0.25, 2 * 3 + 2 * 11 * 3])


def test_tiny_and_zero_complex_numbers(maybe_jit):
    assert_allclose(maybe_jit(grad(abs))(numpy.complex128(3e-310 + 4e-310j)), 0.6 + 0.8j)
    assert maybe_jit(grad(np.angle))(numpy.complex128(0)) == 0


@pytest.mark.parametrize(("wrap", "steps"), [(lambda f: f, 20_000), (jit, 10**6)], ids=["eager", "compiled"])
def test_a_weight_that_many_steps_use_keeps_float32s_digits(wrap, steps):
    tenths = numpy.full(steps, 0.1, numpy.float32)
    slope = wrap(grad(lambda w, xs: scan(lambda c, x: (c, w * x), w * 0, xs)[1].sum()))(numpy.float32(1), tenths)
    assert_allclose(slope, numpy.float32(steps / 10), rtol=1e-5, strict=True)


def test_an_infinite_slope_behind_a_pool_reaches_its_winner_alone(maybe_jit):
    slope = maybe_jit(grad(lambda x: np.sqrt(nn.max_pool2d(x, 2)).sum()))(numpy.array([[[[0.0, -1], [-2, -3]]]]))
    assert slope.ravel().tolist() == [numpy.inf, 0, 0, 0]


@pytest.mark.parametrize("dtype", [numpy.float32, numpy.float64])
def test_what_was_not_selected_from_a_large_array_contributes_nothing(dtype):
    x = numpy.tile(numpy.array([-1, 4], dtype), 300)
    slope = grad(lambda x: np.sum(np.sqrt(nn.relu(x)) - np.where(x > 0, np.log(x), 1) * 3))(x)
    numpy.testing.assert_array_equal(slope, numpy.tile(numpy.array([0, -0.5], dtype), 300), strict=True)
