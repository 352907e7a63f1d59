"""Results that were computed with no graph, joined to their operands by a backward function of their own."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from ..arrays.inputs import hollow
from ..arrays.parts import Part, Piece
from ..arrays.registry import define
from ..arrays.tensor import Tensor, wrap
from ..engine.broadcasting import Value, unbroadcast
from ..engine.graph import conjugated
from .derivatives import Call

Arrays: TypeAlias = Sequence[Any]  # which are Tensors where the backward pass is itself recorded
Backward: TypeAlias = Callable[[Arrays, Arrays, Arrays, Arrays], Arrays]  # (seeds, masks, results, operands) to shares


def attached(results: Arrays, operands: Arrays, backward: Backward) -> list[Any]:
    """The results as Tensors. They go through the graph as one vector, so that `backward` runs once for all."""
    likes = [hollow(x.shape, x.dtype) for x in results]
    flat = _ATTACH(wrap(np.concatenate(results, None)), *operands, likes=likes, backward=backward)
    return [x.copy() for x in unpacked(flat, likes)]


def unpacked(flat: Value, likes: Arrays) -> list[Value]:
    pieces = zip(likes, accumulate(x.size for x in likes), strict=True)
    return [unbroadcast(flat[end - x.size : end].reshape(x.shape), x)[()] for x, end in pieces]


def pulled(f: Callable[..., Any], operands: Arrays, seeds: Arrays, masks: Arrays | None = None) -> list[Any]:
    """Each operand's share of the seeds, through `f(operands)`. Given `masks`, the shares have theirs too."""
    pullback = Call(f, [list(operands)], {}, 0).pullback
    seeds = [conjugated(g) for g in seeds]  # a pullback takes and gives gradients as users know them
    record = any(isinstance(x, Tensor) for x in (*seeds, *operands)) or pullback.records()
    shares = [conjugated(g) for g in pullback(seeds, record, masks or ())]
    found: Any = zip(operands, shares, pullback.reached, strict=True)
    return [g if masks is None or live is np.True_ else Part(x, Piece(g, live=live)) for x, g, live in found]


def _rule(g: Any, out: Value, flat: Value, *operands: Value, likes: Arrays, backward: Backward) -> list[Any]:
    g, live = (g.total(), g.mask()) if isinstance(g, Part) else (g, None)
    if type(live) is np.ndarray and not live.any():  # as of a solve that failed, and gave only a guess for the next
        return [None, *(Part(x, Piece(np.zeros_like(x), live=np.False_)) for x in operands)]  # type: ignore[arg-type]
    masks = [] if live is None else [x != 0 for x in unpacked(live, likes)]
    return [None, *backward(unpacked(g, likes), masks, unpacked(out, likes), operands)]


_ATTACH = define(
    "attach", lambda flat, *operands, **_: flat, _rule, variadic=True, takes_parts=True, stands_alone=False, custom=True
)
