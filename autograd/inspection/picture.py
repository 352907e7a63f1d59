"""`draw`: a Tensor's graph, with its values and gradients."""

import os
from typing import TYPE_CHECKING

from ..core.handle import node_of
from ..core.mode import current
from ..core.tensor import Tensor

if TYPE_CHECKING:
    import graphviz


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
    if trace := current().trace:
        trace.refuse("draw needs real values", "Call it outside the compiled function")
    from .drawing import Drawing

    return Drawing(node_of(tensor)).picture.write(path)
