"""Copies that turn a matrix over, a square at a time in registers. A loop would move one element at a time."""

from collections.abc import Iterator
from math import ceil, prod
from typing import NamedTuple

from . import machine
from .ir import DType, Function, Value
from .kernel import Kernel, moved, parts_for, pulled_back, share, show_element, show_loops
from .layout import Place
from .loops import Axis, merged, move

_SMALLEST_SQUARE = 4


class Transposition(NamedTuple):
    dtype: DType
    axes: tuple[Axis, ...]  # the source is contiguous along the last, and the target along the one before
    parts: int

    def write(self, f: Function, pointers: list[Value], length: Value, part: Value) -> None:
        (*_, down, across), dtype = self.axes, self.dtype
        side, trips = down.step, [ceil(axis.length / axis.step) for axis in self.axes]
        with f.loop(*share(prod(trips), part, self.parts)) as square:
            for k, axis in enumerate(self.axes):
                start = square // prod(trips[k + 1 :]) % trips[k] * axis.step
                pointers = moved(pointers, pulled_back(start, axis.step, axis.length), axis.strides, [dtype, dtype])
            source, target = pointers
            rows = [source.at(i, down.strides[0] * dtype.itemsize).load(dtype, side) for i in range(side)]
            for _ in range(side.bit_length() - 1):  # so many perfect shuffles transpose a square
                rows = [half for i in range(side // 2) for half in rows[i].interleaved(rows[i + side // 2])]
            for j, row in enumerate(rows):
                target.at(j, across.strides[1] * dtype.itemsize).store(row, side)

    def show(self) -> Iterator[str]:
        source, target = (show_element(k, tuple(axis.strides[k] for axis in self.axes)) for k in (0, 1))
        yield show_loops([axis.length for axis in self.axes], self.parts, f"in squares of {self.axes[-1].step}")
        yield f"    {target} = {source}"


def copy(target: Place, source: Place) -> list[Kernel]:
    """Copy between places of one dtype."""
    source = source.stretched(target.shape)
    dtype, axes = source.root.dtype, merged(source.shape, [source.strides, target.strides])
    axes.sort(key=lambda axis: (axis.strides[0] == 1, axis.strides[1] == 1))
    side = min([machine.registers()[0] // dtype.itemsize, *(1 << axis.length.bit_length() - 1 for axis in axes[-2:])])
    if len(axes) < 2 or (axes[-1].strides[0], axes[-2].strides[1]) != (1, 1) or side < _SMALLEST_SQUARE:
        return move(target, source)
    axes[-2:] = (axis._replace(step=side) for axis in axes[-2:])
    size = prod(source.shape)
    return [Kernel(Transposition(dtype, tuple(axes), parts_for(size, size // side**2)), [source, target])]
