"""One table of samples drives the tests of every operation.

A sample is a function of arrays and a recipe for each argument. Run on ndarrays it is NumPy's own answer.
"""

import ast
import inspect
import operator
from typing import NamedTuple

import numpy as np
from numpy import linalg
from numpy.lib.stride_tricks import sliding_window_view

import nn
from autograd import grad


def real(*shape):
    """Either sign, away from 0."""
    return lambda rng: rng.uniform(0.2, 1.5, shape) * rng.choice([-1, 1], shape)


def between(low, high, *shape):
    return lambda rng: rng.uniform(low, high, shape)


def positive(*shape):
    return between(0.3, 2.0, *shape)


def integers(low, high, *shape):
    return lambda rng: rng.integers(low, high, shape)


def dominant(*shape):
    """Well conditioned, with separate eigenvalues; either triangle gives a positive definite matrix."""
    return lambda rng: rng.uniform(-0.4, 0.4, shape) + np.eye(*shape[-2:]) * (2 + 1.5 * np.arange(shape[-1]))


class Sample(NamedTuple):
    f: object
    recipes: tuple
    reference: object  # for what NumPy has no function of its own
    compiles: bool

    def arguments(self, seed, dtype=np.float64):
        rng = np.random.default_rng(seed)
        arrays = [np.asarray(recipe(rng)) for recipe in self.recipes]
        return [x.astype(dtype) if x.dtype.kind == "f" else x for x in arrays]


SAMPLES = {}
_LAMBDAS = {}
for _node in ast.walk(ast.parse(inspect.getsource(inspect.getmodule(real)))):
    if isinstance(_node, ast.Lambda):
        _LAMBDAS.setdefault(_node.lineno, ast.unparse(_node.body))


def sample(f, *recipes, reference=None, compiles=True):
    name = _LAMBDAS[f.__code__.co_firstlineno] if f.__name__ == "<lambda>" else f.__name__
    while name in SAMPLES:
        name += "'"
    SAMPLES[name] = Sample(f, recipes, reference or f, compiles)


M, V, T = real(2, 3), real(3), real(2, 3, 4)

# Elementwise
for f in (
    *(np.negative, np.positive, np.conjugate, np.real, np.reciprocal, np.absolute, np.fabs, np.square, np.cbrt),
    *(np.exp, np.exp2, np.expm1, np.sin, np.cos, np.tan, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh),
    *(np.deg2rad, np.radians, np.rad2deg, np.degrees, np.sinc, np.nan_to_num),
    *(np.sign, np.floor, np.ceil, np.trunc, np.rint, np.round, np.around, np.signbit, np.logical_not),
    *(np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf),
):
    sample(f, M)
for f in (np.sqrt, np.log, np.log2, np.log10, np.log1p):
    sample(f, positive(2, 3))
for f in (np.arcsin, np.arccos, np.arctanh):
    sample(f, between(-0.9, 0.9, 2, 3))
sample(np.arccosh, between(1.2, 3, 2, 3))
sample(np.sinc, between(-0.12, 0.12, 2, 3))
for f in (
    *(np.add, np.subtract, np.multiply, np.divide, np.remainder, np.fmod, np.floor_divide),
    *(np.maximum, np.minimum, np.fmax, np.fmin, np.hypot, np.arctan2, np.logaddexp, np.logaddexp2),
    *(np.copysign, np.heaviside, np.isclose, np.logical_and, np.logical_or, np.logical_xor),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
):
    sample(f, real(2, 1), V)
for f in (np.power, np.float_power):
    sample(f, positive(2, 1), V)
for f in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift):
    sample(f, integers(-9, 9, 3), integers(0, 4, 3))
sample(lambda x, y: (2 - x) * y / 3 + 1 / x - (-y) % 2 + abs(+x) // 1, real(), real())
sample(lambda x: x**2 + x**3 + x**-1 + 2**x + x**0 + x**1, M)
sample(lambda x: x**0.5 + x**2.5, positive(3))
sample(lambda x, n: x * n + x**n, V, integers(0, 4, 3))
sample(lambda x: x * (~(x > 0) | (x >= 1) & (x != 2) ^ (x <= -1)), M)
sample(lambda x, y: np.where(x > 0, x * y, y), M, V)
sample(lambda x: np.where(x, 1.0, x) + np.where([True, False, True], x, 0), M)
sample(lambda x: np.clip(x, -1, 0.7) + x.clip(None, 0.5) + x.clip(min=0), M)
sample(lambda x, low, high: np.clip(x, low, high), M, between(-1, 0, 3), positive(2, 1))
sample(lambda x: x * x.round(1) + x.conj(), M)
sample(lambda x: grad(lambda y: np.sin(y).sum())(x), M, reference=np.cos)
sample(lambda x: (np.copysign(1, x), np.heaviside(1.5, x), np.uint8([2, 3, 4]) ** x), V)

# Reductions and scans
for f in (
    *(np.sum, np.mean, np.average, np.prod, np.max, np.amax, np.min, np.amin, np.ptp, np.var, np.std),
    *(np.cumsum, np.cumprod, np.diff, np.sort, np.trace, np.argmax, np.argmin, np.argsort),
    *(np.all, np.any, np.count_nonzero),
):
    sample(f, M)
for f in (np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or):
    sample(f.reduce, M)
sample(lambda x: (x.sum(0), x.sum(-1, keepdims=True), x.sum(dtype=x.dtype), x.sum(())), M)
sample(lambda x: (x.sum((0, -1)), x.mean((0, 2), keepdims=True), x.mean(1), x.prod((0, 2)), x.prod(1)), T)
sample(lambda x: (x.max(1), x.min((0, 1)), x.max(-1, keepdims=True), x.argmax(1), x.argmin(axis=0, keepdims=True)), T)
sample(lambda x: (x.var(1, ddof=1), x.std((0, 2), keepdims=True), np.std(x, axis=-1, ddof=1)), T)
sample(lambda x, w: np.average(x, 1, w), M, positive(3))
sample(lambda x, w: np.average(x, axis=(2, 0), weights=w, keepdims=True), T, positive(4, 2))
sample(lambda x, w: np.average(x, weights=w), M, positive(2, 3))
sample(lambda x: (x.cumsum(-2), x.cumprod(0), x.cumprod(-1)), T)
sample(lambda x: np.cumprod(x) ** 2, real(11))
sample(lambda x, y: (np.diff(x, 2), np.diff(x, axis=0, prepend=y, append=y)), M, real(1, 3))
sample(lambda x: (np.sort(x, 0), np.sort(x, None), x.argsort(0), x.trace(1, 1, 2)), T)
sample(lambda x, y: (np.allclose(x, y), np.allclose(x, x), np.array_equal(x, y), (x > 0).any(0), (x > 0).all()), M, M)
sample(lambda x, y: np.searchsorted(np.sort(x), y, side="right"), real(5), V)

# Shapes
for f in (np.ravel, np.copy, np.transpose, np.matrix_transpose, linalg.matrix_transpose, np.flip, np.flipud, np.fliplr):
    sample(f, M)
for f in (np.rot90, np.tril, np.triu, np.diag, np.diagonal, np.zeros_like, np.ones_like, np.atleast_3d):
    sample(f, M)
for f in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj):
    sample(f, M)
sample(lambda x: (np.empty_like(x).shape, np.result_type(x, 1.0).itemsize > 2), M)
sample(lambda x, y: np.full_like(x, y) * x, M, real())
sample(lambda x: (x.reshape(4, -1), np.reshape(x, (6, 4), order="F"), x.T.reshape(-1), x.flatten(), x.ravel("F")), T)
sample(lambda x: (x.transpose(1, 2, 0), x.transpose((0, -1, 1)), x.mT, x.swapaxes(0, -1)), T)
sample(lambda x: (np.moveaxis(x, 0, -1), np.moveaxis(x, (0, 1), (2, 0)), np.rollaxis(x, 2, 1)), T)
sample(lambda x: (np.squeeze(x), x.squeeze(-1), np.expand_dims(x, (0, -1))), real(1, 3, 1))
sample(lambda x, y: (np.atleast_1d(x), *np.atleast_2d(x, y)), real(), V)
sample(lambda x, y: (np.broadcast_to(x, (4, 2, 3)), *np.broadcast_arrays(x, y)), real(2, 1), V)
sample(lambda x: np.astype(x.astype(np.float64), x.dtype) * x.astype(int) + x.copy(), M)
sample(
    lambda x, y: (np.concatenate([x, y, x]), np.concatenate((x, x), -1), np.concatenate([x, y], None)), M, real(1, 3)
)
sample(lambda x, y: (np.stack([x, y]), np.stack([x, y, x], -1), np.dstack([x, y]), np.hstack([x, y])), M, M)
sample(lambda x, y: (np.vstack([x, y]), np.hstack([y, y[0]]), np.column_stack([x.T, y])), M, V)
sample(lambda x, y: (np.append(x, y), np.append(x, y[None], axis=0)), M, V)
sample(lambda x: (*np.split(x, 2, -1), *np.split(x, [1, 3], axis=2), *np.array_split(x, 2, 1)), T)
sample(lambda x: (*np.vsplit(x, 2), *np.hsplit(x, [2]), *np.dsplit(x, 2)), T)
sample(lambda x: (np.repeat(x, 2), x.repeat(3, -1), np.repeat(x, [2, 0, 1], axis=1)), M)
sample(lambda x: (np.tile(x, 2), np.tile(x, (2, 1, 3))), M)
sample(lambda x: (np.roll(x, 5), np.roll(x, -1, 1), np.roll(x, (1, 2), (0, -1)), np.roll(x, 0, 0)), T)
sample(lambda x: (np.flip(x, (0, 2)), np.rot90(x, 2), np.rot90(x, -1, (2, 1))), T)
sample(lambda x, c: (np.pad(x, 1), np.pad(x, ((0, 2), (1, 0)), constant_values=c)), M, real())
sample(lambda x: (np.diag(x), np.diag(x, -2), np.tril(x)), V)
sample(lambda x: (x.diagonal(1, 2, 1), np.tril(x, -1), np.triu(x, 1)), T)
sample(lambda x: (sliding_window_view(x, (2, 2), (1, 2)), sliding_window_view(x, 3, -1)), T)
sample(lambda x: sliding_window_view(x, (2, 2)), M)

# Indexing
sample(lambda x: (x[1], x[0, -1, 2], x[:, 1:], x[::-1, None, ..., ::2], x[()], x[:0]), T)
sample(lambda x: (x[[1, 1, 0]], x[:, [2, 0], [3, 3]], x[[0, 1], :, [[1], [2]]], x[np.array([True, False])], x[[]]), T)
sample(lambda x, i: (x[i], x[i, i], x[..., i], x[i[0]]), T, integers(-2, 2, 5))
sample(lambda x: x[x > 0], T, compiles=False)
sample(lambda x: (*np.nonzero(x > 0), *np.where(x > 0), np.flatnonzero(x > 0), np.argwhere(x > 0)), M, compiles=False)
sample(
    lambda x, i: (np.take(x, i), x.take(i, -1), np.take(x, i * 5, 1, mode="wrap"), x.take(i * 9, mode="clip")),
    M,
    integers(-3, 3, 2, 2),
)
sample(lambda x, i: np.take_along_axis(x, i, 1), M, integers(0, 3, 2, 4))
sample(lambda x: sum(row * row for row in x), M)


# Writes. Each sample works on a copy, since its arguments are leaves.
def after(x, *writes):
    y = x.copy()
    for write in writes:
        write(y)
    return y


def assigned(x, *pairs):
    return after(x, *(lambda y, pair=pair: operator.setitem(y, *pair) for pair in pairs))


s = np.s_
sample(lambda x, y: assigned(x, (0, y), (s[:, 1:], y[0]), (s[..., None, ::-2], 2), (s[-1, 0], y[1])), M, V)
sample(lambda x, y: (assigned(x, (..., y)), assigned(x, (s[:], x[::-1])), assigned(x, (1, y[None]))), M, V)
sample(lambda x, y, i: assigned(x, (s[0, i], y), (s[i[0] % 2], y), (s[[1, 1, 0], i], y)), M, V, integers(-3, 3, 3))
sample(lambda x, y: assigned(x, (x > 0, y[0]), (s[:, y > 0], 1), (x[:, 0] < 0, y), (s[..., y < 0], y[1])), M, V)
sample(lambda x: assigned(x, (x > 0, x[x > 0] ** 2), (np.eye(2, 3, dtype=bool), x[:, 0])), M, compiles=False)
sample(lambda x, y: after(x, lambda a: np.fill_diagonal(a, y), lambda a: a[1].fill(y[0])), real(4, 3), real(2))
sample(lambda x, y: after(x, lambda a: np.copyto(a, y, where=x > 0), lambda a: np.copyto(a[0], y[0])), M, V)
sample(lambda x, y, i: after(x, lambda a: np.put(a, i, y), lambda a: a.put(9, 1, "clip")), M, V, integers(-6, 6, 4))
sample(lambda x, y, i: after(x, lambda a: np.put_along_axis(a, i, y, 1)), M, real(2), integers(0, 3, 2, 2))
sample(lambda x, y: after(x, lambda a: np.putmask(a, x > 0, y), lambda a: np.place(a, np.eye(2, 3), y)), M, real(4))
sample(
    lambda x, y, i: after(x, lambda a: np.add.at(a, i, y), lambda a: np.subtract.at(a, 0, y)), M, V, integers(0, 2, 4)
)
sample(lambda x, y: after(x, lambda a: np.multiply(a, y, out=a), lambda a: np.exp(y, out=a[0], where=y > 0)), M, V)
sample(lambda x: after(x, lambda a: np.cumsum(a, 0, out=a), lambda a: a.clip(-1, 1, out=a), lambda a: a.sort()), M)
sample(
    lambda x: [
        assigned(f(3, dtype=x.dtype, like=x), (1, x[0])) for f in (np.zeros, np.ones, np.eye, np.identity, np.arange)
    ],
    V,
)
sample(lambda x: (np.full(2, x[0], like=x), assigned(np.empty(3, x.dtype, like=x), (..., x))), V)

# Products
for a, b in (((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((2, 2, 3), (3, 2)), ((2, 2, 3), (3,))):
    sample(np.matmul, real(*a), real(*b))
for a, b in (((3,), (2, 3, 2)), ((2, 3), (2, 3, 2)), ((2, 1, 2, 3), (3, 3, 2))):
    sample(np.matmul, real(*a), real(*b))
for f in (np.inner, np.outer, np.kron, np.cross, linalg.cross):
    sample(f, M, V)
sample(lambda x, y: (np.dot(x, y), x.dot(y[0]), np.dot(x[0, 0], y), linalg.matmul(x, y), np.vdot(x, x)), M, T)
sample(lambda x, y: (np.tensordot(x, y), np.tensordot(x, y, ([1, 0], [1, 0])), np.tensordot(x[0], y[0, 0], 0)), M, T)
sample(lambda x, y: np.cross(x, y, axis=0), real(3, 2), real(3, 1))
sample(lambda x, y: (np.einsum("ij,ijk->ki", x, y), np.einsum("ab,abc", x, y), np.einsum("ij,klm->j", x, y)), M, T)
sample(
    lambda x: (np.einsum("iij->ij", x), np.einsum("iij", x), np.einsum("kji", x), np.einsum("ii...", x)), real(3, 3, 2)
)
sample(lambda x, y: np.einsum("...ij,...jk->...ik", x, y), real(2, 1, 2, 3), real(3, 3, 2))
sample(lambda x, y, z: np.einsum("i,ij,jk,k,->", x[0], z, x.T, y[:2], y[0], optimize=True), M, V, real(3, 3))
sample(lambda x, y: (np.einsum("ij,ij->i", x, y), np.einsum("ij,ij->ij", y, x)), M, real(1, 1))
sample(lambda x: np.einsum("ij,jk,k->i", np.ones((2, 3), bool), np.full((3, 3), 200, np.uint8), x), V)

# Linear algebra. The signs of eigenvectors and singular vectors are arbitrary, so these square them.
for f in (linalg.inv, linalg.det, linalg.slogdet, linalg.cholesky, linalg.eigvalsh, linalg.svdvals):
    sample(f, dominant(2, 3, 3))
for shape in ((4, 2), (2, 2, 3), (3, 3)):
    sample(linalg.pinv, dominant(*shape))
    sample(lambda a: [x * x for x in linalg.svd(a, full_matrices=False)], dominant(*shape))
sample(lambda a: linalg.svd(a, compute_uv=False), dominant(2, 3))
sample(lambda a: grad(linalg.det)(a), dominant(3, 3), reference=lambda a: linalg.det(a) * linalg.inv(a).T)
sample(lambda a: linalg.cholesky(a, upper=True), dominant(3, 3))
sample(lambda a: [x * x for x in (*linalg.eigh(a), *linalg.eigh(a, "U"))], dominant(2, 3, 3))
sample(
    lambda a, b: (linalg.solve(a, b), linalg.solve(a, b[:, 0]), linalg.solve(a[0], b[:, 0])),
    dominant(2, 3, 3),
    real(3, 2),
)
sample(lambda x: [linalg.norm(x, p, -1) for p in (None, 0, 1, 2, 3, -1.5, np.inf, -np.inf)], M)
sample(lambda x: [linalg.norm(x, p) for p in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)], dominant(2, 3))
sample(lambda x: (linalg.norm(x, keepdims=True), linalg.norm(x, 1, (2, 0), True)), T)


# nn, against its formulas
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
