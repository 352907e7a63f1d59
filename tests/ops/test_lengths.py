"""A smooth function of a length has, at 0, the derivatives that it has when it is written with a sum of squares."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from autograd import grad, hessian, jacobian, jit, jvp

SCALES = np.array([0.5, 2.0, 3.0])


def squares(x):
    return (x * x).sum(-1)


def huber_where(r):
    return np.where(r <= 1, 0.5 * r**2, r - 0.5)


def huber(r, inner):
    return 0.5 * inner**2 + (r - inner)


def of(length, f):
    return lambda x: f(length(x))


SMOOTH = {
    "abs**2": (lambda x: abs(x) ** 2, squares),
    "square": (lambda x: np.square(np.fabs(x)), squares),
    "array powers": (lambda x: abs(x) ** np.array([2.0, 4, 2]), lambda x: x ** np.array([2, 4, 2])),
    "a * a": (of(abs, lambda a: a * a), squares),
    "0.5 * a * a": (of(abs, lambda a: 0.5 * a * a), lambda x: squares(x) / 2),
    "a @ a": (of(abs, lambda a: a @ a), squares),
    "x * a * a": (lambda x: of(abs, lambda a: a * x * a)(x), lambda x: x**3),
    "indexed": (lambda x: abs(x)[1:] ** 2, lambda x: x[1:] ** 2),
    "scaled norm": (lambda x: (norm(x) / 2.0) ** 2, lambda x: squares(x) / 4),
    "a scale that varies": (lambda x: (norm(x[1:]) / (2 + x[0])) ** 2, lambda x: squares(x[1:]) / (2 + x[0]) ** 2),
    "many scales": (lambda x: (norm(x) / SCALES) ** 2, lambda x: squares(x) / SCALES**2),
    "rows": (
        lambda x: (norm(x[:, None] * [1, 2], axis=1)[:, None] / SCALES) ** 2,
        lambda x: 5 * squares(x) / SCALES**2,
    ),
    "norm**4": (lambda x: norm(x) ** 4, lambda x: squares(x) ** 2),
    "hypot": (lambda x: np.hypot(x[0], x[1:]) ** 2, lambda x: x[0] ** 2 + x[1:] ** 2),
    "std": (lambda x: x.std(ddof=1) ** 2, lambda x: x.var(ddof=1)),
    "Gaussian": (lambda x: np.exp(-(norm(x) ** 2)), lambda x: np.exp(-squares(x))),
    "complex": (lambda x: abs(x[0] + (1 + 2j) * x[1]) ** 2, lambda x: (x[0] + x[1]) ** 2 + 4 * x[1] ** 2),
    "complex norm": (lambda x: norm(x * (1 + 2j)) ** 4, lambda x: 25 * squares(x) ** 2),
    "Huber by where": (of(abs, huber_where), lambda x: squares(x) / 2),
    "Huber of a norm": (lambda x: np.exp(huber_where(norm(x))), lambda x: np.exp(squares(x) / 2)),
    "Huber by minimum": (of(abs, lambda r: huber(r, np.minimum(r, 1))), lambda x: squares(x) / 2),
    "Huber by clip": (of(abs, lambda r: huber(r, np.clip(r, 0, 1))), lambda x: squares(x) / 2),
    "Huber of a clipped norm": (of(norm, lambda r: huber(r, r.clip(max=1))), lambda x: squares(x) / 2),
    "a floor": (lambda x: x / np.maximum(norm(x), 0.5), lambda x: 2 * x),
}
POINTS = np.zeros(3), np.array([0.3, 0, 0])


def derivatives(f, orders):
    """The value and the gradient, and then the gradients of derivatives along uneven directions."""
    scalar = lambda x: np.sum(f(x))  # noqa: E731
    found = [scalar]
    for n in range(orders):
        found.append(grad(scalar))
        scalar = lambda x, g=found[-1], n=n: g(x) @ np.roll(SCALES, n)[: len(x)]  # noqa: E731
    return lambda x: np.concatenate([np.ravel(g(x)) for g in found])


@pytest.mark.parametrize("name", SMOOTH)
def test_to_fourth_order(name):
    f, reference = (derivatives(f, 4) for f in SMOOTH[name])
    for x in POINTS:
        assert_allclose(f(x), reference(x), atol=1e-9)


@pytest.mark.parametrize("name", SMOOTH)
def test_compiled(name):
    f, reference = (derivatives(f, 2) for f in SMOOTH[name])
    compiled = jit(f, "native" if "Huber by" in name else "numpy")
    for x in POINTS[::-1]:
        assert_allclose(compiled(x), reference(x), atol=1e-12)


@pytest.mark.parametrize(
    ("f", "right"),
    [
        (lambda x: np.cos(abs(x)), -1),
        (lambda x: abs(x) * abs(-x), 2),
        (lambda x: np.maximum(abs(x), 0) ** 2, 2),
        (lambda x: np.clip(abs(x) / 2, 0, 1) ** 2, 0.5),
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), 0.25),
        (of(lambda x: norm(x[None]), lambda r: (1 + r) * np.exp(-r)), -1),
        (lambda x: norm(x[None], 3) ** 2, 2),
        (lambda x: norm(x[None], 1) ** 2, 2),
        (lambda x: norm(x[None], np.inf) ** 2, 2),
        (lambda x: norm(x[None, None], 2) ** 2, 2),
        (lambda x: norm(x[None, None], "nuc") ** 2, 2),
        (of(lambda x: abs(np.stack([x, x])), lambda a: a[0] * a[1]), 2),
        (lambda x: abs(x[None])[[0, 0]].sum() ** 2, 8),
    ],
)
def test_a_second_derivative_is_right_or_nan(f, right):
    second = grad(grad(f))(0.0)
    assert np.isnan(second) or second == pytest.approx(right)


def test_a_curvature_that_is_unknown_stays_so_in_mixed_derivatives():
    third = jacobian(hessian(lambda x: np.cos(abs(x[0])) * x[1]))(np.zeros(2))
    assert np.isnan([third[0, 0, 1], third[0, 1, 0], third[1, 0, 0]]).all()


def test_true_kinks():
    zeros = np.zeros(2)
    assert_array_equal(hessian(lambda x: (abs(x) + abs(x) ** 2).sum())(zeros), 2 * np.eye(2))
    assert np.isnan(np.diag(hessian(norm)(zeros))).all()
    for f in (norm, lambda x: norm(x, 3), lambda x: np.exp(abs(x)).sum(), lambda x: np.hypot(*x), np.std):
        assert jvp(f, (zeros,), (np.array([1.0, 3]),))[1] == 0


def test_a_distance_that_stays_at_zero_needs_no_curvature():
    def matern(scale, pairs):
        r = norm((pairs[:, None] - pairs) / scale, axis=-1)
        return ((1 + r) * np.exp(-r)).sum()

    r = 5 / 2
    assert hessian(matern)(2.0, np.array([[0, 0], [3.0, 4]])) == pytest.approx(r**2 * (r - 3) * np.exp(-r) / 2)


STEPS = [
    *(np.add, np.subtract, np.multiply, np.multiply, lambda u, v: u / (2 + v * v), lambda u, v: u[::-1] * v[0]),
    *(lambda u, v: u**2, lambda u, v: u**3, lambda u, v: np.cos(u), lambda u, v: u + v.sum(), lambda u, v: u - 0.7),
    *(lambda u, v: np.minimum(u, 0.37), lambda u, v: np.where([True, False], u, v), lambda u, v: u[[0, 0]]),
]


def test_random_functions_of_a_length_are_right_or_nan_wherever_they_are_smooth():
    """With |x| replaced by x or by -x, a function has no kink. It is smooth where all such choices agree."""
    rng, answered = np.random.default_rng(0), 0
    for _ in range(100):
        plan = [(rng.choice(STEPS), *rng.integers(max(k - 1, 0), k + 2, 2)) for k in range(rng.integers(1, 6))]

        def f(x, length, plan=plan):
            values = [x, length(x)]
            for step, i, j in plan:
                values.append(step(values[i], values[j]))
            return values[-1] * SCALES[:2]

        signs = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
        sides = [derivatives(lambda x, s=s: f(x, lambda x: x * s), 3)(np.zeros(2)) for s in signs]
        if np.allclose(sides, sides[0]):
            found = derivatives(lambda x: f(x, abs), 3)(np.zeros(2))
            assert (np.isnan(found) | np.isclose(found, sides[0])).all()
            answered += np.isfinite(found).all()
    assert answered > 20
