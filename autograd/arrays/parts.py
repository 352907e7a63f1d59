"""Gradients that reach only some elements, and the three ops that make them: INDEX, SCATTER and PUT.

The sweep adds Parts up like any other gradients. They carry the sum out lazily, or a loop over `x[i]` would take
quadratic time. For the same reason one buffer goes back through a run of writes: each takes its share, and leaves 0.
"""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from ..engine.broadcasting import Shape, Value, unbroadcast
from ..engine.graph import Lazy, Node, Shares, chain_rule, conjugated
from ..engine.primitive import Handle
from .indexing import ARRAY, Index, Template, fill, index_source, pieces_of, pieces_source, put, scatter_add
from .inputs import hollow, positions
from .masks import fit_mask, is_everything, masked_shares
from .operand import Operand
from .places import is_small, place_of
from .quick import only_where
from .registry import define


class Piece(NamedTuple):
    gradient: Value
    at: Index | None = None  # where in the operand it goes; None for all of it, before broadcasting is undone
    live: Value | None = None  # False at the elements that do not count, where the gradient is 0; None if all do


class Part(Lazy):
    """The gradient of `operand`: a sum so far with its mask, and pieces that are yet to be added to it."""

    def __init__(self, operand: Value, *pieces: Piece) -> None:
        self.operand, self.shape, self.dtype = operand, operand.shape, operand.dtype
        self.pieces = list(pieces)
        self.sum: Any = None
        self.live: Any = None
        self.is_buffer = False  # whether nothing else has the sum and the mask, so that they can change in place

    def __add__(self, other: "Part | Value") -> Self:
        """In place, because only the sweep holds a Part."""
        if isinstance(other, Part):
            self.pieces += other.pieces if other.sum is None else [*other.pieces, Piece(other.sum, live=other.live)]
        else:
            other = unbroadcast(other, self.operand)
            self.sum, self.live = other if self.sum is None else self.sum + other, None
            self.is_buffer = False
        return self

    __radd__ = __add__

    def total(self) -> Value:
        self._add_up()
        self.is_buffer = False
        return self.sum

    def mask(self) -> Value | None:
        """Of the elements that count, or None if all are known to."""
        self.total()
        return None if self.live is None or is_everything(self.live) else self.live

    def keep(self, node: Node) -> Any:
        if not self.passes(node):
            return conjugated(self.total())
        return None if node.op is PUT else self  # the one has been written over, and the other can wait for `grad_of`

    def passes(self, node: Node) -> bool:
        """Whether it can go through the Node's op in less time than a look at every element would take."""
        if node.op is PUT:
            return self.is_buffer and is_small(node.values[1].size, self.sum.size)
        if node.op is None or not node.op.facts.views or len(node.values) > 1 or self.sum is not None:
            return False
        is_sparse = is_small(sum([piece.gradient.size + 64 for piece in self.pieces]), prod(self.shape))
        return is_sparse and all(piece.at and piece.at.is_fixed() for piece in self.pieces)

    def pull(self, node: Node) -> Shares:
        assert node.op is not None
        if node.op.facts.takes_parts:
            shares = node.op.rules[0](self, node.out, *node.values, **node.static)
            return [(parent, shares[i]) for i, parent in node.parents.items()]
        if self.passes(node):
            x, select = node.values[0], partial(node.op.forward, **node.static)
            return [(node.parents[0], Part(x, *[_relocated(piece, x.shape, select) for piece in self.pieces]))]
        if (live := self.mask()) is None:
            return chain_rule(node, self.sum)
        with np.errstate(all="ignore"):
            found = zip(node.parents.items(), masked_shares(node, self.sum, live), strict=True)
        return [(parent, _masked(node.values[i], *pair)) for (i, parent), pair in found]

    def take(self, at: Index) -> tuple[Value, Value]:
        """The gradient and the mask at an index, where 0 and False then take their place."""
        self._add_up()
        if not self.is_buffer:
            self.sum, self.is_buffer = _own(self.sum), True
            self.live = np.ones(self.shape, bool) if self.live is None else _own(np.broadcast_to(self.live, self.shape))
        if type(self.sum) is np.ndarray is type(self.live) and not at.arrays:  # the same, in half the time
            g, live = self.sum[at.template].copy(), self.live[at.template].copy()
            self.sum[at.template] = self.live[at.template] = 0
            return g, live
        g, live = _read(self.sum, at), _read(self.live, at)
        self.sum = _overwrite(self.sum, at, hollow(g.shape, g.dtype))
        self.live = _overwrite(self.live, at, hollow(g.shape))
        return g, live

    def _add_up(self) -> None:
        pieces, self.pieces = self.pieces, []
        while pieces and self.is_buffer and self._add_in_place(*pieces[-1]):
            pieces.pop()
        if pieces:
            pieces += [] if self.sum is None else [Piece(self.sum, live=self.live)]
            terms = [unbroadcast(g, self.operand) for g, at, _ in pieces if at is None]
            if slices := [(at, g) for g, at, _ in pieces if at is not None]:
                terms.insert(0, scatter(self.shape, slices))
            self.sum, self.live, self.is_buffer = sum(terms[1:], terms[0]), _union(pieces, self.shape), False

    def _add_in_place(self, g: Value, at: Index | None, live: Value | None) -> bool:
        """Or give False. In a graph or a program, one sum of many large slices is better than a chain of writes."""
        if at is None or not at.is_fixed():
            return False
        if (
            type(self.sum) is np.ndarray is type(self.live)
            and not (at.arrays or isinstance(g, Operand))
            and live is None
        ):
            self.sum[at.template] += g
            self.live[at.template] = True
        elif is_small(g.size, self.sum.size):
            self.sum = _add(self.sum, at, g)
            self.live = _add(self.live, at, np.ones(g.shape, bool) if live is None else _stretched(live, g))
        else:
            return False
        return True


def summed(g: Part | Value) -> Value:
    """A gradient from the sweep, as users know it."""
    return conjugated(g.total() if isinstance(g, Part) else g)


def grad_of(node: Node) -> Any:
    if isinstance(node.grad, Part):
        node.grad = summed(node.grad)
    return node.grad


def selected(operand: Value, live: Value, g: Value) -> Part:
    """The share of an operand of which only the `live` elements were used."""
    return Part(operand, Piece(only_where(live, g), live=live))


def _masked(operand: Value, share: Any, mask: Any) -> Part | Value:
    if not isinstance(share, Part):
        return unbroadcast(share, operand) if mask is None else Part(operand, Piece(share, live=mask))
    g, at, live = share.pieces[0]
    mask = mask.pieces[0].gradient if isinstance(mask, Part) else mask  # which the same rule has moved
    return Part(operand, Piece(g, at, mask if live is None else live if mask is None else live & mask))


def _relocated(piece: Piece, shape: Shape, select: Any) -> Piece:
    g, at, live = piece
    assert at is not None
    place = place_of(shape, select, at)
    return Piece(place.fit(g), place.at, None if live is None else place.fit(_stretched(live, g)))


def _stretched(live: Value, g: Value) -> Value:
    return live if live.shape == g.shape else np.broadcast_to(live, g.shape)


def _union(pieces: Sequence[Piece], shape: Shape) -> Value | None:
    """The mask of the elements that count in any piece."""
    if any(at is None and live is None for _, at, live in pieces):
        return None
    mask, varying = np.zeros(shape, bool), []
    for g, at, live in pieces:
        if at is None:
            assert live is not None
            mask = mask | fit_mask(live, shape)
        elif live is None and at.is_fixed() and type(mask) is np.ndarray:
            mask[fill(*at)] = True
        else:
            varying.append((at, _stretched(np.asarray(True) if live is None else live, g)))
    return mask | scatter(shape, varying) if varying and not is_everything(mask) else mask


# A buffer is an ndarray; or a Tensor, at higher orders; or a stand-in, in a trace.


def _own(x: Value) -> Value:
    return x.copy("K") if isinstance(x, Operand) else np.array(x)


def _read(buffer: Value, at: Index) -> Any:
    found: Any = buffer[fill(*at)] if isinstance(buffer, Handle) else pick(buffer, at)
    return found if isinstance(found, np.generic) else found.copy("K")


def _overwrite(buffer: Value, at: Index, values: Value) -> Value:
    is_plain = type(buffer) is np.ndarray and not isinstance(values, Operand) and at.is_fixed()
    if not (is_plain or (isinstance(buffer, Handle) and is_small(values.size, buffer.size))):
        return written(buffer, [(at, values)])
    buffer[fill(*at)] = values
    return buffer


def _add(buffer: Value, at: Index, values: Value) -> Value:
    if at.arrays:
        at, values = without_repeats(buffer.shape, at, values)
    return _overwrite(buffer, at, _read(buffer, at) + values)


def without_repeats(shape: Shape, at: Index, values: Value) -> tuple[Index, Value]:
    """The elements that a fixed index names, each once, with the sum of its values."""
    lines: Any = np.indices(shape, sparse=True)
    coordinates = [np.broadcast_to(line, shape)[fill(*at)] for line in lines]
    places, slots = np.unique(np.ravel_multi_index(coordinates, shape).ravel(), return_inverse=True)
    sums = scatter(places.shape, [(Index((ARRAY,), [slots]), values.reshape(-1))])
    return Index((ARRAY,) * len(shape), np.unravel_index(places, shape)), sums


def _flattened(pieces: Sequence[tuple[Index, Value]]) -> tuple[list[Value], tuple[Template, ...]]:
    operands = [operand for at, values in pieces for operand in (values, *at.arrays)]
    return operands, tuple([at.template for at, _ in pieces])


def _filled(operands: Sequence[Value], templates: Sequence[Template]) -> list[tuple[Template, Value]]:
    return [(fill(template, arrays), values) for template, values, arrays in pieces_of(operands, templates)]


def pick(x: Value, at: Index) -> Value:
    if type(x) is np.ndarray and not at.arrays:
        return x[at.template]
    return INDEX.apply((x, *at.arrays), {"template": at.template})


def scatter(shape: Shape, pieces: Sequence[tuple[Index, Value]]) -> Value:
    """Zeros with each piece added."""
    operands, templates = _flattened(pieces)
    return SCATTER(*operands, shape=shape, templates=templates)


def written(x: Value, pieces: Sequence[tuple[Index, Value]]) -> Value:
    """A copy of `x` with each piece written in turn. Each has x's dtype, and the shape of its place."""
    operands, templates = _flattened(pieces)
    return PUT(x, *operands, templates=templates)


def _scatter_rule(g: Value, out: Value, *operands: Value, shape: Shape, templates: Sequence[Template]) -> list[Any]:
    shares: list[Value | None] = []
    for template, _, arrays in pieces_of(operands, templates):
        shares += [pick(g, Index(template, arrays)), *[None] * len(arrays)]
    return shares


def _put_rule(g: Any, out: Value, x: Value, values: Value, *arrays: Value, templates: Sequence[Template]) -> list[Any]:
    """What was written gets the gradient at its place, and what was there before gets the rest.

    A graph has one piece in each PUT. Only a program has more.
    """
    rest, at = g if isinstance(g, Part) else Part(x) + g, Index(templates[0], arrays)
    share, live = rest.take(at)
    if (
        arrays and share.size > 1 and any(array.dtype != bool for array in arrays)
    ):  # with a repeated index, the last value won
        stamps = positions(share.shape).astype(np.min_scalar_type(share.size))
        owners = _overwrite((np.empty if at.is_fixed() else np.zeros)(x.shape, stamps.dtype), at, stamps)
        if not is_everything(survivors := pick(owners, at) == stamps):
            return [rest, selected(values, live & survivors, share)]
    return [rest, share if is_everything(live) else Part(values, Piece(share, live=live))]


INDEX = define(
    "index",
    lambda x, *arrays, template: x[fill(template, arrays)],
    lambda g, out, x, *arrays, template: Part(x, Piece(g, Index(template, arrays))),
    source=lambda x, *arrays, template: f"{x}[{index_source(template, arrays)}]",
    kind="moves",
    views=True,
)
SCATTER = define(
    "scatter_add",
    lambda *operands, shape, templates: scatter_add(shape, *_filled(operands, templates)),
    _scatter_rule,
    source=lambda *operands, shape, templates: f"scatter_add({shape}, {pieces_source(operands, templates)})",
    kind="moves",
    variadic=True,
)
PUT = define(
    "put",
    lambda x, *operands, templates: put(x, *_filled(operands, templates)),
    _put_rule,
    source=lambda x, *operands, templates: f"put({x}, {pieces_source(operands, templates)})",
    kind="moves",
    variadic=True,
    takes_parts=True,
)
