"""Pictures of graphs and networks. `python examples/pictures.py docs/img` redraws those in the docs."""

import sys
from pathlib import Path

import numpy as np

import nn
from autograd import Tensor, draw


def neuron():
    w = Tensor(-3.0, requires_grad=True, name="w")
    b = Tensor(6.5, requires_grad=True, name="b")
    y = np.tanh(w * 2.0 + b)
    y.backward()
    return y


def shared():
    x = Tensor(2.0, requires_grad=True, name="x")
    u = 3 * x
    u.name = "u"
    y = u * u + u
    y.backward()
    return y


def backward_through(model, x, loss, name="loss"):
    cost = loss(model(x))
    cost.name = name
    cost.backward()
    return cost


def recurrence():
    w = Tensor([[0.3, -1.1], [1.1, 0.3]], requires_grad=True, name="W")
    h = Tensor([1.0, 0.0], requires_grad=True, name="h0")
    for step in range(1, 501):
        h = np.tanh(w @ h)
        h.name = f"h{step}"
    total = h.sum()
    total.backward()
    return total


def main(out=Path("out")):
    out.mkdir(exist_ok=True)
    mlp = nn.MLP([6, 4, 2, 2], rng=0)
    deep = nn.MLP([6, *[16] * 9, 2], rng=0)
    xnor = nn.MLP.from_theta([[[-30, 20, 20], [10, -20, -20]], [-10, 20, 20]])
    x = np.array([0.0, 0.5, 1.0, 1.0, 0.5, 0.0])
    return [
        draw(neuron(), out / "neuron.svg"),
        draw(backward_through(mlp, x, lambda y: nn.cross_entropy(y, [0, 1])), out / "mlp.svg"),
        draw(backward_through(xnor, [1, 1], nn.sigmoid, "h(x)"), out / "xnor.svg"),
        draw(shared(), out / "shared.svg"),
        draw(backward_through(deep, x, lambda y: nn.cross_entropy(y, 1)), out / "deep.svg"),
        draw(recurrence(), out / "recurrence.svg"),
        nn.draw_network(mlp, out / "mlp_network.svg"),
        nn.draw_network(xnor, out / "xnor_network.svg"),
        nn.draw_network(nn.MLP([2, 3, 2], rng=0), out / "deltas.svg", x=[1.0, 0.5], target=1),
    ]


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
