"""One compiled call: check the guards, read the Tensors, run the pure program, write the Tensors back.

Nothing is written until the program has finished, so a call that fails changes nothing.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..caller import argument_names, show_position, user_position
from ..jit import MISS
from ..mode import TraceError
from ..operand import Value
from ..tensor import Tensor, wrap
from ..tree import leaves, rebuild, tree_map
from . import source
from .program import Var, prune, separate_outputs
from .state import State
from .trace import Trace, Traced
from .undo import is_value, same_value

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


class _Entry:
    """Traces a call, and writes the Python function that repeats it."""

    def __init__(self, f: Callable[..., Any], args: Any, kwargs: Any, recording: bool) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, "wrap": wrap, "np": np}
        self.trace, self.state = Trace(), State(self.bind)
        self.guards = [f"recording is {recording}", f"len(args) == {len(args)}"]
        self.reads: dict[Var, str] = {}
        self.outputs: list[Var] = []
        self.passed: dict[int, str] = {}  # the local name of each Tensor among the arguments

        self.state.walk(f, getattr(f, "__name__", "model"))
        names = argument_names(f, len(args))
        traced_args = [self.argument(x, f"args[{k}]", names[k]) for k, x in enumerate(args)]
        self.guards.append(f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs")
        traced_kwargs = {key: self.argument(x, f"kwargs[{key!r}]", key) for key, x in kwargs.items()}
        try:
            self.result = self.trace.run(lambda: f(*traced_args, **traced_kwargs))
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
            return x
        if type(x) is float or is_array(x):
            if type(x) is not float:
                self.guard_layout(name, x)
            traced = self.trace.input(np.asarray(x) if isinstance(x, np.ndarray) else x)
            traced.variable.name, self.reads[traced.variable] = path, name
            return traced
        if isinstance(x, (dict, list, tuple)):
            keys = list(x) if isinstance(x, dict) else range(len(x))
            self.guards.append(f"[*{name}] == {self.bind(keys)}" if isinstance(x, dict) else f"len({name}) == {len(x)}")
            items = [self.argument(x[key], f"{name}[{self.bind(key)}]", f"{path}[{key!r}]") for key in keys]
            if isinstance(x, tuple):
                return getattr(x, "_make", type(x))(items)
            twin = x.copy()
            for key, item in zip(keys, items, strict=True):
                twin[key] = item
            self.state.undo.contents(twin, path)
            return twin
        if inspect.ismethod(x):  # `model.forward` is a new object each time
            self.guards.append(f"{name} == {self.bind(x)}")
        else:
            self.guards.append(f"({name} is {self.bind(x)} or {self.bind(same_value)}({name}, {self.bind(x)}))")
        self.state.walk(x, path)
        return x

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
            value = self.trace.local(x)._read()
            return f"wrap({self.output(value)}{'' if value.ndim else '[()]'})"
        if type(x) is Traced or type(x) is np.ndarray:
            if x.__class__ is float or x.ndim:
                return self.output(x)
            return f"np.array({self.output(x)})" if x.__class__ is np.ndarray else f"{self.output(x)}[()]"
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
                self.guards.append(f"{'' if double._needs_grad else 'not '}{name}._needs_grad")
            if self.trace.constant(double._value).variable is not first:
                writes.append(f"{name}._value = {self.output(double._value)}; {name}._lent = None")
            if double.read_grad:
                self.guards.append(f"{name}._grad is {'None' if double.first_grad is None else 'not None'}")
                if double.first_grad is not None:
                    self.reads[double.first_grad.variable] = f"{name}._gradient()"
            if double.wrote_grad:
                writes.append(f"{name}._grad = {'None' if (g := double._gradient()) is None else self.output(g)}")
        if self.passed:  # the trace took them to be different Tensors
            ids = f"{{{', '.join(f'id({name})' for name in self.passed.values())}}}"
            captured = self.bind(frozenset(self.trace.doubles.keys() - self.passed.keys()))
            self.guards.append(f"len({ids} - {captured}) == {len(self.passed)}")
            # A Tensor that came both ways was traced as one; that holds only while it is that very Tensor.
            for key in filter(self.state.reaches, self.passed):
                self.guards.append(f"{self.passed[key]} is {self.bind(self.trace.doubles[key].original)}")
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
        self.namespace["program"], listing = build(program)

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
