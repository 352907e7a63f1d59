"""How a module of ours stands in for SciPy's."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np

from ..arrays.dispatch import FUNCTIONS, dispatch
from ..arrays.inputs import as_operand, holds_operands
from ..ops import special as special  # which lets generated source name scipy
from ..ops.linalg import holds
from ..transforms.tree import leaves

_HINTS = ("overwrite_a", "overwrite_b", "lwork")  # which only allow SciPy to save work


def _unlisted(x: Any) -> Any:
    return as_operand(x) if isinstance(x, list) or hasattr(x, "to_numpy") else x


def extending(module: ModuleType) -> Callable[..., Callable[..., Any]]:
    """A decorator for our version of a function in that module. Plain data still goes to SciPy's."""

    def extend(ours: Callable[..., Any], name: str | None = None) -> Callable[..., Any]:
        theirs = getattr(module, name or ours.__name__)
        form = signature(theirs)
        defaults = {key: parameter.default for key, parameter in form.parameters.items()}

        @wraps(theirs)
        def either(*args: Any, **kwargs: Any) -> Any:
            if not holds_operands((*args, *kwargs.values())):
                return theirs(*args, **kwargs)
            options = {
                key: _unlisted(x)
                for key, x in form.bind(*args, **kwargs).arguments.items()
                if key not in _HINTS and not (type(x) is type(defaults[key]) and x == defaults[key])
            }
            are_finite = (holds(np.isfinite(x).all()) for x in leaves(options) if getattr(x, "ndim", 0))
            if options.pop("check_finite", "check_finite" in defaults) and not all(are_finite):
                raise ValueError("array must not contain infs or NaNs")
            return dispatch(either, (), options)

        either.__module__ = f"autograd.{module.__name__}"  # where pickle will find it
        FUNCTIONS[either] = ours
        return either

    return extend
