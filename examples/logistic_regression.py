"""Logistic regression, h(x) = σ(θᵀx). Products of the inputs as extra features bend its boundary."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import grad


def features(x, degree):
    """1, x₁, x₂, x₁², x₁x₂, x₂², ... up to the degree."""
    return np.stack([x[..., 0] ** (n - k) * x[..., 1] ** k for n in range(degree + 1) for k in range(n + 1)], axis=-1)


def train(x, y):
    slope = grad(lambda theta: nn.binary_cross_entropy_with_logits(x @ theta, y))
    theta = np.zeros(x.shape[1])
    for _ in range(1000):
        theta -= slope(theta)
    return theta


def main(out=Path("out")):
    x = np.random.default_rng(0).uniform(-1.5, 1.5, (300, 2))
    inside = np.hypot(x[:, 0] - 0.4, x[:, 1] - 0.3) < 1.1
    grid = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 100)] * 2), axis=-1)
    figure, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
    accuracies = []
    for degree, ax in enumerate(axes, 1):
        theta = train(features(x, degree), inside)
        accuracies.append(np.mean((features(x, degree) @ theta > 0) == inside))
        ax.scatter(*x.T, c=inside, cmap="coolwarm", s=12)
        ax.contour(grid[..., 0], grid[..., 1], features(grid, degree) @ theta, [0], colors="black")
        ax.set(title=f"degree {degree}: {accuracies[-1]:.0%} right", aspect="equal")
        print(ax.get_title())
    out.mkdir(exist_ok=True)
    figure.savefig(out / "logistic_regression.png")
    return accuracies


if __name__ == "__main__":
    main()
