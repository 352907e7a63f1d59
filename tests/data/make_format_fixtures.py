"""Writes `resume_<format>.safetensors`, in the format of whichever release is imported."""

from pathlib import Path

import numpy as np

import nn
from autograd import Tensor

X, Y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2


class Net(nn.Module):
    def __init__(self, seed):
        self.body = {"mlp": nn.MLP([3, 5, 2], nn.relu, dropout=0.3, rng=seed)}
        self.scale = Tensor(1.0 + seed, requires_grad=True)
        self.shift = Tensor(np.full(3, seed + 0.5))
        self.tied = self.body["mlp"].layers[0].bias
        self.mean, self.calls = np.zeros(2), 0

    def forward(self, x):
        y = self.body["mlp"](x - self.shift) * self.scale
        self.mean, self.calls = 0.9 * self.mean + 0.1 * y.numpy().mean(0), self.calls + 1
        return y


def train(model, opt, steps):
    for _ in range(steps):
        opt.zero_grad()
        nn.cross_entropy(model(X), Y).backward()
        opt.step()
        opt.lr *= 0.9


def start():
    model = Net(0)
    model.late = Tensor([1, 2])
    return model, nn.AdamW(model.parameters(), 0.1, betas=(0.5, 0.6))


if __name__ == "__main__":
    model, opt = start()
    train(model, opt, 3)
    nn.save(model, Path(__file__).with_name(f"resume_{nn.files.FORMAT_VERSION}.safetensors"), opt)
