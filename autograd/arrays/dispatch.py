"""NumPy's dispatch: one table from its functions to ours, and what happens to a call that is not in it."""

import inspect
import operator
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ..engine.broadcasting import Value
from .hooks import transforming
from .refusals import IN_PLACE, USE_PRIMITIVE

FUNCTIONS: dict[Any, Any] = {}  # NumPy function or ufunc -> our version of it


class Foreign:
    """What NumPy hands over to us, because it is no ndarray."""

    __slots__ = ()

    def _leave(self, what: str, cure: str | None = None) -> Value:
        """The numbers, for a use that might lose a gradient unnoticed. With no cure, one is chosen for the caller."""
        raise NotImplementedError


class Unsupported(TypeError):
    """Our version of a NumPy function lacks an option. NumPy's own may still do, if no gradient is at stake."""


def dispatch(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call our version of a NumPy function."""
    if (out := kwargs.pop("out", None)) is not None:
        return deliver(dispatch(function, args, kwargs), out)
    if function not in FUNCTIONS and isinstance(function, np.ufunc) and "scipy.special" in sys.modules:
        import_module("..ops.special", __package__)
    ours = FUNCTIONS.get(function)
    if ours is None:
        return unsupported(function, args, kwargs, "is not supported on Tensors")
    try:
        return ours(*args, **kwargs)
    except Unsupported as lack:
        problem = str(lack)
    except TypeError:
        try:
            inspect.signature(ours).bind(*args, **kwargs)
        except TypeError as mismatch:
            problem = f"is not supported on Tensors in this form ({mismatch})"
        else:
            raise
    return unsupported(function, args, kwargs, problem)


def unsupported(function: Any, args: Sequence[Any], kwargs: dict[str, Any], problem: str) -> Any:
    """Leave a call to NumPy if no gradient can be lost by that, and refuse it otherwise."""
    owner = getattr(function, "__self__", None)
    name = f"{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else function.__name__
    module = getattr(function, "__module__", None)
    what = f"{module}.{name} {problem}" if module else f"the ufunc {name} {problem}"
    if kwargs.keys() & {"dim", "keepdim"}:
        raise TypeError(f"{name} takes NumPy's keywords: axis= for dim=, and keepdims= for keepdim=")

    def plain(x: Any) -> Any:
        if isinstance(x, Foreign):
            array = np.array(x._leave(what, USE_PRIMITIVE))
            array.setflags(write=False)  # a write to this copy would be lost
            return array
        return type(x)(map(plain, x)) if type(x) in (list, tuple) else x

    if name.endswith(".at") and isinstance(args[0], Foreign):  # which would write into the copy all the same
        function(written := plain(args[0]).copy(), *map(plain, args[1:]))
        return FUNCTIONS[operator.setitem](args[0], ..., written)
    return function(*map(plain, args), **{key: plain(x) for key, x in kwargs.items()})


def deliver(result: Any, out: Any, where: Any = True) -> Any:
    """Write a result into `out`, by NumPy's rules for `out=` and for `+=`."""
    if isinstance(out, tuple):
        results = result if len(out) > 1 else [result]
        filled = [x if to is None else deliver(x, to, where) for x, to in zip(results, out, strict=True)]
        return tuple(filled) if len(out) > 1 else filled[0]
    if result.dtype != out.dtype and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast a result of dtype {result.dtype} into an array of dtype {out.dtype} in place")
    if result.shape != out.shape and np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"non-broadcastable output: a result of shape {result.shape} does not fit shape {out.shape}")
    result = result if where is True else np.where(where, result, out)
    if isinstance(out, Foreign):
        FUNCTIONS[operator.setitem](out, ..., result, is_fresh=True)
        return out
    if isinstance(result, Foreign):
        result = result._leave("A Tensor was written into an ndarray", IN_PLACE[transforming()])
    out[...] = result
    return out
