"""Felsenstein's likelihood of three sequences on a star tree, under the HKY model with gamma-weighted rates."""

import numpy as np
from scipy import stats
from scipy.linalg import expm
from scipy.special import logsumexp, softmax

sites = np.random.default_rng(0).integers(0, 4, (3, 25))
rates = np.array([0.3, 1.0, 2.5])


def loss(params):
    kappa, alpha, lengths, freqs = np.exp(params[0]), np.exp(params[1]), np.exp(params[2:5]), softmax(params[5:])
    Q = np.tile(freqs, (4, 1))
    Q[[0, 2, 1, 3], [2, 0, 3, 1]] *= kappa
    np.fill_diagonal(Q, 0)
    Q -= np.diag(Q.sum(axis=1))
    per_rate = []
    for rate in rates:
        partial = np.ones((4, sites.shape[1]))
        for length, tip in zip(lengths, sites, strict=True):
            partial *= expm(Q * length * rate)[:, tip]
        per_rate.append(np.log(freqs @ partial))
    weights = stats.gamma.pdf(rates, alpha, scale=1 / alpha)
    log_likelihood = logsumexp(per_rate, axis=0, b=(weights / weights.sum())[:, None]).sum()
    return -log_likelihood - stats.dirichlet([2, 2, 2, 2]).logpdf(freqs) - stats.expon.logpdf(lengths).sum()


x0 = np.array([0.7, 0.2, -1.0, -0.5, 0.1, 0.1, -0.2, 0.3, 0.05])
