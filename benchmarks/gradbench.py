"""The objectives of GradBench (github.com/gradbench/gradbench), on random float64 data.

Each takes a library's namespace and gives a function and its arguments, as in transforms.py. The namespace also has
`logsumexp`, `sigmoid`, and two derivatives for which the libraries' best modes differ: `grad_and_hvp(f, x, v)`, and
`through_loops`, a `value_and_grad` for functions that hold a `while_loop`.
"""

from functools import partial

import numpy as np
from transforms import Transformed, _random


class Objective(Transformed):
    """Told apart so that PyTorch can use `torch.autograd.grad`, which costs less than `torch.func.grad`."""


def lse(lib, count):
    return lib.grad(lambda x: lib.logsumexp(x, 0)), _random(count)


def llsq(lib, count, terms=128):
    """A polynomial's squared distance from the sign function."""

    def misfit(x, t, powers):
        return lib.xp.sum((lib.xp.sign(t) - t[:, None] ** powers @ x) ** 2) / 2

    return lib.grad(misfit), [*_random(terms), np.linspace(-1, 1, count), np.arange(float(terms))]


def gmm(lib, d, k, count):
    """A Gaussian mixture's log posterior with a Wishart prior, less its constant terms."""
    xp, below = lib.xp, np.tri(d, k=-1)
    places = np.zeros((d, d), int)
    places[below > 0] = np.arange(d * (d - 1) // 2)

    def log_posterior(parameters, x, places, below, eye):
        alpha, means, log_diagonals, triangles = parameters
        factors = xp.exp(log_diagonals)[:, None] * eye + triangles[:, places] * below
        whitened = (x - means[:, None]) @ xp.swapaxes(factors, 1, 2)
        scores = (alpha + xp.sum(log_diagonals, 1))[:, None] - xp.sum(whitened**2, 2) / 2
        return xp.sum(lib.logsumexp(scores, 0)) - count * lib.logsumexp(alpha, 0) - xp.sum(factors**2) / 2

    args = [*_random(k, (k, d), (k, d), (k, d * (d - 1) // 2), (count, d)), places, below, np.eye(d)]
    return lambda *args: lib.grad(log_posterior)(list(args[:4]), *args[4:]), args


def kmeans(lib, d, k, count):
    """A Newton step. The Hessian is diagonal, so its product with ones is that diagonal."""
    xp = lib.xp

    def newton(centres, x):
        def cost(c):
            return xp.sum(xp.amin(xp.sum(x**2, 1)[:, None] - 2 * (x @ c.T) + xp.sum(c**2, 1), 1))

        slope, curvature = lib.grad_and_hvp(cost, centres, xp.ones_like(centres))
        return slope / curvature

    x, shifts = _random((count, d), (k, d))
    return newton, [x[:k] + 0.01 * shifts, x]  # so that no cluster is empty


def _rotated(xp, turn, x):
    """Rodrigues' formula. The angle is the length of `turn`, and is never 0 in this data."""
    angle = xp.sqrt(xp.sum(turn**2, -1))[:, None]
    axis, cos = turn / angle, xp.cos(angle)
    return x * cos + xp.linalg.cross(axis, x) * xp.sin(angle) + axis * (xp.sum(axis * x, -1)[:, None] * (1 - cos))


def ba(lib, cameras, points, count):
    """Bundle adjustment: the blocks of the sparse Jacobian. Observations are independent, so two pullbacks give all."""
    xp = lib.xp

    def blocks(all_cameras, all_points, weights, features, which_camera, which_point, units):
        def errors(camera, point, weight):
            seen = _rotated(xp, camera[:, :3], point - camera[:, 3:6])
            flat = seen[:, :2] / seen[:, 2:]
            r2 = xp.sum(flat**2, 1)
            scale = camera[:, 6] * (1 + camera[:, 9] * r2 + camera[:, 10] * r2**2)
            return weight[:, None] * (flat * scale[:, None] + camera[:, 7:9] - features)

        pullback = lib.vjp(errors, all_cameras[which_camera], all_points[which_point], weights)[1]
        return [*pullback(units[0]), *pullback(units[1]), lib.grad(lambda w: xp.sum(1 - w**2))(weights)]

    all_cameras, all_points, *rest = _random((cameras, 11), (points, 3), count, (count, 2))
    all_cameras[:, :3] *= 0.3
    all_points[:, 2] += 10  # in front of every camera
    units = np.eye(2)[:, None].repeat(count, 1)
    return blocks, [all_cameras, all_points, *rest, np.arange(count) % cameras, np.arange(count) % points, units]


def ht(lib, vertices, count):
    """Hand tracking, in its simple form: the Jacobian of a skinned mesh's distances from points, by 26 parameters."""
    xp = lib.xp
    # A wrist, five fingers of four bones, and a forearm. A finger's last three bend, and the first of those spreads.
    parents = [None, *(4 * finger + bone if bone else 0 for finger in range(5) for bone in range(4)), 0]
    joints = np.zeros((2, 22, 20))
    for finger in range(5):
        joints[[0, 1, 0, 0], 4 * finger + np.array([2, 2, 3, 4]), 4 * finger + np.arange(4)] = 1

    def errors(theta, joints, rest, inverse_rest, mesh, weights, matches, points):
        (cx, cz), (sx, sz) = xp.cos(angles := joints @ theta[6:]), xp.sin(angles)
        zero, one = xp.zeros_like(cx), xp.ones_like(cx)
        rows = [cz, -sz * cx, sz * sx, zero], [sz, cz * cx, -cz * sx, zero], [zero, sx, cx, zero], [*[zero] * 3, one]
        bones = []
        for parent, relative in zip(parents, rest @ xp.stack([xp.stack(row, 1) for row in rows], 1), strict=True):
            bones.append(relative if parent is None else bones[parent] @ relative)
        blended = weights @ (xp.stack(bones) @ inverse_rest)[:, :3].reshape(22, 12)
        skin = xp.sum(blended.reshape(vertices, 3, 4) * mesh[:, None], 2)
        return points - (_rotated(xp, theta[None, :3], skin) + theta[3:6])[matches]

    theta, rest, mesh, weights, points = _random(26, (2, 22, 4, 4), (vertices, 4), (vertices, 22), (count, 3))
    rest[:, :, 3], mesh[:, 3] = [0, 0, 0, 1], 1  # homogeneous coordinates
    weights = abs(weights) / abs(weights).sum(1, keepdims=True)
    return lib.jacobian(errors), [theta, joints, *rest, mesh, weights, np.arange(count) * 7 % vertices, points]


def lstm(lib, layers, length, bits=14):
    """Layers with diagonal weights predict each character's bits from those before."""
    xp = lib.xp

    def loss(parameters, first, text):
        main, (scale_in, scale_out, shift) = [list(layer) for layer in parameters[0]], parameters[1]

        def step(states, x):
            new = []
            for (h, cell), w in zip(states, main, strict=True):
                cell = cell * lib.sigmoid(x * w[0] + w[4]) + lib.sigmoid(h * w[1] + w[5]) * xp.tanh(h * w[3] + w[7])
                x = lib.sigmoid(x * w[2] + w[6]) * xp.tanh(cell)
                new.append((x, cell))
            return new, x

        y = lib.scan(step, [tuple(state) for state in first], text[:-1] * scale_in)[1] * scale_out + shift
        return -xp.mean(text[1:] * (y - xp.log(xp.sum(xp.exp(y), 1) + 2)[:, None]))

    *args, text = _random((layers, 8, bits), (3, bits), (layers, 2, bits), (length, bits))
    return lambda main, extra, *rest: lib.grad(loss)([main, extra], *rest), [*args, 1.0 * (text > 0)]


def ode(lib, count, steps):
    """Runge-Kutta steps of a chain in which each variable drives the next."""
    xp, dt = lib.xp, 2 / steps

    def end(x):
        one = xp.ones_like(x[:1])

        def slope(y):
            return x * xp.concatenate([one, y[:-1]])

        def step(y, _):
            k1 = slope(y)
            k2 = slope(y + dt / 2 * k1)
            k3 = slope(y + dt / 2 * k2)
            k4 = slope(y + dt * k3)
            return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

        # GradBench takes the last variable, but in a long chain its gradient is 0, which would check nothing.
        return xp.sum(lib.scan(step, xp.zeros_like(x), None, steps)[0])

    return lib.grad(end), [1 + _random(count)[0]]


def det(lib, side):
    """A determinant by minors, in arithmetic on single numbers."""

    def expand(rows, columns):
        if len(columns) == 1:
            return rows[0][columns[0]]
        total, *terms = (rows[0][j] * expand(rows[1:], [c for c in columns if c != j]) for j in columns)
        for k, term in enumerate(terms):
            total = total + term if k % 2 else total - term
        return total

    return lib.grad(lambda a: expand([list(row) for row in a], range(side))), _random((side, side))


def _argmin(lib, f, value_and_grad, x, rate, tolerance=1e-5):
    """Gradient descent. The rate doubles after ten good steps in a row, and halves after a bad one."""
    xp, both = lib.xp, value_and_grad(f)

    def goes_on(state):
        _, _, slope, rate, _ = state
        size = xp.sqrt(xp.sum(slope**2))
        return (size > tolerance) & (rate * size > tolerance)

    def step(state):
        x, value, slope, rate, streak = state
        trial = x - rate * slope

        def accept():
            return trial, *both(trial), xp.where(streak == 9, 2 * rate, rate), (streak + 1) % 10

        return lib.cond(f(trial) < value, accept, lambda: (x, value, slope, rate / 2, 0 * streak))

    return lib.while_loop(goes_on, step, (x, *both(x), rate, xp.zeros_like(rate)))[0]


def particle(lib, dt, rate):
    """Place one of two charges so that a particle that they repel crosses the axis at the origin."""
    xp = lib.xp

    def aim(w, rate, start, velocity, charges, shift):
        def miss(w):
            placed = charges + w * shift
            pull = lib.grad(lambda x: xp.sum(1 / xp.sqrt(xp.sum((x - placed) ** 2, 1))))

            def step(state):
                x, v = state
                return x + dt * v, v - dt * pull(x)

            x, v = lib.while_loop(lambda state: state[0][1] + dt * state[1][1] > 0, step, (start, velocity))
            return (x[0] - v[0] * x[1] / v[1]) ** 2

        return _argmin(lib, miss, lib.through_loops, w, rate)

    args = [0], rate, [0, 8], [0.75, 0], [[10, 10], [10, 0]], [[0, -1], [0, 0]]
    return aim, [np.array(x, float) for x in args]


def saddle(lib, rate):
    """The minimum over x of a maximum over y. The outer derivative goes through the inner descent."""
    xp = lib.xp

    def payoff(x, y):
        return xp.sum(x**2) - xp.sum(y**2)

    def solve(start, rate):
        def reply(x):
            return _argmin(lib, lambda y: -payoff(x, y), lib.value_and_grad, start, rate)

        x = _argmin(lib, lambda x: payoff(x, reply(x)), lib.through_loops, start, rate)
        return [x, reply(x)]

    return solve, [np.ones(2), np.array(rate)]


def _objective(build, eager=True, **sizes):
    return Objective(partial(build, **sizes), eager)


GRADBENCH = {
    "lse, 2,500": _objective(lse, count=2500),
    "lse, 1,280,000": _objective(lse, count=1_280_000),
    "llsq, 256 points": _objective(llsq, count=256),
    "llsq, 16,384 points": _objective(llsq, count=16_384),
    "gmm, 2 dimensions": _objective(gmm, d=2, k=5, count=1000),
    "gmm, 20 dimensions": _objective(gmm, d=20, k=25, count=1000),
    "kmeans, 1,000 points": _objective(kmeans, d=8, k=10, count=1000),
    "kmeans, 10,000 points": _objective(kmeans, d=32, k=100, count=10_000),
    "ba, 1,000 observations": _objective(ba, cameras=10, points=300, count=1000),
    "ba, 31,843 observations": _objective(ba, cameras=49, points=7776, count=31_843),
    "ht, 544 vertices": _objective(ht, vertices=544, count=100),
    "ht, 10,000 vertices": _objective(ht, vertices=10_000, count=1000),
    "lstm, 2 layers, 64 steps": _objective(lstm, layers=2, length=65),
    "lstm, 4 layers, 256 steps": _objective(lstm, layers=4, length=257),
    "ode, 10 variables": _objective(ode, count=10, steps=100),
    "ode, 1,000 variables": _objective(ode, count=1000, steps=100),
    "det, 5×5": _objective(det, side=5),
    "det, 6×6": _objective(det, side=6),
    # GradBench's own first rate, 1e-5, makes for too many steps to time eagerly.
    "particle, short": _objective(particle, dt=1.0, rate=0.002),
    "particle, full": _objective(particle, eager=False, dt=0.1, rate=1e-5),
    "saddle, short": _objective(saddle, rate=0.2),
    "saddle, full": _objective(saddle, eager=False, rate=1e-5),
}
