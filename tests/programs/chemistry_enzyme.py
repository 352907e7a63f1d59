"""Rate constants of an enzyme that binds far faster than it turns over, which makes the equations stiff."""

import numpy as np
from scipy.integrate import solve_ivp

NOT_COMPILED = "a solver needs"
minutes, product = np.array([0.5, 1]), np.array([0.08, 0.15])


def loss(params):
    binding, turnover = np.exp(params)

    def rates(t, c):
        substrate, bound = c
        net = binding * substrate * (0.1 - bound) - 100 * bound
        return np.array([-net, net - turnover * bound])

    solution = solve_ivp(rates, (0, 1), [1, 0], method="LSODA", t_eval=minutes, rtol=1e-10, atol=1e-11)
    assert solution.success
    return np.sum((1 - solution.y.sum(axis=0) - product) ** 2)


x0 = np.array([5.5, 1.2])
