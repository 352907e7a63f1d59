"""Data as users bring it, checked and made into arrays."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from autograd.extend import generator, value

from .layers import Seed

Table: TypeAlias = Any  # an array, a Tensor, nested lists or a pandas object

COLUMNS = "_fitted_columns"  # the attribute in which a model keeps the names of the columns that it was fitted on
_BATCHES_PER_GROUP = 32


def _place(data: Table, index: tuple[Any, ...]) -> str:
    column = f", column {names[index[1]]!r}" if (names := columns(data)) else ""
    return f"row {index[0] if index else 0}{column}"


def numbers(data: Table, name: str, dtype: DTypeLike | None) -> np.ndarray:
    """`data` as an array of finite numbers, with floats in the model's dtype."""
    try:
        array: np.ndarray = value(data)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; pad or cut them to one shape") from None
    except TypeError:
        cells = np.asarray(data, dtype=object)
        for index, cell in np.ndenumerate(cells):
            if not isinstance(cell, (int, float, np.integer, np.floating, np.bool_)):
                raise TypeError(
                    f"{name} holds {cell!r} in {_place(data, index)}, which is not a number. Fill in missing "
                    "values, and encode text, as in `names, y = np.unique(y, return_inverse=True)`"
                ) from None
        raise
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"{name} needs at least one row, and has shape {array.shape}")
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            array = np.ascontiguousarray(array, dtype)
        if not (finite := np.isfinite(array)).all():
            index = np.unravel_index(finite.argmin(), array.shape)
            raise ValueError(
                f"{name} holds {array[index]} in {_place(data, index)}; drop that row or fill the value in"
            )
    return np.ascontiguousarray(array)


def dataset(x: Table, y: Table, dtype: DTypeLike | None, prefix: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Features and targets, checked against each other."""
    pair = numbers(x, f"{prefix}x", dtype), numbers(y, f"{prefix}y", dtype)
    if len(pair[0]) != len(pair[1]):
        raise ValueError(
            f"{prefix}x has {len(pair[0])} rows and {prefix}y has {len(pair[1])}; each sample needs a target"
        )
    if hasattr(x, "iloc") and hasattr(y, "iloc") and not x.index.equals(y.index):
        # An index that only counts the rows says nothing, unless the other has the same labels in another order.
        counts_rows = any(list(data.index) == list(range(len(x))) for data in (x, y))
        if not counts_rows or set(x.index) == set(y.index):
            raise ValueError(
                f"the indexes of {prefix}x and {prefix}y differ. Pass y.loc[x.index] to pair the rows by label, "
                "or y.to_numpy() to pair them by position"
            )
    return pair


def columns(data: Table) -> tuple[str, ...]:
    """As text, which a model file can hold. An array has none."""
    return tuple(map(str, getattr(data, "columns", ())))


def keep_columns(model: object, names: Sequence[str]) -> None:
    if names or hasattr(model, COLUMNS):
        setattr(model, COLUMNS, tuple(names))


def check_columns(name: str, data: Table, fitted: tuple[str, ...]) -> None:
    if fitted and (names := columns(data)) and names != fitted:
        here, there = next(pair for pair in zip_longest(names, fitted) if pair[0] != pair[1])
        raise ValueError(
            f"{name} has other columns than the training data: {here!r} in place of {there!r}. "
            "Select them in the same order, as in data[training_data.columns]"
        )


def count_batches(rows: int, size: int) -> tuple[int, int]:
    """How many are full, and the rows of the last. No row is left alone, which BatchNorm and `squeeze` cannot take."""
    if size < 1:
        raise ValueError(f"batch_size must be positive, and is {size}")
    full, rest = divmod(rows, size)
    return (full - 1, size + 1) if full and rest == 1 else (full, rest)


def batch_groups(order: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """The numbers of the rows in each batch, as arrays of a few equal batches."""
    full, rest = np.split(order, [count_batches(len(order), size)[0] * size])
    for start in range(0, len(full), stride := size * _BATCHES_PER_GROUP):
        yield full[start : start + stride].reshape(-1, size)
    if len(rest):
        yield rest[None]


class batches:
    """Shuffled pairs of arrays, each row once. Every loop over it takes a new order, as `fit` does in each epoch."""

    def __init__(self, x: Table, y: Table, batch_size: int = 32, rng: Seed = None) -> None:
        (self._x, self._y), self._size, self._rng = dataset(x, y, None), batch_size, generator(rng)

    def __len__(self) -> int:
        full, rest = count_batches(len(self._x), self._size)
        return full + bool(rest)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        groups = batch_groups(self._rng.permutation(len(self._x)), self._size)
        return ((self._x[rows], self._y[rows]) for group in groups for rows in group)
