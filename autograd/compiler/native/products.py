"""Matrix products too small to repay BLAS's call, its packing and its threads.

A tile of the result stays in vector registers while the inner axis goes by. Numba has no vector types,
so this one kernel is built with llvmlite, the library under Numba.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from llvmlite import ir

from ...core.arrays import FLOATS
from ...core.dispatch import Shape
from ..program import Var
from .layout import Layout, Place
from .loops import Kernel
from .machine import cpu

_MAX_VECTOR_STEPS = 2**19  # multiply-adds of whole vectors in one product; above it BLAS is quicker
_MAX_THIN_STEPS = 2**12  # for a matrix times a vector or two, where a tile wastes its lanes or its packing
_INDEX, _LANE, _FLAG = ir.IntType(64), ir.IntType(32), ir.IntType(1)


class MatrixProduct(NamedTuple):
    """c = a @ b for a stack of matrices, with c in C order."""

    bits: int
    shape: Shape  # (*batch, m, k, n)
    a_strides: Shape
    b_strides: Shape
    lanes: int  # in one vector
    tile: tuple[int, int]
    repack: bool  # b's rows are not contiguous, so each strip of columns is first copied to a panel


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
    lanes = min(vector_bytes // var.dtype.itemsize, 2 ** (n - 1).bit_length())
    vectors = -(-n // lanes)
    across = min(vectors, registers // 6)
    repack = b.strides[-1] != 1 and n > 1
    thin = n == 1 or (repack and m < 8)
    if m * k * (n if thin else vectors) > (_MAX_THIN_STEPS if thin else _MAX_VECTOR_STEPS):
        return None
    strides = a.stretched((*batch, m, k)).strides, b.stretched((*batch, k, n)).strides
    tile = min(m, registers // across, 12), min(n, across * lanes)
    plan = MatrixProduct(8 * var.dtype.itemsize, (*batch, m, k, n), *strides, lanes, tile, repack)
    panel = [Var((k, across * lanes), var.dtype)] * repack
    pointers = [a[:2], b[:2], *((x, 0) for x in (var, *panel))]
    return [Kernel(f"kernel = {plan}", pointers, lambda: str(_Builder(plan).module), panel)]


class _Builder(ir.IRBuilder):  # type: ignore[misc]
    def __init__(self, plan: MatrixProduct) -> None:
        self.plan, real = plan, ir.FloatType() if plan.bits == 32 else ir.DoubleType()
        self.vector, self.align = ir.VectorType(real, plan.lanes), plan.bits // 8
        signature = ir.FunctionType(_LANE, [real.as_pointer()] * (3 + plan.repack))
        function = ir.Function(ir.Module(), signature, "kernel")
        super().__init__(function.append_basic_block())
        for argument in function.args:
            argument.add_attribute("noalias")
        self.across = -(-plan.tile[1] // plan.lanes)
        self.sums = [[self.alloca(self.vector) for _ in range(self.across)] for _ in range(plan.tile[0])]
        a, b, c = function.args[:3]
        self.stack(a, b, c, 0)
        self.ret(_LANE(0))

    def stack(self, a: Any, b: Any, c: Any, axis: int) -> None:
        *batch, m, _, n = self.plan.shape
        if axis == len(batch):
            return self.matrices(a, b, c)
        strides = self.plan.a_strides[axis], self.plan.b_strides[axis], prod(batch[axis + 1 :]) * m * n
        with self.loop(batch[axis]) as i:
            a, b, c = (self.at(x, (i, stride)) for x, stride in zip((a, b, c), strides, strict=True))
            self.stack(a, b, c, axis + 1)

    def matrices(self, a: Any, b: Any, c: Any) -> None:
        plan = self.plan
        m, _, n = plan.shape[-3:]
        for j, width in self.blocks(n, plan.tile[1]):
            counts = [min(plan.lanes, width - start) for start in range(0, width, plan.lanes)]  # of used lanes
            strip, stride = self.at(b, (j, plan.b_strides[-1])), plan.b_strides[-2]
            if plan.repack:
                strip, stride = self.pack(strip, counts)
            for i, height in self.blocks(m, plan.tile[0]):
                rows, target = self.at(a, (i, plan.a_strides[-2])), self.at(c, (i, n), (j, 1))
                self.multiply_tile(rows, strip, stride, target, height, counts)

    def pack(self, strip: Any, counts: list[int]) -> tuple[Any, int]:
        panel, lanes, (down, right) = self.function.args[3], self.plan.lanes, self.plan.b_strides[-2:]
        for v, count in enumerate(counts):
            with self.loop(self.plan.shape[-2]) as step:
                row = self.vector(None)
                for j in range(count):
                    element = self.load(self.at(strip, (step, down), (v * lanes + j, right)))
                    row = self.insert_element(row, element, _LANE(j))
                self.store_lanes(row, self.at(panel, (step, self.across * lanes), (v, lanes)), lanes)
        return panel, self.across * lanes

    def multiply_tile(self, a: Any, b: Any, b_stride: int, c: Any, height: int, counts: list[int]) -> None:
        plan, sums = self.plan, [row[: len(counts)] for row in self.sums[:height]]
        for total in (total for row in sums for total in row):
            self.store(self.vector(None), total)
        with self.loop(plan.shape[-2]) as step:
            of_b = [self.load_lanes(self.at(b, (step, b_stride), (v, plan.lanes)), n) for v, n in enumerate(counts)]
            for i, row in enumerate(sums):
                element = self.load(self.at(a, (step, plan.a_strides[-1]), (i, plan.a_strides[-2])))
                first = self.insert_element(self.vector(None), element, _LANE(0))
                of_a = self.shuffle_vector(first, first, ir.VectorType(_LANE, plan.lanes)(None))
                for total, factor in zip(row, of_b, strict=True):
                    term = self.fmul(of_a, factor, flags=["contract"])
                    self.store(self.fadd(self.load(total), term, flags=["contract"]), total)
        for i, row in enumerate(sums):
            for v, (total, count) in enumerate(zip(row, counts, strict=True)):
                self.store_lanes(self.load(total), self.at(c, (i, plan.shape[-1]), (v, plan.lanes)), count)

    def load_lanes(self, pointer: Any, count: int) -> Any:
        return self.masked("load", self.vector, [pointer], count, [self.vector(None)])

    def store_lanes(self, value: Any, pointer: Any, count: int) -> None:
        self.masked("store", ir.VoidType(), [value, pointer], count, [])

    def masked(self, action: str, result: Any, before: list[Any], count: int, after: list[Any]) -> Any:
        """Touch only the first `count` lanes in memory. LLVM drops a mask that is full."""
        lanes = self.plan.lanes
        mask = ir.VectorType(_FLAG, lanes)([_FLAG(k < count) for k in range(lanes)])
        arguments = [*before, _LANE(self.align), mask, *after]
        name, signature = f"llvm.masked.{action}.v{lanes}f{self.plan.bits}.p0", [x.type for x in arguments]
        return self.call(self.module.declare_intrinsic(name, fnty=ir.FunctionType(result, signature)), arguments)

    def at(self, pointer: Any, *terms: tuple[Any, int]) -> Any:
        """The pointer plus the sum of index times stride."""
        for index, stride in terms:
            offset = _INDEX(index * stride) if isinstance(index, int) else self.mul(index, _INDEX(stride))
            pointer = self.gep(pointer, [offset])
        return pointer

    @contextmanager
    def loop(self, stop: int, step: int = 1) -> Iterator[Any]:
        """A loop from 0 that runs at least once."""
        before, body = self.block, self.append_basic_block()
        self.branch(body)
        self.position_at_end(body)
        counter = self.phi(_INDEX)
        yield counter
        following, after = self.add(counter, _INDEX(step)), self.append_basic_block()
        counter.add_incoming(_INDEX(0), before)
        counter.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, _INDEX(stop)), body, after)
        self.position_at_end(after)

    def blocks(self, length: int, size: int) -> Iterator[tuple[Any, int]]:
        """(start, size), first inside a loop over the whole blocks, then for the remainder."""
        with self.loop(length - length % size, size) as start:
            yield start, size
        if length % size:
            yield length - length % size, length % size
