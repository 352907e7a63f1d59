"""Each distribution that we have formulas for: SciPy's own on plain data, and its slopes at the edges on Tensors."""

import copy
import inspect
import pickle
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_equal
from scipy.stats.sampling import FastGeneratorInversion
from test_keywords import check, outcome

import nn
from autograd import Tensor, grad, jit
from autograd.scipy import stats

UNIVARIATE = dict.fromkeys(["norm", "cauchy", "halfcauchy", "laplace", "logistic", "uniform", "expon"], ())
UNIVARIATE |= dict.fromkeys(["t", "gamma", "chi2", "lognorm", "weibull_min", "poisson"], (3.0,))
UNIVARIATE |= {"beta": (2.0, 3.0), "bernoulli": (0.3,), "binom": (4, 0.3), "nbinom": (4, 0.3)}
PARAMETERS = UNIVARIATE | {"multivariate_normal": ([1.0, 2], [[2.0, 1], [1, 2]]), "dirichlet": ([2.0, 3],)}
X = np.array([0.25, 0.75])


def both(name):
    return getattr(stats, name), getattr(scipy.stats, name)


def methods_of(name):
    plain = ["pdf"] if name not in UNIVARIATE else ["pmf" if hasattr(both(name)[1], "pmf") else "pdf", "cdf", "sf"]
    return [*plain, *(f"log{method}" for method in plain)]


def test_the_table_has_every_distribution():
    assert {name for name in stats.__all__ if name in vars(stats)} == PARAMETERS.keys()


def answers(thing, parameters):
    """What each public attribute is, or gives when it is called in the usual ways."""
    found = {"class": thing.__class__, "doc": thing.__doc__}
    for name in dir(thing):
        member = getattr(thing, name, None)
        if name.startswith("_") or name in ("dist", "cov_object", "freeze", "random_state", "expect", "fit"):
            continue
        if not callable(member):
            found[name] = member
            continue
        thing.random_state = 0
        results = [outcome(member, (*point, *parameters), {}) for point in ([], [X])]
        found[name] = repr(results), inspect.signature(member), member.__doc__
    return found


@pytest.mark.parametrize("name", PARAMETERS)
def test_on_plain_data_it_is_scipys(name, monkeypatch):
    (ours, theirs), parameters = both(name), PARAMETERS[name]
    monkeypatch.setattr(theirs, "random_state", 0)
    assert (
        isinstance(ours, type(theirs))
        and {theirs: 1}[ours]
        and isinstance(ours(*parameters), type(theirs(*parameters)))
    )
    assert_equal(answers(ours, parameters), answers(theirs, parameters))
    assert_equal(answers(ours(*parameters), ()), answers(theirs(*parameters), ()))
    with pytest.raises(TypeError):
        ours(*parameters, nonsense=1)


@pytest.mark.parametrize("name", PARAMETERS)
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_same_derivatives(name, duplicate):
    (ours, theirs), parameters, method = both(name), PARAMETERS[name], methods_of(name)[0]
    twin, expected = duplicate(ours), getattr(theirs, method)(X, *parameters)
    twin.random_state = 0
    assert twin.random_state is not theirs.random_state
    assert_allclose(getattr(twin, method)(Tensor(X, True), *parameters).numpy(), expected)
    assert_allclose(duplicate(getattr(ours, method))(Tensor(X, True), *parameters).numpy(), expected)
    for frozen in (ours(*parameters), ours(*map(Tensor, parameters))):
        assert_allclose(getattr(duplicate(frozen), method)(Tensor(X, True)).numpy(), expected)


def test_pickles_of_release_0_2_open():
    saved = pickle.loads((Path(__file__).parents[1] / "data" / "scipy_0_2.pickle").read_bytes())
    expm, logsumexp, norm, cdf, gamma, joint = saved
    assert (expm([[0]]), logsumexp([0]), norm, cdf(0), gamma.mean()) == (1, 0, stats.norm, 0.5, 6)
    assert grad(gamma.logpdf)(1.0) == pytest.approx(2 / 3)
    assert_equal(joint.rvs(), scipy.stats.multivariate_normal([1, 2], seed=0).rvs())


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m.fit(m.poisson, [1, 2, 4], {"mu": (0, 5)}, optimizer=local_search).params,
        lambda m: m.probplot(X, (2,), m.gamma)[0],
        lambda m: m.kstest(X, m.norm(1, 2).cdf).pvalue,
        lambda m: m.make_distribution(m.gamma)(a=2).cdf(X),
        lambda m: m.norm.fit(X, method="mm"),
        lambda m: m.gamma.freeze(2).expect(),
        lambda m: FastGeneratorInversion(m.norm(loc=1, scale=2)).ppf(X),
    ],
)
def test_scipy_takes_them(use):
    assert_equal(use(stats), use(scipy.stats))


def local_search(f, bounds, **_):
    return scipy.optimize.minimize(f, [1, 0], bounds=bounds)


def test_attributes_that_are_set_count(maybe_jit):
    single, joint = stats.norm(loc=1), stats.multivariate_normal(X)
    f = maybe_jit(grad(lambda x: single.logpdf(x).sum() + joint.logpdf(x)))
    assert_allclose(f(X), 1 - X)
    single.kwds["loc"], joint.mean = 2, X + 3
    assert_allclose(f(X), 5 - X)
    with mock.patch.object(stats.norm, "rvs", return_value=7):
        assert stats.norm.rvs() == 7
    with pytest.raises(AttributeError, match="freeze a new one"):
        stats.multivariate_normal(Tensor(X)).mean = X


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_the_global_generator_is_no_part_of_a_frozen_distribution(name, tmp_path):
    model = nn.Linear(2, 2)
    model.prior, model.seed = both(name)[0](*PARAMETERS[name]), 1
    nn.save(model, tmp_path / "model.safetensors")
    np.random.random(1000)
    nn.load(model, tmp_path / "model.safetensors")
    assert_allclose(jit(lambda x: model.prior.logpdf(x) * model.seed)(X), model.prior.logpdf(X))


def test_distributions_as_arguments_and_globals_of_jit():
    f = jit(lambda x, prior, family: grad(lambda x: prior.logpdf(x) + family(x).logpdf(0) + stats.t(1).logpdf(x))(x))
    assert_allclose([f(1.0, stats.norm(loc), stats.norm) for loc in (0, 2)], [-3, -1])


@pytest.mark.parametrize("name", UNIVARIATE)
def test_keywords_and_batches_on_tensors(name):
    (ours, theirs), shapes = both(name), UNIVARIATE[name]
    points = [X, np.arange(3), np.float32([[0], [1]]), np.array(1.0), X[:0], X + 1j]
    calls = [(x, *shapes) for x in points] + [(X, *(np.full((3, 1), x) for x in shapes)), (X,), (X, 1, 1, 1, 1, 1)]
    keywords = {"loc": [-1, [[0], [1]]], "scale": [2, np.float32(0.5)], "nonsense": [1]}
    for method in methods_of(name):
        check(getattr(ours, method), getattr(theirs, method), calls, keywords)


# Points at the edge of the support, and parameters at the edge of their range, where a one-sided slope exists.
COUNTS = np.array([-1, 0, 0.5, 1, 2, 3, 4, 5])
ENDS = np.array([-np.inf, -1, 0, 0.5, 1e3, np.inf])
EDGES = [
    *(("poisson", (COUNTS, mu), 1, 1) for mu in (0.0, 1.0)),
    *(("bernoulli", (COUNTS, p), 1, side) for p, side in ((0.0, 1), (1.0, -1))),
    *(("binom", (COUNTS, n, p), 2, side) for n, (p, side) in product((0, 1, 4), ((0.0, 1), (1.0, -1)))),
    ("nbinom", (COUNTS, 2.5, 1.0), 2, -1),
    ("nbinom", (COUNTS, 2.5, 1.0), 1, 1),
    *((name, (ENDS, 0.0, 2.0), 2, 1) for name, shapes in UNIVARIATE.items() if not shapes),
    *((name, (ENDS, a, 0.0, 2.0), k, 1) for name, a, k in product(("gamma", "weibull_min", "t"), (1.5, 2.0), (1, 3))),
    *((name, (ENDS, 3.0, 0.0, 2.0), k, 1) for name, k in product(("chi2", "lognorm"), (1, 3))),
    *(("beta", (np.array([0, 0.5, 1]), 1.5, 2.0), k, 1) for k in (1, 2)),
    *((name, (0.0, a), 0, 1) for name, a in product(("gamma", "weibull_min"), (1.0, 2.0, 3.0))),
    *(("beta", (x, a, a), 0, side) for (x, side), a in product(((0.0, 1), (1.0, -1)), (1.0, 2.0, 3.0))),
    ("chi2", (0.0, 4.0), 0, 1),
    ("lognorm", (0.0, 0.5), 0, 1),
]


@pytest.mark.parametrize(("name", "args", "k", "side"), EDGES)
def test_slopes_at_the_edges(name, args, k, side):
    def moved(family, step):
        return getattr(family, method)(*args[:k], args[k] + step, *args[k + 1 :])

    (ours, theirs), h = both(name), side * 1e-6
    has_no_cdf = k == 0 or (k <= len(UNIVARIATE.get(name, ())) and name in ("t", "gamma", "chi2", "beta"))
    has_no_cdf |= (name, k) == ("nbinom", 1)
    for method in [x for x in methods_of(name) if not (has_no_cdf and x.endswith(("cdf", "sf")))]:
        with np.errstate(all="ignore"):
            at, near, far = (np.atleast_1d(moved(theirs, n * h)) for n in range(3))
            expected = (4 * near - 3 * at - far) / (2 * h)
        for i in np.flatnonzero(np.isfinite(expected)):
            found = grad(lambda step, i=i: np.atleast_1d(moved(ours, step))[i])(0.0)
            assert_allclose(found, expected[i], 1e-5, 1e-6, err_msg=f"{method} at element {i}")
