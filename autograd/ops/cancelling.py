"""Dividing a recorded gradient by a length, by cancelling it from the expression.

The slope of a length r is x / r, which is 0 / 0 at its kink. But a smooth function of r sends back a gradient of the
form k · r, and k · x has no kink. What does not cancel is a rest, of which only a grade is kept for each element.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays.dispatch import FUNCTIONS
from ..arrays.history import copy_of
from ..arrays.inputs import positions, value_of
from ..arrays.masks import raw_shares
from ..arrays.parts import summed
from ..arrays.tensor import Tensor, tensor_on
from ..engine.broadcasting import Shape, Value, repeated_axes
from ..engine.graph import Node
from ..engine.primitive import node_of
from .choices import WHERE

_ADD, _SUBTRACT, _NEGATIVE, _MULTIPLY, _DIVIDE, _POWER, _MINIMUM, _MAXIMUM = (
    FUNCTIONS[f] for f in (np.add, np.subtract, np.negative, np.multiply, np.divide, np.power, np.minimum, np.maximum)
)
_NONLINEAR = (_MULTIPLY, _DIVIDE, _POWER, _MINIMUM, _MAXIMUM)
_DEEPEST = 30  # ops between the gradient and the length
_UNKNOWN = 2.0**60  # the grade of a rest that may depend on a kink. One that cannot has 1 or a few, and no rest has 0.


class _Split(NamedTuple):
    """A value as k · length + rest."""

    k: Any  # None if the length is not in it
    grade: Any

    def grade_of_all(self) -> Any:
        return self.grade if self.k is None else self.grade + _UNKNOWN


def cancelled(g: Tensor, length: Tensor) -> tuple[Value | None, Value]:
    """k, and a mask of where the rest may depend on a kink. Both hold only where the length is 0."""
    target, known = node_of(length), dict[tuple[Node, int], tuple[_Split, Value]]()
    own_tags = np.asarray(positions(length.shape) + float(length.size))  # no sum of two is another

    def split(node: Node, tags: Value, depth: int) -> _Split:
        """`tags` says which element of the length each element of the node is to be divided by."""
        if node is target:
            is_own = tags == own_tags
            return _Split(is_own.astype(length.dtype), _UNKNOWN * (~is_own & (node.out == 0)))
        if node.parents and hasattr(node, "is_seed"):  # beyond a loop or a checkpoint, the length may have made it 0
            return _Split(None, 1.0 + _UNKNOWN * (node.out == 0))
        if node.order < target.order or not node.parents:
            return _Split(None, 1.0)
        if depth > _DEEPEST or not (node.op in _NONLINEAR or _is_linear(node.op)):
            return _Split(None, _UNKNOWN)
        if (node, id(tags)) not in known:
            operands, parts = list[Any](node.values), [_Split(None, 1.0 * (x != 0)) for x in node.values]
            for (i, parent), moved in zip(node.parents.items(), _passed_down(node, tags), strict=True):
                operands[i] = tensor_on(parent if parent.out is node.values[i] else copy_of(parent, node.values[i]))
                parts[i] = split(parent, _fitted(moved, np.shape(node.values[i])), depth + 1)
            known[node, id(tags)] = _combined(node, operands, parts), tags  # kept, so that its id stays its own
        return known[node, id(tags)][0]

    k, grade = split(node_of(g), own_tags, 0) if g.requires_grad else (None, 0.0)
    return k, np.greater_equal(grade, _UNKNOWN)


def _is_linear(op: Any) -> bool:
    return op in (_ADD, _SUBTRACT, _NEGATIVE, WHERE) or op.facts.kind == "moves"


def _passed_down(node: Node, tags: Value) -> list[Value]:
    if node.op and node.op.facts.kind == "moves":
        return [*map(summed, raw_shares(node, tags))]
    return [tags] * len(node.parents)


def _fitted(tags: Value, shape: Shape) -> Value:
    """Undo broadcasting. An element whose uses disagree gets no tag."""
    if tags.shape == shape:
        return tags
    axes = repeated_axes(shape, tags.shape)
    return np.where(tags.max(axes) == tags.min(axes), tags.max(axes), 0).reshape(shape)


def _combined(node: Node, operands: list[Any], parts: list[_Split]) -> _Split:
    """The split of an op's result, from those of its operands."""
    if _is_linear(node.op):
        return _linear(node.op, operands, parts, **node.static)
    (x, y), (of_x, of_y) = operands, parts
    if node.op in (_MINIMUM, _MAXIMUM):
        k, grade = _linear(WHERE, [value_of(x < y if node.op is _MINIMUM else x > y), x, y], [of_x, of_x, of_y])
        return _Split(k, grade + _UNKNOWN * value_of(x == y))
    if node.op is _POWER:
        n, grade = value_of(y), of_x.grade_of_all() + of_y.grade_of_all()
        k = None if of_x.k is None else of_x.k * (n >= 1) * x ** np.maximum(y - 1, 0)
        return _Split(k, np.where(n == 0, 1, np.where((n >= 1) & (of_x.grade == 0), 0, grade + 1)))
    if node.op is _DIVIDE:
        y, of_y = 1 / y, _Split(None, of_y.grade_of_all() + 1)
    is_zero = np.equal(of_x.grade, 0) | np.equal(of_y.grade, 0)
    if of_x.k is not None and of_y.k is not None:
        return _Split(np.where(of_y.grade == 0, x * of_y.k, of_x.k * y), np.where(is_zero, 0, _UNKNOWN))
    factors = [k * other for k, other in ((of_x.k, y), (of_y.k, x)) if k is not None]
    return _Split(factors[0] if factors else None, np.where(is_zero, 0, of_x.grade + of_y.grade))


def _linear(op: Any, operands: list[Any], parts: list[_Split], **static: Any) -> _Split:
    ks, grades = [], []
    for i, (x, part) in enumerate(zip(operands, parts, strict=True)):
        x = value_of(x)
        is_selector = (op is WHERE and i == 0) or (op.facts.kind == "moves" and x.dtype.kind not in "fc")
        ks.append(x if is_selector else np.zeros(x.shape, x.dtype) + (0 if part.k is None else part.k))
        grades.append(x if is_selector else np.zeros(x.shape) + part.grade)
    k = op(*ks, **static) if any(part.k is not None for part in parts) else None
    return _Split(k, abs((_ADD if op is _SUBTRACT else op)(*grades, **static)).astype(np.float64))
