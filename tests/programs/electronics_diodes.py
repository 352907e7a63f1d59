"""Resistors of a two-stage diode clipper, chosen to match a transfer curve. Each point starts from the one before."""

import numpy as np
from scipy.optimize import fsolve

NOT_COMPILED = "a solver needs"


def diode(v):
    return 1e-6 * np.expm1(v / 0.05)


def loss(kilohms):
    nodes, misfit = np.zeros(2), 0
    for supply in np.linspace(0.3, 1.5, 5):

        def currents(v, supply=supply):
            between = (v[0] - v[1]) / kilohms[1]
            return [(supply - v[0]) / kilohms[0] - between - diode(v[0]), between - v[1] / kilohms[2] - diode(v[1])]

        nodes = fsolve(currents, nodes, xtol=1e-11)
        misfit += (nodes[1] - 0.5 * np.tanh(supply)) ** 2
    return misfit


x0 = np.array([1.0, 2.2, 10])
