"""An element that does not count contributes nothing, even where its value or its slope is NaN or infinite.

Its gradient is 0, and 0 · ∞ is NaN. So a mask of the elements that count travels back with the gradient. Making
0 · ∞ = 0 everywhere would be simpler, and would give `sqrt(x)**2` a wrong slope at 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.broadcasting import Shape, Value, repeated_axes
from ..engine.graph import Lazy, Node, chain_rule
from .history import altered
from .operand import Operand


def is_everything(mask: Value) -> bool:
    return not isinstance(mask, Operand) and np.count_nonzero(mask) == mask.size


def fit_mask(live: Value, shape: Shape) -> Value:
    """Undo broadcasting: an element counts if any of its uses does."""
    if live.shape == shape or not (axes := repeated_axes(shape, np.broadcast_shapes(live.shape, shape))):
        return live
    live = np.any(live.reshape((1,) * (len(shape) - live.ndim) + live.shape), axes, keepdims=True)
    return live.reshape(live.shape[live.ndim - len(shape) :])


def raw_shares(node: Node, g: Value) -> list[Any]:
    """As the rules give them, before broadcasting is undone."""
    return [share for _, share in chain_rule(node, g, fit=lambda share, operand: share)]


def masked_shares(node: Node, g: Value, live: Value) -> list[tuple[Any, Any]]:
    """Each parent's share, set to 0 where it does not count, with its mask or None."""
    assert node.op is not None
    facts, values = node.op.facts, node.values
    if facts.kind == "moves":  # it makes no NaN, and its own rule moves the mask
        moved = [x if isinstance(x, Lazy) or x.dtype == bool else x != 0 for x in raw_shares(node, live)]
        return list(zip(raw_shares(node, g), moved, strict=True))
    if facts.kind == "elementwise":
        masks: Sequence[Any] = [live] * len(values)
    elif facts.kind == "matrices":
        masks, node = _without_unused_matrices(node, live)
    else:
        masks = facts.reach(live, *values, **node.static) if facts.reach else [np.any(live)] * len(values)
    if facts.kind == "product":  # a NaN in one operand would spread to all of the other's share
        masks = [fit_mask(mask, x.shape) for mask, x in zip(masks, values, strict=False)]
        kept = [x if is_everything(mask) else np.where(mask, x, 0) for mask, x in zip(masks, values, strict=True)]
        node = altered(node, node.out, kept)
    shares = []
    for i, share in zip(node.parents, raw_shares(node, g), strict=True):
        mask = masks[i] if masks[i] is live or not is_everything(masks[i]) else None
        is_clean = mask is None or share is g or isinstance(share, Lazy)
        is_clean = is_clean or (type(share) is np.ndarray and not np.isnan(share).any())
        shares.append((share if is_clean else np.where(masks[i], share, 0), mask))
    return shares


def _without_unused_matrices(node: Node, live: Value) -> tuple[Sequence[Value], Node]:
    """The masks, and a Node with the identity for each matrix that does not count, or 0 for what `reach` leaves out."""
    assert node.op is not None
    reach, values = node.op.facts.reach, node.values
    if reach:
        masks = reach(live, *values, **node.static)
    else:
        stack = max(x.ndim for x in values) - 2
        masks = [np.expand_dims(np.any(live, tuple(range(stack, live.ndim))), (-2, -1))] * len(values)
    kept = list(values)
    for i, (mask, x) in enumerate(zip(masks, values, strict=True)):
        if not is_everything(mask):
            spare = 0 if reach else np.eye(*x.shape[-2:], dtype=x.dtype)
            kept[i] = np.where(fit_mask(mask, x.shape), x, spare)
    return masks, altered(node, node.out, kept)
