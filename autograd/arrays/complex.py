"""The parts of a complex number.

The gradient of a real loss is ∂L/∂x + i ∂L/∂y. The sweep carries its conjugate, which an analytic function just
multiplies by its derivative, so the rules for real numbers serve as they are. A real operand takes the real part.
"""

import numpy as np

from ..engine.broadcasting import Value
from .registry import define, helper


def check_real(result: Value) -> None:
    if result.dtype.kind == "c":
        raise TypeError("a gradient needs a real result, and this one is complex. Take its .real, .imag or abs()")


@helper
def from_parts(real: Value, imag: Value) -> Value:
    """real + 1j * imag, in which an infinite part does not make the other NaN."""
    z = np.array(real + np.zeros_like(imag) * np.complex64(1))
    z.imag = imag
    return z[()]


REAL = define("real", np.real, lambda g, out, z: g, source="{0}.real", kind="elementwise")
IMAG = define("imag", np.imag, lambda g, out, z: g * -1j, source="{0}.imag", kind="elementwise")
COMPLEX = define(
    "from_parts",
    from_parts,
    lambda g, out, real, imag: g.real,
    lambda g, out, real, imag: -g.imag,
    source="from_parts({0}, {1})",
    kind="elementwise",
)
