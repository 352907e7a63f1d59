"""Points that random samples never land on: kinks, ties, zeros, masked NaN, 0-d and empty arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, grad, hessian, jvp, value_and_grad

inf, nan = np.inf, np.nan

EXACT = {
    "max shares among ties": (np.max, [7, 2, 7, 7], [1 / 3, 0, 1 / 3, 1 / 3]),
    "min shares among ties": (np.min, [1, 1], [0.5, 0.5]),
    "maximum of a value with itself": (lambda x: np.maximum(x, x), [2], [1]),
    "maximum at a tie": (lambda x: np.maximum(x, 2), [2, 3, 1], [0.5, 1, 0]),
    "fmin at a tie and beside NaN": (lambda x: np.fmin(x, [2, nan]), [2, 5], [0.5, 1]),
    "clip at its bounds": (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
    "abs at 0": (abs, [0], [0]),
    "relu at 0": (nn.relu, [0], [0]),
    "x**0 at 0": (lambda x: x**0, [0], [0]),
    "x**1 at 0": (lambda x: x**1, [0], [1]),
    "x**2 at 0": (lambda x: x**2, [0], [0]),
    "array powers at 0": (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0]),
    "0**y": (lambda y: 0.0**y, [2], [0]),
    "squared norm at 0": (lambda x: np.linalg.norm(x) ** 2, [0, 0, 0], [0, 0, 0]),
    "3-norm at 0": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "hypot at 0": (lambda x: np.hypot(x, 0), [0], [0]),
    "std of equal values": (np.std, [2, 2], [0, 0]),
    "product with a 0": (np.prod, [4, 0, 5], [0, 20, 0]),
    "product with two 0s": (np.prod, [0, 3, 0], [0, 0, 0]),
    "running product with a 0": (np.cumprod, [2, 0, 3], [1, 8, 0]),
    "sort keeps ties in order": (lambda x: np.sort(x) * [1, 2, 3], [5, 5, 1], [2, 3, 1]),
    "sinc at 0": (np.sinc, [0], [0]),
    "remainder at a multiple": (lambda x: x % 2, [4], [1]),
    "steps": (lambda x: np.floor(x) + np.sign(x) + x, [0, 1], [1, 1]),
    "nan_to_num": (np.nan_to_num, [nan, 1], [0, 1]),
    "logaddexp with -inf": (lambda x: np.logaddexp(x, [-inf, 0]), [0, -inf], [1, 0]),
    "logaddexp of two -inf": (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-inf, -inf, 0], [0, 0, 1]),
    "logaddexp of large equals": (lambda x: np.logaddexp(x, 1e18), [1e18], [0.5]),
    "singular determinant": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "repeated eigenvalues": (lambda a: np.linalg.eigh(a)[0] ** 2, [[2, 0], [0, 2]], [[4, 0], [0, 4]]),
    "repeated singular values": (lambda a: np.linalg.norm(a, "nuc"), [[2, 0], [0, 2]], [[1, 0], [0, 1]]),
    "sigmoid saturates": (nn.sigmoid, [-1000, 0, 1000], [0, 0.25, 0]),
    "gelu saturates": (nn.gelu, [-1e200, 0, 1e200], [0, 0.5, 1]),
    "masked row": (nn.logsumexp, [-inf, -inf], [0, 0]),
    "masked entry": (nn.logsumexp, [1000, -inf], [1, 0]),
}


@pytest.mark.parametrize(("f", "x", "expected"), EXACT.values(), ids=list(EXACT))
def test_exact_gradient(f, x, expected, maybe_jit):
    assert_allclose(maybe_jit(grad(lambda x: f(x).sum()))(np.array(x, float)), expected, atol=1e-14)


def test_second_derivatives_at_zeros():
    assert_array_equal(hessian(np.prod)(np.array([4.0, 0, 0])), [[0, 0, 0], [0, 0, 4], [0, 4, 0]])
    assert_array_equal(hessian(lambda x: np.cumprod(x).sum())(np.zeros(2)), [[0, 1], [1, 0]])
    assert [grad(grad(lambda x, n=n: x**n))(0.0) for n in range(4)] == [0, 0, 2, 0]
    assert grad(grad(np.sinc))(0.0) == pytest.approx(-(np.pi**2) / 3)
    assert grad(lambda y: grad(lambda x: x**y)(2.0))(0.0) == 0.5
    assert grad(grad(lambda x: np.logaddexp(x, 0)))(0.0) == 0.25


def test_a_second_derivative_that_cannot_be_had_is_not_made_up():
    with pytest.raises(np.linalg.LinAlgError, match="second derivative of det"):
        hessian(np.linalg.det)(np.arange(1, 10).reshape(3, 3) / 10)


def _row_by_row(x):
    roots = np.sqrt(x)
    return np.where(x[0] > 0, roots[0], 2 * x[0]) + roots[1]


UNSELECTED = {  # each is 2x at -9 and sqrt(x) at 4
    "elementwise": lambda x: np.where(x > 0, np.sqrt(x), 2 * x),
    "the other way round": lambda x: np.where(x <= 0, 2 * x, np.exp(np.log(x) / 2)),
    "shapes": lambda x: np.where(x > 0, np.sqrt(x)[::-1].reshape(2, 1).T[0, [1, 0]], 2 * x),
    "sums and joins": lambda x: np.where(x > 0, np.stack([np.sqrt(x)] * 2).mean(0), 2 * x),
    "broadcasting": lambda x: np.where(np.eye(2) * x > 0, np.sqrt(x), np.eye(2) * 2 * x),
    "nested": lambda x: np.where(x > 0, np.where(x < 99, np.sqrt(x), np.log(-x)), 2 * x),
    "used twice": lambda x: (lambda r: np.where(x > 0, r * r / r, 2 * x))(np.sqrt(x)),
    "row by row": _row_by_row,
}


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
class TestAnUnselectedElementContributesNothing:
    @pytest.mark.parametrize("f", UNSELECTED.values(), ids=list(UNSELECTED))
    def test_to_third_order(self, f):
        x = np.array([-9.0, 4.0])
        for expected in ([2, 1 / 4], [0, -1 / 32], [0, 3 / 256]):
            f = grad(lambda x, f=f: f(x).sum())
            assert_allclose(f(x), expected, atol=1e-15)

    @pytest.mark.parametrize("f", UNSELECTED.values(), ids=list(UNSELECTED))
    def test_compiled(self, f, backend):
        from autograd import jit

        assert_allclose(jit(grad(lambda x: f(x).sum()), backend)(np.array([-9.0, 4.0])), [2, 0.25])

    def test_an_infinite_slope(self):
        f = lambda x: np.where(x > 0, np.log(x), 3 * x)  # noqa: E731
        assert_array_equal(grad(lambda x: f(x).sum())(np.array([0.0, 2])), [3, 0.5])
        assert_array_equal(jvp(f, (np.array([0.0, 2]),), (np.ones(2),))[1], [3, 0.5])

    def test_but_zero_times_infinity_is_not_hidden_elsewhere(self):
        assert np.isnan(grad(lambda x: np.sqrt(x) ** 2)(0.0))


@pytest.mark.parametrize(
    "f",
    [
        *(np.exp, np.prod, np.cumsum, np.cumprod, np.sort, np.flip, np.linalg.norm, nn.softmax),
        lambda x: x.T @ x,
        lambda x: x @ x.T,
        lambda x: x.max(1) + x.prod(1) + x.sum(1),
        lambda x: np.concatenate([x, np.ones((1, 3))]),
        lambda x: np.tile(np.roll(x, 1, 0), 2).repeat(2, 0),
        lambda x: np.einsum("ij,ik->jk", x, x),
        lambda x: x[[]] * np.ones(3),
        lambda x: np.where(x > 0, x, 0),
    ],
)
def test_empty_arrays(f, maybe_jit):
    x = np.zeros((0, 3))
    value, gradient = maybe_jit(value_and_grad(lambda x: f(x).sum()))(x)
    assert value == f(x).sum()
    assert gradient.shape == (0, 3)


@pytest.mark.parametrize(
    "f",
    [
        *(np.sum, np.mean, np.prod, np.max, np.cumsum, np.cumprod, np.transpose, np.squeeze, np.flip),
        *(np.ravel, np.atleast_2d, np.linalg.norm),
        lambda x: x[()] + x[...] - x[None],
        lambda x: np.stack([x]),
        lambda x: np.dot(x, 1),
        lambda x: np.einsum("->", x),
        lambda x: np.repeat(np.tile(x, 1), 1),
    ],
)
def test_zero_dimensional_arrays(f, maybe_jit):
    assert maybe_jit(value_and_grad(lambda x: f(x).sum()))(np.array(3.0)) == (3, 1)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3), (9, 7, 300)])
@pytest.mark.parametrize("axes", [1, 2])
def test_many_repeated_and_negative_indices_add_up(shape, axes):
    rng = np.random.default_rng(0)
    index = (rng.integers(-9, 9, (30, 1), np.int8), rng.integers(7, size=20, dtype=np.uint8))[:axes]
    weights, expected = rng.normal(size=np.zeros(shape)[index].shape), np.zeros(shape)
    np.add.at(expected, index, weights)
    assert_allclose(grad(lambda x: np.sum(x[index] * weights))(np.ones(shape)), expected, atol=1e-12)


@pytest.mark.parametrize(
    "index", [[0, -1, 0], ([3, 3], slice(1, None)), (..., [[1], [1]], 0), ([2, 2, -48], [0, 0, 0])]
)
def test_adding_at_a_few_of_many_elements(index):
    def f(b):
        a = np.ones((50, 9, 2), like=b)
        np.add.at(a, index, b)
        return np.sum(a**2)

    value, slope = value_and_grad(f)(np.array(0.5))
    assert (value, slope) == (f(np.array(0.5)), f(np.array(1.0)) - f(np.array(0.0)))  # exact for a quadratic


@pytest.mark.parametrize("spoil", [lambda x: x, np.round, lambda x: np.where(x > 2, nan, x)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_large_sort_is_stable(spoil, axis):
    x = spoil(np.random.default_rng(0).normal(size=(40, 50)))
    assert_array_equal(np.argsort(Tensor(x), axis).numpy(), np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize("y", [[1, inf, 2], [inf, 1, 2], [1, nan, 2], [True, True, False], [3.0], np.float32([1, 2])])
def test_trapezoid_and_quantiles_at_their_edges(y):
    assert_array_equal(np.trapezoid(Tensor(y), dx=0.5).numpy(), np.trapezoid(y, dx=0.5), strict=True)
    assert_array_equal(np.median(Tensor(y)).numpy(), np.median(y), strict=True)


@pytest.mark.parametrize("x", [np.arange(5.0), np.uint8([9, 7, 6, 2, 0])])
def test_gradient_takes_coordinates_as_numpy_does(x):
    y = np.array([0, 1, nan, 3, 4])
    assert_allclose(np.gradient(Tensor(y), x).numpy(), np.gradient(y, x))


@pytest.mark.parametrize("y", [[1.0, np.inf, 2.0], [1.0, 2.0]])
@pytest.mark.parametrize("x", [[0.0, 0.0, 1.0], [0.0, 2.0, 1.0], [0.0, 1.0, 3.0]])
def test_trapezoid_over_any_steps(y, x):
    with np.errstate(invalid="ignore"):
        for points in (np.array(x), Tensor(x)):
            assert_array_equal(np.trapezoid(Tensor(y), points).numpy(), np.trapezoid(y, x), strict=True)
