"""The functions of complex numbers that are not analytic."""

from typing import Any

import numpy as np

from ..arrays.complex import COMPLEX, IMAG, REAL
from ..arrays.dispatch import FUNCTIONS
from ..arrays.registry import Facts, define, implements
from ..arrays.tensor import Tensor
from ..arrays.views import derive
from ..engine.broadcasting import Value
from ..engine.modes import current
from ..engine.primitive import Primitive

_conjugate = define("conjugate", np.conjugate, lambda g, out, z: g.conj(), source="{0}.conj()", kind="elementwise")

implements(np.conjugate)(lambda z: _conjugate(z) if z.dtype.kind == "c" else z.copy("K"))
implements(np.real)(lambda val: derive(REAL, val) if val.dtype.kind == "c" else val)
implements(np.iscomplex)(lambda x: x.imag != 0)
implements(np.isreal)(lambda x: x.imag == 0)


@implements(np.imag)
def imag(val: Value) -> Value:
    if val.dtype.kind == "c":
        return derive(IMAG, val)
    return np.broadcast_to(np.zeros_like(val), val.shape)[()]  # read-only, as NumPy's is


@implements(np.angle)
def angle(z: Value, deg: bool = False) -> Value:
    radians = np.arctan2(z.imag, z.real)
    return np.degrees(radians) if deg else radians


@implements(np.real_if_close)
def real_if_close(a: Value, tol: float = 100) -> Value:
    if a.dtype.kind != "c":
        return a
    if not np.all(abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)):
        return a
    if isinstance(a, Tensor) and a.requires_grad and current().recording:
        raise TypeError("np.real_if_close would drop the slope of an imaginary part that is 0 here. Take .real")
    return a.real


class _Sign(Primitive):
    """Flat on the real line. In the plane it is z / |z|, which has a slope."""

    def __call__(self, *operands: Any, **static: object) -> Value:
        (z,) = operands
        if z.dtype.kind != "c":
            return super().__call__(z)
        length = abs(np.where(z == 0, 1, z))
        return COMPLEX(z.real / length, z.imag / length) * (z != 0)


FUNCTIONS[np.sign] = _Sign("sign", np.sign, facts=Facts(source="np.sign({0})", kind="elementwise"))
