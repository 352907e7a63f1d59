"""scipy.sparse. Its classes ask no other operand, so importing this teaches them to hand Tensors over."""

from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from types import DynamicClassAttribute
from typing import Any

import numpy as np
import scipy.sparse

from ...arrays.hooks import tracing
from ...arrays.inputs import as_operand, holds_operands, plain, positions
from ...arrays.operand import Operand
from ...ops.common import cast
from ...transforms.tree import leaves
from ..common import names_of
from . import linalg as linalg
from .matrix import Sparse

__all__, __getattr__, __dir__ = names_of(scipy.sparse)


def _is_followed(data: Any) -> bool:
    return any(isinstance(x, Operand) and (tracing() or getattr(x, "requires_grad", False)) for x in leaves(data))


def _filled(places: Any, entries: Any, dtype: Any, is_matrix: bool) -> Sparse:
    """SciPy has laid out a matrix of the entries' positions, counted from 1."""
    at = Sparse.of(places)
    return Sparse(cast(entries, dtype)[at.entries.astype(int) - 1], at.row, at.col, at.shape, is_matrix)


def _new(cls: Any, arg1: Any = None, shape: Any = None, dtype: Any = None, *_: Any, **__: Any) -> Any:
    is_matrix = issubclass(cls, scipy.sparse.spmatrix)
    if isinstance(arg1, Sparse) and shape in (None, arg1.shape):
        return replace(arg1, entries=cast(arg1.entries, dtype), is_matrix=is_matrix)
    if not (type(arg1) is tuple and holds_operands(arg1[:1]) and _is_followed(arg1[0])):
        return object.__new__(cls)
    entries, layout = as_operand(arg1[0]), scipy.sparse.coo_array if len(arg1) == 2 else cls  # which sums no entries
    places = layout((positions(entries.shape) + 1, *plain(arg1[1:])), shape)
    return _filled(places, entries, dtype, is_matrix)


def _diags(name: str, diagonals: Any, dtype: Any = None, **options: Any) -> Any:
    theirs = partial(getattr(scipy.sparse, name), **options)
    if not _is_followed(diagonals):
        return theirs(plain(diagonals), dtype=dtype)
    parts = [*map(as_operand, diagonals)] if isinstance(diagonals, list | tuple) else [diagonals]
    firsts = np.cumsum([1.0, *(x.size for x in parts)])
    places = [positions(x.shape) + first for x, first in zip(parts, firsts, strict=False)]
    matrix = theirs(places if isinstance(diagonals, list | tuple) else places[0])
    return _filled(matrix, np.concatenate(parts, None), dtype, name == "diags")


def _handing_over(theirs: Any, ours: Any) -> Any:
    @wraps(theirs)
    def either(a: Any, b: Any) -> Any:
        if not isinstance(b, Operand):
            return theirs(a, b)
        return ours(Sparse.of(a), b) if _is_followed(b) else theirs(a, plain(b))

    return either


def _taking_lists(name: str) -> Any:
    theirs = getattr(scipy.sparse, name)

    @wraps(theirs)
    def either(*args: Any, **kwargs: Any) -> Any:
        if not holds_operands((*args, *kwargs.values())):
            return theirs(*args, **kwargs)
        return _diags(name, **signature(theirs).bind(*args, **kwargs).arguments)

    either.__module__ = __name__
    return either


diags, diags_array = _taking_lists("diags"), _taking_lists("diags_array")

for _format in ("coo", "csr", "csc", "dia", "bsr", "lil", "dok"):
    for _class in (getattr(scipy.sparse, f"{_format}_{kind}") for kind in ("array", "matrix")):
        for _name in ("__matmul__", "__rmatmul__", "__mul__", "__rmul__", "__truediv__"):
            setattr(_class, _name, _handing_over(getattr(_class, _name), getattr(Sparse, _name)))
        _class.__array_ufunc__ = DynamicClassAttribute(lambda self: None)  # a Tensor sees it, and NumPy does not
        if _format in ("coo", "csr", "csc"):
            _class.__new__ = staticmethod(_new)
