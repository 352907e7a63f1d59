"""What the current thread is doing: recording, transforming, tracing, watching for NaN."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class TraceError(RuntimeError):
    """`jit` or `explain` met something that a compiled program could not repeat."""


class Mode:
    """One immutable setting of the engine's switches."""

    __slots__ = ("ordinary", "recording", "trace", "transforming", "usual", "watch")

    def __init__(self, recording: bool, transforming: bool, trace: Any, watch: Any) -> None:
        self.recording = recording  # off under no_grad
        self.transforming = transforming  # inside the function that grad, vjp, ... is calling
        self.trace = trace  # the compiler's Trace, while jit or explain runs a function
        self.watch = watch  # detect_nan's observer
        self.ordinary = trace is None and watch is None  # these two spare the hot paths several tests
        self.usual = self.ordinary and recording


_mode = ContextVar("mode", default=Mode(True, False, None, None))  # noqa: B039
current = _mode.get


class using:
    """Change some of the switches for the length of a `with` block."""

    __slots__ = ("_next", "_token")

    def __init__(self, recording: bool, transforming: bool = False, trace: Any = None, watch: Any = None) -> None:
        now = current()
        self._next = Mode(recording, transforming or now.transforming, trace or now.trace, watch or now.watch)

    def __enter__(self) -> None:
        self._token = _mode.set(self._next)

    def __exit__(self, *error: object) -> None:
        _mode.reset(self._token)


@contextmanager
def outside_trace() -> Iterator[None]:
    """Run real code on real values in the middle of a trace."""
    now = current()
    token = _mode.set(Mode(now.recording, now.transforming, None, None))
    try:
        yield
    finally:
        _mode.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record no graph in this thread, inside a `with` block or a decorated function."""
    with using(recording=False):
        yield
