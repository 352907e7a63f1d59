"""A program as straight-line NumPy source. This is the "numpy" back end, and the heart of `explain`."""

import ast
import builtins
import keyword
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays.dispatch import FUNCTIONS
from ...arrays.quick import total
from ...arrays.registry import HELPERS
from ...engine.rules import MATMUL, SUM
from ...transforms.loops import COUNTED, WHILE
from .program import EXPECT, ITEM, SCAN, Program, Var

_LONGEST_INLINED = 60  # characters; a longer expression gets a line and a name of its own
_ARITHMETIC = {FUNCTIONS[f] for f in (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum)}
_FREED_FROM_SIZE = 2**15  # elements; a larger array is deleted after its last use


def literal(value: Any) -> str:
    """Source for a constant or a static argument."""
    if isinstance(value, np.dtype) and not value.isnative:
        return repr(value.str)
    if isinstance(value, np.dtype):
        return "bool" if value.kind == "b" else f"np.{value.name}"
    if isinstance(value, np.ndarray):
        if value.size == 0:
            return f"np.zeros({value.shape}, {literal(value.dtype)})"
        if value.ndim == 1 and value.dtype.kind == "i" and np.array_equal(value, np.arange(value.size)):
            return f"np.arange({value.size}, dtype={literal(value.dtype)})"
        return f"np.array({literal(value.tolist())}, {literal(value.dtype)})"
    if isinstance(value, np.generic):
        return f"np.{type(value).__name__}({literal(value.item())})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, complex):  # its repr loses the sign of a zero
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return repr(value)


def define_function(source: str, name: str, namespace: dict[str, Any]) -> Any:
    exec(compile(source, f"<jit {name}>", "exec"), namespace)
    return namespace.pop(name)  # or it would be a cycle, which holds its arrays until the collector runs


class Writer:
    """Gives variables their names and writes their expressions."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"np": np, **HELPERS}
        self.text: dict[Var, str] = {}
        self.definitions: list[str] = []  # functions that the statements call
        self._taken = {*self.namespace, *keyword.kwlist, *vars(builtins)}
        self._counts: Counter[str] = Counter()

    def fresh(self, wish: str | None) -> str:
        """An unused identifier that resembles `wish`, which may be any text."""
        letters = unicodedata.normalize("NFKC", wish or "")[:40]  # as Python itself reads identifiers
        stem = re.sub("_+", "_", "".join(c if f"_{c}".isidentifier() else "_" for c in letters)).strip("_")
        name = stem = unicodedata.normalize("NFKC", stem if stem.isidentifier() else f"v{stem}")
        while name in self._taken or (name == "v" and not wish):
            self._counts[stem] += 1
            name = f"{stem}{'_' * (stem != 'v')}{self._counts[stem]}"
        self._taken.add(name)
        return name

    def name(self, var: Var) -> str:
        self.text[var] = self.fresh(var.name)
        return self.text[var]

    def bind(self, thing: Any, wish: str) -> str:
        """Make an object available to the source by name."""
        name = self.fresh(wish)
        self.namespace[name] = thing
        return name

    def operand(self, var: Var) -> str:
        if var not in self.text:  # a constant
            self.text[var] = f"({literal(var.value)})" if var.weak else self.constant(var)
        return self.text[var]

    def constant(self, var: Var) -> str:
        return self.bind(var.value, var.name or "constant")

    def expression(self, var: Var) -> str:
        op, args = var.op, [self.operand(arg) for arg in var.args]
        assert op is not None
        if op is SCAN:
            return f"{self._loop(**var.static)}({', '.join(args)})"
        if op.facts.custom or (op is ITEM and var.args[0].op and var.args[0].op.facts.custom):
            return f"{self.bind(_checked(var), op.name)}({', '.join(args)})"
        if callable(op.facts.source):
            return op.facts.source(*args, **var.static)
        return str(op.facts.source).format(*args, **{key: literal(value) for key, value in var.static.items()})

    def _loop(self, body: Program, carries: int, sliced: int, length: Any, reverse: bool, **_: object) -> str:
        """Define a function that runs a loop, and give its name."""
        name, i = self.fresh("loop" if length == WHILE else "scan"), self.fresh("i")
        inputs = [self.name(x) for x in body.inputs]
        arrays = {row: self.fresh(f"all_{row}") for row in inputs[carries : carries + sliced]}
        stacks = [(self.fresh("ys"), y) for y in body.outputs[carries:]]
        step = [f"{row} = {array}[{i}]" for row, array in arrays.items()]
        statements, results = self.step(body, name)
        step += [*statements, *(f"{stack}[{i}] = {y}" for (stack, _), y in zip(stacks, results[carries:], strict=True))]
        step += [f"[{', '.join(inputs[:carries])}] = [{', '.join(results[:carries])}]"]
        lines = [f"def {name}({', '.join(arrays.get(x, x) for x in inputs)}):"]
        count = inputs[0] if length == COUNTED else length
        for stack, y in stacks:
            lines += [f"{stack} = np.empty(({count},{''.join(f' {n},' for n in y.shape)}), {literal(y.dtype)})"]
        steps = f"reversed(range({count}))" if reverse else f"range({count})"
        lines += [f"while {inputs[0]}:" if length == WHILE else f"for {i} in {steps}:"]
        lines += [f"    {line}" for line in step]
        lines += [f"return [{', '.join([*inputs[:carries], *(stack for stack, _ in stacks)])}]"]
        self.definitions.append("\n    ".join(lines))
        return name

    def step(self, body: Program, name: str) -> tuple[list[str], list[str]]:
        """The statements of a loop's body, and its results."""
        return [*self.lines(body.body, body.outputs).values()], [*map(self.operand, body.outputs)]

    def check(self, var: Var) -> str:
        x, value = self.operand(var.args[0]), var.static["value"]
        failed = f"repr({x}) != '{value!r}'" if type(value) in (int, float, complex) else f"not {x}" if value else x
        return f"if {ast.unparse(ast.parse(failed))}: raise ValueError('an input fails a check')"

    def lines(self, body: Sequence[Var], keep: Sequence[Var]) -> dict[Var, str]:
        """A statement for each variable, but for short nameless ones used once, which are inlined."""
        uses = Counter([*(arg for var in body for arg in var.args), *keep, *keep])
        lines = {}
        for var in body:
            if var.op is EXPECT:
                lines[var] = self.check(var)
                continue
            expression = ast.unparse(ast.parse(self.expression(var)))  # drops the needless brackets
            if uses[var] == 1 and var.name is None and len(expression) <= _LONGEST_INLINED:
                self.text[var] = f"({expression})"
            else:
                lines[var] = f"{self.name(var)} = {expression}"
        return lines

    def function(self, program: Program, lines: Sequence[str], results: str) -> tuple[Callable[..., Any], str]:
        head = f"def program({', '.join(self.text[var] for var in program.inputs)}):"
        source = "\n\n\n".join([*self.definitions, "\n    ".join([head, *lines, f"return {results}"])]) + "\n"
        return define_function(source, "program", self.namespace), source


def _checked(var: Var) -> Callable[..., Any]:
    """A user's primitive, held to the shape and dtype that the rest of the program was compiled for."""

    def call(*operands: Any) -> Any:
        result = var.op.forward(*operands, **var.static)  # type: ignore[union-attr]
        if var.dtype is not None and (result.shape, result.dtype) != (var.shape, var.dtype):
            raise ValueError("a primitive's result changed its shape or dtype")
        return result

    return call


class _Quick(Writer):
    """Prefers the spellings that NumPy runs with the least overhead, as the eager ops do."""

    def __init__(self) -> None:
        super().__init__()
        self.total = self.bind(total, "total")
        self.numbers: dict[tuple[Var, Any], Var] = {}

    def expression(self, var: Var) -> str:
        if var.op is MATMUL and all(x.ndim == 2 for x in var.args):
            return "{}.dot({})".format(*map(self.operand, var.args))
        if var.op is SUM:
            return f"{self.total}({self.operand(var.args[0])}, {var.static['axis']}, {var.static['keepdims']})"
        if var.op in _ARITHMETIC and var.shape and var.dtype.kind == "f":
            var = replace(var, args=tuple(self.typed(x, var.dtype) for x in var.args))
        return super().expression(var)

    def typed(self, x: Var, dtype: Any) -> Var:
        if not x.weak or x.value is None:
            return x
        return self.numbers.setdefault((x, dtype), Var((), dtype, value=np.array(x.value, dtype), name=f"c{x.value:g}"))


def build(program: Program) -> tuple[Callable[..., Any], str]:
    """The program as a Python function of its inputs, and that function's source."""
    writer = _Quick()
    for var in program.inputs:
        writer.name(var)
    lines = writer.lines(program.body, program.outputs)
    # Results are in C order on every back end.
    outputs = [
        f"np.ascontiguousarray({writer.operand(x)})" if x.ndim > 1 else writer.operand(x) for x in program.outputs
    ]
    statements = _with_deletions(program, lines, writer)
    return writer.function(program, statements, f"[{', '.join(outputs)}]")


def _with_deletions(program: Program, lines: dict[Var, str], writer: Writer) -> list[str]:
    """The statements, with each large array deleted after the last one that uses it."""
    backwards, seen = [], set(program.outputs)
    for var, line in reversed(lines.items()):
        reads, last_used = list(var.args), []
        while reads:
            if (arg := reads.pop()) not in seen:
                seen.add(arg)
                if arg not in lines:  # it has been inlined into this statement
                    reads += arg.args
                elif arg.size >= _FREED_FROM_SIZE:
                    last_used.append(writer.text[arg])
        if last_used:
            backwards.append(f"del {', '.join(last_used)}")
        backwards.append(line)
    return backwards[::-1]
