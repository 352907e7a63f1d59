"""Which code and objects a compiled function may rely on, and which it could not replay."""

import inspect
import sys
import types
from collections import deque
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.caller import OUR_PACKAGES, package_of
from ...core.dispatch import Operand

RANDOM = "a raw source of random numbers"
CONTAINERS = (dict, list, tuple, deque, set, frozenset)

_PURE = OUR_PACKAGES | {"numpy", "math", "cmath", "builtins", "operator", "functools", "itertools", "collections"}
_PURE |= {"typing", "contextlib", "dataclasses", "enum", "abc", "copy", "types", "numbers", "reprlib"}
_PURE_PREFIXES = ("scipy.special", "scipy.linalg")
_IMPURE = (print, input, open, eval, exec, globals, breakpoint, __import__)
_IMPURE_NUMPY = (np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.save, np.savez, np.savetxt, np.seterr)
_INSPECTABLE = (object, types.SimpleNamespace, int, float, str, *CONTAINERS)
_CONSTANT_KINDS = (object, type(np.s_), np.finfo, types.GenericAlias, types.UnionType)
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def is_pure(module: str) -> bool:
    """Whether a module's functions are trusted to depend on their arguments alone, so need not be read."""
    return (package_of(module).lstrip("_") in _PURE or module.startswith(_PURE_PREFIXES)) and ".random" not in module


def is_ours(kind: type) -> bool:
    return package_of(kind.__module__) in OUR_PACKAGES


def is_wrapper(thing: Any) -> bool:
    """Such as the result of jit, lru_cache or np.vectorize."""
    return is_pure(type(thing).__module__) and hasattr(thing, "__wrapped__")


def is_constant(thing: Any) -> bool:
    """Whether there is nothing in it to guard. That includes Tensors, which the trace sees to."""
    kind = type(thing)
    if package_of(kind.__module__) in ("autograd", "typing") or kind in _CONSTANT_KINDS:
        return True
    return inspect.isdatadescriptor(thing) and is_pure(kind.__module__)  # such as a named tuple's field


def home_of(f: Any) -> str:
    """The module whose code runs when `f` is called. `__module__` alone will not do: wrappers copy it."""
    if inspect.isfunction(f):
        return str(f.__globals__.get("__name__"))
    if not isinstance(f, type) and hasattr(f, "__wrapped__"):
        return type(f).__module__
    owner = getattr(f, "__objclass__", type(getattr(f, "__self__", None)))
    return getattr(f, "__module__", None) or owner.__module__


def against_calling(f: Any) -> str | None:
    module = home_of(f)
    if any(f is impure for impure in _IMPURE + _IMPURE_NUMPY):
        return "input, output or reflection"
    if is_pure(module):
        return None
    if package_of(module) in (*sys.stdlib_module_names, "numpy"):
        return RANDOM if "random" in module else f"from the module {module}"
    return None if inspect.isfunction(f) or isinstance(f, type) else "compiled code that is not an autograd.primitive"


def against_holding(thing: Any) -> str | None:
    kind = type(thing)
    if hasattr(kind, "__next__"):
        return "an iterator"
    if isinstance(thing, np.ndarray):
        return "an array of objects or a masked array" if thing.dtype.hasobject or hasattr(thing, "mask") else None
    if hasattr(kind, "__array__") and not isinstance(thing, Operand):
        return f"a {kind.__name__} (make it an array first, as with .to_numpy())"
    for base in kind.__mro__:
        is_opaque = base.__flags__ & _WRITTEN_IN_C and base not in _INSPECTABLE and not issubclass(base, dict)
        if is_opaque or base.__module__ == "os" or ".random" in base.__module__:
            return RANDOM if "random" in base.__module__ else f"a {kind.__name__}"
    return None


def holds_tensors(thing: Any, depth: int = 8) -> bool:
    """Whether a Module's search for its parameters could find something here."""
    if isinstance(thing, (dict, list, tuple)) and depth:
        return any(holds_tensors(x, depth - 1) for x in (thing.values() if isinstance(thing, dict) else thing))
    return any(map(is_ours, type(thing).__mro__))


@lru_cache(maxsize=64)
def names_used_by(kind: type) -> frozenset[str]:
    """The attributes that one of our own classes defines or uses."""
    functions = [getattr(member, "fget", member) for member in vars(kind).values()]
    return frozenset(vars(kind)).union(*(f.__code__.co_names for f in functions if inspect.isfunction(f)))
