"""Fit the four rates of a predator-prey model to noisy counts, through 2,000 Runge-Kutta steps in a compiled `scan`."""

import numpy as np
from scipy.optimize import minimize

from autograd import jit, scan, value_and_grad

STEPS, DT = 2000, 0.005


def simulate(rates):
    def slope(y):
        prey, predators = y
        return np.stack([prey * (rates[0] - rates[1] * predators), predators * (rates[2] * prey - rates[3])])

    def step(y, _):
        k1 = slope(y)
        k2 = slope(y + DT / 2 * k1)
        k3 = slope(y + DT / 2 * k2)
        k4 = slope(y + DT * k3)
        return y + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4), y

    return scan(step, np.array([2.0, 1.0]), length=STEPS)[1][::50]


def misfit(log_rates, counts):
    return np.mean((np.log(simulate(np.exp(log_rates))) - np.log(counts)) ** 2)


def main():
    truth = np.array([1.1, 0.6, 0.4, 0.9])
    counts = simulate(truth) * np.random.default_rng(0).lognormal(0, 0.01, (40, 2))
    result = minimize(jit(value_and_grad(misfit)), np.log([1.0, 0.5, 0.5, 1.0]), args=(counts,), jac=True)
    print(f"rates {np.exp(result.x).round(3)} after {result.nfev} simulations; the truth is {truth}")
    return np.exp(result.x) / truth


if __name__ == "__main__":
    main()
