"""The few helpers that every family of operations needs."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays.dispatch import FUNCTIONS, Unsupported
from ..arrays.inputs import NUMBERS, as_operand
from ..arrays.registry import Facts
from ..engine.broadcasting import Shape, Value
from ..engine.primitive import Primitive, Rule
from ..engine.rules import UFUNCS

_ZEROS = {kind: kind() for kind in NUMBERS}  # a Python number counts by its type alone
_OPERATORS: dict[str, tuple[Callable[..., Any], str]] = {
    "add": (operator.add, "{0} + {1}"),
    "subtract": (operator.sub, "{0} - {1}"),
    "multiply": (operator.mul, "{0} * {1}"),
    "divide": (operator.truediv, "{0} / {1}"),
    "floor_divide": (operator.floordiv, "{0} // {1}"),
    "remainder": (operator.mod, "{0} % {1}"),
    "power": (operator.pow, "{0} ** {1}"),
    "negative": (operator.neg, "-{0}"),
    "absolute": (operator.abs, "abs({0})"),
    "less": (operator.lt, "{0} < {1}"),
    "less_equal": (operator.le, "{0} <= {1}"),
    "equal": (operator.eq, "{0} == {1}"),
    "not_equal": (operator.ne, "{0} != {1}"),
    "bitwise_and": (operator.and_, "{0} & {1}"),
    "bitwise_or": (operator.or_, "{0} | {1}"),
    "bitwise_xor": (operator.xor, "{0} ^ {1}"),
    "left_shift": (operator.lshift, "{0} << {1}"),
    "right_shift": (operator.rshift, "{0} >> {1}"),
}


def ufunc(function: np.ufunc, *rules: Rule, variadic: bool = False, kind: type[Primitive] = Primitive) -> Primitive:
    """An elementwise ufunc as a primitive, the engine's if it has one. Operators are quicker on scalars."""
    name = function.__name__
    call = f"np.{name}({{0}})" if function.nin == 1 else f"np.{name}({{0}}, {{1}})"
    forward, source = _OPERATORS.get(name, (function, call))
    op = FUNCTIONS[function] = UFUNCS.get(function) or kind(name, forward, rules, variadic)
    op.facts = Facts(source=source, kind="elementwise")
    return op


for _function in UFUNCS.keys() - {np.matmul}:  # whose rules the engine has
    ufunc(_function)


def axes_of(x: Value, axis: Any) -> Shape:
    """`axis` as a sorted tuple of non-negative numbers; None means all."""
    if axis is None:
        return tuple(range(x.ndim))
    if type(axis) is int and -x.ndim <= axis < x.ndim:
        return (axis % x.ndim,)
    if x.ndim == 0 and axis in (0, -1):
        return ()
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def one_axis(a: Value, axis: int | None) -> tuple[Value, int]:
    return (a.ravel(), 0) if axis is None or a.ndim == 0 else (a, normalize_axis_index(axis, a.ndim))


def promoted(*operands: Any, at_least: float = False) -> list[Value]:
    """The operands in their common dtype, by NumPy's rules for arrays and Python numbers."""
    kinds: list[Any] = [_ZEROS[x.__class__] if x.__class__ in NUMBERS else as_operand(x).dtype for x in operands]
    dtype = np.result_type(*kinds, at_least)
    return [as_operand(x).astype(dtype, copy=False) for x in operands]


def cast(a: Value, dtype: Any) -> Value:
    return a if dtype is None else a.astype(dtype, copy=False)


def only(function: str, keyword: str, value: Any, *allowed: Any) -> None:
    """Refuse an option of a NumPy function that our version lacks."""
    if value not in allowed:
        options = " or ".join(map(repr, allowed))
        raise Unsupported(f"does not support {keyword}={value!r} on Tensors ({function} takes {options})")
