"""`vmap`, which loads the tracer on first use."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

from ..transforms.derivatives import Function
from ..transforms.jacobians import hessian, jacobian  # noqa: F401  # released pickles look for these three here
from ..transforms.loops import scan  # noqa: F401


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
