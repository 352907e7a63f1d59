"""The outermost trace works on doubles of the Tensors from outside, so tracing changes nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from ...arrays.history import LOST
from ...arrays.hooks import H, tracing, using
from ...arrays.parts import grad_of
from ...arrays.registry import define
from ...arrays.tensor import Tensor, tensor_on
from ...arrays.views import View, view_of
from ...engine.broadcasting import Value
from ...engine.graph import Node, now
from ...engine.primitive import Handle, Primitive, node_of
from .program import Var
from .trace import Trace
from .traced import Traced

R = TypeVar("R")
UNTOUCHED: Any = object()


def _computed_outside(*_: object) -> NoReturn:
    trace = tracing()
    assert trace is not None
    trace.refuse(
        "backward() reached a Tensor that was computed outside the compiled function",
        "Move that computation inside, or pass t.detach()",
    )


OUTSIDE = define("outside", _computed_outside, _computed_outside, variadic=True)


def kind_of(node: Node) -> Primitive | None:
    """What a program can tell of a Node's history: None for a leaf, LOST, or OUTSIDE for any other."""
    return node.op if node.op is None or node.op is LOST else OUTSIDE


class Input(Node):
    """A double's first Node. Its gradient and its name count as inputs of the program only once they are read."""

    def __init__(self, original: Node, trace: Trace) -> None:
        self.original, self.trace = original, trace
        self.first_value = trace.input(original.out)
        self.first_grad: Traced | None = UNTOUCHED  # a step that starts with zero_grad never reads it
        self.reads_name = False
        self.written: dict[str, Any] = {}
        super().__init__(cast(Value, self.first_value), kind_of(original))
        self.needs_grad = original.needs_grad
        self.written.clear()

    @property
    def grad(self) -> Any:
        if "grad" in self.written:
            return self.written["grad"]
        if self.first_grad is UNTOUCHED:
            self.first_grad = None if self.original.grad is None else self.trace.input(grad_of(self.original))
        return self.first_grad

    @grad.setter
    def grad(self, g: Any) -> None:
        self.written["grad"] = g

    @property
    def name(self) -> Any:
        self.reads_name |= "name" not in self.written
        return self.written.get("name", self.original.name)

    @name.setter
    def name(self, name: str | None) -> None:
        self.written["name"] = name


class Double:
    def __init__(self, original: Tensor, trace: Trace) -> None:
        with using(unhooked=True):
            self.original, self.first = original, Input(node_of(original), trace)
        self.tensor = tensor_on(self.first)
        self.loans: dict[str, tuple[Any, Var]] = {}  # its first "data" and "grad", which the caller may hold too


class OuterTrace(Trace):
    def __init__(self, scan: Any, inline_custom: bool = False) -> None:
        super().__init__(scan, inline_custom)
        self.can_start_again = not inline_custom
        self.doubles: dict[int, Double] = {}
        # Each view from outside, with the same view of its base's double, and the gradient that this starts with.
        self.views: dict[int, tuple[Tensor, Tensor, Any]] = {}
        self.start = 0

    def run(self, call: Callable[[], R]) -> R:
        self.start = self.start or now()  # not sooner, as reading an argument may give it a new Node
        return super().run(call)

    def double(self, tensor: Tensor) -> Double:
        if id(tensor) not in self.doubles:
            self.doubles[id(tensor)] = Double(tensor, self)
        return self.doubles[id(tensor)]

    def stand_in(self, tensor: H) -> H:
        local: Any = tensor
        if id(tensor) in self.doubles:
            local = self.doubles[id(tensor)].tensor
        elif self.is_outside(tensor) and type(tensor.node) is not Input:
            local = self._same_view(local, view) if (view := view_of(tensor)) else self.double(local).tensor
        result: H = local
        return result

    def lending(self, tensor: Handle, attribute: str, array: Any) -> None:
        if type(node := tensor.node) is Input and type(array) is Traced:
            first = node.first_value if attribute == "data" else node.first_grad
            if type(first) is Traced and array.variable is first.variable:
                double = next(double for double in self.doubles.values() if double.first is node)
                double.loans.setdefault(attribute, (array, array.variable))

    def swept(self, nodes: Sequence[Node]) -> None:
        """Eagerly, a leaf that only an untaken branch uses gets no gradient, and optimisers pass it over."""
        used: dict[Node, Any] = {nodes[-1]: True}
        for node in reversed(nodes):
            is_used, loop = used[node], node.static.get("scan")
            for k, parent in node.parents.items():
                here = is_used & loop.surely_uses(k, node.values) if loop else is_used
                used[parent] = True if here is True else here | used.get(parent, False)
            is_in_doubt = is_used is not True and node.op is None and node.grad is not None
            if is_in_doubt and not self.expect(is_used | np.any(node.grad != 0)):
                cure = "Add 0 * p.sum() to the loss, so that it has one either way"
                self.refuse("a parameter that only an untaken branch or step uses would get a gradient", cure)

    def _same_view(self, tensor: Tensor, view: View) -> Tensor:
        if id(tensor) not in self.views:
            local, g = view.of(self.stand_in(view.base)), grad_of(view.node)
            node_of(local).grad = first_grad = None if g is None else cast(Value, self.input(g))
            self.views[id(tensor)] = tensor, local, first_grad
        return self.views[id(tensor)][1]
