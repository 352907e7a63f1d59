"""A trace that is kept fit for reading: it learns the user's names for things, and leaves `sigmoid` in one piece."""

import sys
from collections.abc import Sequence
from functools import partial
from types import FrameType

import numpy as np

from ..core.caller import OUR_PACKAGES, argument_names, package_of
from ..core.dispatch import FUNCTIONS, Value
from ..core.graph import Static
from ..core.mode import using
from ..core.primitive import Primitive
from ..core.tensor import Tensor
from .doubles import OuterTrace
from .program import Var, prune
from .source import Writer, literal
from .trace import Trace
from .traced import Traced

ARITHMETIC = {FUNCTIONS[f] for f in (np.add, np.subtract, np.multiply, np.divide, np.negative, np.power, np.matmul)}


class ReadingTrace(OuterTrace):
    def __init__(self, writer: Writer) -> None:
        super().__init__(inline_custom=True)
        self.writer = writer
        self.caller: FrameType | None = None  # of the user's function, while that runs
        self.names: dict[Var, tuple[int, str]] = {}  # each with the depth of the function that gave it
        self.arrays: dict[int, tuple[str, Value]] = {}  # the plain ones that have names
        self.helpers: dict[str, str] = {}  # the name of each, by its text
        self._calls: dict[str, Primitive] = {}  # the op that calls each

    def forward(self, op: Primitive, values: Sequence[Value], static: Static) -> Value:
        self._learn_names()
        is_fused = op.source is None and op.prepare is None and not (op.custom or op.variadic)
        if is_fused and Traced in map(type, values) and (name := self._helper(op, values, static)):
            call = Primitive(op.name, partial(op.forward, **static), source=partial(_call, name), kind=op.kind)
            op, static = self._calls.setdefault(name, call), {}
        result: Value = super().forward(op, values, static)
        return result

    def is_call(self, var: Var) -> bool:
        return var.op in self._calls.values()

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
        if len(steps) < 2 or all(var.op in ARITHMETIC or var.is_view for var in steps) or steps[-1] is not result:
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
