"""The graph, and the backward sweep over it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .mode import current
from .operand import FUNCTIONS, Shape, Value

if TYPE_CHECKING:
    from .primitive import Primitive
    from .tensor import Tensor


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
    found = {root._order: root for root in roots}
    stack = list(found.values())
    while stack:
        tensor = stack.pop()
        if tensor._node is not None and tensor._order < limit:
            for _, parent in tensor._node[4]:
                if parent._order not in found:
                    found[parent._order] = parent
                    stack.append(parent)
    return [found[order] for order in sorted(found, reverse=True)]


def sweep(
    seeds: Iterable[tuple[Tensor, Value]],
    within: Container[int] | None = None,
    lift: Callable[[Tensor], tuple[Value, Sequence[Value]]] | None = None,
) -> Iterator[tuple[Tensor, Value]]:
    """Backpropagate from (tensor, gradient) seeds, yielding each tensor on the way with its gradient.

    The newest tensor goes first, so a gradient is complete before it is passed on. Only tensors whose
    `_order` is `within` are entered. With `lift`, the rules get Tensors, so they record a graph too.
    """
    watch = current().watch
    heap: list[int] = []
    tensors: dict[int, Tensor] = {}
    totals: dict[int, Value] = {}
    parts: dict[int, list[Part]] = {}
    for tensor, g in seeds:
        key = tensor._order
        if key in tensors:
            totals[key] = totals[key] + g
        else:
            heappush(heap, key)
            tensors[key], totals[key] = tensor, g

    while heap:
        key = heappop(heap)
        tensor, g, live = tensors.pop(key), totals.pop(key, None), None
        if parts and key in parts:
            g, live = _assemble(g, parts.pop(key), tensor)
        yield tensor, g
        if tensor._node is None:
            continue
        op, values, static, out, edges, _ = tensor._node
        if within is not None:
            edges = [edge for edge in edges if edge[1]._order in within]
            if not edges:
                continue
        if lift is not None:
            out, values = lift(tensor)
        results = None
        if live is not None or op.variadic or watch is not None:
            run = partial(_run_rules, op, [i for i, _ in edges], g, live, out, values, static)
            results = run() if watch is None else watch.backward(tensor, g, run)
        for i, parent in edges:
            result = op.rules[i](g, out, *values, **static) if results is None else results[i]
            key, value = parent._order, values[i]
            if key not in tensors:
                heappush(heap, key)
                tensors[key] = parent
            if result.shape != value.shape or result.dtype is not value.dtype:
                if type(result) is Part:
                    parts.setdefault(key, []).append(result)
                    continue
                result = _fit(result, value.shape, value.dtype)
            totals[key] = totals[key] + result if key in totals else result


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
        else:
            results[i] = Part(np.where(live, result, 0), live=live)
    return results


def _assemble(total: Value, parts: list[Part], tensor: Tensor) -> tuple[Value, Value]:
    """Add the parts to the total, all slices in one buffer. Also gives the live elements, or None."""

    def add(total: Value, pieces: list[tuple[Any, Value]], dtype: Any) -> Value:
        terms = [_fit(g, tensor.shape, dtype) for index, g in pieces if index is None]
        if slices := [piece for piece in pieces if piece[0] is not None]:
            terms.append(FUNCTIONS["scatter_add"](tensor.shape, slices))
        for term in terms:
            total = term if total is None else total + term
        return total

    live = None
    if total is None and tensor._node is not None and any(part.live is not None for part in parts):
        masks = [np.broadcast_to(True if p.live is None else p.live, p.gradient.shape) for p in parts]
        live = add(None, [(part.index, mask) for part, mask in zip(parts, masks, strict=True)], np.bool_)
    return add(total, [(part.index, part.gradient) for part in parts], tensor.dtype), live
