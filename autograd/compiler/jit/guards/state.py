"""The Python state that a traced call can reach: guarded so that no program goes stale, and kept unchanged.

A function's code is read just before it first runs, so a method that the call never uses counts for nothing.
The guards fail closed: if code starts that the walk did not lead to, and is not a library's, the call is refused.
"""

import functools
import gc
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ....arrays.caller import package_of, show_position, user_position
from ....arrays.hooks import TraceError, is_in_a_trace
from ....arrays.tensor import Tensor
from . import purity
from .holders import Route, namespace
from .slots import ABSENT, Attribute, Bind, Cache, Contents, Draws, Elements, Slot
from .walk import Refusal, Walk
from .watcher import watching

_LARGE_BYTES = 2**20
_PASS_IN = "Use it outside the compiled function, and pass the result in as an array or a number"
_DRAW_OUTSIDE = "Draw them outside and pass them in, or use nn.Dropout or autograd.extend.Random"
_KEEP_IN_A_TENSOR = "A compiled function can change only Tensors: keep it in one, or return it and store it outside"


class State:
    """`walk` from some roots, and `run` the call. Then `guards` all hold while the state is as it was."""

    def __init__(self, bind: Bind = repr, goal: str = "compile") -> None:
        self._bind, self._goal, self._walk = bind, goal, Walk()
        self.code = self._walk.code
        self._started: set[tuple[int, bool]] = set()
        self._error: TraceError | None = None
        self._is_settled = True  # every function was seen to start, and no other thread changed what they read

    def walk(self, root: Any, path: str) -> None:
        try:
            self._walk.go_on((root, Route(path)))
        except Refusal as refusal:
            raise self._refusal(*refusal.args) from None

    def protect(self, container: Any, path: str) -> None:
        """Refuse a change to a container among the arguments. The caller guards it."""
        self._walk.slot(Contents, container, None, Route(path, traced=False, is_argument=True))

    def run(self, trace: Any, call: Callable[[], Any], once: bool = False) -> Any:
        """Trace the call, and undo what it changed. A change is an error, unless the call is wanted only `once`."""
        try:
            with watching(self._on_start, self._walk.known, trace) as is_watching:
                result = trace.run(call)
                self._is_settled = is_watching()
        except (Refusal, Exception):
            if self._error is None:
                raise
        finally:
            change = self._restore()
        if error := self._error or (None if once else change):  # even if the function caught it
            raise error
        return result

    def _on_start(self, frame: FrameType) -> None:
        try:
            self._admit(frame)
        except Refusal as refusal:
            self._error = self._refusal(*refusal.args)
            raise

    def _admit(self, frame: FrameType) -> None:
        """Read the code that is about to run, or trust it, or refuse it."""
        walk, code, module = self._walk, frame.f_code, str(frame.f_globals.get("__name__"))
        is_traced = is_in_a_trace()  # or else a primitive's forward function is running
        if id(code) in walk.waiting and (is_traced or "-packages" not in code.co_filename):
            if (id(code), is_traced) not in self._started:
                self._started.add((id(code), is_traced))
                for f, route in walk.waiting.pop(id(code)) if is_traced else walk.waiting[id(code)]:
                    walk.read(f, route._replace(traced=is_traced))
                walk.go_on()
        elif purity.is_framework(module):
            walk.known |= {id(x): x for x in walk.framework.read(code, frame.f_globals) if isinstance(x, CodeType)}
            walk.framework.names.add(code.co_name)  # such as __call__, which no code names
            walk.go_on()
        elif purity.is_library(module) and code.co_name != "rvs":
            walk.known[id(code)] = code
            if package_of(module) == "scipy":  # which may draw from NumPy's global generator
                walk.watch_global_generator()
        elif is_traced and not _is_pythons_own_work(frame):
            here = Route(f"{module}.{code.co_qualname}")
            if purity.is_random(module) or code.co_name == "rvs":
                raise Refusal(here, purity.RANDOM)
            if _is_users(frame) or _is_users(frame.f_back):  # else a library is calling the standard library
                raise Refusal(here, "code that was reached in a way that jit cannot follow")
            walk.known[id(code)] = code

    def _restore(self) -> TraceError | None:
        """Undo what the traced call changed. Gives the error to raise, if it did anything that cannot be replayed."""
        error = None
        for slot, route in [*self._new_attributes(), *self._walk.slots.values()]:
            if slot.holds():
                continue
            if self._can_write(slot, route.name or slot.key):
                slot.restore()
                if route.traced or route.is_argument:
                    error = error or self._change(slot, route)
            elif route.traced and not (type(slot) is Attribute and slot.before is ABSENT):
                self._is_settled = False
        if self.code.type_test and self.code.names_array_type:
            cause = "type() would see the stand-in for an array. Use isinstance"
            error = error or TraceError(f"cannot compile: {cause}.{show_position(*self.code.type_test)}")
        return error

    def _new_attributes(self) -> Iterator[tuple[Slot, Route]]:
        for holder in self._walk.holders:
            for name in namespace(holder.thing).keys() - set(holder.keys):
                if isinstance(name, str) and not name.startswith("__"):
                    slot = Attribute(holder.thing, name)
                    slot.before = ABSENT
                    yield slot, holder.route.to(f".{name}", name)

    def _can_write(self, slot: Slot, name: Any) -> bool:
        """Whether a change may be the traced code's. Any other is another thread's or a library's, and stands."""
        if isinstance(slot, Cache):
            return slot.gained_tensors()
        if isinstance(slot, (Contents, Elements, Draws)):
            return True
        if name is not None and (name in self.code.written or name in self._walk.framework.written):
            return True
        kind = type(slot.owner)
        if isinstance(name, str) and isinstance(getattr(kind, name, None), functools.cached_property):
            return self.mentions(name) and purity.is_users(purity.home_of(kind))
        return None in self.code.written and (kind is not ModuleType or purity.is_users(slot.owner.__name__))

    @property
    def guards(self) -> list[str]:
        if not self._is_settled:
            return ["False"]
        guards: list[str] = []
        for slot, route in self._walk.slots.values():
            is_idle = isinstance(slot.owner, type) and self._is_idle(slot.key, slot.before)
            if route.traced and not is_idle and not isinstance(slot, Draws):
                guards.append(slot.guard(self._bind))
        for holder in self._walk.holders:
            if holder.route.traced:
                guards += holder.guards(self._bind, self._is_idle)
        return list(dict.fromkeys(guards))

    def _is_idle(self, name: Any, member: Any) -> bool:
        """Whether it is a method that never ran, and that no code looks at without calling it."""
        if not isinstance(member, FunctionType) or name in self.code.attributes or self.code.reflects:
            return False
        return id(member.__code__) not in self._walk.known and not purity.is_unwatched(purity.home_of(member))

    def anchors(self) -> list[Slot]:
        """The slots through which the call holds large arrays. Once one has changed, the program is dead weight."""
        found: list[Slot] = []
        for thing, route in self._walk.things.values():
            if isinstance(thing, (np.ndarray, Tensor)) and thing.size * thing.dtype.itemsize >= _LARGE_BYTES:
                found += route.slots
                found += [self._walk.slot(Elements, thing, None, route)] if isinstance(thing, np.ndarray) else []
        return found

    def reached(self, kind: Any) -> list[Any]:
        """The objects of a kind that the walk has met, nearest first."""
        return list({id(x): x for x, _ in self._walk.things.values() if isinstance(x, kind)}.values())

    def mentions(self, name: str) -> bool:
        return name in self.code.positions

    def _change(self, slot: Slot, route: Route) -> TraceError:
        if isinstance(slot, Draws):
            return self._refusal(route, purity.RANDOM)
        cure = "Call train() and eval() outside the compiled function" if slot.key == "training" else _KEEP_IN_A_TENSOR
        return self._cannot_compile(f"the function changed `{route.path}`", route, cure)

    def _refusal(self, route: Route, objection: str) -> TraceError:
        cure = _DRAW_OUTSIDE if objection == purity.RANDOM else _PASS_IN
        return self._cannot_compile(f"`{route.path}` is {objection}, which a program cannot replay", route, cure)

    def _cannot_compile(self, what: str, route: Route, cure: str) -> TraceError:
        """It shows the line that mentions, or better assigns, the last name on the route."""
        names = [route.name, *(slot.key for slot in reversed(route.slots))] if route.name or route.slots else []
        lines = [self.code.positions[name] for name in names if name and name in self.code.positions]
        line = lines[0] if lines else user_position()
        return TraceError(f"cannot {self._goal}: {what}. {cure}.{show_position(*line)}")


def _is_users(frame: Any) -> bool:
    """Code that SciPy or the standard library made by exec has no module."""
    return purity.is_users(str(frame.f_globals.get("__name__"))) and frame.f_code.co_filename != "<string>"


def _is_pythons_own_work(frame: FrameType | None) -> bool:
    """Whether a frame is part of an import, a warning or a collection, which no result depends on."""
    # The collector is paused, but any thread can switch it back on.
    callbacks = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    while frame is not None and frame.f_code is not State.run.__code__:
        module = package_of(frame.f_globals.get("__name__"))
        if module in ("importlib", "_frozen_importlib", "warnings", "_py_warnings", "weakref"):
            return True
        if frame.f_code.co_name == "__del__" or frame.f_code in callbacks:
            return True
        frame = frame.f_back
    return False
