"""Finding what a model holds, and the path to each thing."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from autograd import Tensor
from autograd.extend import Random, Scalar

from .optim import Optimizer
from .snapshot import attributes, cell

T = TypeVar("T")

PLAIN = (int, float, str, type(None))


def is_record(item: object) -> bool:
    return isinstance(item, SimpleNamespace) or is_dataclass(type(item))


def holds_state(item: object, depth: int = 8) -> bool:
    """Whether a search of a model could find something here."""
    if isinstance(item, (Tensor, Holder, Optimizer, Scalar, Random)):
        return True
    inside = enumerate(item) if isinstance(item, (set, frozenset)) else members(item)  # `hidden` looks into sets
    if inside is None:
        return False
    return any(not depth or holds_state(x, depth - 1) for _, x in inside if type(x) not in PLAIN)


class Holder:
    """The side of a Module that `walk` and an Inventory know."""

    # What the constructor made: parameters stay so when frozen, and buffers when they gain a graph.
    _learnt: tuple[tuple[str, Tensor], ...] = ()
    _buffers: frozenset[str] = frozenset()

    __search__ = is_record, holds_state  # tells `jit` what `walk` reads, so that a model's other attributes may change

    def _members(self) -> Iterable[tuple[object, object]]:
        raise NotImplementedError


def join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def entries(item: object) -> Iterable[tuple[object, object]] | None:
    if isinstance(item, dict):
        return item.items()
    return enumerate(item) if isinstance(item, (list, tuple, deque)) else None


def members(item: object) -> Iterable[tuple[object, object]] | None:
    """The keys and members of a module or a container; None for anything else."""
    if isinstance(item, Holder):
        return item._members()
    return attributes(item).items() if is_record(item) else entries(item)


def walk(item: object, path: str = "", above: tuple[int, ...] = (), deep: bool = True) -> Iterator[tuple[str, object]]:
    """Everything in a model but numbers and text, under each of its paths. Only `deep` enters inner modules."""
    yield path, item
    if isinstance(item, Tensor) or (above and not deep and isinstance(item, Holder)):
        return
    above = (*above, id(item))
    for key, member in members(item) or ():
        if not isinstance(member, PLAIN) and id(member) not in above:
            yield from walk(member, join(path, key), above, deep)


def find(model: object, kind: type[T]) -> list[tuple[str, T]]:
    """Each object of one kind in a model, once, with its first path."""
    return distinct((path, item) for path, item in walk(model) if isinstance(item, kind))


def distinct(pairs: Iterable[tuple[str, T]]) -> list[tuple[str, T]]:
    found: dict[int, tuple[str, T]] = {}
    for path, item in pairs:
        found.setdefault(id(item), (path, item))
    return list(found.values())


def parts(model: object) -> list[object]:
    """All in a model that a forward pass or a load may change, for a Snapshot."""
    items = [item for _, item in find(model, object)]
    return [x for x in items if isinstance(x, (Tensor, np.ndarray)) or cell(x) or members(x) is not None]


def hidden(item: object, known: set[int]) -> Iterator[Any]:
    """What `walk` cannot name inside `item`, as in a set or a closure. The objects with `known` ids are passed over."""
    shared = np.random.random.__self__  # type: ignore[attr-defined]  # SciPy's distributions all hold this generator
    queue, seen = [item], {id(item), id(shared)}
    for holder in queue:
        if isinstance(holder, (Tensor, Optimizer, type, ModuleType, FrameType)):
            continue
        if isinstance(holder, FunctionType):  # but not its globals
            inside = [holder.__closure__, holder.__defaults__, holder.__kwdefaults__]
        elif isinstance(holder, np.ndarray) and holder.dtype == object:
            inside = list(holder.flat)
        else:
            inside = gc.get_referents(holder)
        for member in inside:
            if id(member) not in seen and id(member) not in known:
                seen.add(id(member))
                queue.append(member)
                yield member
