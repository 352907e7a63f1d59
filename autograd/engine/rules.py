"""Enough operations to train a network. A rule takes `g`, the result and the operands, and gives one share of `g`."""

import math
import operator

import numpy as np

from .broadcasting import Shape, Value, sum_over
from .primitive import Primitive

ADD = Primitive("add", operator.add, [lambda g, out, x, y: g, lambda g, out, x, y: g])
SUBTRACT = Primitive("subtract", operator.sub, [lambda g, out, x, y: g, lambda g, out, x, y: -g])
MULTIPLY = Primitive("multiply", operator.mul, [lambda g, out, x, y: g * y, lambda g, out, x, y: g * x])
DIVIDE = Primitive("divide", operator.truediv, [lambda g, out, x, y: g / y, lambda g, out, x, y: -(g * out / y)])
NEGATIVE = Primitive("negative", operator.neg, [lambda g, out, x: -g])
EXP = Primitive("exp", np.exp, [lambda g, out, x: g * out])
LOG = Primitive("log", np.log, [lambda g, out, x: g / x])
TANH = Primitive("tanh", np.tanh, [lambda g, out, x: g * (1 - out * out)])


def _grad_base(g: Value, out: Value, x: Value, y: Value | float) -> Value:
    if type(y) in (int, float, complex) and y:
        return g * y * (x if y == 2 else x ** (y - 1))
    return g * y * (x + ((x == 0) & (y == 0))) ** (y - 1.0)  # x**0 is flat, even at 0


def _grad_exponent(g: Value, out: Value, x: Value, y: Value) -> Value:
    return g * out * np.log(x + out.dtype.type(0) + (x == 0))  # 0**y is flat for y > 0


def _matmul(a: Value, b: Value) -> Value:
    try:
        return a.dot(b) if 0 < a.ndim <= 2 and 0 < b.ndim <= 2 else a @ b  # the same, but dot starts sooner
    except (ValueError, AttributeError):
        raise ValueError(f"a matrix product cannot join shapes {np.shape(a)} and {np.shape(b)}") from None


def _grad_left(g: Value, out: Value, a: Value, b: Value) -> Value:
    """g @ bᵀ, where either operand may be a vector, a matrix or a stack of matrices."""
    return g[..., None] * b if b.ndim == 1 else (g[..., None, :] if a.ndim == 1 and b.ndim > 2 else g) @ b.mT


def _grad_right(g: Value, out: Value, a: Value, b: Value) -> Value:
    """aᵀ @ g, likewise."""
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if a.ndim > 2 >= b.ndim:  # one product over all rows, not one for each matrix of the stack
        rows = math.prod(a.shape[:-1])
        a, g = a.reshape(rows, a.shape[-1]), g.reshape(rows, *b.shape[1:])
    return a.mT @ g


def kept(y: Value, x: Value, axis: Shape) -> Value:
    """A sum of `x`, or its gradient, with 1s for the summed axes, so that it broadcasts against `x`."""
    return y if y.ndim in (0, x.ndim) else y.reshape([1 if k in axis else n for k, n in enumerate(x.shape)])


POWER = Primitive("power", operator.pow, [_grad_base, _grad_exponent])
MATMUL = Primitive("matmul", _matmul, [_grad_left, _grad_right])
SUM = Primitive("sum", sum_over, [lambda g, out, x, axis, keepdims: np.broadcast_to(kept(g, x, axis), x.shape)])

UFUNCS = {getattr(np, op.name): op for op in (ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, POWER, MATMUL, EXP, LOG, TANH)}
