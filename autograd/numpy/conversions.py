"""Versions for Tensors of the NumPy functions that would turn them into ndarrays without asking."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays.hooks import transforming
from ..arrays.inputs import as_operand, holds_operands
from ..arrays.views import layout_of
from ..engine.broadcasting import Value
from ..ops.moving import moved


def array(object: Any, dtype: DTypeLike | None = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Value:
    x = as_operand(object)
    layout = layout_of(x)
    if copy or np.array(layout, dtype, copy=copy, order=order) is not layout:
        x = x.astype(x.dtype if dtype is None else dtype, order or "K")
        x = x if x.ndim else x[...]
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


def _full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: Any = "C") -> Value:
    return array(np.broadcast_to(as_operand(fill_value), shape), dtype, order=order)


def _shuffle(x: Any) -> None:
    rows = np.random.permutation(len(x))
    x[:] = [x[k] for k in rows] if type(x) is list else x[rows]


CONVERSIONS: dict[Any, Callable[..., Any]] = {
    np.array: array,
    np.asarray: lambda a, dtype=None, order=None, *, copy=None: array(a, dtype, copy=copy, order=order),
    np.ascontiguousarray: lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1),
    np.asfortranarray: lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1),
    np.full: _full,
    np.isscalar: lambda element: np.isscalar(layout_of(element)),
    np.random.shuffle: _shuffle,
}
CONVERSIONS[np.asanyarray] = CONVERSIONS[np.asarray]


def joined(joiner: Any, items: Sequence[Any]) -> Value:
    """`np.r_[items]` or `np.c_[items]`."""
    directives = [item for item in items if isinstance(item, str)]
    arrays = [np.r_[item] if isinstance(item, slice) else item for item in items[len(directives) :]]
    return moved(lambda *places: joiner[(*directives, *places)], *arrays)


class vectorize(np.vectorize):  # type: ignore[type-arg,unused-ignore]
    """As NumPy's. Where Tensors may turn up, it is a loop in Python."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_loop = (transforming() or holds_operands(args)) and args and all(map(np.size, args))
        if not is_loop or kwargs or self.excluded or self.signature or callable(args[0]):
            return super().__call__(*args, **kwargs)
        arrays = np.broadcast_arrays(*map(as_operand, args))
        results = [self.pyfunc(*items) for items in zip(*map(np.ravel, arrays), strict=True)]
        columns = [*zip(*results, strict=True)] if isinstance(results[0], tuple) else [results]
        dtypes: Any = self.otypes or [np.asarray(layout_of(column[0])).dtype for column in columns]  # as NumPy chooses
        outputs = tuple(
            (array if holds_operands(column) else np.array)(column, dtype).reshape(arrays[0].shape)
            for column, dtype in zip(columns, dtypes, strict=True)
        )
        return outputs if isinstance(results[0], tuple) else outputs[0]
