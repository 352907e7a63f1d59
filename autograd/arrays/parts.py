"""Gradients that reach only some elements, and the three ops that make them: INDEX, SCATTER and PUT.

The sweep adds Parts up like any other gradients. They carry the sum out lazily, in one buffer, or a loop over
`x[i]` would take quadratic time. They also know which elements count, which is what masks.py goes by.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from .broadcasting import stretched_axes, unbroadcast
from .dispatch import Shape, Value
from .indexing import Index, Template, fill, index_source, pieces_of, pieces_source, put, scatter_add
from .inputs import positions
from .operand import Operand
from .registry import define


class Piece(NamedTuple):
    gradient: Value
    at: Index | None = None  # where in the operand it goes; None for all of it, before broadcasting is undone
    live: Value | None = None  # False at the elements that do not count, where the gradient is 0; None if all do


class Part:
    """The gradient of `operand`, as pieces that are yet to be added up."""

    __slots__ = ("dtype", "operand", "pieces", "shape", "sum", "whole")
    __array_ufunc__ = None  # so that `array + part` comes here

    def __init__(self, operand: Value, *pieces: Piece) -> None:
        self.operand, self.shape, self.dtype = operand, operand.shape, operand.dtype
        self.pieces = list(pieces)
        self.whole: Value | None = None  # the sum of the shares that reach every element
        self.sum: Value | None = None

    def __add__(self, other: "Part | Value") -> Self:
        """In place, because only the sweep holds a Part."""
        if isinstance(other, Part):
            self.pieces += other.pieces
        else:
            self.whole = other if self.whole is None else self.whole + other
        return self

    __radd__ = __add__

    def total(self) -> Value:
        if self.sum is not None:
            return self.sum
        terms = [unbroadcast(piece.gradient, self.operand) for piece in self.pieces if piece.at is None]
        if slices := [(piece.at, piece.gradient) for piece in self.pieces if piece.at is not None]:
            terms.append(scatter(self.shape, slices))
        if self.whole is not None:
            terms.append(self.whole)
        self.sum = sum(terms[1:], terms[0])
        return self.sum

    def live(self) -> Value | None:
        """A mask of the elements that count, or None if all are known to."""
        if self.whole is not None:
            return None
        mask, varying = np.zeros(self.shape, bool), []
        for gradient, at, live in self.pieces:
            if at is None:
                assert live is not None
                mask = mask | fit_mask(live, self.shape)
            elif live is None and at.is_fixed() and type(mask) is np.ndarray:
                mask[fill(*at)] = True
            else:
                varying.append((at, np.broadcast_to(np.asarray(True) if live is None else live, gradient.shape)))
        if varying and not is_everything(mask):
            mask = mask | scatter(self.shape, varying)
        return None if is_everything(mask) else mask


def fit_mask(live: Value, shape: Shape) -> Value:
    """Undo broadcasting: an element counts if any of its uses does."""
    if live.shape == shape or not (axes := stretched_axes(shape, np.broadcast_shapes(live.shape, shape))):
        return live
    live = np.any(live.reshape((1,) * (len(shape) - live.ndim) + live.shape), axes, keepdims=True)
    return live.reshape(live.shape[live.ndim - len(shape) :])


def is_everything(mask: Value) -> bool:
    return not isinstance(mask, Operand) and np.count_nonzero(mask) == mask.size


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


def _put_rule(g: Value, out: Value, x: Value, *operands: Value, templates: Sequence[Template]) -> list[Any]:
    """An element's gradient goes to the write that it came from."""
    places = [(Index(template, arrays), values) for template, values, arrays in pieces_of(operands, templates)]

    def filled(target: Value, number: int) -> Value:
        blocks = {shape: np.full(shape, number, target.dtype) for shape in {values.shape for _, values in places}}
        return written(target, [(at, blocks[values.shape]) for at, values in places])

    kept = filled(np.ones(x.shape, bool), False)
    shares: list[Part | Value | None] = [Part(x, Piece(filled(g, 0), live=kept))]
    is_disjoint = type(kept) is np.ndarray and kept.size - np.count_nonzero(kept) == sum(y.size for _, y in places)
    for (at, values), survivors in zip(
        places, repeat(None) if is_disjoint else _survivors(x.shape, places), strict=False
    ):
        shares.append(pick(g, at) if survivors is None else selected(values, survivors, pick(g, at)))
        shares += [None] * len(at.arrays)
    return shares


def _survivors(shape: Shape, places: Sequence[tuple[Index, Value]]) -> Iterator[Value | None]:
    """Which elements of each write no later one has covered, or None for all. It makes the writes again, in numbers."""
    # Index arrays may repeat an element, so there each one needs its own number.
    firsts = list(accumulate([values.size if at.arrays else 1 for at, values in places], initial=1))
    kind = np.min_scalar_type(firsts[-1])
    stamps = [
        (at, (positions(values.shape) + first).astype(kind) if at.arrays else np.full(values.shape, first, kind))
        for (at, values), first in zip(places, firsts, strict=False)
    ]
    owners = written(np.zeros(shape, kind), stamps)
    for at, stamp in stamps:
        survivors = pick(owners, at) == stamp
        yield None if is_everything(survivors) else survivors


def selected(operand: Value, live: Value, g: Value) -> Part:
    """The share of an operand of which only the `live` elements were used."""
    return Part(operand, Piece(np.where(live, g, g.dtype.type(0)), live=live))


IDENTITY = define("copy", lambda x: x, lambda g, out, x: g, kind="moves")
INDEX = define(
    "index",
    lambda x, *arrays, template: x[fill(template, arrays)],
    lambda g, out, x, *arrays, template: Part(x, Piece(g, Index(template, arrays))),
    source=lambda x, *arrays, template: f"{x}[{index_source(template, arrays)}]",
    kind="moves",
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
)
