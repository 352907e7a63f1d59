"""How arrays and Tensors enter and leave a compiled program, as source for its entry function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.caller import show_position, user_position
from ..core.dispatch import Value
from ..core.mode import TraceError
from ..core.primitive import Primitive
from ..core.tensor import Tensor, wrap
from ..transforms.tree import leaves, rebuild, tree_map
from .guards.slots import is_value
from .program import Var
from .trace import Double, Trace, Traced

_JIT = Primitive("jit", tuple)


def _cut_off(value: Value, grad: Value) -> Tensor:
    """A result that needed a gradient inside. It keeps the one that it got there, or else a mark of the cut."""
    tensor = wrap(value)
    tensor._grad = grad
    if grad is None:
        tensor._node = (_JIT, (), {}, value, (), ())
    return tensor


class Boundary:
    def __init__(self, trace: Trace, bind: Callable[[Any], str], guards: list[str], recording: bool) -> None:
        self.trace, self.bind, self.guards, self.recording = trace, bind, guards, recording
        self.reads: dict[Var, str] = {}
        self.outputs: list[Var] = []
        self.passed: dict[int, str] = {}  # the local name of each Tensor among the arguments

    def tensor_argument(self, x: Tensor, name: str, path: str) -> None:
        if id(x) in self.passed:
            self.guards.append(f"{name} is {self.passed[id(x)]}")
        self.passed.setdefault(id(x), name)
        self.guards.append(f"({name}._node is None) is {x._node is None}")
        self.guard_layout(f"{name}._value", x)
        self.trace.local(x).name = x.name or path

    def array_argument(self, x: Any, name: str, path: str) -> Traced:
        if type(x) is not float:
            self.guard_layout(name, x)
        traced = self.trace.input(np.asarray(x) if isinstance(x, np.ndarray) else x)
        traced.variable.name, self.reads[traced.variable] = path, name
        return traced

    def guard_layout(self, name: str, x: Any) -> None:
        dtype = self.bind(x.dtype)
        self.guards.append(f"{name}.shape == {x.shape} and ({name}.dtype is {dtype} or {name}.dtype == {dtype})")

    def output(self, value: Value) -> str:
        """Have the program compute a value; gives the expression for it."""
        var = self.trace.constant(value).variable
        self.outputs.append(var)
        return f"r{len(self.outputs) - 1}"

    def returned(self, x: Any) -> str:
        """The expression for the function's result, or for a part of it."""
        if type(x) in (tuple, list):
            items = "".join(f"{self.returned(item)}, " for item in x)
            return f"({items})" if type(x) is tuple else f"[{items}]"
        if isinstance(x, (tuple, list, dict)):
            return f"{self.bind(rebuild)}({self.bind(tree_map(id, x))}, {self.returned(leaves(x))})"
        if isinstance(x, Tensor):
            x = self.trace.local(x)
            value = f"{self.output(x._read())}{'' if x.ndim else '[()]'}"
            g = None if type(x) is Double else x._gradient()
            if g is not None and self.trace.constant(g).variable.value is None:
                return f"{self.bind(_cut_off)}({value}, {self.output(g)})"
            is_cut = (
                x._needs_grad
                and g is None
                and self.recording
                and not any(double.wrote_grad for double in self.trace.doubles.values())
            )
            return f"{self.bind(_cut_off)}({value}, None)" if is_cut else f"wrap({value})"
        if type(x) is Traced or type(x) is np.ndarray:
            if x.__class__ is float:
                return self.output(x)
            # A view, so that a change to its shape or flags cannot stay with a buffer that is used again.
            return (
                f"np.array({self.output(x)})" if x.__class__ is np.ndarray and not x.ndim else f"{self.output(x)}[()]"
            )
        if not is_value(x):
            raise TraceError(
                f"cannot compile: the function returned a {type(x).__name__}. Return Tensors, arrays and "
                f"numbers, or lists, tuples and dicts of them.{show_position(*user_position())}"
            )
        return self.bind(x)

    def tensors(self, held: list[Tensor], by_identity: bool) -> list[str]:
        """Guard and read the outside Tensors that the call used; gives the statements that write them back."""
        writes = []
        for key, double in self.trace.doubles.items():
            name, first = self.passed.get(key) or self.bind(double.original), double.first_value.variable
            first.name = getattr(double.name, "symbol", None) or double.name or ("number" if first.weak else "state")
            if first.weak:
                self.reads[first] = f"{name}._value"
            else:
                self.reads[first] = f"{name}._value if {name}._lent is None else {name}._read()"
                self.guards.append(f"{'' if double.original._needs_grad else 'not '}{name}._needs_grad")
            if double._needs_grad != double.original._needs_grad:
                writes.append(f"{name}._needs_grad = {double._needs_grad}")
            if self.trace.constant(value := double._read()).variable is not first:
                writes.append(f"{name}._value = {self.output(value)}; {name}._lent = None")
            if double.read_grad:
                self.guards.append(f"{name}._grad is {'None' if double.first_grad is None else 'not None'}")
                if double.first_grad is not None:
                    self.reads[double.first_grad.variable] = f"{name}._gradient()"
            if double.wrote_grad:
                writes.append(f"{name}._grad = {'None' if (g := double._gradient()) is None else self.output(g)}")
        if self.passed:  # the trace took them to be different Tensors
            ids = f"{{{', '.join(f'id({name})' for name in self.passed.values())}}}"
            reached = {id(tensor) for tensor in held}
            captured = self.bind(frozenset((self.trace.doubles.keys() | reached) - self.passed.keys()))
            self.guards.append(f"len({ids} - {captured}) == {len(self.passed)}")
            for key, name in self.passed.items():  # where it matters which Tensor it is, it must be that one
                if key in reached or by_identity:
                    self.guards.append(f"{name} is {self.bind(self.trace.doubles[key].original)}")
        return writes
