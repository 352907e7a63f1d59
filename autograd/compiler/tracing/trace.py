"""Tracing: run a function once on stand-ins for its arrays, and note each primitive that it calls.

Being traced is a fact about a value, and needing a gradient is a fact about a Tensor. A Tensor's value
may be a `Traced`, and the engine and the rules then work as ever, so the backward pass is traced too.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from ...arrays.caller import show_position, user_position
from ...arrays.dispatch import FUNCTIONS
from ...arrays.history import altered
from ...arrays.hooks import TraceError, Tracer, using
from ...arrays.indexing import Index, pieces_of
from ...arrays.inputs import NUMBERS, snapshot, unrepeated
from ...arrays.operand import Operand
from ...arrays.parts import INDEX, PUT, SCATTER
from ...arrays.places import is_small
from ...arrays.views import RESHAPE, TRANSPOSE, layout_of
from ...engine.broadcasting import Shape, Value
from ...engine.graph import Node, Shares, Static
from ...engine.modes import current
from ...engine.primitive import Primitive
from ...engine.rules import SUM
from ...ops.shape import BROADCAST, CAST
from ...ops.sorting import NONZERO
from .forwarding import Log, Version
from .program import EXPECT, ITEM, SCAN, Var
from .traced import Symbol, Traced

R = TypeVar("R")

MAX_OPS = 1_000_000

_MULTIPLY, _DIVIDE = FUNCTIONS[np.multiply], FUNCTIONS[np.divide]
_ARRAYS = {np.ndarray, *np.sctypeDict.values()}
_SHAPED_BY_MASKS = {NONZERO, INDEX, PUT, SCATTER}
_HASHED_UP_TO = 4096  # elements of a constant; equal larger ones already share one snapshot


class Trace(Tracer):
    """The variables of one run. A call that repeats an earlier one gives the same variable."""

    goal = "compile"

    def __init__(self, scan: Any = None, inline_custom: bool = False) -> None:
        super().__init__()
        self.scan, self.inline_custom = scan, inline_custom
        self.inputs: list[Var] = []
        self.body: list[Var] = []
        self.silences_warnings = False  # whether any op ran under np.errstate
        self.depends_on_layout = False  # whether something was written that a reshape may or may not have shared
        self._reshaped: set[int] = set()
        self._known: dict[object, Var] = {}
        self._error_state = np.geterr()
        self._failure: TraceError | None = None

    def run(self, call: Callable[[], R]) -> R:
        try:
            with using(hook=self):
                result = call()
        except Exception as error:
            if self._failure and self._failure.__traceback__ and error is not self._failure:
                raise self._failure from None  # NumPy wraps some errors in its own
            raise
        finally:
            current()  # which lets go of the block that has ended
        if self._failure:  # the function caught an error, so its path depended on a value
            raise self._failure
        return result

    def refuse(self, what: str, cure: str) -> NoReturn:
        self.fail(TraceError(f"cannot {self.goal}: {what}. {cure}.{show_position(*user_position())}"))

    def fail(self, error: TraceError) -> NoReturn:
        self._failure = error
        raise error

    def _note_error(self) -> None:
        self._failure = TraceError(
            f"cannot {self.goal}: the function caught an error that depends on values. "
            f"Catch it outside the function.{show_position(*user_position())}"
        )

    def input(self, example: Any) -> Traced:
        self.inputs.append(Var(*_kind_of(example)))
        return Traced(Symbol(self, self.inputs[-1], example), self)

    def take(self, value: Any) -> Traced:
        """Any value as a stand-in of this trace."""
        if type(value) is Traced:
            if value.settled().node.owner is not self:
                self.refuse("a value from inside vmap, a loop or cond was kept and used outside", "Return it instead")
            return value
        if type(value) not in NUMBERS:
            value = snapshot(value)[...] if type(value) is np.ndarray and not value.ndim else snapshot(value)
        return Traced(Symbol(self, self._constant(value), value))

    def writable(self, array: Value) -> Any:
        return self.take(array)

    def _constant(self, value: Any) -> Var:
        key: object
        if type(value) is np.ndarray and value.size > _HASHED_UP_TO and (once := unrepeated(value)).size < value.size:
            return self._add(BROADCAST, [self._constant(once)], {"shape": value.shape}, value)
        if type(value) in NUMBERS:
            key = type(value), repr(value)
        else:
            key = (value.shape, value.dtype, value.tobytes()) if value.size <= _HASHED_UP_TO else id(value)
        if key not in self._known:
            self._known[key] = Var(*_kind_of(value), value=value)
        return self._known[key]

    def expect(self, condition: Any) -> bool:
        holds = bool(self.pin(condition) if type(condition) is Traced else condition)
        if not holds:
            self._note_error()
        return holds

    def pin(self, x: Traced) -> Any:
        """The value that `x` has now, which the program will check that it has at every call."""
        x = self.take(x)
        if x.variable.value is None:
            self._add(EXPECT, [x.variable], {"value": x.example}, None)
        return x.example

    def writing(self, target: Operand) -> None:
        self.depends_on_layout |= _memory_of(layout_of(target)) in self._reshaped
        super().writing(target)

    def pull(self, node: Node, g: Any) -> Shares:
        """Rules call methods, such as `g.dot(x)`, which a plain array would not hand over to a stand-in."""
        if node.op and node.op.facts.kind != "moves" and any(map(_is_float_array, (node.out, *node.values))):
            out, *values = (self.take(x) if _is_float_array(x) else x for x in (node.out, *node.values))
            node = altered(node, out, values)  # type: ignore[arg-type]
        return super().pull(node, self.take(g) if _is_float_array(g) else g)

    def forward(self, op: Primitive, values: Sequence[Any], static: Static) -> Any:
        if op.facts.custom and not self.inline_custom:
            return self._note(op, values, static, partial(_unhooked, op.forward))
        if Traced not in map(type, values):
            return op.forward(*values, **static)
        if op.facts.source is None:  # made of other ops: step inside
            result = op.forward(*[self.take(x) if type(x) in _ARRAYS else x for x in values], **static)
            return result.copy("K") if type(result) is Traced else result  # which may be an operand, or a view of one
        if op is PUT and len(static["templates"]) == 1 and Traced not in map(type, values[2:]):
            return self._write(values[0], values[1], Index(static["templates"][0], values[2:]))
        if op.facts.views and Traced not in map(type, values[1:]) and self._version(values[0]):
            return self._read(values[0], op, values[1:], static)
        return self._note(op, values, static, op.forward)

    def _version(self, x: Any) -> Version | None:
        return x.node.later if type(x) is Traced and x.symbol().owner is self else None

    def _put_off(self, version: Version, layout: Value) -> Traced:
        return Traced(Symbol(self, Var(layout.shape, layout.dtype), layout, version))

    def _write(self, x: Any, values: Any, at: Index) -> Traced:
        values, version = self.take(values).copy("K"), self._version(x)
        if version and not version.steps and version.writes == len(version.log.writes):
            return self._put_off(version.log.add(at, values), x.example)
        x = self.take(x).copy("K")
        log = Log(x, lambda op, *values, **static: self._note(op, values, static, op.forward))
        return self._put_off(log.add(at, values), np.asarray(x.example))

    def _read(self, x: Traced, op: Primitive, indices: Sequence[Value], static: Static) -> Traced:
        """A large view waits too, since no more than a row of it may be wanted."""
        log, writes, whole, steps = x.node.later
        version = Version(log, writes, Traced(x.node) if whole is None else whole, (*steps, (op, indices, static)))
        result = self._put_off(version, op.forward(x.example, *indices, **static))
        is_large = is_small(0, log.firsts[1]) and not is_small(result.size, log.firsts[1])
        return result if is_large and not indices else result.settled()

    def _note(self, op: Primitive, values: Sequence[Any], static: Static, compute: Callable[..., Any]) -> Any:
        args, examples = [], []
        for x in values:
            if type(x) is not Traced or x.source or x.node.later or x.node.owner is not self:
                x = self.take(x)
            if x.variable.weak and op.facts.kind != "elementwise" and op is not CAST and not op.facts.custom:
                x = x.astype(x.dtype)
            args.append(x.variable)
            examples.append(x.example)
        if op in _SHAPED_BY_MASKS and any(mask.varies() for mask in _masks(op, args, static)):
            self.refuse(
                "a boolean mask or np.nonzero gives a shape that depends on values",
                "Keep the shape, and use np.where(mask, x, 0)",
            )
        if op.facts.kind != "moves" and np.geterr() != self._error_state:
            self._note_error_state()
        try:
            example = compute(*examples, **static)
        except Exception:
            self._note_error()
            raise
        if op is RESHAPE and type(example) is np.ndarray is type(examples[0]):
            self._reshaped |= {_memory_of(example), _memory_of(examples[0])}
        if isinstance(example, tuple):
            whole = self._add(op, args, static, None)
            return tuple(Traced(Symbol(self, self._add(ITEM, [whole], {"k": k}, x), x)) for k, x in enumerate(example))
        traced = Traced(Symbol(self, self._simplest(op, args, static, example), example))
        return self.pin(traced) if traced.variable.weak and type(example) not in (float, complex) else traced

    def _note_error_state(self) -> None:
        self.silences_warnings = True
        before: Any = self._error_state
        if any(action == "raise" != before[kind] for kind, action in np.geterr().items()):
            self.refuse("np.errstate is set to raise", "Use detect_nan() around the call")

    def _simplest(self, op: Primitive, args: list[Var], static: Static, example: Any) -> Var:
        """A variable for this result: a constant or an operand where that is the same thing."""
        for arg in args:
            if arg.value is None or op.facts.custom or op is BROADCAST:
                break
        else:
            return self._constant(example if type(example) in NUMBERS else snapshot(example))
        for x in _passed_through(op, args, static):
            if (x.shape, x.dtype, x.weak) == _kind_of(example):
                return x
        return self._add(op, args, static, example)

    def _add(self, op: Primitive, args: list[Var], static: Static, example: Any) -> Var:
        key = object() if op.facts.custom or op is SCAN else (op, *args, repr(static) if static else None)
        var = self._known.get(key)
        if var is None:
            var = self._known[key] = Var(*_kind_of(example), op, tuple(args), static)
            self.body.append(var)
            if len(self.body) > MAX_OPS:
                self.refuse(
                    f"the function runs more than {MAX_OPS:,} operations, since a trace unrolls every Python loop",
                    "Write the long loop with autograd.scan, whose body is traced once",
                )
        return var


def _unhooked(f: Callable[..., R], /, *args: object, **kwargs: object) -> R:
    with using(unhooked=True):
        return f(*args, **kwargs)


def _kind_of(example: Any) -> tuple[Shape, Any, bool]:
    """Its shape and dtype, and whether it is a Python number."""
    if type(example) in NUMBERS:
        return (), np.asarray(example).dtype, True
    return ((), None, False) if example is None else (example.shape, example.dtype, False)


def _is_float_array(x: Any) -> bool:
    return type(x) in _ARRAYS and x.dtype.kind in "fc"


def _memory_of(array: Any) -> int:
    return id(array if getattr(array, "base", None) is None else array.base)


def _masks(op: Primitive, args: list[Var], static: Static) -> Sequence[Var]:
    """The operands whose values decide the shape of something."""
    if op is NONZERO:
        return args
    if op is INDEX:
        return [x for x in args[1:] if x.dtype == bool]
    pieces = pieces_of(args[op is PUT :], static["templates"])
    return [x for _, _, arrays in pieces for x in arrays if x.dtype == bool]


def _passed_through(op: Primitive, args: list[Var], static: Static) -> Sequence[Var]:
    """Variables that equal this op's result, provided that they have its shape and dtype."""
    if op is _MULTIPLY:
        return [x for x, factor in (args, args[::-1]) if factor.op in (None, BROADCAST) and _is_one(factor)]
    if op is _DIVIDE:
        return args[:1] if _is_one(args[1]) else ()
    if op in (CAST, RESHAPE, BROADCAST) or (op is SUM and static["keepdims"]):
        return args
    if op is INDEX and all(x is ... or (type(x) is slice and (x.step or 1) > 0) for x in static["template"]):
        return args
    if op is TRANSPOSE and args[0].op is op and static["axes"] == (1, 0) == args[0].static["axes"]:
        return args[0].args
    return ()


def _is_one(var: Var) -> bool:
    var = var.args[0] if var.op is BROADCAST else var
    return var.value is not None and var.size == 1 and bool(var.value == 1)
