"""One compiled call: check the guards, read the Tensors, run the pure program, write the Tensors back.

Nothing is written until the program has finished, so a call that fails changes nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import MISS
from ..tracing import source
from ..tracing.doubles import OuterTrace
from ..tracing.program import prune, separate_outputs
from .arguments import Arguments
from .boundary import Boundary
from .guards.state import State
from .guards.watcher import collector_paused
from .results import Results

# Any error means a miss. The function is then traced again, and so raises the real error by itself.
# The writes are one line with no call in it, so not even Ctrl-C can come between them.
_ENTRY = """
def entry(args, kwargs, recording, first=False):
    try:
        [{positional}] = args
        if not ({guards} and (first or {state_guards})):
            return MISS
        [{outputs}] = program({inputs})
    except Exception as error:
        if first or isinstance(error, TimeoutError):  # from an alarm, and no fault of the program
            raise
        return MISS
    {writes}
    return {result}
"""


def compile_and_run(f: Callable[..., Any], backend: str, args: Any, kwargs: Any, recording: bool) -> tuple[Any, Any]:
    """A program for calls like this one, and this call's result."""
    with collector_paused():  # it would search the growing program again and again, and find no garbage
        entry = _traced(f, args, kwargs, recording, set()).build(backend)
    return entry, entry(args, kwargs, recording, True)


def _traced(f: Callable[..., Any], args: Any, kwargs: Any, recording: bool, fixed: set[type]) -> "_Entry":
    """Where stand-ins will not do for some arguments, trace again with the real ones, and guard their values."""
    entry = _Entry(recording, fixed)
    try:
        entry.call(f, args, kwargs)
        needed = entry.arguments.found_out()
    except Exception:
        if not (needed := entry.arguments.integers()):
            raise
    return _traced(f, args, kwargs, recording, fixed | needed) if needed else entry


def scan(*loop: Any) -> Any:
    from . import bodies  # which most programs never need

    return bodies.scan(*loop)


def _bind(scope: dict[str, Any], thing: Any) -> str:
    name = f"o{id(thing):x}"
    scope[name] = thing
    return name


class _Entry:
    """Traces a call, and writes the Python function that repeats it."""

    def __init__(self, recording: bool, fixed: set[type]) -> None:
        self.namespace: dict[str, Any] = {"MISS": MISS, "np": np}
        bind = partial(_bind, self.namespace)  # a method would make a cycle, which keeps large arrays alive
        self.trace, self.state = OuterTrace(scan), State(bind)
        self.guards = ["recording" if recording else "not recording"]
        self.boundary = Boundary(self.trace, self.state, bind, self.guards)
        self.arguments = Arguments(self.boundary, self.state, fixed)

    def call(self, f: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.state.walk(f, getattr(f, "__name__", "model"))
        args, kwargs = self.arguments.take_all(f, args, kwargs)
        self.result = self.state.run(self.trace, lambda: f(*args, **kwargs))

    def build(self, backend: str) -> Any:
        # In the trace, since what is pending is settled by more ops.
        result = self.trace.run(lambda: Results(self.boundary, self.result).expression)
        writes = self.trace.run(self.boundary.tensors)
        program = prune(self.trace.body, self.trace.inputs, self.boundary.outputs)
        separate_outputs(program)
        if backend == "native":
            from ..native import build
        else:
            build = source.build  # type: ignore[assignment,unused-ignore]
        run, listing = build(program)
        self.namespace["program"] = np.errstate(all="ignore")(run) if self.trace.silences_warnings else run

        text = _ENTRY.format(
            positional=", ".join(self.arguments.positional),
            guards=" and ".join(self.guards),
            state_guards=" and ".join(self.state.guards) or True,
            outputs=", ".join(f"r{k}" for k in range(len(self.boundary.outputs))),
            inputs=", ".join(self.boundary.reads[var] for var in program.inputs),
            writes="; ".join(writes),
            result=result,
        )
        entry = source.define_function(text, "entry", self.namespace)
        entry.source, entry.anchors = listing, self.state.anchors()
        self.trace.doubles.clear()
        return entry
