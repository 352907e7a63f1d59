"""The convention for complex gradients, through backward and every transform. test_ops.py covers the ops."""

import numpy as np
import pytest

import nn
from autograd import Tensor, explain, grad, hessian, jacobian, jvp, primitive, vjp

Z, V = np.array([1 + 2j, -0.5 + 0.3j]), np.array([0.3 - 1j, 2 + 0.5j])
close = np.testing.assert_allclose


def test_a_gradient_is_the_slope_by_x_plus_i_times_the_slope_by_y():
    z = Tensor(Z.astype(np.complex64), requires_grad=True)
    w = z * 1j
    (3 * w.imag - 5 * w.real).sum().backward()
    close(z.grad, np.full(2, 3 + 5j, np.complex64), strict=True)
    close(w.grad, [-5 + 3j] * 2)
    close(grad(lambda z: abs(z) ** 2)(1 + 2j), 2 + 4j)


def test_jvp_is_the_directional_derivative_and_vjp_its_adjoint():
    close(jvp(np.sin, (Z,), (V,))[1], np.cos(Z) * V)
    close(jvp(np.conj, (Z,), (V,))[1], V.conj())
    close(vjp(np.sin, Z)[1](V)[0], np.cos(Z).conj() * V)
    z = Tensor(Z, requires_grad=True)
    np.sin(z).backward(V)
    close(z.grad, np.cos(Z).conj() * V)


@pytest.mark.parametrize("n", [1, 9])  # by rows, and by columns
def test_jacobian_and_hessian_of_a_complex_result(n):
    k = np.arange(1.0, n + 1)
    close(jacobian(lambda t: np.exp(1j * k * t))(0.3), 1j * k * np.exp(0.3j * k))
    close(hessian(lambda t: np.exp(1j * k * t))(0.3), -k * k * np.exp(0.3j * k))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: grad(np.sum)(Z), "Take its .real"),
        (lambda: Tensor(Z, True).sum().backward(), "Take its .real"),
        (lambda: explain(np.sum, Z), "Take its .real"),
        (lambda: hessian(lambda z: abs(z).sum())(Z), "need real arguments"),
        (lambda: complex(Tensor(1j, True)), "lose its gradient"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(TypeError, match=message):
        attempt()


def test_parts_are_views(maybe_jit):
    def f(x):
        z = np.zeros_like(x, complex, shape=2000)
        real, imag = z.real, z.imag
        z[3] = x[0] * (1 + 2j)
        imag[4] = x[1]
        real[3:5] += imag[3:5]
        z.imag *= 2
        return z[3].real * z[4].imag + real[4] + imag[3]

    x = np.array([0.7, -1.3])
    close(maybe_jit(f)(x), f(x))
    close(maybe_jit(grad(f))(x), [6 * x[1] + 4, 6 * x[0] + 1])


def test_python_complex_is_weak_and_float_arguments_stay_right(maybe_jit):
    f = maybe_jit(lambda t, x: np.exp(-1j * t * x))
    for t in (0.5, 2.0):
        close(f(t, np.float32([1, 2])), np.exp(-1j * t * np.float32([1, 2])), 1e-6, strict=True)


def test_a_part_of_the_argument_is_a_view_of_it(maybe_jit):
    part = maybe_jit(lambda z: z.real)(Z)
    assert np.shares_memory(part, Z) and np.array_equal(part, Z.real)


def test_an_element_that_does_not_count_adds_no_nan():
    with np.errstate(all="ignore"):
        close(grad(lambda z: np.where(z != 0, np.log(z), 0).real.sum())(np.array([0, 2j])), [0, 0.5j])


def test_an_analytic_primitive_needs_only_its_derivative_and_explain_agrees():
    cube = primitive(lambda z: z**3, lambda g, out, z: g * 3 * z**2)
    module = {}
    exec(explain(lambda z: (cube(z) * -1j).real.sum(), V), module)
    close(module["value_and_grad"](Z)[1][0], np.conj(-3j * Z**2))


def test_adam_and_clipping_go_by_the_modulus():
    z = nn.Parameter(np.array([3 + 4j]))
    (abs(z) ** 2).sum().backward()
    close(nn.clip_grad_norm([z], 5), 10)
    nn.Adam([z], lr=0.5).step()
    close(z.numpy(), [2.7 + 3.6j])
