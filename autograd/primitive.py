"""A primitive is a forward function and its derivative rules; calling one records a node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .arrays import NUMBERS, as_operand, check_dtype, snapshot
from .mode import current
from .operand import Operand, Value
from .tensor import Tensor, wrap
from .tree import leaves, tree_map

Rule = Callable[..., Any]

_NO_STATIC: dict[str, Any] = {}
_NO_NAMES: tuple[tuple[int, str], ...] = ()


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
        values, edges, cut, names = [], [], [], _NO_NAMES
        for operand in operands:
            if isinstance(operand, Tensor):
                if operand._needs_grad:
                    edges.append((len(values), operand))
                elif operand._node is not None and recording:
                    cut.append((len(values), operand))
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
                return wrap(out, (op, values, _NO_STATIC, out, ((position, self),), _NO_NAMES))
            if isinstance(other, Tensor) and other._needs_grad and other._lent is None and not reflected:
                out = forward(x, y := other._value)
                return wrap(out, (op, (x, y), _NO_STATIC, out, ((0, self), (1, other)), _NO_NAMES))
        return op.apply((other, self) if reflected else (self, other))

    return method


def primitive(forward: Callable[..., Any], *rules: Rule | None, name: str | None = None) -> Callable[..., Any]:
    """Make a differentiable operation from a function of arrays and one rule per positional argument.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")

    A rule gets the incoming gradient, the result and the arguments, and returns its argument's
    gradient; the engine undoes broadcasting. None stands for an argument that has no gradient.
    Keyword arguments are static and reach both. A rule written in supported NumPy calls and other
    primitives also serves higher orders and `jit`.
    """
    title = name or str(getattr(forward, "__name__", "primitive")).strip("<>")

    def guarded_forward(*values: Any, **static: Any) -> Value:
        out = forward(*map(_disposable, values), **tree_map(_disposable, static))
        if isinstance(out, tuple | Tensor) or out is None:
            raise TypeError(
                f"primitive {title} must return one array, computed from its arguments alone, "
                f"and returned {type(out).__name__}"
            )
        out = snapshot(out)
        check_dtype(out.dtype)
        return out

    def guarded_rule(position: int) -> Rule:
        def run(g: Value, out: Value, *values: Any, **static: Any) -> Value:
            rule = rules[position] if position < len(rules) else None
            if rule is None:
                raise TypeError(
                    f"primitive {title} has no rule for argument {position}, which needs a gradient. "
                    "Give it one, or pass t.detach()"
                )
            result = rule(*map(_disposable, (g, out, *values)), **tree_map(_disposable, static))
            if result is None or (isinstance(result, Tensor) and not isinstance(g, Tensor)):
                raise TypeError(
                    f"rule {position} of primitive {title} must return an array, computed from its "
                    f"arguments alone, and returned {type(result).__name__}"
                )
            result, shape = snapshot(result), values[position].shape
            if result.shape != shape and not (result.shape == out.shape and _stretches(shape, out.shape)):
                raise ValueError(
                    f"rule {position} of primitive {title} returned shape {result.shape} "
                    f"for an argument of shape {shape}"
                )
            return result

        return run

    ops: dict[int, Primitive] = {}  # by the number of arguments, so that each has a rule or an error

    def apply(*operands: Any, **static: Any) -> Any:
        if any(isinstance(value, Operand) for value in leaves(static)):
            raise TypeError(f"keyword arguments of primitive {title} are static; pass Tensors by position")
        if (arity := len(operands)) not in ops:
            ops[arity] = Primitive(title, guarded_forward, [*map(guarded_rule, range(arity))], custom=True)
        result = ops[arity].apply(
            [x if type(x) in NUMBERS else as_operand(x) for x in operands], tree_map(_disposable, static)
        )
        return result.detach() if isinstance(result, Tensor) and result.dtype.kind != "f" else result

    apply.__name__ = apply.__qualname__ = title
    apply.__doc__ = forward.__doc__
    apply.rules = rules  # type: ignore[attr-defined]  # jit guards the state that they read
    return apply


def _disposable(value: Value) -> Value:
    """User code gets copies, so it may keep or edit them."""
    return value.copy() if type(value) is np.ndarray else value


def _stretches(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))
