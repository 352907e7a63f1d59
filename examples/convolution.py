"""A small convolutional network on the digits. The convolution is a sliding window and a matrix product."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn


class Convolution(nn.Module):
    """3×3 filters over images of shape (batch, height, width, channels)."""

    def __init__(self, channels, filters, rng):
        self.linear = nn.Linear(channels * 9, filters, rng=rng, dtype=np.float32)

    def forward(self, x):
        patches = sliding_window_view(x, (3, 3), axis=(1, 2))
        return self.linear(patches.reshape(*patches.shape[:3], -1))


def max_pool(x):
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def network(rng=0):
    rng = np.random.default_rng(rng)
    return nn.Sequential(
        *(Convolution(1, 16, rng), nn.relu),  # 8×8 -> 6×6
        *(Convolution(16, 32, rng), nn.relu),  # -> 4×4
        max_pool,  # -> 2×2
        lambda x: x.reshape(len(x), -1),
        nn.Linear(2 * 2 * 32, 10, rng=rng, dtype=np.float32),
    )


def main(out=Path("out")):
    digits = load_digits()
    x, x_test, y, y_test = train_test_split(digits.images[..., None] / 16, digits.target, random_state=0)
    model = network()
    opt = nn.Adam(model.parameters(), lr=5e-3)
    history = nn.fit(model, x, y, optimizer=opt, epochs=20, validation=(x_test, y_test), rng=0)
    print(f"held-out accuracy {history.val_accuracy[-1]:.1%}")

    figure, axes = plt.subplots(2, 8, figsize=(8, 2.4), layout="constrained")
    for ax, weights in zip(axes.flat, model[0].linear.weight.numpy(), strict=True):
        ax.imshow(weights.reshape(3, 3), cmap="RdBu", vmin=-0.8, vmax=0.8)
        ax.axis("off")
    figure.suptitle("the first layer's filters")
    out.mkdir(exist_ok=True)
    figure.savefig(out / "filters.png")
    return history.val_accuracy[-1]


if __name__ == "__main__":
    main()
