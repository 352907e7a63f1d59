"""Which code and objects a compiled function may rely on, and which it could not replay."""

import inspect
import sys
import types
from collections import deque
from typing import Any

import numpy as np

from ....arrays.caller import OUR_PACKAGES, package_of

RANDOM = "a raw source of random numbers"
CONTAINERS = (dict, list, tuple, deque, set, frozenset)

_LIBRARIES = OUR_PACKAGES | {"numpy", "scipy", "math", "cmath", "builtins", "operator", "functools", "itertools"}
_LIBRARIES |= {"collections", "typing", "contextlib", "dataclasses", "enum", "abc", "copy", "types", "numbers"}
_LIBRARIES |= {"reprlib", "bisect", "heapq", "fractions"}
_IMPURE_PARTS = {"random", "io", "datasets", "qmc", "_qmc"}  # of those libraries
_IMPURE_NAMES = {"print", "input", "open", "eval", "exec", "globals", "breakpoint", "__import__", "seterr"}
_IMPURE_NAMES |= {"load", "loadtxt", "genfromtxt", "fromfile", "save", "savez", "savez_compressed", "savetxt"}
_IMPURE_NAMES |= {"memmap", "datetime64"}
_INSPECTABLE = (object, types.SimpleNamespace, int, float, str, np.ndarray, *CONTAINERS)
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def is_library(module: str) -> bool:
    """Whether a module's code is trusted to depend only on what it is handed."""
    return package_of(module).lstrip("_") in _LIBRARIES and _IMPURE_PARTS.isdisjoint(module.split("."))


def is_users(module: str) -> bool:
    """Whether a module's code is read, and its globals guarded. That goes for other people's packages too."""
    return package_of(module) not in _LIBRARIES and package_of(module) not in sys.stdlib_module_names


def is_engine(module: str) -> bool:
    """Whether it is autograd itself, whose objects hold no state but Tensors. A frozen distribution does."""
    return package_of(module) == "autograd" and not module.startswith("autograd.scipy")


def is_framework(module: str) -> bool:
    """Whether it is our own code on top of autograd. That is trusted, and also read for the attributes that it uses."""
    return package_of(module) in OUR_PACKAGES - {"autograd"}


def is_unread(module: str) -> bool:
    return is_library(module) and not is_framework(module)


def is_unwatched(module: str) -> bool:
    """Whether the guards have nothing to learn from seeing its code run."""
    return is_engine(module) or (package_of(module) in ("numpy", "_operator") and is_library(module))


def is_random(module: str) -> bool:
    return not is_users(module) and not {"random", "_random", "secrets"}.isdisjoint(module.split("."))


def home_of(f: Any) -> str:
    """The module whose code runs when `f` is called. `__module__` alone will not do: wrappers copy it."""
    if inspect.isfunction(f):
        return str(f.__globals__.get("__name__"))
    if isinstance(f, type):  # a class that was made by a call, or by exec, names some standard module as its own
        is_made = not f.__flags__ & _WRITTEN_IN_C and f.__module__ in ("builtins", "types", "abc")
        return "__main__" if is_made and not hasattr(sys.modules[f.__module__], f.__name__) else str(f.__module__)
    owner = getattr(f, "__objclass__", type(getattr(f, "__self__", None)))
    return getattr(f, "__module__", None) or owner.__module__


def has_library_base(kind: type) -> bool:
    """Whether it inherits code that is not read, and so may use any attribute."""
    homes = {home_of(base) for base in kind.__mro__} - {"builtins", "abc", "typing", "types"}
    return any(is_unread(home) and not is_engine(home) for home in homes)


def against_calling(f: Any) -> str | None:
    module = home_of(f)
    if is_library(module):
        return "input, output, a clock or reflection" if getattr(f, "__qualname__", "") in _IMPURE_NAMES else None
    if not is_users(module):
        return RANDOM if is_random(module) else f"from the module {module}"
    return None if inspect.isfunction(f) or isinstance(f, type) else "compiled code that is not an autograd.primitive"


def against_holding(thing: Any) -> str | None:
    kind = type(thing)
    if hasattr(kind, "__next__"):
        return "an iterator"
    if isinstance(thing, np.ndarray):
        if thing.dtype.hasobject or hasattr(thing, "mask"):
            return "an array of objects or a masked array"
    elif package_of(kind.__module__) in ("pandas", "xarray"):
        return f"a {kind.__name__} (make it an array first, as with .to_numpy())"
    for base in kind.__mro__:
        is_opaque = base.__flags__ & _WRITTEN_IN_C and base not in _INSPECTABLE and not issubclass(base, (dict, tuple))
        if is_random(base.__module__):
            return RANDOM
        if (is_opaque and base.__module__ != "typing") or base.__module__ == "os":
            return f"an object of type {kind.__name__}"
    return None


def generator_in(thing: Any) -> Any:
    """What keeps the state of a random generator, if `thing` is one whose state can be read."""
    if is_random(type(thing).__module__):
        source = getattr(thing, "bit_generator", thing)
        if hasattr(source, "random_raw") or type(source).__name__ in ("Random", "RandomState"):
            return source
    return None
