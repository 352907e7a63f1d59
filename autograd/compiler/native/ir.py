"""Writes LLVM's language as text. Python's operators on values write instructions, typed by NumPy's dtypes."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

DType = np.dtype[Any]
BOOL, BYTE, INT32, INDEX, FLOAT32, FLOAT64, POINTER = map(np.dtype, ("?", "u1", "i4", "i8", "f4", "f8", "O"))

_TYPES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double", POINTER: "ptr"}


def type_of(dtype: DType, lanes: int = 1) -> str:
    element = _TYPES.get(dtype) or f"i{8 * dtype.itemsize}"
    return element if lanes == 1 else f"<{lanes} x {element}>"


def lanes_for(count: int) -> int:
    """Vectors are padded to a power of two, since LLVM takes any other apart at each branch."""
    return 1 << (count - 1).bit_length()


def _operator(real: str, signed: str, unsigned: str = "") -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        x, y = self.f.alike(self, other)
        if signed == "mul" and x.text == "0":  # an offset that LLVM can see through
            return x
        name = {"f": real, "i": signed}.get(x.dtype.kind, unsigned or signed)
        return x.f.emit(f"{name} {x}, {y.text}", BOOL if "cmp" in name else x.dtype, x.lanes)

    return method


@dataclass(eq=False, slots=True)
class Value:
    """A number, or a vector of `lanes` numbers, in the function `f`."""

    f: "Function"
    text: str
    dtype: DType
    lanes: int = 1

    __add__, __sub__, __mul__ = _operator("fadd", "add"), _operator("fsub", "sub"), _operator("fmul", "mul")
    __truediv__, __floordiv__, __mod__ = _operator("fdiv", ""), _operator("", "udiv"), _operator("", "urem")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__, __le__ = _operator("fcmp olt", "icmp slt", "icmp ult"), _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt"), _operator("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.lanes)} {self.text}"

    def __neg__(self) -> "Value":
        return self.f.emit(f"fneg {self}", self.dtype, self.lanes) if self.dtype.kind == "f" else self * -1

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def like(self, number: float) -> "Value":
        return self.f.constant(number, self.dtype, self.lanes)

    def select(self, yes: Any, no: Any) -> "Value":
        yes, no, condition = self.f.alike(yes, no, self)
        return self.f.emit(f"select {condition}, {yes}, {no}", yes.dtype, yes.lanes)

    def intrinsic(self, name: str, *others: Any) -> "Value":
        x, *rest = self.f.alike(self, *others)
        vector = f"v{x.lanes}" if x.lanes > 1 else ""
        return self.f.call(f"llvm.{name}.{vector}f{8 * x.dtype.itemsize}", x.dtype, x, *rest, lanes=x.lanes)

    def view(self, dtype: DType, instruction: str = "bitcast") -> "Value":
        return self.f.emit(f"{instruction} {self} to {type_of(dtype, self.lanes)}", dtype, self.lanes)

    def astype(self, dtype: DType) -> "Value":
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.differs(0)
        kind, grows = self.dtype.kind, dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL
        if kind == "f":
            return self.view(dtype, "fpext" if grows else "fptrunc")
        if dtype.kind == "f":
            return self.view(dtype, "sitofp" if kind == "i" else "uitofp")
        if grows:
            return self.view(dtype, "sext" if kind == "i" else "zext")
        return self.view(dtype, "trunc" if dtype.itemsize < self.dtype.itemsize else "bitcast")

    def pick(self, lanes: Sequence[int]) -> "Value":
        """These lanes, in this order. The one after the last is padding, which has no defined value."""
        if list(lanes) == list(range(self.lanes)):
            return self
        if len(lanes) == 1:
            return self.f.emit(f"extractelement {self}, i32 {lanes[0]}", self.dtype)
        vector = self if self.lanes > 1 else self.f.join([self], 2)
        order = self.f.constants(lanes)
        return self.f.emit(
            f"shufflevector {vector}, {type_of(self.dtype, vector.lanes)} poison, {order}", self.dtype, len(lanes)
        )

    def interleaved(self, other: "Value") -> list["Value"]:
        """The lanes of both in turn, as two vectors."""
        order = [k + offset for k in range(self.lanes) for offset in (0, self.lanes)]
        halves = map(self.f.constants, (order[: self.lanes], order[self.lanes :]))
        return [self.f.emit(f"shufflevector {self}, {other}, {half}", self.dtype, self.lanes) for half in halves]

    def spread(self, lanes: int) -> "Value":
        return self if self.lanes == lanes else self.pick([0] * lanes)

    def padded(self, lanes: int) -> "Value":
        return self.pick([min(k, self.lanes) for k in range(lanes)])

    def fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """All lanes combined into one, pairwise."""
        half = self.lanes // 2
        return combine(self.pick(range(half)), self.pick(range(half, self.lanes))).fold(combine) if half else self

    def at(self, index: "Value | int", scale: int = 1) -> "Value":
        """This pointer, moved by `index` times `scale` bytes."""
        if not scale or index == 0:
            return self
        offset = f"i64 {index * scale}" if isinstance(index, int) else index * scale
        return self.f.emit(f"getelementptr i8, {self}, {offset}", POINTER)

    def load(self, dtype: DType, count: int = 1, stride: int = 1) -> "Value":
        """`count` elements from this pointer on, or just one if they are all the same."""
        if dtype == BOOL:
            return self.load(BYTE, count, stride).astype(BOOL)
        if count == 1 or stride == 0:
            return self.f.emit(f"load {type_of(dtype)}, {self}, align 1", dtype)
        if abs(stride) > 1:
            return self.f.join([self.at(k, stride * dtype.itemsize).load(dtype) for k in range(count)])
        start = self.at(min(0, stride * (count - 1)), dtype.itemsize)
        vector = self.f.emit(f"load {type_of(dtype, count)}, {start}, align 1", dtype, count)
        return vector.pick(range(count)[::stride]).padded(lanes_for(count))

    def prefetch(self) -> None:
        """Start to bring the line at this pointer into the second cache."""
        self.f.module["llvm.prefetch.p0"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
        self.f.lines.append(f"call void @llvm.prefetch.p0({self}, i32 0, i32 2, i32 1)")

    def store(self, x: "Value", count: int = 1, stride: int = 1) -> None:
        x = (x.astype(BYTE) if x.dtype == BOOL else x).spread(lanes_for(count))
        if stride == 1:
            self.f.lines.append(f"store {x.pick(range(count))}, {self}, align 1")
        else:
            for k in range(count):
                self.at(k, stride * x.dtype.itemsize).store(x.pick([k]))


class Variable:
    """A value that changes. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self.first, self.slot = first, first.f.allocate(first.dtype, lanes=first.lanes)
        self.set(first)

    def get(self) -> Value:
        dtype, lanes = self.first.dtype, self.first.lanes
        return self.slot.f.emit(f"load {type_of(dtype, lanes)}, {self.slot}", dtype, lanes)

    def set(self, x: Value) -> None:
        self.slot.f.lines.append(f"store {x}, {self.slot}")


class Function:
    """A function that returns an integer. `module` maps each name to its definition or declaration."""

    def __init__(self, module: dict[str, str], name: str, *parameters: DType) -> None:
        self.module, self.name = module, name
        self.parameters = [Value(self, f"%p{k}", dtype) for k, dtype in enumerate(parameters)]
        self.lines: list[str] = []
        self._stack: list[str] = []
        self.borrowed: list[Value] = []

    def finish(self, result: Value | None = None) -> None:
        head = f"define i64 @{self.name}({', '.join(map(str, self.parameters))}) nounwind {{"
        self.module[self.name] = "\n".join([head, *self._stack, *self.lines, f"ret {result or 'i64 0'}", "}"])

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def allocate(self, dtype: DType, count: int = 1, lanes: int = 1) -> Value:
        name = f"%s{len(self._stack)}"
        self._stack.append(f"{name} = alloca [{count} x {type_of(dtype, lanes)}]")
        return Value(self, name, POINTER)

    def constant(self, number: float, dtype: DType = INDEX, lanes: int = 1) -> Value:
        text = f"0x{struct.pack('>d', dtype.type(number)).hex()}" if dtype.kind == "f" else str(int(number))
        return Value(self, text if lanes == 1 else f"splat ({type_of(dtype)} {text})", dtype, lanes)

    def constants(self, integers: Sequence[int]) -> Value:
        return Value(self, f"<{', '.join(f'i32 {k}' for k in integers)}>", INT32, len(integers))

    def alike(self, *things: Any) -> list[Value]:
        """Values with equally many lanes. A Python number takes the dtype of the first value."""
        values = [x for x in things if isinstance(x, Value)]
        lanes = max(x.lanes for x in values)
        return [x.spread(lanes) if isinstance(x, Value) else self.constant(x, values[0].dtype, lanes) for x in things]

    def join(self, numbers: Sequence[Value], lanes: int = 0) -> Value:
        """A vector of these numbers."""
        vector = Value(self, "poison", numbers[0].dtype, lanes or lanes_for(len(numbers)))
        if vector.lanes == 1:
            return numbers[0]
        for k, x in enumerate(numbers):
            vector = self.emit(f"insertelement {vector}, {x}, i32 {k}", x.dtype, vector.lanes)
        return vector

    def call(self, callee: "str | Value", dtype: DType, *args: Value, lanes: int = 1) -> Value:
        result = type_of(dtype, lanes)
        if isinstance(callee, str):
            types = ", ".join(type_of(x.dtype, x.lanes) for x in args)
            self.module.setdefault(callee, f"declare {result} @{callee}({types})")
        target = f"@{callee}" if isinstance(callee, str) else callee.text
        return self.emit(f"call {result} {target}({', '.join(map(str, args))})", dtype, lanes)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        label = f"if{len(self.lines)}"
        self.lines.append(f"br {condition}, label %{label}, label %{label}.end\n{label}:")
        yield
        self.lines.append(f"br label %{label}.end\n{label}.end:")

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        label = f"while{len(self.lines)}"
        self.lines.append(f"br label %{label}\n{label}:")
        with self.when(condition()):
            yield
            self.lines.append(f"br label %{label}\n{label}.unreached:")

    @contextmanager
    def loop(self, stop: Value | int, start: Value | int = 0) -> Iterator[Value]:
        """A for loop that runs at least once."""
        first = self.constant(start) if isinstance(start, int) else start
        if stop == 1:
            yield first
            return
        counter, label = Variable(first), f"for{len(self.lines)}"
        self.lines.append(f"br label %{label}\n{label}:")
        yield (index := counter.get())
        counter.set(following := index + 1)
        self.lines.append(f"br {following.differs(stop)}, label %{label}, label %{label}.end\n{label}.end:")

    def borrow(self, size: Value) -> Value:
        """So many bytes of the heap, until they are given back or the function leaves."""
        self.borrowed.append(memory := self.call("malloc", POINTER, size))
        self.fail_if(memory.view(INDEX, "ptrtoint").equals(0))
        return memory

    def leave(self, result: Value) -> None:
        for memory in self.borrowed:
            self.call("free", INT32, memory)
        self.lines.append(f"ret {result}\nunreached{len(self.lines)}:")

    def fail_if(self, condition: Value) -> None:
        with self.when(condition):
            self.leave(self.constant(1))
