"""scipy.stats, with derivatives for the common families. A package, so that another autograd's cannot shadow it."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.stats

from ...arrays.inputs import as_operand
from ...engine.broadcasting import Value
from ...ops.linalg import TRIANGULAR, holds
from ...ops.special import LOG_ROOT_2PI, log_powers, log_student, powers, sp
from .distribution import Distribution, Formula, Univariate, doubles

__all__, __getattr__, __dir__ = scipy.stats.__all__, partial(getattr, scipy.stats), partial(dir, scipy.stats)


def _symmetric(name: str, logpdf: Formula, cdf: Formula, logcdf: Formula | None = None) -> Univariate:
    logs: dict[str, Any] = {"logcdf": logcdf, "logsf": lambda z: logcdf(-z)} if logcdf else {}
    return Univariate(name, logpdf=logpdf, cdf=cdf, sf=lambda z, *shapes: cdf(-z, *shapes), **logs)


def _of_powers(method: str, parts: Callable[..., tuple[Any, ...]]) -> dict[str, Any]:
    """A density and its logarithm, from a function that gives the arguments of `powers`."""
    return {method: lambda *args: powers(*parts(*args)), f"log{method}": lambda *args: log_powers(*parts(*args))}


def _laplace_logcdf(z: Value) -> Value:
    return np.where(z > 0, np.log1p(-0.5 * np.exp(-abs(z))), z - math.log(2))


def _ways(n: Value, k: Value) -> Value:
    return sp.gammaln(n + 1) - sp.gammaln(k + 1) - sp.gammaln(n - k + 1)


norm = _symmetric("norm", lambda z: -0.5 * np.square(z) - LOG_ROOT_2PI, sp.ndtr, sp.log_ndtr)
t = _symmetric("t", log_student, lambda z, df: sp.stdtr(df, z))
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
gamma = Univariate(
    "gamma",
    **_of_powers("pdf", lambda z, a: (-z - sp.gammaln(a), z, a - 1)),
    cdf=lambda z, a: sp.gammainc(a, z),
    sf=lambda z, a: sp.gammaincc(a, z),
)
chi2 = Univariate(
    "chi2",
    **_of_powers("pdf", lambda z, df: (-z / 2 - sp.gammaln(df / 2) - math.log(2), z / 2, df / 2 - 1)),
    cdf=lambda z, df: sp.gammainc(df / 2, z / 2),
    sf=lambda z, df: sp.gammaincc(df / 2, z / 2),
)
beta = Univariate(
    "beta",
    **_of_powers("pdf", lambda z, a, b: (-sp.betaln(a, b), z, a - 1, b - 1)),
    cdf=lambda z, a, b: sp.betainc(a, b, z),
    sf=lambda z, a, b: sp.betaincc(a, b, z),
)
lognorm = Univariate(
    "lognorm",
    logpdf=lambda z, s: np.where(z == 0, -np.inf, -0.5 * (np.log(z) / s) ** 2 - np.log(s * z) - LOG_ROOT_2PI),
    logcdf=lambda z, s: sp.log_ndtr(np.log(z) / s),
    logsf=lambda z, s: sp.log_ndtr(-np.log(z) / s),
)
weibull_min = Univariate(
    "weibull_min",
    **_of_powers("pdf", lambda z, c: (np.log(c) - z**c, z, c - 1)),
    cdf=lambda z, c: -np.expm1(-(z**c)),
    logsf=lambda z, c: -(z**c),
)

bernoulli = Univariate(
    "bernoulli",
    lambda p: (p >= 0) & (p <= 1),
    **_of_powers("pmf", lambda k, p: (0, p, k, 1 - k)),
    cdf=lambda k, p: 1 - p + 0 * k,
    sf=lambda k, p: p + 0 * k,
)
binom = Univariate(
    "binom",
    lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
    **_of_powers("pmf", lambda k, n, p: (_ways(n, k), p, k, n - k)),
    cdf=lambda k, n, p: sp.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: sp.betainc(k + 1, n - k, p),
)
poisson = Univariate(
    "poisson",
    lambda mu: mu >= 0,
    **_of_powers("pmf", lambda k, mu: (-mu - sp.gammaln(k + 1), mu, k)),
    cdf=lambda k, mu: sp.gammaincc(k + 1, mu),
    sf=lambda k, mu: sp.gammainc(k + 1, mu),
)
nbinom = Univariate(
    "nbinom",
    lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    **_of_powers("pmf", lambda k, n, p: (_ways(n + k - 1, k), p, n, k)),
    cdf=lambda k, n, p: sp.betainc(n, k + 1, p),
    sf=lambda k, n, p: sp.betaincc(n, k + 1, p),
)


def _multivariate_normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Value:
    x, cov = np.atleast_1d(doubles(x)), doubles(getattr(cov, "covariance", cov))
    mean = np.zeros(len(np.atleast_2d(cov))) if mean is None else np.atleast_1d(doubles(mean))
    n = len(mean)
    x = x[:, None] if n == x.ndim == 1 else x
    if cov.shape not in ((), (n,), (n, n)) or not x.shape[-1:] == mean.shape == (n,):
        raise ValueError(f"x of shape {x.shape} and cov of shape {cov.shape} do not fit a mean of shape {mean.shape}")
    offsets, cov = x - mean, cov if cov.ndim == 2 else cov * np.eye(n)
    is_usable = np.linalg.cond(cov) < 1e-6 / np.finfo(float).eps if allow_singular else np.isfinite(cov).all()
    if not holds(is_usable):  # SciPy would leave out the directions of the smallest eigenvalues
        raise np.linalg.LinAlgError("on Tensors, multivariate_normal needs a finite covariance, far from singular")
    factor = np.linalg.cholesky(cov)
    z = TRIANGULAR(factor, offsets.reshape(-1, n).T, lower=True)
    logpdf = -0.5 * (z * z).sum(0) - np.log(factor.diagonal()).sum() - n * LOG_ROOT_2PI
    return logpdf.reshape(offsets.shape[:-1]).squeeze()


def _dirichlet(x: Any, alpha: Any) -> Value:
    x, alpha = as_operand(x), as_operand(alpha)
    if len(x) == len(alpha) - 1:
        x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
    is_inside = alpha.shape == x.shape[:1] and (alpha > 0) & np.where(alpha < 1, x.T > 0, x.T >= 0)
    if x.ndim > 2 or not holds(np.all(is_inside) & (abs(x.sum(0) - 1) <= 1e-9).all()):
        raise ValueError("dirichlet needs a positive alpha, and as many x, which are positive and sum to 1 on axis 0")
    return (sp.xlogy(alpha - 1, x.T).T.sum(0) + sp.gammaln(alpha.sum()) - sp.gammaln(alpha).sum()).squeeze()


multivariate_normal = Distribution("multivariate_normal", logpdf=_multivariate_normal)
dirichlet = Distribution("dirichlet", logpdf=_dirichlet)
# HIPS autograd's clients import each family as a module.
sys.modules.update({f"{__name__}.{name}": x for name, x in globals().items() if issubclass(type(x), Distribution)})
