"""What arrays add to the chain rule: NumPy repeats a small operand to fit a large one, so its gradient is a sum."""

from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = np.ndarray[Any, np.dtype[Any]]  # plain numbers with no graph: an array, or what acts like one
Shape: TypeAlias = tuple[int, ...]


def unbroadcast(g: Value, operand: Value) -> Value:
    """`g` in the operand's shape and dtype. An element that was used many times gets the sum of their gradients."""
    if g.shape != operand.shape:
        g = sum_over(g, repeated_axes(operand.shape, g.shape)).reshape(operand.shape)
    if g.dtype is not operand.dtype and g.dtype != operand.dtype:
        g = (g if operand.dtype.kind == "c" else g.real).astype(operand.dtype)
    return g


def repeated_axes(shape: Shape, to: Shape) -> Shape:
    """The axes along which broadcasting repeats an array: (0, 2), from the shape (3, 1) to (5, 3, 4)."""
    new = len(to) - len(shape)
    return tuple([axis for axis, n in enumerate(to) if axis < new or n != shape[axis - new]])


def sum_over(x: Value, axis: Shape, keepdims: bool = False) -> Value:
    """`x.sum(axis)`. All but the last line saves digits: NumPy adds rows one by one, so add them 128 at a time."""
    for k in axis if type(x) is np.ndarray and x.size > 128 else ():
        while x.shape[k] > 128 and x.strides[k] != x.itemsize:
            rows, rest = np.split(x.swapaxes(0, k), [x.shape[k] // 128 * 128])
            x = np.concatenate([rows.reshape(128, -1, *rows.shape[1:]).sum(0), rest.sum(0)[None]]).swapaxes(0, k)
    return np.add.reduce(x, axis, keepdims=keepdims)  # type: ignore[call-overload,unused-ignore]
