"""Lengths: abs, hypot and the norms. Each has a kink at 0, which a smooth function of it, such as its square, hides."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.complex import COMPLEX
from ..arrays.inputs import value_of
from ..arrays.operand import Operand
from ..arrays.parts import selected
from ..arrays.registry import define, implements
from ..arrays.tensor import Tensor
from ..arrays.ties import UPPER, Sides
from ..engine.broadcasting import Shape, Value
from ..engine.primitive import Primitive, node_of
from .cancelling import cancelled
from .choices import Choice
from .common import axes_of, only, ufunc
from .elementwise import SLOPELESS, clip

# k · x where the mask is set, for an unknown k that may depend on all that `cause` does. It is known where x is 0.
UNKNOWN: Primitive = define(
    "unknown",
    lambda x, cause, mask: np.where(mask & (x != 0), x * np.nan, 0),
    lambda g, out, x, cause, mask: UNKNOWN(g, cause, mask),
    lambda g, out, x, cause, mask: selected(cause, mask, g * (out + SLOPELESS(x, mask))),
    kind="elementwise",
)


def _mended(share: Value, g: Any, length: Any, x: Any, axis: Shape = (), count: float = 1, cone: bool = True) -> Value:
    """The share g · x / length, in a form whose own derivatives at the kink are right, or else NaN."""
    if not isinstance(length, Tensor):
        return share
    at_kink = value_of(length) == 0
    if not isinstance(at_kink, Operand) and not at_kink.any():
        return share
    k, is_unknown = cancelled(g, length)
    if cone:  # whose tip has no finite curvature
        is_unknown = is_unknown | (value_of(g) != 0)
    mended = UNKNOWN(x, _beside(x, g, axis), _beside(x, at_kink & is_unknown, axis))
    if k is not None:
        mended = mended + _beside(x, np.broadcast_to(k / count, length.shape), axis) * x.conj()
    return np.where(_beside(x, at_kink, axis), mended, share)


def _beside(x: Value, lengths: Value, axis: Shape) -> Value:
    """Lengths along the axes of x, shaped to broadcast against it."""
    return np.expand_dims(lengths, axis) if 0 < lengths.ndim < x.ndim and axis else lengths


def _divisor(length: Value) -> Value:
    return length + (length == 0)


def _abs_rule(g: Value, out: Value, x: Value, sides: Sides, masked: bool) -> Value:
    if x.dtype.kind == "c":  # NumPy's complex division overflows on tiny numbers
        return _mended(g * COMPLEX(x.real / _divisor(out), -x.imag / _divisor(out)), g, out, x)
    if len(sides) == 1:
        return np.where(x >= 0 if UPPER in sides else x > 0, g, -g)
    return _mended(g * np.sign(x), g, out, x, cone=False)


def _hypot_rule(g: Value, out: Value, x: Value) -> Value:
    return _mended(g * (x / _divisor(out)), g, out, x)


def _length(x: Value, axis: Shape, keepdims: bool, count: float = 1) -> Value:
    squares = (x * x.conj()).real if x.dtype.kind == "c" else np.square(x)
    return np.sqrt(squares.sum(axis, keepdims=keepdims) / count)


def _length_rule(g: Value, out: Value, x: Value, axis: Shape, keepdims: bool, count: float = 1) -> Value:
    return _mended(_beside(x, g / (count * _divisor(out)), axis) * x.conj(), g, out, x, axis, count)


ABS = ufunc(np.absolute, _abs_rule, kind=Choice)
HYPOT = ufunc(np.hypot, lambda g, out, x, y: _hypot_rule(g, out, x), lambda g, out, x, y: _hypot_rule(g, out, y))
LENGTH = define("length", _length, _length_rule, reach=lambda live, x, axis, **_: [_beside(x, live, axis)])
implements(np.fabs)(lambda x: abs(x * 1.0))


@implements(np.clip)
def _clip(a: Value, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    """A length needs no lower bound of 0, and a tie with one would halve its slope there."""
    if isinstance(a, Tensor) and node_of(a).op in (ABS, HYPOT, LENGTH):
        a_min, min = (None if isinstance(bound, int | float) and bound == 0 else bound for bound in (a_min, min))
    return clip(a, a_min, a_max, min=min, max=max)


@implements(np.linalg.norm)
def norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(f"np.linalg.norm works over one or two axes, and got {len(axes)}")
    if ord is None or len(axes) == 1 or ord == "fro":
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None or len(axes) == 2 else ord)
    only("linalg.norm", "ord", ord, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    x = np.moveaxis(x if x.dtype.kind in "fc" else x.astype(np.float64), axes, (-2, -1))
    if ord == "nuc":
        result = np.linalg.svdvals(x).sum(-1)
    elif abs(ord) == 2:
        s = np.linalg.svdvals(x)  # of which the others are masked, since they may be repeated
        result = np.where(s == s[..., :1], s, 0).max(-1) if ord > 0 else np.where(s == s[..., -1:], s, np.inf).min(-1)
    else:
        sizes = abs(x).sum(-2 if abs(ord) == 1 else -1)
        result = sizes.max(-1) if ord > 0 else sizes.min(-1)
    return np.expand_dims(result, axes) if keepdims else result


@implements(np.linalg.vector_norm)
def vector_norm(x: Value, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Value:
    x, axes, ord = x if x.dtype.kind in "fc" else x.astype(np.float64), axes_of(x, axis), float(ord)
    if ord == 2:
        return LENGTH(x, axis=axes, keepdims=bool(keepdims))
    size = abs(x)
    if abs(ord) == np.inf:
        return size.max(axes, keepdims=keepdims) if ord > 0 else size.min(axes, keepdims=keepdims)
    if ord in (0, 1):
        return (size if ord else size != 0).sum(axes, size.dtype, keepdims=keepdims)
    total = (size**ord).sum(axes, keepdims=keepdims)
    tip = np.tanh(LENGTH(x, axis=axes, keepdims=bool(keepdims)))  # a cone that no square will cancel
    return np.where(total == 0, tip - value_of(tip), _divisor(total) ** (1 / ord))[()]


implements(np.linalg.matrix_norm)(lambda x, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))
