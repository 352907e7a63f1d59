"""Workloads for vmap, scan, Jacobians and array programs.

Each takes a library's namespace, with `xp`, `grad`, `hessian`, `jacobian`, `vmap` and `scan`, and gives a function and
its arguments. The function gives arrays, whose first elements are compared between libraries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np


@dataclass(frozen=True)
class Transformed:
    build: Callable
    eager: bool = True  # whether it is worth timing without a compiler


def _random(*shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [rng.uniform(-0.9, 0.9, shape).astype(dtype) for shape in shapes]


def lorenz(lib, steps, unrolled=False):
    """The gradient by three parameters, through Runge-Kutta steps of three variables."""

    def misfit(p, y):
        def slope(y):
            return lib.xp.stack([p[0] * (y[1] - y[0]), y[0] * (p[1] - y[2]) - y[1], y[0] * y[1] - p[2] * y[2]])

        def step(y, _, dt=2 / steps):
            k1 = slope(y)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt / 2 * k2)
            k4 = slope(y + dt * k3)
            return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

        for _ in range(steps if unrolled else 0):
            y = step(y, None)[0]
        return lib.xp.sum((y if unrolled else lib.scan(step, y, None, steps)[0]) ** 2)

    return lib.grad(misfit), [np.array([10, 28, 8 / 3]), np.ones(3)]


def recurrent(lib, steps, width):
    def loss(w, xs):
        return lib.xp.sum(lib.scan(lambda h, x: (lib.xp.tanh(0.2 * w @ h + x), h), xs[0], xs)[1] ** 2)

    return lib.grad(loss), _random((width, width), (steps, width))


def curvature(lib, inputs, hidden):
    """The Hessian of a small network's loss by all of its weights."""

    def loss(p, x, y):
        w, v = p[hidden:].reshape(inputs, hidden), p[:hidden]
        return lib.xp.mean((lib.xp.tanh(x @ w) @ v - y) ** 2)

    return lib.hessian(loss), _random((inputs + 1) * hidden, (50, inputs), 50)


def per_sample(lib, count, sizes):
    def loss(weights, x, t):
        y = weights[1] @ lib.xp.tanh(weights[0] @ x)
        return lib.xp.log(lib.xp.sum(lib.xp.exp(y))) - y @ t

    gradients = lib.vmap(lib.grad(loss), (None, 0, 0))
    shapes = sizes[1::-1], sizes[:0:-1], (count, sizes[0]), (count, sizes[2])
    return lambda w, v, x, t: gradients([w, v], x, t), _random(*shapes, dtype="float32")


def residuals(lib, count):
    def peak(p, x):
        return p[0] * lib.xp.exp(-((x - p[1]) ** 2) * p[2] ** 2) + p[3] * x + p[4]

    return lib.jacobian(peak), _random(5, count)


def stencil(lib, side):
    def energy(u):
        return lib.xp.sum((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]) ** 2)

    return lib.grad(energy), _random((side, side))


def elementwise(lib, count):
    return lib.grad(lambda x: lib.xp.sum(lib.xp.tanh(x) * lib.xp.exp(-x * x) + x / (2 + x))), _random(count)


def pair_potential(lib, count):
    def energy(positions, eye):
        inverse = (1 - eye) / (lib.xp.sum((positions[:, None] - positions[None]) ** 2, -1) + 0.5)
        return lib.xp.sum(inverse**6 - inverse**3)

    return lib.grad(energy), [*_random((count, 3)), np.eye(count)]


TRANSFORMS = {
    "scan, 2,000 RK4 steps": Transformed(partial(lorenz, steps=2000), eager=False),
    "scan, 23,000 RK4 steps": Transformed(partial(lorenz, steps=23_000), eager=False),
    "scan, 700 steps of 24 units": Transformed(partial(recurrent, steps=700, width=24), eager=False),
    "Hessian, 100 weights": Transformed(partial(curvature, inputs=9, hidden=10)),
    "Hessian, 270 weights": Transformed(partial(curvature, inputs=17, hidden=15)),
    "200 per-sample gradients, 64-32-10": Transformed(partial(per_sample, count=200, sizes=(64, 32, 10))),
    "77 per-sample gradients, 13-21-4": Transformed(partial(per_sample, count=77, sizes=(13, 21, 4))),
    "Jacobian, 5,000 × 5": Transformed(partial(residuals, count=5000)),
    "stencil, 1000 × 1000": Transformed(partial(stencil, side=1000)),
    "stencil, 317 × 317": Transformed(partial(stencil, side=317)),
    "elementwise, 1,000,000": Transformed(partial(elementwise, count=10**6)),
    "pair potential, 500 particles": Transformed(partial(pair_potential, count=500)),
    "pair potential, 93 particles": Transformed(partial(pair_potential, count=93)),
}
