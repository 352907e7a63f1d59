"""What the layers above the core may need to know about a primitive. Backpropagation itself needs none of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from .dispatch import Value


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class Facts:
    # The forward function as a format string of NumPy code. Without one, a trace steps into `forward`.
    source: str | Callable[..., str] | None = None
    # An "elementwise" op computes each element alone, one that "moves" only copies or adds elements up, and a
    # "product" is linear in each operand. For an op on "matrices", the last two axes of each operand are one matrix,
    # and the leading ones broadcast. Masks and vmap go by this.
    kind: Literal["elementwise", "moves", "product", "matrices"] | None = None
    # For the other kinds: from a mask of the result's elements that count, and the operands, each operand's mask.
    reach: Callable[..., Sequence[Value]] | None = None
    # Whether the rules are the derivative of `forward` everywhere, so that vmap may step into it.
    smooth: bool = False
    # Whether gradcheck may judge the rules apart from the ops around it, which may have to fix a phase for them.
    stands_alone: bool = True
    custom: bool = False  # made by `primitive`

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
