"""Functions of one element at a time."""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np

from ..arrays.complex import COMPLEX
from ..arrays.parts import selected
from ..arrays.registry import define, implements
from ..arrays.tensor import Tensor
from ..arrays.ties import sides_of
from ..engine.broadcasting import Value
from ..engine.graph import Node
from ..engine.primitive import node_of
from ..engine.rules import DIVIDE
from .choices import MAXIMUM, MINIMUM, RELU, WHERE
from .common import promoted, ufunc

LN2, LN10 = math.log(2), math.log(10)

ufunc(np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y))
ufunc(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
ufunc(np.reciprocal, lambda g, out, x: -g * out * out)
ufunc(np.square, lambda g, out, x: g * (2 * x))
ufunc(np.sqrt, lambda g, out, x: g * 0.5 / out)
ufunc(np.cbrt, lambda g, out, x: g / (3 * out * out))

ufunc(np.exp2, lambda g, out, x: g * out * LN2)
ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
ufunc(np.log2, lambda g, out, x: g / (x * LN2))
ufunc(np.log10, lambda g, out, x: g / (x * LN10))
ufunc(np.log1p, lambda g, out, x: g / (1 + x))

ufunc(np.sin, lambda g, out, x: g * np.cos(x))
ufunc(np.cos, lambda g, out, x: -(g * np.sin(x)))
ufunc(np.tan, lambda g, out, x: g * (1 + out * out))
ufunc(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
ufunc(np.arctan, lambda g, out, x: g / (1 + x * x))
ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
ufunc(np.arcsinh, lambda g, out, x: g / np.cosh(out))
ufunc(np.arccosh, lambda g, out, x: g / np.sinh(out))
ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))

for _function in (
    *(np.equal, np.not_equal, np.isnan, np.isinf, np.isfinite, np.signbit),
    *(np.floor, np.ceil, np.trunc, np.rint, np.floor_divide),
    *(np.logical_xor, np.bitwise_xor, np.left_shift, np.right_shift),
):
    ufunc(_function)


def _logistic(g: Value, x: Value, y: Value, exp: Any) -> Value:
    """g · eˣ / (eˣ + eʸ), from the difference, so large arguments lose no digits. It is 0 if both are -inf."""
    odds = exp(np.minimum(x - np.maximum(y, np.finfo(g.dtype).min), 64.0))
    return g * (odds / (1 + odds))


def _arctan2_rule(g: Value, out: Value, y: Value, x: Value) -> tuple[Value, Value]:
    radius = np.hypot(x, y)  # x² + y² could overflow or underflow
    radius = radius + (radius == 0)
    scaled = g / radius
    return scaled * (x / radius), -scaled * (y / radius)


ufunc(np.arctan2, _arctan2_rule, variadic=True)
ufunc(np.logaddexp, lambda g, out, x, y: _logistic(g, x, y, np.exp), lambda g, out, x, y: _logistic(g, y, x, np.exp))
ufunc(np.logaddexp2, lambda g, out, x, y: _logistic(g, x, y, np.exp2), lambda g, out, x, y: _logistic(g, y, x, np.exp2))


def _sigmoid(x: Value) -> Value:
    e = np.exp(np.minimum(x, 40.0))  # beyond 40 the result is 1 to the last bit
    return e / (1.0 + e)


SIGMOID = define("sigmoid", _sigmoid, lambda g, h, x: g * h * (1.0 - h), kind="elementwise")
implements("sigmoid")(lambda x: SIGMOID(*promoted(x, at_least=1.0)))
implements("relu")(lambda x: RELU(*promoted(x, at_least=1.0)))


def _sinc_rule(g: Value, out: Value, x: Value) -> Value:
    # The quotient loses its digits near 0, so the Taylor series takes over there.
    near = abs(x) < 0.1
    small, large = np.where(near, x, 0) * math.pi, np.where(near, 1, x)
    square, series = small * small, 0.0
    for k in range(7, 0, -1):
        series = series * square + (-1) ** k * 2 * k / math.factorial(2 * k + 1)
    return g * np.where(near, math.pi * small * series, (np.cos(math.pi * large) - out) / large)


implements(np.sinc)(define("sinc", np.sinc, _sinc_rule, source="np.sinc({0})", kind="elementwise"))

_round = define("round", np.round, source="np.round({0}, {decimals})")

implements(np.round, np.around)(lambda a, decimals=0: _round(a, decimals=int(decimals)))
implements(np.divmod)(lambda x, y: (x // y, x % y))
implements(np.fix)(lambda x: np.trunc(x))
implements(np.positive)(lambda x: x.copy("K"))
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
implements(np.float_power)(lambda x, y: np.power(*promoted(x, y, at_least=np.float64(1))))
implements(np.fmax)(lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, np.maximum(x, y))))
implements(np.fmin)(lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, np.minimum(x, y))))
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)


@implements(np.copysign)
def copysign(x: Value, y: Value) -> Value:
    x, y = promoted(x, y, at_least=1.0)
    return np.where(np.signbit(y), -abs(x), abs(x))


@implements(np.heaviside)
def heaviside(x: Value, y: Value) -> Value:
    x, y = promoted(x, y, at_least=1.0)
    return np.where(x == 0, y, np.maximum(np.sign(x), 0))


def clip(
    a: Value,
    a_min: Value | None = None,
    a_max: Value | None = None,
    *,
    min: Value | None = None,
    max: Value | None = None,
) -> Value:
    if getattr(a, "dtype", np.dtype(float)).kind in "iu":  # NumPy ignores an int that lies beyond the dtype's range
        ends = np.iinfo(a.dtype)
        a_min, min = (None if isinstance(x, int) and x <= ends.min else x for x in (a_min, min))
        a_max, max = (None if isinstance(x, int) and x >= ends.max else x for x in (a_max, max))
    limits = ((a_min, MAXIMUM), (min, MAXIMUM), (a_max, MINIMUM), (max, MINIMUM))
    result = a
    for bound, limit in limits:
        result = result if bound is None else limit(result, bound, sides=sides_of(a, bound))
    return a.copy("K") if result is a else result


@implements(np.nan_to_num)
def nan_to_num(x: Value, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    if not copy:
        x[...] = nan_to_num(x, True, nan, posinf, neginf)
        return x
    if x.dtype.kind == "c":
        return COMPLEX(*(nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag)))
    if x.dtype.kind != "f":
        return x.copy("K")
    largest = float(np.finfo(x.dtype).max)
    y = np.where(x == np.inf, largest if posinf is None else posinf, x)
    y = np.where(x == -np.inf, -largest if neginf is None else neginf, y)
    y = np.where(np.isnan(x), nan, y).astype(x.dtype)
    is_limit = _born_of_zeros(node_of(x)) if isinstance(x, Tensor) else None
    return y if is_limit is None else y + SLOPELESS(x, np.broadcast_to(is_limit, x.shape))


def _born_of_zeros(root: Node) -> Value | None:
    """Where a NaN is 0 / 0 of two values that need a gradient. That is no missing datum, but a limit, with a slope."""
    masks, nodes = [], [root]
    for node in nodes:
        if node.op and node.op.facts.kind == "elementwise" and node.op is not WHERE and len(nodes) < 32:
            nodes += node.parents.values()
            if node.op is DIVIDE and len(node.parents) == 2:
                masks.append((node.values[0] == 0) & (node.values[1] == 0))
    return reduce(operator.or_, masks) if masks else None


SLOPELESS = define(  # zeros, whose slope is NaN where the mask is set
    "slopeless",
    lambda x, mask: np.zeros_like(x),
    lambda g, out, x, mask: selected(x, mask, g * np.nan),
    kind="elementwise",
)


@implements(np.isclose)
def isclose(a: Value, b: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Value:
    return _isclose(a, b, rtol=float(rtol), atol=float(atol), equal_nan=bool(equal_nan))


_isclose = define("isclose", np.isclose, source="np.isclose({0}, {1}, {rtol}, {atol}, {equal_nan})")
