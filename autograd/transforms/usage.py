"""Finding the Tensors that a function takes from outside."""

from collections.abc import Callable
from typing import TypeVar

from ..arrays.history import ancestry
from ..arrays.hooks import H, Hook, using
from ..arrays.tensor import Tensor
from ..arrays.views import base_of
from ..engine.primitive import node_of
from .tree import leaves

R = TypeVar("R")


class Usage(Hook):
    """Collects the leaves from before its time that are read while it is on, frozen ones too."""

    def __init__(self) -> None:
        super().__init__()
        self.leaves: dict[int, Tensor] = {}

    def oldest_first(self) -> list[Tensor]:
        return sorted(self.leaves.values(), key=lambda leaf: leaf.node.order)

    def stand_in(self, tensor: H) -> H:
        base = base_of(tensor)
        if isinstance(base, Tensor) and self.is_outside(base) and base.node.op is None:
            self.leaves[id(base)] = base
        return super().stand_in(tensor)


def leaves_of(call: Callable[[], R]) -> tuple[R, list[Tensor]]:
    """The result of `call`, and the leaves needing a gradient that the call itself computed it from."""
    usage = Usage()
    with using(hook=usage):
        result = call()
    found = set(ancestry([node_of(x) for x in leaves(result) if isinstance(x, Tensor)], usage.start))
    return result, [x for x in usage.oldest_first() if x.requires_grad and node_of(x) in found]
