"""A sparse matrix whose entries are Tensors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from ...arrays.indexing import ARRAY, Index
from ...arrays.inputs import as_operand
from ...arrays.parts import scatter


@dataclass(eq=False, repr=False)
class Sparse:
    """One list of entries serves for every format. Those in the same place add up."""

    entries: Any
    row: Any
    col: Any
    shape: tuple[int, ...]
    is_matrix: bool  # whether `*` is the matrix product

    __array_ufunc__ = None  # so that arrays and Tensors leave their operators to these

    @staticmethod
    def of(a: Any) -> Sparse:
        if isinstance(a, Sparse):
            return a
        a = a.tocoo(copy=True)
        return Sparse(a.data, *a.coords, a.shape, scipy.sparse.isspmatrix(a))  # type: ignore[call-arg]

    def transpose(self) -> Sparse:
        return replace(self, row=self.col, col=self.row, shape=self.shape[::-1])

    T = property(transpose)
    tocoo = tocsr = tocsc = copy = lambda self: self

    def toarray(self) -> Any:
        return scatter(self.shape, [(Index((ARRAY, ARRAY), [self.row, self.col]), self.entries)])

    def rows_at(self, index: Any) -> Sparse:
        """SciPy picks the rows of a table that says which entries each row has."""
        count, rows = len(self.row), np.arange(self.shape[0])[index]
        table = scipy.sparse.csr_array((np.ones(count, bool), (self.row, np.arange(count))), (self.shape[0], count))
        row, k = table[rows].tocoo().coords
        return replace(self, entries=self.entries[k], row=row, col=self.col[k], shape=(len(rows), self.shape[1]))

    def __getitem__(self, index: Any) -> Sparse:
        rows, cols = index if isinstance(index, tuple) else (index, slice(None))
        ranks = [np.ndim(x) for x in (rows, cols) if not isinstance(x, slice)]
        if ranks == [2, 2] and np.shape(rows)[1] == 1 == len(cols):  # from np.ix_
            rows, cols = np.ravel(rows), np.ravel(cols)
        elif ranks not in ([], [1]):
            raise TypeError("a sparse matrix of Tensors gives whole rows and columns. Write A[rows, :][:, columns]")
        return self.rows_at(rows).T.rows_at(cols).T

    def __matmul__(self, other: Any) -> Any:
        other = Sparse.of(other) if _is_sparse(other) else as_operand(other)
        if other.shape[:1] != self.shape[1:] or len(other.shape) > 2:
            raise ValueError(f"a matrix product cannot join shapes {self.shape} and {other.shape}")
        shape = self.shape[0], *other.shape[1:]
        if isinstance(other, Sparse):
            met = other.rows_at(self.col)  # a row for each entry of this one
            return Sparse(self.entries[met.row] * met.entries, self.row[met.row], met.col, shape, self.is_matrix)
        return scatter(shape, [(Index((ARRAY,), [self.row]), (self.entries * other[self.col].T).T)])

    def __rmatmul__(self, other: Any) -> Any:
        return Sparse.of(other) @ self if _is_sparse(other) else (self.T @ as_operand(other).T).T

    def __mul__(self, other: Any) -> Any:
        return self @ other if self.is_matrix and not _is_number(other) else self._scaled(other)

    def __rmul__(self, other: Any) -> Any:
        is_product = scipy.sparse.isspmatrix(other) if _is_sparse(other) else self.is_matrix and not _is_number(other)
        return self.__rmatmul__(other) if is_product else self._scaled(other)

    def _scaled(self, factor: Any) -> Sparse:
        if not _is_number(factor):
            raise TypeError("a sparse matrix of Tensors is scaled by a number. For a vector v, write diags(v) @ A")
        return replace(self, entries=self.entries * factor)

    def __add__(self, other: Any) -> Any:
        if not _is_sparse(other):
            return self if type(other) is int and other == 0 else NotImplemented  # `sum` starts with 0
        if (other := Sparse.of(other)).shape != self.shape:
            raise ValueError(f"a sum cannot join shapes {self.shape} and {other.shape}")
        pairs = (self.entries, other.entries), (self.row, other.row), (self.col, other.col)
        entries, row, col = map(np.concatenate, pairs)
        return replace(self, entries=entries, row=row, col=col)

    def __radd__(self, other: Any) -> Any:
        return Sparse.of(other) + self if _is_sparse(other) else self.__add__(other)

    __neg__, __truediv__ = lambda self: self._scaled(-1), lambda self, other: self._scaled(1 / other)
    __sub__, __rsub__ = lambda self, other: self + -other, lambda self, other: other + -self
    dot = __matmul__


def _is_sparse(x: Any) -> bool:
    return isinstance(x, Sparse) or scipy.sparse.issparse(x)


def _is_number(x: Any) -> bool:
    return not _is_sparse(x) and np.ndim(x) == 0
