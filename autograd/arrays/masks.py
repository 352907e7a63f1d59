"""An element that does not count contributes nothing, even where its value or its slope is NaN or infinite.

Its gradient is 0, and 0 · ∞ is NaN. So a mask of the elements that count travels back with the gradient. Making
0 · ∞ = 0 everywhere would be simpler, and would give `sqrt(x)**2` a wrong slope at 0.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .broadcasting import unbroadcast
from .complex import conjugated
from .dispatch import Value
from .graph import Node, Pull, chain_rule
from .mode import current
from .parts import Part, Piece, fit_mask, is_everything


def engine_pull() -> Pull:
    """The chain rule as the engine runs it: for Parts too, and under the hooks."""
    hook = current().hook
    return masked_chain_rule if hook is None else partial(hook.pull, masked_chain_rule)


def summed(g: Part | Value) -> Value:
    """A gradient from the sweep, as users know it."""
    return conjugated(g.total() if isinstance(g, Part) else g)


def altered(node: Node, out: Value, values: Sequence[Value], edges: Sequence[tuple[int, Node]] | None = None) -> Node:
    """A stand-in for a Node, for its rules to run on other values or along fewer edges."""
    twin = Node(out, node.op, values, node.static, node.edges if edges is None else edges)
    twin.order = node.order
    return twin


def masked_chain_rule(node: Node, g: Any) -> Iterable[tuple[Node, Any]]:
    if node.op is None:
        return ()
    if type(g) is not Part:
        return chain_rule(node, g)
    g, live = g.total(), g.live()
    if live is None:
        return chain_rule(node, g)
    with np.errstate(all="ignore"):
        pairs = _moved(node, g, live) if node.op.kind == "moves" else _cleaned(node, g, live)
    return [(parent, share) for (_, parent), share in zip(node.edges, pairs, strict=True)]


def _shares(node: Node, g: Value) -> list[Any]:
    return [share for _, share in chain_rule(node, g, fit=lambda share, operand: share)]


def _moved(node: Node, g: Value, live: Value) -> list[Part]:
    """An op that only moves elements makes no NaN, and its own rule moves the mask."""
    parts = []
    for (i, _), share, mask in zip(node.edges, _shares(node, g), _shares(node, live), strict=True):
        if type(share) is not Part:
            share, mask = Part(node.values[i], Piece(share)), Part(node.values[i], Piece(mask))
        piece, mask = share.pieces[0], mask.pieces[0].gradient
        parts.append(Part(share.operand, piece._replace(live=mask if mask.dtype == bool else mask != 0)))
    return parts


def _cleaned(node: Node, g: Value, live: Value) -> list[Part | Value]:
    """Any other op has its shares set to 0 where they do not count."""
    op, values = node.op, node.values
    assert op is not None
    if op.kind == "elementwise":
        masks: Sequence[Value] = [live] * len(values)
    elif op.kind == "matrices":
        masks, node = _without_unused_matrices(node, live)
    else:
        masks = op.reach(live, *values, **node.static) if op.reach else [np.any(live)] * len(values)  # type: ignore[list-item]
    if op.kind == "product":  # a NaN in one operand would spread to all of the other's share
        masks = [fit_mask(mask, x.shape) for mask, x in zip(masks, values, strict=False)]
        kept = [x if is_everything(mask) else np.where(mask, x, 0) for mask, x in zip(masks, values, strict=True)]
        node = altered(node, node.out, kept)
    shares: list[Part | Value] = []
    for (i, _), share in zip(node.edges, _shares(node, g), strict=True):
        mask = masks[i]
        if type(share) is Part:  # a `where` inside a `where`
            shares.append(Part(values[i], share.pieces[0]._replace(live=share.pieces[0].live & mask)))
        elif mask is not live and is_everything(mask):
            shares.append(unbroadcast(share, values[i]))
        else:
            is_clean = share is g or (type(share) is np.ndarray and not np.isnan(share).any())
            shares.append(Part(values[i], Piece(share if is_clean else np.where(mask, share, 0), live=mask)))
    return shares


def _without_unused_matrices(node: Node, live: Value) -> tuple[Sequence[Value], Node]:
    """The masks, and a Node with the identity for each matrix that does not count, or 0 for what `reach` leaves out."""
    op, values = node.op, node.values
    assert op is not None
    if op.reach:
        masks = op.reach(live, *values, **node.static)
    else:
        stack = max(x.ndim for x in values) - 2
        masks = [np.expand_dims(np.any(live, tuple(range(stack, live.ndim))), (-2, -1))] * len(values)
    kept = list(values)
    for i, (mask, x) in enumerate(zip(masks, values, strict=True)):
        if not is_everything(mask):
            spare = 0 if op.reach else np.eye(*x.shape[-2:], dtype=x.dtype)
            kept[i] = np.where(fit_mask(mask, x.shape), x, spare)
    return masks, altered(node, node.out, kept)
