"""The graph, and the backward sweep over it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from heapq import heappop, heappush
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .dispatch import FUNCTIONS, Shape, Value
from .mode import current

if TYPE_CHECKING:
    from .primitive import Primitive
    from .tensor import Tensor

_FLOAT64 = np.float64


class Node(NamedTuple):
    """How a Tensor was made. Tensors hold these fields as a bare tuple, which is quicker to build."""

    op: Primitive
    values: Sequence[Value]  # the operands as the forward pass saw them, then what `op.prepare` made
    static: dict[str, Any]
    out: Value
    edges: Sequence[tuple[int, Tensor]]  # (position, operand), for the operands that need a gradient
    names: Sequence[tuple[int, str]]  # (position, name), for the named operands that need none

    @property
    def operands(self) -> Sequence[Value]:
        return self.values if self.op.prepare is None else self.values[: len(self.op.rules)]


class Part:
    """A rule's result that reaches only some elements of its operand."""

    __slots__ = ("gradient", "index", "live")
    shape = None  # equals no operand's, which sends a Part down the sweep's slower branch

    def __init__(self, gradient: Value, index: Any = None, live: Value = None) -> None:
        self.gradient = gradient
        self.index = index  # where in the operand the gradient goes; None for all of it
        self.live = live  # False at the elements that an `np.where` left out; None if there are none


def ancestry(roots: Iterable[Tensor], limit: int = 1) -> list[Tensor]:
    """The roots and all that they were made from, oldest first, not looking behind the order `limit`."""
    stack = list(found := set(roots))
    while stack:
        tensor = stack.pop()
        if tensor._node is not None and tensor._order < limit:
            for _, parent in tensor._node[4]:
                if parent not in found:
                    found.add(parent)
                    stack.append(parent)
    return sorted(found, key=attrgetter("_order"), reverse=True)


def sweep(
    seeds: Iterable[tuple[Tensor, Value]],
    within: Container[Tensor] | None = None,
    lift: Callable[[Tensor], tuple[Value, Sequence[Value]]] | None = None,
) -> Iterator[tuple[Tensor, Value]]:
    """Backpropagate from (tensor, gradient) seeds, yielding each tensor on the way with its gradient.

    The newest tensor goes first, so a gradient is complete before it is passed on. Only tensors
    `within` are entered. With `lift`, the rules get Tensors, so they record a graph too.
    """
    watch = current().watch
    totals: dict[Tensor, Value] = {}  # of the tensors reached so far, but for their parts
    parts: dict[Tensor, list[Part]] = {}
    for tensor, g in seeds:
        totals[tensor] = totals[tensor] + g if tensor in totals else g
    heap = sorted([(tensor._order, tensor) for tensor in totals if tensor._node is not None])

    while heap:
        tensor = heappop(heap)[1]
        g, live = totals.pop(tensor, None), None
        if parts and tensor in parts:
            g, live = _assemble(g, parts.pop(tensor), tensor)
        yield tensor, g
        op, values, static, out, edges, _ = tensor._node
        if within is not None and not (edges := [edge for edge in edges if edge[1] in within]):
            continue
        if lift is not None:
            out, values = lift(tensor)
        results = None
        if live is not None or op.variadic or watch is not None:
            run = partial(_run_rules, op, [i for i, _ in edges], g, live, out, values, static)
            results = run() if watch is None else watch.backward(tensor, g, run)
        arguments = (g, out, *values)
        for i, parent in edges:
            if results is None:
                result = op.rules[i](*arguments, **static) if static else op.rules[i](*arguments)
            else:
                result = results[i]
            value, is_first = values[i], parent not in totals
            if is_first and parent._node is not None and parent not in parts:
                heappush(heap, (parent._order, parent))
            if type(result) is _FLOAT64 is type(value):
                pass  # two plain numbers, whose shape and dtype are slow to ask for
            elif result.shape != value.shape or result.dtype is not value.dtype:
                if type(result) is Part:
                    parts.setdefault(parent, []).append(result)
                    continue
                result = _fit(result, value.shape, value.dtype)
            totals[parent] = result if is_first else totals.pop(parent) + result  # popped, so NumPy may add in place

    for leaf, rest in parts.items():
        totals[leaf] = _add_up(totals.get(leaf), rest, leaf.shape, leaf.dtype)
    yield from totals.items()


def _fit(g: Value, shape: Shape, dtype: Any) -> Value:
    """Undo broadcasting and type promotion."""
    if g.shape != shape:
        new = g.ndim - len(shape)
        if new:
            g = g.sum(tuple(range(new)))
        if g.shape != shape:
            g = g.sum(tuple(axis for axis, n in enumerate(shape) if n == 1), keepdims=True)
    return g if g.dtype == dtype else g.astype(dtype)


def _run_rules(
    op: Primitive, positions: list[int], g: Value, live: Value, out: Value, values: Any, static: Any
) -> dict[int, Value]:
    """The op's rules at `positions`, keeping NaN out of the elements that are not `live`."""

    def run(g: Value) -> dict[int, Value]:
        if op.variadic:
            results = op.rules[0](g, out, *values, **static)
            return {i: results[i] for i in positions}
        return {i: op.rules[i](g, out, *values, **static) for i in positions}

    if live is None or op.kind is None:
        return run(g)
    with np.errstate(all="ignore"):
        results = run(g)
    moved = run(live) if op.kind == "moves" else {}
    for i, result in results.items():
        if op.kind == "moves" and type(result) is Part:
            result.live = moved[i].gradient
        elif op.kind == "moves":
            results[i] = Part(result, live=moved[i])
        elif type(result) is Part:  # a `where` inside a `where`
            result.live = result.live & live
        else:  # g is 0 where not live, so the result there is 0 already or else NaN
            is_clean = type(result) is np.ndarray and not np.isnan(result).any()
            results[i] = Part(result if is_clean else np.where(live, result, 0), live=live)
    return results


def _assemble(total: Value, parts: list[Part], tensor: Tensor) -> tuple[Value, Value]:
    """The total with the parts added, and the live elements, or None if all are."""
    live = None
    if total is None and any(part.live is not None for part in parts):
        masks = [Part(np.broadcast_to(True if p.live is None else p.live, p.gradient.shape), p.index) for p in parts]
        live = _add_up(None, masks, tensor.shape, np.bool_)
    return _add_up(total, parts, tensor.shape, tensor.dtype), live


def _add_up(total: Value, parts: list[Part], shape: Shape, dtype: Any) -> Value:
    """All slices go into one buffer, or a loop over `x[i]` would take quadratic time."""
    if slices := [part for part in parts if part.index is not None]:
        scattered = FUNCTIONS["scatter_add"](shape, slices)
        total = scattered if total is None else total + scattered
    for part in parts:
        if part.index is None:
            g = _fit(part.gradient, shape, dtype)
            total = g if total is None else total + g
    return total
