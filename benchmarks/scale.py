"""How costs grow: eager time and memory with the graph, compile time with the trace, and memory over a long run."""

import gc
import resource
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
from contenders import CONTENDERS
from run import row
from transforms import lorenz
from workloads import MAIN

from autograd import Tensor, grad, jit, value_and_grad


def chain(count):
    y = x = Tensor(1.0, requires_grad=True)
    for _ in range(count):
        y = y + x
    y.backward()


def rows(count):
    sum(row.sum() for row in Tensor(np.ones((count // 3, 8)), requires_grad=True)).backward()


def fill(u, count):
    for i in range(1, count):
        u[i] = np.sin(u[i - 1]) + 0.5
    return u.sum()


def filled(count):
    def f(first):
        u = np.zeros((count, 3), like=first)
        u[0] = first
        return fill(u, count)

    value_and_grad(f)(np.ones(3))


def seconds(run, *args):
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def recurrence(w, count):
    h = w[0]
    for _ in range(count // 2):
        h = np.tanh(h @ w)
    return h.sum()


CHOICES = tuple(np.random.default_rng(0).integers(4, size=10_000).tolist())


def random_chain(w, count):
    """No two stretches of it are alike, so few kernels can be shared."""
    h = w
    for k in CHOICES[:count]:
        h = (np.tanh, np.sin, lambda h: h * w, lambda h: h + w)[k](h)
    return h.sum()


def seconds_to_compile(f, count):
    return seconds(jit(grad(f), "native"), np.eye(8) * 0.5, count)


def traced_bytes(run):
    """What is still allocated after `run`, and the peak."""
    tracemalloc.start()
    run()
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return sizes


if __name__ == "__main__":
    f, args = lorenz(SimpleNamespace(xp=np, grad=grad), 2000, unrolled=True)  # first, for the sake of the peak
    took, peak = seconds(jit(f, "native"), *args), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"the first call of 2,000 RK4 steps in a Python loop, with their gradient: {took:.1f} s, {peak:.0f} MiB\n")
    for count in (2000, 20_000, 200_000):
        ours, plain = seconds(filled, count), seconds(fill, np.ones((count, 3)), count)
        peak = traced_bytes(lambda count=count: filled(count))[1]
        each = f"{ours / count * 1e6:.0f} µs and {peak / count:.0f} bytes each"
        print(f"filling {count:,} rows: {each}, which is {ours / plain:.0f} times NumPy's time for the values alone")
    print()
    row("graph", "operations", "microseconds each", "bytes each")
    row(*["---"] * 4)
    for f in (chain, rows):
        for count in (100_000, 300_000, 1_000_000):
            each = seconds(f, count) / count
            peak = traced_bytes(lambda f=f, count=count: f(count))[1]
            row(f.__name__, f"{count:,}", f"{each * 1e6:.1f}", f"{peak / count:.0f}")
    print()
    seconds_to_compile(recurrence, 2)  # loads LLVM
    for f in (recurrence, random_chain):
        for count in (1000, 10_000):
            print(f"compiling the gradient of {f.__name__}, {count:,} operations: {seconds_to_compile(f, count):.1f} s")
    print()
    for contender in ("eager", "jit"):
        step = CONTENDERS[contender](MAIN["digits"])
        step()
        gc.disable()
        left = [traced_bytes(lambda step=step, n=n: all(step() for _ in range(n)))[0] for n in (1000, 10_000)]
        gc.enable()
        print(f"{contender}: {left[0]:,} bytes held after 1,000 digits steps, {left[1]:,} after 10,000")
