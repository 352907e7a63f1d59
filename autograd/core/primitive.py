"""A primitive is a forward function and its derivative rules; calling one records a node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .arrays import NUMBERS, as_operand, snapshot
from .dispatch import Value
from .mode import current
from .tensor import Tensor, wrap

Rule = Callable[..., Any]

_NO_STATIC: dict[str, Any] = {}
_NONE: tuple[tuple[int, Any], ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Primitive:
    """One operation. Positional arguments are arrays; keyword arguments are static.

    A rule is `(g, out, *operands, **static)` in plain NumPy calls. Run on arrays it gives a gradient;
    run on Tensors it records a graph, for higher orders; run in a trace it becomes compiled code.
    So a rule is pure, and branches only on shapes, dtypes and static arguments.
    """

    name: str
    forward: Callable[..., Any]
    rules: Sequence[Rule] = ()  # one for each operand; none at all if the op has no derivative
    # The forward function as a format string of NumPy code. Without one, a trace steps into `forward`.
    source: str | Callable[..., str] | None = None
    # How `np.where`'s mask passes through: as it is, by the op's own rule, or (None) not at all.
    kind: Literal["elementwise", "moves"] | None = None
    # Work that `forward` and the rules share. Its results follow the operands in their arguments.
    prepare: Callable[..., tuple[Value, ...]] | None = None
    variadic: bool = False  # one rule gives the gradients of all operands
    custom: bool = False  # made by `primitive`

    def __call__(self, *operands: Any, **static: Any) -> Any:
        return self.apply(operands, static)

    def apply(self, operands: Sequence[Any], static: dict[str, Any] = _NO_STATIC, prepared: Any = None) -> Any:
        """Compute, and remember how if a gradient will be needed. With no Tensor in, no Tensor comes out.

        It is quicker than a call. `prepared` spares `prepare`, where its results are at hand.
        """
        mode = current()
        for operand in operands:
            if isinstance(operand, Tensor):
                break
        else:
            values = [*operands, *self.prepare(*operands, **static)] if self.prepare else [*operands]
            return self.forward(*values, **static) if mode.trace is None else mode.trace.call(self, values, static)
        if mode.trace is not None:
            operands = mode.trace.locals(operands)
        recording = mode.recording and self.rules
        values, edges = [], []
        cut = names = _NONE
        for operand in operands:
            if isinstance(operand, Tensor):
                if operand._needs_grad:
                    edges.append((len(values), operand))
                elif operand._node is not None and recording:
                    cut += ((len(values), operand),)
                elif operand.name is not None:
                    names += ((len(values), operand.name),)
                values.append(operand._value if operand._lent is None else operand._read())
            elif type(operand) in NUMBERS:
                values.append(operand)
            else:
                values.append(snapshot(operand) if recording else as_operand(operand))
        if self.prepare is not None:
            values += prepared or self.prepare(*values, **static)
        if mode.ordinary:
            out = self.forward(*values, **static) if static else self.forward(*values)
        else:
            out = (mode.trace or mode.watch).call(self, values, static)
        result = wrap(out, (self, values, static, out, edges, names) if recording and edges else None)
        if cut:  # results of jit that lost their graph: a backward pass that needs it must say so
            edges += cut
            result._node = result._node or cut[0][1]._node
        if mode.watch is not None:
            mode.watch.forward(self, operands, result)
        return result

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Primitive":
        return self


def shortcut(op: Primitive, reflected: bool) -> Callable[[Tensor, Any], Tensor]:
    """`op.apply` for an operator, unrolled for the commonest operands. On scalars it is twice as quick."""
    forward, position = op.forward, int(reflected)

    def method(self: Tensor, other: Any) -> Any:
        if self._needs_grad and self._lent is None and current().usual:
            x = self._value
            if type(other) in NUMBERS:
                values = (other, x) if reflected else (x, other)
                out = forward(other, x) if reflected else forward(x, other)
                return wrap(out, (op, values, _NO_STATIC, out, ((position, self),), _NONE))
            if isinstance(other, Tensor) and other._needs_grad and other._lent is None and not reflected:
                out = forward(x, y := other._value)
                return wrap(out, (op, (x, y), _NO_STATIC, out, ((0, self), (1, other)), _NONE))
        return op.apply((other, self) if reflected else (self, other))

    return method
