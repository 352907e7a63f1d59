"""pandas pairs elements by label, and reduces in its own way. A Tensor made from its objects does too, or raises."""

import sys
import weakref
from typing import Any

import numpy as np

from .caller import OUR_PACKAGES, package_of

HELD: dict[int, list[Any]] = {}  # by a Tensor's id, the axes that it would have as a Series or a DataFrame

_SKIP_NAN = {"sum", "prod", "mean", "std", "var", "max", "min", "argmax", "argmin"}
_AS_NUMPYS = {"clip", "round", "astype", "copy", "dot", "all", "any", "take", "repeat", "squeeze", "searchsorted"}


def hold(x: Any, axes: list[Any]) -> Any:
    if axes and hasattr(x, "__weakref__") and tuple(map(len, axes)) == x.shape[-len(axes) :]:
        if id(x) not in HELD:
            weakref.finalize(x, HELD.pop, id(x), None)
        HELD[id(x)] = axes
    return x


def carry(ufunc: np.ufunc, result: Any, *operands: Any) -> Any:
    """Check that the operands' labels agree, and give the result, which now has them."""
    labelled = [x.axes if hasattr(type(x), "iloc") else HELD.get(id(x), []) for x in operands]
    if not any(labelled):
        return result
    first, last = labelled[0], labelled[-1]
    if ufunc is np.matmul:
        pairs, axes = zip(first[-1:], last[:1], strict=False), first[:-1] + last[1:]
    else:
        pairs, axes = zip(first[::-1], last[::-1], strict=False), max(labelled, key=len)
    if not all(a.equals(b) for a, b in pairs):
        raise ValueError(
            "two pandas objects with different indexes met through a Tensor, which pairs elements by position. "
            "Put them in one order, as with b.loc[a.index], or pass .to_numpy()"
        )
    return hold(result, axes)


def is_asked(x: Any) -> bool:
    """Whether `x` stands for a pandas object, and the user's code called our caller. To our own, it is an array."""
    if len(HELD.get(id(x), ())) != x.ndim or not x.ndim:
        return False
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") == "autograd.numpy.adapters":
        frame = frame.f_back
    return package_of(frame.f_globals.get("__name__")) not in OUR_PACKAGES


def positional(x: Any, key: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """The index by position for `x[key]`, and the axes of the result. pandas itself looks it up."""
    pandas, axes, places = sys.modules["pandas"], HELD[id(x)], np.arange(x.size).reshape(x.shape)
    found = (pandas.Series if x.ndim == 1 else pandas.DataFrame)(places, *axes)[key]
    return np.unravel_index(np.asarray(found), x.shape), getattr(found, "axes", [])


def called(function: Any, x: Any, args: tuple[Any, ...], options: dict[str, Any], is_method: bool) -> Any:
    """`x.function(...)` as pandas would compute it. NumPy's reductions call those methods, with their own defaults."""
    name, axes = function.__name__, HELD[id(x)]
    if is_method and name not in _AS_NUMPYS:
        options = ({} if args else {"axis": 0}) | ({"ddof": 1} if name in ("std", "var") else {}) | options
    if name in _SKIP_NAN:
        axis = args[0] if args else options.get("axis")
        return hold(getattr(np, f"nan{name}")(x, *args, **options), [] if axis is None else axes[::-1][axis:][:1])
    if name in ("cumsum", "cumprod"):
        options = {} if args else {"axis": options.get("axis") or 0}
        return hold(np.where(x == x, getattr(np, f"nan{name}")(x, *args, **options), np.nan), axes)
    result = function(x, *args, **options)
    return hold(result, axes) if name in ("clip", "round", "astype") else result
