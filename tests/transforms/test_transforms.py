"""grad and its kin, and custom primitives."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from autograd import Tensor, grad, hessian, jacobian, jit, jvp, no_grad, primitive, value_and_grad, vjp


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_own_derivatives():
    x, v = np.random.default_rng(0).normal(size=(2, 5))
    assert_allclose(grad(rosenbrock)(x), optimize.rosen_der(x))
    assert_allclose(hessian(rosenbrock)(x), optimize.rosen_hess(x))
    assert_allclose(jvp(grad(rosenbrock), (x,), (v,))[1], optimize.rosen_hess_prod(x, v))
    assert_allclose(optimize.minimize(value_and_grad(rosenbrock), np.zeros(5), jac=True).x, 1, atol=1e-5)


def test_nested_gradients_are_kept_apart():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(1.0) == 1
    result = grad(lambda x: x * grad(lambda y: x * y)(5.0))(3.0)
    assert type(result) is np.float64 and result == 6


def test_any_order_and_any_nesting():
    def forward(f):
        return lambda x: jvp(f, (x,), (1.0,))[1]

    def backward(f):
        return lambda x: vjp(f, x)[1](1.0)[0]

    transforms = (grad, forward, backward, jacobian)
    for a in transforms:
        for b in transforms:
            for c in transforms:
                assert a(b(c(lambda x: np.sin(2 * x))))(0.3) == pytest.approx(-8 * np.cos(0.6))


def test_a_gradient_inside_a_loss():
    w = Tensor(3.0, requires_grad=True)
    slope = grad(lambda x: w * x * x)(2.0)
    assert w.grad is None
    (slope * slope).backward()
    assert w.grad == 96


def test_when_results_are_tensors():
    w, constant = Tensor(3.0, requires_grad=True), Tensor(3.0)
    assert isinstance(grad(np.sin)(w), Tensor)
    assert isinstance(jvp(np.sin, (1.0,), (w,))[1], Tensor)
    assert isinstance(vjp(np.sin, 1.0)[1](w)[0], Tensor)
    assert type(grad(lambda x: x * constant)(constant)) is np.float64
    with no_grad():
        assert value_and_grad(lambda x: x * w * x)(w) == (27, 18)
        assert type(grad(grad(lambda x: x * w * x))(w)) is np.float64


def test_a_delayed_pullback_uses_the_old_values():
    w = Tensor(3.0, requires_grad=True)
    pullback = vjp(lambda x: w * w * x, 1.0)[1]
    w.data = 100
    (slope,) = pullback(1.0)
    slope.backward()
    assert (slope.item(), w.grad) == (9, 6)


def test_trees_argnums_and_aux():
    Pair = namedtuple("Pair", "a b")

    def f(tree, scale, *, shift):
        value = (tree["w"] * tree["rest"][0].a).sum() * scale + shift
        return value, {"twice": 2 * value, "note": "kept"}

    tree = {"w": np.array([1, 2]), "rest": [Pair(3, 9.0)]}
    (value, aux), (of_tree, of_scale) = value_and_grad(f, (0, -1), has_aux=True)(tree, 2.0, shift=1)
    assert (value, aux, of_scale) == (19, {"twice": 38, "note": "kept"}, 9)
    assert (of_tree["w"].tolist(), of_tree["rest"]) == ([6, 6], [Pair(6, 0)])
    assert grad(f, 1, has_aux=True)(tree, 2.0, shift=1) == (9, aux)
    assert jvp(lambda d: [d["a"] * d["b"]], ({"a": 2.0, "b": 3.0},), ({"b": 1.0, "a": 0.0},)) == ([6], [2])


def test_results_share_no_memory():
    x = np.ones(2)
    a, b = grad(lambda a, b: (a + b).sum(), (0, 1))(x, x)
    value, pullback = vjp(np.exp, np.zeros(2))
    a[0] = value[0] = 5
    assert b.tolist() == pullback(x)[0].tolist() == [1, 1]


@pytest.mark.parametrize("rows", [1, 40])  # by rows, and by columns
def test_jacobian_has_the_outputs_shape_then_the_inputs(rows):
    rng = np.random.default_rng(0)
    a, x = rng.normal(size=(rows, 2)), rng.normal(size=(2, 3))
    (by_x, by_s), (other, _) = jacobian(lambda x, s: (s * a @ x, x[0, 0]), (0, 1))(x, 2.0)
    assert_allclose(by_x, 2 * np.einsum("ik,jl->ijkl", a, np.eye(3)))
    assert_allclose(by_s, a @ x)
    assert_array_equal(other, [[1, 0, 0], [0, 0, 0]])


def test_a_huge_jacobian_is_refused_at_once():
    for transform, f in ((jacobian, np.sin), (hessian, rosenbrock)):
        with pytest.raises(MemoryError, match=r"100,000 by 100,000 takes 74.5 GiB.*jvp"):
            transform(f)(np.ones(100_000))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: grad(np.sin)(np.ones(3)), ValueError, r"scalar.*\(3,\).*jacobian"),
        (lambda: grad(lambda x: (x, x))(1.0), ValueError, "has_aux"),
        (lambda: grad(np.sin, has_aux=True)(1.0), TypeError, "pair"),
        (lambda: grad(lambda x: None)(1.0), TypeError, "returned None"),
        (lambda: grad(np.sin, 1)(1.0), TypeError, "argnums=1"),
        (lambda: grad(np.sin, np.ones(2)), TypeError, r"grad\(f\)\(x\)"),
        (lambda: grad(np.sin)(1j), TypeError, "needs a real result"),
        (lambda: grad(lambda x: x.backward())(1.0), RuntimeError, "inside grad"),
        (lambda: jvp(np.sin, np.ones(2), np.ones(2)), TypeError, r"\(x,\)"),
        (lambda: jvp(np.sin, (np.ones(2),), (np.ones(3),)), ValueError, r"\(3,\).*\(2,\)"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


class TestPrimitive:
    def test_static_keywords_reach_both(self):
        power = primitive(lambda x, n: x**n, lambda g, out, x, n: g * n * x ** (n - 1))
        assert grad(grad(lambda x: power(x, n=3)))(2.0) == 12
        assert power(2.0, n=3) == 8

    def test_inside_another_rule(self, maybe_jit):
        digamma = primitive(special.digamma, lambda g, out, x: g * special.polygamma(1, x))
        gammaln = primitive(special.gammaln, lambda g, out, x: g * digamma(x))
        slope = maybe_jit(grad(gammaln))
        assert [slope(1.0), slope(2.0)] == pytest.approx([-np.euler_gamma, 1 - np.euler_gamma])
        assert grad(grad(gammaln))(1.0) == pytest.approx(np.pi**2 / 6)

    def test_the_engine_undoes_broadcasting(self):
        times = primitive(np.multiply, lambda g, out, x, y: g * y, None)
        assert grad(lambda x: times(x, [1, 2, 3]).sum())(1.0) == 6

    def test_state_that_a_rule_reads_is_guarded(self, backend):
        factor = [2.0]
        scale = primitive(lambda x: x * factor[0], lambda g, out, x: g * factor[0])
        both = jit(value_and_grad(scale), backend)
        assert both(5.0) == (10, 2)
        factor[0] = 3.0
        assert both(5.0) == (15, 3)

    @pytest.mark.parametrize(
        ("rules", "message"),
        [
            ((), "no rule for argument 0"),
            ((lambda g, out, x: None,), "must return an array"),
            ((lambda g, out, x: np.outer(g, x),), r"shape \(2, 2\) for an argument of shape \(2,\)"),
            ((lambda g, out, x: g.sum(),), r"shape \(\) for an argument of shape \(2,\)"),
        ],
    )
    def test_a_bad_rule_is_named(self, rules, message):
        with pytest.raises((TypeError, ValueError), match=f"primitive mine .*{message}"):
            grad(lambda x: primitive(np.sin, *rules, name="mine")(x).sum())(np.ones(2))

    def test_a_tensor_cannot_hide_in_a_keyword_or_a_closure(self):
        w = Tensor(2.0, requires_grad=True)
        with pytest.raises(TypeError, match="by position"):
            primitive(lambda x, k: x * k)(1.0, k=w)
        with pytest.raises(TypeError, match="arguments alone"):
            primitive(lambda x: x * w, lambda g, out, x: g)(w)

    def test_keywords_are_the_callers_objects_but_their_arrays_are_safe(self):
        def rule(g, out, x, k, calls):
            k *= g
            return k

        calls = iter(range(9))
        scale = primitive(lambda x, k, calls: (next(calls), x * k)[1], rule)
        assert jacobian(lambda x: scale(x, k=np.array([2.0, 3]), calls=calls))(np.ones(2)).tolist() == [[2, 0], [0, 3]]
        assert next(calls) == 1

    def test_a_list_is_an_array(self):
        assert primitive(lambda x: x * 2)([1, 2]).tolist() == [2, 4]
