"""Telling whether a model's functions, classes and other objects are those that a file was saved with.

Code is never stored or looked up. The file describes each such thing twice: by its name, and by a checksum of its
instructions. So it may be renamed or edited, but not both.
"""

import dis
import inspect
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from logging import Logger
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from autograd import Tensor

from ..contents import PLAIN, hidden, members, walk
from ..history import History
from ..layers import Dropout
from ..module import Module
from ..optim import Optimizer
from ..snapshot import attributes, cell
from .settings import Json, checksum

_NO_PART_OF_OUTPUTS = (Dropout, History, Optimizer, Logger)
_BODIES = f"bodies {sys.implementation.cache_tag}"  # instructions differ between versions of Python
_LAMBDA = "<lambda>"


def _name(item: Any) -> str:
    name: str = getattr(item, "__name__", type(item).__name__)
    if name == _LAMBDA:  # these parts of its code are the same in every version of Python
        code = item.__code__  # not its co_consts, which from 3.14 on hold leftovers, such as the 0.5 of -0.5
        loaded = {op.arg: op.argval for op in dis.get_instructions(code) if isinstance(op.argval, float)}
        name += str([*code.co_names, *loaded.values()])
    return name


def _instructions(code: CodeType) -> list[object]:
    """Without what depends on how the code's file imports a name: the kinds of loads, and the lengths of jumps."""
    steps: list[object] = []
    for op in dis.get_instructions(code):
        operand = code.co_consts[op.arg or 0] if op.opcode in dis.hasconst else op.argval
        if isinstance(operand, CodeType):
            steps.append(_instructions(operand))
        elif op.opcode in dis.hasname or op.opcode in dis.hasconst:
            steps.append(sorted(map(repr, operand)) if isinstance(operand, frozenset) else operand)
        elif op.opname not in ("PUSH_NULL", "EXTENDED_ARG"):
            steps.append((op.opname, None if op.opcode in dis.hasjrel else op.arg))
    return steps


def _captured(f: FunctionType) -> dict[Any, object]:
    """Its defaults by position, and its closure by name."""
    found: dict[Any, object] = dict(enumerate(f.__defaults__ or ()))
    for name, variable in zip(f.__code__.co_freevars, f.__closure__ or (), strict=True):
        if name != "__class__":  # which is there for super()
            with suppress(ValueError):  # it has no value yet
                found[name] = variable.cell_contents
    return found


def _behaviour(member: Any) -> object:
    """Of a function, or of anything else that a class holds."""
    member = getattr(member, "__func__", getattr(member, "fget", member))
    if not isinstance(member, FunctionType):
        return member
    held = [*_captured(member).values(), *(member.__kwdefaults__ or {}).values()]
    functions = [_name(x) for x in held if callable(x) and not isinstance(x, Module)]
    wrapped = _behaviour(member.__wrapped__) if hasattr(member, "__wrapped__") else None
    return _instructions(member.__code__), [x for x in held if isinstance(x, PLAIN)], functions, wrapped


def _body(item: Any) -> str:
    """A checksum for a function, or for the class of a layer or a record. Anything else has only its name."""
    if isinstance(item, FunctionType):
        return f"{zlib.crc32(repr(_behaviour(item)).encode()):x}"
    if hasattr(item, "__name__") or not (callable(item) or is_dataclass(item)):
        return _name(item)
    found: list[object] = []
    for base in type(item).__mro__:
        if base.__module__.partition(".")[0] in ("nn", "builtins"):
            found.append(base.__name__)
            continue
        for name, member in sorted(vars(base).items()):
            is_pythons_note = name.startswith(("__", "_abc_")) and not callable(member)  # such as the class's line
            is_compared_apart = name == "__init__" and isinstance(item, Module)  # through all that it made
            if not (is_pythons_note or is_compared_apart):
                found.append((name, _behaviour(member)))
    return f"{zlib.crc32(repr(found).encode()):x}"


def _description(item: Any, known: set[int], title_of: Callable[[Any], str]) -> str:
    """A title, with the numbers that go with it and a checksum of the arrays that it hides."""
    item = inspect.unwrap(item)
    if isinstance(item, (Enum, complex, range, slice, np.dtype, np.generic)):
        return str(item)
    title = title_of(item)
    if isinstance(item, (Module, type)) or cell(item):
        return title
    inside: dict[Any, object] = dict(members(item) or attributes(item).items())
    if isinstance(item, partial):
        title, inside = _description(item.func, known, title_of), dict(enumerate(item.args)) | item.keywords
    elif isinstance(item, (set, frozenset)):
        inside = dict(enumerate(sorted(item, key=repr)))
    elif isinstance(item, FunctionType):
        inside = _captured(item)
    details = [f"{key}={x!r}" for key, x in inside.items() if isinstance(x, PLAIN) and not str(key).startswith("_")]
    if arrays := sum(checksum(x) for x in (item, *hidden(item, known)) if isinstance(x, (Tensor, np.ndarray))):
        details.append(f"arrays {arrays:x}")
    return f"{title}({', '.join(details)})" if details else title


def _parameters(item: Any) -> str | None:
    """The family and the plain parameters of a frozen distribution, or of its method. They lie too deep for details."""
    item = item.func if isinstance(item, partial) else item
    found: dict[str, Any] = attributes(item.__self__ if isinstance(item, MethodType) else item)
    family = getattr(found.get("dist", found.get("_family")), "name", None)
    args, kwargs = found.get("_frozen_with") or (found.get("args"), found.get("kwds"))
    if family is None or not (isinstance(args, tuple) and isinstance(kwargs, dict)):
        return None
    shown = [f"{key}={x!s}" for key, x in [*enumerate(args), *sorted(kwargs.items())] if np.isscalar(x)]
    return f"{family}({', '.join(shown)})"


def describe(model: Module, data_paths: list[str], weights: set[int]) -> Json:
    """Both descriptions of all in a model that is neither a weight nor data, by path."""
    items = list(walk(model))
    skipped = [*data_paths, *(path for path, item in items if isinstance(item, _NO_PART_OF_OUTPUTS))]
    known, prefixes = {id(item) for _, item in items}, tuple(f"{path}." for path in skipped)
    rest = {path: item for path, item in items if not (f"{path}.".startswith(prefixes) or id(item) in weights)}
    return {
        "code": {path: _description(item, known, _name) for path, item in rest.items()},
        _BODIES: {path: _description(item, known, _body) for path, item in rest.items()},
        "distributions": {path: found for path, item in rest.items() if (found := _parameters(item))},
    }


def _is_as_released(there: str, here: str, path: str, items: dict[str, object]) -> bool:
    """Whether the file has release 0.2's words for one of our own objects, which has been rebuilt since."""
    item, known, title = items.get(path), set(map(id, items.values())), there.partition("(")[0]
    if title in ("Frozen", f"{_LAMBDA}['values', '_args', '_kwargs']"):  # a distribution or its method, by arrays alone
        given = filter(None, (attributes(x).get("_frozen_with") for x in (item, *hidden(item, known))))
        return any(there == _description(arguments, known, lambda _: title) for arguments in given)
    if title == "_either":  # a family's method
        return here == re.sub(r"_either\(0='(\w+)'(, )?", r"\1(", there).removesuffix("()")
    if op := re.match(r"Primitive\(name='.*?',|no_grad\b", there):
        return here.startswith(op[0])
    owner = re.fullmatch(r"(.*?)\.(facts|reach|source)\b.*", path)  # an op's facts were among its own fields
    return owner is not None and type(items.get(owner[1])).__name__ == "Primitive" and "nothing" in (there, here)


def compare(saved: Json, now: Json, model: Module) -> None:
    """Raise unless each thing has the saved instructions, or else the saved name."""
    bodies, items = saved.get(_BODIES, {}), dict(walk(model))
    for path in saved["code"] | now["code"]:
        there, here = saved["code"].get(path, "nothing"), now["code"].get(path, "nothing")
        if (family := saved.get("distributions", {}).get(path)) and family != now["distributions"].get(path):
            there, here = family, now["distributions"].get(path, here)
        elif path in bodies and bodies[path] == now[_BODIES].get(path):
            continue
        if there == here and path in bodies and here.startswith(_LAMBDA):  # which is no name
            there, here = "a lambda", "another"
        if there != here and not _is_as_released(there, here, path, items):
            raise ValueError(
                f"{path or 'the model'} is {there} in the file, and {here} here. "
                "Build the model as it was saved, or pass weights_only=True if they are meant to differ"
            )
