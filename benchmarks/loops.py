"""Time loops whose length depends on values, beside `jax.jit`. Prints a Markdown table.

Each library runs in its own process, in alternating rounds. JAX has no reverse mode through `while_loop`, so there it
takes the forward mode where that is practical.
"""

import argparse
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import numpy as np


def minimise(lib, f, slope, x, tolerance=1e-5):
    """Gradient descent. A step that goes uphill is taken back and halved, and ten good ones double it."""

    def goes_on(state):
        _, _, g, rate, _ = state
        return (g @ g > tolerance**2) & (rate * rate * (g @ g) > tolerance**4)

    def step(state):
        x, y, g, rate, streak = state
        trial = x - rate * g
        y_trial = f(trial)

        def accept():
            return trial, y_trial, slope(trial), lib.xp.where(streak == 9, 2 * rate, rate), (streak + 1) % 10

        return lib.cond(y_trial < y, accept, lambda: (x, y, g, rate / 2, 0 * streak))

    return lib.while_loop(goes_on, step, (x, f(x), slope(x), np.float64(1e-5), np.int64(0)))[0]


def particle(lib):
    """Place a charge so that a particle, which it repels, lands at the origin. The flight is a loop of Euler steps."""

    def miss(w, dt=0.1):
        charges = lib.xp.stack([np.array([10.0, 10.0]) - np.array([0.0, 1.0]) * w[0], np.array([10.0, 0.0])])
        force = lib.grad(lambda x: -lib.xp.sum(1 / lib.xp.sqrt(lib.xp.sum((x - charges) ** 2, 1))))

        def fly(state):
            x, v = state
            return x + dt * v, v + dt * force(x)

        start = np.array([0.0, 8.0]), np.array([0.75, 0.0])
        x, v = lib.while_loop(lambda state: state[0][1] + dt * state[1][1] > 0, fly, start)
        return (x[0] - x[1] / v[1] * v[0]) ** 2

    return lambda w: minimise(lib, miss, lib.loop_grad(miss), w), np.zeros(1)


def saddle(lib):
    """The minimum over x of a maximum over y. The outer descent differentiates through the inner one."""

    def payoff(x, y):
        return x @ x - y @ y + (x - 1) @ y

    def best(x):
        def loss(y):
            return -payoff(x, y)

        return payoff(x, minimise(lib, loss, lib.grad(loss), np.ones(2)))

    return lambda x: minimise(lib, best, lib.loop_grad(best), x), np.ones(2)


def newton(lib, count, by=None):
    """Kepler's equation for many orbits, or the gradient of the sum of its roots by their eccentricities."""
    anomalies = np.linspace(0.5, 3, count)

    def total(e):
        def error(x):
            return x - e * lib.xp.sin(x) - anomalies

        def step(x):
            return x - error(x) / (1 - e * lib.xp.cos(x))

        return lib.xp.sum(lib.while_loop(lambda x: lib.xp.max(abs(error(x))) > 1e-12, step, anomalies))

    return getattr(lib, by)(total) if by else total, np.linspace(0.6, 0.9, count)


WORKLOADS = {
    "particle": particle,
    "saddle": saddle,
    "Newton, 1 root": partial(newton, count=1),
    "Newton, 1,000 roots": partial(newton, count=1000),
    "Newton, gradient of 1 root": partial(newton, count=1, by="loop_grad"),
    "Newton, gradient of 1,000 roots": partial(newton, count=1000, by="loop_grad"),
}


def library(name):
    if name == "jit":
        import autograd as ag

        control = {"cond": ag.cond, "while_loop": ag.while_loop}
        return SimpleNamespace(xp=np, jit=ag.jit, grad=ag.grad, loop_grad=ag.grad, **control)
    import jax

    jax.config.update("jax_enable_x64", True)
    control = {"cond": jax.lax.cond, "while_loop": jax.lax.while_loop}
    return SimpleNamespace(xp=jax.numpy, jit=jax.jit, grad=jax.grad, loop_grad=jax.jacfwd, **control)


def serve(lib):
    """Each line of input names a workload and the seconds to spend on it."""
    prepared = {}
    for line in sys.stdin:
        name, seconds = json.loads(line)
        if name not in prepared:
            f, x = WORKLOADS[name](lib)
            prepared[name] = partial(lib.jit(f), lib.xp.asarray(x))
        calls, start = 0, time.perf_counter()
        while not calls or time.perf_counter() - start < seconds:
            result, calls = np.asarray(prepared[name]()), calls + 1
        print(json.dumps([(time.perf_counter() - start) / calls, result.tolist()]), flush=True)


def ask(worker, *request):
    print(json.dumps(request), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def compare(options):
    from run import ENVIRONMENT, row, show

    def start(python, name):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([python, __file__, "--serve", name], text=True, env=ENVIRONMENT, **pipes)

    row("workload", "jit, µs", "jax.jit, µs", "jit ×", "first call: jit, s", "jax.jit, s")
    row(*["---"] * 6)
    with start(sys.executable, "jit") as ours, start(options.peers, "jax.jit") as theirs:
        for name in WORKLOADS:
            firsts, results = zip(*(ask(worker, name, 0) for worker in (ours, theirs)), strict=True)
            if not np.allclose(*results, rtol=1e-4, atol=1e-5):
                sys.exit(f"on {name}, deltagrad gives {results[0]} and JAX gives {results[1]}")
            times = {ours: [], theirs: []}
            for worker in [ours, theirs] * options.rounds:
                time.sleep(0.12)  # for the last library's threads to stop spinning
                times[worker].append(ask(worker, name, options.seconds)[0] * 1e6)
            our_time, their_time = map(median, times.values())
            row(name, *map(show, (our_time, their_time, their_time / our_time, *firsts)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    peers = Path(__file__).parent.parent / ".venv-peers/bin/python"
    parser.add_argument("--peers", default=str(peers), help="the peers' interpreter")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each library in each round")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(library(options.serve))
    else:
        compare(options)
