"""Recording: a primitive computes its result, and notes in a Node how it did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .broadcasting import Value
from .graph import Node, Static
from .modes import current

Rule: TypeAlias = Callable[..., Any]  # from (g, out, *operands, **static) to one operand's share of g


@dataclass(eq=False, repr=False, slots=True)
class Primitive:
    """One operation: a function of arrays, and a rule for each operand. With no rules it has no derivative."""

    name: str
    forward: Callable[..., Any]
    rules: Sequence[Rule] = ()
    variadic: bool = False  # whether one rule gives the shares of all operands, as a list
    prepare: Callable[..., tuple[Value, ...]] | None = None  # work that they share, passed on after the operands
    facts: Any = None  # for other code to describe the op; the engine does not read them

    def __call__(self, *operands: object, **static: object) -> Any:
        return self.apply(operands, static)

    def apply(self, operands: Sequence[Any], static: Static = {}, prepared: Sequence[Value] = ()) -> Any:
        """Compute, and record how if a gradient will be needed. With no Tensor in, no Tensor comes out."""
        mode, values, parents, tensor, has_arrays = current(), [], {}, None, False  # type: ignore[var-annotated]
        for x in operands:
            if isinstance(x, Handle):
                tensor, node = x, (node_of(x) if mode.hook or x.source else x.node)
                if node.needs_grad:
                    parents[len(values)] = node
                x = node.out
            elif type(x) is not float and type(x) is not int:
                has_arrays = True
            values.append(x)
        if has_arrays and tensor is not None and not tensor._copy_constants(operands, values, parents):
            return NotImplemented  # Python will ask the other operand instead
        if self.prepare:
            values += prepared or self.prepare(*values, **static)
        out = mode.hook.forward(self, values, static) if mode.hook else self.forward(*values, **static)
        if tensor is None:
            return out
        node = Node(out, self, values, static, parents) if parents and mode.recording and self.rules else Node(out)
        return tensor._result(node, self, operands)


class Handle:
    """What a primitive knows of a Tensor: that it points at a Node."""

    __slots__ = ("node", "source")
    node: Node
    source: Any  # a seam, always None in this folder: its `refresh(tensor)` updates `node` before that is read

    def _copy_constants(self, operands: Sequence[Any], values: list[Any], parents: dict[int, Node]) -> bool:
        """Put a copy of each outside array into `values`, so that no later edit of it can alter a gradient."""
        raise NotImplementedError

    def _result(self, node: Node, op: Primitive, operands: Sequence[Any]) -> Handle:
        """A new Tensor that points at the Node, which `op` has just made from these operands."""
        raise NotImplementedError


def node_of(tensor: Handle) -> Node:
    """The Node that holds a Tensor's present values."""
    if hook := current().hook:
        tensor = hook.stand_in(tensor)
    if tensor.source:
        tensor.source.refresh(tensor)
    return tensor.node
