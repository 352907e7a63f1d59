"""The names that some code mentions, and what it takes from each, read from its bytecode."""

import dis
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from .purity import is_library

# A variable or attribute is named by a string, and the item `x[key]` by `(key,)`. None is the thing as a whole.
Name = str | tuple[Any] | None

BY_STRING = {"getattr", "hasattr", "setattr", "delattr"}
REFLECTION = {"vars", "dir", "locals", "attrgetter", "methodcaller", "asdict", "astuple"}
_REFLECTIVE_ATTRIBUTES = {"__dict__", "__getattribute__", "__setattr__", "__delattr__", "__getstate__", "__reduce__"}
_REFLECTIVE_ATTRIBUTES |= {"__reduce_ex__", "format", "format_map"}
_LOADS = ("global", "variable", "constant")
# The means by which compiled code comes to look at all the attributes of a namespace, to compare it or to show it.
COMPARING_FUNCTIONS = {"repr", "ascii", "format", "eq", "ne", "contains", "countOf", "indexOf"}
_COMPARING_METHODS = {"index", "count", "remove", "__eq__", "__repr__", "__str__"}
_FORMATS = {"FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"}
_ORDERS = ("<", "<=", ">", ">=")
_ARRAY_TYPES = ("ndarray", "numpy", "float", "float32", "float64")
_SUBSCRIPT = [(op.opname, op.arg) for op in dis.get_instructions(lambda x: x[0])][-2]  # it varies with the version


class Step(NamedTuple):
    """An instruction, in words that hold for every version of Python."""

    kind: str
    value: Any = None
    line: int = 0
    writes: bool = False
    is_called: bool = False


def _kind(op: dis.Instruction, code: CodeType) -> str:
    if op.opname == "LOAD_METHOD" or (op.opname == "LOAD_ATTR" and sys.version_info >= (3, 12) and (op.arg or 0) & 1):
        return "method"
    if op.opcode in dis.hasname and op.opname != "IMPORT_NAME":
        return "global" if "GLOBAL" in op.opname or "NAME" in op.opname else "attribute"
    if "DEREF" in op.opname or ("FAST" in op.opname and op.argval not in code.co_cellvars + code.co_freevars):
        return "variable"
    if op.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return "constant"
    return "subscript" if (op.opname, op.arg) == _SUBSCRIPT else op.opname


@lru_cache(maxsize=512)
def _steps(code: CodeType, identity: int) -> list[Step]:
    """Code objects can be equal and yet hold different nested ones, so their identity is part of the key."""
    steps = []
    for op in dis.get_instructions(code):
        kind, line = _kind(op, code), getattr(op.positions, "lineno", None) or code.co_firstlineno
        if kind == "variable" and isinstance(op.argval, tuple):  # two instructions in one
            steps += [Step(kind, name, line) for name in op.argval]
        elif kind not in ("EXTENDED_ARG", "PUSH_NULL", "PRECALL"):
            writes = op.opname.startswith(("STORE", "DELETE")) and "FAST" not in op.opname
            steps.append(Step(kind, op.argval, line, writes, is_called="NULL" in op.argrepr))
    return [*steps, Step("end"), Step("end")]


def _simple_call(steps: list[Step], start: int) -> tuple[list[list[Step]], Step]:
    """The arguments from `start` on, if each is like `"k"` or `a.b.c`, and the step after the call."""
    arguments: list[list[Step]] = []
    while steps[start].kind in _LOADS or (arguments and steps[start].kind == "attribute"):
        if steps[start].kind in _LOADS:
            arguments.append([])
        arguments[-1].append(steps[start])
        start += 1
    return (arguments if steps[start][:2] == ("CALL", len(arguments)) else []), steps[start + 1]


def _text(argument: list[Step]) -> str | None:
    first = argument[0]
    return first.value if len(argument) == 1 and first.kind == "constant" and type(first.value) is str else None


def _compares(step: Step, before: Step, code: CodeType) -> bool:
    if step.kind in ("COMPARE_OP", "CONTAINS_OP"):
        return before.kind != "constant" and step.value not in _ORDERS
    if step[:2] == ("global", "str"):  # which may be handed to `map` as well
        return step.is_called or "isinstance" not in code.co_names
    if step.kind == "constant":
        return is_template(step.value)
    return step.kind in _FORMATS or (step.kind == "method" and step.value in _COMPARING_METHODS)


def is_template(thing: Any) -> bool:
    """Whether it is text for the % operator, or a tuple with some."""
    return any(map(is_template, thing)) if type(thing) is tuple else type(thing) is str and "%" in thing


def _is_library(thing: Any) -> bool:
    return isinstance(thing, ModuleType) and is_library(thing.__name__)


class Mentions:
    """Attributes go by name alone, whatever object they are taken from, so no alias can hide one."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()  # read or written
        self.names: set[str] = set()  # those, and the methods that it calls
        self.written: set[Name] = set()  # with None if it may write attributes that it does not name
        self.probed: set[str] = set()  # named in a string, as for hasattr
        self.uses: defaultdict[Name, set[Name]] = defaultdict(set, {None: {None}})  # x -> each y of x.y and x[y]
        self.positions: dict[Name, tuple[str, int]] = {}  # None is where the first code starts
        self.reflects = False  # it may use attributes that it does not name
        self.catches = False  # it may go on after an error, such as a missing attribute
        self.tests_identity = False
        self.names_array_type = False  # such as np.ndarray, or "ndarray"
        self.compares = False  # it may compare or show an object, which looks at all of its attributes
        self.type_test: tuple[str, int] | None = None  # where it looks at `type(x)` itself

    def read(self, code: CodeType, scope: dict[str, Any]) -> Iterator[Step | CodeType]:
        """Take in some code and the code nested in it. Yields each code object, global and import."""
        yield code
        self.positions.setdefault(None, (code.co_filename, code.co_firstlineno))
        steps, in_library = _steps(code, id(code)), False
        for k, step in enumerate(steps[:-2]):
            kind, name = step.kind, step.value
            in_library = (
                _is_library(scope.get(name)) if kind == "global" else in_library and kind in ("attribute", "method")
            )
            self.reflects |= kind == "MATCH_CLASS"
            self.catches |= kind == "PUSH_EXC_INFO" and steps[k + 1].kind != "WITH_EXCEPT_START"
            self.compares |= _compares(step, steps[k - 1], code)
            self.tests_identity |= kind == "IS_OP" and steps[k - 1].kind != "constant"
            if isinstance(name, CodeType):
                yield from self.read(name, scope)
            elif kind == "IMPORT_NAME":
                yield step._replace(value="." * steps[k - 2].value + name)
            elif kind == "subscript" and steps[k - 1].kind == "constant":
                self.uses[steps[k - 1].value,].add(self._use(steps, k + 1))
            elif kind in ("global", "variable", "attribute", "method"):
                self.uses[name].add(self._use(steps, k + 1))
                if step.writes:
                    self.written.add(name)
                if step.writes or name not in self.positions:
                    self.positions[name] = code.co_filename, step.line
                if kind == "global":
                    self._read_builtin(code, steps, k, scope)
                    yield step
                elif kind != "variable" and not in_library:  # `np.log` says nothing of `self.log`
                    self._mention(name, is_call=kind == "method")

    def reflect(self, means: str) -> None:
        self.reflects = True
        if means in ("setattr", "delattr", "vars", "__dict__", "__setattr__", "__delattr__"):
            self.written.add(None)

    def _mention(self, name: str, is_call: bool) -> None:
        self.names.add(name)
        if not is_call:
            self.attributes.add(name)
        if name in _REFLECTIVE_ATTRIBUTES:
            self.reflect(name)

    def _use(self, steps: list[Step], k: int) -> Name:
        """What the steps from `k` on take from the value before them."""
        step = steps[k]
        if step.kind == "constant" and steps[k + 1].kind == "subscript":
            return (step.value,)
        if step[:2] == ("method", "get") and (call := _simple_call(steps, k + 1)[0]) and (key := _text(call[0])):
            self.uses[key,].add(None)
            return (key,)
        return step.value if step.kind in ("attribute", "method") else None

    def _read_builtin(self, code: CodeType, steps: list[Step], k: int, scope: dict[str, Any]) -> None:
        name, (arguments, after) = steps[k].value, _simple_call(steps, k + 1)
        if name in REFLECTION:
            self.reflect(name)
        if name == "type" and len(arguments) == 1 and arguments[0][-1].value != "self":
            is_name_test = any(text in code.co_consts for text in _ARRAY_TYPES)  # as opposed to a message
            if is_name_test or after.kind not in ("attribute", "method"):
                self.type_test = code.co_filename, steps[k].line
            self.names_array_type |= is_name_test
        elif name in BY_STRING and len(arguments) > 1 and (attribute := _text(arguments[1])):
            self._mention(attribute, is_call=False)
            self.uses[attribute].add(None)
            (self.written if name in ("setattr", "delattr") else self.probed).add(attribute)
        elif name in BY_STRING:
            owner = arguments[0][0] if arguments else Step("unknown")
            if not (owner.kind == "global" and _is_library(scope.get(owner.value))):
                self.reflect(name)
