"""What the current thread is doing: whether it records, and who is watching."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import wraps
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import TYPE_CHECKING, ClassVar, NoReturn, ParamSpec, Self, TypeVar

from .dispatch import Value
from .graph import Node, Pull, Static
from .operand import Operand

if TYPE_CHECKING:
    from .handle import Handle
    from .primitive import Primitive

P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound="Handle")


class TraceError(RuntimeError):
    """`jit`, `explain` or `vmap` met something that a traced program could not repeat."""


class Hook:
    """Watches or takes over the engine's steps. Each method here hands its step to the enclosing hook, if any."""

    outer: Hook | None = None

    def needs_values(self) -> bool:
        """Whether it must see each rule run on real numbers, so that rows are not to be batched."""
        return self.outer is not None and self.outer.needs_values()

    def stand_in(self, tensor: H) -> H:
        """The Tensor to work on in place of this one."""
        return tensor if self.outer is None else self.outer.stand_in(tensor)

    def forward(self, op: Primitive, values: Sequence[Value], static: Static) -> Value:
        """Compute an op."""
        out: Value = op.forward(*values, **static) if self.outer is None else self.outer.forward(op, values, static)
        return out

    def writing(self, target: Operand) -> None:
        """Elements of this are about to be written to."""
        if self.outer is not None:
            self.outer.writing(target)

    def updating(self, leaf: Node, value: Value) -> None:
        """A parameter, or what an optimiser keeps beside it, is about to take new values."""
        if self.outer is not None:
            self.outer.updating(leaf, value)

    def lending(self, tensor: Handle, attribute: str, array: Value) -> None:
        """This array has become the Tensor's `.data` or `.grad`, and may be edited."""
        if self.outer is not None:
            self.outer.lending(tensor, attribute, array)

    def recorded(self, node: Node) -> None:
        """An op on Tensors has made this Node."""
        if self.outer is not None:
            self.outer.recorded(node)

    def pull(self, pull: Pull, node: Node, g: Value) -> Iterable[tuple[Node, Value]]:
        """Pass a gradient on to a Node's operands."""
        return pull(node, g) if self.outer is None else self.outer.pull(pull, node, g)


class Tracer(Hook):
    """A hook under which values may be stand-ins, whose numbers change from call to call."""

    can_start_again = False  # whether a call that fails a check is traced anew, and may then go another way

    def refuse(self, what: str, cure: str) -> NoReturn:
        raise NotImplementedError

    def writable(self, array: Value) -> Value:
        """A stand-in with these fixed values, into which values that vary can be written."""
        raise NotImplementedError

    def expect(self, condition: Value) -> bool:
        """Whether the condition holds now. If it does, the program will check that it does at every call."""
        raise NotImplementedError


class Mode:
    """The engine's switches, as some nested blocks have set them."""

    __slots__ = ("blocks", "hook", "recording", "trace", "transforming")

    def __init__(self, blocks: tuple[using, ...] = ()) -> None:
        self.blocks = blocks
        self.recording = True  # off under no_grad
        self.transforming = False  # inside the function that grad or one of its kin is calling
        self.hook: Hook | None = None  # the innermost
        self.trace: Tracer | None = None
        for block in blocks:
            if block.recording is not None:
                self.recording = block.recording
            if block.transforming is not None:
                self.transforming = block.transforming
            if block.unhooked:
                self.hook = self.trace = None
            if block.hook is not None:
                block.hook.outer, self.hook = self.hook, block.hook
                self.trace = block.hook if isinstance(block.hook, Tracer) else self.trace

    def is_watched(self) -> bool:
        return self.trace is None and self.hook is not None and self.hook.needs_values()


_DEFAULT = Mode()
_mode = ContextVar("mode", default=_DEFAULT)


def current(remember: bool = True) -> Mode:
    """Code that the collector may start must not `remember`: CPython 3.11 cannot nest one `set` in another."""
    mode = _mode.get()
    if mode is _DEFAULT:
        return mode
    for block in mode.blocks:
        if not block.is_running():
            running = tuple(filter(using.is_running, mode.blocks))
            mode = Mode(running) if running else _DEFAULT
            if remember:
                _mode.set(mode)
            break
    return mode


class using(RLock):  # type: ignore[misc]
    """Changes some of the switches for the length of a `with` block.

    The block is a lock, and counts only while this thread holds it. So it is over in every task that it started,
    whatever order blocks end in; and since a lock's `__exit__` is C, not even Ctrl-C can keep it from ending.
    """

    is_running: ClassVar[Callable[[using], bool]] = RLock._is_owned  # type: ignore[attr-defined]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        return super().__new__(cls)

    def __init__(
        self,
        recording: bool | None = None,
        transforming: bool | None = None,
        hook: Hook | None = None,
        unhooked: bool = False,
    ) -> None:
        self.recording, self.transforming, self.hook, self.unhooked = recording, transforming, hook, unhooked

    def __enter__(self) -> None:  # type: ignore[override]
        _mode.set(Mode((*current().blocks, self)))
        try:
            if not self.acquire(blocking=False):
                raise RuntimeError("another thread is inside this block; write `with no_grad():` in each thread")
        except KeyboardInterrupt:
            self.release()
            raise


class no_grad(using):  # type: ignore[misc]
    """Record no graph in this thread, inside a `with no_grad():` block or a function under `@no_grad()`."""

    def __init__(self, *mistake: NoReturn) -> None:
        if mistake:
            raise TypeError("no_grad needs its brackets as a decorator: write @no_grad()")
        super().__init__(recording=False)

    def __call__(self, f: Callable[P, R]) -> Callable[P, R]:
        if isgeneratorfunction(f) or iscoroutinefunction(f):
            raise TypeError("@no_grad() would end before this function's body starts; use `with no_grad():` inside it")

        @wraps(f, updated=())
        def unrecorded(*args: P.args, **kwargs: P.kwargs) -> R:
            with no_grad():
                return f(*args, **kwargs)

        return unrecorded
