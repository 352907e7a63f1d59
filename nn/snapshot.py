"""Taking changes back: after an error, after Ctrl-C, or after a look at a model."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from types import MemberDescriptorType
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Random, Scalar, remember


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


def _refill(container: Any, content: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(content)


def _reset(item: object, content: dict[str, object]) -> None:
    for name in attributes(item).keys() - content.keys():
        object.__delattr__(item, name)
    for name, member in content.items():
        object.__setattr__(item, name, member)


def _restorer(item: object) -> Callable[[], object]:
    if place := cell(item):
        return partial(setattr, *place, getattr(*place))
    if isinstance(item, np.ndarray) and item.flags.writeable:
        return partial(np.copyto, item, item.copy())
    if isinstance(item, (dict, list, deque)):
        return partial(_refill, item, dict(item) if isinstance(item, dict) else list(item))
    return partial(_reset, item, attributes(item))


class Snapshot:
    """What some objects hold now. As a context manager, it puts that back if the block fails."""

    def __init__(self, items: Iterable[object]) -> None:
        items = list(items)
        self._restorers = [remember(items), *(_restorer(x) for x in items if not isinstance(x, (Tensor, Scalar)))]

    def restore(self) -> None:
        for restore in self._restorers:
            restore()

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is not None:
            self.restore()
