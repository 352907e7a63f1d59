"""What all kernels share. A plan says what to compute, and holds no addresses, so equal plans are compiled once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ...engine.broadcasting import Shape
from .formulas import CHECK, Formula
from .ir import INDEX, POINTER, DType, Function, Value
from .layout import Place

CYCLES_PER_PART = 12_000  # work of at least twice this is cut into parts, which threads share
MOST_PARTS = 32
LETTERS = "ijklmnopqrstuvwabcdefgh" + "ijklmnopqrstuvwabcdefgh".upper()


class Plan(Protocol):
    @property
    def parts(self) -> int: ...

    def write(self, f: Function, pointers: list[Value], length: Value, part: Value) -> None:
        """Write the code for one part."""

    def show(self) -> Iterator[str]:
        """The same, as lines for people."""


class Kernel(NamedTuple):
    plan: Plan
    places: Sequence[Place]  # the code gets a pointer to the first element of each
    length: int = 0  # of a loop that the plan leaves open, so that it serves many sizes


def parts_for(cycles: float, trips: int) -> int:
    """A power of two that depends on the work alone, so that any number of threads give the same bits."""
    return 1 << int(max(1, min(cycles / CYCLES_PER_PART, trips / 2, MOST_PARTS))).bit_length() - 1


def share(trips: Value | int, part: Value, parts: int) -> tuple[Value, Value]:
    """Where a part of a loop stops and starts."""
    return (part + 1) * trips // parts, part * trips // parts


def pulled_back(start: Value, size: int, length: Value | int) -> Value:
    """The last piece of an axis overlaps the one before, so that all are whole and one copy of the code will do."""
    if isinstance(length, int) and length % size == 0:
        return start
    return (start + size > length).select(start.like(-size) + length, start)


def moved(pointers: Sequence[Value], index: Value, strides: Sequence[int], dtypes: Sequence[DType]) -> list[Value]:
    return [p.at(index, stride * x.itemsize) for p, stride, x in zip(pointers, strides, dtypes, strict=True)]


def define(module: dict[str, str], plan: Plan, pointer_count: int, name: str) -> None:
    """Write a function of (an array of pointers, length, part) that gives 1 if a check fails, and otherwise 0."""
    f = Function(module, name, POINTER, INDEX, INDEX)
    pointers, length, part = f.parameters
    plan.write(f, [pointers.at(k, 8).load(POINTER) for k in range(pointer_count)], length, part)
    f.finish()


class Body(NamedTuple):
    """The work on one element. Values are numbered with the loads first; so are pointers, and then come the results."""

    loads: tuple[DType, ...]
    lines: tuple[tuple[Formula, tuple[int, ...]], ...]
    results: tuple[tuple[int, DType, str], ...]  # a value, and what is done with it: "=", "+=", "sum", "max" or "min"

    @property
    def dtypes(self) -> list[DType]:
        return [*self.loads, *(dtype for _, dtype, _ in self.results)]

    @property
    def cost(self) -> int:
        return sum(formula.cost for formula, _ in self.lines)

    def compute(self, known: dict[int, Value]) -> dict[int, Value]:
        """Add all the values that follow from the known ones."""
        for k, (formula, args) in enumerate(self.lines, len(self.loads)):
            if k not in known and all(arg in known for arg in args):
                operands = (known[arg].astype(dtype) for arg, dtype in zip(args, formula.dtypes, strict=True))
                known[k] = formula.write(*operands)
        return known

    def invariants(self, pointers: list[Value], strides: Sequence[Sequence[int]]) -> dict[int, Value]:
        """The values that are the same for all elements."""
        return self.compute({k: pointers[k].load(dtype) for k, dtype in enumerate(self.loads) if not any(strides[k])})

    def run(self, known: dict[int, Value], pointers: list[Value], count: int, strides: Sequence[int]) -> list[Value]:
        """Compute `count` elements, and store the plain results. Gives all results."""
        loads = {k: pointers[k].load(x, count, strides[k]) for k, x in enumerate(self.loads) if k not in known}
        values = self.compute(known | loads)
        results = [values[value].astype(dtype) for value, dtype, _ in self.results]
        for k, (x, (_, _, action)) in enumerate(zip(results, self.results, strict=True), len(self.loads)):
            if action == "=":
                pointers[k].store(x, count, strides[k])
        return results

    def show(self, elements: Sequence[str]) -> Iterator[str]:
        names = [*elements[: len(self.loads)], *(f"x{k}" for k in range(len(self.lines)))]
        for k, (formula, args) in enumerate(self.lines):
            text = formula.text.format(*(names[arg] for arg in args))
            yield f"    {text}" if formula is CHECK else f"    x{k} = {text}"
        for target, (value, _, action) in zip(elements[len(self.loads) :], self.results, strict=True):
            yield (
                f"    {target} {action} {names[value]}" if "=" in action else f"    {target} = {action}({names[value]})"
            )


def show_element(pointer: int, strides: Shape, letters: str = LETTERS) -> str:
    terms = [i if stride == 1 else f"{stride}*{i}" for i, stride in zip(letters, strides, strict=False) if stride]
    return f"p{pointer}[{' + '.join(terms) or 0}]"


def show_loops(lengths: Sequence[int], parts: int, note: str) -> str:
    """A length of 0 is the open one."""
    loops = ", ".join(f"{i} < {n or 'length'}" for i, n in zip(LETTERS, lengths, strict=False))
    return f"for {loops}:  # {note}{f', in {parts} parts' if parts > 1 else ''}" if loops else "once:"
