"""Where operations sign up."""

from collections.abc import Callable
from typing import Any, TypeVar

from .dispatch import FUNCTIONS
from .primitive import Primitive, Rule

F = TypeVar("F", bound=Callable[..., Any])

HELPERS: dict[str, Any] = {}  # NumPy-only functions, and modules, that generated source may name


def define(name: str, forward: Callable[..., Any], *rules: Rule | None, **options: Any) -> Primitive:
    """A fused op, without the copies and checks of `primitive`. Its functions must not write to their arguments."""
    return Primitive(name, forward, rules, **options)  # type: ignore[arg-type]  # a rule that is never needed is None


def implements(*functions: object) -> Callable[[F], F]:
    """Make the decorated function our version of NumPy's; its signature is what we support."""

    def register(ours: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def helper(function: F) -> F:
    HELPERS[function.__name__] = function
    return function
