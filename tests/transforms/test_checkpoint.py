"""checkpoint gives what the function gives, and a primitive may have several results."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd.numpy as anp
import nn
from autograd import (
    Tensor,
    checkpoint,
    cond,
    detect_nan,
    draw,
    grad,
    gradcheck,
    hessian,
    jacobian,
    jit,
    jvp,
    primitive,
    scan,
    value_and_grad,
    vmap,
)

X = np.array([0.3, -0.8, 1.1])


def test_three_orders_by_arguments_and_captured_tensors(maybe_jit):
    def f(a):
        b = 2 * a
        return checkpoint(lambda x: checkpoint(lambda y: y * b)(x) * np.exp(a))(a)  # 2 a² eᵃ

    for polynomial in ([2, 4, 0], [2, 8, 4], [2, 12, 12]):
        f = grad(f)
        assert maybe_jit(f)(np.float64(0.7)) == pytest.approx(np.polyval(polynomial, 0.7) * np.exp(0.7))


def test_trees_and_dtypes():
    def f(pair, *, scale):
        return {"sum": (pair[0] * scale).sum(), "turned": 1j * pair[1], "small": pair[1], "top": pair[0].argmax()}

    a, b = Tensor(X, True), Tensor(X.astype(np.float32), True)
    found = checkpoint(f)([a, b], scale=3)
    assert [x.dtype for x in found.values()] == [np.float64, np.complex64, np.float32, np.intp]
    (found["sum"] + (found["turned"].imag * found["small"]).sum()).backward()
    assert_allclose(a.grad, 3)
    assert_allclose(b.grad, 2 * X.astype(np.float32), strict=True)


def test_jacobians_and_batches():
    f, x = checkpoint(np.sin), np.arange(7.0)
    assert_allclose(jacobian(f)(x), np.diag(np.cos(x)))
    assert_allclose(hessian(lambda x: f(x).sum())(x), np.diag(-np.sin(x)))
    assert_allclose(jvp(f, (x,), (x,))[1], x * np.cos(x))
    assert_allclose(vmap(grad(f))(x), np.cos(x))


def test_a_loop_may_rebind_and_overwrite_what_was_captured():
    def f(x):
        buffer, constant, total = anp.zeros(3), np.zeros(3), 0
        tail = buffer[1:]
        for k in range(1, 4):
            buffer[:], constant[:] = x * k, k
            total += checkpoint(lambda c: k * (tail**2).sum() + c @ buffer)(constant)  # noqa: B023
        return total

    assert_allclose(grad(f)(X), 72 * X * [0, 1, 1] + 14)


def test_the_function_may_write_to_its_argument():
    def step(u):
        u[1:] *= u[:-1]
        return u

    def f(x):
        return checkpoint(step)(x).sum() + x.sum()

    assert_allclose(grad(f)(X), 2 * np.array([1 + X[1], X[0] + X[2], X[1]]))


def test_rows_of_a_table_that_is_being_filled():
    def f(x):
        table = anp.zeros((4, 3))
        table[0] = x
        for k in range(3):
            table[k + 1] = checkpoint(lambda row: row * table[0])(table[k])
        return table.sum()

    assert_allclose(grad(f)(X), 1 + 2 * X + 3 * X**2 + 4 * X**3)


def test_what_is_not_used_contributes_nothing():
    def f(x):
        return checkpoint(lambda y: (np.sqrt(y), 1 / y))(np.sqrt(x))[0][1]

    with np.errstate(divide="ignore"):
        assert_allclose(grad(f)(np.array([0.0, 1.0])), [0, 0.25])


def test_a_module_draws_the_same_masks_and_updates_once():
    x = np.random.default_rng(0).normal(size=(8, 3))
    models = [nn.Sequential(nn.Linear(3, 4, rng=0), nn.BatchNorm(4), nn.Dropout(0.5, rng=1)) for _ in range(2)]
    for model in (models[0], checkpoint(models[1])):
        ((model(x) ** 3).sum() + (model(2 * x) ** 2).sum()).backward()
    for plain, kept in zip(*(model.parameters() for model in models), strict=True):
        assert_allclose(kept.grad, plain.grad, atol=1e-12)
    for name, values in models[0].state_dict().items():
        assert_array_equal(models[1].state_dict()[name], values)
    assert_array_equal(models[1](x).numpy(), models[0](x).numpy())


def test_a_later_update_does_not_alter_the_gradient():
    w = Tensor(X, True)
    loss = checkpoint(lambda: (w**2).sum())()
    w.data += 1
    loss.backward()
    assert_allclose(w.grad, 2 * X)


def test_a_second_run_that_differs_raises():
    with pytest.raises(RuntimeError, match="ran differently"):
        grad(checkpoint(lambda x: x @ np.random.normal(size=3)))(X)
    weights = [Tensor(X, True), Tensor(X, True)]
    loss = checkpoint(lambda: weights[0].sum())()
    weights.reverse()
    with pytest.raises(RuntimeError, match="ran differently"):
        loss.backward()


@pytest.mark.parametrize("in_place", [False, True])
def test_only_the_inputs_are_kept(in_place):
    def block(u):
        for _ in range(20):
            u = np.sin(u, out=u if in_place else None)
        return u

    def f(u):
        for _ in range(20):
            u = checkpoint(block)(u)
        return u.sum()

    tracemalloc.start()
    grad(f)(u := np.ones(20_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * u.nbytes  # of 400 states


def test_the_tools_see_through_it():
    f = checkpoint(lambda x: (np.sin(x), x.sum()))
    assert gradcheck(lambda x: f(x)[0] * f(x)[1], X, order=2)
    with detect_nan():
        assert_allclose(grad(lambda x: f(x)[0].sum())(X), np.cos(X))
    assert draw(f(Tensor(X, True))[1]).source


polar = primitive(
    lambda x, y: (np.hypot(x, y), np.signbit(x), np.arctan2(y, x)),
    lambda g, out, x, y: g[0] * x / out[0] - g[2] * y / out[0] ** 2,
    lambda g, out, x, y: g[0] * y / out[0] + g[2] * x / out[0] ** 2,
)


def test_a_primitive_with_a_tuple(maybe_jit):
    def f(x):
        radius, _, angle = polar(x, x[0] + 1)
        return (radius**2 * np.cos(angle) * np.sin(angle)).sum()  # Σ x (x₀ + 1)

    slope, curvature = maybe_jit(grad(f)), maybe_jit(hessian(f))
    for x in (X, 2 * X):
        assert_allclose(slope(x), x[0] + 1 + np.array([x.sum(), 0, 0]))
        assert_allclose(curvature(x), [[2, 1, 1], [1, 0, 0], [1, 0, 0]], atol=1e-12)
    assert_array_equal(polar(Tensor(X, True), 1.0)[1].numpy(), X < 0, strict=True)
    assert_array_equal(polar(X, 1.0)[0], np.hypot(X, 1), strict=True)


def test_a_primitive_with_a_tuple_in_a_batch_and_under_the_tools():
    def f(x):
        return vmap(lambda row: polar(row, 1.0)[0])(x).sum()

    assert_allclose(grad(f)(X), X / np.hypot(X, 1))
    assert gradcheck(lambda x: polar(x, 2.0)[2], X, order=2)
    with detect_nan():
        assert_allclose(grad(lambda x: polar(x, 1.0)[0].sum())(X), X / np.hypot(X, 1))


def _double(u):
    u *= 2
    return u


@pytest.mark.parametrize("step", [_double, lambda u: u[::-1], lambda u: u, lambda u: _double(u)[:]])
def test_a_result_keeps_its_other_names(step):
    def f(x, wrap=lambda f: f):
        u = x * 1
        probe = u[:1]
        for _ in range(3):
            u = wrap(step)(u)
            u += 1
        a, b = wrap(lambda u: (v := u * 3, v))(u)
        a *= 2
        return probe.sum() + b[0]

    x = np.array([1.0, 2.0])
    value, slope = value_and_grad(f)(x, checkpoint)
    assert value == f(x) and slope.tolist() == [f(x + e) - f(x) for e in np.eye(2)]


def test_a_tie_keeps_its_side():
    def sigmoid(z):
        e = checkpoint(lambda z: np.exp(-abs(z)))(z)
        return np.where(z >= 0, 1 / (1 + e), e / (1 + e))

    assert grad(sigmoid)(0.0) == 0.25


@pytest.mark.parametrize(
    "curvature",
    [
        hessian(lambda x: checkpoint(np.linalg.norm)(x) ** 2),
        jit(hessian(lambda x: (scan(lambda c, _: (c / 2, np.linalg.norm(c)), x, length=3)[1] ** 2).sum())),
        jit(hessian(lambda x: (cond(x[0] < 1, lambda: abs(x), lambda: x) ** 2).sum())),
    ],
)
def test_a_length_that_is_squared_beyond_a_boundary_has_no_silent_zero(curvature):
    assert np.isnan(curvature(np.zeros(2))[0, 0])
