"""Structural engineering: size the bars of a truss, by the stiffness method with a yielding penalty."""

import numpy as np

nodes = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1], [2, 0]])
bars = [(0, 2), (1, 3), (2, 3), (1, 2), (2, 4), (3, 4)]
fixed = [0, 1, 2, 3]
NOT_COMPILED = "a branch"


@np.vectorize
def penalty(stress):
    if stress > 0:
        return stress**2
    return 3 * stress**2  # bars in compression buckle


def loss(params):
    areas, xy = params[:-1], np.array(nodes)
    if not isinstance(areas, np.ndarray):
        raise TypeError("areas must be an array")
    xy[3, 1] += params[-1]
    K, strains = np.zeros((10, 10)), np.zeros((len(bars), 10))
    for e, (i, j) in enumerate(bars):
        d = xy[j] - xy[i]
        length = np.linalg.norm(d)
        k = areas[e] / length**3 * np.outer(d, d)
        dofs = np.r_[2 * i : 2 * i + 2, 2 * j : 2 * j + 2]
        K[np.ix_(dofs, dofs)] += np.block([[k, -k], [-k, k]])
        strains[e, dofs] = np.r_[-d, d] / length**2
    K.flat[:: len(K) + 1] += 1e-3
    load = np.zeros(10)
    load[-1] = -0.1
    free = np.linalg.solve(np.delete(np.delete(K, fixed, 0), fixed, 1), np.delete(load, fixed))
    u = np.insert(free, 0, np.zeros(len(fixed)))
    return load @ u + penalty(strains @ u).sum() + 0.1 * areas.sum()


x0 = np.array([1.0, 1.2, 0.8, 0.9, 1.1, 1.3, 0.2])
