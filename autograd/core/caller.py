"""The user's lines and argument names, for messages and generated source."""

import inspect
import linecache
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

OUR_PACKAGES = frozenset({"autograd", "nn"})


def package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def user_position() -> tuple[str, int]:
    """The file and line of the innermost frame that is neither ours nor NumPy's."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and package_of(frame.f_globals.get("__name__")) in {*OUR_PACKAGES, "numpy", "contextlib"}:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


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
