"""Undoing broadcasting, and the sums that this takes."""

from functools import lru_cache
from typing import Any

import numpy as np

from .dispatch import Shape, Value

_BLOCK = 128  # NumPy's pairwise sum adds this many numbers before it starts to halve
SCALAR: type = np.float64  # whose shape and dtype are slow to ask for
_SMALL = 2**16  # elements


def unbroadcast(g: Value, operand: Value) -> Value:
    """`g` in the operand's shape and dtype. An element that was used many times gets the sum of their gradients."""
    if type(g) is SCALAR is type(operand):
        return g
    if g.shape != operand.shape:
        g = total(g, stretched_axes(operand.shape, g.shape))
        g = g if g.shape == operand.shape else g.reshape(operand.shape)
    if g.dtype is operand.dtype or g.dtype == operand.dtype:
        return g
    return (g if operand.dtype.kind == "c" else g.real).astype(operand.dtype)


def stretched_axes(shape: Shape, to: Shape) -> Shape:
    """The axes along which broadcasting repeats an array."""
    new = len(to) - len(shape)
    return tuple([axis for axis, n in enumerate(to) if axis < new or n != shape[axis - new]])


def total(x: Value, axis: int | Shape | None, keepdims: bool = False) -> Value:
    """`x.sum(axis)`, but quicker on a small matrix, and as exact along every axis as NumPy is along the last."""
    sums: Value
    if type(x) is np.ndarray and x.ndim > 1 and x.dtype.kind in "fc" and axis is not None:
        if x.ndim == 2 and x.size <= _SMALL:  # a product with ones takes a third of the time
            if axis in (0, (0,)) and len(x) <= _BLOCK:
                sums = _ones(len(x), x.dtype).dot(x)
                return sums[None] if keepdims else sums
            if axis in (-1, 1, (1,)) and x.shape[1] <= _BLOCK:
                sums = x.dot(_ones(x.shape[1], x.dtype))
                return sums[:, None] if keepdims else sums
        if x.size > _BLOCK:
            axes = axis if isinstance(axis, tuple) else (axis,)
            for k in sorted(axes, key=lambda k: abs(x.strides[k])):
                x = _sum_in_blocks(x, k)
            return x if keepdims else x.squeeze(axes)[()]
    sums = np.add.reduce(x, axis, keepdims=keepdims)  # type: ignore[call-overload,unused-ignore]
    return sums


def _sum_in_blocks(x: Value, axis: int) -> Value:
    while x.shape[axis] > _BLOCK and x.strides[axis] != x.itemsize:
        moved = x.swapaxes(0, axis)
        rows = moved.reshape(len(moved), -1)
        blocks, rest = np.split(rows, [len(rows) - len(rows) % _BLOCK])
        sums = _ones(_BLOCK, x.dtype) @ blocks.reshape(-1, _BLOCK, rows.shape[1])
        sums[-1] += rest.sum(0)
        x = sums.reshape(-1, *moved.shape[1:]).swapaxes(0, axis)
    sums = np.add.reduce(x, axis, keepdims=True)
    return sums


@lru_cache(maxsize=64)
def _ones(n: int, dtype: np.dtype[Any]) -> Value:
    return np.ones(n, dtype)
