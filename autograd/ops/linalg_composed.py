"""The rest of np.linalg, made of inverses, singular values and products."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..arrays.dispatch import Unsupported
from ..arrays.inputs import as_operand, value_of
from ..arrays.registry import implements
from ..engine.broadcasting import Value
from .linalg import holds, pinv


@implements(np.linalg.lstsq)
def lstsq(a: Value, b: Value, rcond: float | None = None) -> tuple[Value, Value, Value, Value]:
    a, b = as_operand(a), as_operand(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"lstsq needs a matrix, and a b with as many rows; got {a.shape} and {b.shape}")
    a, eps = a.astype(np.result_type(a.dtype, b.dtype, 1.0), copy=False), np.finfo(float).eps
    rcond = eps * max(a.shape) if rcond is None else rcond
    rcond = eps / 2 if rcond < 0 else rcond
    x, s = pinv(a, rcond) @ b, np.linalg.svdvals(a)
    rank = (s > rcond * s[0]).sum(dtype=np.int32)
    if len(a) > len(x) and holds(rank == len(x)):
        errors = (b - a @ x).reshape(len(b), -1)
        return x, (errors * errors.conj()).real.sum(0), rank, s
    return x, np.zeros(0, s.dtype), rank, s


@implements(np.polyfit)
def polyfit(x: Value, y: Value, deg: int, rcond: float | None = None, *, w: Value | None = None) -> Value:
    if deg < 0:
        raise ValueError(f"the degree of np.polyfit cannot be negative, and is {deg}")
    x, y, w = as_operand(x) + 0.0, as_operand(y) + 0.0, np.ones(len(x), bool) if w is None else as_operand(w)
    powers = np.vander(x, deg + 1) * w[:, None]
    sizes = np.linalg.norm(powers, axis=0)
    inverse = pinv(powers / sizes, len(x) * np.finfo(x.dtype).eps if rcond is None else rcond)
    return (inverse * w / sizes[:, None]) @ y


@implements(np.linalg.cond)
def cond(x: Value, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(np.linalg.inv(x), ord=p)
    s = np.linalg.svdvals(x)
    with np.errstate(all="ignore"):
        return np.where(s[..., 0] == 0, np.inf, s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1])[()]


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Value, tol: Any = None, *, rtol: Any = None) -> Value:
    if tol is not None and (A.ndim < 2 or rtol is not None):
        raise Unsupported("takes tol on Tensors only for matrices, and without rtol")
    s = np.linalg.svdvals(np.atleast_2d(value_of(A)))
    if tol is None:
        tol = s[..., 0] * (max(A.shape[-2:], default=1) * np.finfo(s.dtype).eps if rtol is None else rtol)
    return (s > np.expand_dims(tol, -1)).sum(-1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Value, n: int) -> Value:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, and the shape is {a.shape}")
    if (n := operator.index(n)) < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n < 2:
        return a if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Value]) -> Value:
    """From whichever end is narrower."""
    arrays = [as_operand(x) for x in arrays]
    if len(arrays) < 2 or any(x.ndim > 2 for x in arrays):
        raise Unsupported("needs two or more matrices or vectors on Tensors")
    if math.prod(arrays[0].shape[:-1]) <= math.prod(arrays[-1].shape[1:]):
        return reduce(np.matmul, arrays)
    return reduce(lambda product, x: np.matmul(x, product), arrays[::-1])


implements(np.linalg.tensorinv)(
    lambda a, ind=2: np.linalg.inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])
)
implements(np.linalg.tensorsolve)(
    lambda a, b: np.linalg.solve(np.reshape(a, (np.size(b), -1)), np.ravel(b)).reshape(np.shape(a)[np.ndim(b) :])
)
implements(np.linalg.outer)(lambda x1, x2: np.einsum("i,j", x1, x2))
implements(np.linalg.tensordot)(lambda x1, x2, *, axes=2: np.tensordot(x1, x2, axes))
implements(np.linalg.diagonal)(lambda x, *, offset=0: np.diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0: np.trace(x, offset, -2, -1))


@implements(np.linalg.vecdot, np.vecdot)
def vecdot(x1: Value, x2: Value, *, axis: int = -1) -> Value:
    x1, x2 = (np.moveaxis(as_operand(x), axis, -1) for x in (x1, x2))
    return (x1.conj()[..., None, :] @ x2[..., None])[..., 0, 0][()]
