"""The numbered equations of docs/backprop.md, held against the engine."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import Tensor, grad, jacobian
from nn import closed_form


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def random_model(sizes, rng, scale=1.0):
    model = nn.MLP(sizes)
    for p in model.parameters():
        p.data = rng.normal(0, scale, p.shape)
    return model


class Example:
    """One sample through a 6-4-2-2 network, after a backward pass. Lists are indexed by layer, from 1."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.model, self.x, self.t = random_model([6, 4, 2, 2], rng), rng.normal(size=6), np.array([0.0, 1.0])
        us = self.model.preactivations(self.x)
        self.loss = nn.cross_entropy(us[-1], self.t)
        self.loss.backward()
        self.u, self.delta = [None, *(u.numpy() for u in us)], [None, *(u.grad for u in us)]
        self.h = [self.x, *(1 / (1 + np.exp(-u)) for u in self.u[1:3])]
        self.W, self.b = ([None, *(p.numpy() for p in self.model.parameters()[k::2])] for k in (0, 1))
        self.dW, self.db = ([None, *(p.grad for p in self.model.parameters()[k::2])] for k in (0, 1))
        self.y_hat = np.exp(self.u[3]) / np.exp(self.u[3]).sum()

    def logits_by(self, name):
        return jacobian(lambda p: nn.functional_call(self.model, {name: p}, self.x))(self.model.state_dict()[name])


@pytest.fixture
def e():
    return Example()


def test_the_page_counts_from_1_and_each_number_has_a_test():
    page = (Path(__file__).parents[2] / "docs/backprop.md").read_text("utf-8")
    numbers = [int(n) for n in re.findall(r"^\| (\d+) \|", page, re.MULTILINE)]
    tested = {int(n) for name in globals() if name.startswith("test_eq_") for n in re.findall(r"\d+", name)}
    assert numbers == list(range(1, len(numbers) + 1)) == sorted(tested)


def test_eq_1_2_hidden_layers(e):
    for k in (1, 2):
        close(e.u[k], e.W[k] @ e.h[k - 1] + e.b[k])


def test_eq_3_logits(e):
    close(e.model(e.x).numpy(), e.W[3] @ e.h[2] + e.b[3])


def test_eq_4_sigmoid():
    x = np.linspace(-700, 700, 141)
    assert_allclose(nn.sigmoid(Tensor(x)), 1 / (1 + np.exp(-x)), rtol=1e-14)


def test_eq_5_softmax(e):
    close(nn.softmax(Tensor(e.u[3])), e.y_hat)


def test_eq_6_initial_values():
    layer = nn.MLP([400, 100], rng=0).layers[0]
    draws = np.sort(layer.weight.numpy().ravel()) / np.sqrt(1 / 400)
    assert draws[0] >= -1 and draws[-1] <= 1
    assert_allclose(draws, np.linspace(-1, 1, draws.size), atol=0.02)
    assert_array_equal(layer.bias.numpy(), np.zeros(100))


def test_eq_7_cross_entropy(e):
    close(e.loss.item(), -np.sum(e.t * np.log(e.y_hat)))


def test_gradient_descent(e):
    nn.SGD(e.model.parameters(), lr=0.3).step()
    for k, layer in enumerate(e.model.layers, 1):
        close(layer.weight.numpy(), e.W[k] - 0.3 * np.outer(e.delta[k], e.h[k - 1]))
        close(layer.bias.numpy(), e.b[k] - 0.3 * e.delta[k])


def test_eq_8_loss_by_probabilities(e):
    close(grad(lambda y_hat: -np.sum(e.t * np.log(y_hat)))(e.y_hat), -e.t / e.y_hat)


def test_eq_9_softmax_jacobian(e):
    close(jacobian(nn.softmax)(e.u[3]), e.y_hat[:, None] * (np.eye(2) - e.y_hat))


def test_eq_10_output_error(e):
    close(e.delta[3], e.y_hat - e.t)


def test_eq_11_logits_by_weights(e):
    close(e.logits_by("layers.2.weight").numpy(), np.einsum("li,j->lij", np.eye(2), e.h[2]))


def test_eq_12_output_weights(e):
    close(e.dW[3], np.outer(e.y_hat - e.t, e.h[2]))


def test_eq_11_logits_by_biases(e):
    close(e.logits_by("layers.2.bias").numpy(), np.eye(2))


def test_eq_13_biases(e):
    for k in (1, 2, 3):
        close(e.db[k], e.delta[k])


def test_eq_14_hidden_weights_entry_by_entry(e):
    for k in (1, 2):
        close(e.dW[k], np.einsum("l,li,i,j->ij", e.delta[k + 1], e.W[k + 1], e.h[k] * (1 - e.h[k]), e.h[k - 1]))


def test_eq_15_backward_recursion(e):
    for k in (1, 2):
        close(e.delta[k], (e.W[k + 1].T @ e.delta[k + 1]) * e.h[k] * (1 - e.h[k]))


def test_eq_16_hidden_weights(e):
    for k in (1, 2):
        close(e.dW[k], np.outer(e.delta[k], e.h[k - 1]))


LOSSES = {
    "class numbers": lambda y, t: nn.cross_entropy(y, t.argmax(-1)),
    "one-hot rows": nn.cross_entropy,
    "spelled out": lambda y, t: -np.sum(t * np.log(nn.softmax(y)), axis=-1).mean(),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=list(LOSSES))
@given(
    sizes=st.lists(st.integers(1, 7), min_size=2, max_size=6).filter(lambda sizes: sizes[-1] > 1),
    batch=st.sampled_from([(), (1,), (2,), (9,)]),
    scale=st.floats(0.01, 3),
    seed=st.integers(0, 2**32),
)
def test_any_network_equals_the_closed_form_and_differences(loss, sizes, batch, scale, seed):
    rng = np.random.default_rng(seed)
    model, x = random_model(sizes, rng, scale), rng.normal(size=(*batch, sizes[0]))
    t = np.eye(sizes[-1])[rng.integers(sizes[-1], size=batch)]
    us = model.preactivations(x)
    cost = loss(us[-1], t)
    cost.backward()
    weights, biases = ([p.numpy() for p in model.parameters()[k::2]] for k in (0, 1))
    expected = closed_form.backprop(weights, biases, x, t)
    close(cost.item(), expected.loss)

    def loss_with(layer, weight=0.0, bias=0.0, u=0.0):
        h = x
        for k, (W, b) in enumerate(zip(weights, biases, strict=True)):
            y = h @ (W + weight).T + b + bias + u if k == layer else h @ W.T + b
            h = closed_form.sigmoid(y)
        return -np.sum(t * np.log(closed_form.softmax(y)), axis=-1).mean()

    for k, _ in enumerate(pairwise(sizes)):
        found = {"u": us[k].grad, "weight": model.layers[k].weight.grad, "bias": model.layers[k].bias.grad}
        formulas = (expected.deltas[k], expected.weight_grads[k], expected.bias_grads[k])
        for (name, gradient), formula in zip(found.items(), formulas, strict=True):
            close(gradient, formula)
            step = rng.normal(size=gradient.shape) * 1e-6
            difference = (loss_with(k, **{name: step}) - loss_with(k, **{name: -step})) / 2
            assert np.sum(gradient * step) == pytest.approx(difference, rel=1e-6, abs=1e-13)
