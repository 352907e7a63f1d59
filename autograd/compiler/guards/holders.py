"""A holder is an object, class or module with attributes, of which code may use only some."""

import inspect
from dataclasses import dataclass, field
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ...core.caller import package_of
from ...core.tensor import Tensor
from .mentions import Mentions, Name
from .purity import has_library_base, holds_tensors, home_of, is_engine, is_record, is_users
from .slots import Attribute, Bind, Field, Slot, still_gives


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


@dataclass
class Holder:
    thing: Any
    route: Route
    code: Mentions
    nn_code: Mentions  # which looks for parameters when it reflects, and so is kept apart from the user's
    keys: list[str]  # of its __dict__, before the traced code could reach it
    done: set[Any] = field(default_factory=set)

    @property
    def uses(self) -> set[Name]:
        """What code takes from it. The names of nn's own variables have nothing to do with the user's."""
        name, uses = self.route.name, self.code.uses[self.route.name]
        return uses | self.nn_code.uses[name] if name in self.nn_code.attributes else uses

    @property
    def home(self) -> str | None:
        """The module of a class, or a module's own name. Other holders have none."""
        if isinstance(self.thing, ModuleType):
            return self.thing.__name__
        return home_of(self.thing) if isinstance(self.thing, type) else None

    def named(self) -> set[str]:
        """The attributes that code may take from it by name, whether it has them or not."""
        uses, code, nn_code = self.uses, self.code, self.nn_code
        if isinstance(self.thing, ModuleType):
            direct = {use for use in uses if isinstance(use, str)}
            return direct | (code.attributes | code.methods if None in uses else set())
        return code.attributes | code.methods | nn_code.attributes | nn_code.methods

    def is_open(self) -> bool:
        """Whether code may use attributes that it does not name."""
        thing = self.thing
        if isinstance(thing, ModuleType):
            return self.code.reflects and is_users(thing.__name__) and not self.uses.isdisjoint({None, "__dict__"})
        if isinstance(thing, type):
            return is_users(home_of(thing)) and (self.code.reflects or has_library_base(thing))
        is_compared = isinstance(thing, SimpleNamespace) and self.code.compares and None in self.uses
        return self.code.reflects or is_compared or has_library_base(type(thing))

    def is_searched(self) -> bool:
        """Whether nn may look through it for parameters."""
        thing = self.thing
        if not self.nn_code.reflects or isinstance(thing, Tensor):
            return False
        kind = thing if isinstance(thing, type) and is_users(home_of(thing)) else type(thing)
        return is_record(thing) or any(package_of(base.__module__) == "nn" for base in kind.__mro__)

    def kinds(self) -> dict[str, type[Slot]]:
        """The attributes that it has, each with its kind of slot."""
        kinds: dict[str, type[Slot]] = dict.fromkeys(self.keys, Attribute)
        for base in type(self.thing).__mro__:
            if base.__module__ not in ("builtins", "types") and not is_engine(base.__module__):
                kinds |= {name: Field for name, x in vars(base).items() if type(x) is MemberDescriptorType}
        if isinstance(self.thing, Tensor) and "name" in self.code.attributes:
            kinds["name"] = Field
        return kinds

    def wanted(self) -> list[tuple[type[Slot], str, bool]]:
        """The attributes that code may use, and whether it gets each by name alone."""
        thing, found = self.thing, []
        named, is_open, is_searched = self.named(), self.is_open(), self.is_searched()
        for name, kind in self.kinds().items():
            member = kind(thing, name).before
            if name.startswith(("__", "_abc_")) and self.home:
                is_unnamed = _is_method(member) and is_users(self.home or "")  # which `x + y` and the like call
                is_named = _is_method(member) and name in named
            else:
                is_unnamed = is_open or (is_searched and holds_tensors(member))
                is_read = name in self.code.attributes or name in self.nn_code.attributes
                # `opt.step()` says nothing of a counter called `step`
                is_named = name in named and (is_read or self.home is not None or _is_method(member))
            if is_named or is_unnamed:
                found.append((kind, name, not is_unnamed))
        return found

    def guards(self, bind: Bind) -> list[str]:
        """That it gains no attribute which would matter."""
        thing, kind, absent = self.thing, type(self.thing), self.named() - set(self.keys)
        home = self.home
        if not kind.__dictoffset__ or (home and not is_users(home)):
            return []
        stored = bind(vars(thing)) if home else f"{bind(thing)}.__dict__"
        if self.is_open():
            return [f"[*{stored}] == {bind(self.keys)}"]
        if self.is_searched():
            return [f"[*{stored}] == {bind(self.keys)}", *self._hold_no_tensors(stored, bind)]
        if not (
            isinstance(thing, type) or self.code.catches or hasattr(kind, "__getattr__") or "__getattr__" in self.keys
        ):
            absent = {name for name in absent if _is_inherited(kind, name)}  # any other would have been an error
        if len(absent) > 2:
            return [f"{bind(frozenset(absent))}.isdisjoint({stored})"]
        return [f"{name!r} not in {stored}" for name in sorted(absent)]

    def _hold_no_tensors(self, stored: str, bind: Bind) -> list[str]:
        guards = []
        for name in self.keys if self.home is None else ():
            member, expression = namespace(self.thing).get(name), f"{stored}[{name!r}]"
            if member is None or type(member) is bool:
                guards.append(f"({still_gives(expression, member, bind)} or not {bind(holds_tensors)}({expression}))")
            elif not holds_tensors(member):
                guards.append(f"not {bind(holds_tensors)}({expression})")
        return guards


def _is_inherited(kind: type, name: str) -> bool:
    """Whether an instance gets this attribute from its class, for as long as it has none of its own."""
    members = [vars(base)[name] for base in kind.__mro__ if name in vars(base)]
    return bool(members) and not name.startswith("__") and not inspect.isdatadescriptor(members[0])
