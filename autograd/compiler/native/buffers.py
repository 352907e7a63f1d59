"""Memory that a program uses again and again."""

from collections import deque
from collections.abc import Sequence
from sys import getrefcount
from typing import Any

import numpy as np

from ..program import Var

Arrays = tuple[Any, ...]

_CACHE_LINE = 64


def _allocate(var: Var) -> Any:
    size = var.size * var.dtype.itemsize
    if size < 16 * _CACHE_LINE:
        return np.empty(var.shape, var.dtype)
    # Aligned for vector loads. The base is no ndarray, so views refer to this array and show in its count.
    memory = bytearray(size + _CACHE_LINE)
    return np.ndarray(var.shape, var.dtype, memory, -np.frombuffer(memory, np.uint8).ctypes.data % _CACHE_LINE)


_IDLE = sum(map(getrefcount, (np.empty(0),)))  # the count of an array that only its tuple holds


class Buffers:
    """Scratch space for each running call, and sets of outputs.

    Nothing is updated in place. Two sets of outputs take turns, one holding the parameters while the other
    receives their next values, and an output is written again only when nothing else refers to it.
    """

    def __init__(self, scratch: Sequence[Var], outputs: Sequence[Var]) -> None:
        self._scratch, self._outputs = scratch, outputs
        self._idle = _IDLE * len(outputs)
        self.spare_scratch: list[Arrays] = []
        self.spare_outputs: deque[Arrays] = deque([(), ()])

    def take(self) -> tuple[Arrays, Arrays]:
        """Buffers for one call, which puts them back among the spare ones when it has finished."""
        try:
            scratch = self.spare_scratch.pop()
        except IndexError:
            scratch = tuple(map(_allocate, self._scratch))
        try:
            outputs = self.spare_outputs.popleft()
        except IndexError:
            outputs = ()
        if sum(map(getrefcount, outputs)) != self._idle:
            counts = [*map(getrefcount, outputs)] or [0] * len(self._outputs)
            outputs = tuple(outputs[k] if counts[k] == _IDLE else _allocate(var) for k, var in enumerate(self._outputs))
        return scratch, outputs
