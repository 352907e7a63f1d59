"""scipy.special. Its ufuncs take Tensors as they are, and these are the functions that do not."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.special

from ..arrays.inputs import as_operand, value_of
from ..engine.broadcasting import Value
from ..ops.common import axes_of, promoted
from ..ops.linalg import holds
from ..ops.logsumexp import LOGSUMEXP, exponentials, peak_of
from ..ops.special import POLYGAMMA, sp
from .common import extending

__all__, __dir__, _extend = scipy.special.__all__, partial(dir, scipy.special), extending(scipy.special)


def __getattr__(name: str) -> Any:
    return bare if isinstance(bare := getattr(sp, name, None), np.ufunc) else getattr(scipy.special, name)


@_extend
def logsumexp(a: Value, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = np.atleast_1d(as_operand(a))
    operands = promoted(a, at_least=1.0) if b is None else np.broadcast_arrays(*promoted(a, b, at_least=1.0))
    axes = axes_of(operands[0], axis)
    result = LOGSUMEXP(*operands, axis=axes, unsigned=bool(return_sign))
    results = [result, np.sign(exponentials(*operands, axis=axes)[1])] if return_sign else [result]
    results = [x if keepdims else x.squeeze(axes)[()] for x in results]
    return tuple(results) if return_sign else results[0]


@_extend
def softmax(x: Value, axis: Any = None) -> Value:
    terms = np.exp(x - value_of(x).real.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


@_extend
def log_softmax(x: Value, axis: Any = None) -> Value:
    shifted = x - peak_of(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@_extend
def polygamma(n: Any, x: Value) -> Value:
    return POLYGAMMA(np.asarray(n), x)


@_extend
def multigammaln(a: Value, d: int) -> Any:
    if not holds(np.all(a > (d - 1) / 2)):
        raise ValueError(f"multigammaln needs a > (d - 1) / 2, which is {(d - 1) / 2}")
    terms = [sp.gammaln(a - k / 2) for k in range(d)]
    return sum(terms) + np.float64(d * (d - 1) / 4 * math.log(math.pi))
