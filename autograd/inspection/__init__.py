"""Ways to look at a graph: `gradcheck`, `detect_nan` and `draw`. Each loads the code behind it on first use."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from ..arrays.hooks import tracing, using
from ..arrays.tensor import Tensor
from ..engine.primitive import node_of
from .report import Report

if TYPE_CHECKING:
    import graphviz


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
    if gradient is None and args and inspect.isfunction(args[-1]) and not _takes(f, args):
        raise TypeError("pass a hand-written gradient by name, as in gradcheck(cost, w, gradient=backprop)")
    if order < 1:
        raise ValueError(f"order must be at least 1, and is {order}")
    if gradient is not None and not callable(gradient):
        raise TypeError("gradient must be a function of the same arguments: write gradient=backprop, not backprop(x)")
    if gradient is not None and order > 1:
        raise ValueError("a hand-written gradient is checked at order 1 only; leave out `order` or `gradient`")
    if trace := tracing():
        trace.refuse("gradcheck needs real values", "Call it outside the compiled function")
    from .by_engine import check_engine
    from .by_hand import check_by_hand

    with using(recording=True), np.errstate(all="ignore"):
        return check_engine(f, args, order) if gradient is None else check_by_hand(f, args, gradient)


def _takes(f: Callable[..., object], args: tuple[object, ...]) -> bool:
    try:
        return bool(inspect.signature(f).bind(*args))
    except TypeError:
        return False


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first step that turns finite numbers into NaN or inf.

    That is an op, its backward pass, a sum of gradients or an update of a parameter. The error names the step, its
    inputs and the line that called it. Compiled functions run eagerly meanwhile.
    """
    if trace := tracing():
        trace.refuse("detect_nan needs real values", "Put it around the call of the compiled function")
    from .watch import Watch

    with using(hook=Watch()):
        yield


def draw(tensor: Tensor, path: str | os.PathLike[str] | None = None) -> "graphviz.Digraph":
    """The graph that made `tensor`, with each value and, after `backward()`, each gradient.

    It shows inline in a notebook. With a `path` it is also written as .svg, .png, .pdf or .dot.
    Leaves that need a gradient are green, constants grey, results blue, the output yellow, NaN or inf red.
    A larger gradient has a deeper shade, and the edges from a value that is used twice show their shares of it.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"draw takes a Tensor, such as a loss, and got a {type(tensor).__name__}; for a model use nn.draw_network"
        )
    if trace := tracing():
        trace.refuse("draw needs real values", "Call it outside the compiled function")
    from .drawing import Drawing

    return Drawing(node_of(tensor)).picture.write(path)
