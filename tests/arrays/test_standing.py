"""A Tensor that stands in for a value answers as that value would, or raises. The oracle is the plain call."""

import collections.abc
import copy
import math
import numbers
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import matplotlib.pyplot as plt
import numpy
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd.numpy as np
from autograd import Tensor, TraceError, grad, jit, value_and_grad

X = numpy.array([1.0, 2.0, 4.0])


def difference(f, x, h=1e-6):
    steps = h * numpy.eye(numpy.size(x)).reshape(-1, *numpy.shape(x))
    return numpy.reshape([(f(x + step) - f(x - step)) / (2 * h) for step in steps], numpy.shape(x))


def assert_as_plain(f, x, wrap=lambda f: f):
    value, gradient = wrap(value_and_grad(f))(x)
    assert_allclose(value, f(copy.copy(x)))
    assert_allclose(gradient, difference(f, x), rtol=1e-6, atol=1e-8)


CLASSES = [int, float, complex, list, tuple, numpy.ndarray, np.ndarray, numpy.generic, numpy.floating, numpy.float64]
CLASSES += [numbers.Number, numbers.Real, numbers.Integral]
CLASSES += [getattr(collections.abc, name) for name in ("Hashable", "Iterable", "Sized", "Sequence", "Container")]
NAMES = [name for name in {*dir(numpy.float64), *dir(numpy.ndarray)} if name[0] != "_"] + ["__len__", "__iter__"]
FUNCTIONS = [len, hash, bool, int, float, complex, round, abs, list, sum, max, sorted, callable, operator.index]
FUNCTIONS += [math.floor, math.isnan, copy.copy, numpy.iterable, numpy.isscalar, np.isscalar, numpy.ndim, numpy.shape]
QUESTIONS = {
    **{f"isinstance {kind.__module__}.{kind.__name__}": lambda v, kind=kind: isinstance(v, kind) for kind in CLASSES},
    **{f"hasattr {name}": lambda v, name=name: hasattr(v, name) for name in sorted(NAMES)},
    **{f"{f.__module__}.{f.__name__}": lambda v, f=f: f(v) for f in FUNCTIONS},
    "key": lambda v: {2.0: "found", 7.0: "found"}.get(v),
    "member": lambda v: v in (2.0, 7.0),
    "set": lambda v: v in {2.0, 7.0},
    "format": lambda v: f"{v:.2f}",
    "percent": lambda v: "%.2f" % v,  # noqa: UP031
    "is_integer": lambda v: v.is_integer(),
    "equals None": lambda v: v == None,  # noqa: E711
    "reversed": lambda v: list(reversed(v)),
    "pickle": lambda v: pickle.loads(pickle.dumps(v)),
    "match": lambda v: kind_of(v),
}
SUBJECTS = {
    "a variable's element": lambda x: x[1],
    "a variable": lambda x: x,
    "a new array": lambda x: np.array([2.0, 7.0]),
    "its element": lambda x: np.array([2.0, 7.0])[1],
    "its sum": lambda x: np.array([3.0, 4.0]).sum(),
}
ONLY_ARRAYS = {f"hasattr {name}" for name in ("argpartition", "dot", "mT", "partition")}  # a scalar has them here


def kind_of(v):
    match v:
        case float():
            return "float"
        case numpy.ndarray():
            return "array"


def answer(question, v):
    try:
        result = question(v)
    except (TypeError, ValueError, AttributeError, TraceError):
        return "raises"
    return [
        x.numpy().tolist() if type(x) is Tensor else numpy.array(x).tolist()
        for x in (result if type(result) is list else [result])
    ]


@pytest.mark.parametrize("subject", SUBJECTS.values(), ids=list(SUBJECTS))
def test_every_question_gets_the_plain_answer_or_raises(subject):
    expected, found = {name: answer(question, subject(X)) for name, question in QUESTIONS.items()}, {}
    grad(lambda x: found.update({name: answer(q, subject(x)) for name, q in QUESTIONS.items()}) or x.sum())(X)
    differing = {name for name in QUESTIONS if found[name] not in ("raises", expected[name])}
    assert sorted(differing - ONLY_ARRAYS) == []
    assert sum(found[name] == expected[name] for name in QUESTIONS) > 0.75 * len(QUESTIONS)


def doses(k):
    c, given = 0.0, {0.0: 5.0, 2.0: 3.0}
    for t in np.arange(0.0, 4.0):
        c = c * k + given.get(t, 0)
    return c


def spread(k):
    rates = np.full(4, k) if isinstance(k, (int, float)) else k
    return np.sum(rates**2) * (2 if hasattr(k, "__len__") else 3)


def type_tests(k, captured=X):
    return k * (1 + isinstance(np.zeros(2), numpy.ndarray) + 2 * isinstance(captured, np.ndarray))


@pytest.mark.parametrize("f", [doses, spread, type_tests])
def test_keys_and_type_tests_take_the_plain_branch(f, maybe_jit):
    assert_as_plain(f, 0.5, maybe_jit)


def test_the_type_of_a_captured_array_is_ndarray():
    assert grad(lambda k: k * (type(X) is np.ndarray))(1.0) == 1


def test_a_value_that_needs_a_gradient_is_no_key():
    with pytest.raises(TypeError, match="key inside grad"):
        grad(lambda k: {}.setdefault(k, k * k))(2.0)
    w = Tensor(3.0, requires_grad=True)
    assert grad(lambda k: k * {w: 5.0}[w])(2.0) == 5


SERIES = pd.Series([3.0, 1.0, 8.0], [2, 0, 1])
GAPS, TABLE = pd.Series([3.0, numpy.nan, 8.0]), pd.DataFrame({"a": [1.0, 2.0], "b": [0.5, 7.0], "c": [3.0, 3.5]})
PANDAS = [
    lambda p: (SERIES - p).std(),
    lambda p: (SERIES - p).var() + np.std(SERIES - p) + (SERIES - p).std(ddof=0),
    lambda p: (SERIES * p)[0],
    lambda p: (SERIES * p)[[0, 1]].sum() + (SERIES * p)[1:][1] + (SERIES * p).copy()[2],
    lambda p: (y := SERIES * p)[y > 2.5].mean(),
    lambda p: ((GAPS - p) ** 2).mean() + np.sum(GAPS * p) + (GAPS * p).max(),
    lambda p: (GAPS * p).cumsum()[2],
    lambda p: (TABLE * p).std().sum() + (TABLE * p).mean()["b"] + (TABLE * p).sum(axis=1)[1],
    lambda p: np.exp(TABLE * p / 9)["c"].var(),
]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("f", PANDAS)
def test_what_is_made_from_pandas_answers_as_pandas_does(f):
    value, gradient = value_and_grad(f)(X)
    assert_allclose([value, f(Tensor(X, requires_grad=True)).item()], f(X))
    assert_allclose(gradient, difference(f, X), rtol=1e-6, atol=1e-8)


def binned(w):
    grid, i, j = np.zeros((3, 3)), np.floor(w).astype(int) % 3, np.array([0, 2, 2])
    np.add.at(grid, (i, j), w * w)
    return np.sum(grid * np.arange(9.0).reshape(3, 3))


def test_add_at_takes_a_tuple_with_a_tensor_in_it(maybe_jit):
    assert_as_plain(binned, X + 0.5, maybe_jit)
    grid = Tensor(numpy.zeros((2, 2)))
    np.add.at(grid, (Tensor([0, 1]), Tensor([1, 1])), [5, 6])
    assert grid.tolist() == [[0, 5], [0, 6]]


@pytest.mark.parametrize("ufunc", ["maximum", "minimum", "multiply"])
def test_at_with_no_derivative_writes_all_the_same(ufunc, maybe_jit):
    def f(k):
        getattr(np, ufunc).at(peaks := np.full(2, 2.5), [0, 0, 1, 1], [1.0, 2, 3, 4])
        return k * (peaks @ [1, 10])

    assert_as_plain(f, 1.0, maybe_jit)


def test_numpys_own_asarray_shows_later_writes():
    def f(k, value=5.0):
        b = numpy.asarray(a := np.ones(2))
        a[0] = value
        a[1:] += 2
        return k * b.sum()

    assert_as_plain(f, 1.0)
    with pytest.raises(TypeError, match="NumPy itself also holds"):
        grad(lambda k: f(k, k))(1.0)


def through_processes(x, executor):
    if executor:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return sum(pool.map(numpy.sin, x)) + x[0]
    with get_context("spawn").Pool(1) as pool:
        return sum(pool.map(numpy.sin, list(x))) + x[0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pickle.loads(pickle.dumps(x * 2)).sum() + x[0],
        lambda x: np.frombuffer(x.tobytes()).sum() + x[0],
        lambda x: through_processes(x, executor=True),
        lambda x: through_processes(x, executor=False),
    ],
)
def test_a_gradient_cannot_leave_as_bytes(f):
    with pytest.raises(TypeError, match=r"inside grad.*lose its gradient"):
        grad(f)(X)


def test_real_if_close_drops_no_slope():
    with pytest.raises(TypeError, match=r"real_if_close.*\.real"):
        grad(lambda t: np.imag(np.real_if_close(1 + 1j * t)))(0.0)
    assert grad(lambda t: np.imag(np.real_if_close(1 + 1j * t)))(0.5) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda t: plt.imshow(t),
            r"^A Tensor was passed to plt\.imshow, which would lose its gradient\. Pass it t\.numpy\(\)\.$",
        ),
        (lambda t: numpy.asarray(t), r"^[^.]*numpy\.asarray[^.]*\. For the values alone, write t\.numpy\(\)\.$"),
        (lambda t: math.exp(t[0, 0]), r"^[^.]*math\.exp[^.]*\. Use NumPy's function, such as np\.exp\.$"),
        (lambda t: t.size(0), r"t\.shape\[0\]"),
        (lambda t: t.sum(1, True), r"t\.sum\(1, keepdims="),
    ],
)
def test_an_error_names_the_call_and_one_cure(call, message):
    plt.switch_backend("agg")
    with pytest.raises(TypeError, match=message):
        call(Tensor(numpy.eye(2), requires_grad=True))
    plt.close("all")


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "tanh", "sigmoid", "relu"])
def test_the_methods_of_lesson_code(name):
    f = {"sigmoid": lambda x: 1 / (1 + numpy.exp(-x)), "relu": lambda x: x * (x > 0)}.get(name) or getattr(numpy, name)
    y = getattr(x := Tensor([1, 2, 4], requires_grad=True), name)()
    y.sum().backward()
    assert_allclose([y.numpy(), x.grad], [f(X), difference(lambda x: f(x).sum(), X)], rtol=1e-6)
    assert_allclose(jit(lambda t: getattr(t, name)(), "numpy")(Tensor([1, 2, 4])).numpy(), f(X))
