"""exp and tanh in plain arithmetic, which LLVM can vectorise; the C library's take one number at a time.

Over the whole float range, exp is within 2 units in the last place and tanh within 4.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

Function = Callable[[Any], Any]


def _functions(real: Any, integer: Any, degree: int) -> dict[str, Any]:
    info = np.finfo(real)
    mantissa, bias = integer(info.nmant), integer(info.maxexp - 1)
    lowest, highest = (real((info.minexp - info.nmant - 2) * math.log(2)), real((info.maxexp + 1) * math.log(2)))
    # ln 2 in two parts, the first so short that its product with any exponent is exact
    ln2_high, ln2_low, log2e = real(0.693359375), real(-2.1219444005469058277e-4), real(1 / math.log(2))
    taylor = tuple(real(1 / math.factorial(k)) for k in range(degree, 0, -1))
    rounder = real(1.5 * 2.0**info.nmant)  # adding it leaves the nearest integer in the lowest bits
    rounder_bits, zero, one, two, flat = rounder.view(integer), real(0), real(1), real(2), real(40)
    inline: Callable[[Function], Function] = njit(
        forceinline=True, fastmath={"contract"}, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
    )

    @inline
    def split(x: Any) -> Any:
        """n and p such that eˣ = 2ⁿ (1 + p)."""
        shifted = real(x * log2e + rounder)
        n = shifted - rounder
        r = x - n * ln2_high - n * ln2_low
        p = zero
        for coefficient in taylor:
            p = p * r + coefficient
        return integer(shifted.view(integer) - rounder_bits), p * r

    @inline
    def exp(x: Any) -> Any:
        n, p = split(lowest if x < lowest else highest if x > highest else x)  # a NaN passes through
        half = n >> 1  # two factors, because 2ⁿ alone may overflow or underflow where eˣ does not
        return (
            (one + p)
            * integer((half + bias) << mantissa).view(real)
            * integer((n - half + bias) << mantissa).view(real)
        )

    @inline
    def tanh(x: Any) -> Any:
        twice = two * abs(x)
        n, p = split(flat if twice > flat else twice)
        scale = integer((n + bias) << mantissa).view(real)
        expm1 = scale * p + (scale - one)
        return math.copysign(expm1 / (expm1 + two), x)

    return {f"exp_{info.dtype}": exp, f"tanh_{info.dtype}": tanh}


FUNCTIONS = _functions(np.float32, np.int32, 7) | _functions(np.float64, np.int64, 13)
