"""The user's lines and argument names, for messages and generated source."""

import inspect
import linecache
import opcode
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

OUR_PACKAGES = frozenset({"autograd", "nn"})
NOT_THE_USERS = OUR_PACKAGES | {"numpy", "scipy", "contextlib"}


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def user_position() -> tuple[str, int]:
    """The file and line of the innermost frame that is not ours, NumPy's or SciPy's."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and package_of(frame.f_globals.get("__name__")) in NOT_THE_USERS:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def is_assigning(frame: FrameType) -> bool:
    """Whether a frame is at a statement `x[i] = v` of its own, and not in a call of compiled code."""
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]] in ("STORE_SUBSCR", "STORE_SLICE")


def is_calling(frame: FrameType) -> bool:
    """Whether a frame is taking an attribute in order to call it."""
    code, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    name = opcode.opname[code]
    return name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and name == "LOAD_ATTR" and bool(argument & 1))


def show_position(file: str, line: int) -> str:
    """A position as tracebacks show it, which editors can follow."""
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def argument_names(f: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
    except (ValueError, TypeError):  # not every builtin has a signature
        return [f"x{k}" for k in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"x{k}" for k in range(len(names), count)]


def name_for_pickle(wrapper: Any, attribute: str) -> Any:
    """A function that a wrapper holds. Pickle finds a function by its name, so if a decorator took that name, or it is
    a lambda, it is renamed as an attribute of the wrapper."""
    f = getattr(wrapper, attribute)
    if inspect.isfunction(f) and "<locals>" not in f.__qualname__:
        scope, prefix = f.__globals__, f.__qualname__.rpartition(".")[0]
        if isinstance(owner := scope.get(prefix), type):  # it is a method
            scope = {f"{prefix}.{name}": member for name, member in vars(owner).items()}
        names = [name for name, member in scope.items() if member is wrapper]
        if names and scope.get(f.__qualname__) is not f:
            f.__qualname__ = f"{names[0]}.{attribute}"
    return f
