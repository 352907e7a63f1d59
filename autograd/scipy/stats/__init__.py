"""scipy.stats, with derivatives for the common families. A package, so that another autograd's cannot shadow it."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy.stats
from scipy import special as sp

from ...arrays.inputs import as_operand
from ...engine.broadcasting import Value
from ...ops.linalg import TRIANGULAR, holds
from .distribution import Distribution, Formula, Univariate, doubles

__all__, __getattr__ = scipy.stats.__all__, partial(getattr, scipy.stats)
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def _symmetric(name: str, logpdf: Formula, cdf: Formula, logcdf: Formula | None = None) -> Univariate:
    logs: dict[str, Any] = {"logcdf": logcdf, "logsf": lambda z: logcdf(-z)} if logcdf else {}
    return Univariate(name, logpdf=logpdf, cdf=cdf, sf=lambda z, *shapes: cdf(-z, *shapes), **logs)


def _gamma(z: Value, a: Value) -> Value:
    return sp.xlogy(a - 1, z) - z - sp.gammaln(a)


def _laplace_logcdf(z: Value) -> Value:
    return np.where(z > 0, np.log1p(-0.5 * np.exp(-abs(z))), z - math.log(2))


def _ways(n: Value, k: Value) -> Value:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


norm = _symmetric("norm", lambda z: -0.5 * np.square(z) - _LOG_ROOT_2PI, sp.ndtr, sp.log_ndtr)
t = _symmetric(
    "t",
    lambda z, df: -(df + 1) / 2 * np.log1p(z * z / df) - sp.betaln(df / 2, 0.5) - np.log(df) / 2,
    lambda z, df: sp.stdtr(df, z),
)
cauchy = _symmetric("cauchy", lambda z: -np.log1p(z * z) - math.log(math.pi), lambda z: np.arctan2(1, -z) / math.pi)
laplace = _symmetric("laplace", lambda z: -abs(z) - math.log(2), lambda z: np.exp(_laplace_logcdf(z)), _laplace_logcdf)
logistic = _symmetric("logistic", lambda z: sp.log_expit(z) + sp.log_expit(-z), sp.expit, sp.log_expit)
halfcauchy = Univariate(
    "halfcauchy",
    logpdf=lambda z: math.log(2 / math.pi) - np.log1p(z * z),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
)
uniform = Univariate("uniform", logpdf=lambda z: 0 * z, cdf=lambda z: z, sf=lambda z: 1 - z)
expon = Univariate("expon", logpdf=lambda z: -z, cdf=lambda z: -np.expm1(-z), logsf=lambda z: -z)
gamma = Univariate("gamma", logpdf=_gamma, cdf=lambda z, a: sp.gammainc(a, z), sf=lambda z, a: sp.gammaincc(a, z))
chi2 = Univariate(
    "chi2",
    logpdf=lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
    cdf=lambda z, df: sp.gammainc(df / 2, z / 2),
    sf=lambda z, df: sp.gammaincc(df / 2, z / 2),
)
beta = Univariate(
    "beta",
    logpdf=lambda z, a, b: sp.xlogy(a - 1, z) + sp.xlog1py(b - 1, -z) - sp.betaln(a, b),
    cdf=lambda z, a, b: sp.betainc(a, b, z),
    sf=lambda z, a, b: sp.betaincc(a, b, z),
)
lognorm = Univariate(
    "lognorm",
    logpdf=lambda z, s: np.where(z == 0, -np.inf, -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - _LOG_ROOT_2PI),
    logcdf=lambda z, s: sp.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sp.log_ndtr(-np.log(z) / s),
)
weibull_min = Univariate(
    "weibull_min",
    logpdf=lambda z, c: np.log(c) + sp.xlogy(c - 1, z) - z**c,
    cdf=lambda z, c: -np.expm1(-(z**c)),
    logsf=lambda z, c: -(z**c),
)

bernoulli = Univariate(
    "bernoulli",
    lambda p: (p >= 0) & (p <= 1),
    pmf=lambda k, p: k * p + (1 - k) * (1 - p),
    logpmf=lambda k, p: sp.xlogy(k, p) + sp.xlog1py(1 - k, -p),
    cdf=lambda k, p: 1 - p + 0 * k,
    sf=lambda k, p: p + 0 * k,
)
binom = Univariate(
    "binom",
    lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
    logpmf=lambda k, n, p: _ways(n, k) + sp.xlogy(k, p) + sp.xlog1py(n - k, -p),
    cdf=lambda k, n, p: sp.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: sp.betainc(k + 1, n - k, p),
)
poisson = Univariate(
    "poisson",
    lambda mu: mu >= 0,
    logpmf=lambda k, mu: _gamma(mu, k + 1),
    cdf=lambda k, mu: sp.gammaincc(k + 1, mu),
    sf=lambda k, mu: sp.gammainc(k + 1, mu),
)
nbinom = Univariate(
    "nbinom",
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    logpmf=lambda k, n, p: _ways(n + k - 1, k) + n * np.log(p) + sp.xlog1py(k, -p),
    cdf=lambda k, n, p: sp.betainc(n, k + 1, p),
    sf=lambda k, n, p: sp.betaincc(n, k + 1, p),
)


def _multivariate_normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Value:
    """A covariance that is singular raises LinAlgError in any case."""
    x, cov = doubles(x), doubles(cov)
    n = len(np.atleast_1d(cov)) if mean is None else np.size(mean)
    if cov.shape not in ((), (n,), (n, n)) or (n > 1 and x.shape[-1:] != (n,)):
        raise ValueError(f"x of shape {x.shape} and cov of shape {cov.shape} do not fit a mean of length {n}")
    offsets = (x[..., None] if n == 1 else x) - (0 if mean is None else doubles(mean))
    factor = np.linalg.cholesky(cov if cov.ndim == 2 else cov * np.eye(n))
    z = TRIANGULAR(factor, offsets.reshape(-1, n).T, lower=True)
    logpdf = -0.5 * (z * z).sum(0) - np.log(factor.diagonal()).sum() - n * _LOG_ROOT_2PI
    return logpdf.reshape(offsets.shape[:-1]).squeeze()


def _dirichlet(x: Any, alpha: Any) -> Value:
    x, alpha = as_operand(x), as_operand(alpha)
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
    if alpha.shape != x.shape[:1] or not holds((alpha > 0).all() & (x >= 0).all() & (abs(x.sum(0) - 1) <= 1e-9).all()):
        raise ValueError("dirichlet needs a positive alpha, and as many x, which are at least 0 and sum to 1 on axis 0")
    return (sp.xlogy(alpha - 1, x.T).T.sum(0) + sp.gammaln(alpha.sum()) - sp.gammaln(alpha).sum()).squeeze()


multivariate_normal = Distribution("multivariate_normal", logpdf=_multivariate_normal)
dirichlet = Distribution("dirichlet", logpdf=_dirichlet)
