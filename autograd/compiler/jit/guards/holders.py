"""A holder is an object, class or module with attributes, of which code may use only some."""

import inspect
from collections.abc import Callable, Iterator
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ....arrays.tensor import Tensor
from ....transforms.tree import leaves
from .mentions import Mentions, Name
from .purity import CONTAINERS, has_library_base, home_of, is_engine, is_framework, is_users
from .slots import Attribute, Bind, Field, Slot

_SPECIAL_METHODS = {name for name in (*dir(int), *dir(list), "__call__", "__getattr__") if name.startswith("__")}
_AS_A_WHOLE = {None, *dir(object)}  # the uses of an object that can lead to any of its attributes
_NAMES_TESTED_SINGLY = 2  # for more, one test of them all is quicker


class Route(NamedTuple):
    """How the walk came to something."""

    path: str  # as the user would write it
    name: Name = None  # by which code gets it; None if code could have it under any name
    slots: tuple[Slot, ...] = ()
    traced: bool = True  # and not only by a primitive's forward function, which runs again at every call
    is_argument: bool = False  # which the entry function guards by itself

    def to(self, suffix: str = "", name: Name = None) -> "Route":
        return Route(self.path + suffix, name, self.slots, self.traced)


def namespace(thing: Any) -> Any:
    return vars(thing) if type(thing).__dictoffset__ else {}


def _is_method(member: Any) -> bool:
    return callable(member) or (hasattr(type(member), "__get__") and not inspect.isdatadescriptor(member))


def _is_cell(thing: Any) -> bool:
    """Whether the trace sees to all that it holds."""
    return (isinstance(thing, Tensor) or is_engine(type(thing).__module__)) and not type(thing).__dictoffset__


class Framework(Mentions):
    """Its code reflects only to search a model, and so is kept apart from the user's.

    A model's class declares what that search reads as `__search__`, a pair of tests: whether it takes an object's
    attributes for members, and whether it could find anything in a member.
    """

    def __init__(self) -> None:
        super().__init__()
        self.enters: Callable[[Any], bool] = lambda thing: False  # until a model is met
        self.finds_in = self.enters

    def never_finds_in(self, thing: Any) -> bool:
        if type(thing) is tuple:
            return all(map(self.never_finds_in, thing))
        return not (self.enters(thing) or isinstance(thing, CONTAINERS) or self.finds_in(thing))


class Holder:
    def __init__(self, thing: Any, route: Route, keys: list[str], code: Mentions, framework: Framework) -> None:
        self.thing, self.route, self.code, self.framework = thing, route, code, framework
        self.keys = keys  # of its __dict__, before the traced code could reach it
        self.done: set[Any] = set()  # the names and keys that the walk has followed
        self.is_module, self.is_class = isinstance(thing, ModuleType), isinstance(thing, type)
        self.is_scope = self.is_module or self.is_class
        kind = thing if self.is_class else type(thing)
        home = thing.__name__ if self.is_module else home_of(kind)
        self.is_users = is_users(home)
        self.is_sealed = is_engine(home) or (self.is_scope and not self.is_users)  # its insides are a library's own
        self.inherits_unread_code = not self.is_module and has_library_base(kind)
        search = next((vars(base)["__search__"] for base in kind.__mro__ if "__search__" in vars(base)), None)
        self.is_model = search is not None
        if search:
            framework.enters, framework.finds_in = search
        self.pending: dict[str, type[Slot]] = dict.fromkeys(keys, Attribute)  # the attributes not yet fully followed
        for base in type(thing).__mro__:
            if base.__module__ not in ("builtins", "types") and not is_engine(base.__module__):
                self.pending |= {name: Field for name, x in vars(base).items() if type(x) is MemberDescriptorType}
        self.special: set[str] = set()  # the methods that `x + y` and the like call, without naming them
        is_wrapper = inspect.isfunction(thing) and not is_users(home_of(thing))  # with what `wraps` copied to it
        for name in keys if self.is_scope or is_wrapper else ():
            if name.startswith(("__", "_abc_")) and not _is_method(vars(thing).get(name)):
                del self.pending[name]
            elif name.startswith("__") and self.is_users:
                self.special.add(name)

    @property
    def uses(self) -> set[Name]:
        """What code takes from it. The names of the framework's variables have nothing to do with the user's."""
        name, uses = self.route.name, self.code.uses[self.route.name]
        return uses | self.framework.uses[name] if name in self.framework.attributes else uses

    def named(self) -> set[str]:
        """The attributes that code may take from it by name, whether it has them or not."""
        if self.is_module:
            uses = self.uses
            return {use for use in uses if isinstance(use, str)} | (self.code.names if None in uses else set())
        return self.code.names | self.framework.names

    def is_open(self) -> bool:
        """Whether code may use attributes that it does not name."""
        if self.is_sealed or (self.is_module and self.uses.isdisjoint({None, "__dict__"})):
            return False
        is_compared = self.code.compares and isinstance(self.thing, SimpleNamespace) and self.uses & _AS_A_WHOLE
        is_shown = self.is_model and "__repr__" in self.framework.names
        return self.code.reflects or self.inherits_unread_code or bool(is_compared) or is_shown

    def is_searched(self) -> bool:
        return self.framework.reflects and not self.is_sealed and (self.is_model or self.framework.enters(self.thing))

    def keeps_to_itself(self, name: str) -> bool:
        """Whether a private attribute is one of the framework's fixed tables of Tensors, as an optimiser's state is."""
        is_frameworks = is_framework(type(self.thing).__module__) and not self.is_scope
        if not is_frameworks or name in self.code.names or self.code.reflects:
            return False
        table = namespace(self.thing).get(name)
        return type(table) is tuple and all(map(_is_cell, leaves(table)))

    def newly_wanted(self) -> Iterator[tuple[type[Slot], str, bool]]:
        """The attributes that code may now use, and whether it gets each by its name alone."""
        if not self.pending:
            return
        named, is_open, is_searched = self.pending.keys() & self.named(), self.is_open(), self.is_searched()
        for name in sorted(self.pending if is_open or is_searched else (named - self.done) | self.special):
            member = self.pending[name](self.thing, name).before
            is_read = name in self.code.attributes or name in self.framework.attributes
            if is_open or name in self.special or (is_searched and self.framework.finds_in(member)):
                self.special.discard(name)
                yield self.pending.pop(name), name, False
            elif name in named - self.done and (is_read or self.is_scope or _is_method(member)):
                self.done.add(name)  # not for a counter called `step`, of which `opt.step()` says nothing
                yield self.pending[name], name, True

    def guards(self, bind: Bind, is_idle: Callable[[str, Any], bool]) -> list[str]:
        """That it gains no attribute which would matter."""
        thing, kind, code = self.thing, type(self.thing), self.code
        if not kind.__dictoffset__ or (self.is_scope and not self.is_users):
            return []
        stored = bind(vars(thing)) if self.is_scope else f"{bind(thing)}.__dict__"
        if self.is_open() or (self.is_searched() and self.is_scope):
            return [f"[*{stored}] == {bind(self.keys)}"]
        if self.is_searched():
            return [f"[*{stored}] == {bind(self.keys)}", *self._hold_no_tensors(bind)]
        names = self.named()
        if isinstance(thing, type):
            names |= _SPECIAL_METHODS
        elif not (code.catches or code.probed or hasattr(kind, "__getattr__") or "__getattr__" in self.keys):
            # To look for a missing name would have been an error, so only those that it inherits can matter.
            inherited = {name: x for base in kind.__mro__[::-1] for name, x in vars(base).items() if name in names}
            names = {name for name, x in inherited.items() if not (is_idle(name, x) or inspect.isdatadescriptor(x))}
            names -= _SPECIAL_METHODS
        absent = sorted(names - set(self.keys))
        if len(absent) > _NAMES_TESTED_SINGLY:
            return [f"{bind(frozenset(absent))}.isdisjoint({stored})"]
        return [f"{name!r} not in {stored}" for name in absent]

    def _hold_no_tensors(self, bind: Bind) -> Iterator[str]:
        """Only what can be filled, or has been replaced, needs a look inside."""
        for name in self.keys:
            slot = Attribute(self.thing, name)
            found = slot.expression(bind)
            is_empty = f"not {bind(self.framework.finds_in)}({found})"
            if self.framework.never_finds_in(slot.before):
                if name not in self.done:  # or it has a stricter guard
                    yield f"({found} is {bind(slot.before)} or {is_empty})"
            elif not self.framework.finds_in(slot.before):
                yield is_empty
