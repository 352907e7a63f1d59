"""The arguments of a compiled call: a guard for each, and what the traced call gets in its place."""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays.caller import argument_names
from ...arrays.tensor import Tensor
from .boundary import Boundary
from .guards.holders import namespace
from .guards.mentions import Mentions, Name
from .guards.slots import is_value, still_gives
from .guards.state import State

_PROTOCOLS = ("Sized", "Iterable", "Container", "Collection")  # which a stand-in has, even for a scalar


def _is_array(x: Any) -> bool:
    return (type(x) in (np.ndarray, np.memmap) or isinstance(x, np.generic)) and x.dtype.kind in "fiubc"


def _is_record(x: Any) -> bool:
    """A container, or a dataclass that only carries data, so that a new one need not mean a new program."""
    if callable(x) or any(vars(base).get("__slots__") for base in type(x).__mro__):
        return False
    if dataclasses.is_dataclass(type(x)):
        return all(is_value(item) or _is_array(item) or isinstance(item, Tensor) for item in namespace(x).values())
    return isinstance(x, (dict, list, tuple))


class Arguments:
    """Floats and arrays get stand-ins, unless their type is `fixed`. All else is Python state."""

    def __init__(self, boundary: Boundary, state: State, fixed: set[type]) -> None:
        self.boundary, self.state, self.fixed = boundary, state, fixed
        self.bind, self.guards = boundary.bind, boundary.guards
        self.traced: list[tuple[str, Any, Any]] = []  # the local name, the argument and its stand-in
        self.body = Mentions()  # of the function alone, which says what it takes from each argument

    def take_all(self, f: Callable[..., Any], args: Any, kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
        variables, labels = self._parameters(f), argument_names(f, len(args))
        self.positional = [f"arg{k}" for k in range(len(args))]  # as the entry function unpacks them
        self.guards.append(f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs")
        return (
            [self._take(x, self.positional[k], labels[k], variables.get(k)) for k, x in enumerate(args)],
            {key: self._take(x, f"kwargs[{key!r}]", key, variables.get(key)) for key, x in kwargs.items()},
        )

    def integers(self) -> set[type]:
        """The types of the traced NumPy integers, which a function may need as real ones, as for `x[:n]`."""
        return {type(x) for _, x, _ in self.traced if isinstance(x, (np.integer, np.bool_))}

    def found_out(self) -> set[type]:
        """The types of the arguments that the traced code may have told from their stand-ins. Guards the others."""
        code, types = self.state.code, set()
        asked = code.probed | (code.attributes if code.catches else set())
        for _, x, stand_in in self.traced:
            differs = any(not hasattr(x, name) and hasattr(stand_in, name) for name in asked)
            if np.isscalar(x) and (differs or code.type_test or any(map(self.state.mentions, _PROTOCOLS))):
                types.add(type(x))
        arrays = {name: x for name, x, _ in self.traced if isinstance(x, np.ndarray)}
        if arrays and (code.tests_identity or self.state.mentions("id")):  # as in `if x is y`
            captured = frozenset(map(id, self.state.reached(np.ndarray)))
            if len({*map(id, arrays.values())} - captured) < len(arrays):
                types |= {*map(type, arrays.values())}
            self.guards.append(f"len({{*map(id, [{', '.join(arrays)}])}} - {self.bind(captured)}) == {len(arrays)}")
        return types

    def _parameters(self, f: Callable[..., Any]) -> dict[int | str, str]:
        """The variable that takes each position and keyword, if `f` is a plain function or method."""
        function = f.__func__ if inspect.ismethod(f) else f
        if not inspect.isfunction(function):
            return {}
        code = function.__code__
        list(self.body.read(code, function.__globals__))
        by_position = code.co_varnames[inspect.ismethod(f) : code.co_argcount]
        by_keyword = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        return {} if self.body.reflects else {**dict(enumerate(by_position)), **{name: name for name in by_keyword}}

    def _take(self, x: Any, where: str, path: str, variable: Name = None) -> Any:
        name = where if where in self.positional else f"a{len(self.guards)}"
        found = name if name == where else f"{name} := {where}"
        self.guards.append(f"type({found}) is {self.bind(type(x))}")
        if isinstance(x, Tensor):
            self.boundary.tensor_argument(x, name, path)
            self.state.walk(x if type(x).__dictoffset__ else type(x), path)  # a subclass may have state of its own
            return x
        if (type(x) is float or _is_array(x)) and type(x) not in self.fixed:
            stand_in = self.boundary.array_argument(x, name, path)
            self.traced.append((name, x, stand_in))
            return stand_in
        if _is_record(x):
            self.state.walk(type(x), path)
            return self._twin(x, name, path, variable)
        # `model.forward` is a new object each time
        self.guards.append(f"{name} == {self.bind(x)}" if inspect.ismethod(x) else still_gives(name, x, self.bind))
        self.state.walk(x, path)
        return x

    def _twin(self, x: Any, name: str, path: str, variable: Name = None) -> Any:
        """A copy of a container or a dataclass, with stand-ins for its arrays."""
        if isinstance(x, tuple):
            twin: Any = tuple.__new__(type(x), self._items(x, tuple, name, path, None).values())
        else:
            twin = copy.copy(x)
        if isinstance(x, (dict, list)):
            kind: Any = dict if isinstance(x, dict) else list
            for key, item in self._items(x, kind, name, path, variable).items():
                kind.__setitem__(twin, key, item)
            self.state.protect(twin, path)
        if namespace(x) is x:  # a dict whose items are its attributes
            self.guards.append(f"{name}.__dict__ is {name}")
            object.__setattr__(twin, "__dict__", twin)
        elif type(x).__dictoffset__:
            object.__setattr__(twin, "__dict__", self._twin(vars(x), f"{name}.__dict__", path))
        return twin

    def _items(self, x: Any, kind: Any, name: str, path: str, variable: Name) -> dict[Any, Any]:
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
            index, item = self.bind(key), kind.__getitem__(x, key)
            where = f"{name}[{index}]" if type(x) is kind else f"{kind.__name__}.__getitem__({name}, {index})"
            items[key] = self._take(item, where, f"{path}[{key!r}]", (key,) if is_partial else None)
        return items
