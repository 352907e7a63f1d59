"""How arrays and outside Tensors enter a compiled program and are written back, as source for its entry function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays.history import LOST
from ...arrays.parts import grad_of
from ...arrays.tensor import Tensor, lent, tensor_on
from ...arrays.views import base_of, layout_of
from ...engine.broadcasting import Value
from ...engine.graph import Node
from ...engine.primitive import node_of
from ..tracing.doubles import OUTSIDE, UNTOUCHED, Double, Input, OuterTrace, kind_of
from ..tracing.program import Var
from ..tracing.traced import Traced
from .guards.state import State


def made_tensor(value: Value, is_cut: bool, grad: Value | None = None, name: str | None = None) -> Tensor:
    """A Tensor that a program made. If it needed a gradient in there, its graph has been left behind."""
    node = Node(value, LOST if is_cut else None)
    node.grad = grad
    if name is not None:
        node.name = name
    return tensor_on(node)


def overlaps(array: Value, *others: Value) -> bool:
    return any(np.may_share_memory(array, other) for other in others)


def _ready(expression: str, name: str, made: list[str]) -> str:
    """A name for the expression, whose calls are made beforehand."""
    if expression.isidentifier():
        return expression
    made.append(f"{name} = {expression}")
    return name


class Boundary:
    def __init__(self, trace: OuterTrace, state: State, bind: Callable[[Any], str], guards: list[str]) -> None:
        self.trace, self.state, self.bind, self.guards = trace, state, bind, guards
        self.reads: dict[Var, str] = {}
        self.outputs: list[Var] = []
        self.passed: dict[int, str] = {}  # the local name of each Tensor among the arguments
        self.arrays: list[tuple[Traced, Var, str]] = []  # each array argument, with its first variable and local name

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
        self.arrays.append((traced, traced.variable, name))
        return traced

    def _guard_shape(self, name: str, x: Any) -> None:
        dtype = self.bind(x.dtype)
        self.guards.append(f"{name}.shape == {x.shape} and ({name}.dtype is {dtype} or {name}.dtype == {dtype})")

    def output(self, value: Any, is_kept: bool = True) -> str:
        """Have the program compute a value; gives the expression for it. One that is kept has memory of its own."""
        traced = self.trace.take(value)
        if not is_kept and traced.variable in self.outputs:
            return f"r{self.outputs.index(traced.variable)}"
        self.outputs.append(traced.variable)
        name = f"r{len(self.outputs) - 1}"
        if traced.ndim or traced.variable.weak:
            return name
        return f"np.array({name})" if isinstance(traced, np.ndarray) else f"{name}[()]"

    def tensors(self) -> list[str]:
        """Guard and read the outside Tensors that the call used; gives the statements that write them back."""
        for traced, first, name in self.arrays:
            if traced.settled().variable is not first:
                self.trace.refuse(
                    f"the array argument `{first.name}` was changed in place", "Write into a copy, and return it"
                )
            if self.trace.depends_on_layout and traced.ndim:
                self.guards.append(f"{name}.strides == {traced.example.strides}")
        doubles = self.trace.doubles
        made: list[str] = []  # first, so that no call comes between the writes
        writes = []
        changed = [double for double in doubles.values() if self._has_changed(double)]
        for k, (key, double) in enumerate(doubles.items()):
            tensor, node = self.passed.get(key) or self.bind(double.original), f"n{k}"
            self._guard(double, tensor, node)
            writes += self._writes(double, tensor, node, made, double in changed)
        for view, local, first_grad in self.trace.views.values():
            writes += self._captured_view(view, grad_of(local.source.node), first_grad, made)
        if self.passed:  # the trace took them to be different Tensors, and no views of what it wrote to
            ids = f"{{{', '.join(f'id({name})' for name in self.passed.values())}}}"
            reached = {id(x) for tensor in self.state.reached(Tensor) for x in (tensor, base_of(tensor))}
            captured = self.bind(frozenset((doubles.keys() | reached) - self.passed.keys()))
            self.guards.append(f"len({ids} - {captured}) == {len(self.passed)}")
            for key, name in self.passed.items():  # where it matters which Tensor it is, it must be that one
                if key in reached or self.state.mentions("id"):
                    self.guards.append(f"{name} is {self.bind(doubles[key].original)}")
                self._guard_view(doubles[key], name, changed)
        return made + writes

    def _captured_view(self, view: Tensor, g: Any, first_grad: Traced | None, made: list[str]) -> list[str]:
        name = self.bind(view)
        self.guards.append(f"{name}.source is {self.bind(view.source)}")  # it is no view once it is made a leaf
        self.guards.append(f"{name}.source.node.grad is {'None' if first_grad is None else 'not None'}")
        if first_grad is not None:
            self.reads[first_grad.variable] = f"{self.bind(grad_of)}({name}.source.node)"
        if g is first_grad:
            return []
        return [f"{name}.source.node.grad = {None if g is None else _ready(self.output(g), f'{name}_grad', made)}"]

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
            self.guards.append(f"({name}.source is None or {is_own if double in changed else is_apart})")

    def _guard(self, double: Double, tensor: str, node: str) -> None:
        first, original = double.first, double.first.original
        var, kind = first.first_value.variable, kind_of(original)
        label = getattr(original.name, "symbol", None) or original.name or var.name
        var.name, self.reads[var] = label or ("number" if var.weak else "state"), f"{node}.out"
        if var.weak:  # the cell of a Scalar, about which nothing else can change
            self.guards.append(f"({node} := {tensor}.node)")
            return
        found = f"({node} := {tensor}.node if {tensor}.source is None else {self.bind(node_of)}({tensor}))"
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
                self.reads[first.first_grad.variable] = f"{self.bind(grad_of)}({node})" if kind else f"{node}.grad"

    def _writes(self, double: Double, tensor: str, node: str, made: list[str], has_changed: bool) -> list[str]:
        first, last = double.first, node_of(double.tensor)
        writes = []
        keeps = {key for key, (array, _) in double.loans.items() if lent(double.tensor, key) is array}
        if has_changed and last is first and first.op is not OUTSIDE:
            writes.append(f"{node}.out = {_ready(self.output(last.out), f'{node}_out', made)}")
        elif has_changed:
            grad = "None" if last.grad is None else self.output(last.grad)
            parts = f"{self.output(last.out)}, {last.needs_grad}, {grad}, {node}.name"
            made.append(f"{node}_new = {self.bind(made_tensor)}({parts})")
            writes.append(f"{tensor}.node = {node}_new.node")
            if last.needs_grad and last.op is None:  # it was made a leaf
                writes.append(f"{tensor}.node.op = None")
        if has_changed and "data" not in keeps:
            writes.append(f"{tensor}.source = None")
        if first.needs_grad != first.original.needs_grad:
            writes.append(f"{node}.needs_grad = {first.needs_grad}")
        if "name" in first.written:
            writes.append(f"{node}.name = {self.bind(first.name)}")
        if "grad" in first.written and not self._is_first_grad(first):
            g = "None" if first.grad is None else self.output(first.grad)
            writes.append(f"{node}.grad = {_ready(g, f'{node}_grad', made)}")
        for attribute, (array, before) in double.loans.items():
            if array.settled().variable is not before:
                held = self._loan(double.original, tensor, attribute, f"{node}_lent_{attribute}")
                # With no array held, a dict takes the write, since a line of writes can have no `if`.
                writes.append(f"({{}} if {held} is None else {held})[...] = {self.output(array, is_kept=False)}")
                if attribute == "grad" and "grad" in keeps:
                    writes.append(f"{node}.grad = {node}.grad if {held} is None else {held}")
        return writes

    def _loan(self, original: Tensor, tensor: str, attribute: str, name: str) -> str:
        """Give a name to the `.data` or `.grad` array that the caller holds, or to None. It is about to be edited."""
        arrays = {self.bind(x): x for x in self.state.reached(np.ndarray)}
        arrays |= {argument: x.example for x, _, argument in self.arrays if x.ndim}
        if (array := lent(original, attribute)) is not None and overlaps(array, *arrays.values()):
            self.trace.refuse(
                f"the function edits a Tensor's .{attribute}, and also has that array by another name",
                "Use the Tensor itself, or a copy of the array",
            )
        found = f"({name} := {self.bind(lent)}({tensor}, {attribute!r}))"
        self.guards.append(f"({found} is None or not {self.bind(overlaps)}({', '.join([name, *arrays])}))")
        return name

    def _is_first_grad(self, node: Input) -> bool:
        """As it is after `.grad` has been read, which lends out a copy."""
        g, before = node.grad, node.first_grad
        return g is before or (type(g) is Traced and type(before) is Traced and g.settled().variable is before.variable)
