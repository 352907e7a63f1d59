"""Ops that move elements about: copies, joins, indexing by arrays, and writing or adding at an index."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...arrays.indexing import ARRAY, pieces_of
from ...arrays.parts import INDEX, PUT, SCATTER
from ...arrays.views import RESHAPE
from ...ops.joining import CONCATENATE
from ..tracing.program import Var
from . import ir
from .formulas import has_elements, ufunc_formula
from .kernel import Body, Kernel, Plan, moved, parts_for, share, show_element, show_loops
from .layout import Layout, Place, whole
from .loops import Axis, loop, merged, move

Box = list[range]  # of positions along each axis

_CYCLES_TO_GATHER = 2  # one element, which is seldom in the cache
_PLAIN_TERMS = 128  # added to one float32 element; more are added in float64, as in an eager call
_BOXES_FROM, _MOST_BOXES = 2**9, 32  # elements in a sum of slices, and slices in it


class Pick(NamedTuple):
    """Loops over arrays of indices, and moves the row of a table that they name. Each index is checked."""

    row: Plan
    table: int  # which of the row's two pointers it is
    itemsize: int  # of the table
    axes: tuple[Axis, ...]  # with the strides of the other pointer, and then of each array
    dtypes: tuple[ir.DType, ...]  # in the same order
    indexed: tuple[tuple[int, int], ...]  # the length and the stride of the table's axis, for each array
    parts: int = 1

    def write(self, f: ir.Function, pointers: list[ir.Value], length: ir.Value, part: ir.Value) -> None:
        table, *others = pointers
        with ExitStack() as loops:
            for k, axis in enumerate(self.axes):
                bounds = [axis.length] if k or self.parts == 1 else share(axis.length, part, self.parts)
                others = moved(others, loops.enter_context(f.loop(*bounds)), axis.strides, self.dtypes)
            for array, dtype, (n, stride) in zip(others[1:], self.dtypes[1:], self.indexed, strict=True):
                index = array.load(dtype).astype(ir.INDEX)
                f.fail_if((index < -n) | (index >= n))
                table = table.at((index < 0).select(index + n, index), stride * self.itemsize)
            self.row.write(f, [others[0], table] if self.table else [table, others[0]], length, part)

    def show(self) -> Iterator[str]:
        other, *arrays = (show_element(k + 1, tuple(x.strides[k] for x in self.axes)) for k in range(len(self.dtypes)))
        rows = [f"p0[{', '.join(arrays)}]", other]
        yield show_loops([axis.length for axis in self.axes], self.parts, "each index is checked")
        yield f"    with p{self.table} at {rows[0]}, p{1 - self.table} at {rows[1]}:"
        yield from (f"        {line}" for line in self.row.show())


def _pick(table: Place, template: Any, arrays: Sequence[Var], rows: Place, action: str, layout: Layout) -> list[Kernel]:
    """Read `table[index]` into `rows` if there is no action, and otherwise write or add `rows` to it.

    Gives one kernel, or none if the index is left to NumPy.
    """
    given = iter(arrays)  # beside an array, NumPy takes an integer for an array too
    arrays = [next(given) if x is ARRAY else _constant(x, ir.INDEX) for x in template if x is ARRAY or type(x) is int]
    template = tuple(ARRAY if type(item) is int else item for item in template)
    first = template.index(ARRAY)
    if not all(x.dtype.kind in "iu" and x.dtype != "uint64" for x in arrays):
        return []
    if ARRAY in template[first + len(arrays) :]:  # they are not adjacent, and NumPy moves their axes to the front
        return []
    table = layout.indexed(table, tuple(slice(None) if item is ARRAY else item for item in template))
    if ... in template[:first]:
        first += len(table.shape) - len(template)
    by_arrays = range(first, first + len(arrays))
    by_indices = range(first, by_arrays.stop + len(rows.shape) - len(table.shape))
    of_table = table.axes(k for k in range(len(table.shape)) if k not in by_arrays)
    of_rows = rows.axes(k for k in range(len(rows.shape)) if k not in by_indices)
    [row] = move(of_table, of_rows, action, alone=True) if action else move(of_rows, of_table, alone=True)
    cycles, rows = prod(rows.shape) * _CYCLES_TO_GATHER, rows.axes(by_indices)
    places = [rows, *(layout[x].stretched(rows.shape) for x in arrays)]
    axes, dtypes = merged(rows.shape, [x.strides for x in places]), tuple(x.root.dtype for x in places)
    indexed = tuple((table.shape[k], table.strides[k]) for k in by_arrays)
    parts = parts_for(cycles, axes[0].length) if axes and not action else 1  # writes may meet, so they keep their order
    plan = Pick(row.plan, int(bool(action)), table.root.dtype.itemsize, tuple(axes), dtypes, indexed, parts)
    return [Kernel(plan, [table, *places], row.length)]


def _write_pieces(var: Var, target: Place, start: Var, action: str, layout: Layout) -> list[Kernel] | None:
    kernels = move(target, layout[start])
    for template, x, arrays in pieces_of(var.args[var.op is PUT :], var.static["templates"]):
        if not arrays:
            kernels += move(layout.indexed(target, template), layout[x], action)
        elif x.dtype == var.dtype and (picks := _pick(target, template, arrays, layout[x], action, layout)):
            kernels += picks
        else:
            return None
    return kernels


def _most_repeats(arrays: Sequence[Var]) -> int:
    """How often an index can name one element, roughly. Never twice if one of its arrays is like `np.arange(n)`."""
    size = prod(np.broadcast_shapes(*(x.shape for x in arrays if x.dtype != bool)))
    return 1 if any(x.value is not None and len({*np.ravel(x.value).tolist()}) == size for x in arrays) else size


def _add_pieces(var: Var, layout: Layout) -> list[Kernel] | None:
    repeats = (_most_repeats(arrays) for _, _, arrays in pieces_of(var.args, var.static["templates"]))
    if var.dtype != ir.FLOAT32 or sum(repeats) <= _PLAIN_TERMS:
        return _write_pieces(var, layout[var], _constant(0, var.dtype), "+=", layout)
    total = whole(Var(var.shape, ir.FLOAT64))
    kernels = _write_pieces(var, total, _constant(0, ir.FLOAT64), "+=", layout)
    return kernels and kernels + move(layout[var], total)


def _overlap(*boxes: Box) -> Box:
    return [range(max(r.start for r in sides), min(r.stop for r in sides)) for sides in zip(*boxes, strict=True)]


def _add_boxes(var: Var, layout: Layout) -> list[Kernel] | None:
    """A large sum of slices that mostly overlap, as in a stencil's gradient: one pass there, and then the edges."""
    if var.size < _BOXES_FROM or len(var.args) > _MOST_BOXES or any(ARRAY in x for x in var.static["templates"]):
        return None
    target, everything = layout[var], [*map(range, var.shape)]
    zero = whole(_constant(0, var.dtype)).stretched(var.shape)
    terms = [(zero, everything)]
    for x, template in zip(var.args, var.static["templates"], strict=True):
        region = layout.indexed(target, template)
        if region.strides != target.strides:
            return None
        sides = zip(np.unravel_index(region.offset, var.shape), region.shape, strict=True)
        terms.append((layout[x].stretched(region.shape), [range(start, start + n) for start, n in sides]))
    core = _overlap(*(box for _, box in terms))
    if 2 * prod(map(len, core)) < var.size:
        return None

    def part(place: Place, box: Box, wanted: Box) -> Place:
        offset = sum((to.start - at.start) * stride for at, to, stride in zip(box, wanted, place.strides, strict=True))
        return place._replace(offset=place.offset + offset, shape=tuple(map(len, wanted)))

    add, n = ufunc_formula(np.add, var.dtype, var.dtype), len(terms)
    assert add is not None
    sums = [0, *range(n, 2 * n - 1)]  # the numbers of the running sums among the body's values
    lines = tuple((add, (sums[k - 1], k)) for k in range(1, n))
    body = Body(tuple(x.root.dtype for x, _ in terms), lines, ((sums[-1], var.dtype, "="),))
    kernels = loop(body, [part(*term, core) for term in (*terms, (target, everything))])
    for axis, side in enumerate(core):
        for edge in (range(side.start), range(side.stop, var.shape[axis])):
            for place, box in terms:
                both = _overlap(box, [*core[:axis], edge, *everything[axis + 1 :]])
                kernels += move(part(target, everything, both), part(place, box, both), "=" if place is zero else "+=")
    return kernels


def moves(var: Var, layout: Layout) -> list[Kernel] | None:
    """The kernels of such an op; None if it is another one, or is left to NumPy."""
    op, args = var.op, var.args
    if var.weak or not has_elements(var, *args):
        return None
    if op is RESHAPE:  # one that cannot be a view
        return move(whole(var, args[0].shape), layout[args[0]])
    if op is CONCATENATE:
        kernels, start, axis = [], 0, var.static["axis"]
        for piece in args:
            target = layout[var]._replace(offset=start * layout[var].strides[axis], shape=piece.shape)
            kernels += move(target, layout[piece])
            start += piece.shape[axis]
        return kernels
    if op is INDEX:
        return _pick(layout[args[0]], var.static["template"], args[1:], layout[var], "", layout) or None
    if op is SCATTER and var.dtype.kind in "fb":  # a gradient, or its mask
        return _add_boxes(var, layout) or _add_pieces(var, layout)
    return _write_pieces(var, layout[var], args[0], "=", layout) if op is PUT else None


@lru_cache(maxsize=64)
def _constant(number: int, dtype: ir.DType) -> Var:
    return Var((), dtype, value=dtype.type(number))
