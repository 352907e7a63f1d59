"""HIPS autograd's names. `make test-lifelines` also runs these on an installation that lies over HIPS's files."""

import importlib
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import autograd.scipy.stats.norm as norm
import numpy
import pytest
import scipy.stats
from autograd.misc import flatten, optimizers
from autograd.misc.flatten import flatten_func
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.numpy.numpy_vjps import unbroadcast_f
from autograd.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import autograd
import autograd.numpy as np
from autograd import differential_operators, elementwise_grad, grad, hessian, jacobian, make_jvp, make_vjp
from autograd.extend import defjvp, defvjp, primitive, vspace

X, V = numpy.array([0.5, -1.0, 2.0]), numpy.array([1.0, 2.0, -3.0])


def cubes(a, x, shift=0.0):
    return a * (x + shift) ** 3


def total(*args, **kwargs):
    return cubes(*args, **kwargs).sum()


def test_the_operators():
    slope, curve = 6 * (X + 1) ** 2, 12 * (X + 1)

    def at(operator, f, *more):
        return operator(f, argnum=1)(2.0, X, *more, shift=1.0)

    for operator in (grad, differential_operators.grad, jacobian):
        assert_allclose(at(operator, total), slope)
    assert_allclose(at(autograd.value_and_grad, total)[1], slope)
    assert_allclose(at(hessian, total), numpy.diag(curve))
    assert_allclose(at(elementwise_grad, cubes), slope)
    assert_allclose(elementwise_grad(elementwise_grad(np.sin))(X), -numpy.sin(X))
    pullback, value = at(make_vjp, cubes)
    assert_allclose([pullback(V), value], [slope * V, 2 * (X + 1) ** 3])
    assert_allclose(at(make_jvp, cubes)(V), [value, slope * V])
    assert_allclose(at(differential_operators.make_jvp_reversemode, cubes)(V), slope * V)
    assert_allclose(at(autograd.vector_jacobian_product, cubes, V), slope * V)
    assert_allclose(at(autograd.hessian_vector_product, total, V), curve * V)
    product, gradient = at(autograd.make_hvp, total)
    assert_allclose([product(V), gradient], [curve * V, slope])
    assert autograd.grad_and_aux(lambda x: (x * x, "aux"))(3.0) == (6, "aux")


@pytest.mark.parametrize("operator", [grad, elementwise_grad])
@pytest.mark.parametrize("argnum", [(1, 0), [-1, 0]])
def test_several_arguments(operator, argnum):
    assert tuple(operator(lambda a, b: a * b * b, argnum=argnum)(2.0, 3.0)) == (12, 9)


@pytest.mark.parametrize(
    "call",
    [
        lambda f, z: grad(f, argnum=0)(z),
        lambda f, z: autograd.value_and_grad(f, argnum=[0])(z),
        lambda f, z: differential_operators.grad(f)(z),
        lambda f, z: elementwise_grad(f)(z),
        lambda f, z: make_vjp(lambda tree: f(tree["z"]))({"z": z}),
        lambda f, z: make_vjp(lambda x: x * z)(1.0)[0](z),
        lambda f, z: autograd.hessian_vector_product(f)(z, z),
    ],
)
def test_its_spellings_refuse_complex_arguments(call):
    with pytest.raises(TypeError, match="conjugate"):
        call(abs, 3 + 4j)


@primitive
def scaled(x, how, a, power=1):
    return a * numpy.asarray(x) ** power if how == "times" else None


defvjp(
    scaled,
    lambda ans, x, how, a, power=1: unbroadcast_f(x, lambda g: g * a * power * x ** (power - 1)),
    lambda ans, x, how, a, power=1: unbroadcast_f(a, lambda g: g * ans / a),
    argnums=(0, 2),
)
defjvp(scaled, "same")


def test_a_primitive_to_any_order_and_in_either_mode():
    def f(a, x):
        return scaled(x, "times", a, power=3)

    assert_allclose(grad(lambda a: f(a, X).sum())(2.0), (X**3).sum())
    assert_allclose(hessian(lambda x: f(2.0, x).sum())(X), numpy.diag(12 * X))
    assert_allclose(make_jvp(f, 1)(2.0, X)(V)[1], 6 * X**2 * V)
    check_grads(f, (0, 1), modes=["rev"])(2.0, X)
    assert pickle.loads(pickle.dumps(scaled)) is scaled


def test_a_primitive_compiles(maybe_jit):
    sine = primitive(np.sin)
    defvjp(sine, lambda ans, x: lambda g: 2 * g * np.cos(x))
    f = maybe_jit(grad(lambda x: sine(x).sum()))
    assert_allclose([f(X), f(V)], 2 * numpy.cos([X, V]))


def test_a_rule_keeps_its_meaning_on_complex_values():
    square, conjugate = primitive(numpy.square), primitive(numpy.conj)
    defvjp(square, lambda ans, z: lambda g: g * 2 * z)
    defvjp(conjugate, lambda ans, z: np.conj)
    # Re((1 + 2i) conj((x + i)²)) = x² - 1 + 4x
    assert_allclose(grad(lambda x: ((1 + 2j) * conjugate(square(x + 1j))).real)(3.0), 10)


def test_rules_for_containers_and_for_none():
    product = primitive(lambda tree, k: tree["a"] * tree["b"][0] * k)
    defvjp(product, lambda ans, tree, k: lambda g: {"b": [g * k * tree["a"]], "a": g * k * tree["b"][0]}, None)
    assert grad(product, (0, 1))({"a": 2.0, "b": [3.0]}, 5.0) == ({"a": 15, "b": [10]}, 0)


def test_a_later_edit_does_not_reach_a_rule():
    a, x = V.copy(), autograd.Tensor(X, True)
    y = scaled(x, "times", a).sum()
    a[:] = 0
    y.backward()
    assert_array_equal(x.grad, V)


def test_a_missing_or_wrong_rule_is_an_error():
    with pytest.raises(TypeError, match="defvjp"):
        grad(lambda p: scaled(2.0, "times", 1.0, power=p))(2.0)
    wrong = primitive(numpy.sin)
    defvjp(wrong, lambda ans, x: lambda g: g * ans)
    with pytest.raises(AssertionError):
        check_grads(wrong)(X)


def test_flatten_goes_by_sorted_key():
    tree = {"b": [X, (4.0,)], "a": numpy.eye(2)}
    vector, unflatten = flatten(tree)
    assert_array_equal(vector, [1, 0, 0, 1, *X, 4])
    numpy.testing.assert_equal(unflatten(vector), tree)
    assert_array_equal(grad(lambda v: unflatten(v)["b"][0] @ V)(vector), [0, 0, 0, 0, *V, 0])
    assert_array_equal(grad(lambda tree: flatten(tree)[0] @ vector)(tree)["b"][0], X)
    assert_array_equal(flatten_func(lambda tree, k: [k * tree["a"]], tree)[0](vector, 2), [2, 0, 0, 2])
    numpy.testing.assert_equal(vspace(tree).zeros(), unflatten(0 * vector))
    assert flatten([])[1](numpy.zeros(0)) == []


@pytest.mark.parametrize(
    ("name", "moved"),
    [("sgd", 0.1 * 2 * (0.1 + 0.19)), ("rmsprop", 0.1 * 2 * (1.3**-0.5 + 1.57**-0.5)), ("adam", 2 * 0.001)],
)
def test_two_steps_on_a_slope_of_2(name, moved):
    seen = []
    end = getattr(optimizers, name)(grad(lambda p, i: 2 * p["x"]), {"x": 0.0}, lambda *a: seen.append(a), num_iters=2)
    assert_allclose(end["x"], -moved, rtol=1e-7)
    assert seen[0] == ({"x": 0}, 0, {"x": 2}) and len(seen) == 2


def test_boxes_and_distributions():
    from autograd.builtins import DictBox, tuple
    from autograd.scipy.stats.t import logpdf

    def f(tree):
        assert isinstance(tree["x"], ArrayBox) and not isinstance(tree, DictBox)
        return sum(tuple([norm.logpdf(tree["x"]), 1]))

    assert grad(f)({"x": 2.0}) == {"x": -2}
    assert logpdf(1.0, 3) == scipy.stats.t.logpdf(1.0, 3)


INTERNALS = ["core", "tracer", "util", "wrap_util", "misc.tracers", "misc.fixed_points", "numpy.numpy_wrapper"]
INTERNALS += ["numpy.numpy_jvps", "numpy.numpy_vspaces"]
PUBLIC = ["builtins", "differential_operators", "test_util", "misc.__init__", "misc.flatten", "misc.optimizers"]
PUBLIC += ["numpy.numpy_boxes", "numpy.numpy_vjps", "numpy.fft", "numpy.linalg", "numpy.random", "scipy.signal"]
PUBLIC += ["scipy.integrate", "scipy.stats.norm", "scipy.stats.multivariate_normal", "scipy.stats.poisson"]


@pytest.mark.parametrize("name", INTERNALS)
def test_its_internals_are_refused(name):
    with pytest.raises(ModuleNotFoundError, match="separate environment"):
        importlib.import_module(f"autograd.{name}")


def test_no_leftover_file_runs(tmp_path):
    home = Path(autograd.__file__).parent
    for name in INTERNALS + PUBLIC:
        path = tmp_path.joinpath("autograd", *name.split(".")).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("raise SystemExit(__file__)")
    shutil.copytree(home, tmp_path / "autograd", dirs_exist_ok=True, copy_function=shutil.copyfile)
    lines = [f"import autograd.{name.removesuffix('.__init__')}" for name in PUBLIC]
    lines += [f"with suppress(ModuleNotFoundError): import autograd.{name}" for name in INTERNALS]
    code = "\n".join(["from contextlib import suppress", *lines, "assert callable(autograd.misc.flatten)"])
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_they_load_on_use():
    loaded = subprocess.check_output([sys.executable, "-c", "import sys, autograd; print(*sys.modules)"], text=True)
    assert "autograd.hips." not in loaded and "autograd.array_api" not in loaded
