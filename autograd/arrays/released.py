"""What opens the pickles of classes that have changed since a release."""

from typing import Any

from ..engine import primitive
from .registry import Facts


class Primitive(primitive.Primitive):
    """An op of release 0.2, which kept its facts among its own fields. It turns into one of today's."""

    __slots__ = ()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        facts = dict(state[1])
        own = {name: facts.pop(name) for name in ("name", "forward", "rules", "variadic", "prepare")}
        super().__init__(**own, facts=Facts(**facts))
        self.__class__ = primitive.Primitive  # type: ignore[assignment]
