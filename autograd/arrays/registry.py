"""Where operations sign up, and say what the layers above the engine may need to know about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ..engine.broadcasting import Value
from ..engine.primitive import Primitive, Rule
from .dispatch import FUNCTIONS

F = TypeVar("F", bound=Callable[..., Any])

HELPERS: dict[str, Any] = {}  # NumPy-only functions, and modules, that generated source may name


@dataclass(slots=True, eq=False, kw_only=True)
class Facts:
    # The forward function as a format string of NumPy code. Without one, a trace steps into `forward`.
    source: str | Callable[..., str] | None = None
    # An "elementwise" op computes each element alone, one that "moves" only copies or adds elements up, and a
    # "product" is linear in each operand. For an op on "matrices", the last two axes of each operand are one matrix,
    # and the leading ones broadcast. Masks and vmap go by this.
    kind: Literal["elementwise", "moves", "product", "matrices"] | None = None
    # For the other kinds: from a mask of the result's elements that count, and the operands, each operand's mask.
    reach: Callable[..., Sequence[Value]] | None = None
    # Whether it gives a view of one array in C order, if it is given nothing else.
    views: bool = False
    # Whether the rules are the derivative of `forward` everywhere, so that vmap may step into it.
    smooth: bool = False
    # Whether gradcheck may judge the rules apart from the ops around it, which may have to fix a phase for them.
    stands_alone: bool = True
    takes_parts: bool = False  # whether its one rule takes a Part, and sees to the mask itself
    custom: bool = False  # made by `primitive`


def define(
    name: str,
    forward: Callable[..., Any],
    *rules: Rule | None,
    variadic: bool = False,
    prepare: Callable[..., tuple[Value, ...]] | None = None,
    **facts: Any,
) -> Primitive:
    """A fused op, without the copies and checks of `primitive`. Its functions must not write to their arguments.

    A rule is plain NumPy calls. Run on arrays it gives a gradient, and run on Tensors it records a graph, which gives
    higher orders. So it is pure, and branches on no values. One that is never needed is None.
    """
    return Primitive(name, forward, rules, variadic, prepare, Facts(**facts))  # type: ignore[arg-type]


def implements(*functions: object) -> Callable[[F], F]:
    """Make the decorated function our version of NumPy's; its signature is what we support."""

    def register(ours: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def helper(function: F) -> F:
    HELPERS[function.__name__] = function
    return function
