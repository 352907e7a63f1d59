"""What the current thread is doing: recording, transforming, tracing, watching for NaN."""

from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import Any, NoReturn, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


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


class no_grad(ContextDecorator):
    """Record no graph in this thread, inside a `with no_grad():` block or a function under `@no_grad()`."""

    def __init__(self, *mistake: NoReturn) -> None:
        if mistake:
            raise TypeError("no_grad needs its brackets as a decorator: write @no_grad()")
        self._blocks: list[using] = []

    def __enter__(self) -> None:
        self._blocks.append(using(recording=False))
        self._blocks[-1].__enter__()

    def __exit__(self, *error: object) -> None:
        self._blocks.pop().__exit__()

    def _recreate_cm(self) -> "no_grad":
        return no_grad()  # each call of a decorated function gets its own, as threads may overlap

    def __call__(self, f: F) -> F:
        if isgeneratorfunction(f) or iscoroutinefunction(f):
            raise TypeError("@no_grad() would end before this function's body starts; use `with no_grad():` inside it")
        return super().__call__(f)
