"""The "native" back end: runs of the program become machine code, and the rest stay NumPy calls.

docs/native.md follows a program through the modules.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..tracing.program import Program

# Machine code reads Python's objects directly, at these offsets in bytes.
PAYLOAD = object.__basicsize__  # of an ndarray's data pointer, and of a float's value
FLAGS = PAYLOAD + 48  # of an ndarray's flags
PLAIN = 0x101  # the flags of an aligned array in C order

_OLDEST_LLVMLITE = (0, 45)

LOADING = threading.RLock()  # held while a part of the compiler is imported
LOCKS = [LOADING]  # a fork waits for each in turn, so that no child inherits a half-done import or call of LLVM


def _each_lock(action: str) -> None:
    for lock in LOCKS:
        getattr(lock, action)()


if hasattr(os, "register_at_fork"):
    _acquire, _release = partial(_each_lock, "acquire"), partial(_each_lock, "release")
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


@cache
def available() -> bool:
    """Whether objects lie in memory as the machine code assumes, and llvmlite works."""
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32:
        return False
    array, number = np.empty((2, 2)).T, 0.1
    return (
        ctypes.c_int.from_address(id(array) + FLAGS).value == array.flags.num
        and ctypes.c_void_p.from_address(id(array) + PAYLOAD).value == array.ctypes.data
        and ctypes.c_double.from_address(id(number) + PAYLOAD).value == number
        and _has_llvmlite()
    )


def _has_llvmlite() -> bool:
    try:
        with LOADING:
            import llvmlite

            from . import machine  # noqa: F401
    except (ImportError, OSError, AttributeError):  # it is absent, cannot load its library, or is not as we know it
        return False
    return tuple(int(part) for part in llvmlite.__version__.split(".")[:2] if part.isdigit()) >= _OLDEST_LLVMLITE


def build(program: "Program") -> tuple[Callable[..., Any], str]:
    """The program as a Python function of its inputs, and a listing of that function and its kernels."""
    with LOADING:
        from . import runner

    return runner.build(program)
