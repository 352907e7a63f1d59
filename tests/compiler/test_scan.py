"""scan gives what the Python loop gives, eagerly and compiled."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from test_ops import assert_same, weighted

import nn
from autograd import Tensor, TraceError, explain, grad, jit, jvp, scan, value_and_grad


def python_loop(f, carry, xs):
    ys = []
    for x in xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, np.stack(ys)


def shifted(a, b, w):
    a = a.copy()
    a[1:] += b[:-1] * w[0, 0]
    a[0] = 0.5
    return a


STEPS = [  # each gives a vector from two earlier ones and a captured matrix
    lambda a, b, w: np.tanh(w @ a),
    lambda a, b, w: a * np.cos(b),
    lambda a, b, w: a - b.mean() * w[1],
    lambda a, b, w: np.where(a > 0.123, np.sqrt(1 + a * a), b / 2),
    lambda a, b, w: np.stack([a[1] * b[0], -a[0], np.sin(b[2])]),
    lambda a, b, w: nn.softmax(a),
    lambda a, b, w: a[::-1],
    lambda a, b, w: a[np.argsort(b)],
    lambda a, b, w: w.T[0],
    lambda a, b, w: np.ones(3),
    lambda a, b, w: scan(lambda c, x: (np.sin(c + x), c), b[0], a)[1],
    shifted,
]
picks = st.integers(0, 9)


@pytest.mark.parametrize("way", ["eager", "numpy", "native"])
def test_random_bodies_to_second_order(way):
    @settings(max_examples=settings.default.max_examples // (4 if way == "native" else 2))
    @given(st.lists(st.tuples(st.sampled_from(STEPS), picks, picks), min_size=2, max_size=5), picks, picks, picks)
    def check(steps, first, second, seed):
        def derivatives(loop):
            def f(p, q, xs, w):
                def body(carry, x):
                    values = [*carry, x]
                    for step, i, j in steps:
                        values.append(step(values[-1 - i % len(values)], values[j % len(values)], w))
                    return (values[-1], values[first % len(values)]), values[second % len(values)]

                return loop(body, (p, q), xs)

            both = value_and_grad(weighted(f), range(4))
            return lambda *args: (f(*args), jvp(both, args, args))

        rng = np.random.default_rng(seed)
        compiled = derivatives(scan) if way == "eager" else jit(derivatives(scan), way)
        for _ in range(2):
            args = [rng.uniform(-1, 1, shape) for shape in (3, 3, (4, 3), (3, 3))]
            assert_same(compiled(*args), derivatives(python_loop)(*args), 1e-9)

    check()


def test_a_recurrent_network_trains_as_its_loop_does(maybe_jit):
    xs, runs = np.random.default_rng(0).normal(size=(6, 2, 3)).astype(np.float32), []
    for loop, wrap in ((python_loop, lambda f: f), (scan, maybe_jit)):
        cell = nn.Linear(3, 3, rng=0, dtype=np.float32)
        opt = nn.SGD(cell.parameters(), 0.1)

        @wrap
        def step(xs, scale, loop=loop, cell=cell, opt=opt):
            opt.zero_grad()
            ys = loop(lambda h, x: (np.tanh(cell(h) * scale + x), h), np.zeros((2, 3), np.float32), xs)[1]
            (ys**2).sum().backward()
            opt.step()
            return ys

        runs.append([step(xs, scale) for scale in (1.0, 0.5, 0.7)])
    assert_same(*runs, 1e-5)


def test_numbers_trees_and_a_length(maybe_jit):
    def f(xs):
        def body(carry, x):
            return {"n": carry["n"] + 1, "sum": carry["sum"] + x["a"]}, (carry["sum"], None)

        return scan(body, {"n": 0, "sum": 0}, {"a": xs}), scan(lambda c, _: (c * xs[1], c), 1.0, length=3)

    (carry, (sums, nothing)), (power, powers) = maybe_jit(f)(np.float32([1, 2, 3]))
    assert (carry, sums.tolist(), nothing, power, powers.tolist()) == (
        {"n": 3, "sum": 6},
        [0, 1, 3],
        None,
        8,
        [1, 2, 4],
    )
    assert carry["sum"].dtype == sums.dtype == powers.dtype == np.float32


def test_no_steps(maybe_jit):
    carry, ys = maybe_jit(lambda c, xs: scan(lambda c, x: (c + x, x[:2]), c, xs))(np.ones(3), np.zeros((0, 3)))
    assert (carry.tolist(), ys.shape) == ([1, 1, 1], (0, 2))


def test_the_body_may_write_into_its_carry(maybe_jit):
    def body(u, _):
        u[1:] += u[:-1]
        return u, u[1:]

    u = np.ones(3)
    assert maybe_jit(lambda u: scan(body, u, length=2)[1])(u).tolist() == [[2, 2], [3, 4]] and u.tolist() == [1, 1, 1]


def decay(rate, steps):
    return scan(lambda y, _: (y - rate * y / steps, None), 1.0, length=steps)[0]


def test_the_program_does_not_grow_with_the_length(backend):
    sizes = []
    for steps in (100, 100_000):
        slope = jit(grad(decay), backend)
        assert slope(0.5, steps) == pytest.approx(-((1 - 0.5 / steps) ** (steps - 1)))
        sizes.append(slope.source.count("\n"))
    assert sizes[0] == sizes[1]


def test_explain_writes_the_two_loops():
    source, module = explain(decay, 0.5, 4), {}
    exec(source, module)
    assert "for i in range(4)" in source and "reversed(range(4))" in source
    assert_same(module["value_and_grad"](2.0, 4), (0.5**4, -(0.5**3)), 1e-12)


def test_complex_carries(maybe_jit):
    def f(loop):
        return grad(lambda z: loop(lambda c, x: (c * z + x, c), z, np.array([1j, 2]))[0].imag)

    assert_allclose(maybe_jit(f(scan))(np.array(0.3 + 0.4j)), f(python_loop)(np.array(0.3 + 0.4j)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: scan(lambda c, x: (c + x, None), x[0, 0], x), r"carry went from float64 \(\) to float64 \(3,\)"),
        (
            lambda x: scan(lambda c, x: ({"a": c["a"] + x}, x), {"a": np.zeros(3, int)}, x),
            r"carry\['a'\] went from int64",
        ),
        (lambda x: scan(lambda c, x: ((c, c), x), (x,), x), "new carry must be a list or tuple of 1"),
        (lambda x: scan(lambda c, x: c, x, x), "must return a pair"),
        (lambda x: scan(lambda c, x: (c, x), 0.0, (x, x[:1])), "same number of rows"),
        (lambda x: scan(lambda c, x: (c, x), 0.0), "or a length"),
    ],
)
def test_mistakes(mistake, message, maybe_jit):
    with pytest.raises((TypeError, ValueError), match=message):
        maybe_jit(mistake)(np.ones((2, 3)))


def test_what_a_traced_body_would_do_only_once_is_refused():
    def into_a_tensor(xs):
        total = Tensor(0.0)
        return scan(lambda c, x: (c, total.__iadd__(1)), 0.0, xs)

    def into_an_array(xs):
        copy = xs * 1
        return scan(lambda c, x: (c, copy.__imul__(2)), 0.0, xs)

    def into_a_list(xs):
        noise = [1.0, 2.0]
        return scan(lambda c, x: (c + noise.pop(), x), xs[0], xs)

    for f in (into_a_tensor, into_an_array, into_a_list):
        with pytest.raises(TraceError, match="cannot scan: the function change"):
            jit(f, "numpy")(np.ones(2))


def test_an_endless_trace_is_stopped(monkeypatch):
    def long(x):
        while True:
            x = x + 1

    monkeypatch.setattr("autograd.compiler.tracing.trace.MAX_OPS", 500)
    with pytest.raises(TraceError, match=r"more than 500 operations.*scan"):
        jit(long, "numpy")(np.ones(1))


def test_scan_refuses_a_first_carry_that_would_be_truncated(maybe_jit):
    with pytest.raises(TypeError, match="keeps its shape and dtype"):
        maybe_jit(lambda xs: scan(lambda c, x: (x, c * 1), 0.5, xs))(np.array([1, 2, 3]))
