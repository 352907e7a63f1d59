"""Pictures of graphs and networks. `python examples/pictures.py docs/img` redraws those in the docs."""

import sys
from pathlib import Path

import numpy as np
from transformer import CONTEXT, LETTERS, Transformer

import nn
from autograd import Tensor, draw


def draw_product(path):
    a = Tensor(2.0, requires_grad=True)
    b = Tensor(-3.0, requires_grad=True)
    c = a * b
    c.backward()
    return draw(c, path)


def neuron():
    w = Tensor(-3.0, requires_grad=True, name="w")
    b = Tensor(6.5, requires_grad=True, name="b")
    y = np.tanh(w * 2.0 + b)
    y.name = "y"
    y.backward()
    return y


def shared():
    x = Tensor(2.0, requires_grad=True, name="x")
    u = 3 * x
    u.name = "u"
    y = u * u + u
    y.name = "y"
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


class Neuron(nn.Module):
    """As micrograd builds one, with a Tensor for each number."""

    def __init__(self, inputs):
        self.w = [nn.Parameter(np.random.uniform(-0.7, 0.7), name=f"w{k + 1}") for k in range(inputs)]
        self.b = nn.Parameter(0.0, name="b")

    def forward(self, xs):
        return np.tanh(sum((w * x for w, x in zip(self.w, xs, strict=True)), self.b))


def scalar_network():
    np.random.seed(0)
    xs = [Tensor(x, name=f"x{k}") for k, x in enumerate([2.0, 3.0, -1.0], 1)]
    for size in (4, 4, 1):
        xs = [Neuron(len(xs))(xs) for _ in range(size)]
    xs[0].name = "y"
    xs[0].backward()
    return xs[0]


class Residual(nn.Module):
    def __init__(self, channels):
        self.conv1, self.norm1 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm(channels)
        self.conv2, self.norm2 = nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm(channels)

    def forward(self, x):
        h = nn.relu(self.norm1(self.conv1(x)))
        return nn.relu(x + self.norm2(self.conv2(h)))


class ResNet(nn.Module):
    def __init__(self):
        self.stem, self.head = nn.Conv2d(1, 8, 3, padding=1), nn.Linear(8 * 7 * 7, 10)
        self.blocks, self.flatten = [Residual(8), Residual(8)], nn.Flatten()

    def forward(self, images):
        x = nn.relu(self.stem(images))
        for block in self.blocks:
            x = nn.max_pool2d(block(x), 2)
        return self.head(self.flatten(x))


def residual_cnn():
    np.random.seed(0)
    return backward_through(ResNet(), np.random.rand(4, 1, 28, 28), lambda y: nn.cross_entropy(y, [3, 1, 4, 1]))


def transformer():
    np.random.seed(0)
    codes = np.random.randint(len(LETTERS), size=(4, CONTEXT + 1))
    return backward_through(Transformer(), codes[:, :-1], lambda y: nn.cross_entropy(y, codes[:, 1:]))


def main(out=Path("out")):
    out.mkdir(exist_ok=True)
    mlp = nn.MLP([6, 4, 2, 2], rng=0)
    deep = nn.MLP([6, *[16] * 9, 2], rng=0)
    xnor = nn.MLP.from_theta([[[-30, 20, 20], [10, -20, -20]], [-10, 20, 20]])
    x = np.array([0.0, 0.5, 1.0, 1.0, 0.5, 0.0])
    return [
        draw_product(out / "product.svg"),
        draw(scalar_network(), out / "scalars.svg"),
        draw(residual_cnn(), out / "resnet.svg"),
        draw(transformer(), out / "transformer.svg"),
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
