"""A drug taken twice by mouth, with saturable clearance, fitted to blood levels."""

import numpy as np
from scipy.integrate import odeint

NOT_COMPILED = "a solver needs"
hours = np.array([0, 0.5, 1])
levels = np.array([[0, 1.4, 2.1], [2.1, 4.2, 5.5]])


def body(amounts, t, uptake, top_rate):
    gut, blood = amounts
    return [-uptake * gut, uptake * gut - top_rate * blood / (2 + blood)]


def loss(params):
    amounts, misfit = np.zeros(2), 0
    for seen in levels:
        amounts[0] += 4
        course = odeint(body, amounts, hours, args=tuple(np.exp(params)), rtol=1e-10, atol=1e-10)
        misfit += np.sum((course[:, 1] - seen) ** 2)
        amounts = course[-1].copy()
    return misfit


x0 = np.array([0.1, -0.3])
