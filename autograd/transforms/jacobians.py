"""All first derivatives: the recorded backward pass, run on a batch of seeds. The function itself runs once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import numpy as np

from ..arrays.complex import COMPLEX
from ..arrays.hooks import is_watched
from ..engine.broadcasting import Value
from .derivatives import Argnums, Call, Function, check_function
from .pullback import Pullback, masked_if_need_be, publish
from .tree import rebuild

MAX_BYTES = 2**32
_SWEEPS_UP_TO = 4  # rows; so few are done sooner one by one


def jacobian(f: Function, argnums: Argnums = 0, *, argnum: Any = None) -> Function:
    """Make a function that gives all first derivatives of `f`: the output's shape, then the input's."""
    check_function(f, argnums := argnums if argnum is None else argnum)
    return wraps(f, updated=())(lambda *args, **kwargs: _jacobian(f, args, kwargs, argnums))


def hessian(f: Function, argnums: Argnums = 0, *, argnum: Any = None) -> Function:
    """Make a function that gives all second derivatives of `f`: the output's shape, then the input's twice."""
    return jacobian(jacobian(f, argnums, argnum=argnum), argnums, argnum=argnum)


def _jacobian(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums) -> Any:
    call = Call(f, args, kwargs, argnums)
    pullback, record = call.pullback, call.pullback.records()
    variables = [node.out for node in pullback.variables]
    if any(x.dtype.kind == "c" for x in variables):
        raise TypeError("jacobian and hessian need real arguments. Pass the real and imaginary parts")
    n_in, n_out = sum(x.size for x in variables), sum(node.out.size for node in pullback.outputs)
    if (size := n_out * sum(x.size * x.dtype.itemsize for x in variables)) > MAX_BYTES:
        raise MemoryError(
            f"a Jacobian or Hessian of {n_out:,} by {n_in:,} takes {size / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_BYTES >> 30} GiB. Use jvp or vjp for its product with a vector, as in jvp(grad(f), (x,), (v,))"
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
    if not any(node.op and node.op.facts.custom for node in pullback.between):
        return pullback.transposed(record)
    with suppress(TypeError, ValueError, AttributeError):
        return pullback.transposed(record)
    return None


def _block(pullback: Pullback, k: int, record: bool) -> list[Value]:
    """The derivatives of one output by each variable. Another row's NaN must not get in."""
    attempt = partial(_rows, pullback, k, record)
    return masked_if_need_be(attempt, record) if pullback.outputs[k].out.size > 1 else attempt(False)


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

    chunks = None
    if output.size > _SWEEPS_UP_TO and not is_watched():
        from ..compiler.jit.vmap import map_chunks

        chunks = map_chunks(row, basis, output.size)
    chunks = chunks or [[x[None] for x in row(basis(i, 1)[0])] for i in range(output.size)]
    blocks = []
    for j, x in enumerate(node.out for node in pullback.variables):
        pieces = [chunk[j] for chunk in chunks] or [publish(np.zeros(0, x.dtype), record)]
        stack = np.concatenate(pieces) if len(pieces) > 1 else pieces[0].copy()
        blocks.append(stack.reshape(output.shape + x.shape)[()])
    return blocks
