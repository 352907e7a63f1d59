"""Tracing a function that is for many rows or steps. It runs once, so the guards see that it changes no state."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...transforms.loops import ONCE, WHILE
from .. import native
from ..tracing.inner import BranchTrace, InnerTrace
from ..tracing.recording import Example, Recording
from ..tracing.scan import traced_scan
from .guards.state import State

_BEHIND_A_TEST = {WHILE: "trace while_loop", ONCE: "trace cond"}


def record(f: Callable[..., Sequence[Any]], examples: Sequence[Example], goal: str, users: object = None) -> Recording:
    """`users` is the user's code that `f` calls."""
    trace = (BranchTrace if goal in _BEHIND_A_TEST.values() else InnerTrace)(goal, scan)
    if users is None:
        trace.is_dry |= goal == "scan"  # a replay needs no examples, so the loops inside it need not run
        return Recording(f, examples, trace, trace.run)
    state = State(goal=goal)
    state.walk(users, "f")
    return Recording(f, examples, trace, partial(state.run, trace))


def scan(step: Any, carries: list[Any], rows: list[Any], length: Any, reverse: bool, users: object) -> Any:
    recorder = partial(record, goal=_BEHIND_A_TEST.get(length, "scan"), users=users)
    return traced_scan(recorder, native, step, carries, rows, length, reverse)
