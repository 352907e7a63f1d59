"""A program is a pure function: a list of variables, each made by one primitive from earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from ...arrays.complex import IMAG, REAL
from ...arrays.indexing import ARRAY
from ...arrays.parts import INDEX
from ...arrays.registry import define
from ...arrays.views import RESHAPE, TRANSPOSE
from ...engine.broadcasting import Shape
from ...engine.graph import Static
from ...engine.primitive import Primitive
from ...ops.index import DIAGONAL
from ...ops.shape import BROADCAST, CAST, WINDOWS

ITEM = define("item", lambda results, k: results[k], source="{0}[{k}]")  # of an op with several results
EXPECT = define("expect", lambda x, value: None)  # stops the program unless x has the traced value
# A loop over the program `body`, whose inputs are `carries` values, a row each of `sliced` arrays, and the rest. Its
# outputs are the new carries and the ys. The results are the last carries and the stacked ys. Its `length` is a
# number, WHILE or COUNTED.
SCAN = define("scan", lambda *operands, run, **static: run(*operands), source="")


@dataclass(eq=False, slots=True, repr=False)
class Var:
    """An input (no op, no value), a constant (no op) or the result of an op."""

    shape: Shape
    dtype: Any  # None for what is not a number or an array
    weak: bool = False  # a Python number, which takes on the dtype of what it meets
    op: Primitive | None = None
    args: tuple["Var", ...] = ()
    static: Static = field(default_factory=dict)
    value: Any = None
    name: str | None = None  # a suggestion for the source

    def varies(self) -> bool:
        """Whether an input reaches it. What is made from a broadcast constant is fixed, though it has no value."""
        stack, seen = [self], {self}
        while stack:
            var = stack.pop()
            if var.value is None and (var.op is None or var.op.facts.custom or var.dtype is None):
                return True
            stack += set(var.args) - seen
            seen.update(var.args)
        return False

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_view(self) -> bool:
        """Whether NumPy may give this as a view of its operand."""
        if self.op is INDEX:
            return ARRAY not in self.static["template"]
        return self.op in (RESHAPE, TRANSPOSE, BROADCAST, WINDOWS, DIAGONAL, REAL, IMAG)


@dataclass
class Program:
    inputs: list[Var]
    body: list[Var]
    outputs: list[Var]


def prune(body: Sequence[Var], inputs: Sequence[Var], outputs: Sequence[Var]) -> Program:
    """The program without the work and the inputs that no output or check needs."""
    needed = set(outputs)
    for var in reversed(body):
        if var in needed or var.op is EXPECT:
            needed.update((var, *var.args))
    return Program([var for var in inputs if var in needed], [var for var in body if var in needed], list(outputs))


def has_test(program: Program) -> bool:
    """Whether values decide the length of one of its loops, at any depth."""
    return any(isinstance(x.static["length"], str) or has_test(x.static["body"]) for x in program.body if x.op is SCAN)


def copy_of(var: Var) -> Var:
    return Var(var.shape, var.dtype, op=CAST, args=(var,), static={"dtype": var.dtype})


def separate_outputs(program: Program) -> None:
    """Copy each output that would share memory with an input, a constant or another output."""
    seen = set()
    for k, var in enumerate(program.outputs):
        is_carry = var.op is ITEM and var.static["k"] < var.args[0].static.get("carries", 0)  # perhaps the first one
        if not var.weak and (var.op is None or var.is_view or is_carry or var in seen):
            program.outputs[k] = copy_of(var)
            program.body.append(program.outputs[k])
        seen.add(var)
