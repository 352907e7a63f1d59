"""`explain`: the derived backward pass, written out as a NumPy module."""

from collections.abc import Callable


class Source(str):
    """Python source, which a notebook shows as highlighted code."""

    def _repr_markdown_(self) -> str:
        return f"```python\n{self}```"


def explain(f: Callable[..., object], *args: object) -> Source:
    """The source of a module that computes the scalar `f(*args)` and its gradients with NumPy, and SciPy if `f` does.

    It defines `value_and_grad(*args, *parameters)`, for arguments of these shapes. The parameters are the
    Tensors needing a gradient that `f` uses, in the order of `model.parameters()` or else oldest first.
    It returns `(value, gradients)`, one gradient for each float argument and parameter.
    """
    if not callable(f):
        raise TypeError(f"explain takes a function and its arguments, as in explain(f, x); got a {type(f).__name__}")
    from .explanation import Explanation

    return Source(Explanation(f, args).module())
