"""How a module of ours stands in for SciPy's."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np

from ..arrays.dispatch import FUNCTIONS, dispatch
from ..arrays.hooks import transforming, using
from ..arrays.inputs import as_operand, holds_operands, plain
from ..engine.modes import current
from ..ops import special as special  # which lets generated source name scipy
from ..ops.linalg import holds
from ..transforms.closure import Closure, frozen
from ..transforms.tree import leaves

_HINTS = ("overwrite_a", "overwrite_b", "lwork")  # which only allow SciPy to save work
_CALLBACKS = ("f", "fun", "func", "fprime", "fprime2", "jac", "Dfun")


def names_of(module: ModuleType) -> tuple[Any, Any, Any]:
    """`__all__`, `__getattr__` and `__dir__`, with which our module has the rest of SciPy's names."""
    return module.__all__, partial(getattr, module), partial(dir, module)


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


def solver(module: ModuleType, name: str, derive: Callable[[Any, dict[str, Any], Closure], Any]) -> Any:
    """SciPy's solver. If it met a Tensor that needs a gradient, `derive(result, arguments, closure)` adds that."""
    form = signature(theirs := getattr(module, name))

    @wraps(theirs)
    def either(*args: Any, **kwargs: Any) -> Any:
        form.bind(*args, **kwargs)
        given, closure = dict(zip(form.parameters, args, strict=False), **kwargs), Closure()
        with using(hook=closure):
            result = on_values(theirs, given)
        return derive(result, frozen(given), closure) if closure.inputs and current().recording else result

    either.__module__ = f"autograd.{module.__name__}"
    return either


def on_values(theirs: Callable[..., Any], given: dict[str, Any]) -> Any:
    def for_scipy(key: str, x: Any) -> Any:
        return wraps(x, updated=())(lambda *args: plain(x(*args))) if key in _CALLBACKS and callable(x) else plain(x)

    with using(recording=current().recording and not transforming(), transforming=False):
        return theirs(**{key: for_scipy(key, x) for key, x in given.items()})


def extras(given: dict[str, Any]) -> tuple[Any, ...]:
    """What a solver passes on to the user's function."""
    return args if isinstance(args := given.get("args", ()), tuple) else (args,)
