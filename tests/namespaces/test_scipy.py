"""autograd.scipy as a namespace, and its functions at the points that random samples never land on."""

import pickle
import re
import subprocess
import sys
from collections import deque
from itertools import product

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from autograd import Tensor, grad, jit
from autograd.arrays import refusals
from autograd.scipy import linalg, special, stats

inf, nan = np.inf, np.nan


def test_scipy_is_loaded_on_use_even_inside_jit():
    program = """
import sys, autograd, nn
assert not [name for name in sys.modules if name.startswith("scipy")]
from scipy.special import expit
assert autograd.jit(autograd.grad(lambda x: expit(x)))(0.0) == 0.25
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_each_way_of_importing():
    import autograd.scipy.stats
    from autograd.scipy import optimize
    from autograd.scipy.linalg import expm, logm
    from autograd.scipy.optimize import minimize
    from autograd.scipy.sparse.linalg import eigsh
    from autograd.scipy.stats import gumbel_r, norm

    assert (autograd.scipy.stats, norm, expm) == (stats, stats.norm, linalg.expm)
    assert (optimize.curve_fit, minimize, logm) == (
        scipy.optimize.curve_fit,
        scipy.optimize.minimize,
        scipy.linalg.logm,
    )
    assert (eigsh, gumbel_r) == (scipy.sparse.linalg.eigsh, scipy.stats.gumbel_r)
    assert pickle.loads(pickle.dumps((expm, norm, norm(1, 2))))[2].std() == 2
    with pytest.raises(ModuleNotFoundError):
        import autograd.scipy.nothing


def test_plain_data_goes_to_scipy():
    assert stats.norm(1, 2).rvs(random_state=0) == scipy.stats.norm(1, 2).rvs(random_state=0)
    ours, theirs = (module.multivariate_normal([0, 1], seed=0) for module in (stats, scipy.stats))
    assert_array_equal([ours.rvs(), ours.rvs()], [theirs.rvs(), theirs.rvs()])
    ours.random_state = theirs.random_state = 1
    assert ours.pdf(x=ours.rvs()) == theirs.pdf(x=theirs.rvs())
    assert stats.gamma.ppf(0.3, 2) == scipy.stats.gamma.ppf(0.3, 2)
    assert_array_equal(linalg.eigh(np.diag([1.0, 2]), eigvals_only=True, subset_by_index=[1, 1]), [2])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: linalg.logm(a), "scipy.linalg.logm"),
        (lambda a: linalg.schur(a), "scipy.linalg.schur"),
        (lambda a: linalg.eigh(a, subset_by_index=[0, 0]), "eigh.*subset_by_index"),
        (lambda a: special.hyp1f1(1, 2, a), "hyp1f1"),
        (lambda a: special.jv(a, 1), "jv has no derivative by its argument 0"),
        (lambda a: stats.gumbel_r.logpdf(a), "scipy.stats.gumbel_r.logpdf"),
        (lambda a: stats.gamma(a).mean(), "scipy.stats.*mean"),
        (lambda a: stats.skew(a), "scipy.stats.skew"),
        (lambda a: scipy.linalg.expm(a), "scipy.linalg.expm.*Import it from autograd.scipy"),
        (
            lambda a: scipy.integrate.odeint(lambda y, t: a @ y, [1, 0], [0, 1]),
            "scipy.integrate.odeint.*from autograd.scipy",
        ),
        (lambda a: scipy.integrate.solve_ivp(lambda t, y: a @ y, [0, 1], [1, 0]), "solve_ivp.*from autograd.scipy"),
        (lambda a: scipy.sparse.csr_array(np.eye(2)).multiply(a), "scipy.sparse.*autograd.scipy.sparse"),
    ],
)
def test_a_gradient_is_refused_by_name(f, message):
    with pytest.raises(TypeError, match=message):
        f(Tensor([[2.0, 1], [1, 3]], True))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: linalg.logm(a), "^scipy.linalg.logm .*primitive"),
        (lambda a: scipy.linalg.logm(a), "^scipy.linalg.logm .*primitive"),
        (lambda a: linalg.qr(a, pivoting=True), "^autograd.scipy.linalg.qr .*pivoting.*primitive"),
        (lambda a: special.logsumexp(deque([a[0, 0]])), "^autograd.scipy.special.logsumexp .*primitive"),
        (lambda a: stats.norm.ppf(a), "^scipy.stats.norm.ppf .*primitive"),
        (lambda a: stats.norm(0, 1).ppf(a), "^scipy.stats.norm.ppf .*primitive"),
        (lambda a: stats.norm(a).entropy(), "^scipy.stats.norm.entropy .*primitive"),
        (lambda a: stats.norm.fit(a), "^scipy.stats.norm.fit .*primitive"),
        (lambda a: stats.gumbel_r(a).logpdf(0), "^scipy.stats.gumbel_r.logpdf .*primitive"),
        (lambda a: stats.multivariate_normal.cdf(a), "^scipy.stats.multivariate_normal.cdf .*primitive"),
        (lambda a: stats.multivariate_normal(a[0]).rvs(), "^scipy.stats.multivariate_normal.rvs .*primitive"),
        (lambda a: stats.t.cdf(0, a), "^scipy.stats.t.cdf has no derivative by a shape"),
        (lambda a: stats.skew(a), "^scipy.stats.skew .*SCIPY_ARRAY_API"),
        (lambda a: scipy.interpolate.CubicSpline([0, 1], a), "^scipy.interpolate.CubicSpline .*primitive"),
        (lambda a: scipy.optimize.minimize(lambda x: a.sum() * x[0], [0]), "^scipy.optimize.minimize .*value_and_grad"),
        (lambda a: scipy.stats.norm(0, 1).logpdf(a), "^scipy.stats.norm.logpdf .*Import it"),
        (lambda a: scipy.stats.dirichlet(a[0]), "^scipy.stats.dirichlet .*Import it"),
    ],
)
def test_a_refusal_has_the_name_and_one_cure(f, message):
    with pytest.raises(TypeError, match=message) as caught:
        grad(f)(np.array([[2.0, 1], [1, 3]]))
    assert str(caught.value).count(". ") == 1


@pytest.mark.parametrize("ours", [linalg, special, stats])
def test_a_name_is_scipys_unless_refusals_recommend_ours(ours):
    theirs = sys.modules[ours.__name__.removeprefix("autograd.")]
    assert dir(ours) == dir(theirs)
    for name in theirs.__all__:
        member, path = getattr(ours, name), f"{theirs.__name__.removeprefix('scipy.')}.{name}"
        is_ours = member is not getattr(theirs, name)
        if ours is stats:
            path += ".logpmf" if hasattr(member, "pmf") else ".logpdf"
        assert is_ours == bool(re.fullmatch(refusals._IN_OUR_SCIPY, path)), path


POINTS = np.array([-inf, -40, -1, 0, 0.5, 1, 2, 3, 3.5, 40, inf, nan])
SHAPES = dict.fromkeys(["norm", "cauchy", "halfcauchy", "laplace", "logistic", "uniform", "expon"], ())
SHAPES |= dict.fromkeys(["t", "gamma", "chi2", "lognorm", "weibull_min", "poisson"], ([-1, 0, 0.5, 1, 2],))
SHAPES |= {"beta": ([0, 0.5, 1, 2],) * 2, "bernoulli": ([-1, 0, 0.3, 1, 2],)}
SHAPES |= dict.fromkeys(["binom", "nbinom"], ([-1, 0, 2.5, 3], [0, 0.3, 1, 2]))


@pytest.mark.parametrize("name", SHAPES)
def test_values_and_supports_are_scipys(name):
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    is_discrete = hasattr(theirs, "pmf")
    methods = ["pmf" if is_discrete else "pdf", "cdf", "sf"]
    places = [{}, {"loc": 1}] if is_discrete else [{}, {"loc": 1, "scale": 2}, {"scale": -1}, {"scale": 0}]
    shapes = [grid[..., None] for grid in np.meshgrid(*SHAPES[name])]
    for method, place in product([*methods, *(f"log{x}" for x in methods)], places):
        with np.errstate(all="ignore"):
            expected, cdf = (f(POINTS, *shapes, **place) for f in (getattr(theirs, method), theirs.cdf))
        found = getattr(ours, method)(Tensor(POINTS, True), *shapes, **place).numpy()
        # At infinity SciPy's formulas may give NaN or underflow, where ours give the limit.
        compared = ~(np.isinf(POINTS) & np.isnan(expected)) & ~((abs(POINTS) == 40) & np.isinf(expected))
        compared &= ~np.isnan(cdf) | np.isnan(expected)  # some logcdf skip a check
        assert_allclose(found[compared], expected[compared], rtol=1e-9, atol=1e-14, err_msg=f"{method} {place}")


def test_a_point_outside_the_support_contributes_nothing(maybe_jit):
    x = np.array([-1, 2.0])
    assert maybe_jit(grad(lambda a: stats.gamma.pdf(x, a).sum()))(3.0) == pytest.approx(
        scipy.stats.gamma.pdf(2, 3) * (np.log(2) - scipy.special.psi(3))
    )
    bins = np.array([-inf, 1, inf])
    assert maybe_jit(grad(lambda s: stats.norm.cdf(bins, 0, s).sum()))(1.0) == pytest.approx(-scipy.stats.norm.pdf(1))


def test_a_frozen_distribution_is_guarded_by_jit():
    mean = np.zeros(2)
    prior = stats.norm(mean, 2)
    f = jit(grad(lambda x: prior.logpdf(x).sum()))
    assert_allclose(f(np.ones(2)), [-0.25, -0.25])
    mean[0] = 1
    assert_allclose(f(np.ones(2)), [0, -0.25])


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (special.log_ndtr, -1e9, 1e9),
        (special.log_ndtr, 50.0, 0),
        (grad(special.log_ndtr), -1e9, -1),
        (special.erfcx, 1e9, -1e-18 / np.sqrt(np.pi)),
        (special.expit, 50.0, np.exp(-50)),
        (special.j1, 0.0, 0.5),
        (lambda y: special.xlogy(0, y), 0.0, 0),
        (lambda x: special.logsumexp([x, -inf, 1000]), 1000.0, 0.5),
        (lambda b: special.logsumexp([0.0, 1], b=[1, b]), 0.0, np.e),
        (lambda x: special.logsumexp([x, 1000], b=[1, 0]), 0.0, 1),
        (lambda x: special.logsumexp([x, x]), -inf, 0),
        (lambda x: linalg.expm([[x, 1], [0, x]])[0, 1] * 1e-200, 1.0, np.e * 1e-200),
        (lambda x: linalg.sqrtm([[x, 0], [0, x]])[0, 0], 4.0, 0.25),
        (lambda x: linalg.sqrtm([[x, 0], [0, 1]])[0, 0].imag, -4.0, -0.25),
    ],
)
def test_slopes_in_the_tails_and_at_the_edges(f, x, slope):
    assert grad(f)(x) == pytest.approx(slope, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.dirichlet.logpdf(x, [1, 2]),
        lambda x: stats.multivariate_normal.logpdf(x, np.zeros(3)),
        lambda x: stats.multivariate_normal.logpdf(x, x, -np.eye(2)),
        lambda x: special.multigammaln(x[0], 9),
        lambda x: linalg.solve_triangular(np.zeros((2, 2)), x),
    ],
)
def test_what_scipy_rejects_is_rejected(f):
    for x in (np.ones(2), Tensor(np.ones(2), True)):
        with pytest.raises(ValueError):
            f(x)


def test_logsumexp_is_one_op_whose_slope_keeps_its_digits():
    x = Tensor(np.float32([-1e30, -1e30]), True)
    result = special.logsumexp(x, keepdims=True)
    assert result.node.op.name == "logsumexp" and np.shares_memory(result.node.values[0], x.node.out)
    result.backward()
    assert_array_equal(x.grad, np.float32([0.5, 0.5]), strict=True)
