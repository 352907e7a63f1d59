"""The hook behind `detect_nan`. It tells a step that made a bad number from one that was handed it."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from ..arrays.caller import show_position, user_position
from ..arrays.history import altered, operands_of
from ..arrays.hooks import Hook, tracing
from ..arrays.inputs import NUMBERS, value_of
from ..arrays.parts import Part, Piece, summed
from ..engine.broadcasting import Value
from ..engine.graph import Node, Shares, Static, chain_rule
from ..engine.primitive import Primitive

Position = tuple[str, int]
Clean = Callable[[Value], Value]  # gives an array without some of its bad elements
Again = Callable[[Clean], Value]  # repeats a step on cleaned inputs


class Watch(Hook):
    def __init__(self) -> None:
        super().__init__()
        self._positions: dict[int, Position] = {}  # where each result was made, by its order
        self._bad_shares: dict[int, list[Value]] = {}  # for each Node that a sweep has reached, those not finite
        self._depth = 0  # the ops inside a rule or a fused op are judged by its result

    def needs_values(self) -> bool:
        return True

    @contextmanager
    def _inside(self) -> Iterator[None]:
        self._depth += 1
        try:
            with np.errstate(all="ignore"):  # our error says more than NumPy's warning would
                yield
        finally:
            self._depth -= 1

    def forward(self, op: Primitive, values: Sequence[Value], static: Static) -> Value:
        operands = values[: len(op.rules) or 1] if op.prepare else values

        def again(clean: Clean) -> Value:
            cleaned = [*map(clean, operands)]
            return op.forward(*cleaned, *op.prepare(*cleaned, **static) if op.prepare else (), **static)

        with self._inside():
            out = super().forward(op, values, static)
            if self._depth == 1:
                _examine(op.name, out, _numbered(operands), again=None if op.facts.kind == "elementwise" else again)
        return out

    def recorded(self, node: Node) -> None:
        if node.parents:
            self._positions[node.order] = user_position()
            weakref.finalize(node, self._positions.pop, node.order)
        super().recorded(node)

    def updating(self, leaf: Node, value: Value) -> None:
        what = f"the update of {leaf.name or ('a parameter' if leaf.needs_grad else 'a running value')}"
        if not (self._depth or tracing()) and np.shape(value) == leaf.out.shape:
            _examine(what, value, {"old values": leaf.out})
        super().updating(leaf, value)

    def pull(self, node: Node, g: Value) -> Shares:
        is_passing = isinstance(g, Part) and g.passes(node) and not self._bad_shares.get(node.order)
        if is_passing or tracing():  # as in explain, which has no numbers to look at
            return super().pull(node, g)
        position, total = self._positions.get(node.order), _total(g)
        live = g.mask() if isinstance(g, Part) else None

        def again(k: int, clean: Clean) -> Value:
            twin, seed = altered(node, clean(node.out), [*map(clean, node.values)]), clean(total)
            return _total(chain_rule(twin, seed if live is None else Part(seed, Piece(seed, live=live)))[k][1])

        with self._inside():
            self._examine_sum(node, g, position)
            shares = super().pull(node, g)
            for k, (parent, share) in enumerate(shares):
                bad = self._bad_shares.setdefault(parent.order, [])
                pieces = [share.sum, *(x.gradient for x in share.pieces)] if isinstance(share, Part) else [share]
                if node.op and not all(np.isfinite(value_of(piece)).all() for piece in pieces if piece is not None):
                    bad.append(_total(share))
                    is_alike = node.op.facts.kind == "elementwise" and bad[-1].shape == node.out.shape
                    what = f"the backward pass of {node.op.name}, for input {[*node.parents][k]},"
                    inputs = {**_numbered(operands_of(node)), "incoming gradient": total}
                    _examine(what, bad[-1], inputs, position, None if is_alike else partial(again, k))
        return shares

    def _examine_sum(self, node: Node, g: Value, position: Position | None) -> None:
        name = node.name or (f"the result of {node.op.name}" if node.op else "an input")
        if (bad := self._bad_shares.pop(node.order, None)) is not None:
            what = f"adding up the gradient of {name}, in {node.out.dtype},"
            _examine(what, _total(g), {f"share {k}": share for k, share in enumerate(bad)}, position)
        if node.op is None and node.grad is not None:
            new = summed(g)
            _examine(f"adding to the .grad of {name}", node.grad + new, {"old .grad": node.grad, "gradient": new})


def _total(g: Part | Value) -> Value:
    """Summed in a twin, so that the sweep's Part stays as it is."""
    return value_of((Part(g.operand) + g).total() if isinstance(g, Part) else g)


def _numbered(operands: Sequence[Value]) -> dict[str, Value]:
    return {f"input {k}": x for k, x in enumerate(operands)}


def _array(x: Value | tuple[Value, ...]) -> Value:
    return np.concatenate([*map(np.ravel, x)]) if isinstance(x, tuple) else np.asarray(value_of(x))


def _without(is_bad: Clean, x: Value) -> Value:
    """Its own finite elements take the place of the bad ones, since an op's domain is likely to hold them."""
    x = x if type(x) in NUMBERS else value_of(x)
    if not np.any(is_bad(x)):
        return x
    finite = np.asarray(x)[np.isfinite(x)]
    return np.where(is_bad(x), np.resize(finite, np.shape(x)) if finite.size else 1, x)[()]


def _made_here(result: Value, inputs: Iterable[Value], again: Again | None) -> Value:
    """A NaN or an infinity that came in, such as a mask's, may pass through; infinity to NaN is the step's doing.

    Without `again`, an element depends on the inputs at its own place. With it, a bad element is the step's doing
    if it is still there when the inputs are cleaned.
    """
    made = np.zeros(result.shape, bool)
    for found, excuse in ((np.isnan(result), np.isnan), (np.isinf(result), lambda x: ~np.isfinite(x))):
        excuses = [flags for x in inputs if (flags := excuse(x)).any()]
        if again is None:
            for flags in excuses:
                found = found & ~flags
        elif any(flags.all() for flags in excuses):
            continue
        elif excuses and found.any():
            try:
                found = found & excuse(_array(again(partial(_without, excuse))))
            except ValueError:  # as for a matrix that cleaning has made singular
                continue
        made |= found
    return made


def _examine(
    what: str, result: Value, inputs: dict[str, Value], position: Position | None = None, again: Again | None = None
) -> None:
    if np.isfinite(result := _array(result)).all():
        return
    arrays = {name: _array(x) for name, x in inputs.items()}
    for index in np.argwhere(_made_here(result, arrays.values(), again))[:1].tolist():
        lines = [f"{what} made {result[*index]}" + (f" at index {index} of shape {result.shape}" if index else "")]
        for name, x in arrays.items():
            shown = np.array2string(x, threshold=6, edgeitems=2, precision=4).replace("\n", "")
            there = f", which is {x[*index]!s} there" if index and x.shape == result.shape else ""
            lines.append(f"  {name}: {shown}{there}")
        raise FloatingPointError("\n".join(lines) + show_position(*(position or user_position())))
