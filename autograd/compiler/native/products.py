"""Small matrix products, where a call into BLAS would cost more than the arithmetic.

A tile of the result stays in vector registers while the inner axis goes by. Numba has no vector types,
so this one kernel is built with llvmlite, the library under Numba.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir

from ...arrays import FLOATS
from ..program import Var
from .layout import Layout, Place
from .loops import Kernel
from .machine import cpu

_MAX_VECTOR_STEPS = 2**17  # multiply-adds of whole vectors in one product; above it BLAS is as quick
_MAX_PANEL_BYTES = 2**16  # the right operand is repacked on the stack if its rows are not contiguous
_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


def product(var: Var, layout: Layout) -> list[Kernel] | None:
    if var.op is None or var.op.custom or var.op.name != "matmul":
        return None
    if var.dtype not in FLOATS or any(x.dtype != var.dtype or not x.size for x in var.args):
        return None
    a, b = (layout[x] for x in var.args)
    a = a if len(a.shape) > 1 else Place(a.root, a.offset, (1, *a.shape), (0, *a.strides))
    b = b if len(b.shape) > 1 else Place(b.root, b.offset, (*b.shape, 1), (*b.strides, 1))
    batch = var.shape[: max(len(a.shape), len(b.shape)) - 2]
    (m, k), n = a.shape[-2:], b.shape[-1]
    vector_bytes, registers = (64, 24) if "+avx512f" in cpu()[1] else (32, 12)
    lanes = vector_bytes // var.dtype.itemsize
    width = min(n, lanes * registers // 6)
    height = min(m, registers // -(-width // lanes), 12)
    repack = b.strides[-1] != 1 and n > 1
    if m * k * -(-n // lanes) > _MAX_VECTOR_STEPS or (n < lanes // 2 and m * k > 2**13):
        return None
    if repack and (k * width * var.dtype.itemsize > _MAX_PANEL_BYTES or k * n > max(2**11, 2**8 * m)):
        return None
    plan = {
        "bits": 8 * var.dtype.itemsize,
        "shape": (*batch, m, k, n),
        "of_a": a.stretched((*batch, m, k)).strides,
        "of_b": b.stretched((*batch, k, n)).strides,
        "tile": (height, width),
        "repack": repack,
    }
    source = f"kernel = matrix_product({', '.join(f'{key}={value}' for key, value in plan.items())})"
    return [Kernel(source, [a[:2], b[:2], (var, 0)], partial(_module, **plan))]


class _Builder(ir.IRBuilder):  # type: ignore[misc]
    @contextmanager
    def loop(self, start: int, stop: int, step: int = 1) -> Iterator[Any]:
        """A loop that runs at least once."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        counter = self.phi(_INDEX)
        yield counter
        following, after = self.add(counter, _INDEX(step)), self.append_basic_block()
        counter.add_incoming(_INDEX(start), before)
        counter.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, _INDEX(stop)), body, after)
        self.position_at_end(after)

    def blocks(self, length: int, size: int) -> Iterator[tuple[Any, int]]:
        """(start, size) inside a loop over the whole blocks, then for the remainder."""
        with self.loop(0, length - length % size, size) as start:
            yield start, size
        if length % size:
            yield _INDEX(length - length % size), length % size

    def at(self, pointer: Any, *terms: tuple[Any, int]) -> Any:
        for index, stride in terms:
            offset = _INDEX(index * stride) if isinstance(index, int) else self.mul(index, _INDEX(stride))
            pointer = self.gep(pointer, [offset])
        return pointer


def _module(bits: int, shape: Any, of_a: Any, of_b: Any, tile: tuple[int, int], repack: bool) -> str:
    *batch, m, k, n = shape
    real, align = (ir.FloatType() if bits == 32 else ir.DoubleType()), bits // 8
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(_LANE, [real.as_pointer()] * 3), "kernel")
    for argument in function.args:
        argument.add_attribute("noalias")
    code = _Builder(function.append_basic_block())
    vectors = {width: ir.VectorType(real, width) for width in (tile[1], n % tile[1]) if width}
    sums = {width: [code.alloca(vector) for _ in range(tile[0])] for width, vector in vectors.items()}
    panel = code.alloca(real, k * tile[1] * repack)
    panel.align = 64

    def row_at(pointer: Any, width: int) -> Any:
        return code.bitcast(pointer, vectors[width].as_pointer())

    def pack(b: Any, width: int) -> None:
        with code.loop(0, k) as step:
            row = vectors[width](ir.Undefined)
            for j in range(width):
                row = code.insert_element(
                    row, code.load(code.at(b, (step, of_b[-2]), (j, of_b[-1]))), _LANE(j)
                )
            code.store(row, row_at(code.at(panel, (step, width)), width), align)

    def multiply_tile(a: Any, b: Any, b_stride: int, c: Any, height: int, width: int) -> None:
        vector, totals = vectors[width], sums[width][:height]
        for total in totals:
            code.store(vector(None), total)
        with code.loop(0, k) as step:
            row = code.load(row_at(code.at(b, (step, b_stride)), width), align=align)
            for i, total in enumerate(totals):
                factor = code.insert_element(
                    vector(None), code.load(code.at(a, (step, of_a[-1]), (i, of_a[-2]))), _LANE(0)
                )
                factor = code.shuffle_vector(factor, factor, ir.VectorType(_LANE, width)(None))
                code.store(
                    code.fadd(
                        code.load(total), code.fmul(factor, row, flags=["contract"]), flags=["contract"]
                    ),
                    total,
                )
        for i, total in enumerate(totals):
            code.store(code.load(total), row_at(code.at(c, (i, n)), width), align)

    def multiply(a: Any, b: Any, c: Any, axis: int, size: int) -> None:
        if axis < len(batch):
            size //= batch[axis]
            with code.loop(0, batch[axis]) as i:
                multiply(
                    code.at(a, (i, of_a[axis])),
                    code.at(b, (i, of_b[axis])),
                    code.at(c, (i, size)),
                    axis + 1,
                    size,
                )
            return
        for j, width in code.blocks(n, tile[1]):
            columns, stride = code.at(b, (j, of_b[-1])), of_b[-2]
            if repack:
                pack(columns, width)
                columns, stride = panel, width
            for i, height in code.blocks(m, tile[0]):
                multiply_tile(
                    code.at(a, (i, of_a[-2])), columns, stride, code.at(c, (i, n), (j, 1)), height, width
                )

    size = m * n
    for length in batch:
        size *= length
    multiply(*function.args, 0, size)  # type: ignore[call-arg]
    code.ret(_LANE(0))
    return str(module)
