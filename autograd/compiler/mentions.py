"""The names that some code mentions, read from its bytecode."""

import dis
import re
from collections import defaultdict
from types import CodeType

# Code that uses one of these can read attributes that it does not name.
_REFLECTION = {"getattr", "hasattr", "setattr", "vars", "__dict__", "__getattribute__", "attrgetter", "methodcaller"}
_REFLECTION |= {"asdict", "astuple", "replace", "copy", "deepcopy", "dataclasses"}


class Mentions:
    def __init__(self) -> None:
        self.attributes: set[str] = set()
        self.reflects = False
        self._positions: dict[str | None, tuple[str, int]] = {}  # None is where the first code starts
        self._after: defaultdict[str, set[str | None]] = defaultdict(set)  # x -> each y of `x.y`; None for `x` alone

    def position(self, path: str) -> tuple[str, int]:
        """The line that mentions, or better assigns, the last name in a path such as `self.log[0]`."""
        names = [None, *(name for name in re.findall(r"\w+", path) if name in self._positions)]
        return self._positions.get(names[-1], ("<unknown>", 0))

    def uses(self, path: str) -> set[str] | None:
        """The attributes taken from the last name in a path, or None if it is also passed around whole."""
        after = self._after.get(path.rpartition(".")[2], {None})
        return None if None in after else {name for name in after if name}

    def read(self, code: CodeType) -> tuple[list[str], list[str]]:
        """Take in a function's code and the code nested in it. Gives its global names and its imports."""
        self._positions.setdefault(None, (code.co_filename, code.co_firstlineno))
        names: list[str] = []
        imports: list[str] = []
        previous = None
        for step in dis.get_instructions(code):
            kind, name = step.opname, step.argval
            if kind == "EXTENDED_ARG":
                continue
            is_attribute = "ATTR" in kind or kind in ("LOAD_METHOD", "IMPORT_FROM")
            if previous is not None:
                self._after[previous].add(name if is_attribute else None)
            previous = None
            if isinstance(name, CodeType):
                inner_names, inner_imports = self.read(name)
                names, imports = names + inner_names, imports + inner_imports
            elif is_attribute or kind.endswith(("GLOBAL", "DEREF", "_NAME")):
                previous = name
                if kind.startswith("STORE") or name not in self._positions:
                    self._positions[name] = code.co_filename, getattr(step.positions, "lineno", 0) or 0
                self.reflects |= name in _REFLECTION and not (is_attribute and name in ("copy", "replace"))
                if is_attribute:
                    self.attributes.add(name)
                elif not kind.endswith("DEREF"):
                    (imports if kind == "IMPORT_NAME" else names).append(name)
            self.reflects |= kind == "MATCH_CLASS"
        return names, imports
