"""Random programs and random histories, against NumPy, finite differences and a plain model."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import Tensor, explain, grad, jit, jvp, no_grad, value_and_grad
from autograd.arrays.operand import Operand


def _axis(a, k):
    return k % a.ndim if a.ndim else None


def _rows(a, k):
    return (np.arange(k % 4) * (k + 1)) % len(a) - len(a) * (k % 2)


def _nested(a, b, k):
    """cos(a) · sum(b), by a transform where there are Tensors to transform."""
    if not (isinstance(a, Operand) or isinstance(b, Operand)):
        return np.cos(a) * np.sum(b)
    if k % 2:
        return grad(lambda z: np.sum(np.sin(z)) * np.sum(b))(a)
    return jvp(lambda z: np.sin(z) * np.sum(b), (a,), (np.ones(a.shape),))[1]


# Each takes two earlier values and a number. All are smooth; one that does not fit the shapes is skipped.
STEPS = [
    lambda a, b, k: a + b,
    lambda a, b, k: a * b,
    lambda a, b, k: a - k * b / (2 + b * b),
    lambda a, b, k: np.tanh(a) ** (k % 4),
    lambda a, b, k: np.logaddexp(a, b),
    lambda a, b, k: nn.sigmoid(a),
    lambda a, b, k: np.where(np.arange(np.size(a)).reshape(np.shape(a)) % 2 == k % 2, np.sin(a), b),
    lambda a, b, k: np.sum(a, _axis(a, k), keepdims=k > 3),
    lambda a, b, k: np.prod(np.cos(a), _axis(a, k)),
    lambda a, b, k: np.cumsum(a, _axis(a, k)),
    lambda a, b, k: a @ b,
    lambda a, b, k: a @ a.mT,
    lambda a, b, k: a.T,
    lambda a, b, k: a.reshape(-1),
    lambda a, b, k: a[..., None],
    lambda a, b, k: a[k % 3 :: (1, -1, 2)[k // 3 % 3]],
    lambda a, b, k: a[..., k % 2],
    lambda a, b, k: a[_rows(a, k)],
    lambda a, b, k: a[_rows(a, k), ..., k % 2],
    lambda a, b, k: np.broadcast_to(a, (k % 3, *a.shape)),
    lambda a, b, k: np.concatenate([a, b, a], k % 2),
    lambda a, b, k: np.stack(np.broadcast_arrays(a, b), -1),
    lambda a, b, k: np.lib.stride_tricks.sliding_window_view(a, 2, -1),
    _nested,
]
SHAPES = [(), (3,), (1,), (2, 3), (3, 1), (3, 3), (2, 1, 3), (0,), (0, 3)]


@st.composite
def programs(draw):
    """A scalar function of some arrays, and their shapes."""
    shapes = draw(st.lists(st.sampled_from(SHAPES), min_size=1, max_size=3))
    values, kept = [np.ones(shape) for shape in shapes], []
    for choice, i, j, k in draw(
        st.lists(st.tuples(st.integers(0, len(STEPS) - 1), *[st.integers(0, 8)] * 3), min_size=4, max_size=14)
    ):
        i, j = -1 - i % len(values), -1 - j % len(values)
        try:
            with np.errstate(all="raise"):
                result = STEPS[choice](values[i], values[j], k)
        except (ValueError, IndexError, TypeError, AttributeError, FloatingPointError):
            continue
        if np.size(result) <= 200 and np.abs(result).max(initial=0) < 50:
            values.append(result)
            kept.append((STEPS[choice], i, j, k))

    def f(*values):
        for step, i, j, k in kept:
            values = (*values, step(values[i], values[j], k))
        return sum(np.sum(np.sin(np.arange(1.0, y.size + 1)).reshape(y.shape) * y) for y in values)

    return f, shapes


def draw_arrays(shapes, seed):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape) for shape in shapes]


def difference(f, args, direction, h=1e-4):
    at = lambda t: f(*(np.asarray(x + t * v) for x, v in zip(args, direction, strict=True)))  # noqa: E731
    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


@settings(max_examples=settings.default.max_examples * 5)
@given(programs(), st.integers(0, 999))
def test_random_programs_against_finite_differences(program, seed):
    f, shapes = program
    args, v, positions = draw_arrays(shapes, seed), draw_arrays(shapes, seed + 1), tuple(range(len(shapes)))

    def slope(*args):
        return sum(np.sum(g * w) for g, w in zip(grad(f, positions)(*args), v, strict=True))

    expected = pytest.approx(difference(f, args, v), rel=1e-6, abs=1e-7)
    tensors = [Tensor(x, requires_grad=True) for x in args]
    value = f(*tensors)
    value.backward()
    assert value.item() == pytest.approx(f(*args), abs=1e-10)
    assert sum(np.sum(t.grad * w) for t, w in zip(tensors, v, strict=True)) == expected
    assert slope(*args) == expected
    assert jvp(f, args, v)[1] == expected
    assert jvp(slope, args, v)[1] == pytest.approx(difference(slope, args, v), rel=1e-6, abs=1e-6)


def _explained(f, args):
    module = {}
    exec(explain(f, *args), module)
    return module["value_and_grad"]


@pytest.mark.parametrize("way", ["numpy", "native", "explain"])
def test_random_programs_compiled_against_eager(way):
    @settings(max_examples=settings.default.max_examples // (4 if way == "native" else 1))
    @given(programs())
    def check(program):
        f, shapes = program
        both = value_and_grad(f, tuple(range(len(shapes))))
        compiled = _explained(f, draw_arrays(shapes, 0)) if way == "explain" else jit(both, way)
        for seed in range(3):
            args = draw_arrays(shapes, seed)
            (value, gradients), (expected, expected_gradients) = compiled(*args), both(*args)
            for a, b in zip((value, *gradients), (expected, *expected_gradients), strict=True):
                assert_allclose(a, b, rtol=1e-9, atol=1e-10, strict=True)

    check()


numbers = st.floats(-2, 2)


class Histories(RuleBasedStateMachine):
    """A parameter `w` and an input `x` under any order of events, beside a model of them in plain arrays."""

    SIZE = 2500  # large enough for snapshots to be shared and for buffers to be pooled

    def __init__(self):
        super().__init__()
        self.x = np.linspace(-1, 1, self.SIZE)
        self.w, self.expected, self.expected_grad = nn.Parameter(self.x[::-1]), self.x[::-1].copy(), None
        self.opt, self.graphs, self.held, self.view = nn.SGD([self.w], 0.1), [], [], None
        w, opt = self.w, self.opt

        def step(x, zero):
            if zero:
                opt.zero_grad()
            y = np.tanh(w * x)
            y.sum().backward()
            opt.step()
            return y

        self.steps = {"eager": step, "numpy": jit(step, "numpy"), "native": jit(step, "native")}

    def accumulate(self, g):
        self.expected_grad = g if self.expected_grad is None else self.expected_grad + g

    def rebind(self, values):
        """The parameter gets new values, so an array from `.data` keeps the old ones from now on."""
        if self.view is not None:
            self.held.append((self.view, self.view.copy()))
        self.expected, self.view = values, None

    @rule()
    def forward(self):
        self.graphs.append(((self.w * self.w * self.x).sum(), 2 * self.expected * self.x))

    @precondition(lambda self: self.graphs)
    @rule(k=st.integers(0, 9))
    def backward(self, k):
        graph, g = self.graphs[k % len(self.graphs)]
        graph.backward()
        self.accumulate(g)

    @rule(number=numbers, k=st.integers(0, 9))
    def edit_input(self, number, k):
        self.x[k] = number

    @rule(number=numbers, keep=st.booleans())
    def edit_data(self, number, keep):
        view = self.w.data[1:] if self.view is None else self.view
        view[0] = self.expected[1] = number
        self.view = view if keep else None

    @rule(number=numbers)
    def update_in_place(self, number):
        with no_grad():
            self.w += number
        self.rebind(self.expected + number)

    @precondition(lambda self: self.expected_grad is not None)
    @rule(number=numbers)
    def edit_grad(self, number):
        self.expected_grad = self.expected_grad.copy()
        self.w.grad[2] = self.expected_grad[2] = number

    @precondition(lambda self: self.expected_grad is not None)
    @rule()
    def optimiser_step(self):
        self.opt.step()
        self.rebind(self.expected - self.opt.lr * self.expected_grad)

    @rule(lr=st.floats(0, 0.2))
    def set_lr(self, lr):
        self.opt.lr = lr

    @rule(way=st.sampled_from(["eager", "numpy", "native", "native"]), zero=st.booleans(), keep=st.booleans())
    def whole_step(self, way, zero, keep):
        result, y = self.steps[way](self.x, zero), np.tanh(self.expected * self.x)
        self.expected_grad = None if zero else self.expected_grad
        self.accumulate((1 - y * y) * self.x)
        self.rebind(self.expected - self.opt.lr * self.expected_grad)
        if keep:
            self.held.append((result, y))

    @rule()
    def look_at_the_gradient(self):  # not an invariant, because looking makes the Tensor copy it
        assert (self.w.grad is None) == (self.expected_grad is None)
        if self.expected_grad is not None:
            assert_allclose(self.w.grad, self.expected_grad, rtol=1e-9, atol=1e-9)

    @invariant()
    def values_agree(self):
        for actual, expected in [(self.w, self.expected), *self.held]:
            assert_allclose(actual.numpy() if isinstance(actual, Tensor) else actual, expected, rtol=1e-9, atol=1e-9)


TestHistories = Histories.TestCase


def train(seed, wrap, steps):
    rng = np.random.default_rng(seed)
    model, x, y = nn.MLP([3, 5, 2], dropout=0.2, rng=seed), rng.normal(size=(8, 3)), rng.integers(2, size=8)
    opt = nn.Adam(model.parameters())

    @wrap
    def step(x, y):
        opt.zero_grad()
        nn.cross_entropy(model(x), y).backward()
        opt.step()

    for _ in range(steps):
        step(x, y)
        with no_grad():
            yield model


def test_eight_threads_train_as_they_would_alone(maybe_jit):
    def final_state(seed):
        return [*train(seed, maybe_jit, 150)][-1].state_dict()

    with ThreadPoolExecutor(8) as pool:
        assert_equal(list(pool.map(final_state, range(8))), [final_state(seed) for seed in range(8)])


def test_memory_is_flat_with_the_collector_off(maybe_jit):
    gc.disable()
    try:
        for k, _ in enumerate(train(0, maybe_jit, 2000)):
            if k == 500:
                tracemalloc.start()
        assert tracemalloc.get_traced_memory()[0] < 50_000
    finally:
        tracemalloc.stop()
        gc.enable()
