"""Joining arrays, splitting them, and making one from pieces of another."""

import math
import operator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.indexing import along
from ..arrays.inputs import as_operand, hollow
from ..arrays.registry import define, implements
from ..arrays.views import RESHAPE
from ..arrays.writes import getitem
from ..engine.broadcasting import Value
from .common import one_axis, only
from .shape import sizes_of


def _concatenate_rule(g: Value, out: Value, *arrays: Value, axis: int) -> list[Value]:
    ends = accumulate((array.shape[axis] for array in arrays), initial=0)
    return [g[along(axis, slice(start, stop))] for start, stop in pairwise(ends)]


CONCATENATE = define(
    "concatenate",
    lambda *arrays, axis: np.concatenate(arrays, axis),
    _concatenate_rule,
    source=lambda *arrays, axis: f"np.concatenate([{', '.join(arrays)}], axis={axis})",
    kind="moves",
    variadic=True,
)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Value:
    arrays = [as_operand(array) for array in arrays]
    if axis is None:
        arrays, axis = [array.ravel() for array in arrays], 0
    return CONCATENATE(*arrays, axis=normalize_axis_index(axis, arrays[0].ndim))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Value:
    arrays = [as_operand(array) for array in arrays]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ValueError(f"np.stack needs arrays of one shape, and got {sorted(shapes)}")
    shape = np.expand_dims(hollow(arrays[0].shape), axis).shape
    return concatenate([RESHAPE(array, shape=shape) for array in arrays], axis)


implements(np.vstack)(lambda tup: concatenate(map(np.atleast_2d, tup), 0))
implements(np.dstack)(lambda tup: concatenate(map(np.atleast_3d, tup), 2))
implements(np.hstack)(lambda tup: concatenate(map(np.atleast_1d, tup), int(np.ndim(tup[0]) > 1)))
implements(np.column_stack)(lambda tup: concatenate([x if np.ndim(x) > 1 else np.reshape(x, (-1, 1)) for x in tup], 1))
implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


def _split(function: Any, ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    axis, cuts = normalize_axis_index(axis, ary.ndim), indices_or_sections
    if np.ndim(cuts) == 0:
        cuts = list(accumulate(map(len, function(hollow((ary.shape[axis],)), operator.index(cuts)))))[:-1]
    return [ary[along(axis, slice(start, stop))] for start, stop in pairwise([0, *cuts, None])]


implements(np.split)(partial(_split, np.split))
implements(np.array_split)(partial(_split, np.array_split))
implements(np.vsplit)(lambda ary, indices_or_sections: np.split(ary, indices_or_sections, -ary.ndim))
implements(np.hsplit)(lambda ary, indices_or_sections: np.split(ary, indices_or_sections, int(ary.ndim > 1)))
implements(np.dsplit)(lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2))
if hasattr(np, "unstack"):  # from NumPy 2.1
    implements(np.unstack)(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.repeat)
def repeat(a: Value, repeats: Any, axis: int | None = None) -> Value:
    a, axis = one_axis(a, axis)
    return getitem(a, along(axis, np.repeat(np.arange(a.shape[axis]), np.asarray(repeats))))


@implements(np.tile)
def tile(A: Value, reps: Any) -> Value:
    reps = sizes_of(reps)
    rank = max(A.ndim, len(reps))
    pairs = list(zip((1,) * (rank - len(reps)) + reps, (1,) * (rank - A.ndim) + A.shape, strict=True))
    spread = A.reshape([n for _, length in pairs for n in (1, length)])
    return np.broadcast_to(spread, [n for pair in pairs for n in pair]).copy().reshape([*map(math.prod, pairs)])


@implements(np.roll)
def roll(a: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, k in np.broadcast(shift, normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)):
        cut = -operator.index(steps) % (a.shape[k] or 1)
        a = concatenate([a[along(k, slice(cut, None))], a[along(k, slice(cut))]], k)
    return a


@implements(np.pad)
def pad(array: Value, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Value:
    only("pad", "mode", mode, "constant", "empty", "edge", "wrap", "reflect", "symmetric")
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = np.broadcast_to(np.asarray(pad_width), (array.ndim, 2))
    fills = np.broadcast_to(as_operand(constant_values).astype(array.dtype), (array.ndim, 2))
    for axis in np.flatnonzero(widths.any(axis=1)).tolist():
        if mode not in ("constant", "empty"):
            array = array[along(axis, np.pad(np.arange(array.shape[axis]), widths[axis], mode))]
            continue
        before, after = (
            np.broadcast_to(fills[axis, side], (*array.shape[:axis], widths[axis, side], *array.shape[axis + 1 :]))
            for side in (0, 1)
        )
        array = concatenate([before, array, after], axis)
    return array if widths.any() else array.copy()
