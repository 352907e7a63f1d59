"""Remember Python state before a trace, to notice what the traced call changes and to put it back."""

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.arrays import same_bits

ABSENT: Any = object()
_NUMBERS = (int, float, complex, np.number, np.bool_)
_VALUES = (*_NUMBERS, str, bytes, np.dtype, range, slice, type(None), type(...), types.NotImplementedType)


def is_value(thing: Any) -> bool:
    """Whether only its contents matter, not its identity."""
    return isinstance(thing, _VALUES)


def same_value(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or not is_value(a):
        return a is b
    return bool(a == b or a != a) and repr(a) == repr(b)  # so NaN is NaN, and 0.0 is not -0.0


def same_items(now: Any, before: list[Any]) -> bool:
    return len(now) == len(before) and (all(map(operator.is_, now, before)) or all(map(same_value, now, before)))


class Undo:
    def __init__(self) -> None:
        self._entries: list[tuple[str, Callable[[], bool], Callable[[], Any]]] = []  # path, is unchanged, restore

    def restore(self) -> str | None:
        """Put everything back; gives the path of the first thing that had changed."""
        changed = [(path, restore) for path, is_unchanged, restore in self._entries if not is_unchanged()]
        for _, restore in changed:
            restore()
        return changed[0][0] if changed else None

    def array(self, array: Any, path: str) -> Any:
        before = array.copy("K")
        self._entries.append((path, lambda: same_bits(array, before), lambda: np.copyto(array, before)))
        return before

    def contents(self, container: Any, path: str) -> None:
        """Of a dict, list, set or deque."""

        def items() -> list[Any]:
            return [*container, *container.values()] if isinstance(container, dict) else list(container)

        def restore() -> None:
            container.clear()
            (container.update if isinstance(container, (dict, set)) else container.extend)(copy)

        copy, before = dict(container) if isinstance(container, dict) else list(container), items()
        self._entries.append((path, lambda: same_items(items(), before), restore))

    def item(self, scope: dict[str, Any], name: str, path: str | None = None) -> Any:
        """One entry of a namespace; gives it, or ABSENT."""
        return self._slot(path or name, lambda: scope[name], lambda x: scope.update({name: x}), lambda: scope.pop(name))

    def attribute(self, owner: Any, name: str, path: str) -> Any:
        """A cell, a slot or a class's own attribute; gives it, or ABSENT."""
        get = (lambda: vars(owner)[name]) if isinstance(owner, type) else lambda: getattr(owner, name)
        return self._slot(path, get, lambda x: setattr(owner, name, x), lambda: delattr(owner, name))

    def _slot(self, path: str, get: Callable[[], Any], put: Callable[[Any], Any], drop: Callable[[], Any]) -> Any:
        def read() -> Any:
            try:
                return get()
            except (KeyError, AttributeError, ValueError):
                return ABSENT

        before = read()
        self._entries.append(
            (path, lambda: same_value(read(), before), drop if before is ABSENT else lambda: put(before))
        )
        return before
