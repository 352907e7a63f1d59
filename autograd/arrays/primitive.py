"""A primitive is a forward function and its derivative rules. Calling one records a Node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from .dispatch import Value
from .facts import Facts
from .graph import NO_STATIC, Node, Static
from .handle import Handle, node_of
from .inputs import NUMBERS, as_operand, snapshot
from .mode import current

Rule = Callable[..., Any]


@dataclass(slots=True, eq=False, repr=False)
class Primitive(Facts):
    """One operation. Positional arguments are arrays, and keyword arguments are static.

    A rule is `(g, out, *operands, **static)` in plain NumPy calls. Run on arrays it gives a gradient, and
    run on Tensors it records a graph, which gives higher orders. So it is pure, and branches on no values.
    """

    name: str
    forward: Callable[..., Any]
    rules: Sequence[Rule] = ()  # one for each operand, or none at all if the op has no derivative
    variadic: bool = False  # one rule gives the shares of all operands
    prepare: Callable[..., tuple[Value, ...]] | None = None  # work that they share; its results follow the operands

    def __call__(self, *operands: object, **static: object) -> Value:
        return self.apply(operands, static)

    def apply(self, operands: Sequence[Any], static: Static = NO_STATIC, prepared: Sequence[Value] = ()) -> Any:
        """Compute, and remember how if a gradient will be needed. With no Tensor in, no Tensor comes out."""
        mode, tensor = current(), None
        values: list[Any] = []
        edges: list[tuple[int, Node]] = []
        constants: list[tuple[int, Node]] = []
        for x in operands:
            if isinstance(x, Handle):
                tensor = x
                break
        for x in operands:
            if tensor is not None and type(x) not in NUMBERS:
                if not isinstance(x, Handle):
                    x = snapshot(x) if mode.recording else as_operand(x)
                if isinstance(x, Handle):  # as a list of Tensors has just become
                    parent = x.node if x.pending is None and mode.hook is None else node_of(x)
                    (edges if parent.needs_grad else constants).append((len(values), parent))
                    x = parent.out
            values.append(x)
        if self.prepare is not None:
            values += prepared or self.prepare(*values, **static)
        out = self.forward(*values, **static) if mode.hook is None else mode.hook.forward(self, values, static)
        if tensor is None:
            return out

        if not (edges and self.rules and mode.recording):
            node = Node(out)
        elif edges[0][1].op is LOST and all(parent.op is LOST for _, parent in edges):
            node = Node(out, LOST)
        else:
            node = Node(out, self, values, static, edges, constants)
        if mode.hook is not None:
            mode.hook.recorded(node)
        return tensor._on(node)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def _lost(*_: object) -> NoReturn:
    raise RuntimeError(
        "the backward pass reached a result of jit, or a pickled one, whose graph was left behind, so part of the "
        "gradient would be lost. Compile the whole step, backward() included; or detach() it, if it is a constant"
    )


LOST = Primitive("lost graph", _lost, [_lost], variadic=True)  # the op of a Node that was parted from its graph
