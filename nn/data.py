"""Data as users bring it, checked and made into arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from autograd.extend import value

from .activations import Output
from .losses import Loss, cross_entropy, is_loss

Table: TypeAlias = Any  # an array, a Tensor, nested lists or a pandas object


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
                    f"{name} holds {cell!r} in row {index[0] if index else 0}, which is not a number. Fill in missing "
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
            raise ValueError(f"{name} holds {array[index]} in row {index[0]}; drop that row or fill the value in")
    return np.ascontiguousarray(array)


def dataset(x: Table, y: Table, dtype: DTypeLike, prefix: str = "") -> tuple[np.ndarray, np.ndarray]:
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


def check_columns(name: str, data: Table, held_out: Table) -> None:
    if hasattr(data, "columns") and hasattr(held_out, "columns") and list(data.columns) != list(held_out.columns):
        raise ValueError(
            f"validation {name} has the columns {list(held_out.columns)}, and {name} has {list(data.columns)}; "
            f"pass {name}_val[{name}.columns]"
        )


def check_classes(y: np.ndarray, output: Output, loss: Loss, name: str) -> None:
    """Refuse targets that cross_entropy cannot take with outputs like these, in whichever row they are."""
    if not is_loss(loss, cross_entropy) or getattr(output, "ndim", 0) < 2 or output.shape[-1] == 1:
        return
    shape = output.shape[1:]
    y = y[..., 0] if y.shape[1:] == (*shape[:-1], 1) else y
    if y.shape[1:] == shape[:-1] and (bad := np.argwhere(~np.isin(y, np.arange(shape[-1])))).size:
        raise ValueError(
            f"{name} holds {y[tuple(bad[0])]} in row {bad[0][0]}, and the model's classes are 0 to "
            f"{shape[-1] - 1}. Renumber the labels, or for regression pass loss=nn.mse_loss"
        )
    if y.shape[1:] == shape and (bad := np.argwhere((y < 0) | (y > 1))).size:
        raise ValueError(
            f"{name} holds {y[tuple(bad[0])]} in row {bad[0][0]}, and cross_entropy takes rows of "
            "probabilities. For regression pass loss=nn.mse_loss"
        )
