"""Elementwise."""

import numpy as np

from autograd import grad

from .table import M, V, between, integers, positive, real, sample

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
