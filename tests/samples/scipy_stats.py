"""scipy.stats. Run on ndarrays, these are SciPy's own functions."""

import numpy as np

from autograd.scipy import stats

from .table import M, V, between, dominant, positive, real, sample

X, LOC, SCALE, SHAPE, P = between(0.5, 0.9, 2), between(0, 0.3), between(1, 2), between(1, 3), between(0.2, 0.8, 3)
K = np.array([0, 1, 4])


def tails(frozen, x):
    return frozen.logcdf(x), frozen.sf(x)


def continuous(family, *fixed):
    """Shapes that the distribution function has no derivative by are fixed there."""

    def f(x, loc, scale, *shapes):
        return family.logpdf(x, *shapes, loc, scale), tails(family(*(fixed or shapes), scale=scale), x)

    f.__name__ = f"stats.{family.name}"
    sample(f, X, LOC, SCALE, *[SHAPE] * family.numargs)


for name in ("norm", "cauchy", "halfcauchy", "laplace", "logistic", "uniform", "expon", "lognorm", "weibull_min"):
    continuous(getattr(stats, name))
for family, *fixed in ((stats.t, 3), (stats.gamma, 2.5), (stats.chi2, 3), (stats.beta, 2, 1.5)):
    continuous(family, *fixed)
sample(lambda p: (stats.bernoulli.logpmf([0, 1, 1], p), stats.bernoulli.pmf(1, p), tails(stats.bernoulli(p), 0)), P)
sample(lambda p: (stats.binom.pmf(K, 6, p), tails(stats.binom(6, p), K)), P)
sample(lambda mu: (stats.poisson.logpmf(K, mu), tails(stats.poisson(mu, loc=-1), K)), positive(3))
sample(lambda n, p: (stats.nbinom.logpmf(K, n, p), tails(stats.nbinom(2.5, p), K)), SHAPE, P)
sample(lambda x, mean, cov: stats.multivariate_normal.logpdf(x, mean, cov), M, V, dominant(3, 3))
sample(
    lambda x, v: (stats.multivariate_normal(0 * x, cov=v).pdf(x), stats.multivariate_normal.pdf(x, 0, v[0])), real(3), P
)
sample(lambda x, alpha: stats.dirichlet.logpdf(x, alpha), between(0.1, 0.4, 2, 4), positive(3))
