"""`detect_nan`: stop at the first op that makes a NaN or an infinity."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..core.caller import show_position, user_position
from ..core.dispatch import Value
from ..core.graph import Node, Pull, Static
from ..core.handle import value_of
from ..core.masks import summed
from ..core.mode import Hook, current, using
from ..core.parts import Part
from ..core.primitive import Primitive
from ..transforms.pullback import operands_of


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first op, forward or backward, that turns finite inputs into NaN or inf.

    The error names the op, its inputs and the line that called it. Compiled functions run eagerly meanwhile.
    """
    mode = current()
    if mode.trace is not None:
        mode.trace.refuse("detect_nan needs real values", "Put it around the call of the compiled function")
    with using(hook=_Watch()):
        yield


class _Watch(Hook):
    def __init__(self) -> None:
        self._positions: dict[int, tuple[str, int]] = {}  # where each result was made, by its order
        self._depth = 0  # the ops inside a rule or a fused op are judged by its result

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._depth += 1
        try:
            with np.errstate(all="ignore"):  # our error says more than NumPy's warning would
                yield
        finally:
            self._depth -= 1

    def forward(self, op: Primitive, values: Sequence[Value], static: Static) -> Value:
        with self._inside():
            out = super().forward(op, values, static)
        if not self._depth and not isinstance(out, tuple):
            operands = values[: len(op.rules) or 1] if op.prepare else values
            _examine(op.name, out, _numbered(operands), user_position(), op.kind)
        return out

    def recorded(self, node: Node) -> None:
        if node.edges:
            self._positions[node.order] = user_position()
            weakref.finalize(node, self._positions.pop, node.order)
        super().recorded(node)

    def pull(self, pull: Pull, node: Node, g: Value) -> Iterable[tuple[Node, Value]]:
        with self._inside():
            shares = list(super().pull(pull, node, g))
            inputs = {**_numbered(operands_of(node)), "incoming gradient": summed(g)}
        position = self._positions.get(node.order) or user_position()
        for (k, _), (_, share) in zip(node.edges, shares, strict=True):
            assert node.op is not None
            result = share.pieces[0].gradient if isinstance(share, Part) else share
            kind = node.op.kind if result.shape == node.out.shape else None
            _examine(f"the backward pass of {node.op.name}, for input {k},", result, inputs, position, kind)
        return shares


def _numbered(operands: Sequence[Value]) -> dict[str, Value]:
    return {f"input {k}": x for k, x in enumerate(operands)}


def _examine(what: str, result: Value, inputs: dict[str, Value], position: tuple[str, int], kind: str | None) -> None:
    result = np.asarray(value_of(result))
    if np.isfinite(result).all():
        return
    arrays = {name: np.asarray(value_of(x)) for name, x in inputs.items()}
    # A NaN or an infinity that came in, such as a mask's, may pass through; infinity to NaN is this op's doing.
    bad_nan, bad_inf = np.isnan(result), np.isinf(result)
    reach = (lambda flags: flags) if kind == "elementwise" else np.any
    for x in arrays.values():
        bad_nan, bad_inf = bad_nan & ~reach(np.isnan(x)), bad_inf & ~reach(~np.isfinite(x))
    bad = bad_nan | bad_inf
    result = np.broadcast_to(result, bad.shape)
    if not bad.any():
        return
    index = tuple(int(i) for i in np.argwhere(bad)[0])
    lines = [f"{what} made {result[index]}" + (f" at index {list(index)} of shape {result.shape}" if index else "")]
    for name, x in arrays.items():
        shown = np.array2string(x, threshold=6, edgeitems=2, precision=4).replace("\n", "")
        lines.append(
            f"  {name}: {shown}" + (f", which is {x[index]} there" if index and x.shape == result.shape else "")
        )
    raise FloatingPointError("\n".join(lines) + show_position(*position))
