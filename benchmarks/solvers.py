"""What a gradient through a solver costs, against SciPy's own solve, and the memory that grad takes in long loops."""

import timeit
import tracemalloc
from functools import partial

import numpy as np
import scipy

import autograd.scipy
from autograd import checkpoint, grad, hessian

STEPS = 1000


def oscillator(sp, p):
    def slope(t, y, damping):
        return np.stack([y[1], -np.sin(y[0]) - damping.mean() * y[1]])

    return sp.integrate.solve_ivp(slope, (0, 10), [1.0, 0.0], args=(p,), rtol=1e-6, atol=1e-9).y[0, -1]


def crossing(sp, p):
    return sp.optimize.brentq(lambda x, rates: np.exp(-rates * x).mean() - x, 0, 1, args=(p,))


def membrane(sp, p, side=100):
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    stiffness = scipy.sparse.kronsum(line, line) + sp.sparse.diags(p[np.arange(side**2) % len(p)])
    return sp.sparse.linalg.spsolve(stiffness.tocsc(), np.ones(side**2)).sum()


SOLVERS = {"solve_ivp": oscillator, "brentq": crossing, "spsolve": membrane}


def process(logs, distances, y):
    """A Gaussian process's negative log likelihood, by its amplitude, three lengths and noise."""
    p = np.exp(logs)
    kernel = p[0] * np.exp(-sum(d / length for d, length in zip(distances, p[1:4], strict=True)))
    lower = np.linalg.cholesky(kernel + p[4] * np.eye(len(y)))
    whitened = autograd.scipy.linalg.solve_triangular(lower, y, lower=True)
    return whitened @ whitened / 2 + np.log(np.diag(lower)).sum()


def diffuse(u, steps):
    for _ in range(steps):
        u = u + 0.2 * (np.roll(u, 1) - 2 * u + np.roll(u, -1))
    return u


def heat(u):
    return (diffuse(u, STEPS) ** 2).sum()


def heat_in_blocks(u):
    for _ in range(STEPS // 25):
        u = checkpoint(diffuse)(u, 25)
    return (u**2).sum()


def transport(points, cloud, blur=0.05, rounds=300):
    """Sinkhorn's iteration, in logarithms."""
    scores = -((points[:, None] - cloud) ** 2).sum(-1) / blur
    right = np.zeros(len(cloud))
    for _ in range(rounds):
        left = -autograd.scipy.special.logsumexp(scores + right, 1) - np.log(len(points))
        right = -autograd.scipy.special.logsumexp(scores + left[:, None], 0) - np.log(len(cloud))
    return blur * (left.mean() + right.mean())


def seconds(f, *args):
    return np.median(timeit.repeat(partial(f, *args), number=1, repeat=7))


def peak_bytes(f, *args):
    tracemalloc.start()
    f(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    print("| Solver | Parameters | SciPy's solve, ms | Gradient, ms | Ratio |\n|---|---|---|---|---|")
    for name, f in SOLVERS.items():
        for count in (1, 100, 10_000):
            p = np.linspace(0.1, 0.3, count)
            assert np.isclose(f(scipy, p), f(autograd.scipy, p))
            solve, gradient = seconds(f, scipy, p), seconds(grad(f, 1), autograd.scipy, p)
            print(f"| `{name}` | {count:,} | {1e3 * solve:.3g} | {1e3 * gradient:.3g} | {gradient / solve:.1f} |")

    rng = np.random.default_rng(0)
    fit = np.zeros(5), [(x[:, None] - x) ** 2 for x in rng.uniform(0, 5, (3, 2000))], rng.normal(size=2000)
    solve, gradient = seconds(process, *fit), seconds(grad(process), *fit)
    print(f"| Gaussian process, 2,000 points | 5 | {1e3 * solve:.3g} | {1e3 * gradient:.3g} | {gradient / solve:.1f} |")

    u, points, cloud = rng.normal(size=10_000), rng.normal(size=(100, 2)), rng.normal(size=(300, 2))
    print("\n| Inside `grad` | Peak memory |\n|---|---|")
    for name, f in {"a heat stencil": heat, "the same with `checkpoint`": heat_in_blocks}.items():
        print(f"| {name}, {STEPS:,} steps | {peak_bytes(grad(f), u) / u.nbytes / STEPS:.2f} states a step |")
    print(f"| Sinkhorn, 100 by 300 points, 300 rounds | {peak_bytes(grad(transport), points, cloud) / 1e6:.0f} MB |")
    print(f"| the Gaussian process's Hessian | {peak_bytes(hessian(process), *fit) / 1e9:.1f} GB |")


if __name__ == "__main__":
    main()
