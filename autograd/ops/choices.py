"""Comparisons, and the ops that choose between values: where, maximum, minimum and relu."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.inputs import as_operand
from ..arrays.parts import Part, Piece, selected
from ..arrays.quick import constant, only_where
from ..arrays.registry import Facts, define, implements
from ..arrays.tensor import Tensor
from ..arrays.ties import LOWER, UPPER, Sides, inherit, sides_of
from ..engine.broadcasting import Value
from ..engine.graph import Node, Static
from ..engine.primitive import Primitive, Rule
from .common import ufunc

# Of the ops that NumPy computes in one call, these have a finite slope wherever their operands are finite.
_TAME = {"add", "subtract", "multiply", "negative", "square", "absolute", "maximum", "minimum", "where", "max", "min"}
_TAME |= {"sin", "cos", "tanh", "arctan", "logaddexp", "real", "imag"}


def has_finite_slope(node: Node) -> bool:
    assert node.op is not None
    name, facts = node.op.name, node.op.facts
    if name in ("divide", "power") and not facts.custom:
        y: Any = node.values[-1]
        return type(y) in (int, float) and bool(y >= 1 if name == "power" else y)
    is_layer = facts.source is None and not (node.op.variadic or facts.kind == "matrices")
    return not facts.custom and (is_layer or name in _TAME or facts.kind in ("moves", "product"))


def _is_tame(root: Any) -> bool:
    """Whether a gradient of 0 stays 0 all the way back from here. Then it needs no mask, which would slow a network."""
    stack = [root]
    while stack:
        is_tame: bool | None = has_finite_slope(node := stack[-1])
        for parent in node.parents.values():
            if is_tame and parent.parents and (is_tame := getattr(parent, "is_tame", None)) is None:
                stack.append(parent)
        if is_tame is not None:
            stack.pop().is_tame = is_tame
    return root.is_tame


class Choice(Primitive):
    """An op with a kink. Its rules get two settings that `forward` does not: `sides` and `masked`."""

    def apply(self, operands: Sequence[Any], static: Static = {}, prepared: Sequence[Value] = ()) -> Any:
        settings = static and {key: x for key, x in static.items() if key not in ("sides", "masked")}
        result = super().apply(operands, settings)
        if isinstance(result, Tensor) and (node := result.node).parents:
            sides = static["sides"] if "sides" in static else sides_of(*operands, 0)
            node.static = {**settings, "sides": sides, "masked": not _is_tame(node)}
            if self is RELU:
                sides.add(LOWER)
        return result


class _Comparison(Primitive):
    """`x < y` puts a tie on the upper side, and `x <= y` on the lower. That counts once the result selects."""

    def apply(self, operands: Sequence[Any], static: Static = {}, prepared: Sequence[Value] = ()) -> Any:
        if isinstance(result := super().apply(operands), Tensor):
            (x, y), side = operands, UPPER if self.name == "less" else LOWER
            result.node.choices = [(sides_of(x, y), side), (sides_of(y, x), -side)]
        return result


class _Logic(Primitive):
    def apply(self, operands: Sequence[Any], static: Static = {}, prepared: Sequence[Value] = ()) -> Any:
        return inherit(super().apply(operands), *operands)


def chosen(x: Value, loses: Value, g: Value, masked: bool) -> Part | Value:
    """The share of an operand, which is nothing where it lost, even if `g` is infinite."""
    share = only_where(~loses, g) if type(loses) is np.ndarray else np.where(loses, constant(0.0, g), g)
    return Part(x, Piece(share, live=~loses)) if masked else share


def _rule(k: int, side: int) -> Rule:
    """For operand k, which wins if the first is on this side of the second. A tie with no side gives half to each."""

    def rule(g: Value, out: Value, x: Value, y: Value, sides: Sides, masked: bool) -> Part | Value:
        low, high = (x, y) if side == UPPER else (y, x)
        g = g if len(sides) == 1 else np.where(x == y, g * 0.5, g)
        return chosen((x, y)[k], low <= high if sides == {-side} else low < high, g, masked)

    return rule


MAXIMUM = ufunc(np.maximum, _rule(0, UPPER), _rule(1, LOWER), kind=Choice)
MINIMUM = ufunc(np.minimum, _rule(0, LOWER), _rule(1, UPPER), kind=Choice)
RELU: Primitive = Choice(
    "relu",
    lambda x: np.maximum(x, constant(0.0, x)),
    [lambda g, out, x, sides, masked: chosen(x, x <= constant(0.0, x), g, masked)],
    facts=Facts(kind="elementwise"),
)
WHERE = define(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: selected(x, condition, g),
    lambda g, out, condition, x, y: selected(y, ~condition, g),
    source="np.where({0}, {1}, {2})",
    kind="elementwise",
)

for _function in (np.less, np.less_equal):
    ufunc(_function, kind=_Comparison)
for _connective in (np.logical_and, np.logical_or, np.logical_not, np.bitwise_and, np.bitwise_or, np.invert):
    ufunc(_connective, kind=_Logic)
implements(np.greater)(lambda x, y: np.less(y, x))
implements(np.greater_equal)(lambda x, y: np.less_equal(y, x))


@implements(np.where)
def where(condition: Value, *choices: Value) -> Value | tuple[Value, ...]:
    if not choices:
        return np.nonzero(condition)
    condition = as_operand(condition)
    x, y = choices
    result = WHERE(condition if condition.dtype == bool else condition != 0, x, y)
    return inherit(result, condition) if isinstance(result, Tensor) and not result.node.needs_grad else result
