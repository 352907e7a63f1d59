"""scipy.optimize: its root finders."""

from typing import Any

import numpy as np
import scipy.optimize

from ..transforms.closure import Closure
from ..transforms.roots import rooted
from .common import extras, names_of, solver

__all__, __getattr__, __dir__ = names_of(scipy.optimize)


def _derive(result: Any, given: dict[str, Any], closure: Closure) -> Any:
    f = next(given[key] for key in ("f", "fun", "func") if key in given)

    def residual(x: Any) -> Any:
        return f(x, *extras(given))[0] if given.get("jac") is True else f(x, *extras(given))

    x = np.asarray(result["x"] if isinstance(result, dict) else result[0] if isinstance(result, tuple) else result)
    slack = sum(given.get(key) or 0 for key in ("tol", "xtol", "rtol")) * max(1, abs(x).max())
    x = rooted(residual, x * 1.0, closure, slack)
    if isinstance(result, dict):
        return type(result)(result, x=x)
    if not isinstance(result, tuple):
        return x
    if hasattr(result[1], "root"):
        result[1].root = x
    return getattr(result, "_make", tuple)([x, *result[1:]])


brentq, bisect, newton, fsolve, root = (
    solver(scipy.optimize, name, _derive) for name in ("brentq", "bisect", "newton", "fsolve", "root")
)
