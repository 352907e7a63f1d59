"""A small convolutional network on the digits."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn


def network():
    options = {"rng": np.random.default_rng(0), "dtype": np.float32}
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, **options), nn.relu),  # 8×8 -> 6×6
        *(nn.Conv2d(16, 32, 3, **options), nn.BatchNorm(32, dtype=np.float32), nn.relu),  # -> 4×4
        partial(nn.max_pool2d, size=2),  # -> 2×2
        nn.flatten,
        nn.Linear(32 * 2 * 2, 10, **options),
    )


def main(out=Path("out")):
    digits = load_digits()
    x, x_test, y, y_test = train_test_split(digits.images[:, None] / 16, digits.target, random_state=0)
    model = network()
    print(nn.summary(model, x[:32], y[:32]))
    opt = nn.Adam(model.parameters(), lr=5e-3)
    history = nn.fit(model, x, y, optimizer=opt, epochs=8, validation=(x_test, y_test), rng=0)
    print(f"held-out accuracy {history.val_accuracy[-1]:.1%}")

    figure, axes = plt.subplots(2, 8, figsize=(8, 2.4), layout="constrained")
    for ax, weights in zip(axes.flat, model[0].weight.numpy()[:, 0], strict=True):
        ax.imshow(weights, cmap="RdBu", vmin=-0.8, vmax=0.8)
        ax.axis("off")
    figure.suptitle("the first layer's filters")
    out.mkdir(exist_ok=True)
    figure.savefig(out / "filters.png")
    return history.val_accuracy[-1]


if __name__ == "__main__":
    main()
