"""The Python state that a function can reach: guarded so that no program goes stale, and kept unchanged.

The walk starts at the function and follows closures, containers, the globals that code names and the
attributes whose names it mentions. A function's code is read only as it is about to run, so a method that
the call never uses counts for nothing. What the walk cannot inspect or replay, it refuses.
"""

import builtins
import functools
import inspect
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from ...core.arrays import same_bits
from ...core.caller import package_of, show_position
from ...core.mode import TraceError, current
from . import purity
from .mentions import Mentions
from .undo import ABSENT, Undo, is_value, same_items, same_value

_MAX_OBJECTS = 200_000
_UNROLLED_UP_TO = 8  # items of a list, each with a guard of its own


class State:
    """Walks from some roots. Then `guards` are expressions that all hold while the state is as it was."""

    def __init__(self, bind: Callable[[Any], str]) -> None:
        self.guards: list[str] = []
        self.undo = Undo()
        self._bind = bind  # gives the name by which guards can refer to an object
        self._code = Mentions()
        self._seen: dict[Any, Any] = {}
        self._queue: deque[tuple[Any, str]] = deque()  # (object, how the user would write it)
        self._holders: list[tuple[Any, str, set[str]]] = []  # with the attributes followed so far
        self._waiting: defaultdict[Any, list[Any]] = defaultdict(list)  # functions not yet read, by their code

    def run(self, trace: Any, call: Callable[[], Any]) -> Any:
        """Trace `call`, walking on from each function of the user's just before it starts."""

        def on_event(frame: types.FrameType, event: str, _: Any) -> None:
            if event == "call" and frame.f_code in self._waiting and current().trace is trace:
                try:
                    for f in self._waiting.pop(frame.f_code):
                        self._visit_function(f)
                    self.walk(None, "")
                except TraceError as error:
                    trace.fail(error)

        profiler: Any = sys.getprofile()
        sys.setprofile(on_event)
        try:
            return trace.run(call)
        finally:
            sys.setprofile(None if hasattr(profiler, "enable") else profiler)
            getattr(profiler, "enable", int)()  # cProfile can only put itself back

    def walk(self, root: Any, path: str) -> None:
        self._queue.append((root, path))
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for holder in self._holders:  # new code may have mentioned more attributes
                self._follow_attributes(*holder)

    def reached(self, kind: Any) -> list[Any]:
        """The objects of a kind that the walk has met, nearest first."""
        return [thing for key, thing in self._seen.items() if key == id(thing) and isinstance(thing, kind)]

    def mentions(self, name: str) -> bool:
        return name in self._code

    def restore(self) -> TraceError | None:
        """Undo what the traced call changed. If there was anything, give the error to raise."""
        path = self.undo.restore()
        cure = "A compiled function can change only Tensors: keep it in one, or return it and store it outside"
        if path and path.endswith(".training"):
            cure = "Call train() and eval() outside the compiled function"
        return None if path is None else self._error(f"the function changed `{path}`", path, cure)

    def _error(self, what: str, path: str, cure: str) -> TraceError:
        return TraceError(f"cannot compile: {what}. {cure}.{show_position(*self._code.position(path))}")

    def _refuse(self, path: str, objection: str) -> NoReturn:
        cure = "Use it outside the compiled function, and pass the result in as an array or a number"
        if objection == purity.RANDOM:
            cure = "Draw them outside and pass them in, or use nn.Dropout or autograd.extend.Random"
        raise self._error(f"`{path}` is {objection}, which a compiled program cannot replay", path, cure)

    def _guard(self, expression: str, thing: Any, path: str) -> None:
        """Require that `expression` still gives `thing`, and walk on from there."""
        if thing is ABSENT:
            return
        test = f"{expression} is {self._bind(thing)}"
        if is_value(thing) and thing is not None and type(thing) is not bool:
            test = f"({test} or {self._bind(same_value)}({expression}, {self._bind(thing)}))"
        self.guards.append(test)
        self._queue.append((thing, path))

    def _guard_by(self, same: Callable[[Any, Any], bool], thing: Any, before: Any) -> None:
        self.guards.append(f"{self._bind(same)}({self._bind(thing)}, {self._bind(before)})")

    def _visit(self, thing: Any, path: str) -> None:
        is_module = isinstance(thing, types.ModuleType)
        key = (id(thing), path.rpartition(".")[2]) if is_module else id(thing)  # each alias has its own uses
        if key in self._seen or (is_value(thing) and not hasattr(thing, "__dict__")) or isinstance(thing, np.ufunc):
            return
        self._seen[key] = thing
        if len(self._seen) > _MAX_OBJECTS:
            self._refuse(path, f"part of more than {_MAX_OBJECTS:,} objects")
        if is_module:
            self._holders.append((thing, path, set()))
        elif isinstance(thing, (types.MethodType, staticmethod, classmethod)):
            owner = getattr(thing, "__self__", None)
            self._queue += [(thing.__func__, path), (owner, path.rpartition(".")[0] or "self")]
        elif isinstance(thing, (property, functools.cached_property, functools.partial)):
            self._queue += [(getattr(thing, part, None), path) for part in ("fget", "fset", "func", "args", "keywords")]
        elif inspect.isroutine(thing) or isinstance(thing, type) or purity.is_wrapper(thing):
            self._visit_callable(thing, path)
        elif not purity.is_constant(thing):
            self._visit_object(thing, path)

    def _visit_callable(self, f: Any, path: str) -> None:
        if inspect.isbuiltin(f) and not isinstance(f.__self__, types.ModuleType):
            self._queue.append((f.__self__, path))
        if objection := purity.against_calling(f):
            self._refuse(path, objection)
        if purity.is_pure(purity.home_of(f)):  # but it may wrap the user's code, as grad, jit and primitive do
            inner = [getattr(f, "__wrapped__", None), getattr(f, "rules", None), *getattr(f, "registry", {}).values()]
            self._queue += [(part, path) for part in inner]
        elif isinstance(f, type):
            self._holders.append((f, path, set()))
        else:
            self.guards.append(f"{self._bind(f)}.__code__ is {self._bind(f.__code__)}")
            self.undo.contents(vars(f), path)
            self._holders.append((f, path, {"__wrapped__"}))
            self._waiting[f.__code__].append(f)

    def _visit_function(self, f: Any) -> None:
        code, scope = f.__code__, f.__globals__
        for name, is_import in list(self._code.read(code, scope)):
            if is_import:
                if name not in sys.modules and not purity.is_pure(name):
                    self._refuse(name, "a module that is imported inside the function")
                self._queue += [(sys.modules.get(module), module) for module in (name, package_of(name))]
            elif (id(scope), name) not in self._seen:
                self._seen[id(scope), name] = scope
                self._guard(f"{self._bind(scope)}[{name!r}]", self.undo.item(scope, name), name)
                if name not in scope:
                    self._queue.append((getattr(builtins, name, None), name))
        for name, cell in zip(code.co_freevars, f.__closure__ or (), strict=True):
            if name != "__class__":
                self._guard(f"{self._bind(cell)}.cell_contents", self.undo.attribute(cell, "cell_contents", name), name)
        defaults = zip(code.co_varnames[: code.co_argcount][::-1], (f.__defaults__ or ())[::-1], strict=False)
        self._queue += [(thing, name) for name, thing in [*defaults, *(f.__kwdefaults__ or {}).items()]]
        if f.__defaults__:
            self.guards.append(f"{self._bind(f)}.__defaults__ is {self._bind(f.__defaults__)}")

    def _visit_object(self, thing: Any, path: str) -> None:
        if objection := purity.against_holding(thing):
            self._refuse(path, objection)
        if isinstance(thing, np.ndarray):
            return self._guard_by(same_bits, thing, self.undo.array(thing, path))
        if isinstance(thing, (dict, list, set, deque)):
            self.undo.contents(thing, path)
            name = self._bind(thing)
            if isinstance(thing, list) and len(thing) <= _UNROLLED_UP_TO:
                self.guards.append(f"len({name}) == {len(thing)}")
                for k, item in enumerate(thing):
                    self._guard(f"{name}[{k}]", item, f"{path}[{k}]")
            else:
                self._guard_by(same_items, thing, list(thing))
            for key, item in thing.items() if isinstance(thing, dict) else ():
                self._guard(f"{name}[{self._bind(key)}]", item, f"{path}[{key!r}]" if is_value(key) else path)
        if isinstance(thing, purity.CONTAINERS):  # of a dict, the keys
            self._queue += [(item, f"{path}[{k}]") for k, item in enumerate(thing) if not is_value(item)]
        if hasattr(thing, "__dict__"):
            stored = self._bind(vars(thing))
            self.guards.append(f"{self._bind(thing)}.__dict__ is {stored} and len({stored}) == {len(vars(thing))}")
            for attribute in vars(thing):  # first, so that an error names the attribute
                self.undo.item(vars(thing), attribute, f"{path}.{attribute}")
            self.undo.contents(vars(thing), path)
        if type(thing).__module__ != "builtins":
            self._holders.append((thing, path, set()))

    def _wanted(self, holder: Any, path: str, stored: dict[str, Any], classes: Iterable[type]) -> set[str]:
        """The attributes of `holder` that the reached code might use."""
        code, uses = self._code, self._code.uses(path)
        mentioned = code.attributes | {name for name in code.methods if callable(stored.get(name, callable))}
        if isinstance(holder, types.ModuleType):
            everything = code.reflects and not purity.is_pure(holder.__name__)
            return uses if uses is not None else mentioned | set(stored if everything else ())
        if purity.is_ours(type(holder)) and not isinstance(holder, type):
            return mentioned | {name for name in stored if not name.startswith("_")}
        wanted = mentioned | {name for name, x in stored.items() if code.reflects or purity.holds_tensors(x)}
        for base in classes:
            if purity.is_ours(base):
                wanted |= purity.names_used_by(base)
            elif purity.is_pure(base.__module__):  # its code is not read, so it may use any attribute
                wanted |= set(stored if base is type(holder) and base is not types.SimpleNamespace else ())
            elif package_of(base.__module__) not in sys.stdlib_module_names:
                wanted |= {name for name in vars(base) if code.reflects or name.startswith("__")}
        return wanted

    def _follow_attributes(self, holder: Any, path: str, done: set[str]) -> None:
        is_module, is_class = isinstance(holder, types.ModuleType), isinstance(holder, type)
        stored = {} if is_class else getattr(holder, "__dict__", {})
        classes = () if is_module or inspect.isfunction(holder) else (holder if is_class else type(holder)).__mro__
        for name in sorted(self._wanted(holder, path, stored, classes) - done):
            done.add(name)
            here = f"{path}.{name}"
            if is_module and purity.is_pure(holder.__name__):  # taken as constant, but np.random must be found
                self._queue.append((getattr(holder, name, None) if name == "random" else stored.get(name), here))
                continue
            thing = self.undo.item(stored, name, here) if is_module else stored.get(name, ABSENT)
            self._guard(f"{self._bind(stored)}[{name!r}]", thing, here)
            for k, base in enumerate(classes):
                is_data_dunder = name.startswith("__") and not inspect.isfunction(vars(base).get(name))
                if purity.is_pure(base.__module__) or is_data_dunder:
                    continue
                member = self.undo.attribute(base, name, here)
                if not isinstance(member, types.MemberDescriptorType):
                    self._guard(f"{self._bind(vars(base))}[{name!r}]", member, here)
                elif not is_class:  # a slot
                    self._guard(f"{self._bind(holder)}.{name}", self.undo.attribute(holder, name, here), here)
                for subclass in classes[:k] if member is not ABSENT else ():  # which may come to override it
                    self.guards.append(f"({name!r} in {self._bind(vars(subclass))}) is {name in vars(subclass)}")
