"""How a module of ours stands in for SciPy's."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from ..arrays.dispatch import FUNCTIONS, dispatch
from ..arrays.inputs import as_operand, holds_operands
from ..ops import special as special  # which lets generated source name scipy

_HINTS = ("overwrite_a", "overwrite_b", "check_finite")  # which only allow SciPy to save work


def _unlisted(x: Any) -> Any:
    return as_operand(x) if isinstance(x, list) or hasattr(x, "to_numpy") else x


def extending(module: ModuleType) -> Callable[..., Callable[..., Any]]:
    """A decorator for our version of a function in that module. Plain data still goes to SciPy's."""

    def extend(ours: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
        theirs = getattr(module, name or ours.__name__)
        FUNCTIONS[theirs] = ours

        @wraps(theirs)
        def either(*args: Any, **kwargs: Any) -> Any:
            if not holds_operands((*args, *kwargs.values())):
                return theirs(*args, **kwargs)
            options = {key: _unlisted(x) for key, x in kwargs.items() if key not in _HINTS}
            return dispatch(theirs, [*map(_unlisted, args)], options)

        either.__module__ = f"autograd.{module.__name__}"  # where pickle will find it
        return either

    return extend
