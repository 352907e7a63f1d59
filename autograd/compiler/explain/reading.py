"""A trace that is kept fit for reading: it learns the user's names for things, and leaves `sigmoid` in one piece."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from types import FrameType

import numpy as np

from ...arrays.caller import OUR_PACKAGES, argument_names, package_of
from ...arrays.dispatch import FUNCTIONS
from ...arrays.hooks import using
from ...arrays.registry import define
from ...arrays.tensor import Tensor
from ...engine.broadcasting import Value
from ...engine.graph import Node, Static
from ...engine.primitive import Primitive
from ..jit.bodies import scan
from ..tracing.doubles import OuterTrace
from ..tracing.program import Var, prune
from ..tracing.source import Writer, literal
from ..tracing.trace import Trace
from ..tracing.traced import Traced

_ARITHMETIC = {FUNCTIONS[f] for f in (np.add, np.subtract, np.multiply, np.divide, np.negative, np.power, np.matmul)}


def symbol(name: str | None) -> str | None:
    return getattr(name, "symbol", None) or name


class ReadingTrace(OuterTrace):
    def __init__(self, writer: Writer) -> None:
        super().__init__(scan, inline_custom=True)
        self.writer = writer
        self.caller: FrameType | None = None  # of the user's function, while that runs
        self.names: dict[Var, tuple[int, str]] = {}  # each with the depth of the function that gave it
        self.arrays: dict[int, tuple[str, Value]] = {}  # the plain ones that have names
        self.helpers: dict[str, str] = {}  # the name of each, by its text
        self._calls: dict[str, Primitive] = {}  # the op that calls each

    def forward(self, op: Primitive, values: Sequence[Value], static: Static) -> Value:
        self._learn_names()
        is_fused = op.facts.source is None and op.prepare is None and not (op.facts.custom or op.variadic)
        if is_fused and Traced in map(type, values) and (name := self._helper(op, values, static)):
            call = define(op.name, partial(op.forward, **static), source=partial(_call, name), kind=op.facts.kind)
            op, static = self._calls.setdefault(name, call), {}
        result: Value = super().forward(op, values, static)
        return result

    def var(self, value: object) -> Var:
        return self.take(value).variable

    def var_of(self, value: object) -> Var:
        """A blank one, for an array that nothing has needed between two writes."""
        return value.variable if type(value) is Traced and value.node.later else self.var(value)

    def name_results(self, nodes: list[Node]) -> None:
        """A result takes its Tensor's name, else the user's variable's, else its op's."""
        for var, (_, name) in self.names.items():
            if var.op is not None or var.name == "parameter":
                var.name = name
        results = [(node, var) for node in nodes if node.parents and (var := self.var_of(node.out)).op is not None]
        for node, var in results:
            var.name = symbol(node.name) or var.name or ("value" if node is nodes[-1] else None)
        for node, var in results:
            assert node.op is not None
            if var.name is None and not (var.is_view or var.op in _ARITHMETIC or var.op in self._calls.values()):
                var.name = node.op.name
            if node.op.prepare is not None:  # what an op prepares takes the name in the op's own code
                for name, x in zip(argument_names(node.op.forward, len(node.values)), node.values, strict=True):
                    if (part := self.var(x)).op is not None and part.name is None and not name[1:].isdigit():
                        part.name = name

    def owners(self, nodes: list[Node]) -> set[Node]:
        """The Nodes whose gradient is all of their variable's. One that is computed twice has it in two parts."""
        firsts = defaultdict(list)
        for node in nodes:
            var = self.var_of(node.out)
            if not any(
                self.var_of(node.values[k]) is var for k in node.parents if not isinstance(node.values[k], tuple)
            ):
                firsts[var].append(node)
        return {found[0] for found in firsts.values() if len(found) == 1}

    def _learn_names(self) -> None:
        """An outer function's name for a value beats an inner one's, and otherwise the first name stays."""
        frames, frame = [], sys._getframe().f_back
        while self.caller is not None and frame is not None and frame is not self.caller:
            if package_of(frame.f_globals.get("__name__")) not in {*OUR_PACKAGES, "numpy", "scipy"}:
                frames.append(frame)
            frame = frame.f_back
        for depth, frame in enumerate(reversed(frames)):
            used = {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
            for name, x in [*frame.f_locals.items(), *used.items()]:
                value = x.node.out if issubclass(type(x), Tensor) else x
                if type(value) is Traced and name.strip("_") and depth < self.names.get(value.variable, [np.inf])[0]:
                    self.names[value.variable] = depth, name
                elif type(x) is np.ndarray and x.ndim and x.dtype.kind in "fciub":
                    self.arrays.setdefault(id(x), (name, x))

    def _helper(self, op: Primitive, values: Sequence[Value], static: Static) -> str | None:
        """The name of a function for a fused op, unless its insides are one call or plain arithmetic."""
        inner, examples = Trace(), [self.take(x).example for x in values]
        with using(unhooked=True):
            operands = [*map(inner.input, examples)]
            result = inner.run(lambda: inner.take(op.forward(*operands, **static))).variable
        steps = prune(inner.body, inner.inputs, [result]).body
        if len(steps) < 2 or all(var.op in _ARITHMETIC or var.is_view for var in steps) or steps[-1] is not result:
            return None
        writer = _Literal()
        for var, name in zip(inner.inputs, argument_names(op.forward, len(values)), strict=True):
            var.name = name
        signature = ", ".join(map(writer.name, inner.inputs))
        *lines, last = writer.lines(steps, [result]).values()
        text = "\n    ".join([f"({signature}):", *lines, f"return {last.partition(' = ')[2]}"])
        if text not in self.helpers:
            self.helpers[text] = self.writer.fresh(op.name)
        return self.helpers[text]


def _call(name: str, *operands: str) -> str:
    return f"{name}({', '.join(operands)})"


class _Literal(Writer):
    def constant(self, var: Var) -> str:
        return literal(var.value)
