"""Other shapes, orders and dtypes for the elements of one array. Most are views of it."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from ..arrays.indexing import Index, along
from ..arrays.inputs import as_operand, check_dtype, hollow
from ..arrays.parts import scatter
from ..arrays.registry import define, implements
from ..arrays.tensor import Tensor
from ..arrays.ties import inherit
from ..arrays.views import RESHAPE, TRANSPOSE, derive, layout_of
from ..engine.broadcasting import Shape, Value
from .common import only


def sizes_of(shape: Any) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))


def _broadcast_forward(x: Value, shape: Shape) -> Value:
    if isinstance(x, np.generic):  # the gradient of every loss starts here, and NumPy's own function is slow
        return np.ndarray(shape, x.dtype, x.tobytes(), 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)


BROADCAST = define(
    "broadcast_to", _broadcast_forward, lambda g, out, x, shape: g, source="np.broadcast_to({0}, {shape})", kind="moves"
)
CAST = define(
    "astype",
    lambda x, dtype, order="K": x.astype(dtype, order) if type(x) is np.ndarray else dtype.type(x),
    lambda g, out, x, dtype, order="K": g,
    source="np.array({0}, {dtype})[()]",
    kind="moves",
)


@implements(np.astype)
def astype(x: Value, dtype: DTypeLike, order: str = "K", *, copy: bool = True) -> Value:
    dtype = np.dtype(dtype)
    check_dtype(dtype)
    if not copy and dtype == x.dtype:
        return x
    result = CAST(x.detach() if dtype.kind in "iub" and isinstance(x, Tensor) else x, dtype=dtype, order=order)
    return inherit(result, x) if x.dtype == bool else result


@implements(np.reshape)
def reshape(a: Value, shape: Any, order: str = "C") -> Value:
    if order == "F":
        return reshape(a.T, sizes_of(shape)[::-1]).T
    only("reshape", "order", order, "C", "F")
    return derive(RESHAPE, a, shape=sizes_of(shape))


@implements(np.ravel)
def ravel(a: Value, order: str = "C") -> Value:
    """Unlike a reshape, it is a view only of what lies together in memory."""
    only("ravel", "order", order, "C", "F")
    a = a.T if order == "F" else a
    return reshape(a if layout_of(a).flags.c_contiguous else a.copy(), a.size)


@implements(np.transpose)
def transpose(a: Value, axes: Any = None) -> Value:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose takes the order of all {a.ndim} axes, and got {axes}; to swap two, use swapaxes")
    return derive(TRANSPOSE, a, axes=tuple(order))


@implements(np.broadcast_to)
def broadcast_to(array: Value, shape: Any) -> Value:
    return derive(BROADCAST, array, read_only=True, shape=sizes_of(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Value) -> tuple[Value, ...]:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(x if np.shape(x) == shape and hasattr(x, "shape") else np.broadcast_to(x, shape) for x in args)


def _permute_like(function: Any, a: Value, *args: Any) -> Value:
    """Let NumPy move the axes of a probe whose strides number them."""
    probe = np.ndarray((1,) * a.ndim, bool, b"\0", 0, tuple(range(a.ndim)))
    return derive(TRANSPOSE, a, axes=function(probe, *args).strides)


def _reshape_like(function: Any, a: Value, *args: Any) -> Value:
    a = as_operand(a)
    return derive(RESHAPE, a, shape=function(hollow(a.shape), *args).shape)


def _atleast(function: Any) -> None:
    @implements(function)
    def atleast(*arrays: Value) -> Value | tuple[Value, ...]:
        results = tuple(_reshape_like(function, array) for array in arrays)
        return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _atleast(_function)

implements(np.copy)(lambda a, order="K": CAST(a, dtype=a.dtype, order=order))
implements(np.squeeze)(lambda a, axis=None: _reshape_like(np.squeeze, a, axis))
implements(np.expand_dims)(lambda a, axis: _reshape_like(np.expand_dims, a, axis))
implements(np.swapaxes)(lambda a, axis1, axis2: _permute_like(np.swapaxes, a, axis1, axis2))
implements(np.moveaxis)(lambda a, source, destination: _permute_like(np.moveaxis, a, source, destination))
implements(np.rollaxis)(lambda a, axis, start=0: _permute_like(np.rollaxis, a, axis, start))
implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: x.swapaxes(-1, -2))


@implements(np.flip)
def flip(m: Value, axis: Any = None) -> Value:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else None) for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Value, k: int = 1, axes: Any = (0, 1)) -> Value:
    first, second = normalize_axis_tuple(axes, m.ndim)
    m = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return m.swapaxes(first, second) if k % 2 else m


def _windows_rule(g: Value, out: Value, x: Value, size: int, axis: int) -> Value:
    count = out.shape[axis]
    if size > count:  # the two axes play the same part, so loop over the shorter
        g, size, count = g.swapaxes(axis, -1), count, size
    return scatter(x.shape, [(Index(along(axis, slice(k, k + count))), g[..., k]) for k in range(size)])


WINDOWS = define(
    "sliding_window_view",
    lambda x, size, axis: sliding_window_view(x, size, axis),
    _windows_rule,
    source="np.lib.stride_tricks.sliding_window_view({0}, {size}, {axis})",
    kind="moves",
)


@implements(sliding_window_view)
def windows(x: Value, window_shape: Any, axis: Any = None) -> Value:
    sliding_window_view(hollow(x.shape), window_shape, axis)  # NumPy checks the arguments
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for size, k in zip(sizes_of(window_shape), axes, strict=True):
        x = derive(WINDOWS, x, read_only=True, size=size, axis=k)
    return x
