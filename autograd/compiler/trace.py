"""Tracing: run a function once on stand-ins for its arrays, and note each primitive that it calls.

Being traced is a fact about a value, and needing a gradient is a fact about a Tensor. A Tensor's value
may be a `Traced`, and the engine and the rules then work as ever, so the backward pass is traced too.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from ..core.arrays import NUMBERS, snapshot
from ..core.caller import show_position, user_position
from ..core.dispatch import Operand, Value
from ..core.mode import TraceError, current, outside_trace, using
from ..core.primitive import Primitive
from ..core.tensor import Tensor, next_order
from ..ops.shape import BROADCAST, CAST
from .program import EXPECT, ITEM, Var

_VALUE_CURE = "Return the Tensor and read it outside; in place of a branch, use np.where"


def _trace() -> "Trace":
    trace: Trace = current().trace
    return trace


class Traced(Operand):
    """Stands in for an ndarray, a NumPy scalar or a Python float, and carries that example value."""

    __slots__ = ("shared", "variable")

    def __init__(self, var: Var, example: Value, shared: bool = False) -> None:
        self.variable, self._value = var, example
        self.shared = shared  # another array has this memory, so an update in place would have to show there

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # so that the user's isinstance tests take the same branch as without jit
        return type(self._value)

    shape, dtype, size = (property(attrgetter(f"variable.{name}")) for name in ("shape", "dtype", "size"))
    ndim = property(lambda self: len(self.shape))

    def copy(self, order: str = "C") -> "Traced":
        return Traced(self.variable, self._value)

    def astype(self, dtype: Any, order: str = "K", casting: Any = "unsafe", copy: bool = True) -> Any:
        np.zeros((), self.dtype).astype(dtype, casting=casting)  # NumPy's own check
        return self if not (copy or self.variable.weak) and dtype == self.dtype else CAST(self, dtype=np.dtype(dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if all(x.__class__ in NUMBERS for x in args):  # unlike an operator, a ufunc gives a NumPy scalar
            args = tuple(self.astype(self.dtype) if x is self else x for x in args)
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        cure = "Drop np.asarray and np.array; to index a captured array X, write Tensor(X)[rows], made once outside"
        return np.array(
            self._leave("NumPy asked for the values of an array that changes from call to call", cure), dtype
        )

    def _concrete(self, what: str) -> Value:
        return self._leave(f"{what} needs a value that changes from call to call", _VALUE_CURE)

    def _leave(self, what: str, cure: str) -> Value:
        if self.variable.value is not None:
            return self._value
        if self.variable.weak:  # a float argument or setting: compile for this very value
            return _trace().pin(self)
        _trace().refuse(what, cure.partition("; for the value alone")[0])

    def _in_place(self, op: Any, other: Any) -> Any:
        if type(self._value) is not np.ndarray:
            return op(self, other)
        if self.shared or isinstance(other, Tensor):
            _trace().refuse("an ndarray was changed in place", "Write `a = a + b`, not `a += b`")
        result = op(self, other).astype(self.dtype, casting="same_kind", copy=False)
        if result.shape != self.shape:
            raise ValueError(f"a result of shape {result.shape} does not fit in place into shape {self.shape}")
        self.variable, self._value = result.variable, np.asarray(result._value)
        return self

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        _trace().refuse("an item was assigned", "Build the result with np.where or np.concatenate")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._value, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        cure = "Build a new array with NumPy's functions; to clear a gradient, set it to None"
        return getattr(self._leave(f"the array attribute .{name} is not supported", cure), name)

    def __hash__(self) -> int:
        return hash(self._concrete("hash()"))

    def __str__(self) -> str:
        return str(self._concrete("a string"))

    def __repr__(self) -> str:
        return repr(self._concrete("a string")) if current().trace else f"Traced({self._value!r})"


_UNREAD: Any = object()


class Double(Tensor):
    """What a trace works on in place of an outside Tensor, which therefore stays as it was."""

    __slots__ = ("first_grad", "first_value", "last_grad", "original", "owner")

    def __init__(self, original: Tensor, trace: "Trace") -> None:
        self.original, self.owner = original, trace
        self.first_value = self._value = trace.input(original._read())
        self.first_grad = self.last_grad = _UNREAD  # a step that starts with zero_grad never reads it
        self._lent = self._node = None
        self._order, self._needs_grad, self.name = next_order(), original._needs_grad, original.name

    @property
    def _grad(self) -> Value:
        if self.last_grad is _UNREAD:
            g = self.original._gradient()
            self.first_grad = self.last_grad = None if g is None else self.owner.input(g)
        return self.last_grad

    @_grad.setter
    def _grad(self, g: Value) -> None:
        if self.original._node is not None:
            self.owner.refuse(
                "backward() reached a Tensor that was computed outside the compiled function",
                "Move that computation inside, or pass t.detach()",
            )
        self.last_grad = g

    @property
    def read_grad(self) -> bool:
        return self.first_grad is not _UNREAD

    @property
    def wrote_grad(self) -> bool:
        if self.last_grad is _UNREAD:
            return False
        last = self._gradient()
        if type(last) is Traced and type(self.first_grad) is Traced:
            return last.variable is not self.first_grad.variable
        return last is not self.first_grad


class Trace:
    """The variables of one run. A call that repeats an earlier one gives the same variable."""

    def __init__(self, inline_custom: bool = False) -> None:
        self.inline_custom = inline_custom
        self.inputs: list[Var] = []
        self.body: list[Var] = []
        self.doubles: dict[int, Double] = {}
        self._known: dict[Any, Var] = {}
        self.silences_warnings = False  # whether any op ran under np.errstate
        self._error_state: Any = np.geterr()
        self._start = next_order()
        self._failure: TraceError | None = None

    def run(self, call: Callable[[], Any]) -> Any:
        with using(current().recording, trace=self):
            try:
                result = call()
            except Exception as error:
                if self._failure and self._failure.__traceback__ and error is not self._failure:
                    raise self._failure from None  # NumPy wraps some errors in its own
                raise
        if self._failure:  # the function caught an error, so its path depended on a value
            raise self._failure
        return result

    def refuse(self, what: str, cure: str) -> NoReturn:
        self.fail(TraceError(f"cannot compile: {what}. {cure}.{show_position(*user_position())}"))

    def fail(self, error: TraceError) -> NoReturn:
        self._failure = error
        raise error

    def _note_error(self) -> None:
        self._failure = TraceError(
            "cannot compile: the function caught an error that depends on values. "
            f"Catch it outside the compiled function.{show_position(*user_position())}"
        )

    def local(self, tensor: Tensor) -> Tensor:
        if tensor._order < self._start:  # made during the trace
            return tensor
        if id(tensor) not in self.doubles:
            self.doubles[id(tensor)] = Double(tensor, self)
        return self.doubles[id(tensor)]

    def locals(self, operands: Sequence[Any]) -> list[Any]:
        return [self.local(x) if isinstance(x, Tensor) else x for x in operands]

    def input(self, example: Value) -> Traced:
        self.inputs.append(_like(example))
        return Traced(self.inputs[-1], example, shared=True)

    def constant(self, value: Value) -> Traced:
        if type(value) is Traced:
            return value
        if type(value) not in NUMBERS:
            value = snapshot(value)
        array = np.asarray(value)  # equal large arrays already share one snapshot
        key = (type(value), array.shape, array.dtype, array.tobytes()) if array.size <= 4096 else id(value)
        return Traced(self._known.setdefault(key, _like(value, value=value)), value)

    def expect(self, condition: Value) -> bool:
        """The condition's value now. If it holds, the program checks that it does at every call."""
        holds = bool(self.pin(condition) if type(condition) is Traced else condition)
        if not holds:
            self._note_error()
        return holds

    def pin(self, x: Traced) -> Value:
        self._add(EXPECT, [x.variable], {"value": x._value}, None)
        return x._value

    def call(self, op: Primitive, values: Sequence[Value], static: dict[str, Any]) -> Value:
        opaque = op.custom and not self.inline_custom
        if not opaque and not any(type(value) is Traced for value in values):
            return op.forward(*values, **static)
        if not opaque and op.source is None:  # made of other ops: step inside
            return op.forward(*[v if type(v) in NUMBERS else self.constant(v) for v in values], **static)
        operands = [self.constant(value) for value in values]
        if op.kind != "elementwise" and op is not CAST and not opaque:
            operands = [x.astype(x.dtype) if x.variable.weak else x for x in operands]
        args = [x.variable for x in operands]
        if _shape_depends_on_values(op, args):
            self.refuse(
                "a boolean mask or np.nonzero gives a shape that depends on values",
                "Keep the shape, and use np.where(mask, x, 0)",
            )
        if (error_state := np.geterr()) != self._error_state:
            self.silences_warnings = True
            if any(action == "raise" != self._error_state[kind] for kind, action in error_state.items()):
                self.refuse("np.errstate is set to raise", "Use detect_nan() around the call")
        try:
            with outside_trace():
                example = op.forward(*[x._value for x in operands], **static)
        except Exception:
            self._note_error()
            raise
        if isinstance(example, tuple):
            whole = self._add(op, args, static, None)
            return tuple(Traced(self._add(ITEM, [whole], {"k": k}, part), part) for k, part in enumerate(example))
        result = Traced(self._simplest(op, args, static, example), example)
        if op.kind == "moves" and type(example) is np.ndarray and np.may_share_memory(example, operands[0]._value):
            result.shared = operands[0].shared = True
        return self.pin(result) if result.variable.weak and type(example) is not float else result

    def _simplest(self, op: Primitive, args: list[Var], static: dict[str, Any], example: Value) -> Var:
        """A variable for this result: a constant or an operand where that is the same thing."""
        if all(arg.value is not None for arg in args) and not op.custom and op is not BROADCAST:
            return self.constant(example).variable
        unchanged = []
        if op.name in ("astype", "reshape", "broadcast_to") or (op.name == "sum" and static["keepdims"]):
            unchanged = args
        elif op.name == "transpose" and args[0].op is op and static["axes"] == (1, 0) == args[0].static["axes"]:
            unchanged = list(args[0].args)
        elif op.name == "multiply":
            unchanged = [x for x, factor in (args, args[::-1]) if _is_one(factor)]
        elif op.name == "divide" and _is_one(args[1]):
            unchanged = args[:1]
        result = _like(example)
        for x in unchanged:
            if (x.shape, x.dtype, x.weak) == (result.shape, result.dtype, result.weak) and not op.custom:
                return x
        return self._add(op, args, static, example)

    def _add(self, op: Primitive, args: list[Var], static: dict[str, Any], example: Value) -> Var:
        key = object() if op.custom else (op, *args, repr(static))
        if key not in self._known:
            self._known[key] = _like(example, op=op, args=tuple(args), static=static)
            self.body.append(self._known[key])
        return self._known[key]


def _like(example: Value, **fields: Any) -> Var:
    dtype = None if example is None else np.asarray(example).dtype
    return Var(np.shape(example), dtype, type(example) in NUMBERS, **fields)


def _is_one(var: Var) -> bool:
    var = var.args[0] if var.op is BROADCAST else var
    return var.value is not None and var.size == 1 and bool(var.value == 1)


def _shape_depends_on_values(op: Primitive, args: list[Var]) -> bool:
    if op.custom or op.name not in ("index", "nonzero"):
        return False
    return any(x.value is None and (op.name == "nonzero" or x.dtype == bool) for x in args[op.name == "index" :])
