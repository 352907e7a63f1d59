"""A trace of a loop's body. It may lie inside another trace, or inside none."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from ...arrays.hooks import H, Hook, TraceError, tracing
from ...arrays.operand import Operand
from ...arrays.tensor import Tensor
from ...engine.graph import Static
from ...engine.primitive import Handle, Primitive, node_of
from .doubles import Input
from .program import EXPECT, SCAN, Var
from .trace import R, Trace
from .traced import Symbol, Traced


class InnerTrace(Trace):
    """Notes only what depends on its own inputs. The rest is computed once, outside, and becomes a further input."""

    def __init__(self, goal: str, scan: Any = None) -> None:
        super().__init__(scan)
        self.goal = goal
        # Behind a test the examples are good only for their shapes, as the program may never meet such values.
        self.is_dry: bool = isinstance(self, BranchTrace) or getattr(tracing(), "is_dry", False)
        self.captured: dict[Var, Traced] = {}  # each further input, with the outer stand-in that it stands for
        self._inputs_for: dict[Var, Var] = {}
        self._from_outside: dict[int, tuple[Tensor, object, bool]] = {}  # each with its first values and needs_grad

    def owns(self, value: object) -> bool:
        return type(value) is Traced and value.symbol().owner is self

    def take(self, value: Any) -> Traced:
        if type(value) is not Traced or self.owns(value):
            return super().take(value)
        if value.settled().variable not in self._inputs_for:
            variable = self._inputs_for[value.variable] = self.input(value.example).variable
            self.captured[variable] = value.copy("K")
        return Traced(Symbol(self, self._inputs_for[value.variable], value.example))

    def keeps(self, op: Primitive, values: Sequence[Any]) -> bool:
        return any(map(self.owns, values))

    def forward(self, op: Primitive, values: Sequence[Any], static: Static) -> Any:
        if not self.keeps(op, values):
            return Hook.forward(self, op, values, static)
        if op is SCAN and self.is_dry:  # it might never end
            return self._note(op, values, static, lambda *_, results, **__: tuple(map(_harmless, results)))
        if op.facts.source is not None and any(map(_is_number, values)):  # a compiled loop holds no Python objects
            dtype = np.result_type(*[x.example if type(x) is Traced else x for x in values])
            values = [x.astype(dtype) if _is_number(x) else x for x in values]
        return super().forward(op, values, static)

    def _note(self, op: Primitive, values: Sequence[Any], static: Static, compute: Callable[..., Any]) -> Any:
        def dry(*examples: Any, **static: Any) -> Any:
            with np.errstate(all="ignore"), suppress(Exception):
                return compute(*examples, **static)
            taken = map(self.take, values)
            return compute(*[_harmless(x.variable) if x.variable.varies() else x.example for x in taken], **static)

        return super()._note(op, values, static, dry if self.is_dry else compute)

    def expect(self, condition: Any) -> bool:
        if self.is_dry and type(condition) is Traced:
            self._add(EXPECT, [self.take(condition).variable], {"value": True}, None)
            return True
        return super().expect(condition)

    def stand_in(self, tensor: H) -> H:
        local = super().stand_in(tensor)
        if self.is_outside(tensor) and isinstance(local, Tensor) and id(local) not in self._from_outside:
            self._from_outside[id(local)] = local, None, False
            self._from_outside[id(local)] = local, node_of(local).out, local.node.needs_grad
        return local

    def lending(self, tensor: Handle, attribute: str, array: Any) -> None:
        if type(array) is Traced and attribute == "grad" and id(tensor) in self._from_outside:
            array.home = None  # so it cannot be written to
        super().lending(tensor, attribute, array)

    def check_loans(self) -> None:
        """An edit through `.data` shows only when the Tensor is next read."""
        for tensor, values, needs_grad in list(self._from_outside.values()):
            if node_of(tensor).out is not values or tensor.node.needs_grad != needs_grad:
                self.writing(tensor)

    def writing(self, target: Operand) -> None:
        if isinstance(target, Tensor):
            is_outside = id(target) in self._from_outside or self.is_outside(target) or type(target.node) is Input
        else:
            is_outside = type(target) is Traced and target.home not in (self, tracing())
        if is_outside:
            self.refuse(
                "the function changes something from outside itself, which a trace would do exactly once",
                "Return the new values instead; for dropout or BatchNorm, call eval()",
            )
        super().writing(target)


class BranchTrace(InnerTrace):
    """Of a function that a test may keep from running. So nothing that could fail or give NaN is done outside."""

    def keeps(self, op: Primitive, values: Sequence[Any]) -> bool:
        varying = [x for x in values if type(x) is Traced and not _is_number(x)]
        if op.facts.kind == "moves":  # a view from outside may be catching up with its base, and must stay outside
            varying = [x for x in values[1:] if type(x) is Traced and x.dtype.kind in "iu"]
        return bool(varying) or op is SCAN or op.facts.custom or super().keeps(op, values)

    def run(self, call: Callable[[], R]) -> R:
        try:
            return super().run(call)
        except TraceError:
            raise
        except Exception as error:  # which an eager call might never have met
            what = f"code behind a test, which is traced even where it would not run, raised {type(error).__name__}"
            cast(Trace, tracing()).refuse(what, "Mend that error, which is shown above")


def _harmless(var: Var) -> Any:
    """Values that few ops object to: 0 for an index, the identity for a matrix, and otherwise 1."""
    values = 0 if var.dtype.kind in "iu" else np.eye(var.shape[-2], var.shape[-1]) if var.ndim > 1 else 1
    return np.full(var.shape, values, var.dtype)[()]


def _is_number(x: object) -> bool:
    return type(x) is Traced and x.variable.weak and x.variable.value is None
