"""A slot is one piece of Python state as it was before a trace. It gives both its guard and its undo."""

import gc
import operator
import pickle
from collections import OrderedDict, deque
from collections.abc import Callable
from keyword import iskeyword
from types import FunctionType
from typing import Any

import numpy as np

from ....arrays.inputs import same_bits
from ....arrays.operand import Operand

Bind = Callable[[Any], str]  # gives the name by which a guard can refer to an object

ABSENT: Any = object()
_NUMBERS = (int, float, complex, np.number, np.bool_)
_VALUES = (*_NUMBERS, str, bytes, np.dtype, range, slice, type(None), type(...), type(NotImplemented))
_UNROLLED_UP_TO = 8  # items of a container, each with a test of its own


def is_value(thing: Any) -> bool:
    """Whether only its contents matter, not its identity."""
    return isinstance(thing, _VALUES)


def same_value(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or not is_value(a) or hasattr(a, "__dict__"):
        return a is b
    return bool(a == b or a != a) and repr(a) == repr(b)  # so NaN is NaN, and 0.0 is not -0.0


def still_gives(expression: str, thing: Any, bind: Bind) -> str:
    if thing is None or type(thing) is bool:
        return f"{expression} is {thing}"
    test = f"{expression} is {bind(thing)}"
    return f"({test} or {bind(same_value)}({expression}, {bind(thing)}))" if is_value(thing) else test


def _put(table: dict[Any, Any], key: Any, thing: Any) -> None:
    if thing is ABSENT:
        del table[key]
    else:
        table[key] = thing


class Slot:
    def __init__(self, owner: Any, key: Any = None) -> None:
        self.owner, self.key = owner, key
        self.before = self.read()

    def read(self) -> Any:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def holds(self) -> bool:
        return same_value(self.read(), self.before)

    def guard(self, bind: Bind) -> str:
        """An expression that is true while the slot holds, and otherwise is false or raises."""
        return f"{bind(self.holds)}()"


class Item(Slot):
    """An entry of a dict, such as a global."""

    def read(self) -> Any:
        return self.owner.get(self.key, ABSENT)

    def restore(self) -> None:
        _put(self.owner, self.key, self.before)

    def guard(self, bind: Bind) -> str:
        if self.before is ABSENT:
            return f"{bind(self.key)} not in {bind(self.owner)}"
        return still_gives(f"{bind(self.owner)}[{bind(self.key)}]", self.before, bind)


class Field(Slot):
    """An attribute that no `__dict__` holds: one of `__slots__`, or the contents of a cell."""

    def read(self) -> Any:
        try:
            return object.__getattribute__(self.owner, self.key)
        except (AttributeError, ValueError):
            return ABSENT

    def restore(self) -> None:
        kind: Any = type if isinstance(self.owner, type) else object  # past any __setattr__ of its own
        if self.before is ABSENT:
            kind.__delattr__(self.owner, self.key)
        else:
            kind.__setattr__(self.owner, self.key, self.before)

    def guard(self, bind: Bind) -> str:
        if self.before is ABSENT:
            return super().guard(bind)
        return still_gives(self.expression(bind), self.before, bind)

    def expression(self, bind: Bind) -> str:
        return f"{bind(self.owner)}.{self.key}"


class Attribute(Field):
    """An entry in the `__dict__` of an object, a class or a module."""

    def read(self) -> Any:
        return vars(self.owner).get(self.key, ABSENT)

    def restore(self) -> None:
        if isinstance(self.owner, type):
            super().restore()
        else:
            _put(vars(self.owner), self.key, self.before)

    def expression(self, bind: Bind) -> str:
        """`x.name` is much the quickest, where that finds the entry and nothing else."""
        kind, name = type(self.owner), self.key
        is_plain = name.isidentifier() and name.isascii() and not iskeyword(name)
        if isinstance(self.owner, type):
            is_plain &= type(self.before) is FunctionType and not any(name in vars(base) for base in kind.__mro__)
        else:
            is_plain &= not hasattr(kind, name)
        if is_plain and not isinstance(kind.__getattribute__, FunctionType):
            return super().expression(bind)
        return f"{bind(self.owner)}.__dict__[{name!r}]"


class Contents(Slot):
    """All that is in a list, set or deque; or a dict's keys, followed by its values."""

    def __init__(self, owner: Any, key: Any = None) -> None:
        # A subclass's own methods are the user's code, which may show something else, or do more.
        self.kind: Any = next(kind for kind in (OrderedDict, dict, list, set, deque) if isinstance(owner, kind))
        super().__init__(owner, key)

    def read(self) -> list[Any]:
        items = list(self.kind.__iter__(self.owner))
        return [*items, *self.kind.values(self.owner)] if isinstance(self.owner, dict) else items

    def pairs(self) -> list[tuple[Any, Any]]:
        if not isinstance(self.owner, dict):
            return list(enumerate(self.before))
        half = len(self.before) // 2
        return list(zip(self.before[:half], self.before[half:], strict=True))

    def holds(self) -> bool:
        now, before = self.read(), self.before
        return len(now) == len(before) and (all(map(operator.is_, now, before)) or all(map(same_value, now, before)))

    def restore(self) -> None:
        self.kind.clear(self.owner)
        if isinstance(self.owner, dict):
            for key, item in self.pairs():
                self.kind.__setitem__(self.owner, key, item)
        else:
            (set.update if self.kind is set else self.kind.extend)(self.owner, self.before)

    def guard(self, bind: Bind) -> str:
        name, pairs = bind(self.owner), self.pairs()
        keys = [key for key, _ in pairs]
        is_record = type(self.owner) is dict and all(type(key) is str for key in keys)
        if len(pairs) > _UNROLLED_UP_TO or not (is_record or type(self.owner) is list):
            return super().guard(bind)
        layout = f"[*{name}] == {bind(keys)}" if is_record and len(keys) > 1 else f"len({name}) == {len(keys)}"
        return " and ".join([layout, *(still_gives(f"{name}[{key!r}]", item, bind) for key, item in pairs)])


class Elements(Slot):
    """The numbers in an array."""

    def read(self) -> Any:
        return np.array(self.owner, order="K")

    def holds(self) -> bool:
        return same_bits(self.owner, self.before)

    def restore(self) -> None:
        if self.owner.flags.writeable:
            np.copyto(self.owner, self.before)


class Cache(Slot):
    """The function, keys and results of an `lru_cache`, by their ids. It has no other way to show them."""

    def read(self) -> dict[int, Any]:
        held = [x for x in gc.get_referents(self.owner) if x is not vars(self.owner)]
        held = [x for part in held for x in (part.values() if type(part) is dict else [part])]
        return {id(x): x for x in held if not isinstance(x, type) and type(x).__name__ != "_lru_list_elem"}

    def holds(self) -> bool:
        return bool(self.read().keys() == self.before.keys())

    def gained_tensors(self) -> bool:
        return any(isinstance(x, Operand) for key, x in self.read().items() if key not in self.before)

    def restore(self) -> None:
        self.owner.cache_clear()


class Draws(Slot):
    """How far a random generator has got. A function that draws from it is refused, so it needs no guard."""

    def read(self) -> bytes:
        return pickle.dumps(self.owner.__getstate__())

    def restore(self) -> None:
        self.owner.__setstate__(pickle.loads(self.before))
