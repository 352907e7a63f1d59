"""Awkward calls of NumPy's functions. On Tensors each gives NumPy's answer, or raises as NumPy does."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from autograd import Tensor

X = np.array([[1.0, np.nan, 4], [2, 3, 7]])
V = X[1]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.nanvar(x, 1, ddof=2),
        lambda x: np.nanstd(x, 0, ddof=1, keepdims=True),
        lambda x: np.nanstd(x, correction=5),
        lambda x: np.var(x[1], correction=3),
        lambda x: np.median(x[1] * 1j),
        lambda x: np.interp(2.5, V, x[1] * 1j),
        lambda x: np.unwrap(x[1] * 0 + [0, np.pi, 0]),
        lambda x: np.unwrap(x[1, :1]),
        lambda x: np.unwrap(x[1] * 50, period=90),
        lambda x: np.polyder(x[1], 0),
        lambda x: np.polyder(x[1], 4),
        lambda x: np.ediff1d(x[1, :1], to_begin=[1, 2]),
    ],
)
def test_it_gives_what_numpy_gives(f):
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(f(Tensor(X, True)).numpy(), f(X), strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.quantile(x * 1j, 0.5),
        lambda x: np.nanpercentile(x * 1j, 50),
        lambda x: np.interp(x * 1j, V, V),
        lambda x: np.interp(V, x * 1j, V),
        lambda x: np.bincount([0, 1, 1], x * 1j),
        lambda x: np.geomspace(x - 2, 1, 3),
        lambda x: np.geomspace(1, x - 2, 3),
        lambda x: np.linalg.outer(x[None], x),
        lambda x: np.polyfit(x, x, -1),
        lambda x: np.polyder(x, -1),
        lambda x: np.var(x, ddof=1, correction=1),
        lambda x: np.ediff1d(x, to_end=1j),
    ],
)
def test_it_raises_where_numpy_does(f):
    with pytest.raises((TypeError, ValueError)) as theirs:
        f(V)
    with pytest.raises(theirs.type):
        f(Tensor(V, True))


def test_polymul_never_drops_a_coefficient():
    with pytest.raises(ValueError, match=r"np\.convolve"):
        np.polymul(Tensor([0.0, 1], True), V)
