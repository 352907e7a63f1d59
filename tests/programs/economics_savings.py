"""Economics: calibrate a household's patience and risk aversion, by the endogenous grid method."""

import numpy as np

R = 1.03
income = np.array([0.7, 1.3])
P = np.array([[0.9, 0.1], [0.2, 0.8]])


def solve(beta, gamma):
    assets = np.r_[0.0, np.geomspace(0.1, 8, 11)]
    c = np.add.outer(income, 0.2 * assets)
    for _ in range(6):
        today = (beta * R * P @ c**-gamma) ** (-1 / gamma)
        before = (today + assets - income[:, None]) / R
        new = np.empty_like(c)
        for s in range(len(income)):
            new[s] = np.interp(assets, before[s], today[s])
        c = np.minimum(new, R * assets + income[:, None])
    return assets, c


def loss(params):
    assets, c = solve(*params)
    propensity = np.gradient(c, assets, axis=1)
    moments = np.array([np.median(c), np.percentile(propensity, 80), np.corrcoef(c[0], assets)[0, 1]])
    return np.sum((moments / [1.2, 0.3, 0.95] - 1) ** 2)


x0 = np.array([0.94, 2.1])
