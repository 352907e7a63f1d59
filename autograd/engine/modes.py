"""The engine's two switches: whether it records, and who is watching. A `with` block sets them, for its own thread."""

from _thread import RLock
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self


@dataclass(slots=True)
class Mode:
    recording: bool = True
    # A seam, always None in this folder: what takes over some steps. Its `forward` computes an op, its `pull` stands
    # for the chain rule, and its `stand_in` gives the Tensor to read in place of another.
    hook: Any = None
    blocks: tuple["Block", ...] = ()  # those that have set the switches so, outermost first


class Block(RLock):  # type: ignore[misc]
    """It must end even on Ctrl-C, which can stop any `__exit__` in Python. So it is a lock, and counts while held."""

    is_running: Callable[[], bool] = RLock._is_owned  # type: ignore[attr-defined]
    change: Callable[[Mode], None]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        return super().__new__(cls)

    def __enter__(self) -> None:  # type: ignore[override]
        MODE.set(mode_inside([*current().blocks, self]))
        try:
            if not self.acquire(blocking=False):
                raise RuntimeError("another thread is inside this block; write `with no_grad():` in each thread")
        except KeyboardInterrupt:  # as the lock was taken, and before Python would see to its release
            self.release()
            raise


class no_grad(Block):  # type: ignore[misc]
    """Record no graph inside `with no_grad():`."""

    def change(self, mode: Mode) -> None:
        mode.recording = False


MODE = ContextVar("mode", default=Mode())


def mode_inside(blocks: list[Block]) -> Mode:
    mode = Mode(blocks=tuple(blocks))
    for block in blocks:
        block.change(mode)
    return mode


def current() -> Mode:
    """The switches, as set by the blocks that this thread is still in."""
    mode = MODE.get()
    for block in mode.blocks:
        if not block.is_running():
            MODE.set(mode := mode_inside([block for block in mode.blocks if block.is_running()]))
    return mode
