"""Activation functions and the softmax family. All take Tensors or arrays, and stay finite at extremes."""

import math
from typing import Any, Never, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import RELU, SIGMOID, Value, as_operand, define, log_sum_exp, total, value

from .pytorch_names import explained, refuse

Output: TypeAlias = Any  # of a layer or a loss: a Tensor or an array as its input is, or what a `forward` returns
A = TypeVar("A", Tensor, Output)  # a Tensor gives a Tensor, and anything else an array

_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def floats(x: ArrayLike, dtype: np.dtype | None = None) -> Output:
    """`x` as a Tensor or an array of floats, of this `dtype` if one is given."""
    array: Any = x if isinstance(x, Tensor) else as_operand(x)
    if array.dtype is dtype or (dtype is None and array.dtype.kind == "f"):
        return array
    if array.dtype.kind == "c":
        raise TypeError("nn's layers and losses take real numbers; pass x.real, x.imag or abs(x)")
    return array.astype(np.float64 if dtype is None else dtype, copy=False)


def _gelu_gate(x: Value) -> tuple[Value, Value]:
    x = np.minimum(np.maximum(x, -20.0), 20.0)  # the gate is exactly 0 or 1 by then, and the cube cannot overflow
    return x, 0.5 + 0.5 * np.tanh(x * (_GELU_SCALE + _GELU_SCALE * _GELU_CUBIC * (x * x)))


def _gelu_rule(g: Value, out: Value, x: Value, clipped: Value, gate: Value) -> Value:
    slope = 2 * _GELU_SCALE + 6 * _GELU_SCALE * _GELU_CUBIC * (clipped * clipped)
    return g * gate * (1.0 + clipped * (1.0 - gate) * slope)


def log_probabilities(x: Value, axis: int = -1) -> Value:
    """log(softmax(x)) in plain operations. The shift cancels, so it needs no gradient."""
    is_plain = type(x) is np.ndarray
    if is_plain and x.ndim == 2 and len(x) > 2 * x.shape[1]:
        x = x.copy("F")  # NumPy is slow along many short rows, and quick across them
    shifted = x - np.maximum.reduce(x if is_plain else value(x), axis, keepdims=True)
    return shifted - np.log(total(np.exp(shifted), axis, keepdims=True))


def _softmax_forward(x: Value, axis: int) -> Value:
    e = np.exp(x - np.maximum.reduce(x, axis, keepdims=True))
    return e / total(e, axis, keepdims=True)


def whole_rows(live: Value, *operands: Value, axis: int = -1, **static: object) -> list[Any]:
    """For an op that mixes the elements along one axis: they all count if any of their results does."""
    return [live.any(axis, keepdims=True)]


_gelu = define("gelu", lambda x, clipped, gate: x * gate, _gelu_rule, prepare=_gelu_gate, kind="elementwise")
_softmax = define(
    "softmax",
    _softmax_forward,
    lambda g, p, x, axis: p * (g - total(g * p, axis, keepdims=True)),
    reach=whole_rows,
    smooth=True,
)
_log_softmax = define(
    "log_softmax",
    log_probabilities,
    lambda g, out, x, axis: g - np.exp(out) * total(g, axis, keepdims=True),
    reach=whole_rows,
    smooth=True,
)


def sigmoid(x: A) -> A:
    """1 / (1 + e⁻ˣ)."""
    return SIGMOID.apply((floats(x),))


def tanh(x: A) -> A:
    """The hyperbolic tangent."""
    return np.tanh(floats(x))


def relu(x: A) -> A:
    """max(x, 0). The slope at 0 is taken as 0."""
    return RELU.apply((floats(x),))


@explained
def leaky_relu(x: A, slope: float = 0.01) -> A:
    """x where it is positive, and slope · x elsewhere, which includes 0."""
    x = floats(x)
    return np.where(x > 0, x, slope * x)


def gelu(x: A) -> A:
    """The Gaussian error linear unit, in its tanh form."""
    return _gelu.apply((floats(x),))


def softmax(x: A, axis: int = -1, **unknown: Never) -> A:
    """eˣ / Σ eˣ along `axis`."""
    if unknown:
        refuse("softmax", softmax, unknown)
    return _softmax.apply((floats(x),), {"axis": axis})


def log_softmax(x: A, axis: int = -1, **unknown: Never) -> A:
    """log(softmax(x)), without overflow or underflow."""
    if unknown:
        refuse("log_softmax", log_softmax, unknown)
    return _log_softmax.apply((floats(x),), {"axis": axis})


@explained
def logsumexp(x: A, axis: int | tuple[int, ...] | None = -1, keepdims: bool = False) -> A:
    """log(Σ eˣ) along `axis`. A row that is all -inf gives -inf and a gradient of zeros."""
    return log_sum_exp(floats(x), axis, keepdims=keepdims)  # type: ignore[arg-type,return-value,unused-ignore]
