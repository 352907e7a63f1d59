"""Taking changes back: after an error, after Ctrl-C, or after a look at a model."""

import copy
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Random, Scalar, assign, value


def attributes(item: object) -> dict[str, object]:
    """What an object holds in its `__dict__` and its slots."""
    found = dict(getattr(item, "__dict__", {}))
    for base in type(item).__mro__:
        for name in vars(base) if "__slots__" in vars(base) else ():
            if isinstance(vars(base)[name], MemberDescriptorType) and hasattr(item, name):
                found[name] = getattr(item, name)
    return found


def cell(item: object) -> tuple[object, str] | None:
    """For a Scalar or a source of random numbers, the object and the attribute that hold all its state."""
    if isinstance(item, Scalar):
        return item, "value"
    if isinstance(item, Random):
        return item, "state"
    return (item.bit_generator, "state") if isinstance(item, np.random.Generator) else None


def _read(item: object) -> object:
    if place := cell(item):
        return getattr(*place)
    return copy.copy(item) if isinstance(item, (np.ndarray, dict, list, deque)) else attributes(item)


def _write(item: object, content: Any) -> None:
    if isinstance(item, Tensor):
        if value(item) is not content:
            assign(item, content)
    elif place := cell(item):
        setattr(*place, content)
    elif isinstance(item, np.ndarray):
        with suppress(ValueError):  # it is read-only, so it has not changed
            item[...] = content
    elif isinstance(item, (dict, list, deque)):
        item.clear()
        (item.update if isinstance(item, dict) else item.extend)(content)
    else:
        for name in attributes(item).keys() - content.keys():
            object.__delattr__(item, name)
        for name, member in content.items():
            object.__setattr__(item, name, member)


class Snapshot:
    """What some objects hold now. As a context manager, it puts that back if the block fails."""

    def __init__(self, items: Iterable[object]) -> None:
        self._saved = [(item, value(item) if isinstance(item, Tensor) else _read(item)) for item in items]

    def restore(self) -> None:
        for item, content in self._saved:
            _write(item, content)

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is not None:
            self.restore()
