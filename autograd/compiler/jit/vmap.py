"""A function of one row, run on a batch of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.hooks import TraceError, is_watched, tracing
from ...arrays.inputs import as_operand
from ...transforms.tree import leaves, rebuild, tree_map
from ..tracing.batching import Rows
from ..tracing.inner import InnerTrace
from ..tracing.recording import Example, RowFails
from .bodies import record

_CHUNK_BYTES = 2**26  # of all that is computed for one batch of a Jacobian's rows


def map_rows(f: Callable[..., Any], args: Sequence[Any], axes: Sequence[int | None], kwargs: dict[str, Any]) -> Any:
    mapped = [k for k, axis in enumerate(axes) if axis is not None]
    trees = [tree_map(lambda x, k=k: _rows_first(x, axes[k], k), args[k]) for k in mapped]  # type: ignore[misc]
    batches = leaves(trees)
    if len(counts := {len(x) for x in batches}) != 1:
        raise ValueError(
            f"vmap needs arguments with one and the same number of rows, and they have {sorted(counts)}. "
            "Mark an argument that all rows share with None, as in vmap(f, in_axes=(0, None))"
        )
    (count,), shapes = counts, []

    def flat(*rows: Any) -> list[Any]:
        given = dict(zip(mapped, rebuild(trees, rows), strict=True))
        result = f(*[given[k] if k in given else tree_map(_shared, x) for k, x in enumerate(args)], **kwargs)
        shapes.append(tree_map(lambda y: y is None, result))
        return [y for y in leaves(result) if y is not None]

    if count and is_watched():  # by detect_nan, which judges whole rules
        columns = zip(*(flat(*(x[i].copy() for x in batches)) for i in range(count)), strict=True)
        return tree_map(lambda is_none: None if is_none else np.stack(next(columns)), shapes[0])
    examples = [Example.of(x) for x in batches]
    users = (
        f,
        kwargs,
        [x for k, tree in enumerate(args) if k not in mapped for x in leaves(tree) if not hasattr(x, "shape")],
    )
    recording = record(flat, [example.row(0) for example in examples], "vmap", users)
    try:
        results = iter(recording([*(Rows(x, count) for x in batches), *map(Rows, recording.free)]))
    except RowFails as failure:  # on that row the function raises its own error
        record(flat, [example.row(failure.args[1]) for example in examples], "vmap")
        raise
    return tree_map(lambda is_none: None if is_none else next(results).stacked(count).copy(), shapes[0])


def map_chunks(f: Callable[[Any], list[Any]], rows: Callable[[int, int], Any], count: int) -> list[list[Any]] | None:
    """`f`'s stacked results for each batch `rows(start, length)`; or None if a user's rule needs real values."""
    first = rows(0, 1)[0]
    try:
        recording = record(f, [Example(first, False, False)], "take this Jacobian")
    except (TraceError, TypeError):
        return None
    per_row = 8 * (first.size + sum(var.size for var in recording.trace.body if not var.is_view))
    chunks, length = [], max(_CHUNK_BYTES // per_row, 1)
    for start in range(0, count, length):
        batch = rows(start, length)
        chunks.append([y.stacked(len(batch)) for y in recording([Rows(batch, len(batch)), *map(Rows, recording.free)])])
    return chunks


def _rows_first(x: Any, axis: Any, position: int) -> Any:
    x = as_operand(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot take rows along axis {axis} of argument {position}, which holds shape {x.shape}. "
            "Give it None in in_axes if all rows share it; a list counts as separate arguments, so make it an array"
        )
    return np.moveaxis(x, axis, 0) if axis % x.ndim else x


def _shared(x: Any) -> Any:
    """An array that all rows share gets a stand-in too, so that a row can index it."""
    trace = tracing()
    if type(x) is not np.ndarray or x.dtype.kind not in "fciub" or not isinstance(trace, InnerTrace):
        return x
    stand_in = trace.take(x)
    stand_in.home = None  # it is from outside, so it cannot be written to
    return stand_in
