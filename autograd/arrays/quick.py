"""Quicker forms of a sum and of a number, for small arrays."""

from functools import lru_cache

import numpy as np

from ..engine.broadcasting import Shape, Value, sum_over

_ones = lru_cache(maxsize=64)(np.ones)


def total(x: Value, axis: int | Shape | None, keepdims: bool = False) -> Value:
    """`x.sum(axis)`, but quicker on a small matrix, and as exact along every axis as NumPy is along the last."""
    if type(x) is np.ndarray and x.ndim == 2 and x.dtype.kind in "fc" and x.size <= 2**16:
        if axis in (0, (0,)) and len(x) <= 128:  # a product with ones takes a third of the time
            sums = _ones(len(x), x.dtype).dot(x)
            return sums[None] if keepdims else sums
        if axis in (-1, 1, (1,)) and x.shape[1] <= 128:
            sums = x.dot(_ones(x.shape[1], x.dtype))
            return sums[:, None] if keepdims else sums
    axis = tuple(range(x.ndim)) if axis is None else axis
    return sum_over(x, axis if isinstance(axis, tuple) else (axis,), keepdims)


def constant(number: float, like: Value) -> Value | float:
    """`number`, to combine with the array `like`. NumPy is quicker with it than with a Python float."""
    return _typed(number, like.dtype) if type(like) is np.ndarray and type(number) is float else number


@lru_cache(maxsize=256)
def _typed(number: float, dtype: np.dtype) -> Value:
    return np.broadcast_to(np.array(number, dtype), ())  # read-only
