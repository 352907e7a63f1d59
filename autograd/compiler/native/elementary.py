"""Elementary functions of whole vectors, in plain arithmetic. The C library's take one number at a time."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from .ir import FLOAT32, FLOAT64, INDEX, INT32, Value, Variable

# Constants in parts, all but the last so short that their products with a whole number are exact.
_LN2 = (0.693359375, -2.1219444005469058277e-4)
_HALF_PI = (1.57079632673412561417, 6.07710050630396597660e-11, 2.02226624871116645580e-21, 8.47842766036889956997e-32)
_LARGEST_ANGLE = 2.0**20  # beyond it those products are inexact


def c_library(name: str, *args: Value) -> Value:
    f, dtype = args[0].f, args[0].dtype
    name, vectors = f"{name}f" if dtype == FLOAT32 else name, f.alike(*args)
    return f.join([f.call(name, dtype, *(x.pick([k]) for x in vectors)) for k in range(vectors[0].lanes)])


def _polynomial(x: Value, coefficients: Sequence[float], terms_for_float32: int) -> Value:
    """By Estrin's scheme, whose steps need not wait for each other. The two lowest terms come last, for accuracy."""
    _, first, second, *terms = x.f.alike(x, *(coefficients[:terms_for_float32] if x.dtype == FLOAT32 else coefficients))
    power = x
    while len(terms) > 1:
        pairs = [odd.intrinsic("fmuladd", power, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)]
        terms, power = pairs + terms[2 * len(pairs) :], power * power
    return terms[0].intrinsic("fmuladd", x, second).intrinsic("fmuladd", x, first)


def _bits(x: Value) -> Value:
    return x.view(INT32 if x.dtype == FLOAT32 else INDEX)


def _divide(x: Value, divisor: Sequence[float]) -> tuple[Value, Value]:
    """The nearest whole quotient, as an integer, and the remainder."""
    rounder = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)  # adding it leaves the nearest integer in the lowest bits
    shifted = x.intrinsic("fmuladd", 1 / sum(divisor), rounder)
    quotient = shifted - rounder
    for part in divisor:
        x = quotient.intrinsic("fmuladd", -part, x)
    return _bits(shifted) - _bits(rounder), x


def _exprel(r: Value) -> Value:
    """(eʳ - 1) / r, for r within ln 2 / 2 of zero."""
    return _polynomial(r, [1 / math.factorial(k) for k in range(1, 14)], 7)


def _two_to(n: Value, like: Value) -> Value:
    info = np.finfo(like.dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).view(like.dtype)


def exp(x: Value) -> Value:
    info = np.finfo(x.dtype)
    lowest, highest = (info.minexp - info.nmant - 2) * math.log(2), (info.maxexp + 1) * math.log(2)
    x = (x < lowest).select(lowest, x)  # a NaN passes through
    n, r = _divide((x > highest).select(highest, x), _LN2)
    half = n >> 1  # two factors, because 2ⁿ alone may overflow or underflow where eˣ does not
    return _exprel(r).intrinsic("fmuladd", r, 1) * _two_to(half, x) * _two_to(n - half, x)


def tanh(x: Value) -> Value:
    twice = abs(x) * 2
    n, r = _divide((twice > 40).select(40, twice), _LN2)
    scale = _two_to(n, x)
    expm1 = scale.intrinsic("fmuladd", _exprel(r) * r, scale - 1)
    return (expm1 / (expm1 + 2)).intrinsic("copysign", x)


def log(x: Value) -> Value:
    """With x = 2ⁿ (1 + f), it is n ln 2 + 2 artanh(f / (2 + f))."""
    info = np.finfo(x.dtype)
    subnormal, least = x < float(info.smallest_normal), _bits(x.like(math.sqrt(0.5)))
    bits = _bits(subnormal.select(x * 2.0**info.nmant, x)) - least
    n = (bits >> info.nmant).astype(INT32).astype(x.dtype) - subnormal.select(x.like(info.nmant), 0)
    f = ((bits & (2**info.nmant - 1)) + least).view(x.dtype) - 1
    s, half_square = f / (f + 2), f * f * 0.5
    series = _polynomial(s * s, [2 / k for k in range(3, 23, 2)], 4).intrinsic("fmuladd", s * s, half_square)
    result = n.intrinsic("fmuladd", _LN2[0], f - (half_square - s.intrinsic("fmuladd", series, n * _LN2[1])))
    not_positive = x.equals(0).select(x.like(-math.inf), math.nan)
    return (x > 0).select((x < math.inf).select(result, x), not_positive)


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded  # NaN at -1 and at infinity
    return x.equals(0).select(x, log(rounded) + lost.equals(lost).select(lost, 0))


def sine(name: str, x: Value) -> Value:
    """sin or cos, by the series of either around the nearest multiple of π/2."""
    if x.lanes == 1:
        return c_library(name, x)
    quarters, r = _divide(x.astype(FLOAT64), _HALF_PI)
    quarters, r = quarters.astype(_bits(x).dtype) + int(name == "cos"), r.astype(x.dtype)
    square, taylor = r * r, [(-1) ** (k // 2) / math.factorial(k) for k in range(18)]
    sin = (_polynomial(square, taylor[3::2], 4) * square).intrinsic("fmuladd", r, r)
    y = (quarters & 1).equals(0).select(x.equals(0).select(x, sin), _polynomial(square, taylor[::2], 6))
    result, large = Variable((quarters & 2).equals(0).select(y, -y)), abs(x) > _LARGEST_ANGLE
    defined = x.f.emit(f"freeze {large}", large.dtype, large.lanes)  # a branch must not depend on padding
    with x.f.when(defined.fold(operator.or_)):
        result.set(large.select(c_library(name, x), result.get()))
    return result.get()


def power(x: Value, exponent: float) -> Value:
    """For a whole or half exponent other than 0."""
    if exponent % 1:
        x = x.equals(-math.inf).select(math.inf, x + 0)  # such a power ignores the signs of -inf and -0.0
    factors = [x.intrinsic("sqrt")] if exponent % 1 else []
    for digit in reversed(f"{int(abs(exponent)):b}"):
        if digit == "1":
            factors.append(x)
        x = x * x
    result = reduce(operator.mul, factors)
    return result if exponent > 0 else x.like(1) / result
