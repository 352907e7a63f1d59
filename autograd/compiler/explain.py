"""`explain`: the derived backward pass, written out as a NumPy module."""

from collections.abc import Callable
from typing import Any


def explain(f: Callable[..., Any], *args: Any) -> str:
    """The source of a module that imports only NumPy and computes the scalar `f(*args)` and its gradients.

    It defines `value_and_grad(*args, *parameters)`, for arguments of these shapes. The parameters are the
    Tensors needing a gradient that `f` uses, in the order of `model.parameters()` or else oldest first.
    It returns `(value, gradients)`, one gradient for each float argument and parameter.
    """
    if not callable(f):
        raise TypeError(f"explain takes a function and its arguments, as in explain(f, x); got a {type(f).__name__}")
    from .explanation import Explanation

    return Explanation(f, args).module()
