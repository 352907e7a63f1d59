"""log Σ b·eᵃ as one op, which keeps no array but its operands."""

from typing import Any

import numpy as np

from ..arrays.inputs import value_of
from ..arrays.registry import define, implements
from ..engine.broadcasting import Shape, Value
from .common import axes_of, promoted


def peak_of(a: Value, axis: Any) -> Value:
    """A constant to subtract, so that no exponential overflows."""
    peak = value_of(a).real.max(axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


def exponentials(a: Value, b: Any = None, *, axis: Shape) -> tuple[Value, Value, Value]:
    """eᵃ and Σ b·eᵃ, both divided by e to the power of a peak, and that peak."""
    with np.errstate(all="ignore"):
        peak = peak_of(a if b is None else np.where(b == 0, -np.inf, a), axis)
        terms = np.exp(a - peak)
        terms = terms if b is None else np.where((b == 0) & ~np.isfinite(terms), 0, terms)
        return terms, (terms if b is None else b * terms).sum(axis, keepdims=True), peak


def _forward(*operands: Value, axis: Shape, unsigned: bool) -> Value:
    _, total, peak = exponentials(*operands, axis=axis)
    with np.errstate(all="ignore"):
        return np.where(total == 0, -np.inf, np.log(abs(total) if unsigned else total) + peak)


def _by_weight(g: Value, out: Value, *operands: Value, axis: Shape, unsigned: bool) -> Value:
    terms, total, _ = exponentials(*operands, axis=axis)
    return terms * ((g.real if unsigned else g) / np.where(total == 0, np.inf, total))


def _by_exponent(g: Value, out: Value, a: Value, *b: Value, **static: Any) -> Value:
    share = _by_weight(g, out, a, *b, **static)
    return share * b[0] if b else share


LOGSUMEXP = define(
    "logsumexp", _forward, _by_exponent, _by_weight, reach=lambda live, *xs, **_: [live] * len(xs), smooth=True
)


@implements(np.logaddexp.reduce)
def log_sum_exp(array: Value, axis: Any = 0, *, keepdims: bool = False) -> Value:
    result = LOGSUMEXP(*promoted(array, at_least=1.0), axis=(axes := axes_of(array, axis)), unsigned=False)
    return result if keepdims else result.squeeze(axes)[()]
