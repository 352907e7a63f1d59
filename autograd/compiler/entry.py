"""One compiled call: check the guards, read the Tensors, run the pure program, write the Tensors back.

Nothing is written until the program has finished, so a call that fails changes nothing.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.caller import argument_names
from ..core.tensor import Tensor, wrap
from . import MISS, source
from .boundary import Boundary
from .guards.state import State
from .guards.undo import is_value, same_value
from .program import prune, separate_outputs
from .trace import Trace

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


class _Entry:
    """Traces a call, and writes the Python function that repeats it."""

    def __init__(self, f: Callable[..., Any], args: Any, kwargs: Any, recording: bool) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, "wrap": wrap, "np": np}
        self.trace, self.state = Trace(), State(self.bind)
        self.guards = [f"recording is {recording}", f"len(args) == {len(args)}"]
        self.boundary = Boundary(self.trace, self.bind, self.guards, recording)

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
            self.boundary.tensor_argument(x, name, path)
            if hasattr(x, "__dict__"):  # a subclass with state of its own
                self.state.walk(x, path)
            return x
        if type(x) is float or is_array(x):
            return self.boundary.array_argument(x, name, path)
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

    def build(self, backend: str) -> Any:
        result = self.boundary.returned(self.result)
        writes = self.boundary.tensors(self.state.reached(Tensor), self.state.mentions("id"))
        program = prune(self.trace.body, self.trace.inputs, self.boundary.outputs)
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
            outputs=", ".join(f"r{k}" for k in range(len(self.boundary.outputs))),
            inputs=", ".join(self.boundary.reads[var] for var in program.inputs),
            writes="; ".join(writes),
            result=result,
        )
        entry = source.define_function(text, "entry", self.namespace)
        entry.source = listing
        self.trace.doubles.clear()
        return entry
