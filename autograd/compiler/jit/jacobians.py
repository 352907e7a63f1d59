"""All first derivatives: the recorded backward pass, run on a batch of seeds. The function itself runs once."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from ...arrays.complex import COMPLEX
from ...arrays.dispatch import Value
from ...arrays.mode import TraceError, current
from ...arrays.views import layout_of
from ...transforms.derivatives import Argnums, Call
from ...transforms.pullback import Pullback, publish
from ...transforms.tree import rebuild
from ..tracing.batching import Rows
from ..tracing.recording import Example, Recording

MAX_BYTES = 2**32
_CHUNK_BYTES = 2**26  # of all that the backward pass makes for one batch of seeds
_SWEEPS_UP_TO = 4  # rows; so few are done sooner one by one


def jacobian_of(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums) -> Any:
    call = Call(f, args, kwargs, argnums)
    pullback, record = call.pullback, call.pullback.records()
    variables = [node.out for node in pullback.variables]
    if any(x.dtype.kind == "c" for x in variables):
        raise TypeError(
            "jacobian and hessian need real arguments. Pass the real and imaginary parts, and join them inside "
            "as x + 1j * y; or use jvp or vjp"
        )
    n_in, n_out = sum(x.size for x in variables), sum(node.out.size for node in pullback.outputs)
    if (size := n_out * sum(x.size * x.dtype.itemsize for x in variables)) > MAX_BYTES:
        raise MemoryError(
            f"a Jacobian or Hessian of {n_out:,} by {n_in:,} takes {size / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_BYTES >> 30} GiB. Use jvp or vjp for its product with a vector: "
            "jvp(grad(f), (x,), (v,)) is a Hessian-vector product"
        )
    if 0 < 3 * n_in < n_out and (forward := _transposed(pullback, record)):
        columns = [_block(forward, j, record) for j in range(len(variables))]
        blocks = [
            [_as_rows(column[k], x) for x, column in zip(variables, columns, strict=True)]
            for k in range(len(pullback.outputs))
        ]
    else:
        blocks = [_block(pullback, k, record) for k in range(len(pullback.outputs))]
    return rebuild(call.result, [rebuild(call.inputs, row) for row in blocks])


def _as_rows(columns: Value, x: Value) -> Value:
    """With the argument's axes last, and in its precision."""
    dtype = np.result_type(x.dtype, 1j) if columns.dtype.kind == "c" else x.dtype
    return np.moveaxis(columns, range(x.ndim), range(-x.ndim, 0)).astype(dtype, "C")


def _transposed(pullback: Pullback, record: bool) -> Pullback | None:
    """The forward-mode derivative, unless a user's rule cannot be differentiated by its incoming gradient."""
    if not any(node.op and node.op.custom for node in pullback.between):
        return pullback.transposed(record)
    with suppress(TypeError, ValueError, AttributeError):
        return pullback.transposed(record)
    return None


def _block(pullback: Pullback, k: int, record: bool) -> list[Value]:
    """The derivatives of one output by each variable.

    Another row's NaN must not get in, which takes masks. They cost as much again, so it tries without them first.
    """
    trace = current().trace
    may_retry = not current().is_watched() if trace is None else trace.can_start_again
    if pullback.outputs[k].out.size > 1 and not record and may_retry:
        with np.errstate(invalid="ignore"):
            blocks = _rows(pullback, k, record, masked=False)
        has_nan: Any = reduce(operator.or_, [np.isnan(block).any() for block in blocks], np.False_)
        if not layout_of(has_nan) and (trace is None or trace.expect(~has_nan)):
            return blocks
    return _rows(pullback, k, record, masked=pullback.outputs[k].out.size > 1)


def _rows(pullback: Pullback, k: int, record: bool, masked: bool) -> list[Value]:
    output, others = pullback.outputs[k].out, [None] * len(pullback.outputs)

    def sweep(seed: Value) -> list[Any]:
        seeds, masks = ([*others[:k], x, *others[k + 1 :]] for x in (seed, seed != 0 if masked else None))
        return pullback(seeds, record, masks)

    def row(seed: Value) -> list[Any]:
        return [*map(COMPLEX, sweep(seed), sweep(1j * seed))] if output.dtype.kind == "c" else sweep(seed)

    def basis(start: int, count: int) -> Value:
        count = min(count, output.size - start)
        return np.eye(count, output.size, start, output.dtype).reshape(count, *output.shape)

    recording, chunks = None, []
    if output.size > _SWEEPS_UP_TO and not current().is_watched():
        with suppress(TraceError, TypeError):  # a user's rule may need real values
            recording = Recording(row, [Example(basis(0, 1)[0], False, False)], "take this Jacobian")
    if recording is None:
        chunks = [[x[None] for x in row(basis(i, 1)[0])] for i in range(output.size)]
    else:
        per_row = sum(var.size * 8 for var in recording.trace.body if not var.is_view) + output.size * 8
        for start in range(0, output.size, count := max(_CHUNK_BYTES // per_row, 1)):
            seeds = basis(start, count)
            results = recording([Rows(seeds, len(seeds)), *map(Rows, recording.free)])
            chunks.append([y.stacked(len(seeds)) for y in results])
    blocks = []
    for j, x in enumerate(node.out for node in pullback.variables):
        pieces = [chunk[j] for chunk in chunks] or [publish(np.zeros(0, x.dtype), record)]
        stack = np.concatenate(pieces) if len(pieces) > 1 else pieces[0].copy()
        blocks.append(stack.reshape(output.shape + x.shape)[()])
    return blocks
