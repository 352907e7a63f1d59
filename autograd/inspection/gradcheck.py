"""`gradcheck`: hold gradients against finite differences, and say whose fault a mismatch is."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.mode import current, using


class GradcheckError(AssertionError):
    """A gradient disagrees with finite differences, or cannot be checked at this point."""

    op: str | None = None  # the primitive whose rule is wrong, if that is the cause


class Report:
    """What a check covered, as a table under a heading. It is true."""

    def __init__(self, heading: str, rows: Sequence[Sequence[object]]) -> None:
        self.heading, self.rows = heading, [[str(cell) for cell in row] for row in rows]

    def __repr__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.rows]
        return "\n  ".join([self.heading, *lines])


def gradcheck(
    f: Callable[..., object], *args: object, order: int = 1, gradient: Callable[..., object] | None = None
) -> Report:
    """Check the derivatives of `f(*args)` up to `order` by central differences, in float64.

    It covers the float arguments and the parameters that `f` uses, such as a model's, and leaves them as
    they were. It returns a report, or raises GradcheckError naming the faulty op or the lack of a derivative.

    With `gradient`, it checks the hand-written `gradient(*args)` instead, and `f` may be any NumPy code.
    """
    __tracebackhide__ = True  # pytest and IPython show the caller's line and our message, not this function
    if not callable(f):
        raise TypeError("gradcheck takes a function and its arguments, as in gradcheck(f, x)")
    if order < 1:
        raise ValueError(f"order must be at least 1, and is {order}")
    if gradient is not None and not callable(gradient):
        raise TypeError("gradient must be a function of the same arguments: write gradient=backprop, not backprop(x)")
    if gradient is not None and order > 1:
        raise ValueError("a hand-written gradient is checked at order 1 only; leave out `order` or `gradient`")
    if trace := current().trace:
        trace.refuse("gradcheck needs real values", "Call it outside the compiled function")
    from .by_engine import check_engine
    from .by_hand import check_by_hand

    with using(recording=True), np.errstate(all="ignore"):
        return check_engine(f, args, order) if gradient is None else check_by_hand(f, args, gradient)
