"""The names that some code mentions, read from its bytecode."""

import dis
import re
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from ...core.caller import user_position
from .purity import is_pure

# Code that uses one of these can read attributes that it does not name.
_BY_STRING = {"getattr", "hasattr", "setattr"}
_REFLECTION = {"vars", "__dict__", "__getattribute__", "attrgetter", "methodcaller", "asdict", "astuple", "deepcopy"}
_REFLECTION |= {"replace", "copy", "dataclasses"}


class Mentions:
    def __init__(self) -> None:
        self.attributes: set[str] = set()  # read or written, on objects of any kind
        self.methods: set[str] = set()  # called, as in `x.name(...)`
        self.reflects = False
        self._positions: dict[str | None, tuple[str, int]] = {}  # None is where the first code starts
        self._after: defaultdict[str, set[str | None]] = defaultdict(set)  # x -> each y of `x.y`; None for `x` alone

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def position(self, path: str) -> tuple[str, int]:
        """The line that mentions, or better assigns, the last name in a path such as `self.log[0]`."""
        names = [None, *(name for name in re.findall(r"\w+", path) if name in self)]
        return self._positions.get(names[-1]) or user_position()

    def uses(self, path: str) -> set[str] | None:
        """The attributes taken from the last name in a path, or None if it is also passed around whole."""
        after = self._after.get(path.rpartition(".")[2], {None})
        return None if None in after else {name for name in after if name}

    def read(self, code: CodeType, scope: dict[str, Any]) -> Iterator[tuple[str, bool]]:
        """Take in a function's code and the code nested in it. Yields (global name or module, is an import)."""
        self._positions.setdefault(None, (code.co_filename, code.co_firstlineno))
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
        previous, in_module = None, False
        for k, step in enumerate(steps):
            kind, name = step.opname, step.argval
            is_attribute = _is_attribute(step)
            if previous is not None:
                self._after[previous].add(name if is_attribute else None)
            previous = None
            self.reflects |= kind == "MATCH_CLASS"
            if isinstance(name, CodeType):
                yield from self.read(name, scope)
            if not (is_attribute or kind.endswith(("GLOBAL", "DEREF", "_NAME"))):
                in_module = False
                continue
            previous = name
            if kind.startswith("STORE") or name not in self:
                self._positions[name] = code.co_filename, getattr(step.positions, "lineno", 0) or 0
            if name in _BY_STRING:
                self._read_string_access(steps[k + 1 : k + 9], scope)
            self.reflects |= name in _REFLECTION and not (is_attribute and name in ("copy", "replace"))
            if is_attribute and not in_module:  # `np.log` says nothing of `self.log`
                (self.methods if "METHOD" in kind or "NULL|self" in step.argrepr else self.attributes).add(name)
            elif not is_attribute:
                in_module = kind == "LOAD_GLOBAL" and _is_library(scope.get(name))
                if not kind.endswith("DEREF"):
                    yield name, kind == "IMPORT_NAME"

    def _read_string_access(self, steps: list[dis.Instruction], scope: dict[str, Any]) -> None:
        """`getattr(x.y, "name")` mentions one attribute. With any other name, it could be any."""
        name, after = [*(step for step in steps[1:] if not _is_attribute(step)), *steps[:1] * 2][:2]
        ends = "CALL" in after.opname or (
            after.opname.startswith("LOAD") and isinstance(after.argval, (int, float, type(None)))
        )
        if name.opname == "LOAD_CONST" and isinstance(name.argval, str) and ends:
            self.attributes.add(name.argval)
        elif not (steps[0].opname == "LOAD_GLOBAL" and _is_library(scope.get(steps[0].argval))):
            self.reflects = True


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname.endswith(("_ATTR", "LOAD_METHOD", "IMPORT_FROM"))


def _is_library(thing: Any) -> bool:
    return isinstance(thing, ModuleType) and is_pure(thing.__name__)
