"""Calls of SciPy's that once gave a wrong answer silently."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from autograd import Tensor, grad, hessian, jacobian, scan, value_and_grad, vmap
from autograd.scipy import linalg, special, stats


@pytest.mark.parametrize("mean", [[1, 2], Tensor([1.0, 2])])
def test_a_frozen_normals_cdf_takes_its_lower_limit(mean):
    box = np.prod(scipy.special.ndtr([1, 0]) - scipy.special.ndtr([-1, -2]))
    assert stats.multivariate_normal(mean, np.eye(2)).cdf([2, 2], lower_limit=[0, 0]) == pytest.approx(box, abs=1e-4)


def test_a_distribution_can_be_seeded(monkeypatch):
    monkeypatch.setattr(scipy.stats.norm, "random_state", None)  # to be put back
    stats.norm.random_state = 0
    assert stats.norm.rvs() == np.random.RandomState(0).normal()


def test_goodness_of_fit():
    data = np.random.default_rng(0).normal(size=20)
    ours, theirs = (m.goodness_of_fit(m.norm, data, n_mc_samples=20, rng=0) for m in (stats, scipy.stats))
    assert (ours.statistic, ours.pvalue) == (theirs.statistic, theirs.pvalue)


def test_cho_solve_of_a_batch_and_one_vector(maybe_jit):
    a, b = np.eye(3) * np.arange(1.0, 4)[:, None, None] + 0.5, np.array([1.0, 2, 4])
    found = maybe_jit(lambda a: linalg.cho_solve(linalg.cho_factor(a), b).data)(Tensor(a))
    assert_allclose(found, np.linalg.solve(a, b), atol=1e-14, strict=True)


def test_a_transform_twice_along_one_axis(maybe_jit):
    x = np.array([1.0, 2, 4, 8])
    assert_allclose(np.fft.rfftn(Tensor(x), axes=(0, 0)), np.fft.rfftn(x, axes=(0, 0)), strict=True)
    with pytest.raises(TypeError, match=r"rfftn.*distinct axes"):
        maybe_jit(grad(lambda x: np.fft.rfftn(x, axes=(0, 0)).real.sum()))(x)


def test_solve_checks_that_a_matrix_is_positive_definite(maybe_jit):
    f = maybe_jit(grad(lambda a: linalg.solve(a, np.ones(2), assume_a="pos").sum()))
    assert_allclose(f(np.eye(2)), [[-1, -2], [0, -1]])
    with pytest.raises(np.linalg.LinAlgError):
        f(-np.eye(2))


def test_a_nan_is_found_unless_the_check_is_off(maybe_jit):
    f = maybe_jit(lambda a, check: grad(lambda a: linalg.inv(a, check_finite=check).sum())(a))
    assert_allclose(f(np.eye(2), True), -np.ones((2, 2)))
    assert np.isnan(f(np.diag([1, np.nan]), False)).any()
    with pytest.raises(ValueError, match="infs or NaNs"):
        f(np.diag([1, np.nan]), True)


def test_that_check_works_in_loops(maybe_jit):
    xs = np.array([[3.0, 4], [0, 2]])
    assert_allclose(maybe_jit(vmap(grad(linalg.norm)))(xs), [[0.6, 0.8], [0, 1]])
    total = maybe_jit(grad(lambda xs: scan(lambda c, x: (c + linalg.norm(x), None), 0.0, xs)[0]))
    assert_allclose(total(xs), [[0.6, 0.8], [0, 1]])


@pytest.mark.parametrize("unit", [np.float32(1e20), np.float32(1e-30), np.float64(1e200)])
def test_a_norm_whose_squares_are_out_of_range(maybe_jit, unit):
    value, slope = maybe_jit(value_and_grad(linalg.norm))(np.array([3, 4], unit.dtype) * unit)
    assert_allclose([value / unit, *slope], [5, 0.6, 0.8], 1e-6)


def test_a_squared_norm_is_smooth_at_0(maybe_jit):
    assert_allclose(maybe_jit(hessian(lambda x: linalg.norm(x) ** 2))(np.zeros(2)), 2 * np.eye(2))


def test_with_scipys_array_api():
    program = """
from autograd import grad, jit
from autograd.scipy import special, stats
assert jit(grad(lambda x: special.expit(x) + special.logsumexp([x, 0])))(0.0) == 0.75
assert abs(grad(lambda x: stats.logistic.cdf(x) + special.multigammaln(1 + x * 0, 1))(0.0) - 0.25) < 1e-15
"""
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"SCIPY_ARRAY_API": "1"})


def test_poisson_at_a_rate_of_0(maybe_jit):
    def pmf(mu):
        return stats.poisson.pmf([0, 1, 2], mu)

    assert_allclose(maybe_jit(jacobian(pmf))(0.0), [-1, 1, 0])
    assert_allclose(maybe_jit(jacobian(jacobian(pmf)))(0.0), [1, -2, 1])


def test_gammas_density_at_0(maybe_jit):
    x = np.arange(1.0, 5)
    density = scipy.stats.gamma.pdf(x, 6)
    slopes = maybe_jit(grad(lambda a, s: stats.gamma.pdf(np.arange(5.0), a, scale=s).sum(), (0, 1)))(6.0, 1.0)
    assert_allclose(slopes, [density @ (np.log(x) - special.psi(6)), density @ (x - 6)])


@pytest.mark.parametrize("df", [1e8, 1e12, 1e100])
def test_students_slope_towards_the_normal(maybe_jit, df):
    slope = maybe_jit(grad(lambda s: stats.t.logpdf(0.5, np.exp(s))))(np.log(df))
    assert_allclose(slope, (1 + 2 * 0.5**2 - 0.5**4) / (4 * df), 1e-7)


@pytest.mark.parametrize("df", [30, 99.9, 100.1, 249, 251, 1e4])
def test_student_on_both_sides_of_its_series(df):
    value, slope = value_and_grad(lambda df: stats.t.logpdf(0.5, df))(float(df))
    exact = special.psi((df + 1) / 2) - special.psi(df / 2) - np.log1p(0.25 / df) - 0.75 / (df + 0.25)
    assert_allclose(value, scipy.stats.t.logpdf(0.5, df), 1e-11)
    assert_allclose(slope, exact / 2, 1e-6)


def test_student_is_normal_at_infinity(maybe_jit):
    value, slopes = maybe_jit(value_and_grad(stats.t.logpdf, (0, 1)))(0.5, np.inf)
    assert_allclose([value, *slopes], [scipy.stats.norm.logpdf(0.5), -0.5, 0])
    assert_allclose(maybe_jit(grad(lambda x: stats.t.cdf(x, np.inf)))(0.5), scipy.stats.norm.pdf(0.5))


def test_a_point_that_starts_as_a_constant_keeps_its_slope_at_the_edge(maybe_jit):
    def total(step):
        return scan(lambda x, _: (x + step, stats.gamma.pdf(x, 2)), 0.0, np.zeros(3))[1].sum()

    assert_allclose(maybe_jit(grad(total))(0.0), 0 + 1 + 2)
