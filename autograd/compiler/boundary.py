"""How arrays and Tensors enter and leave a compiled program, as source for its entry function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.caller import show_position, user_position
from ..core.dispatch import Value
from ..core.graph import Node
from ..core.handle import node_of
from ..core.mode import TraceError
from ..core.primitive import LOST
from ..core.tensor import Tensor, tensor_on
from ..core.views import base_of, layout_of
from ..transforms.tree import leaves, rebuild, tree_map
from .doubles import OUTSIDE, UNTOUCHED, Double, Input, OuterTrace, kind_of
from .guards.slots import is_value
from .program import Var
from .traced import Traced


def _result(value: Value, is_cut: bool, grad: Value | None = None, name: str | None = None) -> Tensor:
    """A Tensor that a program made. If it needed a gradient in there, its graph has been left behind."""
    node = Node(value, LOST if is_cut else None)
    node.grad, node.name = grad, name
    return tensor_on(node)


def _ready(expression: str, name: str, made: list[str]) -> str:
    """A name for the expression, whose calls are made beforehand."""
    if expression.isidentifier():
        return expression
    made.append(f"{name} = {expression}")
    return name


class Boundary:
    def __init__(self, trace: OuterTrace, bind: Callable[[Any], str], guards: list[str]) -> None:
        self.trace, self.bind, self.guards = trace, bind, guards
        self.reads: dict[Var, str] = {}
        self.outputs: list[Var] = []
        self.passed: dict[int, str] = {}  # the local name of each Tensor among the arguments
        self._arrays: list[tuple[Traced, Var, str]] = []  # each array argument, with its first variable and local name

    def tensor_argument(self, x: Tensor, name: str, path: str) -> None:
        if id(x) in self.passed:
            self.guards.append(f"{name} is {self.passed[id(x)]}")
        self.passed.setdefault(id(x), name)
        self._guard_shape(f"{name}.node.out", x)
        if not x.ndim:  # `+=` rebinds a scalar, and writes into an array
            self.guards.append(f"type({name}.node.out) is {self.bind(type(x.node.out))}")
        self.trace.double(x).first.first_value.variable.name = path

    def array_argument(self, x: Any, name: str, path: str) -> Traced:
        if type(x) is not float:
            self._guard_shape(name, x)
        traced = self.trace.input(np.asarray(x) if isinstance(x, np.ndarray) else x)
        traced.variable.name, self.reads[traced.variable] = path, name
        self._arrays.append((traced, traced.variable, name))
        return traced

    def _guard_shape(self, name: str, x: Any) -> None:
        dtype = self.bind(x.dtype)
        self.guards.append(f"{name}.shape == {x.shape} and ({name}.dtype is {dtype} or {name}.dtype == {dtype})")

    def _output(self, value: Any) -> str:
        """Have the program compute a value; gives the expression for it."""
        traced = self.trace.take(value)
        self.outputs.append(traced.variable)
        name = f"r{len(self.outputs) - 1}"
        if traced.ndim or traced.variable.weak:
            return name
        return f"np.array({name})" if isinstance(traced, np.ndarray) else f"{name}[()]"

    def returned(self, result: Any) -> str:
        """The expression for the function's result."""
        return self.trace.run(lambda: self._returned(result))  # since what is pending is settled by more ops

    def _returned(self, x: Any) -> str:
        if type(x) in (tuple, list):
            items = "".join(f"{self._returned(item)}, " for item in x)
            return f"({items})" if type(x) is tuple else f"[{items}]"
        if isinstance(x, (tuple, list, dict)):
            return f"{self.bind(rebuild)}({self.bind(tree_map(id, x))}, {self._returned(leaves(x))})"
        if isinstance(x, Tensor):
            node = node_of(x)
            if type(node) is Input:
                return f"{self.bind(_result)}({self._output(node.out)}, {node.needs_grad})"
            # The loss itself has a gradient of 1, which is not worth an output.
            g = None if node.grad is None else self.trace.take(node.grad)
            is_fixed = g is None or (g.variable.value is not None and not g.ndim)
            grad = self.bind(g if g is None else g.example) if is_fixed else self._output(g)
            return f"{self.bind(_result)}({self._output(node.out)}, {node.needs_grad}, {grad}, {self.bind(node.name)})"
        if type(x) is Traced or type(x) is np.ndarray:
            # A view, so that a change to its shape or flags cannot stay with a buffer that is used again.
            return f"{self._output(x)}[()]" if x.ndim else self._output(x)
        if not is_value(x):
            raise TraceError(
                f"cannot compile: the function returned a {type(x).__name__}. Return Tensors, arrays and "
                f"numbers, or lists, tuples and dicts of them.{show_position(*user_position())}"
            )
        return self.bind(x)

    def tensors(self, held: list[Tensor], by_identity: bool) -> list[str]:
        """Guard and read the outside Tensors that the call used; gives the statements that write them back."""
        return self.trace.run(lambda: self._tensors(held, by_identity))

    def _tensors(self, held: list[Tensor], by_identity: bool) -> list[str]:
        for traced, first, name in self._arrays:
            if traced.settled().variable is not first:
                self.trace.refuse(
                    f"the array argument `{first.name}` was changed in place", "Write into a copy, and return it"
                )
            if self.trace.depends_on_layout and traced.ndim:
                self.guards.append(f"{name}.strides == {traced.example.strides}")
        for view, _ in self.trace.views.values():  # which stops being one if it is made a leaf
            self.guards.append(f"{self.bind(view)}.pending is {self.bind(view.pending)}")
        doubles = self.trace.doubles
        made: list[str] = []  # first, so that no call comes between the writes
        writes = []
        changed = [double for double in doubles.values() if self._has_changed(double)]
        for k, (key, double) in enumerate(doubles.items()):
            tensor, node = self.passed.get(key) or self.bind(double.original), f"n{k}"
            self._guard(double, tensor, node)
            writes += self._writes(double, tensor, node, made, double in changed)
        if self.passed:  # the trace took them to be different Tensors, and no views of what it wrote to
            ids = f"{{{', '.join(f'id({name})' for name in self.passed.values())}}}"
            reached = {id(x) for tensor in held for x in (tensor, base_of(tensor))}
            captured = self.bind(frozenset((doubles.keys() | reached) - self.passed.keys()))
            self.guards.append(f"len({ids} - {captured}) == {len(self.passed)}")
            for key, name in self.passed.items():  # where it matters which Tensor it is, it must be that one
                if key in reached or by_identity:
                    self.guards.append(f"{name} is {self.bind(doubles[key].original)}")
                self._guard_view(doubles[key], name, changed)
        return made + writes

    def _has_changed(self, double: Double) -> bool:
        node = node_of(double.tensor)
        return node is not double.first or self.trace.take(node.out).variable is not double.first.first_value.variable

    def _guard_view(self, double: Double, name: str, changed: list[Double]) -> None:
        base = base_of(double.original)
        if base is not double.original and any(other is double or other.original is base for other in changed):
            self.trace.refuse(
                "an argument is a view of a Tensor, and one of the two was written to",
                "Pass the whole Tensor and index it inside, or pass a copy",
            )
        if changed:
            targets = [self.passed.get(id(other.original)) or self.bind(other.original) for other in changed]
            bases = f"({', '.join(f'id({target})' for target in targets)},)"
            is_apart = f"id({self.bind(base_of)}({name})) not in {bases}"
            is_own = f"{self.bind(base_of)}({name}) is {name}"
            self.guards.append(f"({name}.pending is None or {is_own if double in changed else is_apart})")

    def _guard(self, double: Double, tensor: str, node: str) -> None:
        first, original = double.first, double.first.original
        var, kind = first.first_value.variable, kind_of(original)
        label = getattr(original.name, "symbol", None) or original.name or var.name
        var.name, self.reads[var] = label or ("number" if var.weak else "state"), f"{node}.out"
        if var.weak:  # the cell of a Scalar, about which nothing else can change
            self.guards.append(f"({node} := {tensor}.node)")
            return
        found = f"({node} := {tensor}.node if {tensor}.pending is None else {self.bind(node_of)}({tensor}))"
        if kind is None:
            self.guards.append(f"{found}.op is None and {'' if original.needs_grad else 'not '}{node}.needs_grad")
        else:
            self.guards.append(f"{self.bind(kind_of)}({found}) is {self.bind(kind)}")
        if self.trace.depends_on_layout:
            self.guards.append(f"{self.bind(layout_of)}({tensor}).strides == {original.out.strides}")
        if first.reads_name:
            self.guards.append(f"{node}.name == {self.bind(original.name)}")
        if first.first_grad is not UNTOUCHED:
            self.guards.append(f"{node}.grad is {'None' if first.first_grad is None else 'not None'}")
            if first.first_grad is not None:
                self.reads[first.first_grad.variable] = f"{node}.grad"

    def _writes(self, double: Double, tensor: str, node: str, made: list[str], has_changed: bool) -> list[str]:
        first, last = double.first, node_of(double.tensor)
        writes = []
        if has_changed and last is first and first.op is not OUTSIDE:
            writes.append(
                f"{node}.out = {_ready(self._output(last.out), f'{node}_out', made)}; {tensor}.pending = None"
            )
        elif has_changed:
            grad = "None" if last.grad is None else self._output(last.grad)
            made.append(
                f"{node}_new = {self.bind(_result)}({self._output(last.out)}, {last.needs_grad}, {grad}, {node}.name)"
            )
            writes.append(f"{tensor}.node = {node}_new.node; {tensor}.pending = None")
            if last.needs_grad and last.op is None:  # it was made a leaf
                writes.append(f"{tensor}.node.op = None")
        if first.needs_grad != first.original.needs_grad:
            writes.append(f"{node}.needs_grad = {first.needs_grad}")
        if "name" in first.written:
            writes.append(f"{node}.name = {self.bind(first.name)}")
        if "grad" in first.written and not self._is_first_grad(first):
            g = "None" if first.grad is None else self._output(first.grad)
            writes.append(f"{node}.grad = {_ready(g, f'{node}_grad', made)}")
        return writes

    def _is_first_grad(self, node: Input) -> bool:
        """As it is after `.grad` has been read, which lends out a copy."""
        g, before = node.grad, node.first_grad
        return g is before or (type(g) is Traced and type(before) is Traced and g.settled().variable is before.variable)
