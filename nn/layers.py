"""The layers that models are built from."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd import Tensor
from autograd.extend import Random, Value, assign, check, define, generator, total, value

from .activations import Output, floats, whole_rows
from .module import Module, watcher
from .parameters import Parameter
from .pytorch_names import explained

Seed: TypeAlias = "int | np.random.Generator | None"  # quoted, as np.random is slow to import
Layer = Callable[[Output], Output]


def _linear_forward(x: Value, weight: Value, bias: Value | None = None) -> Value:
    u = weight.dot(x) if x.ndim == 1 else x.dot(weight.T)
    return u if bias is None else u + bias


def _linear_reach(live: Value, x: Value, *parameters: Value) -> list[Any]:
    units: Any = live if x.ndim == 1 else live.any(0)
    return [live.any(-1, keepdims=True), units[:, None], units]


_linear = define(
    "linear",
    _linear_forward,
    lambda delta, u, x, weight, bias=None: weight.T.dot(delta) if x.ndim == 1 else delta.dot(weight),
    lambda delta, u, x, weight, bias=None: delta[:, None] * x if x.ndim == 1 else delta.T.dot(x),
    lambda delta, u, x, weight, bias: delta if x.ndim == 1 else total(delta, 0),
    kind="product",
    reach=_linear_reach,
    smooth=True,
)


def _features(layer: Module, x: ArrayLike, weight: Parameter) -> Output:
    """A layer's input, checked against the weight's last axis and in its dtype."""
    x = floats(x, weight.dtype)
    if x.shape[-1:] != weight.shape[-1:]:
        raise ValueError(
            f"{type(layer).__name__} with a weight of shape {weight.shape} needs {weight.shape[-1]} features "
            f"on the last axis, and the input has shape {x.shape}"
        )
    return x


class Linear(Module):
    """u = W x + b, for one sample or a batch. W has shape (n_out, n_in) and starts within ±√(1 / n_in); b at 0."""

    @explained
    def __init__(
        self, n_in: int, n_out: int, bias: bool = True, *, rng: Seed = None, dtype: DTypeLike = np.float64
    ) -> None:
        if n_in < 1 or n_out < 1:
            raise ValueError(f"a layer needs at least one input and one output, and got {n_in} and {n_out}")
        draws = generator(rng).uniform(-1, 1, (n_out, n_in))
        self.weight = Parameter(draws * math.sqrt(1 / n_in), dtype=dtype)
        self.bias = Parameter(np.zeros(n_out), dtype=dtype) if bias else None

    def forward(self, x: ArrayLike) -> Tensor:
        weight, bias = self.weight, self.bias
        x = floats(x, weight.dtype)
        if 0 < x.ndim < 3:
            try:
                return _linear.apply((x, weight) if bias is None else (x, weight, bias))
            except ValueError:
                _features(self, x, weight)  # which says why
                raise
        x = _features(self, x, weight)
        return Linear.forward(self, x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], len(weight))


def apply(layer: Layer, x: Output) -> Output:
    """`layer(x)`, where a function such as relu counts as a layer in a summary, as a module does."""
    watch = watcher.get()
    return layer(x) if watch is None or isinstance(layer, Module) else watch(layer, layer, (x,), {})


class Sequential(Module):
    """Modules and functions, applied in turn. The parameters are named by position: `0.weight`."""

    def __init__(self, *layers: Layer) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(
                    f"Sequential takes modules and functions, and got {layer!r}. "
                    "Make a module from its class, as in nn.Dropout(0.5); unpack a list with Sequential(*layers)"
                )
        self.layers = list(layers)

    def _members(self) -> Iterable[tuple[object, object]]:
        return [*enumerate(self.layers), *(item for item in super()._members() if item[0] != "layers")]

    def __getitem__(self, position: int | slice) -> Any:
        return Sequential(*self.layers[position]) if isinstance(position, slice) else self.layers[position]

    def __len__(self) -> int:
        return len(self.layers)

    def forward(self, x: Output) -> Output:
        for layer in self.layers:
            x = apply(layer, x)
        return x


class Dropout(Module):
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""

    def __init__(self, p: float = 0.5, *, rng: Seed = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"a dropout probability lies from 0 to 1, and got {p}")
        self.p = float(p)
        self._random = Random(rng)

    def forward(self, x: Output) -> Output:
        if not (self.training and self.p):
            return x
        x = floats(x)
        kept = self._random.uniform(x.shape) >= self.p
        return x * (kept * x.dtype.type(1 / (1 - self.p) if self.p < 1 else 0))


def _row_mean(x: Value) -> Value:
    return total(x, -1, keepdims=True) / x.shape[-1]


def _centre(x: Value, eps: float) -> tuple[Value, Value]:
    centred = x - _row_mean(x)
    return centred, 1.0 / np.sqrt(_row_mean(centred * centred) + eps)


_standardise = define(
    "standardise",
    lambda x, centred, scale, eps: centred * scale,
    lambda g, out, x, centred, scale, eps: (g - _row_mean(g) - out * _row_mean(g * out)) * scale,
    prepare=_centre,
    reach=whole_rows,
    smooth=True,
)


class LayerNorm(Module):
    """Scale the last axis to mean 0 and variance 1, then apply a learnt weight and bias."""

    @explained
    def __init__(self, n: int, *, eps: float = 1e-5, dtype: DTypeLike = np.float64) -> None:
        self.weight = Parameter(np.ones(n), dtype=dtype)
        self.bias = Parameter(np.zeros(n), dtype=dtype)
        self.eps = float(eps)

    def forward(self, x: ArrayLike) -> Tensor:
        return _standardise(_features(self, x, self.weight), eps=self.eps) * self.weight + self.bias


class BatchNorm(Module):
    """Scale each channel, on axis 1, to mean 0 and variance 1, then apply a learnt weight and bias.

    Training uses the batch's own statistics and keeps running means of them, which eval mode uses.
    """

    @explained
    def __init__(self, n: int, *, eps: float = 1e-5, momentum: float = 0.1, dtype: DTypeLike = np.float64) -> None:
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum is the newest batch's share, from 0 to 1, and got {momentum}")
        self.weight, self.bias = Parameter(np.ones(n), dtype=dtype), Parameter(np.zeros(n), dtype=dtype)
        self.running_mean, self.running_var = Tensor(np.zeros(n), dtype=dtype), Tensor(np.ones(n), dtype=dtype)
        self.num_batches_tracked = Tensor(0)
        self.eps, self.momentum = float(eps), float(momentum)

    def forward(self, x: ArrayLike) -> Tensor:
        x, n = floats(x, self.weight.dtype), len(self.weight)
        if x.shape[1:2] != (n,):
            raise ValueError(f"BatchNorm({n}) needs a batch of shape (N, {n}, ...), and the input has shape {x.shape}")
        x = np.moveaxis(x, 0, -1)  # as Conv2d leaves it in memory
        rows = x.reshape(n, x.size // n)
        if self.training:
            self._track(value(rows))
            rows = _standardise(rows, eps=self.eps)
        else:
            rows = (rows - value(self.running_mean)[:, None]) / np.sqrt(value(self.running_var)[:, None] + self.eps)
        return np.moveaxis((rows * self.weight.reshape(n, 1) + self.bias.reshape(n, 1)).reshape(x.shape), -1, 0)

    def _track(self, rows: Value) -> None:
        count, mean = rows.shape[1], _row_mean(rows)
        if count < 2:
            raise ValueError("BatchNorm cannot train on one sample. Call model.eval(), or choose another batch size")
        centred = rows - mean
        variance = _row_mean(centred * centred) * (count / (count - 1))
        for running, latest in ((self.running_mean, mean), (self.running_var, variance)):
            new = (1 - self.momentum) * value(running) + self.momentum * latest[:, 0]
            assign(running, np.where(np.isfinite(new), new, value(running)))  # one bad batch must not spoil the model
        assign(self.num_batches_tracked, value(self.num_batches_tracked) + 1)


class Embedding(Module):
    """A table of `count` learnt vectors of `size` numbers, looked up by integer."""

    @explained
    def __init__(self, count: int, size: int, *, rng: Seed = None, dtype: DTypeLike = np.float64) -> None:
        self.weight = Parameter(generator(rng).standard_normal((count, size)), dtype=dtype)

    def forward(self, indices: ArrayLike) -> Tensor:
        indices, count = value(indices), len(self.weight)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"Embedding needs integer indices, not {indices.dtype}; use .astype(int)")
        outside = (indices < 0) | (indices >= count)
        message = f"index {{}} is outside this Embedding, whose rows run from 0 to {count - 1}"
        check(np.count_nonzero(outside) == 0, lambda i, outside: message.format(i[outside][0]), indices, outside)
        return self.weight[indices]
