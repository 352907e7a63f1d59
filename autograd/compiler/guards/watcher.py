"""Sees each Python function start, in this thread, while a trace runs."""

import gc
import os
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_collector_paused: list[bool] = []


def _resume_collector() -> None:
    if _collector_paused:
        _collector_paused.clear()
        gc.enable()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_resume_collector)


@contextmanager
def watching(on_start: Callable[[FrameType], None], known: Container[int]) -> Iterator[Callable[[], bool]]:
    """Call `on_start` before any code whose id is not known. Gives a test of whether the watch is still on."""

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and id(frame.f_code) not in known:
            on_start(frame)

    def watch_for_both(*event: Any) -> None:
        previous(*event)
        watch(*event)

    # The trace hook is far cheaper, as it need not hear of returns or of C functions; but a debugger may have it.
    is_taken = sys.gettrace() is not None and sys.getprofile() is None
    get, put = (sys.getprofile, sys.setprofile) if is_taken else (sys.gettrace, sys.settrace)
    previous: Any = get()
    hook = watch_for_both if getattr(previous, "__module__", None) == __name__ else watch
    pauses = gc.isenabled()  # or the finalisers of unrelated garbage would seem to be part of the call
    try:
        if pauses:
            _collector_paused.append(True)
            gc.disable()
        put(hook)
        yield lambda: get() is hook
    finally:
        put(previous)
        if pauses:
            _resume_collector()


def can_watch() -> bool:
    """At a debugger's prompt, Python calls no hooks."""
    seen: list[bool] = []
    with watching(lambda frame: seen.append(True), ()):
        (lambda: None)()
        return bool(seen)
