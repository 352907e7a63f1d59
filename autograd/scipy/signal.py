"""scipy.signal: `convolve`."""

from typing import Any

import numpy as np
import scipy.signal

from ..arrays.registry import define
from ..engine.broadcasting import Value
from ..ops.common import only, promoted
from .common import extending, names_of

__all__, __getattr__, __dir__ = names_of(scipy.signal)


def _full(a: Value, v: Value, method: str) -> Value:
    return VALID(np.pad(a, [(n - 1, n - 1) for n in v.shape]), v, method=method)


VALID: Any = define(
    "valid_convolution",
    lambda a, v, method: scipy.signal.convolve(a, v, "valid", method),
    lambda g, out, a, v, method: _full(g, np.flip(v), method),
    lambda g, out, a, v, method: VALID(np.flip(a), g, method=method),
    source="scipy.signal.convolve({0}, {1}, 'valid', {method})",
)


@extending(scipy.signal)
def convolve(in1: Value, in2: Value, mode: str = "full", method: str = "auto") -> Value:
    only("signal.convolve", "mode", mode, "full", "same", "valid")
    a, v = promoted(in1, in2)
    large, small = (a, v) if a.size >= v.size else (v, a)
    if mode == "valid":
        return VALID(large, small, method=method)
    middle = tuple(slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in zip(a.shape, v.shape, strict=True))
    return _full(large, small, method)[middle if mode == "same" else ...]
