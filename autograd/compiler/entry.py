"""One compiled call: check the guards, read the Tensors, run the pure program, write the Tensors back.

Nothing is written until the program has finished, so a call that fails changes nothing.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.caller import argument_names, show_position
from ..core.mode import TraceError
from ..core.tensor import Tensor
from . import MISS, source
from .boundary import Boundary
from .doubles import OuterTrace
from .guards.holders import namespace
from .guards.mentions import Mentions, Name
from .guards.slots import Contents, is_value, still_gives
from .guards.state import State
from .program import prune, separate_outputs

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
    entry = _traced(f, args, kwargs, recording).build(backend)
    return entry, entry(args, kwargs, recording, True)


def _traced(f: Callable[..., Any], args: Any, kwargs: Any, recording: bool, fixed: tuple[type, ...] = ()) -> "_Entry":
    """Scalar arguments are traced, unless the function needs the real thing. Then their types are `fixed`."""
    entry = _Entry(recording, fixed)
    try:
        entry.call(f, args, kwargs)
    except Exception:
        needed = tuple(type(x) for x, _ in entry.scalars if isinstance(x, (np.integer, np.bool_)))  # as for `x[:n]`
        if not needed:
            raise
    else:
        needed = tuple(type(x) for x, stand_in in entry.scalars if entry.can_tell_apart(x, stand_in))
    return _traced(f, args, kwargs, recording, fixed + needed) if needed else entry


def _bind(scope: dict[str, Any], thing: Any) -> str:
    name = f"o{id(thing):x}"
    scope[name] = thing
    return name


def is_array(x: Any) -> bool:
    return (type(x) in (np.ndarray, np.memmap) or isinstance(x, np.generic)) and x.dtype.kind in "fiub"


def _is_record(x: Any) -> bool:
    """A container, or a dataclass that only carries data, so that a new one need not mean a new program."""
    if callable(x) or any(vars(base).get("__slots__") for base in type(x).__mro__):
        return False
    if dataclasses.is_dataclass(type(x)):
        return all(is_value(item) or is_array(item) or isinstance(item, Tensor) for item in namespace(x).values())
    return isinstance(x, (dict, list, tuple))


class _Entry:
    """Traces a call, and writes the Python function that repeats it."""

    def __init__(self, recording: bool, fixed: tuple[type, ...]) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, "np": np}
        self.bind = partial(_bind, self.namespace)  # a method would make a cycle, which keeps large arrays alive
        self.trace, self.state = OuterTrace(), State(self.bind)
        self.guards = [f"recording is {recording}"]
        self.boundary = Boundary(self.trace, self.bind, self.guards)
        self.fixed = fixed
        self.scalars: list[tuple[Any, Any]] = []  # each with its stand-in
        self.body = Mentions()  # of the function itself, which says what it takes from each argument

    def call(self, f: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.state.walk(f, getattr(f, "__name__", "model"))
        variables, labels = self.parameters(f), argument_names(f, len(args))
        self.guards += [f"len(args) == {len(args)}", f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs"]
        args = [self.argument(x, f"args[{k}]", labels[k], variables.get(k)) for k, x in enumerate(args)]
        kwargs = {key: self.argument(x, f"kwargs[{key!r}]", key, variables.get(key)) for key, x in kwargs.items()}
        try:
            self.result = self.state.run(self.trace, lambda: f(*args, **kwargs))
        finally:
            side_effect = self.state.restore()
        if side_effect:
            raise side_effect
        code, kinds = self.state.code, self.state.reached(type)
        if code.type_test and any(kind is np.ndarray or issubclass(kind, np.floating) for kind in kinds):
            cause = "type() would see a stand-in for an array. Use isinstance"
            raise TraceError(f"cannot compile: {cause}.{show_position(*code.type_test)}")

    def parameters(self, f: Callable[..., Any]) -> dict[int | str, str]:
        """The variable that takes each position and keyword, if `f` is a plain function or method."""
        function = f.__func__ if inspect.ismethod(f) else f
        if not inspect.isfunction(function):
            return {}
        code = function.__code__
        list(self.body.read(code, function.__globals__))
        by_position = code.co_varnames[inspect.ismethod(f) : code.co_argcount]
        by_keyword = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        return {} if self.body.reflects else {**dict(enumerate(by_position)), **{name: name for name in by_keyword}}

    def can_tell_apart(self, scalar: Any, stand_in: Any) -> bool:
        """Whether the function asks a question, such as `hasattr(s, "__len__")`, that they answer differently."""
        code = self.state.code
        if code.type_test or any(map(self.state.mentions, ("Sized", "Iterable", "Container", "Collection"))):
            return True
        return any(hasattr(type(stand_in), name) and not hasattr(scalar, name) for name in code.probed)

    def argument(self, x: Any, where: str, path: str, variable: Name = None) -> Any:
        """Guard an argument, and give what the traced call gets in its place."""
        name = f"a{len(self.guards)}"
        self.guards.append(f"type({name} := {where}) is {self.bind(type(x))}")
        if isinstance(x, Tensor):
            self.boundary.tensor_argument(x, name, path)
            self.state.walk(x if type(x).__dictoffset__ else type(x), path)  # a subclass may have state of its own
            return x
        if (type(x) is float or is_array(x)) and type(x) not in self.fixed:
            stand_in = self.boundary.array_argument(x, name, path)
            self.scalars += [] if isinstance(x, np.ndarray) else [(x, stand_in)]
            return stand_in
        if _is_record(x):
            self.state.walk(type(x), path)
            return self.record(x, name, path, variable)
        # `model.forward` is a new object each time
        self.guards.append(f"{name} == {self.bind(x)}" if inspect.ismethod(x) else still_gives(name, x, self.bind))
        self.state.walk(x, path)
        return x

    def record(self, x: Any, name: str, path: str, variable: Name) -> Any:
        """A twin of a container or a dataclass, with stand-ins for its arrays."""
        twin: Any = copy.copy(x) if not isinstance(x, tuple) else None
        if isinstance(x, tuple):
            twin = tuple.__new__(type(x), self.items(x, tuple, name, path, None).values())
        elif isinstance(x, (dict, list)):
            kind: Any = dict if isinstance(x, dict) else list
            for key, item in self.items(x, kind, name, path, variable).items():
                kind.__setitem__(twin, key, item)
            self.state.protect(Contents, twin, None, path)
        if namespace(x) is x:  # a dict whose items are its attributes
            self.guards.append(f"{name}.__dict__ is {name}")
            object.__setattr__(twin, "__dict__", twin)
        elif type(x).__dictoffset__:
            object.__setattr__(twin, "__dict__", self.record(vars(x), f"{name}.__dict__", path, None))
        return twin

    def items(self, x: Any, kind: Any, name: str, path: str, variable: Name) -> dict[Any, Any]:
        """The items that the function may read, as stored: a subclass's `__getitem__` is for the traced call to run."""
        uses = self.body.uses[variable]
        named = sorted((use[0] for use in uses if isinstance(use, tuple)), key=repr)
        is_partial = type(x) is dict and len(named) == len(uses)  # as with `config["lr"]`
        if is_partial:
            keys = [key for key in named if key in x]
            self.guards += [f"{self.bind(key)} not in {name}" for key in named if key not in x]
        elif kind is dict:
            keys = list(x)
            self.guards.append(f"[*{name}] == {self.bind(keys)}")
            if not all(type(key) is str for key in keys):  # 1 equals True, and an object may have state
                self.guards.append(f"[*map(type, {name})] == {self.bind([*map(type, keys)])}")
                self.state.walk(tuple(keys), path)
        else:
            keys = list(range(kind.__len__(x)))
            self.guards.append(f"len({name}) == {len(x)}")
        items = {}
        for key in keys:
            index = self.bind(key)
            where = f"{name}[{index}]" if type(x) is kind else f"{kind.__name__}.__getitem__({name}, {index})"
            items[key] = self.argument(
                kind.__getitem__(x, key), where, f"{path}[{key!r}]", (key,) if is_partial else None
            )
        return items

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
        entry.source, entry.anchors = listing, self.state.anchors()
        self.trace.doubles.clear()
        return entry
