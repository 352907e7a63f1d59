"""Memory that a program uses again and again."""

import ctypes
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from ..tracing.program import Var
from .driver import references
from .machine import CACHE_LINE

_probe = (np.empty(0),)  # an array that only its tuple holds, to learn the counts of such
_IDLE, _IDLE_WHEN_MAPPED = references(*_probe), sum(map(references, _probe))


def _allocate(var: Var) -> Any:
    size = var.size * var.dtype.itemsize
    if size < 16 * CACHE_LINE:
        return np.empty(var.shape, var.dtype)
    # Aligned for vector loads. The base is no ndarray, so views refer to this array and show in its count.
    memory = np.empty(size + CACHE_LINE, np.uint8)  # NumPy asks for huge pages, and does not clear them
    owner = (ctypes.c_char * size).from_buffer(memory, -memory.ctypes.data % CACHE_LINE)
    return np.ndarray(var.shape, var.dtype, owner)


def share_scratch(uses: Sequence[Iterable[Var]], elsewhere: Container[Var]) -> tuple[dict[Var, int], int]:
    """An offset for each variable that steps use, and the bytes in all. Space is free again after its last use."""
    last_use = {var: k for k, used in enumerate(uses) for var in used}
    offsets: dict[Var, int] = {}
    free, expiring, end = defaultdict[int, list[int]](list), defaultdict[int, list[tuple[int, int]]](list), 0
    for k, used in enumerate(uses):
        for var in used:
            if var not in offsets and var.value is None and var not in elsewhere:
                size = var.size * var.dtype.itemsize
                alignment = CACHE_LINE if size > 16 else 16
                if not free[size]:
                    free[size].append(end + -end % alignment)
                    end = free[size][0] + size
                offsets[var] = free[size].pop()
                expiring[last_use[var]].append((size, offsets[var]))
        for size, offset in expiring.pop(k, ()):
            free[size].append(offset)
    return offsets, end


class Buffers:
    """The memory of one running call: scratch space, views of it for NumPy, and outputs.

    Nothing is updated in place. Two sets of outputs take turns, one holding the parameters while the other
    receives their next values, and an output is written again only when nothing else refers to it.
    """

    __slots__ = ("idle", "newer", "older", "scratch", "variables", "views")

    def __init__(self, size: int, viewed: Sequence[Var], offsets: Sequence[int], outputs: Sequence[Var]) -> None:
        self.scratch = _allocate(Var((size,), np.dtype(np.uint8)))
        self.views = [np.ndarray(x.shape, x.dtype, self.scratch, at) for x, at in zip(viewed, offsets, strict=True)]
        self.variables, self.idle = outputs, _IDLE * len(outputs)
        self.older: tuple[Any, ...] = ()
        self.newer: tuple[Any, ...] = ()

    def outputs(self) -> tuple[Any, ...]:
        arrays = self.older
        if references(*arrays) != self.idle:
            idle = {k for k, count in enumerate(map(references, arrays)) if count == _IDLE_WHEN_MAPPED}
            arrays = tuple(arrays[k] if k in idle else _allocate(var) for k, var in enumerate(self.variables))
        self.older, self.newer = self.newer, arrays
        return arrays
