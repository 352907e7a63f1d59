"""NumPy, with two differences: lists may hold Tensors, and inside a transform or `jit` the float arrays that its
functions make can be written with Tensors. docs/numpy.md has the details.
"""

import sys
from types import ModuleType
from typing import Any

import numpy

from .adapters import adapted


def _mirror(module: ModuleType, original: ModuleType) -> None:
    """Give a module all of the original's names, each adapted on first use."""

    def find(name: str) -> Any:
        return vars(module).setdefault(name, adapted(getattr(original, name), module.__name__))

    vars(module).update(__getattr__=find, __dir__=lambda: dir(original), __all__=original.__all__)


def __getattr__(name: str) -> Any: ...  # for type checkers; the next line replaces it


_mirror(sys.modules[__name__], numpy)
for _name in ("fft", "linalg", "random"):
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = ModuleType(f"{__name__}.{_name}")
    _mirror(globals()[_name], getattr(numpy, _name))
