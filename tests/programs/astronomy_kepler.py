"""A planet's orbit from its star's radial velocities. Kepler's equation is solved for all nights at once."""

import numpy as np
from scipy import optimize

NOT_COMPILED = "a solver needs"
nights = np.array([0.0, 1.3, 2.9, 4.1, 6.6, 8.2, 9.9])
velocities = np.array([41.0, -3, -24, -27, -11, 18, 52])


def loss(params):
    period, e, amplitude, omega = params
    mean = 2 * np.pi * nights / period + 0.2
    E = optimize.newton(lambda E: E - e * np.sin(E) - mean, mean, fprime=lambda E: 1 - e * np.cos(E), tol=1e-12)
    true = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return np.mean((amplitude * (np.cos(true + omega) + e * np.cos(omega)) - velocities) ** 2)


x0 = np.array([10.4, 0.3, 38, 0.4])
