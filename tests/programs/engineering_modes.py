"""The stiffness of a shear building, from its measured modes and a Kalman filter over its sway."""

import numpy as np
from scipy import linalg
from scipy.stats import multivariate_normal

masses = np.diag([2.0, 1.5, 1.0])
frequencies, first_shape = np.array([0.9, 2.1, 3.0]), np.array([0.4, 0.8, 1.0])
sway = np.random.default_rng(0).normal(scale=0.3, size=(6, 2))
H = np.eye(6)[[0, 2]]


def loss(k):
    K = np.diag(k + np.append(k[1:], 0)) - np.diag(k[1:], 1) - np.diag(k[1:], -1)
    squares, shapes = linalg.eigh(K, masses)
    mac = (shapes[:, 0] @ first_shape) ** 2 / (linalg.norm(shapes[:, 0]) * linalg.norm(first_shape)) ** 2
    total = np.sum((np.sqrt(squares) - frequencies) ** 2) + 1 - mac
    A = np.block([[np.zeros((3, 3)), np.eye(3)], [-linalg.solve(masses, K), -0.05 * linalg.sqrtm(K)]])
    F, x, P = linalg.expm(0.2 * A), np.zeros(6), np.eye(6)
    for y in sway:
        x, P = F @ x, np.linalg.multi_dot([F, P, F.T]) + 0.01 * np.eye(6)
        S = H @ P @ H.T + 0.1 * np.eye(2)
        total -= multivariate_normal(mean=H @ x, cov=S).logpdf(y)
        gain = linalg.cho_solve(linalg.cho_factor(S), H @ P).T
        x, P = x + gain @ (y - H @ x), P - gain @ S @ gain.T
    return total


x0 = np.array([6.0, 5.0, 3.0])
