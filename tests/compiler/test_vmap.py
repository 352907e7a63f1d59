"""vmap gives what the loop over rows gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_ops import COMPILED, assert_same, floats, weighted

import nn
from autograd import Tensor, TraceError, grad, hessian, jacobian, jit, no_grad, primitive, scan, vmap
from autograd.transforms.tree import leaves

X = np.random.default_rng(0).normal(size=(5, 3))


def looped(f, axes):
    def over_rows(*args):
        count = next(len(x) for x, axis in zip(args, axes, strict=True) if axis == 0)
        rows = [
            leaves(f(*[x if axis is None else x[k] for x, axis in zip(args, axes, strict=True)])) for k in range(count)
        ]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    return over_rows


@pytest.mark.parametrize("sample", COMPILED.values(), ids=list(COMPILED))
def test_every_sample_equals_the_loop(sample):
    rows = [sample.arguments(seed) for seed in range(3)]
    count = len(rows[0])
    for axes in {(0,) * count, (0, *[None] * (count - 1)), (*[None] * (count - 1), 0)}:
        args = [rows[0][k] if axis is None else np.stack([row[k] for row in rows]) for k, axis in enumerate(axes)]
        for wrap in (lambda f: f, lambda f, args=args: grad(weighted(f), floats(args))):
            assert_same(wrap(vmap(sample.f, axes))(*args), wrap(looped(sample.f, axes))(*args), 1e-11)
    slope = grad(weighted(sample.f), floats(args))
    assert_same(vmap(slope, axes)(*args), looped(slope, axes)(*args), 1e-11)


def test_trees_axes_and_keywords(maybe_jit):
    def f(pair, shared, *, shift):
        return {"sum": pair["a"] + pair["b"] * shared + shift, "nothing": None, "same": shared}

    result = maybe_jit(vmap(f, (-1, None)))({"a": X, "b": X[0]}, 2.0, shift=1)
    assert_allclose(result["sum"], (X + 2 * X[0] + 1).T)
    assert result["nothing"] is None and result["same"].tolist() == [2, 2, 2]


def test_captured_parameters_get_their_gradients(maybe_jit):
    model, labels = nn.Sequential(nn.MLP([3, 4, 3], nn.relu, rng=0), nn.LayerNorm(3)), np.arange(5) % 3

    def gradients(losses):
        model.zero_grad()
        losses(X, labels).sum().backward()
        return [p.grad for p in model.parameters()]

    expected = gradients(lambda x, y: nn.cross_entropy(model(x), y, reduction="none"))
    assert_same(maybe_jit(lambda: gradients(vmap(lambda x, y: nn.cross_entropy(model(x), y))))(), expected, 1e-12)


def test_rules_and_cuts_are_those_of_the_function():
    def f(x):
        with no_grad():
            top = x.max()
        return nn.relu(x) + x.detach() * x + top + np.where(x > 0, np.sqrt(x), 0)

    with np.errstate(all="ignore"):
        assert grad(lambda x: vmap(f)(x).sum())(np.array([[0.0, 4], [-1, 1]])).tolist() == [[0, 5.25], [-1, 2.5]]


def test_it_nests_in_any_order(maybe_jit):
    def f(x, w):
        return scan(lambda c, x: (np.sin(c * w + x), None), 0.0, x)[0] + vmap(lambda a: a * w * x[0])(x).sum()

    def plain(x, w):
        return np.sin(np.sin(np.sin(x[0]) * w + x[1]) * w + x[2]) + x.sum() * w * x[0]

    ws = np.array([0.3, -0.7])
    for transform in (lambda f: f, grad, lambda f: hessian(f, 1)):
        expected = np.array([[transform(plain)(x, w) for w in ws] for x in X])
        assert_allclose(maybe_jit(vmap(vmap(transform(f), (None, 0)), (0, None)))(X, ws), expected)
    expected = sum(hessian(plain, 1)(x, 0.3) for x in X)
    assert_allclose(maybe_jit(grad(grad(lambda w: vmap(f, (0, None))(X, w).sum())))(0.3), expected)


def test_a_custom_primitive_runs_row_by_row(maybe_jit):
    first = primitive(lambda x: x[0] ** 2, lambda g, out, x: g * 2 * x * np.eye(len(x))[0])
    assert_allclose(maybe_jit(grad(lambda x: vmap(first)(x).sum()))(X), 2 * X * [1, 0, 0])


def test_no_rows():
    assert vmap(lambda x: np.outer(x, x)[1:])(np.zeros((0, 3))).shape == (0, 2, 3)


def test_a_check_names_the_value_in_any_row(maybe_jit):
    with pytest.raises(ValueError, match="label 7"):
        maybe_jit(vmap(nn.cross_entropy))(X, np.array([0, 1, 7, 0, 0]))


def test_a_lost_graph_stays_lost():
    w = nn.Parameter(X)
    with pytest.raises(RuntimeError, match="left behind"):
        (vmap(np.sin)(jit(lambda: w * 2, "numpy")()) * w).sum().backward()


def test_what_would_differ_from_the_loop_is_refused():
    total, w, dropout, seen = Tensor(np.zeros(3)), nn.Parameter(1.0), nn.Dropout(0.5, rng=0), []
    for f, message in [
        (lambda x: x if x[0] > 0 else -x, "a branch"),
        (dropout, "changes something from outside"),
        (lambda x: total.__iadd__(1), "changes something from outside"),
        (lambda x: (w * x).sum().backward(), "changes something from outside"),
        (lambda x: x + np.random.normal(), "random"),
        (lambda x: x * len(seen) if seen.append(1) is None else x, "seen"),
    ]:
        with pytest.raises(TraceError, match=f"cannot vmap: .*{message}"):
            vmap(f)(X)
    assert (total.tolist(), w.grad, seen) == ([0, 0, 0], None, [])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: vmap(np.add)(X, X[:2]), r"same number of rows.*\[2, 5\]"),
        (lambda: vmap(np.add)(X, 1.0), "None in in_axes"),
        (lambda: vmap(np.sin)([1.0, 2.0]), "make it an array"),
        (lambda: vmap(np.add, (0,))(X, X), "each of the 2 arguments"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


class TestJacobians:
    @pytest.mark.parametrize("size", [2, 9])
    def test_another_rows_infinity_stays_there(self, size, maybe_jit):
        slopes = maybe_jit(jacobian(np.sqrt))
        assert_allclose(slopes(np.full(size, 4.0)), np.eye(size) / 4)
        with np.errstate(divide="ignore"):
            assert_allclose(slopes(np.r_[0, np.full(size - 1, 4.0)]), np.diag(np.r_[np.inf, [0.25] * (size - 1)]))

    def test_the_function_may_branch_on_values(self):
        assert_allclose(jacobian(lambda x: x**2 if x[0] > 0 else x)(np.arange(1.0, 9)), np.diag(np.arange(2.0, 18, 2)))

    def test_in_chunks(self, monkeypatch):
        monkeypatch.setattr("autograd.compiler.jit.vmap._CHUNK_BYTES", 3000)
        x = np.linspace(0, 1, 20)
        assert_allclose(hessian(lambda x: np.sin(x).sum() + x.sum() ** 2)(x), 2 - np.diag(np.sin(x)))

    def test_a_tall_one_calls_a_custom_rule_once(self):
        calls, t = [], np.linspace(0, 1, 500)

        def rule(g, out, x):
            calls.append(None)
            return g * np.i0(x)  # which has no derivative here, and needs none

        assert_allclose(jacobian(lambda p: primitive(np.sin, rule)(p[0] * t))(np.ones(1))[:, 0], np.i0(t) * t)
        assert len(calls) == 1

    @pytest.mark.parametrize("rows", [6, 40])
    def test_a_rule_that_needs_real_arrays(self, rows):
        double = primitive(lambda x: 2 * x, lambda g, out, x: 2 * np.asarray(g))
        assert_allclose(
            jacobian(lambda x: double(np.resize(X, (rows, 3)) @ x))(np.ones(3)), 2 * np.resize(X, (rows, 3))
        )


def test_vmap_follows_an_edit_of_a_results_data():
    def rounded(x):
        y = x * 2
        y.data = np.round(y.data)
        return y * y

    x = np.array([[0.3, 1.1], [2.4, -0.8]])
    assert_array_equal(grad(lambda x: vmap(rounded)(x).sum())(x), 4 * np.round(2 * x))


def test_vmap_refuses_an_edit_of_outside_data():
    w = Tensor(np.zeros(2))

    def f(x):
        w.data += 1
        return x + w

    with pytest.raises(TraceError):
        vmap(f)(np.ones((3, 2)))


def test_vmap_gives_rows_that_lie_in_order():
    def f(x):
        x.reshape(-1)[0] = 9
        return x

    x = np.arange(24.0).reshape(2, 3, 4)
    assert_array_equal(vmap(f, 1)(x), [f(row.copy()) for row in x.swapaxes(0, 1)])
