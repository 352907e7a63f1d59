"""`vmap`, `scan`, `jacobian` and `hessian`: the public face of `loops`, which is itself loaded on first use."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

from ..transforms.derivatives import Argnums, Function, check_function

C = TypeVar("C")


def vmap(f: Function, in_axes: int | Sequence[int | None] | None = 0) -> Function:
    """Make a function that runs `f` on each row of its arguments, all at once, and stacks the results on axis 0.

    `in_axes` is the axis that holds the rows, or one for each argument, with None for one that all rows share.
    `f` runs once, on stand-ins, so it cannot branch on the values of a row.
    """
    if not callable(f):
        raise TypeError("vmap takes a function and gives a function, as in vmap(f)(rows)")

    @wraps(f, updated=())
    def over_rows(*args: Any, **shared: Any) -> Any:
        from .jit.vmap import map_rows

        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args) or not all(axis is None or hasattr(axis, "__index__") for axis in axes):
            raise ValueError(f"in_axes={in_axes} must have an axis or None for each of the {len(args)} arguments")
        return map_rows(f, args, axes, shared)

    return over_rows


def scan(f: Callable[[C, Any], tuple[C, Any]], carry: C, xs: Any = None, length: int | None = None) -> tuple[C, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`, or `length` times.

    It gives the last carry and the stacked ys. Eagerly it is that Python loop. Under `jit`
    the body is traced once, however long the loop is.
    """
    from .tracing.scan import loop

    if not callable(f):
        raise TypeError("scan takes a function first, as in scan(step, carry, xs)")
    return loop(f, carry, xs, length, is_users=True)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Make a function that gives all first derivatives of `f`: the output's shape, then the input's."""
    check_function(f, argnums)

    @wraps(f, updated=())
    def all_derivatives(*args: Any, **kwargs: Any) -> Any:
        from .jit.jacobians import jacobian_of

        return jacobian_of(f, args, kwargs, argnums)

    return all_derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Make a function that gives all second derivatives of `f`: the output's shape, then the input's twice."""
    return jacobian(jacobian(f, argnums), argnums)
