"""Kinks on one value take the same side.

`where(z >= 0, 1 / (1 + e), e / (1 + e))` with `e = exp(-abs(z))` is smooth, but only if `abs` counts 0 as positive too.
So a comparison that selects notes, on z's Node, which side it has put a tie on, and the rule of a kink reads that.
"""

from typing import Any

import numpy as np

from ..engine.primitive import Handle

UPPER, LOWER = 1, -1
Sides = set[int]  # those that have been taken; with both or neither, a kink keeps its own slope


def sides_of(x: Any, y: Any, *_: object) -> Sides:
    """The note on which side of `y` a tied `x` is. It is shared if each is a Tensor or one number."""
    nodes: list[Any] = [v._latest() if isinstance(v, Handle) else None for v in (x, y)]  # type: ignore[attr-defined]
    k = 0 if nodes[0] and nodes[0].needs_grad else 1
    node, other = nodes[k], (y, x)[k]
    if not (node and node.needs_grad and (nodes[1 - k] or isinstance(other, (int, float, np.number)))):
        return set()
    if getattr(node, "ties", (None,))[0] is not node.out:  # a leaf's lapse when it gets new values
        node.ties = node.out, {}
    key = ("node", nodes[1 - k].order) if nodes[1 - k] else getattr(other, "variable", other)  # of a stand-in
    return node.ties[1].setdefault((k, key), set())


def share_sides(copy: Any, twin: Any) -> None:
    """Let a Node on which a function runs again take the sides of the one that `copy` was made from."""
    values, notes = getattr(copy.parents.get(0), "ties", (None, {}))
    if values is copy.out:
        twin.ties = twin.out, notes


def selects(condition: Any) -> None:
    """A Node is being used to choose. If it comes from comparisons, their ties take their sides."""
    for sides, side in getattr(condition, "choices", ()):
        sides.add(side)


def inherit(result: Any, *conditions: Any) -> Any:
    """A result that stands for these conditions, as `~a` and `a & b` do."""
    if choices := [x for c in conditions if isinstance(c, Handle) for x in getattr(c.node, "choices", ())]:
        result.node.choices = choices[-16:]  # a flag that a long loop keeps up to date needs only the latest
    return result
