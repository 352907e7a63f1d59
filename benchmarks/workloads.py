"""What is timed. This file imports only NumPy, so every library's process builds the same data from it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from gradbench import GRADBENCH
from networks import NETWORKS
from transforms import TRANSFORMS


@dataclass(frozen=True)
class Training:
    """Forward, mean cross-entropy, backward, an update, and the loss as a Python float."""

    sizes: tuple[int, ...]
    batch: int
    dtype: str = "float32"
    activation: str = "sigmoid"
    adam: bool = False
    dropout: float = 0.0
    layer_norm: bool = False
    vocabulary: int = 0  # if set, the input is 4 tokens whose embeddings are joined
    inference: bool = False  # the forward pass alone, giving the first logit

    @property
    def lr(self):
        return 1e-3 if self.adam else 0.05

    def data(self):
        """The batch, the labels, each layer's (weight, bias), and the embedding table."""
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.batch, self.sizes[0])).astype(self.dtype)
        layers = [
            ((rng.uniform(-1, 1, (n_out, n_in)) / n_in**0.5).astype(self.dtype), np.zeros(n_out, self.dtype))
            for n_in, n_out in pairwise(self.sizes)
        ]
        table = rng.standard_normal((self.vocabulary, self.sizes[0] // 4)).astype(self.dtype)
        if self.vocabulary:
            x = rng.integers(self.vocabulary, size=(self.batch, 4))
        return x, rng.integers(self.sizes[-1], size=self.batch), layers, table


@dataclass(frozen=True)
class LeNet:
    """A training step of two 5×5 convolutions, each with relu and 2×2 max pooling, then three linear layers."""

    batch: int
    lr: float = 0.05
    paddings = (2, 0)

    def data(self):
        """The images as (N, C, H, W), the labels, and each layer's (weight, bias)."""
        rng = np.random.default_rng(0)
        shapes = [(6, 1, 5, 5), (16, 6, 5, 5), (120, 400), (84, 120), (10, 84)]
        weights = [(rng.uniform(-1, 1, shape) * (3 / np.prod(shape[1:])) ** 0.5).astype("float32") for shape in shapes]
        x = rng.standard_normal((self.batch, 1, 28, 28)).astype("float32")
        return x, rng.integers(10, size=self.batch), [(w, np.zeros(len(w), "float32")) for w in weights]


@dataclass(frozen=True)
class Gradient:
    """Value and gradient of `f(xp, *args)`, NumPy in and out. `xp` is the library's NumPy-like module."""

    f: Callable
    shapes: tuple[tuple[int, ...], ...]
    dtype: str = "float64"
    hvp: bool = False  # the gradient of (gradient · first argument), a Hessian-vector product

    def data(self):
        rng = np.random.default_rng(0)
        return [rng.uniform(-0.9, 0.9, shape).astype(self.dtype) for shape in self.shapes]


@dataclass(frozen=True)
class Scalars:
    """300 operations on single numbers, forward and backward."""

    f: Callable

    def data(self):
        return [0.9, 0.3, 1.1]


def arithmetic(a, b, c):
    y = a
    for _ in range(60):
        y = (y * a + b) / c - y * 0.1
    return y


def sums_and_products(a, b, c):
    y = c
    for _ in range(150):
        y = y * a + b
    return y


def rosenbrock(xp, x):
    return xp.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1.0 - x[:-1]) ** 2)


def recurrence(xp, w, u, xs):
    h = xp.tanh(xs[0] @ u)
    for t in range(1, 30):
        h = xp.tanh(h @ w * 0.2 + xs[t] @ u)
    return xp.sum(h * h)


def attention(xp, x, wq, wk, wv):
    q, k, v = x @ wq, x @ wk, x @ wv
    scores = xp.exp(q @ xp.swapaxes(k, 1, 2) * 0.02)
    return xp.mean(((scores / xp.sum(scores, axis=-1, keepdims=True)) @ v) ** 2)


def convolution(xp, kernels, images):
    return xp.mean(xp.tanh(xp.convolve_images(images, kernels)) ** 2)


MAIN = {
    "tiny": Training((6, 4, 2, 2), 1, "float64"),
    "moons": Training((2, 16, 16, 2), 100),
    "digits": Training((64, 64, 10), 32),
    "mnist": Training((784, 128, 10), 64),
    "wide": Training((784, 512, 512, 10), 256),
    "scalar": Scalars(arithmetic),
    "rosenbrock": Gradient(rosenbrock, ((1000,),)),
}

WIDTH = {
    "13-27-3, batch 7": Training((13, 27, 3), 7),
    "100-50-50-50-5, batch 48": Training((100, 50, 50, 50, 5), 48),
    "300-200-20, batch 128": Training((300, 200, 20), 128),
    "20-32-4, batch 2000": Training((20, 32, 4), 2000),
    "digits, tanh": Training((64, 64, 10), 32, activation="tanh"),
    "digits, relu": Training((64, 64, 10), 32, activation="relu"),
    "digits, gelu": Training((64, 64, 10), 32, activation="gelu"),
    "digits, float64": Training((64, 64, 10), 32, "float64"),
    "digits, Adam": Training((64, 64, 10), 32, adam=True),
    "mnist, relu, Adam": Training((784, 128, 10), 64, activation="relu", adam=True),
    "digits, dropout": Training((64, 64, 10), 32, dropout=0.2),
    "digits, LayerNorm": Training((64, 64, 10), 32, layer_norm=True),
    "digits, embeddings": Training((64, 64, 10), 32, vocabulary=500),
    "digits, inference": Training((64, 64, 10), 32, inference=True),
    "mnist, inference": Training((784, 128, 10), 64, inference=True),
    "scalar, + and × only": Scalars(sums_and_products),
    "recurrence, 30 steps": Gradient(recurrence, ((32, 32), (8, 32), (30, 16, 8)), "float32"),
    "attention": Gradient(attention, ((8, 16, 32), (32, 32), (32, 32), (32, 32)), "float32"),
    "Hessian-vector product": Gradient(rosenbrock, ((1000,),), hvp=True),
    "convolution": Gradient(convolution, ((3, 3, 8), (32, 8, 8)), "float32"),
    "LeNet, batch 32": LeNet(32),
}


def _positive_definite(xp, a):
    return a @ a.T + xp.eye(a.shape[0], dtype=a.dtype) * a.shape[0]


_FAMILIES = {  # each a function of one square matrix
    "arithmetic": lambda xp, a: xp.sum(a * a / (2.0 + a) - a),
    "exp and log": lambda xp, a: xp.sum(xp.log1p(xp.exp(a))),
    "trigonometry": lambda xp, a: xp.sum(xp.sin(a) * xp.tanh(a)),
    "hypot, arctan2": lambda xp, a: xp.sum(xp.arctan2(a, xp.hypot(a, 1.0 + a))),
    "logaddexp": lambda xp, a: xp.sum(xp.logaddexp(a, a * a)),
    "where": lambda xp, a: xp.sum(xp.where(a > 0, a * a, xp.exp(a))),
    "maximum, clip": lambda xp, a: xp.sum(xp.maximum(xp.clip(a, -0.5, 0.5), a * a)),
    "mean, var": lambda xp, a: xp.sum(xp.mean(a, axis=0) * xp.var(a, axis=1)),
    "max": lambda xp, a: xp.sum(xp.amax(a, axis=1)),
    "prod": lambda xp, a: xp.sum(xp.prod(1.0 + 0.01 * a, axis=1)),
    "cumsum": lambda xp, a: xp.sum(xp.cumsum(a, axis=1) * a),
    "cumprod": lambda xp, a: xp.sum(xp.cumprod(1.0 + 0.01 * a, axis=1)),
    "sort": lambda xp, a: xp.sum(xp.sort(a.reshape(-1)) * a.reshape(-1)),
    "reshape, join": lambda xp, a: xp.sum(xp.concatenate([a, a.T]).reshape(-1) ** 2),
    "tile, roll": lambda xp, a: xp.sum(xp.tile(xp.roll(a, 1, 0), (2, 1)) ** 2),
    "slices": lambda xp, a: xp.sum(a[1:, ::2] * a[:-1, ::2]),
    "integer index": lambda xp, a: xp.sum(a[np.arange(a.shape[0]) // 2] ** 2),
    "complex": lambda xp, a: xp.sum(xp.real(xp.exp(1j * a) / (2.0 + 1j * a))),
    "fft": lambda xp, a: xp.sum(xp.real(xp.fft.ifft2(xp.fft.fft2(a) * a))),
    "rfft": lambda xp, a: xp.sum(xp.fft.irfft(xp.fft.rfft(xp.concatenate([a, a], axis=1)) ** 2) ** 2),
    "gradient": lambda xp, a: xp.sum(xp.gradient(xp.tile(a, (2, 2)))[1] ** 2),
    "trapezoid": lambda xp, a: xp.sum(xp.trapezoid(a * a)),
    "quantile": lambda xp, a: xp.sum(xp.quantile(a, 0.3, 1)),
    "nanmean": lambda xp, a: xp.sum(xp.nanmean(a, 0) ** 2),
    "cov": lambda xp, a: xp.sum(xp.cov(a) ** 2),
    "matmul": lambda xp, a: xp.sum((a @ a) ** 2),
    "einsum": lambda xp, a: xp.sum(xp.einsum("ij,kj->ik", a, a) ** 2),
    "norm": lambda xp, a: xp.linalg.norm(a),
    "solve": lambda xp, a: xp.sum(xp.linalg.solve(_positive_definite(xp, a), a[0])),
    "slogdet": lambda xp, a: xp.linalg.slogdet(a)[1],
    "cholesky": lambda xp, a: xp.sum(xp.linalg.cholesky(_positive_definite(xp, a))),
    "eigh": lambda xp, a: xp.sum(xp.linalg.eigh(a + a.T)[0] ** 2),
    "svd": lambda xp, a: xp.sum(xp.linalg.svd(a, full_matrices=False)[1]),
    "qr": lambda xp, a: xp.sum(xp.linalg.qr(_positive_definite(xp, a))[0] * a),
    "expm": lambda xp, a: xp.sum(xp.expm(a / a.shape[0])),
    "triangular solve": lambda xp, a: xp.sum(xp.solve_triangular(_positive_definite(xp, a), a)),
    "special functions": lambda xp, a: xp.sum(xp.gammaln(2.0 + a) * xp.erf(a)),
    "stats": lambda xp, a: xp.sum(xp.norm_logpdf(a, a[0], 2.0 + a[1])),
}
FAMILIES = {f"{name}, {n}×{n}": Gradient(f, ((n, n),)) for name, f in _FAMILIES.items() for n in (3, 1000)}

SUITES = {"main": MAIN, "width": WIDTH, "families": FAMILIES, "transforms": TRANSFORMS}
SUITES |= {"gradbench": GRADBENCH, "networks": NETWORKS}
ALL = MAIN | WIDTH | FAMILIES | TRANSFORMS | GRADBENCH | NETWORKS
