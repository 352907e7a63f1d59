"""Hooks, which watch or take over the engine's steps, and the blocks that put them on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar

from .. import engine
from ..engine.broadcasting import Value
from ..engine.graph import Node, Pull, Shares, Static, chain_rule, now
from ..engine.modes import MODE, Block, Mode, current, mode_inside
from ..engine.primitive import Handle, Primitive

if TYPE_CHECKING:
    from .operand import Operand

P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound=Handle)


class TraceError(RuntimeError):
    """`jit`, `explain` or `vmap` met something that a traced program could not repeat."""


class Hook:
    """Hooks nest, so each method here hands its step to the enclosing one. The engine calls the first three."""

    outer: Hook | None = None

    def __init__(self) -> None:
        self.start = now()

    def stand_in(self, tensor: H) -> H:
        return tensor if self.outer is None else self.outer.stand_in(tensor)

    def forward(self, op: Primitive, values: Sequence[Value], static: Static) -> Value:
        return op.forward(*values, **static) if self.outer is None else self.outer.forward(op, values, static)

    def pull(self, node: Node, g: Any) -> Shares:
        return chain_rule(node, g) if self.outer is None else self.outer.pull(node, g)

    def recorded(self, node: Node) -> None:
        """An op on Tensors has made this Node."""
        if self.outer is not None:
            self.outer.recorded(node)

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

    def needs_values(self) -> bool:
        """Whether it must see each rule run on real numbers, so that rows are not to be batched."""
        return self.outer is not None and self.outer.needs_values()

    def tracer(self) -> Tracer | None:
        return None if self.outer is None else self.outer.tracer()

    def is_outside(self, tensor: Handle) -> bool:
        """Whether a Tensor is from before this hook's time."""
        return tensor.node.order < self.start


class Tracer(Hook):
    """A hook under which values may be stand-ins, whose numbers change from call to call."""

    can_start_again = False  # whether a call that fails a check is traced anew, and may then go another way
    scan: Callable[..., tuple[list[Any], list[Any]]]  # makes a loop one op

    def tracer(self) -> Tracer:
        return self

    def refuse(self, what: str, cure: str) -> NoReturn:
        raise NotImplementedError

    def swept(self, nodes: Sequence[Node]) -> None:
        """`backward` has set the gradients of these Nodes, which are in their order."""

    def writable(self, array: Value) -> Value:
        """A stand-in with these fixed values, into which values that vary can be written."""
        raise NotImplementedError

    def expect(self, condition: Value) -> bool:
        """Whether the condition holds now. If it does, the program will check that it does at every call."""
        raise NotImplementedError


class using(Block):  # type: ignore[misc]
    """Changes some of the switches for the length of a `with` block."""

    def __init__(
        self,
        recording: bool | None = None,
        transforming: bool | None = None,
        hook: Hook | None = None,
        unhooked: bool = False,
    ) -> None:
        self.recording, self.transforming, self.hook, self.unhooked = recording, transforming, hook, unhooked

    def change(self, mode: Mode) -> None:
        if self.recording is not None:
            mode.recording = self.recording
        if self.unhooked:
            mode.hook = None
        if self.hook is not None:
            self.hook.outer, mode.hook = mode.hook, self.hook


class no_grad(engine.no_grad):  # type: ignore[misc]
    """Record no graph in this thread, inside a `with no_grad():` block or a function under `@no_grad()`."""

    def __init__(self, *mistake: NoReturn) -> None:
        if mistake:
            raise TypeError("no_grad needs its brackets as a decorator: write @no_grad()")

    def __call__(self, f: Callable[P, R]) -> Callable[P, R]:
        if isgeneratorfunction(f) or iscoroutinefunction(f):
            raise TypeError("@no_grad() would end before this function's body starts; use `with no_grad():` inside it")

        @wraps(f, updated=())
        def unrecorded(*args: P.args, **kwargs: P.kwargs) -> R:
            with no_grad():
                return f(*args, **kwargs)

        return unrecorded


def transforming() -> bool:
    """Whether this is inside the function that `grad` or one of its kin is calling."""
    for block in current().blocks[::-1]:
        if type(block) is using and block.transforming is not None:
            return block.transforming
    return False


def tracing() -> Tracer | None:
    """The innermost trace."""
    hook = current().hook
    return hook and hook.tracer()


def is_in_a_trace() -> bool:
    """For code that the collector may start. It must not call `current`: CPython 3.11 cannot nest two `MODE.set`."""
    hook = mode_inside([block for block in MODE.get().blocks if block.is_running()]).hook
    return bool(hook and hook.tracer())


def is_watched() -> bool:
    hook = current().hook
    return hook is not None and hook.tracer() is None and hook.needs_values()


def engine_pull() -> Pull:
    """The chain rule, under the hooks."""
    hook = current().hook
    return hook.pull if hook else chain_rule
