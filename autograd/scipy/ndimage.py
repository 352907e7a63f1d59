"""scipy.ndimage: `convolve`."""

from typing import Any

import numpy as np
import scipy.ndimage

from ..engine.broadcasting import Value
from ..ops.common import only
from ..ops.moving import moved
from .common import extending, names_of
from .signal import convolve as convolve_signal

__all__, __getattr__, __dir__ = names_of(scipy.ndimage)
_PADDING: Any = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}


@extending(scipy.ndimage)
def convolve(input: Value, weights: Value, *, mode: str = "reflect", cval: Any = 0.0) -> Value:
    only("ndimage.convolve", "mode", mode, *_PADDING)
    only("ndimage.convolve", "input.dtype.kind", input.dtype.kind, "f", "c")
    widths = [((n - 1) // 2, n // 2) for n in weights.shape]
    padded = moved(lambda fill, places: np.pad(places, widths, _PADDING[mode]), cval, input)  # cval is in place 0
    result = convolve_signal(padded, weights, "valid", "direct")
    return result.astype(np.result_type(input.dtype, 1j if result.dtype.kind == "c" else 1.0))
