"""A Leslie matrix fitted to a census, a growth rate and the ages in a catch."""

import numpy as np
from scipy import special, stats

census = np.array([52, 61, 66, 80, 91])
catch = np.array([48, 27, 16, 9])


def loss(params):
    fertility, survival = np.exp(params[:3]), special.expit(params[3:])
    L = np.zeros((4, 4))
    L[0, 1:] = fertility
    L[np.arange(1, 4), np.arange(3)] = survival
    values, vectors = np.linalg.eig(L)
    top = np.argmax(values.real)
    growth, ages = values[top].real, np.abs(vectors[:, top])
    ages /= ages.sum()
    expected = [(np.linalg.matrix_power(L, year) @ np.array([30, 10, 5, 5])).sum() for year in range(5)]
    total = stats.poisson.logpmf(census, expected).sum() + stats.binom.logpmf(catch, 100, ages).sum()
    return -total - stats.lognorm(0.1, scale=1.15).logpdf(growth) - stats.beta.logpdf(survival, 3, 2).sum()


x0 = np.array([-0.2, 0.3, 0.1, 0.5, 0.8, 0.2])
