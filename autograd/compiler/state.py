"""The Python state that a function can reach: guarded so that no program goes stale, and kept unchanged.

The walk starts at the function and follows closures, the globals that its code names, containers, and
the attributes whose names any reached code mentions. What it cannot inspect or replay, it refuses.
"""

import builtins
import dis
import enum
import functools
import inspect
import operator
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from ..arrays import same_bits
from ..caller import OUR_PACKAGES, package_of, show_position
from ..mode import TraceError
from ..operand import Operand

_PURE = OUR_PACKAGES | {
    *("numpy", "math", "cmath", "builtins", "operator", "functools", "itertools", "collections"),
    *("typing", "contextlib", "dataclasses", "enum", "abc", "copy", "types", "numbers"),
}
_PURE_PREFIXES = ("scipy.special", "scipy.linalg")
_IMPURE = {
    *(print, input, open, eval, exec, globals, breakpoint, __import__, id),
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.save, np.savez, np.savetxt, np.seterr),
}
# Code that uses one of these can read attributes that it does not name.
_REFLECTION = {
    "getattr",
    "hasattr",
    "setattr",
    "vars",
    "__dict__",
    "attrgetter",
    "asdict",
    "astuple",
    "replace",
}
_REFLECTION |= {"copy", "deepcopy", "__getattribute__"}
_NOT_WHEN_CALLED = {"__init__", "__post_init__", "__new__", "__del__", "__init_subclass__", "__repr__"}
_NOT_WHEN_CALLED |= {"__getstate__", "__setstate__", "__reduce__", "__annotate__", "__annotate_func__"}
_VALUES = (
    int,
    float,
    complex,
    str,
    bytes,
    np.generic,
    np.dtype,
    range,
    slice,
    types.NoneType,
    types.EllipsisType,
    types.NotImplementedType,
)
_SEQUENCES = (list, tuple, deque, set, frozenset)
_INSPECTABLE = (object, dict, defaultdict, types.SimpleNamespace, *_SEQUENCES)
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_MAX_OBJECTS = 200_000
_ABSENT: Any = object()


def is_value(thing: Any) -> bool:
    return isinstance(thing, _VALUES)


def same_value(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and is_value(a) and repr(a) == repr(b))


def _same_items(now: Any, before: list[Any]) -> bool:
    return len(now) == len(before) and (
        all(map(operator.is_, now, before)) or all(map(same_value, now, before))
    )


def _is_pure(module: str | None) -> bool:
    module = module or ""
    return (
        package_of(module).lstrip("_") in _PURE or module.startswith(_PURE_PREFIXES)
    ) and ".random" not in module


def _is_ours(kind: type) -> bool:
    return package_of(kind.__module__) in OUR_PACKAGES


def _holds_tensors(thing: Any, depth: int = 8) -> bool:
    if isinstance(thing, (dict, list, tuple)) and depth:
        return any(
            _holds_tensors(x, depth - 1) for x in (thing.values() if isinstance(thing, dict) else thing)
        )
    return any(map(_is_ours, type(thing).__mro__))


@functools.lru_cache(maxsize=64)
def _names_used_by(kind: type) -> frozenset[str]:
    """The attributes that one of our own classes defines or uses."""
    functions = [getattr(member, "fget", member) for member in vars(kind).values()]
    return frozenset(vars(kind)).union(*(f.__code__.co_names for f in functions if inspect.isfunction(f)))


class State:
    """Walks from some roots. Then `guards` are expressions that all hold while the state is as it was."""

    def __init__(self, bind: Callable[[Any], str]) -> None:
        self.guards: list[str] = []
        self._bind = bind
        self._seen: dict[int, Any] = {}
        self._queue: deque[tuple[Any, str]] = deque()
        self._holders: list[tuple[Any, str, set[str]]] = []  # with the attributes followed so far
        self._undo: list[
            tuple[str, Callable[[], bool], Callable[[], Any]]
        ] = []  # (path, is unchanged, restore)
        self._positions: dict[str, tuple[str, int]] = {}  # every name that reached code mentions
        self._attributes: set[str] = set()
        self._after: defaultdict[str, set[str | None]] = defaultdict(
            set
        )  # x -> {y: `x.y` occurs; None: `x` alone}
        self._reflective = False
        self._home = ("<unknown>", 0)

    def walk(self, root: Any, path: str) -> None:
        self._queue.append((root, path))
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            for holder in self._holders:
                self._follow_attributes(*holder)

    def reaches(self, identity: int) -> bool:
        return identity in self._seen

    def restore(self) -> TraceError | None:
        """Undo what the traced call changed. If there was anything, give the error to raise."""
        changed = [(path, restore) for path, unchanged, restore in self._undo if not unchanged()]
        for _, restore in changed:
            restore()
        cure = (
            "A compiled function can change only Tensors: keep it in one, or return it and store it outside"
        )
        return (
            self._error(f"the function changed `{changed[0][0]}`", changed[0][0], cure) if changed else None
        )

    def _error(self, what: str, path: str, cure: str) -> TraceError:
        names = [name for name in path.replace("[", ".").split(".") if name in self._positions]
        position = self._positions[names[-1]] if names else self._home
        return TraceError(f"cannot compile: {what}. {cure}.{show_position(*position)}")

    def _refuse(self, path: str, module: str, kind: str) -> NoReturn:
        cure = "Use it outside the compiled function, and pass the result in as an array or a number"
        if "random" in module:
            kind = "a raw source of random numbers"
            cure = "Draw them outside and pass them in, or use nn.Dropout or autograd.extend.Random"
        raise self._error(f"`{path}` is {kind}, which a compiled program cannot replay", path, cure)

    def guard(self, expression: str, thing: Any, path: str) -> None:
        """Require that `expression` still gives `thing`, and walk on from there."""
        name = self._bind(thing)
        test = f"{expression} is {name}"
        if is_value(thing) and thing is not None and type(thing) is not bool:
            test = f"({test} or {self._bind(same_value)}({expression}, {name}))"
        self.guards.append(test)
        self._queue.append((thing, path))

    def protect(self, container: Any, path: str) -> None:
        """Notice and undo a change to a dict, list, set or deque."""
        before = container.copy()
        items = (lambda d: [*d, *d.values()]) if isinstance(container, dict) else list
        refill = container.update if isinstance(container, (dict, set)) else container.extend
        saved = items(container)
        self._undo.append(
            (path, lambda: _same_items(items(container), saved), lambda: (container.clear(), refill(before)))
        )

    def _protect_slot(
        self, path: str, get: Callable[[], Any], put: Callable[[Any], Any], drop: Callable[[], Any]
    ) -> Any:
        def read() -> Any:
            try:
                return get()
            except (KeyError, AttributeError, ValueError):
                return _ABSENT

        before = read()
        self._undo.append(
            (path, lambda: same_value(read(), before), lambda: drop() if before is _ABSENT else put(before))
        )
        return before

    def _protect_attribute(self, owner: Any, name: str, path: str) -> Any:
        """Only for attributes that are plain storage, so that reading one runs no code."""
        stored = isinstance(owner, (type, types.ModuleType))
        return self._protect_slot(
            path,
            lambda: vars(owner)[name] if stored else getattr(owner, name),
            lambda before: setattr(owner, name, before),
            lambda: delattr(owner, name),
        )

    def _visit(self, thing: Any, path: str) -> None:
        key = (id(thing), path) if isinstance(thing, types.ModuleType) and path.count(".") < 4 else id(thing)
        if key in self._seen or is_value(thing) or isinstance(thing, (np.ufunc, enum.Enum)):
            return
        self._seen[key] = thing  # type: ignore[index]
        if len(self._seen) > _MAX_OBJECTS:
            self._refuse(path, "", f"part of more than {_MAX_OBJECTS:,} objects")
        if isinstance(thing, np.ndarray):
            self._visit_array(thing, path)
        elif isinstance(thing, types.ModuleType):
            self._holders.append((thing, path, set()))
        elif isinstance(thing, (types.MethodType, staticmethod, classmethod)):
            self._queue += [
                (thing.__func__, path),
                (getattr(thing, "__self__", None), path.rpartition(".")[0] or "self"),
            ]
            self._attributes.add(getattr(thing, "__name__", ""))
        elif isinstance(thing, (property, functools.cached_property, functools.partial)):
            parts = ("fget", "fset", "func", "args", "keywords")
            self._queue += [(getattr(thing, part, None), path) for part in parts]
        elif inspect.isroutine(thing) or isinstance(thing, type) or hasattr(thing, "__wrapped__"):
            self._visit_callable(thing, path)
        else:
            self._visit_object(thing, path)

    def _visit_array(self, array: Any, path: str) -> None:
        if array.dtype.hasobject or hasattr(array, "mask"):
            self._refuse(path, "", "an array of objects or a masked array")
        before = array.copy("K")
        self.guards.append(f"{self._bind(same_bits)}({self._bind(array)}, {self._bind(before)})")
        self._undo.append((path, lambda: same_bits(array, before), lambda: np.copyto(array, before)))

    def _visit_callable(self, f: Any, path: str) -> None:
        owner = getattr(f, "__self__", None)
        module = getattr(f, "__module__", None) or getattr(f, "__objclass__", type(owner)).__module__
        if inspect.isfunction(f):
            module = f.__globals__.get("__name__", module)  # functools.wraps overwrites __module__
        elif hasattr(f, "__wrapped__"):
            module = type(f).__module__
        if inspect.isbuiltin(f) and not isinstance(owner, (types.ModuleType, types.NoneType)):
            self._queue.append((owner, path))
        if any(f is impure for impure in _IMPURE):
            self._refuse(path, "", "input, output or reflection")
        if _is_pure(module):  # but it may wrap the user's code, as grad, jit and primitive do
            self._queue += [(getattr(f, "__wrapped__", None), path), (getattr(f, "rules", None), path)]
        elif package_of(module) in sys.stdlib_module_names or package_of(module) == "numpy":
            self._refuse(path, module, f"from the module {module}")
        elif inspect.isfunction(f):
            self._visit_function(f, path)
        elif isinstance(f, type):
            self._holders.append((f, path, set()))
        else:
            self._refuse(path, module, "compiled code that was not wrapped with autograd.primitive")

    def _visit_function(self, f: Any, path: str) -> None:
        code, scope = f.__code__, f.__globals__
        if self._home[1] == 0:
            self._home = (code.co_filename, code.co_firstlineno)
        self.guards.append(f"{self._bind(f)}.__code__ is {self._bind(code)}")
        for name in self._read_code(code):
            if (id(scope), name) in self._seen:
                continue
            self._seen[id(scope), name] = scope  # type: ignore[index]
            access = (
                functools.partial(method, name)
                for method in (scope.__getitem__, scope.__setitem__, scope.pop)
            )
            if (thing := self._protect_slot(name, *access)) is not _ABSENT:
                self.guard(f"{self._bind(scope)}[{name!r}]", thing, name)
            else:
                self._queue.append((getattr(builtins, name, None), name))
        for name, cell in zip(code.co_freevars, f.__closure__ or (), strict=True):
            if (
                name != "__class__"
                and (thing := self._protect_attribute(cell, "cell_contents", name)) is not _ABSENT
            ):
                self.guard(f"{self._bind(cell)}.cell_contents", thing, name)
        defaults = [
            *zip(code.co_varnames[: code.co_argcount][::-1], (f.__defaults__ or ())[::-1], strict=False)
        ]
        self._queue += [(thing, name) for name, thing in [*defaults, *(f.__kwdefaults__ or {}).items()]]
        self.protect(vars(f), path)
        if vars(f):
            self._holders.append((f, path, {"__wrapped__"}))

    def _read_code(self, code: types.CodeType) -> list[str]:
        """Note the names that this code and the code nested in it mention. Gives the global ones."""
        found, loaded = [], None
        for step in dis.get_instructions(code):
            kind, name = step.opname, step.argval
            if kind == "EXTENDED_ARG":
                continue
            is_attribute = "ATTR" in kind or kind in ("LOAD_METHOD", "IMPORT_FROM")
            if loaded is not None:
                self._after[loaded].add(name if is_attribute else None)
            loaded = None
            if isinstance(name, types.CodeType):
                found += self._read_code(name)
            elif is_attribute or kind.endswith(("GLOBAL", "DEREF", "_NAME")):
                position = (
                    code.co_filename,
                    (step.positions and step.positions.lineno) or code.co_firstlineno,
                )
                if kind.startswith("STORE") or name not in self._positions:
                    self._positions[name] = position
                loaded = name
                self._reflective |= name in _REFLECTION and not (is_attribute and name in ("copy", "replace"))
                if is_attribute:
                    self._attributes.add(name)
                elif kind == "IMPORT_NAME":
                    if name not in sys.modules and not _is_pure(name):
                        self._refuse(name, name, "a module that is imported inside the function")
                    self._queue += [(sys.modules.get(module), module) for module in (name, package_of(name))]
                elif not kind.endswith("DEREF"):
                    found.append(name)
        return found

    def _visit_object(self, thing: Any, path: str) -> None:
        kind = type(thing)
        if package_of(kind.__module__) in ("autograd", "typing") or kind is object or thing is np.s_:
            return  # Tensors and their kin: the trace sees to them
        if inspect.isdatadescriptor(thing) and _is_pure(kind.__module__):
            return  # such as a named tuple's field, whose value is reached through the tuple
        if hasattr(kind, "__next__"):
            self._refuse(path, "", "an iterator")
        if hasattr(kind, "__array__") and not isinstance(thing, Operand):
            self._refuse(path, "", f"a {kind.__name__} (call .to_numpy() on it first)")
        for base in kind.__mro__:
            opaque = (
                base.__flags__ & _WRITTEN_IN_C and base not in _INSPECTABLE and not issubclass(base, dict)
            )
            if opaque or (base.__module__ == "os" or ".random" in base.__module__):
                self._refuse(path, base.__module__, f"a {kind.__name__}")
        name = self._bind(thing)
        if isinstance(thing, dict):
            self.protect(thing, path)
            self.guards.append(f"{self._bind(_same_items)}({name}, {self._bind(list(thing))})")
            for key, item in thing.items():
                self.guard(f"{name}[{self._bind(key)}]", item, f"{path}[{key!r}]")
        elif isinstance(thing, _SEQUENCES):
            if not isinstance(thing, (tuple, frozenset)):
                self.protect(thing, path)
                if isinstance(thing, list) and len(thing) <= 8:
                    self.guards.append(f"len({name}) == {len(thing)}")
                    for k, item in enumerate(thing):
                        self.guard(f"{name}[{k}]", item, f"{path}[{k}]")
                else:
                    self.guards.append(f"{self._bind(_same_items)}({name}, {self._bind(list(thing))})")
            self._queue += [(item, f"{path}[{k}]") for k, item in enumerate(thing) if not is_value(item)]
        if hasattr(thing, "__dict__"):
            stored = self._bind(vars(thing))
            self.guards.append(f"{name}.__dict__ is {stored} and len({stored}) == {len(vars(thing))}")
            for attribute in vars(thing):  # first, so that an error names the attribute
                self._protect_attribute(thing, attribute, f"{path}.{attribute}")
            self.protect(vars(thing), path)
        if kind.__module__ != "builtins":
            self._holders.append((thing, path, set()))

    def _wanted(self, holder: Any, path: str, stored: dict[str, Any], classes: Iterable[type]) -> set[str]:
        """The attributes of `holder` that the reached code might use."""
        uses = self._after.get(path.rpartition(".")[2], {None})
        if isinstance(holder, types.ModuleType):
            if None not in uses:  # only ever written `module.name`, so exactly these
                return {name for name in uses if name}
            return self._attributes | set(
                stored if self._reflective and not _is_pure(holder.__name__) else ()
            )
        if _is_ours(type(holder)) and not isinstance(holder, type):
            return self._attributes | {name for name in stored if not name.startswith("_")}
        wanted = self._attributes | {
            name for name, thing in stored.items() if self._reflective or _holds_tensors(thing)
        }
        for base in classes:
            if _is_ours(base):
                wanted |= _names_used_by(base)
            elif _is_pure(base.__module__):
                wanted |= set(stored) if base is type(holder) and base is not types.SimpleNamespace else set()
            elif package_of(base.__module__) not in sys.stdlib_module_names:
                for name, member in vars(base).items():
                    if (inspect.isfunction(member) and name.startswith("__")) or (
                        self._reflective and name[:2] != "__"
                    ):
                        wanted.add(name)
        constructed = isinstance(holder, type) and None in uses
        return wanted - (
            _NOT_WHEN_CALLED - {"__init__", "__post_init__", "__new__"} if constructed else _NOT_WHEN_CALLED
        )

    def _follow_attributes(self, holder: Any, path: str, done: set[str]) -> None:
        is_module, is_class = isinstance(holder, types.ModuleType), isinstance(holder, type)
        stored = {} if is_class else getattr(holder, "__dict__", {})
        classes = (
            () if is_module or inspect.isfunction(holder) else (holder if is_class else type(holder)).__mro__
        )
        for name in sorted(self._wanted(holder, path, stored, classes) - done):
            done.add(name)
            here = f"{path}.{name}"
            if is_module and _is_pure(holder.__name__):  # assumed constant, but np.random must be found
                self._queue.append(
                    (getattr(holder, name, None) if name == "random" else stored.get(name), here)
                )
                continue
            if is_module:
                self._protect_attribute(holder, name, here)
            if name in stored:
                self.guard(f"{self._bind(stored)}[{name!r}]", stored[name], here)
            for base in classes:
                if _is_pure(base.__module__) or (
                    name.startswith("__") and not inspect.isfunction(vars(base).get(name))
                ):
                    continue
                member = self._protect_attribute(base, name, here)
                if isinstance(member, types.MemberDescriptorType):  # a slot
                    if not is_class and (thing := self._protect_attribute(holder, name, here)) is not _ABSENT:
                        self.guard(f"{self._bind(holder)}.{name}", thing, here)
                elif member is not _ABSENT:
                    self.guard(f"{self._bind(vars(base))}[{name!r}]", member, here)
