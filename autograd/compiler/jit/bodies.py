"""Tracing a function that is for many rows or steps. It runs once, so the guards see that it changes no state."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .. import native
from ..tracing.inner import InnerTrace
from ..tracing.recording import Example, Recording
from ..tracing.scan import traced_scan
from .guards.state import State


def record(f: Callable[..., Sequence[Any]], examples: Sequence[Example], goal: str, users: object = None) -> Recording:
    """`users` is the user's code that `f` calls."""
    trace = InnerTrace(goal, scan)
    if users is None:
        return Recording(f, examples, trace, trace.run)
    state = State(goal=goal)
    state.walk(users, "f")
    return Recording(f, examples, trace, partial(state.run, trace))


def scan(body: Any, *loop: Any) -> tuple[list[Any], list[Any]]:
    return traced_scan(partial(record, goal="scan", users=body.users), native, body, *loop)
