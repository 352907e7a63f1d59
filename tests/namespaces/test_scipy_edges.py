"""cdist and solve_banded, at the points that random samples never land on."""

import numpy as np
from numpy.testing import assert_allclose

from autograd import grad
from autograd.scipy.linalg import solve_banded
from autograd.scipy.spatial.distance import cdist


def test_cdist_is_finite_at_coincident_points():
    assert_allclose(grad(lambda x: cdist(x, x).sum())(np.array([[0.0, 0], [3, 4]])), [[-1.2, -1.6], [1.2, 1.6]])


def test_a_tridiagonal_system_of_200_000_unknowns():
    bands, b = np.repeat([[-1.0], [3], [-1]], 200_000, 1), np.r_[2, np.ones(199_998), 2]  # whose solution is all ones
    expected = -np.ones_like(bands)
    expected[0, 0] = expected[2, -1] = 0
    assert_allclose(grad(lambda bands: b @ solve_banded((1, 1), bands, b))(bands), expected)
