"""New arrays in the likeness of a Tensor. They are Tensors too, so that they can be filled with gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays.hooks import tracing
from ..arrays.inputs import as_operand, check_dtype
from ..arrays.operand import Operand
from ..arrays.registry import implements
from ..arrays.tensor import Tensor, wrap
from ..arrays.views import layout_of
from ..engine.broadcasting import Value


def like(model: object, array: Any) -> Any:
    """A fresh array as the same sort of thing as `model`: a Tensor, a stand-in or an ndarray."""
    check_dtype(array.dtype)
    if isinstance(model, Tensor):
        return array if isinstance(array, Tensor) else wrap(array)
    trace = tracing()
    return array if trace is None or isinstance(array, Operand) else trace.writable(array)


@implements(np.full_like)
def full_like(
    a: Value | Tensor, fill_value: Any, dtype: DTypeLike | None = None, order: Any = "K", *, shape: Any = None
) -> Any:
    fill = as_operand(fill_value)
    if not isinstance(fill, Operand):
        return like(a, np.full_like(layout_of(a), fill_value, dtype, order, shape=shape))
    full = like(fill if isinstance(fill, Tensor) else a, np.zeros_like(layout_of(a), dtype, order, shape=shape))
    full[...] = fill
    return full


def _filled_with(number: int) -> Callable[..., Any]:
    return lambda a, dtype=None, order="K", *, shape=None: full_like(a, number, dtype, order, shape=shape)


implements(np.zeros_like, np.empty_like)(_filled_with(0))
implements(np.ones_like)(_filled_with(1))


def _takes_like(function: Callable[..., Value]) -> None:
    """`np.zeros(n, like=t)` and its kin, which NumPy sends here without the `like`."""
    implements(function)(lambda *args, **kwargs: Tensor(function(*args, **kwargs)))


for _function in (np.zeros, np.ones, np.empty, np.eye, np.identity, np.arange):
    _takes_like(_function)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: Any = "C", device: None = None) -> Any:
    return full_like(Tensor(0), fill_value, dtype or as_operand(fill_value).dtype, order, shape=shape)
