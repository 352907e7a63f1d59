"""Products of arrays. All of them come down to `matmul`, so all run in BLAS."""

import math
from collections import Counter
from functools import lru_cache
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays.inputs import as_operand, hollow
from ..arrays.registry import Facts, implements
from ..engine.broadcasting import Shape, Value
from ..engine.rules import MATMUL
from .common import promoted


def _matmul_reach(live: Value, a: Value, b: Value) -> list[Any]:
    """A row of `a`, or a column of `b`, counts if any element that it makes does."""
    live = live[..., None] if b.ndim == 1 else live
    live = live[..., None, :] if a.ndim == 1 else live
    rows, columns = live.any(-1, keepdims=True), live.any(-2, keepdims=True)
    return [rows.any() if a.ndim == 1 else rows, columns.any() if b.ndim == 1 else columns]


MATMUL.facts = Facts(source="{0} @ {1}", kind="product", reach=_matmul_reach)
implements(np.matmul, np.linalg.matmul)(MATMUL)


@implements(np.tensordot)
def tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    a, b = as_operand(a), as_operand(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[k] for k in of_a] != [b.shape[k] for k in of_b]:
        raise ValueError(f"axes {of_a} of shape {a.shape} do not match axes {of_b} of shape {b.shape}")
    free_a, free_b = [k for k in range(a.ndim) if k not in of_a], [k for k in range(b.ndim) if k not in of_b]
    product = MATMUL(_grouped(a, free_a, of_a), _grouped(b, of_b, free_b))
    return _reshaped(product, [*(a.shape[k] for k in free_a), *(b.shape[k] for k in free_b)])


def _grouped(x: Value, *groups: Any) -> Value:
    """`x` with each group of axes merged into one axis."""
    order = [k for group in groups for k in group]
    shape = [math.prod([x.shape[k] for k in group]) for group in groups]
    return _reshaped(x if order == sorted(order) else x.transpose(order), shape)


def _reshaped(x: Value, shape: list[int]) -> Value:
    return x if x.shape == tuple(shape) else x.reshape(shape)


@implements(np.dot)
def dot(a: Value, b: Value) -> Value:
    a, b = as_operand(a), as_operand(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return MATMUL(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


implements(np.inner)(lambda a, b: tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b))
implements(np.outer)(lambda a, b: MATMUL(np.reshape(a, (np.size(a), 1)), np.reshape(b, (1, np.size(b)))))
implements(np.vdot)(lambda a, b: MATMUL(np.ravel(a).conj(), np.ravel(b)))


@implements(np.kron)
def kron(a: Value, b: Value) -> Value:
    rank = max(np.ndim(a), np.ndim(b))
    of_a, of_b = ((1,) * (rank - np.ndim(x)) + np.shape(x) for x in (a, b))
    spread_a = np.reshape(a, [size for n in of_a for size in (n, 1)])
    spread_b = np.reshape(b, [size for n in of_b for size in (1, n)])
    return (spread_a * spread_b).reshape([m * n for m, n in zip(of_a, of_b, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Value, b: Value, *, axis: int = -1) -> Value:
    a, b = np.moveaxis(as_operand(a), axis, -1), np.moveaxis(as_operand(b), axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"np.cross needs vectors of 3 elements, and got {a.shape[-1]} and {b.shape[-1]}")
    (a0, a1, a2), (b0, b1, b2) = ([x[..., k] for k in range(3)] for x in (a, b))
    return np.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis)


@lru_cache(maxsize=256)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, list[tuple[int, ...]]]:
    """One letter for each axis of each operand and of the output, and the order of the products."""
    probes = [hollow(shape) for shape in shapes]
    np.einsum(subscripts, *[hollow(tuple(min(n, 1) for n in shape)) for shape in shapes])  # checks the syntax
    path = np.einsum_path(subscripts, *probes, optimize=("greedy", 2**62))[0][1:]  # checks the sizes
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in subscripts)
    terms, longest = [], 0
    for term, shape in zip(inputs.split(","), shapes, strict=True):
        hidden = len(shape) - len(term.replace("...", ""))
        terms.append(term.replace("...", spare[:hidden][::-1]))
        longest = max(longest, hidden)
    if not arrow:
        output = "..." + "".join(sorted(c for c, times in Counter(inputs).items() if times == 1 and c.isalpha()))
    return terms, output.replace("...", spare[:longest][::-1]), path


def _summed(x: Value, letters: str, keep: str) -> tuple[Value, str]:
    """Take the diagonal of each repeated letter, and sum over the letters that are not to be kept."""
    for letter in letters:
        while (first := letters.index(letter)) != (last := letters.rindex(letter)):
            if x.shape[first] != x.shape[last]:
                raise ValueError(f"np.einsum repeats '{letter}' on axes of different sizes in shape {x.shape}")
            x = np.diagonal(x, 0, first, last)
            letters = letters[:first] + letters[first + 1 : last] + letters[last + 1 :] + letter
    if axes := tuple(k for k, letter in enumerate(letters) if letter not in keep):
        x = x.sum(axes, x.dtype)
    return x, "".join(letter for letter in letters if letter in keep)


def _contract(a: Value, of_a: str, b: Value, of_b: str, keep: str) -> tuple[Value, str]:
    (a, of_a), (b, of_b) = _summed(a, of_a, keep + of_b), _summed(b, of_b, keep + of_a)
    size = dict(zip(of_a, a.shape, strict=True))
    size |= {c: n for c, n in zip(of_b, b.shape, strict=True) if size.get(c, 1) == 1}
    batch = [c for c in of_a if c in of_b and c in keep]
    summed = [c for c in of_a if c in of_b and c not in keep]
    rows, columns = [c for c in of_a if c not in of_b], [c for c in of_b if c not in of_a]

    def matrices(x: Value, letters: str, *groups: list[str]) -> Value:
        full = tuple(size[c] for c in letters)
        x = x if x.shape == full else np.broadcast_to(x, full)
        return _grouped(x, *([letters.index(c) for c in group] for group in ((batch, *groups) if batch else groups)))

    a, b = matrices(a, of_a, rows, summed), matrices(b, of_b, summed, columns)
    letters = "".join(batch + rows + columns)
    return _reshaped(MATMUL(a, b) if summed else a * b, [size[c] for c in letters]), letters


def _spelled(axes: list[Any]) -> str:
    return "".join("..." if k is ... else ascii_letters[k].swapcase() for k in axes)


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Value:
    """`optimize` cannot change the result; the products are always done in a cheap order."""
    if not isinstance(subscripts, str):
        inputs, output = operands[::2], f"->{_spelled(operands[-1])}" if len(operands) % 2 == 0 else ""
        return einsum(",".join(map(_spelled, inputs)) + output, subscripts, *operands[1:-1:2])
    arrays = promoted(*map(as_operand, operands))  # or a boolean operand would be summed as booleans
    terms, output, path = _plan(subscripts, tuple(x.shape for x in arrays))
    pending = list(zip(arrays, terms, strict=True))
    for step in path:
        (x, letters), *others = [pending.pop(k) for k in sorted(step, reverse=True)][::-1]
        while others:
            y, of_y = others.pop()
            x, letters = _contract(x, letters, y, of_y, output + "".join(term for _, term in pending + others))
        pending.append((x, letters))
    x, letters = _summed(*pending[0], output)
    return x if letters == output else x.transpose([letters.index(c) for c in output])
