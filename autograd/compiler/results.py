"""What a compiled function returns, as an expression. Results share memory just where the plain function's do."""

from collections import Counter
from typing import Any

import numpy as np

from ..core.caller import show_position, user_position
from ..core.handle import node_of
from ..core.mode import TraceError, no_grad
from ..core.operand import Operand
from ..core.tensor import Tensor
from ..core.views import View, base_of, derive
from ..transforms.tree import leaves, rebuild, tree_map
from .boundary import Boundary, made_tensor, overlaps
from .guards.slots import is_value
from .traced import Traced


class Results:
    def __init__(self, boundary: Boundary, result: Any) -> None:
        self.boundary, self.trace, self.bind = boundary, boundary.trace, boundary.bind
        bases = Counter(id(base_of(self._local(x))) for x in leaves(result) if isinstance(x, Operand))
        self._shared = {key for key, count in bases.items() if count > 1}
        self._names = {id(traced): name for traced, _, name in boundary.arrays}  # of what the entry function has
        for key, double in self.trace.doubles.items():
            self._names[id(double.tensor)] = boundary.passed.get(key) or self.bind(double.original)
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
            return self.bind(x) if overlaps(x, *self.boundary.state.reached(np.ndarray)) else self._array(x)
        if not is_value(x):
            raise TraceError(
                f"cannot compile: the function returned a {type(x).__name__}. Return Tensors, arrays and "
                f"numbers, or lists, tuples and dicts of them.{show_position(*user_position())}"
            )
        return self.bind(x)

    def _operand(self, x: Tensor | Traced) -> str:
        if id(x) in self._names:
            return self._names[id(x)]
        base = id(base_of(x))
        if isinstance(view := x.pending, View) and (base in self._names or base in self._shared):
            return self._view(view)
        expression = self._tensor(x) if isinstance(x, Tensor) else self._array(x)
        if base not in self._shared:
            return expression
        self._names[base] = name = f"shared{len(self._names)}"
        return f"({name} := {expression})"

    def _view(self, view: View) -> str:
        expression, again = self._any(view.base), self.bind(no_grad()(derive) if view.detached else derive)
        for op, operands, static, _ in view.step.chain():
            arguments = ", ".join([self.bind(op), expression, *map(self.boundary.output, operands)])
            expression = f"{again}({arguments}, read_only={view.read_only}, **{self.bind(static)})"
        return expression

    def _array(self, x: Any) -> str:
        """A view, so that a change to its shape or flags cannot stay with a buffer that is used again."""
        return f"{self.boundary.output(x)}[()]" if x.ndim else self.boundary.output(x)

    def _tensor(self, x: Tensor) -> str:
        node, output = node_of(x), self.boundary.output
        g = None if node.grad is None else self.trace.take(node.grad)
        is_fixed = g is None or (g.variable.value is not None and not g.ndim)  # as a loss's own is, which is 1
        grad = self.bind(g if g is None else g.example) if is_fixed else output(g)
        return f"{self.bind(made_tensor)}({output(node.out)}, {node.needs_grad}, {grad}, {self.bind(node.name)})"
