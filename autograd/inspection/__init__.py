"""Ways to look at a graph: `gradcheck`, `detect_nan`, `draw` and `animate`. Each loads its code on first use."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..arrays.hooks import tracing, using
from ..arrays.tensor import Tensor
from ..engine.primitive import node_of
from .report import Report

if TYPE_CHECKING:
    import graphviz

    from .pictures.animation import Animation
    from .pictures.outline import Outline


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


def draw(
    tensor: Tensor, path: str | os.PathLike[str] | None = None, *, detail: Literal["all", "layers"] | None = None
) -> "graphviz.Digraph":
    """The graph that made `tensor`, with each value and, after `backward()`, each gradient.

    `detail` is "all" for every operation, "layers" for a box for each call of a layer, or None for what reads best.
    It shows inline in a notebook. With a `path` it is also written as .svg, .png, .pdf or .dot.
    """
    if detail not in ("all", "layers", None):
        raise ValueError(f'detail is "all", "layers" or None, and got {detail!r}')
    from .pictures.drawing import Drawing

    return Drawing(_outline("draw", tensor, detail)).picture.write(path)


def animate(tensor: Tensor, path: str | os.PathLike[str] | None = None) -> "Animation":
    """A self-contained web page that steps through the backward pass from the scalar `tensor`. No `.grad` is set.

    It shows inline in a notebook. With a `path` it is also written as .html.
    """
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"an animation's file name must end in .html, and is {str(path)!r}")
    outline = _outline("animate", tensor, "all")
    if not outline.root.needs_grad or tensor.size != 1 or tensor.dtype.kind == "c":
        raise ValueError("animate needs a real scalar that has a graph. Pass a loss, as you would to backward()")
    from .pictures.animation import Animation

    page = Animation(outline)
    if path is not None:
        Path(path).write_text(page.html, "utf-8")
    return page


def _outline(caller: str, tensor: Tensor, detail: str | None) -> "Outline":
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{caller} takes a Tensor, and got a {type(tensor).__name__}; for a model use nn.draw_network")
    if trace := tracing():
        trace.refuse(f"{caller} needs real values", "Call it outside the compiled function")
    from .pictures.outline import Outline

    scope = (frame := sys._getframe(2)).f_locals
    named = [(x.node, name) for name, x in [*scope.items(), *frame.f_globals.items()] if issubclass(type(x), Tensor)]
    if type(scope) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED and sys.getrefcount(scope) == 3:
        scope.clear()  # before Python 3.13 the frame keeps this copy, and so the graph; the caller does not have it
    return Outline(node_of(tensor), detail, {node: name for node, name in reversed(named) if name[0].isalpha()})
