"""`as_root`: the derivatives of a root, by the implicit function theorem."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.hooks import using
from ..arrays.inputs import as_operand, value_of
from ..ops.linalg import holds
from .attach import Arrays, attached, pulled
from .closure import Closure, frozen
from .jacobians import jacobian


def as_root(f: Callable[[Any], Any], x: Any) -> Any:
    """`x`, found in any way, with the derivatives of a root of `f` by the Tensors that `f` captures."""
    x, closure = value_of(x) * 1.0, Closure()
    with using(hook=closure):
        f(x.copy())
    _checked_slope(lambda x: closure.replay(f, [*map(value_of, closure.inputs.values())], x), x, 0)
    return rooted(frozen(f), x, closure) if closure.inputs else x


def rooted(f: Callable[[Any], Any], x: Any, closure: Closure, slack: float = 0) -> Any:
    """The backward pass checks `x`, so a program may still look at a failed solve, and try again."""

    def backward(seeds: Arrays, masks: Arrays, results: Arrays, inputs: Arrays) -> Arrays:
        def residual(inputs: Arrays, x: Any = results[0]) -> Any:
            return closure.replay(lambda x: as_operand(f(x)).flatten(), inputs, x.copy())

        slope = _checked_slope(lambda x: residual(inputs, x), results[0], slack)
        return pulled(residual, inputs, [np.linalg.solve(slope.T, -seeds[0].ravel())], ())

    return attached([x], [*closure.inputs.values()], backward)[0]


def _checked_slope(f: Callable[[Any], Any], x: Any, slack: float) -> Any:
    """The Jacobian at a root, which is where Newton's step is small."""
    values = []

    def residual(x: Any) -> Any:
        values.append(as_operand(f(x)).ravel())
        return values[0]

    slope, eps = jacobian(residual)(x).reshape(-1, x.size), np.finfo(x.dtype).eps
    if len(slope) != x.size:
        raise ValueError(f"a root needs as many equations as unknowns, and has {len(slope)} for {x.size}")
    step = np.linalg.solve(value_of(slope), value_of(values[0]))
    if not holds(abs(step).max() <= eps ** (1 / 3) * abs(value_of(x)).max() + eps**0.5 + slack):
        raise ValueError("the point is no root of the function, so it has no gradient. Check that the solve converged")
    return slope
