"""Random programs of aliases, views and writes, against the same source on plain arrays."""

import operator

import numpy as np
import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from test_properties import difference

from autograd import Tensor, explain, grad, jit, jvp, no_grad, value_and_grad
from autograd.arrays.places import is_small
from autograd.transforms.tree import leaves


def index(a, k):
    n = len(a)
    rows = np.arange(k % 4) * (k + 1) % n
    return [
        *(k % n, -1, np.int64(k % n), slice(k % 3, None), slice(None, None, -1), slice(1, -1), slice(k % 2, None, 2)),
        *((..., k % 2), (..., slice(1, None)), (0, ...), (None, slice(2)), ..., (k % n, slice(None, None, -2))),
        *(rows, (rows, -1), (..., [0, 0]), np.arange(n) % 3 == k % 3, (slice(1, None), [1, 0, 1]), (0, k % 2)),
    ][k % 19]


def assign(a, where, value):
    a[where] = value.copy() if isinstance(value, np.ndarray) else value  # NumPy may read what it has just written


def add_at_index(a, b, k):
    a[index(a, k)] += b


def add_at(a, b, k):
    a[:0] = 0  # raises for a read-only array, into which NumPy's add.at would write
    np.add.at(a, np.arange(3) * k % len(a), b)


def divide_rows(a, b, k):
    for row in a:
        row /= 1 + np.sum(row * row)


def swap_ends(a, b, k):
    a[0], a[-1] = a[-1], a[0]


# Each takes two earlier values and a number. One that gives None has only written.
STEPS = [
    lambda a, b, k: np.sin(a) * b,
    lambda a, b, k: a.copy(),
    lambda a, b, k: np.zeros_like(a),
    lambda a, b, k: a.sum(0),
    lambda a, b, k: a,
    *[lambda a, b, k: a[index(a, k)]] * 4,
    lambda a, b, k: a.T,
    lambda a, b, k: a.reshape(-1),
    lambda a, b, k: a.reshape(2, -1),
    lambda a, b, k: a.ravel(),
    lambda a, b, k: np.diagonal(a, k % 3 - 1),
    lambda a, b, k: np.broadcast_to(a, (2, *a.shape)),
    *[lambda a, b, k: assign(a, index(a, k), b)] * 3,
    *[lambda a, b, k: assign(a, index(a, k), np.cos(b.sum()))] * 2,
    *[lambda a, b, k: assign(a, index(a, k), np.tanh(a[index(a, k)])[::-1])] * 2,
    lambda a, b, k: assign(a, slice(1, None), a[:-1]),
    lambda a, b, k: assign(a, index(a, k), 0.5),
    lambda a, b, k: assign(a, a > 0.123456, np.cos(b.sum()) / 10),
    lambda a, b, k: operator.iadd(a, b),
    lambda a, b, k: operator.imul(a, np.cos(a)),
    lambda a, b, k: np.subtract(b, np.sin(a), out=a),
    add_at,
    lambda a, b, k: np.fill_diagonal(a, b.copy()),
    add_at_index,
    divide_rows,
    swap_ends,
]
SHAPES = [(4,), (4,), (2, 4), (4, 4), (3, 2, 4), (6,), ()]


def run(steps, args):
    values = [x.copy() for x in args]
    for step, i, j, k in steps:
        if (result := step(values[i], values[j], k)) is not None:
            values.append(result)
    return values


@st.composite
def programs(draw):
    """A function that gives all the values that it made, and arguments for it."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    args = [
        np.array(rng.uniform(-1, 1, shape)) for shape in draw(st.lists(st.sampled_from(SHAPES), min_size=1, max_size=2))
    ]
    kept, count = [], len(args)
    choices = st.tuples(st.sampled_from(STEPS), st.integers(0, 3), st.integers(0, 7), st.integers(0, 75))
    for step, i, j, k in draw(st.lists(choices, min_size=8, max_size=24)):
        attempt = [*kept, (step, count - 1 - i % count, j % count, k)]
        try:
            kept, count = attempt, len(run(attempt, args))
        except (ValueError, IndexError, TypeError, ArithmeticError, RuntimeWarning, DeprecationWarning):
            continue
    note([(STEPS.index(step), *rest) for step, *rest in kept])
    return lambda *args: run(kept, args), args


def weighted(f):
    return lambda *args: sum(np.sum(np.sin(np.arange(1.0, y.size + 1)).reshape(y.shape) * y) for y in f(*args))


@pytest.fixture(params=["copied", "drafted", "half"])
def policy(request, monkeypatch):
    """Arrays this small are copied at each write, unless we say that a part of one is worth handling apart."""
    rules = {"drafted": lambda part, whole: whole > 1, "half": lambda part, whole: 2 * (part % 64) < whole}
    if request.param in rules:
        monkeypatch.setattr(is_small, "__code__", rules[request.param].__code__)


@settings(max_examples=settings.default.max_examples * 3)
@given(programs())
def test_values_and_derivatives(policy, program):
    f, args = program
    tensors = [Tensor(x, requires_grad=True) for x in args]
    for results in (f(*tensors), no_grad()(f)(*tensors)):
        for actual, expected in zip(results, f(*args), strict=True):
            assert_allclose(actual.numpy(), expected, atol=1e-12, strict=True)

    scalar, v = weighted(f), [np.cos(5 * x) for x in args]

    def slope(*args):
        return sum(np.sum(g * w) for g, w in zip(grad(scalar, range(len(args)))(*args), v, strict=True))

    assert slope(*args) == pytest.approx(difference(scalar, args, v, 1e-6), rel=1e-5, abs=1e-6)
    assert jvp(slope, args, v)[1] == pytest.approx(difference(slope, args, v, 1e-6), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("way", ["numpy", "native", "explain"])
def test_compiled(policy, way):
    @settings(max_examples=settings.default.max_examples // 2)
    @given(programs())
    def check(program):
        f, args = program
        both, module = value_and_grad(weighted(f), range(len(args))), {}

        def second(*args):
            return f(*args), jvp(both, args, args)

        if way == "explain":
            exec(explain(weighted(f), *args), module)
        compiled, eager = (module["value_and_grad"], both) if way == "explain" else (jit(second, way), second)
        for fresh in (args, [np.array(np.sin(7 * x)) for x in args]):
            for actual, expected in zip(leaves(compiled(*fresh)), leaves(eager(*fresh)), strict=True):
                assert_allclose(actual, expected, rtol=1e-9, atol=1e-10, strict=True)

    check()


@settings(max_examples=settings.default.max_examples // 2)
@given(programs())
def test_compiled_results_share_memory_as_plain_ones_do(program):
    def sharing(results):
        return [[np.shares_memory(a, b) for b in results] for a in results]

    f, args = program
    assume(all(x.flags.c_contiguous for x in f(*args) if x.base is None))  # the order of all that a program computes
    assert sharing(jit(f, "numpy")(*args)) == sharing(f(*args))
