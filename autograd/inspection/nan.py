"""`detect_nan`: stop at the first op that makes a NaN or an infinity."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core.caller import show_position, user_position
from ..core.dispatch import Value
from ..core.graph import Node, Part
from ..core.mode import current, using
from ..core.primitive import Primitive
from ..core.tensor import Tensor, value_of


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first op, forward or backward, that turns finite inputs into NaN or inf.

    The error names the op, its inputs and the line that called it. Compiled functions run eagerly meanwhile.
    """
    mode = current()
    if mode.trace is not None:
        mode.trace.refuse("detect_nan needs real values", "Put it around the call of the compiled function")
    with using(mode.recording, watch=_Watch()):
        yield


class _Watch:
    """The engine calls these methods for each op while `detect_nan` is on."""

    def __init__(self) -> None:
        self._positions: dict[int, tuple[str, int]] = {}  # where each live result was made
        self._in_rule = False  # the ops of a rule that records a graph are judged by the rule's result

    def call(self, op: Primitive, values: Sequence[Value], static: dict[str, Any]) -> Value:
        with np.errstate(all="ignore"):  # our error says more than NumPy's warning would
            return op.forward(*values, **static)

    def forward(self, op: Primitive, operands: Sequence[Value], result: Tensor) -> None:
        position = user_position()
        if not self._in_rule:
            _examine(op.name, result._value, _numbered(operands), position, op.kind)
        if result._node is not None:
            self._positions[result._order] = position
            weakref.finalize(result, self._positions.pop, result._order)

    def backward(self, tensor: Tensor, g: Value, run_rules: Callable[[], dict[int, Value]]) -> dict[int, Value]:
        node, outer = Node(*tensor._node), self._in_rule
        self._in_rule = True
        try:
            with np.errstate(all="ignore"):
                results = run_rules()
        finally:
            self._in_rule = outer
        inputs = {**_numbered(node.operands), "incoming gradient": g}
        position = self._positions.get(tensor._order) or user_position()
        for k, result in results.items():
            what = f"the backward pass of {node.op.name}, for input {k},"
            _examine(what, result.gradient if type(result) is Part else result, inputs, position, node.op.kind)
        return results


def _numbered(operands: Sequence[Value]) -> dict[str, Value]:
    return {f"input {k}": x for k, x in enumerate(operands)}


def _examine(what: str, result: Value, inputs: dict[str, Value], position: tuple[str, int], kind: Any) -> None:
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
