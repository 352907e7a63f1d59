"""The "native" back end: runs of the program become machine code, and the rest stay NumPy calls.

docs/native.md follows a program through the modules.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..tracing.program import Program

# Machine code reads Python's objects directly, at these offsets in bytes.
PAYLOAD = object.__basicsize__  # of an ndarray's data pointer, and of a float's value
FLAGS = PAYLOAD + 48  # of an ndarray's flags
PLAIN = 0x101  # the flags of an aligned array in C order

_OLDEST_LLVMLITE = (0, 45)


@cache
def available() -> bool:
    """Whether llvmlite is installed and recent enough, and objects lie in memory as the machine code assumes."""
    if find_spec("llvmlite") is None or sys.implementation.name != "cpython" or sys.maxsize < 2**32:
        return False
    import llvmlite

    release = tuple(int(part) for part in llvmlite.__version__.split(".")[:2] if part.isdigit())
    array, number = np.empty((2, 2)).T, 0.1
    return (
        release >= _OLDEST_LLVMLITE
        and ctypes.c_int.from_address(id(array) + FLAGS).value == array.flags.num
        and ctypes.c_void_p.from_address(id(array) + PAYLOAD).value == array.ctypes.data
        and ctypes.c_double.from_address(id(number) + PAYLOAD).value == number
    )


def build(program: "Program") -> tuple[Callable[..., Any], str]:
    """The program as a Python function of its inputs, and a listing of that function and its kernels."""
    from . import runner

    return runner.build(program)
