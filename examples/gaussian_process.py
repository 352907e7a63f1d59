"""Fit a Gaussian process with SciPy. The likelihood is plain NumPy; `value_and_grad` supplies its gradient."""

import numpy as np
from scipy.optimize import minimize

from autograd import value_and_grad


def covariance(log_parameters, x):
    amplitude, length, noise = np.exp(log_parameters)
    return amplitude**2 * np.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise**2 * np.eye(len(x))


def negative_log_likelihood(log_parameters, x, y):
    lower = np.linalg.cholesky(covariance(log_parameters, x))
    whitened = np.linalg.solve(lower, y)
    return 0.5 * whitened @ whitened + np.sum(np.log(np.diag(lower)))


def main():
    rng, truth = np.random.default_rng(0), np.array([1.5, 0.7, 0.1])
    x = rng.uniform(0, 20, 150)
    y = np.linalg.cholesky(covariance(np.log(truth), x)) @ rng.normal(size=len(x))
    result = minimize(value_and_grad(negative_log_likelihood), np.zeros(3), args=(x, y), jac=True, method="L-BFGS-B")
    print(f"amplitude, length, noise: {np.exp(result.x).round(3)} in {result.nfev} evaluations; the truth is {truth}")
    return np.exp(result.x) / truth


if __name__ == "__main__":
    main()
