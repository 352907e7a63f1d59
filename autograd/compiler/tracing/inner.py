"""A trace of a loop's body. It may lie inside another trace, or inside none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays.hooks import H, Hook, tracing
from ...arrays.operand import Operand
from ...arrays.tensor import Tensor
from ...engine.graph import Static
from ...engine.primitive import Primitive, node_of
from .program import Var
from .trace import Trace
from .traced import Symbol, Traced


class InnerTrace(Trace):
    """Notes only what depends on its own inputs. The rest is computed once, outside, and becomes a further input."""

    def __init__(self, goal: str, scan: Any = None) -> None:
        super().__init__(scan)
        self.goal = goal
        self.captured: dict[Var, Traced] = {}  # each further input, with the outer stand-in that it stands for
        self._inputs_for: dict[Var, Var] = {}
        self._from_outside: dict[int, tuple[Tensor, object]] = {}  # each with its values when it was first met

    def owns(self, value: object) -> bool:
        return type(value) is Traced and value.symbol().owner is self

    def take(self, value: Any) -> Traced:
        if type(value) is not Traced or self.owns(value):
            return super().take(value)
        if value.settled().variable not in self._inputs_for:
            variable = self._inputs_for[value.variable] = self.input(value.example).variable
            self.captured[variable] = value.copy("K")
        return Traced(Symbol(self, self._inputs_for[value.variable], value.example))

    def forward(self, op: Primitive, values: Sequence[Any], static: Static) -> Any:
        if not any(map(self.owns, values)):
            return Hook.forward(self, op, values, static)
        if op.facts.source is not None and any(map(_is_number, values)):  # a compiled loop holds no Python objects
            dtype = np.result_type(*[x.example if type(x) is Traced else x for x in values])
            values = [x.astype(dtype) if _is_number(x) else x for x in values]
        return super().forward(op, values, static)

    def stand_in(self, tensor: H) -> H:
        local = super().stand_in(tensor)
        if self.is_outside(tensor) and isinstance(local, Tensor) and id(local) not in self._from_outside:
            self._from_outside[id(local)] = local, None
            self._from_outside[id(local)] = local, node_of(local).out
        return local

    def check_loans(self) -> None:
        """An edit through `.data` shows only when the Tensor is next read."""
        for tensor, values in list(self._from_outside.values()):
            if node_of(tensor).out is not values:
                self.writing(tensor)

    def writing(self, target: Operand) -> None:
        if isinstance(target, Tensor):
            is_outside = id(target) in self._from_outside or self.is_outside(target)
        else:
            is_outside = type(target) is Traced and target.home not in (self, tracing())
        if is_outside:
            self.refuse(
                "the function changes something from outside itself, which it would do once and not for each row",
                "Return the new values instead, and they will be stacked. "
                "For dropout or BatchNorm, call eval() or pass in the whole batch",
            )
        super().writing(target)


def _is_number(x: object) -> bool:
    return type(x) is Traced and x.variable.weak and x.variable.value is None
