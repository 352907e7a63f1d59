"""gradcheck names the mistakes in a student's own backpropagation, and passes the right answer however it comes."""

from functools import wraps

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import nn
from autograd import GradcheckError, Tensor, grad, gradcheck

rng = np.random.default_rng(0)
X, Y, DECAY = rng.normal(size=(7, 3)), np.eye(2)[[0, 1, 1, 0, 1, 0, 0]], 0.1
SHAPES = {"W1": (3, 4), "b1": (4,), "W2": (4, 4), "b2": (4,), "W3": (4, 2)}
P = {name: rng.normal(size=shape) for name, shape in SHAPES.items()}


def forward(p, x):
    a1 = np.tanh(np.asarray(x) @ p["W1"] + p["b1"])
    a2 = np.maximum(a1 @ p["W2"] + p["b2"], 0)
    e = np.exp(a2 @ p["W3"])
    return a1, a2, e / e.sum(1, keepdims=True)


def cost(p, x=X, y=Y):
    return float(-np.sum(y * np.log(forward(p, x)[2] + 1e-12)) / 7 + DECAY / 2 * np.sum(p["W3"] ** 2))


def backprop(p, x=X, y=Y):
    a1, a2, y_hat = forward(p, x)
    z3 = (y_hat - y) / 7
    z2 = z3 @ p["W3"].T * (a2 > 0)
    z1 = z2 @ p["W2"].T * (1 - a1**2)
    found = {"W1": np.asarray(x).T @ z1, "b1": z1.sum(0), "W2": a1.T @ z2, "b2": z2.sum(0)}
    return found | {"W3": a2.T @ z3 + DECAY * p["W3"], "z1": z1, "z2": z2}


BUGS = {
    "a sum for a mean": ("W1", lambda g: g["W1"] * 7, "7 times too large"),
    "divided twice": ("b2", lambda g: g["b2"] / 7, "7 times too small"),
    "target minus output": ("W3", lambda g: -g["W3"], "the sign is flipped"),
    "the step, not the gradient": ("W2", lambda g: -0.01 * g["W2"], "100 times too small, and the sign is flipped"),
    "a square matrix transposed": ("W2", lambda g: g["W2"].T, "transposed"),
    "a matrix transposed": ("W1", lambda g: g["W1"].T, "the shape is (4, 3): transposed"),
    "a bias not summed": ("b1", lambda g: g["z1"], "the shape is (7, 4): it has not been summed over axis 0"),
    "a bias not averaged": ("b1", lambda g: g["z1"] * 7, "has not been averaged over axis 0"),
    "summed over everything": ("b1", lambda g: g["z1"].sum(), "a sum with no axis"),
    "summed over the wrong axis": ("b1", lambda g: g["z1"].sum(1), "the shape is (7,), and should be (4,)"),
    "keepdims": ("b1", lambda g: g["b1"][None], "the values are right: reshape it"),
    "no penalty": ("W3", lambda g: g["W3"] - DECAY * P["W3"], "lacks 0.1 times the parameter"),
    "a penalised bias": ("b2", lambda g: g["b2"] + DECAY * P["b2"], "has an extra 0.1 times the parameter"),
    "never filled in": ("W1", lambda g: 0 * g["W1"], "all zeros"),
    "left out": ("b2", lambda g: None, "missing"),
    "0 / 0": ("W2", lambda g: g["W2"] + np.diag([np.nan, 0, 0, 0]), "NaN or infinite in 1 of 16 entries"),
    "a loop that stops short": ("W1", lambda g: g["W1"] * [[1], [1], [0]], "off in 4 of 12 entries, all in row 2"),
    "a loop that starts at 1": ("W1", lambda g: g["W1"] * [0, 1, 1, 1], "off in 3 of 12 entries, all in column 0"),
    "one entry": ("b1", lambda g: g["b1"] + np.eye(4)[2], "off in 1 of 4 entries: at p['b1'][2] it is"),
    "no slope of the activation": ("b1", lambda g: (g["z2"] @ P["W2"].T).sum(0), "off in 4 of 4 entries"),
}


def verdicts(*args, **options):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(*args, **options)
    return {line.split()[0]: line for line in str(caught.value).splitlines()[1:]}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("name", "bug", "verdict"), BUGS.values(), ids=list(BUGS))
def test_homework_bugs_are_named(name, bug, verdict, dtype):
    def mine(p):
        g = backprop(p)
        return {key: None if x is None else x.astype(dtype) for key, x in (g | {name: bug(g)}).items()}

    lines = verdicts(cost, P, gradient=mine)
    assert verdict in lines.pop(f"p[{name!r}]")
    assert len(lines) == 4 and all("  right (" in line for line in lines.values())


def test_gradients_in_each_others_places():
    lines = verdicts(cost, P, gradient=lambda p: (g := backprop(p)) | {"b1": g["b2"], "b2": g["b1"]})
    assert [name for name, line in lines.items() if "swapped" in line] == ["p['b1']", "p['b2']"]


def single(tree):
    return {name: x.astype(np.float32) for name, x in tree.items()}


def test_right_answers_pass_in_float32():
    x, y = X.astype(np.float32), Y.astype(np.float32)
    assert gradcheck(cost, single(P), x, y, gradient=backprop)
    assert gradcheck(cost, single(P), x, y, gradient=lambda p, x, y: backprop(single(p), x, y))
    in_single = {"f": lambda p: cost(single(p), x, y), "gradient": lambda p: backprop(single(p), x, y)}
    assert gradcheck(in_single["f"], P, gradient=in_single["gradient"])
    with pytest.raises(GradcheckError, match="2 times too large"):
        gradcheck(in_single["f"], P, gradient=lambda p: {k: 2 * g for k, g in in_single["gradient"](p).items()})


def square(w, b, x=X):
    return np.sum((x @ w + b) ** 2)


def slopes(w, b, x=X):
    return 2 * x.T @ (x @ w + b), 2 * np.sum(x @ w + b)


def negated(f):
    return wraps(f)(lambda *args: -(y[0] if isinstance(y := f(*args), tuple) else y))


W = np.array([1.0, -2.0, 0.5])
FORMS = {
    "one for each argument": (square, (W, 0.3), slopes),
    "the data has none": (square, (W, 0.3, X), slopes),
    "by argument name": (square, (W, 0.3), lambda w, b: dict(zip(("dw", "db"), slopes(w, b), strict=True))),
    "a list, then data": (lambda p, x: square(*p, x), ([W, 0.3], X), lambda p, x: slopes(*p, x)),
    "layers": (lambda p: square(*p[0]), ([(W, 0.3)],), lambda p: [slopes(*p[0])]),
    "a list of numbers": (lambda w: square(w, 1), ([1.0, 2.0, 3.0],), lambda w: slopes(w, 1)[0]),
    "a list for an array": (lambda w: square(w, 1), (W,), lambda w: list(slopes(w, 1)[0])),
    "integers": (square, (np.array([1, 2, 3]), 1), slopes),
    "Tensors": (square, (Tensor(W, True), Tensor(0.3)), slopes),
    "keys with a d": (cost, (P,), lambda p: {f"d{name}": g for name, g in backprop(p).items()}),
    "with the cost": (lambda p: (cost(p), forward(p, X)), (P,), lambda p: (cost(p), backprop(p))),
    "a DataFrame": (cost, (P, pd.DataFrame(X)), backprop),
    "data first": (lambda x, p: cost(p, x), (X, P), lambda x, p: backprop(p, x)),
    "data first, then a list": (lambda x, p: square(*p, x), (X, [W, 0.3]), lambda x, p: list(slopes(*p, x))),
    "a Series": (lambda w: square(w.to_numpy(), 1), (pd.Series(W),), lambda w: slopes(w.to_numpy(), 1)[0]),
    "the engine's": (lambda w: nn.logsumexp(w), (W,), grad(nn.logsumexp)),
}


@pytest.mark.parametrize(("f", "args", "gradient"), FORMS.values(), ids=list(FORMS))
def test_the_forms_that_answers_come_in(f, args, gradient):
    assert "  right (" in str(gradcheck(f, *args, gradient=gradient))
    with pytest.raises(GradcheckError, match="the sign is flipped"):
        gradcheck(negated(f), *args, gradient=gradient)


def test_what_has_no_gradient_is_said_to_be_unchecked():
    assert str(gradcheck(square, W, 0.3, X, gradient=slopes)).endswith("not checked: no gradient was returned for it")


def test_a_large_array_takes_few_calls_and_one_wrong_entry_is_found():
    w, calls = rng.normal(size=(300, 50)), []

    def f(w):
        calls.append(None)
        return np.sin(w).sum()

    assert gradcheck(f, w, gradient=np.cos) and len(calls) < 50
    planted = np.zeros(w.shape)
    planted[123, 45] = 1
    assert "at w[123, 45]" in verdicts(f, w, gradient=lambda w: np.cos(w) + planted)["w"]


def test_functions_may_write_to_their_arguments():
    def doubling(w):
        w *= 2
        return w

    w = W.copy()
    assert gradcheck(lambda w: np.sum(doubling(w) ** 2), w, gradient=lambda w: 4 * doubling(w))
    assert_equal(w, W)


@pytest.mark.parametrize(
    ("f", "gradient", "error", "message"),
    [
        (lambda w: abs(w - 1).sum(), lambda w: np.sign(w - 1), GradcheckError, r"kink or a jump near w\[0\]"),
        (lambda w: np.log(w).sum(), np.reciprocal, GradcheckError, "the cost is nan"),
        (lambda w: w.sum() * rng.normal(), np.ones_like, GradcheckError, "random"),
        (lambda w: W @ W, lambda w: 2 * w, GradcheckError, "the cost does not change with it"),
        (lambda w: 1e13 + w.sum() / 1e4, lambda w: w / 1e4, GradcheckError, "rounding hides slopes"),
        (lambda w: np.float32(0.7 + w.sum() / 1e6), lambda w: w / 1e6, GradcheckError, "rounds to float32"),
        (lambda w: np.log(w * w + 1e-3).sum(), lambda w: 2 / w, GradcheckError, "an epsilon in only one"),
        (np.sum, lambda w: (w, w), GradcheckError, "2 gradients were returned for 1 arguments"),
        (np.sin, np.cos, ValueError, r"one real number.*shape \(3,\)"),
        (np.sum, lambda w: None, TypeError, "return their gradients"),
        (np.sum, np.ones(3), TypeError, "must be a function"),
    ],
)
def test_what_cannot_be_checked_says_why(f, gradient, error, message):
    with pytest.raises(error, match=message):
        gradcheck(f, W, gradient=gradient)


def test_a_gradient_of_another_structure():
    with pytest.raises(GradcheckError, match="for a dict of 5 parameters the gradient is a list of 7"):
        gradcheck(cost, P, gradient=lambda p: list(backprop(p).values()))


def test_complex_parameters():
    def f(z):
        return np.sum(z.real**2 + z.imag**2)

    z = np.array([1 + 2j, -3j])
    assert gradcheck(f, z, gradient=lambda z: 2 * z)
    assert "conjugated" in verdicts(f, z, gradient=lambda z: 2 * z.conj())["z"]
    assert "2 times too small" in verdicts(f, z, gradient=lambda z: z)["z"]


def test_a_gradient_that_is_zero_up_to_rounding_passes():
    def f(w, b):
        return nn.cross_entropy(w + b, 0)

    assert gradcheck(f, W, 0.3, gradient=lambda w, b: (g := nn.softmax(w) - np.eye(3)[0], g.sum()))
