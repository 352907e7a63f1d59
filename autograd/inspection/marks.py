"""A call of a layer leaves a mark on its result, from which a picture can later tell which operations were its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..arrays.tensor import Tensor
from ..engine.graph import now


def call_layer(layer: object, forward: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """`forward(*args, **kwargs)`, which `draw` shows as one box. `layer` is its title, or an object of that class."""
    start, result = now(), forward(*args, **kwargs)
    for x in result if type(result) is tuple else (result,):
        if isinstance(x, Tensor) and (node := x.node).order > start:
            kind = layer if type(layer) is str else type(layer)  # the layer would keep its arrays alive
            node.calls += ((start, kind),)
    return result
