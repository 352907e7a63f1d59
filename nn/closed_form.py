"""Backpropagation through a sigmoid MLP, worked out on paper and written in plain NumPy.

Nothing here uses the engine, so the tests can hold the engine against it. The numbers in brackets are
those of the equations in docs/backprop.md. Each sample is a row, so W h is written `h @ W.T`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Array = np.ndarray


class Backprop(NamedTuple):
    """The mean loss, and for each layer δ = ∂L/∂u, ∂L/∂W and ∂L/∂b."""

    loss: float
    deltas: list[Array]
    weight_grads: list[Array]
    bias_grads: list[Array]


def sigmoid(u: Array) -> Array:
    h: Array = 1 / (1 + np.exp(-u))  # (4)
    return h


def softmax(y: Array) -> Array:
    e = np.exp(y - y.max(axis=-1, keepdims=True))
    y_hat: Array = e / e.sum(axis=-1, keepdims=True)  # (5)
    return y_hat


def backprop(weights: Sequence[Array], biases: Sequence[Array], x: Array, t: Array) -> Backprop:
    """For one sample `x` with a one-hot target `t`, or for a batch of rows."""
    hs = [np.atleast_2d(x)]
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        u = hs[-1] @ W.T + b  # (1)
        hs.append(sigmoid(u))  # (2)
    y = hs[-1] @ weights[-1].T + biases[-1]  # (3)
    y_hat, rows = softmax(y), len(y)
    loss = -np.sum(t * np.log(y_hat)) / rows  # (7)

    deltas = [(y_hat - t) / rows]  # (10)
    for W, h in zip(weights[:0:-1], hs[:0:-1], strict=True):
        deltas.insert(0, (deltas[0] @ W) * h * (1 - h))  # (15), as σ′(u) = h (1 - h)
    weight_grads = [delta.T @ h for delta, h in zip(deltas, hs, strict=True)]  # (12, 16)
    bias_grads = [delta.sum(axis=0) for delta in deltas]  # (13)
    return Backprop(float(loss), deltas if x.ndim > 1 else [d[0] for d in deltas], weight_grads, bias_grads)
