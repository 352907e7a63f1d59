"""`jit`: the public face of the compiler, which is itself loaded on first use."""

import os
import threading
import warnings
from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from ...arrays.caller import name_for_pickle
from ...arrays.hooks import transforming
from ...engine.modes import current
from .. import MISS, native

P = ParamSpec("P")
R = TypeVar("R")

MAX_PROGRAMS = 32  # for each compiled function; the least recently used goes first
_THRASHING = (
    "this function keeps being compiled again, which is slower than not compiling it. Some shape, integer, list "
    "or Python variable that it reads differs at each call; pass what changes as an array or a float argument"
)


class Compiled(Generic[P, R]):
    """A function that `jit` has wrapped."""

    def __init__(self, f: Callable[P, R], backend: str | None) -> None:
        update_wrapper(self, f, updated=())
        self._backend = backend
        self.compilations = 0
        self._function = f
        self._programs: tuple[Any, ...] = ()  # replaced, never edited, so threads need no lock to read it
        self._locks: dict[int, threading.RLock] = {}  # one for each process, as a fork may copy one that is held

    @property
    def backend(self) -> str:
        """The default is chosen when it is first needed, since that loads LLVM."""
        return self._backend or ("native" if native.available() else "numpy")

    @property
    def source(self) -> str:
        """The program that served the latest call."""
        if not self._programs:
            raise RuntimeError("there is no program yet; call the function once, then read .source")
        return str(self._programs[0].source)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        mode, programs = current(), self._programs
        if mode.blocks and (mode.hook or transforming()):  # grad, detect_nan or an outer jit must see each op
            return self._function(*args, **kwargs)
        result: R = programs[0](args, kwargs, mode.recording) if programs else MISS
        return self._search(programs[1:], args, kwargs, mode.recording) if result is MISS else result

    def _search(self, programs: tuple[Any, ...], args: Any, kwargs: Any, recording: bool) -> R:
        for program in programs:
            result: R = program(args, kwargs, recording)
            if result is not MISS:
                self._put_first(program)
                return result
        return self._compile(args, kwargs, recording)

    def _compile(self, args: Any, kwargs: Any, recording: bool) -> R:
        with native.LOADING:
            from .entry import compile_and_run
            from .guards.watcher import can_watch

        if not can_watch():  # so nothing could be guarded
            return self._function(*args, **kwargs)
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            result: R
            program, result = compile_and_run(self._function, self.backend, args, kwargs, recording)
            self.compilations += 1
            self._drop_dead_weight()
            self._put_first(program)
        if self.compilations == 2 * MAX_PROGRAMS:
            warnings.warn(_THRASHING, RuntimeWarning, stacklevel=4)
        return result

    def _put_first(self, program: Any) -> None:
        self._programs = (program, *(other for other in self._programs if other is not program))[:MAX_PROGRAMS]

    def _drop_dead_weight(self) -> None:
        """Let go of the programs that hold a large array which the function can no longer reach."""
        self._programs = tuple(program for program in self._programs if all(slot.holds() for slot in program.anchors))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return jit, (name_for_pickle(self, "_function"), self._backend)


def jit(f: Callable[P, R], backend: Literal["native", "numpy"] | None = None) -> Compiled[P, R]:
    """Compile a function of Tensors and arrays, such as a whole training step.

    The result gives what `f` gives, or raises TraceError and changes nothing. It compiles again when a
    shape, a dtype or any Python state that `f` reads has changed. Tensors come back without a graph.
    The back end is "native" where llvmlite is installed, and "numpy" otherwise; `.source` shows the program.
    """
    if not callable(f):
        raise TypeError(f"jit takes a function, and got a {type(f).__name__}; write jit(f)(x), not jit(f(x))")
    if backend not in ("native", "numpy", None):
        raise ValueError(f"backend must be 'native', 'numpy' or None, not {backend!r}")
    if backend == "native" and not native.available():
        raise ImportError("the native back end needs llvmlite 0.45 or later: install deltagrad with its `fast` extra")
    return Compiled(f, backend)
