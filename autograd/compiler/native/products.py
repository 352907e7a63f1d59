"""Matrix products. A tile of the result stays in registers while the inner axis goes by.

Elementwise work on the result, such as a bias and an activation, is done on each tile as it is finished.
"""

import operator
from collections.abc import Iterator
from functools import lru_cache
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from ...arrays.inputs import FLOATS
from ...engine.broadcasting import Shape
from ...engine.rules import MATMUL
from ..tracing.program import Var
from . import machine
from .formulas import has_elements
from .ir import Function, Value, Variable, lanes_for
from .kernel import LETTERS, Body, Kernel, moved, parts_for, pulled_back, share, show_element, show_loops
from .layout import Layout, Place, whole
from .loops import loop, move
from .transposes import copy

_MOST_MULTIPLICATIONS = 2**29  # in one product; a larger one goes to BLAS
_LONGEST_SUM = 1024  # terms; a longer inner axis is cut up, for accuracy, for the cache and for threads
_BLOCK_BYTES = 2**18  # of the right operand, which stay in the second cache while the left one's rows go by
_CACHED_BYTES = 2**16  # a smaller operand stays in the cache whatever its strides
_PACKED_FROM_USES = 8, 64  # fewer reads do not repay a copy; the second is for AVX-512, which comes with larger caches
_CLASHING_STRIDE = 1024  # bytes; rows a multiple of this apart compete for a few lines of the cache
_TALLEST_TILE = 12


class Tile(NamedTuple):
    height: int
    width: int
    lanes: int
    dots: bool  # whether vectors run along the inner axis, and not along the rows of the result


class Product(NamedTuple):
    """The pointers are the left operand, the right one, and the body's but for its first, which is the product."""

    body: Body
    shape: Shape  # (*batch, m, n, k)
    strides: tuple[Shape, ...]  # of each pointer, along those axes
    tile: Tile
    packed: bool  # the right operand comes in panels, each as wide as a tile
    block: int  # tiles in a row that are done before the next row
    parts: int

    def write(self, f: Function, pointers: list[Value], length: Value, part: Value) -> None:
        (*batch, m, n, k), (height, width, _, _), dtype = self.shape, self.tile, self.body.loads[0]
        dtypes, along = [dtype, *self.body.dtypes], [*zip(*self.strides, strict=True)]
        counts = [*batch, ceil(ceil(n / width) / self.block), ceil(m / height)]
        finished, row_bytes = f.allocate(dtype, height, lanes_for(width)), lanes_for(width) * dtype.itemsize
        known = self.body.invariants(pointers[1:], [(1,), *self.strides[2:]])
        with f.loop(*share(prod(counts), part, self.parts)) as task:
            *indices, block, row = (task // prod(counts[axis + 1 :]) % count for axis, count in enumerate(counts))
            for axis, index in enumerate([*indices, pulled_back(row * height, height, m)]):
                pointers = moved(pointers, index, along[axis], dtypes)
            with f.loop(*share(ceil(n / width), block, counts[-2])) as column:
                corner = moved(pointers, pulled_back(column * width, width, n), along[-2], dtypes)
                a, b = corner[0], pointers[1].at(column, k * width * dtype.itemsize) if self.packed else corner[1]
                if m * n * dtype.itemsize > _CACHED_BYTES:
                    self._prefetch(f, corner[2:])
                for i, vectors in enumerate(self._dots(f, a, b) if self.tile.dots else self._rows(f, a, b)):
                    for j, vector in enumerate(vectors):
                        finished.at(i, row_bytes).at(j * vector.lanes, dtype.itemsize).store(vector, vector.lanes)
                with f.loop(height) as line:
                    known[0] = finished.at(line, row_bytes).load(dtype, width)
                    self.body.run(known, moved(corner, line, along[-3], dtypes)[1:], width, along[-2][1:])

    def _prefetch(self, f: Function, corners: list[Value]) -> None:
        """What the body reads and writes in this tile arrives while the product is computed."""
        with f.loop(self.tile.height) as line:
            for corner, x, (*_, down, across, _) in zip(corners, self.body.dtypes[1:], self.strides[2:], strict=True):
                for offset in (
                    range(0, self.tile.width * x.itemsize, machine.CACHE_LINE) if down and across == 1 else ()
                ):
                    corner.at(line, down * x.itemsize).at(offset).prefetch()

    def _rows(self, f: Function, a: Value, b: Value) -> list[list[Value]]:
        """Each element of a column of `a` multiplies a row of `b`."""
        (height, width, lanes, _), dtype, (of_a, of_b) = self.tile, self.body.loads[0], self.strides[:2]
        pieces = [(start, min(lanes, width - start)) for start in range(0, width, lanes)]
        sums = [[Variable(f.constant(0, dtype, lanes)) for _ in pieces] for _ in range(height)]
        with f.loop(self.shape[-1]) as step:
            a, b = a.at(step, of_a[-1] * dtype.itemsize), b.at(step, of_b[-1] * dtype.itemsize)
            vectors = [b.at(j, of_b[-2] * dtype.itemsize).load(dtype, count, of_b[-2]) for j, count in pieces]
            vectors = [y.padded(lanes) if of_b[-2] else y.spread(lanes) for y in vectors]
            for i, row in enumerate(sums):
                x = a.at(i, of_a[-3] * dtype.itemsize).load(dtype).spread(lanes)
                for total, y in zip(row, vectors, strict=True):
                    total.set(x.intrinsic("fmuladd", y, total.get()))
        return [[total.get() for total in row] for row in sums]

    def _dots(self, f: Function, a: Value, b: Value) -> list[list[Value]]:
        """Rows of `a` meet columns of `b`, where both are contiguous."""
        (height, width, lanes, _), dtype, k = self.tile, self.body.loads[0], self.shape[-1]
        sums = [[Variable(f.constant(0, dtype, lanes)) for _ in range(width)] for _ in range(height)]

        def add(a: Value, b: Value, count: int) -> None:
            def load(pointer: Value) -> Value:
                x = pointer.load(dtype, count).padded(lanes)
                return x if count == lanes else (f.constants(range(lanes)) < count).select(x, 0)

            rows = [load(a.at(i, self.strides[0][-3] * dtype.itemsize)) for i in range(height)]
            for j in range(width):
                y = load(b.at(j, self.strides[1][-2] * dtype.itemsize))
                for row, x in zip(sums, rows, strict=True):
                    row[j].set(x.intrinsic("fmuladd", y, row[j].get()))

        with f.loop(k // lanes) as step:
            add(a.at(step, lanes * dtype.itemsize), b.at(step, lanes * dtype.itemsize), lanes)
        if rest := k % lanes:
            add(a.at(k - rest, dtype.itemsize), b.at(k - rest, dtype.itemsize), rest)
        return [[f.join([total.get().fold(operator.add) for total in row])] for row in sums]

    def show(self) -> Iterator[str]:
        a, b, *others = (show_element(k, strides) for k, strides in enumerate(self.strides))
        packed = ", p1 in panels" if self.packed else ""
        yield show_loops(self.shape[:-1], self.parts, f"in tiles of {self.tile.height} × {self.tile.width}{packed}")
        yield f"    product = sum({a} * {b} for {LETTERS[len(self.shape) - 1]} < {self.shape[-1]})"
        yield from self.body.show(["product", *others])


@lru_cache(maxsize=1024)
def _best_tile(m: int, n: int, k: int, itemsize: int, a_runs: bool, b: Shape, c_runs: bool) -> tuple[float, Tile]:
    """The tile that takes the fewest cycles, with two multiplications or loads in each, and a latency of four.

    `b` is the right operand's strides, and the flags say whether the left one and the result have contiguous rows.
    """
    lanes, registers = machine.registers()[0] // itemsize, machine.registers()[1]

    def option(tallest: int, width: int, dots: bool) -> tuple[float, Tile]:
        rows = ceil(m / min(tallest, _TALLEST_TILE))
        height, vectors = ceil(m / rows), width if dots else ceil(width / lanes)
        step = max(height * vectors, 1.2 * (height + vectors), 9) / 2
        cycles = ceil(k / lanes) * step + 4 * height * width if dots else k * step
        cycles += height * (2 + (width / lanes if c_runs else 3 * width))
        if not dots and width < n and width * itemsize % machine.CACHE_LINE:  # neighbours would share cache lines
            cycles *= 1.05
        packing = 0 if dots or n == 1 or b[1] in (0, 1) else k * n
        tile = Tile(height, width, lanes if dots else min(lanes, lanes_for(width)), dots)
        return rows * ceil(n / width) * cycles + packing, tile

    options = [option((registers - 1) // v - 1, min(n, v * lanes), False) for v in range(1, 5)]
    if a_runs and b[0] == 1 and k >= lanes:
        options.append(option((registers - 1) // (min(n, 4) + 1), min(n, 4), True))
    return min(options)


def _is_scattered(x: Place, inner_stride: int, uses: float) -> bool:
    """Whether walking along the inner axis would miss the cache so often that a copy pays."""
    size, stride = (n * x.root.dtype.itemsize for n in (prod(x.shape[-2:]), abs(inner_stride)))
    clashes = size > _CACHED_BYTES and stride % _CLASHING_STRIDE == 0
    return uses >= _PACKED_FROM_USES[machine.registers()[0] == 64] and stride > 256 and (clashes or size > _BLOCK_BYTES)


def _packed(b: Place, width: int) -> tuple[Place, list[Kernel]]:
    """A copy of `b` as panels of `width` columns, the last of which may overlap the one before."""
    *batch, k, n = b.shape
    panels = whole(Var((*batch, ceil(n / width), k, width), b.root.dtype)).axes([-3, *range(len(batch)), -2, -1])
    kernels = copy(panels._replace(shape=(n // width, *panels.shape[1:])), b.cut(-1, 0, width, n // width))
    if n % width:
        kernels += copy(panels.cut(0, n // width, 1), b.cut(-1, n - width, width))
    return panels.axes(range(1, len(panels.shape))), kernels


def _transposed(x: Place) -> Place:
    return x.axes([*range(len(x.shape) - 2), -1, -2])


def _choose(a: Place, b: Place) -> tuple[float, bool, Tile]:
    """The cycles for one product, whether it is quicker to compute its transpose, and the tile."""
    (m, k), n, itemsize = a.shape[-2:], b.shape[-1], a.root.dtype.itemsize
    cycles, tile = _best_tile(m, n, k, itemsize, a.strides[-1] == 1, b.strides[-2:], True)
    turned_cycles, turned_tile = _best_tile(n, m, k, itemsize, b.strides[-2] == 1, a.strides[:-3:-1], n == 1)
    return min((cycles, False, tile), (turned_cycles, True, turned_tile))


def _multiply(a: Place, b: Place, body: Body, places: list[Place]) -> list[Kernel]:
    """`body` on `a @ b`. All places are stacks of matrices."""
    dtype, kernels = body.loads[0], []
    cycles, turned, tile = _choose(a, b)
    if turned:
        a, b, places = _transposed(b), _transposed(a), [*map(_transposed, places)]
    batch, (m, k), n = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2:], b.shape[-1]
    if _is_scattered(a, a.strides[-1], n / tile.width):
        kernels += copy(rows := whole(Var(a.shape, dtype)), a)
        a = rows
    gathers = n > 1 and b.strides[-1] not in (0, 1) and m > tile.height
    if packed := not tile.dots and (gathers or _is_scattered(b, b.strides[-2], m / tile.height)):
        b, packing = _packed(b, tile.width)
        kernels += packing
    of_a, of_b = (x.stretched((*batch, *x.shape[-2:])).strides for x in (a, b))
    strides = (*of_a[:-1], 0, of_a[-1]), (*of_b[:-2], 0, of_b[-1], of_b[-2]), *((*x.strides, 0) for x in places)
    block = max(1, _BLOCK_BYTES // (k * tile.width * dtype.itemsize))
    tasks = prod(batch) * ceil(m / tile.height) * ceil(ceil(n / tile.width) / block)
    parts = parts_for(prod(batch) * (cycles + m * n * body.cost / min(tile.width, tile.lanes) / 2), tasks)
    plan = Product(body, (*batch, m, n, k), strides, tile, packed, block, parts)
    return [*kernels, Kernel(plan, [a, b, *places])]


def is_product(var: Var) -> bool:
    if var.op is not MATMUL or var.dtype not in FLOATS or not has_elements(*var.args):
        return False
    return all(x.dtype == var.dtype for x in var.args) and var.size * var.args[0].shape[-1] <= _MOST_MULTIPLICATIONS


def product(var: Var, body: Body, places: list[Place], layout: Layout) -> list[Kernel]:
    """Kernels that run `body` over `places`, the first of which is `var`, a product that is still to be computed."""
    a, b = (layout[x] for x in var.args)
    axes: list[int | None] = [*range(len(var.shape))]
    if len(b.shape) == 1:
        b, axes = b.axes([0, None]), [*axes, None]
    if len(a.shape) == 1:
        a, axes = a.axes([None, 0]), [*axes[:-1], None, axes[-1]]
    _, turned, tile = _choose(a, b)
    if a.shape[-1] <= _LONGEST_SUM and not (turned or tile.dots):  # else a tile's rows would be no whole vectors
        return _multiply(a, b, body, [place.axes(axes) for place in places[1:]])
    kernels = _plain_product(a, b, layout[var].axes(axes))
    others = [k for k, (value, _, _) in enumerate(body.results) if value]  # the product itself is stored already
    places = places[: len(body.loads)] + [places[len(body.loads) + k] for k in others]
    return kernels + (loop(body._replace(results=tuple(body.results[k] for k in others)), places) if body.lines else [])


def _plain_product(a: Place, b: Place, result: Place) -> list[Kernel]:
    dtype, k = result.root.dtype, a.shape[-1]
    store = Body((dtype,), (), ((0, dtype, "="),))
    if k <= _LONGEST_SUM:
        return _multiply(a, b, store, [result])
    size = next((n for n in range(_LONGEST_SUM // 2, _LONGEST_SUM // 8, -1) if k % n == 0), _LONGEST_SUM // 4)
    a, b = (x.stretched((*result.shape[:-2], *x.shape[-2:])) for x in (a, b))
    partials, kernels = whole(Var((ceil(k / size), *result.shape), dtype)), []
    for first, count, terms in ((0, k // size, size), (k // size, 1, k % size)):
        if terms:
            pieces = a.cut(-1, first * size, terms, count), b.cut(-2, first * size, terms, count)
            target = partials._replace(offset=first * result.root.size, shape=(count, *result.shape))
            kernels += _multiply(*pieces, store, [target])
    return kernels + move(result, partials, "sum")
