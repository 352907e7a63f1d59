"""nn, against its formulas."""

import numpy as np

import nn
from autograd import Tensor

from .table import M, T, V, between, integers, positive, real, sample


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def _gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def _weighted_loss(x, labels, w):
    return -(w[labels] * np.log(_softmax(x))[np.arange(len(x)), labels]).sum() / w[labels].sum()


def _layer_norm(x, w, b):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b


LINEAR, UNBIASED, NORM, TABLE = (nn.Linear(3, 2), nn.Linear(3, 2, bias=False), nn.LayerNorm(3), nn.Embedding(4, 3))

sample(nn.sigmoid, M, reference=_sigmoid)
sample(nn.tanh, M, reference=np.tanh)
sample(nn.relu, M, reference=lambda x: x * (x > 0))
sample(lambda x: (Tensor(True) * x).relu().sigmoid(), M, reference=lambda x: 1 / (1 + np.exp(-x * (x > 0))))
sample(nn.gelu, M, reference=_gelu)
sample(lambda x: (nn.softmax(x), nn.softmax(x, 0)), M, reference=lambda x: (_softmax(x), _softmax(x, 0)))
sample(nn.log_softmax, T, reference=lambda x: np.log(_softmax(x)))
sample(nn.logsumexp, M, reference=lambda x: np.log(np.exp(x).sum(-1)))
sample(nn.mse_loss, M, M, reference=lambda x, t: np.mean((x - t) ** 2))
sample(
    nn.binary_cross_entropy_with_logits,
    *(M, between(0.1, 0.9, 2, 3)),
    reference=lambda x, t: -np.mean(t * np.log(_sigmoid(x)) + (1 - t) * np.log(_sigmoid(-x))),
)
sample(nn.cross_entropy, M, integers(0, 3, 2), reference=lambda x, y: _weighted_loss(x, y, np.ones(3, x.dtype)))
sample(nn.cross_entropy, M, positive(2, 3), reference=lambda x, t: -np.sum(t * np.log(_softmax(x))) / 2)
sample(lambda x, y, w: nn.cross_entropy(x, y, weight=w), M, integers(0, 3, 2), positive(3), reference=_weighted_loss)
sample(
    lambda x, t: nn.cross_entropy(x, t, reduction="none"),
    *(T, positive(2, 3, 4)),
    reference=lambda x, t: -np.sum(t * np.log(_softmax(x)), -1),
)
for shape in ((3,), (4, 3), (2, 2, 3)):
    sample(
        lambda x, w, b: nn.functional_call(LINEAR, {"weight": w, "bias": b}, x),
        *(real(*shape), M, real(2)),
        reference=lambda x, w, b: x @ w.T + b,
    )
sample(lambda x, w: nn.functional_call(UNBIASED, {"weight": w}, x), M, M, reference=lambda x, w: x @ w.T)
sample(lambda x, w, b: nn.functional_call(NORM, {"weight": w, "bias": b}, x), M, V, V, reference=_layer_norm)
sample(
    lambda w, i: nn.functional_call(TABLE, {"weight": w}, i),
    real(4, 3),
    integers(0, 4, 2, 3),
    reference=lambda w, i: w[i],
)
sample(lambda x: nn.max_pool2d(x, 2), real(1, 2, 4, 2), reference=lambda x: x.reshape(1, 2, 2, 2, 1, 2).max((3, 5)))
