"""All that a model holds besides its weights, as JSON for a file.

An attribute that is data, such as a number, an array or a list of them, is put back on loading. Code, such as a
function or a class, is never stored or looked up. The file has its description, and the model must match that.
"""

import inspect
import zlib
from collections import deque
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from autograd import Tensor
from autograd.extend import value

from .contents import PLAIN, find, hidden, join, members, walk
from .history import History
from .layers import Dropout
from .module import Module
from .optim import Optimizer
from .snapshot import attributes, cell

Json: TypeAlias = Any

_ARRAYS: dict[str, type[Any]] = {"Tensor": Tensor, "ndarray": np.ndarray, "generic": np.generic}


class _NotData(Exception):
    pass


def _checksum(item: object) -> int:
    array = value(item) if isinstance(item, Tensor) else np.asarray(item)
    return 0 if array.dtype == object else zlib.crc32(array.tobytes())


def _packed(item: Any, path: str, arrays: dict[str, np.ndarray], weights: Container[int]) -> Json:
    for kind, array_type in _ARRAYS.items():
        if isinstance(item, array_type) and item.dtype.kind in "fiub" and id(item) not in weights:
            arrays[path] = np.asarray(value(item))
            return {kind: path, "checksum": [_checksum(item), arrays[path].dtype.name, *item.shape]}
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
            return Tensor(arrays[path])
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


def _description(item: Any, known: set[int]) -> str:
    """A name, with the numbers that go with it and a checksum of the arrays that it hides."""
    item = inspect.unwrap(item)
    name = getattr(item, "__name__", type(item).__name__)
    inside: dict[Any, object] = dict(members(item) or attributes(item).items())
    if isinstance(item, (Enum, complex, range, slice, np.dtype, np.generic)):
        return str(item)
    if isinstance(item, (Module, type)) or cell(item):
        return name
    if isinstance(item, partial):
        name, inside = _description(item.func, known), dict(enumerate(item.args)) | item.keywords
    elif isinstance(item, (set, frozenset)):
        inside = dict(enumerate(sorted(item, key=repr)))
    elif isinstance(item, FunctionType):
        if name == "<lambda>":  # these parts of its code are the same in every version of Python
            name += str([*item.__code__.co_names, *(x for x in item.__code__.co_consts if isinstance(x, float))])
        inside = dict(enumerate(item.__defaults__ or ())) | dict(inspect.getclosurevars(item).nonlocals)
    details = [f"{key}={x!r}" for key, x in inside.items() if isinstance(x, PLAIN) and not str(key).startswith("_")]
    if checksum := sum(_checksum(x) for x in (item, *hidden(item, known)) if isinstance(x, (Tensor, np.ndarray))):
        details.append(f"arrays {checksum:x}")
    return f"{name}({', '.join(details)})" if details else name


def describe(model: Module, weights: set[int]) -> tuple[Json, dict[str, np.ndarray]]:
    """The data of each module and the description of all else, and the arrays that the data refers to."""
    arrays: dict[str, np.ndarray] = {}
    data = {path: pack(members(module) or (), path, arrays, weights) for path, module in find(model, Module)}
    items, code = list(walk(model)), {}
    skipped = {join(path, name) + "." for path, packed in data.items() for name in packed}
    skipped |= {f"{path}." for path, x in items if isinstance(x, (Dropout, History, Optimizer))}  # no part of outputs
    known, prefixes = {id(item) for _, item in items}, tuple(skipped)
    for path, item in items:
        if not (f"{path}.".startswith(prefixes) or id(item) in weights):
            code[path] = _description(item, known)
    return {"data": data, "code": code, "arrays": list(arrays)}, arrays


def restore(model: Module, saved: Json, now: Json, arrays: Mapping[str, np.ndarray]) -> None:
    """Check the code against the saved description, and put the data back."""
    for path in saved["code"] | now["code"]:
        if (there := saved["code"].get(path, "nothing")) != (here := now["code"].get(path, "nothing")):
            raise ValueError(
                f"{path or 'the model'} is {there} in the file, and {here} here. "
                "Build the model as it was saved, or pass weights_only=True if they are meant to differ"
            )
    for path, module in find(model, Module):
        data = saved["data"].get(path, {"training": model.training})
        data["training"] = data["training"] and module.training  # a load never turns dropout on
        unpack(module, data, now["data"][path], arrays)
