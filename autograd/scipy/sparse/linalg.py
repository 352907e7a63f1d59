"""scipy.sparse.linalg: `spsolve`. Derivatives of every order share its factorisation."""

from functools import wraps
from typing import Any

import numpy as np
import scipy.sparse.linalg

from ...arrays.inputs import as_operand, holds_operands, same_bits
from ...arrays.registry import define
from ...engine.broadcasting import Value
from ...ops.common import promoted
from ..common import names_of
from .matrix import Sparse

__all__, __getattr__, __dir__ = names_of(scipy.sparse.linalg)


@wraps(scipy.sparse.linalg.spsolve, ("__doc__",))
def spsolve(A: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    if not (isinstance(A, Sparse) or holds_operands([b])):
        return scipy.sparse.linalg.spsolve(A, b, *args, **kwargs)
    a, b, last = Sparse.of(A), as_operand(b), list[Any]()
    if (shape := a.shape) != (len(b), len(b)):
        raise ValueError(f"spsolve cannot join shapes {shape} and {b.shape}")

    def factors(entries: Value) -> Any:
        if not (kept := last[:]) or not same_bits(entries, kept[0]):  # a compiled program calls with other entries
            last[:] = kept = [entries.copy(), scipy.sparse.linalg.splu(scipy.sparse.csc_array((entries, at), shape))]
        return kept[1]

    at, b = (a.row, a.col), b[:, 0] if b.shape[1:] == (1,) else b
    return _SOLVE(*promoted(a.entries, b, at_least=1.0), factors=factors, at=at, trans="N")


def _rule(g: Value, out: Value, entries: Value, b: Value, factors: Any, at: Any, trans: str) -> tuple[Value, Value]:
    of_b = _SOLVE(entries, g, factors=factors, at=at[::-1], trans="T" if trans == "N" else "N")
    return -np.sum(of_b[at[0]] * out[at[1]], tuple(range(1, b.ndim))), of_b


_SOLVE = define(
    "spsolve",
    lambda entries, b, factors, at, trans: factors(entries).solve(b, trans),
    _rule,
    variadic=True,
    custom=True,
)
