"""One compiled call: check the guards, read the Tensors, run the pure program, write the Tensors back.

Nothing is written until the program has finished, so a call that fails changes nothing.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..caller import argument_names, show_position, user_position
from ..jit import MISS
from ..mode import TraceError
from ..operand import Value
from ..primitive import Primitive
from ..tensor import Tensor, wrap
from ..tree import leaves, rebuild, tree_map
from . import source
from .program import Var, prune, separate_outputs
from .state import State
from .trace import Double, Trace, Traced
from .undo import is_value, same_value

_JIT = Primitive("jit", tuple)

# Any error means a miss. The function is then traced again, and so raises the real error by itself.
# The writes are one line with no call in it, so not even Ctrl-C can come between them.
_ENTRY = """
def entry(args, kwargs, recording, first=False):
    try:
        if not ({guards} and (first or {state_guards})):
            return MISS
        [{outputs}] = program({inputs})
    except Exception:
        if first:
            raise
        return MISS
    {writes}
    return {result}
"""


def compile_and_run(f: Callable[..., Any], backend: str, args: Any, kwargs: Any, recording: bool) -> tuple[Any, Any]:
    """A program for calls like this one, and this call's result."""
    entry = _Entry(f, args, kwargs, recording).build(backend)
    result = entry(args, kwargs, recording, True)
    return entry, result


def is_array(x: Any) -> bool:
    return (type(x) in (np.ndarray, np.memmap) or isinstance(x, np.generic)) and x.dtype.kind in "fiub"


def _is_record(x: Any) -> bool:
    """A dataclass that only carries data, such as a batch, so that a new one need not mean a new program."""
    if not (dataclasses.is_dataclass(x) and hasattr(x, "__dict__")) or isinstance(x, type) or callable(x):
        return False
    return all(is_value(item) or is_array(item) or isinstance(item, Tensor) for item in vars(x).values())


def _cut_off(value: Value, grad: Value) -> Tensor:
    """A result that needed a gradient inside. It keeps the one that it got there, or else a mark of the cut."""
    tensor = wrap(value)
    tensor._grad = grad
    if grad is None:
        tensor._node = (_JIT, (), {}, value, (), ())
    return tensor


class _Entry:
    """Traces a call, and writes the Python function that repeats it."""

    def __init__(self, f: Callable[..., Any], args: Any, kwargs: Any, recording: bool) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, "wrap": wrap, "np": np}
        self.trace, self.state = Trace(), State(self.bind)
        self.guards = [f"recording is {recording}", f"len(args) == {len(args)}"]
        self.reads: dict[Var, str] = {}
        self.outputs: list[Var] = []
        self.recording = recording
        self.passed: dict[int, str] = {}  # the local name of each Tensor among the arguments

        self.state.walk(f, getattr(f, "__name__", "model"))
        names = argument_names(f, len(args))
        traced_args = [self.argument(x, f"args[{k}]", names[k]) for k, x in enumerate(args)]
        self.guards.append(f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs")
        traced_kwargs = {key: self.argument(x, f"kwargs[{key!r}]", key) for key, x in kwargs.items()}
        try:
            self.result = self.state.run(self.trace, lambda: f(*traced_args, **traced_kwargs))
        finally:
            side_effect = self.state.restore()
        if side_effect:
            raise side_effect

    def bind(self, thing: Any) -> str:
        name = f"o{id(thing):x}"
        self.namespace[name] = thing
        return name

    def argument(self, x: Any, where: str, path: str) -> Any:
        """Guard an argument, and give what the traced call gets in its place."""
        name = f"a{len(self.guards)}"
        self.guards.append(f"type({name} := {where}) is {self.bind(type(x))}")
        if isinstance(x, Tensor):
            if id(x) in self.passed:
                self.guards.append(f"{name} is {self.passed[id(x)]}")
            self.passed.setdefault(id(x), name)
            self.guards.append(f"({name}._node is None) is {x._node is None}")
            self.guard_layout(f"{name}._value", x)
            self.trace.local(x).name = x.name or path
            if hasattr(x, "__dict__"):  # a subclass with state of its own
                self.state.walk(x, path)
            return x
        if type(x) is float or is_array(x):
            if type(x) is not float:
                self.guard_layout(name, x)
            traced = self.trace.input(np.asarray(x) if isinstance(x, np.ndarray) else x)
            traced.variable.name, self.reads[traced.variable] = path, name
            return traced
        if isinstance(x, (dict, list, tuple)):
            self.state.walk(type(x), path)
            return self.container(x, name, path)
        if _is_record(x):
            self.state.walk(type(x), path)
            twin = copy.copy(x)
            object.__setattr__(twin, "__dict__", self.container(vars(x), f"{name}.__dict__", path))
            return twin
        if inspect.ismethod(x):  # `model.forward` is a new object each time
            self.guards.append(f"{name} == {self.bind(x)}")
        else:
            self.guards.append(f"({name} is {self.bind(x)} or {self.bind(same_value)}({name}, {self.bind(x)}))")
        self.state.walk(x, path)
        return x

    def container(self, x: Any, name: str, path: str) -> Any:
        keys = list(x) if isinstance(x, dict) else range(len(x))
        self.guards.append(f"[*{name}] == {self.bind(keys)}" if isinstance(x, dict) else f"len({name}) == {len(x)}")
        items = [self.argument(x[key], f"{name}[{self.bind(key)}]", f"{path}[{key!r}]") for key in keys]
        if isinstance(x, tuple):
            return getattr(x, "_make", type(x))(items)
        twin = copy.copy(x)
        for key, item in zip(keys, items, strict=True):
            twin[key] = item
        self.state.undo.contents(twin, path)
        return twin

    def guard_layout(self, name: str, x: Any) -> None:
        dtype = self.bind(x.dtype)
        self.guards.append(f"{name}.shape == {x.shape} and ({name}.dtype is {dtype} or {name}.dtype == {dtype})")

    def output(self, value: Value) -> str:
        """Have the program compute a value; gives the expression for it."""
        var = self.trace.constant(value).variable
        self.outputs.append(var)
        return f"r{len(self.outputs) - 1}"

    def returned(self, x: Any) -> str:
        """The expression for the function's result, or for a part of it."""
        if type(x) in (tuple, list):
            items = "".join(f"{self.returned(item)}, " for item in x)
            return f"({items})" if type(x) is tuple else f"[{items}]"
        if isinstance(x, (tuple, list, dict)):
            return f"{self.bind(rebuild)}({self.bind(tree_map(id, x))}, {self.returned(leaves(x))})"
        if isinstance(x, Tensor):
            x = self.trace.local(x)
            value = f"{self.output(x._read())}{'' if x.ndim else '[()]'}"
            g = None if type(x) is Double else x._gradient()
            if g is not None and self.trace.constant(g).variable.value is None:
                return f"{self.bind(_cut_off)}({value}, {self.output(g)})"
            is_cut = (
                x._needs_grad
                and g is None
                and self.recording
                and not any(double.wrote_grad for double in self.trace.doubles.values())
            )
            return f"{self.bind(_cut_off)}({value}, None)" if is_cut else f"wrap({value})"
        if type(x) is Traced or type(x) is np.ndarray:
            if x.__class__ is float:
                return self.output(x)
            # A view, so that a change to its shape or flags cannot stay with a buffer that is used again.
            return (
                f"np.array({self.output(x)})" if x.__class__ is np.ndarray and not x.ndim else f"{self.output(x)}[()]"
            )
        if not is_value(x):
            raise TraceError(
                f"cannot compile: the function returned a {type(x).__name__}. Return Tensors, arrays and "
                f"numbers, or lists, tuples and dicts of them.{show_position(*user_position())}"
            )
        return self.bind(x)

    def tensors(self) -> list[str]:
        """Guard and read the outside Tensors that the call used; gives the statements that write them back."""
        writes = []
        for key, double in self.trace.doubles.items():
            name, first = self.passed.get(key) or self.bind(double.original), double.first_value.variable
            first.name = getattr(double.name, "symbol", None) or double.name or ("number" if first.weak else "state")
            if first.weak:
                self.reads[first] = f"{name}._value"
            else:
                self.reads[first] = f"{name}._value if {name}._lent is None else {name}._read()"
                self.guards.append(f"{'' if double.original._needs_grad else 'not '}{name}._needs_grad")
            if double._needs_grad != double.original._needs_grad:
                writes.append(f"{name}._needs_grad = {double._needs_grad}")
            if self.trace.constant(value := double._read()).variable is not first:
                writes.append(f"{name}._value = {self.output(value)}; {name}._lent = None")
            if double.read_grad:
                self.guards.append(f"{name}._grad is {'None' if double.first_grad is None else 'not None'}")
                if double.first_grad is not None:
                    self.reads[double.first_grad.variable] = f"{name}._gradient()"
            if double.wrote_grad:
                writes.append(f"{name}._grad = {'None' if (g := double._gradient()) is None else self.output(g)}")
        if self.passed:  # the trace took them to be different Tensors
            ids = f"{{{', '.join(f'id({name})' for name in self.passed.values())}}}"
            reached = {id(tensor) for tensor in self.state.reached(Tensor)}
            captured = self.bind(frozenset((self.trace.doubles.keys() | reached) - self.passed.keys()))
            self.guards.append(f"len({ids} - {captured}) == {len(self.passed)}")
            for key, name in self.passed.items():  # where it matters which Tensor it is, it must be that one
                if key in reached or self.state.mentions("id"):
                    self.guards.append(f"{name} is {self.bind(self.trace.doubles[key].original)}")
        return writes

    def build(self, backend: str) -> Any:
        result = self.returned(self.result)
        writes = self.tensors()
        program = prune(self.trace.body, self.trace.inputs, self.outputs)
        separate_outputs(program)
        if backend == "native":
            from .native import build
        else:
            build = source.build  # type: ignore[assignment,unused-ignore]
        run, listing = build(program)
        self.namespace["program"] = np.errstate(all="ignore")(run) if self.trace.silences_warnings else run

        text = _ENTRY.format(
            guards=" and ".join(self.guards),
            state_guards=" and ".join(self.state.guards) or True,
            outputs=", ".join(f"r{k}" for k in range(len(self.outputs))),
            inputs=", ".join(self.reads[var] for var in program.inputs),
            writes="; ".join(writes),
            result=result,
        )
        entry = source.define_function(text, "entry", self.namespace)
        entry.source = listing
        self.trace.doubles.clear()
        return entry
