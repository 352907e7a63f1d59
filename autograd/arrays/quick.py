"""Quicker forms of a sum, of a selection and of a number, for plain arrays."""

from functools import lru_cache

import numpy as np
from numpy import ndarray

from ..engine.broadcasting import Shape, Value, sum_over

_ones = lru_cache(maxsize=64)(np.ones)


def total(x: Value, axis: int | Shape | None, keepdims: bool = False) -> Value:
    """`x.sum(axis)`, but quicker on a small matrix, and as exact along every axis as NumPy is along the last."""
    if type(x) is ndarray and x.ndim == 2 and (dtype := x.dtype).kind == "f":  # a product takes a third of the time
        rows, columns = x.shape
        if axis in (0, (0,)) and rows <= 128 and columns <= 2048:
            return _ones((1, rows) if keepdims else rows, dtype).dot(x)
        if axis in (-1, 1, (1,)) and columns <= 128 and rows <= 2048:
            return x.dot(_ones((columns, 1) if keepdims else columns, dtype))
    axis = tuple(range(x.ndim)) if axis is None else axis
    return sum_over(x, axis if isinstance(axis, tuple) else (axis,), keepdims)


def only_where(live: Value, x: Value) -> Value:
    """`np.where(live, x, 0)`, which stumbles on an irregular mask. Multiplying the bits does not, and makes no NaN."""
    if type(x) is ndarray is type(live) and live.size > 256 and x.dtype.char in "df":
        return (x.view(f"i{x.itemsize}") * live).view(x.dtype)
    return np.where(live, x, x.dtype.type(0))


def constant(number: float, like: Value) -> Value | float:
    """`number`, to combine with the array `like`. NumPy is quicker with it than with a Python float."""
    return _typed(number, like.dtype) if type(like) is ndarray and type(number) is float else number


@lru_cache(maxsize=256)
def _typed(number: float, dtype: np.dtype) -> Value:
    return np.broadcast_to(np.array(number, dtype), ())  # read-only
