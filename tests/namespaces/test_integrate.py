"""Differential equations, against closed forms."""

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm, expm_frechet

import autograd.numpy as anp
import nn
from autograd import Tensor, TraceError, checkpoint, grad, hessian, jacobian, jit, jvp
from autograd.scipy.integrate import odeint, solve_ivp
from autograd.scipy.optimize import brentq

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
TIMES = np.linspace(0, 2, 9)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA", "odeint"])
def test_a_stiff_linear_system(method):
    A, y0, weights = np.array([[-1000.0, 1], [999, -2]]), np.array([1.0, 2]), np.array([3.0, -1])

    def f(A, y0):
        if method == "odeint":
            return odeint(lambda y, t, A: A @ y, y0, [0, 0.5, 1], (A,))[-1] @ weights
        return solve_ivp(lambda t, y: A @ y, (0, 1), y0, method, rtol=1e-8, atol=1e-10).y[:, -1] @ weights

    by_matrix, by_start = grad(f, (0, 1))(A, y0)
    assert_allclose(by_matrix, expm_frechet(A.T, np.outer(weights, y0))[1], 1e-5)
    assert_allclose(by_start, weights @ expm(A), 1e-5)


def decay(p, method="RK45", times=TIMES):
    def slope(t, y, rate):
        change = anp.zeros(1)
        change[0] = -rate * y[0]
        return change

    return solve_ivp(slope, (0, times[-1]), [p[0]], method, times, args=[p[1]], **TIGHT).y[0]


@pytest.mark.parametrize("times", [TIMES, TIMES[3:], -TIMES], ids=["from the start", "later", "backwards"])
def test_jacobians_and_hessians(times):
    p, e = np.array([2.0, 0.7]), np.exp(-0.7 * times)
    assert_allclose(jacobian(decay)(p, times=times), np.stack([e, -2 * times * e], 1), 1e-6, 1e-9)
    mixed = -times @ e
    found = hessian(lambda p: decay(p, "DOP853", times).sum())(p)
    assert_allclose(found, [[0, mixed], [mixed, 2 * times**2 @ e]], 1e-6, 1e-8)


def test_third_order_of_a_nonlinear_equation():
    def f(k):
        return odeint(lambda t, y: -k * y[0] ** 2, 1, [0, 1], tfirst=True, **TIGHT)[1, 0]  # 1 / (1 + k)

    for expected in (-1 / 4, 2 / 8, -6 / 16):
        f = grad(f)
        assert f(1.0) == pytest.approx(expected, rel=1e-6)


def test_a_state_at_rest_still_has_accurate_slopes():
    def f(a):
        return 1e-12 * solve_ivp(lambda t, y: [a * np.cos(9 * t)], (0, 3), [0], rtol=1e-8).y[0, -1]

    assert_allclose([grad(f)(0.0), jvp(f, (0.0,), (1.0,))[1]], 1e-12 * np.sin(27) / 9, 1e-6)


def test_a_complex_state():
    def f(w):
        return solve_ivp(lambda t, y: 1j * w * y, (0, 2), [1 + 0j], **TIGHT).y[0, -1].imag

    assert_allclose([grad(f)(0.3), grad(grad(f))(0.3)], [2 * np.cos(0.6), -4 * np.sin(0.6)], 1e-6)


def test_segments_with_a_rebound_variable_and_a_tensor_that_is_met_late():
    def f(a, b):
        y = [0.0]
        for dose in (1, 2):
            y = solve_ivp(lambda t, y: [dose * a if t < 0.5 else b * t], (0, 1), y, **TIGHT).y[:, -1]  # noqa: B023
        return y[0]

    assert_allclose(grad(f, (0, 1))(1.0, 2.0), [1.5, 0.75], 1e-6)


def test_backward_with_a_leaf():
    rate = Tensor(np.float32(0.5), True)
    loss = odeint(lambda y, t: -rate * y, [1.0], [0, 2], full_output=True)[0][1, 0]
    rate.data += 1
    loss.backward()
    assert_allclose(rate.grad, np.float32(-2 / np.e), 1e-6, strict=True)


@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_the_calls_do_not_grow_with_the_parameters(method):
    def calls(count):
        log = []

        def f(p):
            return solve_ivp(lambda t, y: log.append(t) or -p.mean() * y, (0, 1), [1.0], method, **TIGHT).y[0, -1]

        assert_allclose(grad(f)(np.ones(count)), -np.exp(-1) / count, 1e-6)
        return len(log)

    assert calls(200) <= 1.2 * calls(1)


def test_a_failed_solve_has_no_gradient():
    k = Tensor(1.0, True)
    solution = solve_ivp(lambda t, y: k * y**2, (0, 2), [1.0])
    with pytest.warns(scipy.integrate.ODEintWarning):
        states = odeint(lambda y, t: -k * y, 1, [0, 50], mxstep=3)
        for y in (solution.y, states):
            with pytest.raises(RuntimeError, match="did not converge"):
                y.sum().backward()


def test_a_function_that_has_changed_is_refused():
    k, settings = Tensor(1.0, True), {"dose": 1}
    y = solve_ivp(lambda t, y: [k * settings["dose"]], (0, 1), [0]).y
    settings["dose"] = 2
    with pytest.raises(RuntimeError, match="ran differently"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1], events=lambda t, y: y[0]), "events"),
        (lambda k: solve_ivp(lambda t, y: -k * y, (0, 1), [1], dense_output=True), "dense_output.*t_eval"),
        (lambda k: solve_ivp(lambda t, y: -y, (0, k), [1]), "by its times"),
        (lambda k: odeint(lambda y, t: -y, 1, k * TIMES), "by its times"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(TypeError, match=message):
        grad(f)(1.0)


def test_jit_refuses():
    for f in (decay, grad(lambda p: decay(p).sum())):
        with pytest.raises(TraceError, match="outside jit"):
            jit(f)(np.ones(2))


def test_with_no_tensor_it_is_scipys():
    def event(t, y):
        return y[0] - 0.5

    event.terminal = True
    ours, theirs = (f(lambda t, y: -y, (0, 1), [1], events=event) for f in (solve_ivp, scipy.integrate.solve_ivp))
    assert repr(ours) == repr(theirs)
    assert_array_equal(ours.y, theirs.y, strict=True)


@pytest.mark.parametrize("start", [1.3, 2.9, 4.4, 6.2, 7.5])
def test_a_pulse_that_the_solver_met_is_not_stepped_over(start):
    def f(dose):
        def slope(t, y):
            return [np.cos(20 * t), dose * (start < t < start + 0.3)]

        return solve_ivp(slope, (0, 10), [0, 0], rtol=1e-7, atol=1e-9).y[1, -1]

    assert grad(f)(1.0) == pytest.approx(0.3, rel=1e-4)


def test_solvers_inside_solvers():
    def shot(k):  # the start from which y' = -k y reaches 1, which is eᵏ
        return brentq(lambda y0: odeint(lambda y, t: -k * y, y0, [0, 1], **TIGHT)[1, 0] - 1, 0, 9)

    def constrained(k):  # y' = z where z + k y = 0
        return solve_ivp(lambda t, y: [brentq(lambda z: z + k * y[0], -9, 9)], (0, 1), [1], rtol=1e-7).y[0, -1]

    assert_allclose([grad(shot)(0.5), grad(grad(shot))(0.5)], np.exp(0.5), 1e-6)
    assert grad(checkpoint(constrained))(0.5) == pytest.approx(-np.exp(-0.5), rel=1e-5)


def test_a_module_as_the_slope():
    layer, y0 = nn.Linear(2, 2, rng=0), np.array([1.0, -1])
    solve_ivp(lambda t, y: layer(y), (0, 1), y0, **TIGHT).y[0, -1].backward()
    A = np.block([[(layer(np.eye(2)) - layer.bias).numpy().T, layer.bias.numpy()[:, None]], [np.zeros(3)]])
    assert_allclose(layer.bias.grad, expm_frechet(A.T, np.outer([1, 0, 0], [*y0, 1]))[1][:2, 2], 1e-6)


def test_a_large_parameter_and_a_complex_one():
    def f(k):
        return solve_ivp(lambda t, y: [1e-12 * abs(k) * np.cos(9 * t)], (0, 3), [1], rtol=1e-8, atol=1e-9).y[0, -1]

    slope = 1e-12 * np.sin(27) / 9
    assert_allclose([grad(f)(1e12), jvp(f, (1e12,), (1.0,))[1]], slope, 1e-6)
    assert_allclose(grad(f)(6e11 + 8e11j), slope * (0.6 + 0.8j), 1e-6)
