"""Sees each Python function start while a trace runs, except for the engine's and NumPy's."""

import gc
import os
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, lru_cache, partial
from threading import RLock, get_ident
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ....arrays.hooks import Hook
from ....engine.primitive import Primitive
from .purity import home_of, is_unwatched


class _Watch(NamedTuple):
    thread: int
    on_start: Callable[[FrameType], None] | None  # None if it only keeps the collector paused
    known: Container[int]


_watches: list[_Watch] = []  # of all threads, as the collector and sys.monitoring each have one switch for them all
_unwatched: dict[int, CodeType] = {}
_lock = RLock()
_collector_was_on = False
_BARE = (FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum))
_TOOLS = (4, 3)  # the numbers in sys.monitoring that are not set aside for debuggers, profilers and the like


def _report(frame: FrameType) -> None:
    if is_unwatched(str(frame.f_globals.get("__name__"))):
        _unwatched[id(frame.f_code)] = frame.f_code
        return
    for thread, on_start, known in tuple(_watches):
        if on_start and thread == get_ident() and id(frame.f_code) not in known:
            on_start(frame)


def _monitor(code: CodeType, _: int) -> Any:
    _report(sys._getframe(1))
    return vars(sys)["monitoring"].DISABLE if id(code) in _unwatched else None


def _hook(frame: FrameType, event: str, _: Any) -> None:
    if event == "call" and id(frame.f_code) not in _unwatched:
        _report(frame)


@cache
def _event_setter() -> Callable[[int], None] | None:
    """Sets the events of sys.monitoring, if it has a number for us. It costs less than a hook, as it can skip code."""
    monitoring: Any = vars(sys).get("monitoring")
    for tool in _TOOLS if monitoring else ():
        with suppress(ValueError):
            monitoring.use_tool_id(tool, __name__)
            monitoring.register_callback(tool, monitoring.events.PY_START, _monitor)
            return partial(monitoring.set_events, tool)
    return None


def _set_watches(watches: list[_Watch]) -> None:
    """The collector rests while there are any, or the finalisers of unrelated garbage would seem part of a call."""
    global _collector_was_on
    if not _watches:
        _collector_was_on = gc.isenabled()
    _watches[:] = watches
    (gc.enable if _collector_was_on and not watches else gc.disable)()
    if set_events := _event_setter():
        is_needed = any(watch.on_start for watch in watches)
        set_events(vars(sys)["monitoring"].events.PY_START if is_needed else 0)


def _after_fork() -> None:
    global _lock
    _lock = RLock()
    if _watches:
        _set_watches([watch for watch in _watches if watch.thread == get_ident()])


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def _entered(watch: _Watch) -> Iterator[None]:
    try:
        with _lock:
            _set_watches([*_watches, watch])
        yield
    finally:
        with _lock:
            _set_watches([other for other in _watches if other is not watch])


def collector_paused() -> AbstractContextManager[None]:
    """The collector rests until this block and all that overlap it have ended."""
    return _entered(_Watch(get_ident(), None, ()))


@contextmanager
def watching(on_start: Callable[[FrameType], None], known: Container[int], trace: Any) -> Iterator[Callable[[], bool]]:
    """Call `on_start` before any code whose id is not known. Gives a test of whether the watch is still on."""
    with _entered(_Watch(get_ident(), on_start, known)):
        if _event_setter():
            yield lambda: True
        else:
            yield from _hooked(trace)


def _hooked(trace: Any) -> Iterator[Callable[[], bool]]:
    """Without sys.monitoring. A hook slows every instruction, so it is lifted during built-in ops."""
    is_taken = sys.gettrace() not in (None, _hook) and sys.getprofile() in (None, _hook)  # as by a debugger
    get, put = (sys.getprofile, sys.setprofile) if is_taken else (sys.gettrace, sys.settrace)
    forward, pull = trace.forward, trace.pull

    def lifted(call: Any, op: Any, static: Any) -> Any:
        is_simple = (
            isinstance(op, Primitive) and not op.facts.custom and (op.facts.kind or not static)
        )  # as a scan is not
        if not (is_simple and get() is _hook and _is_built_in(op)):
            return call()
        try:
            put(None)
            return call()
        finally:
            put(_hook)

    previous: Any = get()
    try:
        trace.forward = lambda op, values, static: lifted(partial(forward, op, values, static), op, static)
        trace.pull = lambda node, g: lifted(partial(pull, node, g), node.op, node.static)
        put(_hook)
        yield lambda: get() is _hook
    finally:
        put(previous)
        del trace.forward, trace.pull


@lru_cache(maxsize=1024)
def _is_built_in(op: Primitive) -> bool:
    """Whether it can run none of the user's code, as a closure or a wrapper might."""
    functions = [f for f in (op.forward, op.prepare, *op.rules) if f is not None]
    return all(type(f) in _BARE and is_unwatched(home_of(f)) and not getattr(f, "__closure__", 0) for f in functions)


def can_watch() -> bool:
    """At a debugger's prompt, Python reports no calls."""
    seen: list[bool] = []
    with watching(lambda frame: seen.append(True), (), Hook()):
        eval("0", {})
        return bool(seen)
