"""What `Tensor.__array_namespace__` gives: `autograd.numpy`, with a Tensor for every array that it would return."""

from importlib import import_module
from itertools import takewhile
from traceback import walk_stack
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .arrays.dispatch import FUNCTIONS
from .arrays.tensor import Tensor
from .transforms.tree import tree_map


def as_tensor(x: Any) -> Any:
    x = Tensor(x) if issubclass(type(x), np.ndarray | np.generic) else x
    return x[...] if isinstance(x, Tensor) and not x.ndim else x  # the standard has no scalars


class _Namespace(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "special":  # those with rules; SciPy builds some of the rest from them
            everything = vars(import_module("autograd.ops.special").sp)
            return SimpleNamespace(**{key: f for key, f in everything.items() if f in FUNCTIONS})
        if callable(thing := getattr(import_module(self.__name__), name)) and not isinstance(thing, type):
            return lambda *args, device=None, **kwargs: tree_map(as_tensor, thing(*args, **kwargs))
        return _Namespace(thing.__name__) if name in ("linalg", "fft") else thing


def namespace_for(asker: FrameType) -> ModuleType:
    """A solver's steps may have a slope of 0 where its answer has not, so it gets NumPy, whose conversions refuse."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(asker))
    in_scipy = takewhile(lambda name: name.startswith("scipy."), modules)
    return np if any(name.startswith("scipy.optimize") for name in in_scipy) else _OURS


_OURS = _Namespace("autograd.numpy")
