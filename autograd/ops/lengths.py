"""Lengths: abs, hypot and the norms. Each has a kink at 0."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.dispatch import Value
from ..core.registry import define, implements
from .common import axes_of, only, ufunc

# 1 / length, taken as 0 at the kink that a length has at 0. Its own slope there is NaN, because any
# number would give a smooth function such as norm(x)**2 a wrong Hessian.
_per_length = define(
    "per_length",
    lambda length: (length != 0) / (length + (length == 0)),
    lambda g, out, length: np.where(length == 0, np.nan, -g * out * out),
    kind="elementwise",
)
ROOT = define("root", np.sqrt, lambda g, out, x: g * 0.5 * _per_length(out), source="np.sqrt({0})", kind="elementwise")

ufunc(np.absolute, lambda g, out, x: g * np.sign(x).conj())
ufunc(np.hypot, lambda g, out, x, y: g * (x * _per_length(out)), lambda g, out, x, y: g * (y * _per_length(out)))
implements(np.fabs)(lambda x: abs(x * 1.0))


@implements(np.linalg.norm)
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    x = x if x.dtype.kind == "f" else x.astype(np.float64)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(f"np.linalg.norm works over one or two axes, and got {len(axes)}")
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        result = ROOT(np.square(x).sum(axes))
    else:
        result = (
            _vector_norm(abs(x), ord, axes) if len(axes) == 1 else _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
        )
    return np.expand_dims(result, axes_of(x, axes)) if keepdims else result


def _vector_norm(size: Value, ord: Any, axis: Any) -> Value:
    ord = float(ord)
    if abs(ord) == np.inf:
        return size.max(axis) if ord > 0 else size.min(axis)
    if ord in (0, 1):
        return (size if ord else size != 0).sum(axis, size.dtype)
    total = (size**ord).sum(axis)
    return np.where(total == 0, 0, (total + (total == 0)) ** (1 / ord))


def _matrix_norm(x: Value, ord: Any) -> Value:
    only("linalg.norm", "ord", ord, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    if ord == "nuc":
        return np.linalg.svdvals(x).sum(-1)
    sizes = np.linalg.svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
    return sizes.max(-1) if ord > 0 else sizes.min(-1)
