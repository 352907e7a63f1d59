"""Conductivities along an aquifer, from the water levels in its wells."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

n = 12
drop = sparse.diags([-1.0, 1.0], [-1, 0], shape=(n + 1, n), format="csr")
wells, levels = [2, 5, 9], np.array([1.1, 1.9, 1.2])


def loss(logs):
    flow = drop.T @ sparse.diags(np.exp(logs[1:])) @ drop + logs[0] ** 2 * sparse.identity(n)
    head = spsolve(flow.tocsc(), np.full(n, 0.1))
    return np.sum((head[wells] - levels) ** 2) + np.sum((drop.T @ logs[1:]) ** 2)


x0 = np.linspace(0.1, -0.4, n + 2)
