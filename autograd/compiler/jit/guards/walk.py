"""The walk: from a function to every slot of Python state that the code read so far could reach."""

import builtins
import functools
import gc
import inspect
import operator
import sys
import types
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from contextvars import Context
from importlib import import_module
from importlib.util import resolve_name
from typing import Any

import numpy as np

from ....arrays.caller import package_of
from ....arrays.tensor import Tensor
from . import purity
from .holders import Framework, Holder, Route, namespace
from .mentions import BY_STRING, COMPARING_FUNCTIONS, REFLECTION, Mentions, is_template
from .purity import home_of, is_framework, is_library, is_unread, is_users
from .slots import Attribute, Cache, Contents, Draws, Elements, Field, Item, Slot, is_value

_MAX_OBJECTS = 200_000
_WRAPPERS = {types.MethodType, staticmethod, classmethod, property, functools.cached_property, functools.partial}
_WRAPPERS |= {functools.partialmethod, np.vectorize}
_PARTS = {"__wrapped__", "__func__", "__self__", "fget", "fset", "fdel", "func", "args", "keywords", "pyfunc"}
_PARTS |= {"forward", "rules", "prepare"}  # of a primitive
_VIEWS = {types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items()), operator.itemgetter}
_VIEWS |= {getattr(builtins, "frozendict", types.MappingProxyType)}  # from Python 3.15
_CONSTANTS = {object, np.ufunc, np.finfo, types.GenericAlias, types.UnionType, types.MemberDescriptorType}
# A generator's state shows whether it was drawn from, unless code uses one of these.
_BEYOND_DRAWS = {"spawn", "jumped", "seed", "set_state", "setstate", "get_state", "getstate", "bit_generator"}
_CACHED: type = type(functools.cache(len))


class Refusal(BaseException):
    """Its arguments are a route and an objection. The traced code's `except Exception` does not stop it."""


class Walk:
    def __init__(self) -> None:
        self.code, self.framework = Mentions(), Framework()
        self.slots: dict[tuple[Any, ...], tuple[Slot, Route]] = {}
        self.things: dict[tuple[Any, ...], tuple[Any, Route]] = {}
        self.holders: list[Holder] = []
        self.waiting: defaultdict[int, list[tuple[Any, Route]]] = defaultdict(list)  # functions, by their code's id
        self.known: dict[int, types.CodeType] = {}  # the code that may run: it has been read, or is trusted
        self._generators: list[Route] = []
        self._keys: dict[int, list[str]] = {}
        self._queue: deque[tuple[Any, Route]] = deque()

    def go_on(self, *roots: tuple[Any, Route]) -> None:
        """Walk until nothing new is found. New code may have mentioned more of what old holders have."""
        self._queue += roots
        while True:
            while self._queue:
                self._visit(*self._queue.popleft())
            for holder in self.holders:
                self._follow(holder)
            if not self._queue:
                break
        if self._generators and (_BEYOND_DRAWS & self.code.names or "deepcopy" in self.code.positions):
            raise Refusal(self._generators[0], purity.RANDOM)

    def slot(self, kind: type[Slot], owner: Any, key: Any, route: Route) -> Slot:
        index = kind, id(owner), key
        slot, first = self.slots.get(index) or (kind(owner, key), route)
        self.slots[index] = slot, first if first.traced else route
        return slot

    def watch_global_generator(self) -> None:
        self.slot(Draws, np.random.random.__self__, None, Route("np.random"))  # type: ignore[attr-defined]

    def read(self, f: Any, route: Route) -> None:
        """Walk on from one of the user's functions, which is about to run."""
        scope, code = f.__globals__, f.__code__
        for found in self.code.read(code, scope):
            if isinstance(found, types.CodeType):
                if route.traced:  # it will not be seen to start again, so its other closures are read now
                    self.known[id(found)] = found
                    for other, other_route in self.waiting.pop(id(found), []):
                        self.read(other, other_route._replace(traced=True))
            elif found.kind == "global":
                here = route._replace(path=found.value, name=found.value)
                self._step(Item, scope, found.value, here)
                if found.value not in scope:
                    self._queue.append((getattr(builtins, found.value, None), here))
            else:
                self._import(resolve_name(found.value, scope.get("__package__")), route)
        for name, cell in zip(code.co_freevars, f.__closure__ or (), strict=True):
            self._step(Field, cell, "cell_contents", route._replace(path=name, name=name))
        self.slot(Field, f, "__code__", route)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(f, name):
                self._step(Field, f, name, route.to(f".{name}"))

    def _import(self, name: str, route: Route) -> None:
        if name in sys.modules or is_library(name):
            self._queue += [(import_module(x), route._replace(path=x, name=None)) for x in (name, package_of(name))]
        else:
            self._refuses(route._replace(path=name), "a module that is first imported inside the function")

    def _step(self, kind: type[Slot], owner: Any, key: Any, route: Route) -> None:
        """Note a slot, and walk on from what it holds."""
        slot = self.slot(kind, owner, key, route)
        if type(slot.before) is getattr(types, "LazyImportType", None):
            with suppress(ImportError):  # it is then refused
                slot.before = Context().run(slot.before.resolve)  # outside the trace, as a plain import would have been
                slot.restore()
        self._queue.append((slot.before, route._replace(slots=(*route.slots, slot))))

    def _parts(self, parts: Iterable[Any], route: Route) -> None:
        self._queue += [(part, route.to()) for part in parts]

    def _hold(self, thing: Any, route: Route) -> None:
        keys = self._keys.setdefault(id(thing), [key for key in namespace(thing) if isinstance(key, str)])
        self.holders.append(Holder(thing, route, keys, self.code, self.framework))
        self._follow(self.holders[-1])

    def _refuses(self, route: Route, objection: str | None) -> bool:
        """A primitive's forward function may use what it likes, as it is not replayed. But a trace adds a draw."""
        if objection and (route.traced or objection == purity.RANDOM):
            raise Refusal(route, objection)
        return objection is not None

    def _visit(self, thing: Any, route: Route) -> None:
        kind, key = type(thing), (id(thing), route.name, route.traced)
        self.code.compares |= kind is str and is_template(thing)
        if key in self.things or kind in _CONSTANTS or (is_value(thing) and not is_users(kind.__module__)):
            return
        self.things[key] = thing, route
        if len(self.things) > _MAX_OBJECTS:
            raise Refusal(route, f"part of more than {_MAX_OBJECTS:,} objects")
        is_descriptor = inspect.isfunction(getattr(kind, "__get__", None))  # written in Python
        if isinstance(thing, types.ModuleType):
            self._hold(thing, route)
        elif isinstance(thing, Tensor):
            if is_users(home_of(kind)):  # the trace sees to all but what a subclass adds
                self._visit_class(kind, route)
                self._hold(thing, route)
        elif kind in _WRAPPERS or purity.is_engine(home_of(kind)):
            self._parts([getattr(thing, part, None) for part in sorted(_PARTS)], route)
            if kind not in _WRAPPERS and namespace(thing):  # such as a compiled function, which may be given attributes
                self._hold(thing, route)
        elif kind in _VIEWS:
            self._parts(gc.get_referents(thing), route)
        elif kind is _CACHED:
            self._parts(self.slot(Cache, thing, None, route).before.values(), route)
        elif isinstance(thing, type) or (inspect.isroutine(thing) and not is_descriptor):
            self._visit_callable(thing, route)
        elif kind in (operator.attrgetter, operator.methodcaller):
            self.code.reflect("attrgetter")
        elif kind is types.GetSetDescriptorType:
            self._refuses(route, "an attribute of compiled code")
        elif (generator := purity.generator_in(thing)) is not None:
            self.slot(Draws, generator, None, route)
            if not route.path.endswith("._random_state"):  # which every distribution of SciPy's has
                self._generators.append(route)
        elif inspect.isdatadescriptor(thing) and is_library(home_of(kind)):  # such as a named tuple's field
            self._parts([getattr(thing, "fget", None)], route)
        elif home_of(kind) != "typing" and not self._refuses(route, purity.against_holding(thing)):
            self._hold(thing, route)
            if not is_unread(home_of(kind)):
                self.slot(Field, thing, "__class__", route)
                self._visit_class(kind, route)

    def _visit_callable(self, f: Any, route: Route) -> None:
        if self._refuses(route, purity.against_calling(f)):
            return
        if is_library(home_of(f)):
            name = getattr(f, "__name__", None)
            if name in REFLECTION or (name in BY_STRING and route.name != name):
                self.code.reflect(name)
            self.code.catches |= name == "suppress"
            self.code.compares |= name in COMPARING_FUNCTIONS or (f is str and route.name != name)
        if isinstance(f, type):
            self.code.names_array_type |= f is np.ndarray or issubclass(f, np.floating)
            self._visit_class(f, route)
        elif is_library(home_of(f)):
            self._visit_handed(f, route)
        else:
            self._hold(f, route)
            if id(f.__code__) in self.known:  # another closure of this code has run, so this one will not be seen to
                self.read(f, route)
            else:
                self.waiting[id(f.__code__)].append((f, route))

    def _visit_handed(self, f: Any, route: Route) -> None:
        """Trust goes to a library's code, and not to what that code was handed, as by `grad` or `fit`."""
        if not isinstance(owner := getattr(f, "__self__", None), types.ModuleType):
            self._parts([owner, getattr(f, "registry", None)], route)
        if inspect.isfunction(f) and f.__closure__:
            self._hold(f, route)
            for name, cell in zip(f.__code__.co_freevars, f.__closure__, strict=True):
                held = Field(cell, "cell_contents").before
                is_own_cache = not (callable(held) or isinstance(held, (tuple, list, np.ndarray)))
                if is_framework(home_of(f)) or not is_own_cache:
                    is_wrapped = held is getattr(f, "__wrapped__", None)  # the user knows it by the wrapper's name
                    self._queue.append((held, route._replace(path=route.path if is_wrapped else name, name=None)))

    def _visit_class(self, kind: type, route: Route) -> None:
        for base in (*kind.__mro__, *inspect.getmro(type(kind))):
            key = id(base), type, route.traced
            if key not in self.things and not is_unread(home_of(base)):
                self.things[key] = base, route
                self._hold(base, route.to())

    def _follow(self, holder: Holder) -> None:
        thing, route = holder.thing, holder.route
        if isinstance(thing, types.ModuleType) and not holder.is_users:
            return self._follow_library(holder)
        if isinstance(thing, np.ndarray):
            self.slot(Elements, thing, None, route)
        elif isinstance(thing, purity.CONTAINERS) and None not in holder.done:
            self._follow_contents(holder)
        for kind, name, is_named in holder.newly_wanted():
            here = route.to(f".{name}", name if is_named else None)
            if name.startswith("_") and holder.keeps_to_itself(name):
                self.slot(kind, thing, name, here)
            else:
                self._step(kind, thing, name, here)

    def _follow_library(self, holder: Holder) -> None:
        """Only what is really taken from it is looked up, as that may load a part of it, or warn."""
        module, uses = holder.thing, holder.uses
        if None in uses and purity.is_random(module.__name__):
            self._refuses(holder.route, purity.RANDOM)
        if None in uses and package_of(module.__name__) in ("numpy", "autograd"):  # as for getattr(np, name)
            self.watch_global_generator()
        for name in sorted(holder.named() - holder.done):
            if name in uses or name in vars(module) or name == "random":
                holder.done.add(name)
                member, here = getattr(module, name, None), holder.route.to(f".{name}", name)
                if name in vars(module):
                    self.slot(Attribute, module, name, here)
                if package_of(home_of(type(member))) != "scipy":  # such as stats.norm, which is a constant
                    self._queue.append((member, here))

    def _follow_contents(self, holder: Holder) -> None:
        thing, route, uses = holder.thing, holder.route, holder.uses
        keys = [use for use in uses if isinstance(use, tuple)]
        if type(thing) is dict and len(keys) == len(uses) and not self.code.reflects:  # such as `config["lr"]`
            for key in sorted(set(keys) - holder.done, key=repr):
                holder.done.add(key)
                self._step(Item, thing, key[0], route.to(f"[{key[0]!r}]", key))
            return
        holder.done.add(None)
        if isinstance(thing, (tuple, frozenset)):
            pairs = list(enumerate(thing))
        else:
            slot: Any = self.slot(Contents, thing, None, route)
            pairs, route = slot.pairs(), route._replace(slots=(*route.slots, slot))
        for index, item in pairs:
            if type(item) not in (float, int, str) or type(index) not in (int, str) or is_template(item):
                self._parts([index, item], route.to(f"[{index!r}]" if is_value(index) else ""))
        if isinstance(thing, defaultdict):
            self._parts([thing.default_factory], route)
