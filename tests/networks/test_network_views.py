"""draw_network, summary and a module's repr, as a reader sees them."""

import copy
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import Tensor, no_grad
from nn.closed_form import backprop, sigmoid, softmax

X = np.random.default_rng(0).normal(size=(6, 2))
SVG = "{http://www.w3.org/2000/svg}"


def labels(picture):
    """The text of each node, by its name."""
    nodes = ElementTree.fromstring(picture.pipe("svg")).iterfind(f".//{SVG}g[@class='node']")
    return {
        node.findtext(f"{SVG}title"): " ".join(" ".join(text.text for text in node.iter(f"{SVG}text")).split())
        for node in nodes
    }


def show(number):
    return f"{number:.3g}".replace("-", "−")


def on_paper(model, x, t):
    return backprop(*([getattr(layer, p).numpy() for layer in model.layers] for p in ("weight", "bias")), x, t)


def test_edges_show_sign_and_size_and_wide_layers_are_abridged():
    body = nn.draw_network(nn.MLP.from_theta([[-4, 1, 2]])).body
    bias, small, large = (line for line in body if ":e ->" in line)
    assert "#c0392b" in bias and "#2166ac" in small and "#2166ac" in large
    widths = [float(line.split("penwidth=")[1].split()[0].rstrip("]")) for line in (small, large, bias)]
    assert widths == sorted(set(widths))
    shown = labels(nn.draw_network(nn.MLP([784, 10]), x=np.ones(784), target=4))
    assert {"input 784 units", "778 more"} <= set(shown.values()) and shown["prediction4"].endswith("t₅ = 1")


@pytest.mark.parametrize(("x", "target"), [([1, 0.5], 1), (np.array([[1, 0.5]]), [1]), ((1, 0.5), [0, 1])])
def test_the_figure_holds_the_numbers_of_backpropagation(x, target):
    model = nn.MLP([2, 3, 2], dropout=0.5, rng=0)
    shown, paper = labels(nn.draw_network(model, x=x, target=target)), on_paper(model, np.array([1, 0.5]), [0, 1])
    first, second = (layer.weight.numpy() for layer in model.layers)
    h = sigmoid(first @ [1, 0.5])
    assert shown["u1_2"] == f"h⁽¹⁾₃ {show(h[2])} δ {show(paper.deltas[0][2])}"
    assert shown["u0_1_u1_2"] == f"{show(first[2, 1])} ∂ {show(paper.weight_grads[0][2, 1])}"
    assert shown["u1_bias_u2_0"] == f"0 ∂ {show(paper.bias_grads[1][0])}"
    assert shown["prediction1"] == f"ŷ₂ = {show(softmax(second @ h)[1])} t₂ = 1"
    assert shown["loss"] == f"loss L = {show(paper.loss)}"


class Backwards(nn.Module):
    def __init__(self):
        self.out, self.hidden = nn.Linear(2, 2, rng=0), nn.Linear(2, 2, rng=1)

    def forward(self, x):
        return self.out(np.tanh(self.hidden(x)))


class Forked(Backwards):
    def forward(self, x):
        return self.out(x) + self.hidden(x)


def test_layers_stand_in_the_order_of_the_forward_pass(tmp_path):
    model = Backwards()
    assert labels(nn.draw_network(model, tmp_path / "a.png"))["u0_0_u1_0"] == show(model.hidden.weight.numpy()[0, 0])
    assert int.from_bytes((tmp_path / "a.png").read_bytes()[16:20]) > 1200
    assert [row.path for row in nn.summary(model, X).rows] == ["hidden", "out"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Forked(), {}, "chain"),
        (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), lambda x: x), {"x": X}, "one sample"),
        (nn.Linear(2, 2), {"target": 1}, "pass x="),
        (nn.LayerNorm(2), {}, "needs Linear"),
    ],
)
def test_what_cannot_be_drawn(model, options, message):
    with pytest.raises(ValueError, match=message):
        nn.draw_network(model, **options)


def test_a_summary_holds_the_sizes_of_backpropagation():
    def rms(array):
        return np.sqrt(np.mean(array**2))

    model, y = nn.MLP([2, 3, 2], rng=0), np.arange(6) % 2
    for p in model.layers[0].parameters():
        p.requires_grad = False
    with no_grad(), pytest.raises(ValueError, match="outside no_grad"):
        nn.summary(model, X, y)
    table = nn.summary(model, X, y)
    (first, activation, last), paper = table.rows, on_paper(model, X, np.eye(2)[y])
    u = X @ model.layers[0].weight.numpy().T
    assert (first[:4], activation[:4]) == (("layers.0", "Linear", (6, 3), 9), ("", "sigmoid", (6, 3), 0))
    assert_allclose([first.activation, activation.activation], [rms(u), rms(sigmoid(u))])
    assert_allclose([first.delta, last.delta], list(map(rms, paper.deltas)))
    assert (first.weight_gradient, last.weight_gradient) == (None, pytest.approx(rms(paper.weight_grads[1])))
    assert str(table).splitlines()[-1] == f"17 parameters, loss {paper.loss:.4g}"


class Busy(nn.Module):
    def __init__(self):
        self.body = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), nn.Dropout().eval(), nn.Dropout(), nn.Linear(2, 2))
        self.calls, self.log, self.mean, self.rng = 0, [], np.zeros(2), np.random.default_rng(0)
        self.total = Tensor(np.zeros(2))

    def forward(self, x):
        self.calls += 1
        self.mean += self.rng.random()
        self.last = self.body(x)
        self.total += self.last.sum(0)
        self.log.append(self.last.sum().item())
        return self.last


@pytest.mark.parametrize(
    "look", [lambda m: nn.summary(m, X, [0] * 6), lambda m: nn.draw_network(m, x=X[:1], target=[0])]
)
def test_a_look_leaves_the_model_as_it_was(look):
    untouched = copy.deepcopy(model := Busy())
    model.body[0].bias.grad = [1, 2]
    look(model)
    assert_equal([p.grad for p in model.parameters()], [None, [1, 2], None, None, None, None])
    assert vars(model).keys() == vars(untouched).keys() and not model.total.requires_grad
    assert_equal(*([m(X).numpy(), m.state_dict(), m.calls, m.log, m.mean] for m in (model, untouched)))


def test_notebook_forms_keep_names_as_text():
    model = nn.Sequential(nn.Linear(2, 1), lambda x: x)
    cells = [cell.text for cell in ElementTree.fromstring(f"<p>{nn.summary(model, X)._repr_html_()}</p>").iter("td")]
    assert {"<lambda>", "Linear", "(6, 1)"} <= set(cells)
    assert repr(model) == "Sequential(\n  0: Linear(weight: (1, 2), bias: (1,))\n  1: <lambda>\n)"
