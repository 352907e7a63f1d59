"""Grids, interpolation, differences, integrals, convolution and polynomials."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.indexing import along
from ..arrays.inputs import as_operand
from ..arrays.registry import define, implements
from ..engine.broadcasting import Value
from .common import cast, only, promoted
from .index import take
from .linalg import holds


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    start, stop = np.broadcast_arrays(*promoted(start, stop, at_least=1.0))
    steps = num - 1 if endpoint else num
    counts = np.linspace(0, num - 1, num, dtype=start.dtype).reshape(-1, *[1] * start.ndim)
    step = (stop - start) / max(steps, 1)
    points = np.where((counts == steps) & (steps > 0), stop, counts * step + start)
    points = np.floor(points) if np.issubdtype(dtype, np.integer) else points
    points = cast(np.moveaxis(points, 0, axis), dtype)
    return (points, step if steps > 0 else np.nan) if retstep else points


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Value:
    return base ** np.linspace(start + np.zeros(np.shape(base), bool) if np.ndim(base) else start, stop, num, endpoint)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Value:
    start, stop = promoted(start, stop, at_least=np.float64(1))
    if not holds(np.all((start != 0) & (stop != 0))):
        raise ValueError("a geometric sequence cannot include 0")
    ratio = stop / start
    return start * ratio ** np.linspace(0, 1, num, endpoint).reshape(-1, *[1] * ratio.ndim)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Value:
    x, xp, fp = (promoted(array, at_least=np.float64(1))[0] for array in (x, xp, fp))
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError("np.interp needs real x and xp")
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"np.interp needs xp and fp of one length, and their shapes are {xp.shape} and {fp.shape}")
    k = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    (x0, x1), (f0, f1) = ((take(array, k), take(array, k + 1, mode="clip")) for array in (xp, fp))
    inside = f0 + (f1 - f0) / np.where(x1 == x0, 1, x1 - x0) * (np.where(np.isinf(x), x0, x) - x0)
    is_flat = (f0 == f1) | (np.isinf(f0) & np.isfinite(f1))
    is_known = (x == x0) | (x == x1) | (is_flat & (x == x))  # even beside a value that is not finite
    inside = np.where(is_known & (np.isnan(inside) | (x0 == x1)), np.where(x == x1, f1, f0), inside)
    ends = np.where(x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right)
    return np.where((x < xp[0]) | (x > xp[-1]), ends, inside)[()]


def _slopes(f: Value, spacing: Any, axis: int, edge_order: int) -> Value:
    n = f.shape[axis]
    if n <= edge_order or np.shape(spacing) not in ((), (n,)):
        raise ValueError("np.gradient needs more points than edge_order, and a spacing or a coordinate for each")

    def cut(x: Value, start: int | None, stop: int | None) -> Value:
        return x[along(axis, slice(start, stop))]

    if np.ndim(spacing):
        spacing = np.diff(promoted(spacing, at_least=1.0)[0])
        spacing = spacing[0] if type(spacing) is np.ndarray and (spacing == spacing[0]).all() else spacing
    if np.ndim(spacing):
        h = spacing.reshape([n - 1 if k == axis else 1 for k in range(f.ndim)])
        chords, before, after = np.diff(f, axis=axis) / h, cut(h, None, -1), cut(h, 1, None)
        inner = (after * cut(chords, None, -1) + before * cut(chords, 1, None)) / (after + before)
        first, last = cut(chords, None, 1), cut(chords, -1, None)
    else:
        inner = (cut(f, 2, None) - cut(f, None, -2)) / (2 * spacing)
        first, last = (cut(f, 1, 2) - cut(f, 0, 1)) / spacing, (cut(f, -1, None) - cut(f, -2, -1)) / spacing
    if edge_order == 2:  # a parabola's chord has the mean of the slopes at its ends
        first, last = 2 * first - cut(inner, None, 1), 2 * last - cut(inner, -1, None)
    return cast(np.concatenate([first, inner, last], axis), f.dtype)


@implements(np.gradient)
def gradient(f: Value, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Value | tuple[Value, ...]:
    only("gradient", "edge_order", edge_order, 1, 2)
    (f,) = promoted(f, at_least=1.0)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    slopes = tuple(_slopes(f, spacing, k, edge_order) for spacing, k in zip(spacings, axes, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Value, x: Value | None = None, dx: Any = 1.0, axis: int = -1) -> Value:
    y = _last(y, axis)
    if x is not None:
        dx = np.diff(_last(x, axis if np.ndim(x) > 1 else 0))
    elif np.ndim(dx):
        dx = _last(as_operand(dx)[(None,) * (y.ndim - np.ndim(dx))], axis)
    # Weights save two passes. They would hide the NaN of an infinity beside a step of 0, or between opposite steps.
    # And booleans and small integers do not add up as numbers do.
    is_even = type(dx) in (int, float) and dx != 0
    is_rising = type(dx) is np.ndarray and dx.shape[-1:] == (y.shape[-1] - 1,) and (dx > 0).all()
    if y.dtype.kind != "f" or y.shape[-1] < 2 or not (is_even or is_rising):
        return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)
    halves = dx * np.full(y.shape[-1] - 1, 0.5, y.dtype)  # a point weighs half of each step beside it
    edge = np.zeros((*halves.shape[:-1], 1), halves.dtype)
    return (y * (np.concatenate([halves, edge], -1) + np.concatenate([edge, halves], -1))).sum(-1)


def _last(x: Any, axis: int) -> Value:
    x = as_operand(x)
    return x if x.ndim and axis in (-1, x.ndim - 1) else np.moveaxis(x, axis, -1)


def _share(g: Value, x: Value, other: Value, mode: str) -> Value:
    return CONVOLVE(g, other[::-1], mode="full" if mode == "valid" and len(x) > len(other) else "valid")


CONVOLVE = define(
    "convolve",
    np.convolve,
    lambda g, out, a, v, mode: _share(g, a, v, mode),
    lambda g, out, a, v, mode: _share(g, v, a, mode),
    source="np.convolve({0}, {1}, {mode})",
    kind="product",
    reach=lambda live, a, v, mode: [_share(live, x, np.ones(len(y), bool), mode) for x, y in ((a, v), (v, a))],
)


@implements(np.convolve)
def convolve(a: Value, v: Value, mode: str = "full") -> Value:
    only("convolve", "mode", mode, "full", "same", "valid")
    a, v = np.atleast_1d(as_operand(a), as_operand(v))
    if mode != "same":
        return CONVOLVE(a, v, mode=mode)
    return CONVOLVE(a, v, mode="full")[(min(len(a), len(v)) - 1) // 2 :][: max(len(a), len(v))]


@implements(np.correlate)
def correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    a, v = as_operand(a), as_operand(v).conj()
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Value:
    x = as_operand(x)
    return reduce(lambda y, coefficient: y * x + coefficient, as_operand(p), np.zeros(x.shape, x.dtype))


implements(np.polyder)(lambda p, m=1: np.polyder(np.ones(len(p), int), m) * p[:-m] if m else p)


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Value:
    if not all(holds(np.ravel(as_operand(a))[0] != 0) for a in (a1, a2)):
        raise ValueError("np.polymul would drop a leading coefficient of 0, and its gradient. Use np.convolve")
    return convolve(a1, a2)


@implements(np.vander)
def vander(x: Value, N: int | None = None, increasing: bool = False) -> Value:
    if x.ndim != 1:
        raise ValueError(f"np.vander needs a vector, and the shape is {x.shape}")
    powers = np.cumprod(np.where(np.arange(len(x) if N is None else N) > 0, x[:, None], np.int_(1)), 1)
    return powers if increasing else powers[:, ::-1]
