"""What a compiled function returns, as an expression. Arguments, repeats and views come back as such."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays.caller import show_position, user_position
from ...arrays.hooks import TraceError, no_grad
from ...arrays.operand import Operand
from ...arrays.parts import grad_of
from ...arrays.tensor import Tensor, lent
from ...arrays.views import RESHAPE, View, base_of, derive, view_of
from ...engine.broadcasting import Value
from ...engine.graph import Node
from ...engine.primitive import node_of
from ...transforms.tree import leaves, rebuild, tree_map
from ..tracing.traced import Traced
from .boundary import Boundary, made_tensor, overlaps
from .guards.slots import is_value


class Results:
    def __init__(self, boundary: Boundary, result: Any) -> None:
        self.boundary, self.trace, self.bind = boundary, boundary.trace, boundary.bind
        bases = Counter(id(base_of(self._local(x)) if isinstance(x, Operand) else x) for x in leaves(result))
        self._shared = {key for key, count in bases.items() if count > 1}
        self._names = {id(traced): name for traced, _, name in boundary.arrays}  # of what the entry function has
        for key, double in self.trace.doubles.items():
            self._names[id(double.tensor)] = name = boundary.passed.get(key) or self.bind(double.original)
            for attribute in ("data", "grad"):
                if (array := lent(double.tensor, attribute)) is not None:
                    self._names[id(array)] = f"{name}.{attribute}"
        self.expression = self._any(result)

    def _local(self, x: Any) -> Any:
        return self.trace.stand_in(x) if isinstance(x, Tensor) else x

    def _any(self, x: Any) -> str:
        if type(x) in (tuple, list):
            items = "".join(f"{self._any(item)}, " for item in x)
            return f"({items})" if type(x) is tuple else f"[{items}]"
        if isinstance(x, (tuple, list, dict)):
            return f"{self.bind(rebuild)}({self.bind(tree_map(id, x))}, {self._any(leaves(x))})"
        if isinstance(x, Operand):
            return self.bind(x) if id(x) in self.trace.views else self._operand(self._local(x))
        if type(x) is np.ndarray:
            captured = self.boundary.state.reached(np.ndarray)
            if any(x is array for array in captured):
                return self.bind(x)
            return self._once(x, lambda: f"{self.bind(x)}[...]" if overlaps(x, *captured) else self._array(x))
        if not is_value(x):
            raise TraceError(
                f"cannot compile: the function returned a {type(x).__name__}. Return Tensors, arrays and "
                f"numbers, or lists, tuples and dicts of them.{show_position(*user_position())}"
            )
        return self.bind(x)

    def _once(self, x: object, make: Callable[[], str]) -> str:
        """What several results share is made by the first of them, and has a name from then on."""
        if id(x) in self._names or id(x) not in self._shared:
            return self._names.get(id(x)) or make()
        self._names[id(x)] = name = f"shared{len(self._names)}"
        return f"({name} := {make()})"

    def _operand(self, x: Tensor | Traced) -> str:
        view = None if id(x) in self._names else view_of(x)
        if view and (id(view.base) in self._names or id(view.base) in self._shared):
            expression = self._view(view)
        elif isinstance(x, Tensor):
            node = node_of(x)
            return self._once(x, lambda: self._tensor(node))
        else:
            return self._once(x, lambda: self._array(x))
        if isinstance(x, Tensor) and (view.node.grad is not None or view.node.name is not None):
            return f"{self.bind(_marked)}({expression}, {self._marks(view.node)})"
        return expression

    def _view(self, view: View) -> str:
        expression, again = self._any(view.base), self.bind(no_grad()(derive) if view.detached else derive)
        for step in view.chain():
            op, operands, static = step.op, step.operands, step.static
            self.trace.depends_on_layout |= op is RESHAPE
            arguments = ", ".join([self.bind(op), expression, *map(self.boundary.output, operands)])
            expression = f"{again}({arguments}, read_only={view.read_only}, **{self.bind(static)})"
        return expression

    def _array(self, x: Any) -> str:
        """A view, so that a change to its shape or flags cannot stay with a buffer that is used again."""
        return f"{self.boundary.output(x)}[()]" if x.ndim else self.boundary.output(x)

    def _tensor(self, node: Node) -> str:
        return f"{self.bind(made_tensor)}({self.boundary.output(node.out)}, {node.needs_grad}, {self._marks(node)})"

    def _marks(self, node: Node) -> str:
        """Its gradient and its name."""
        g = None if node.grad is None else self.trace.take(grad_of(node))
        is_fixed = g is None or (g.variable.value is not None and not g.ndim)  # as a loss's own is, which is 1
        grad = self.bind(g if g is None else g.example) if is_fixed else self.boundary.output(g)
        return f"{grad}, {self.bind(node.name)}"


def _marked(view: Tensor, grad: Value | None, name: str | None) -> Tensor:
    view.grad, view.name = grad, name
    return view
