"""The attributes that are data, such as a number, an array or a list of them, as JSON for a file."""

import zlib
from collections import deque
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from autograd import Tensor
from autograd.extend import value

from ..contents import PLAIN, join, members
from ..parameters import is_learnt
from ..snapshot import attributes

Json: TypeAlias = Any

_ARRAYS: dict[str, type[Any]] = {"Tensor": Tensor, "ndarray": np.ndarray, "generic": np.generic}


class _NotData(Exception):
    pass


def checksum(item: object) -> int:
    array = value(item) if isinstance(item, Tensor) else np.asarray(item)
    return 0 if array.dtype == object else zlib.crc32(array.tobytes())


def _packed(item: Any, path: str, arrays: dict[str, np.ndarray], weights: Container[int]) -> Json:
    for kind, array_type in _ARRAYS.items():
        if isinstance(item, array_type) and item.dtype.kind in "fiub" and id(item) not in weights:
            arrays[path] = np.asarray(value(item))
            entry = {kind: path, "checksum": [checksum(item), arrays[path].dtype.name, *item.shape]}
            return entry | {"requires_grad": True} if is_learnt(item) else entry
    if isinstance(item, PLAIN) and not isinstance(item, Enum):
        return item
    if not (type(item) in (tuple, list, deque, SimpleNamespace) or isinstance(item, dict)):
        raise _NotData
    if isinstance(item, (dict, SimpleNamespace)):
        pairs = tuple(members(item) or ())
        return {"dict" if isinstance(item, dict) else "namespace": _packed(pairs, path, arrays, weights)}
    items = [_packed(member, join(path, k), arrays, weights) for k, member in enumerate(item)]
    return items if type(item) is tuple else {type(item).__name__: items}


def pack(owner: Iterable[tuple[object, object]], path: str, arrays: dict[str, np.ndarray], weights: set[int]) -> Json:
    """Those of some attributes that are data. Their arrays go into `arrays`."""
    packed = {}
    for name, item in owner:
        with suppress(_NotData, RecursionError):
            found: dict[str, np.ndarray] = {}
            packed[name] = _packed(item, join(path, name), found, weights)
            arrays |= found
    return packed


def _unpacked(entry: Json, arrays: Mapping[str, np.ndarray], like: Any = None) -> Any:
    """The data again. A container is new, as others may share the old one, but is of the kind that it is `like`."""
    match entry:
        case [*items]:
            return tuple(_unpacked(item, arrays) for item in items)
        case {"list": items}:
            return list(_unpacked(items, arrays))
        case {"deque": items}:
            return deque(_unpacked(items, arrays), getattr(like, "maxlen", None))
        case {"dict": pairs}:
            twin = like.copy() if isinstance(like, dict) else {}
            twin.clear()
            twin.update(dict(_unpacked(pairs, arrays)))
            return twin
        case {"namespace": pairs}:
            return SimpleNamespace(**dict(_unpacked(pairs, arrays)))
        case {"Tensor": path}:
            return Tensor(arrays[path], requires_grad="requires_grad" in entry)
        case {"ndarray": path}:
            return arrays[path].copy()
        case {"generic": path}:
            return arrays[path][()]
    return entry


def unpack(owner: object, saved: Json, now: Json, arrays: Mapping[str, np.ndarray]) -> None:
    """Set the attributes that differ from the saved ones, or that are not there yet."""
    for name, entry in saved.items():
        if name not in attributes(owner) or now.get(name, entry) != entry:
            setattr(owner, name, _unpacked(entry, arrays, getattr(owner, name, None)))
