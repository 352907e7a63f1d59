"""How costs grow: eager time and memory with the graph, compile time with the trace, and memory over a long run."""

import gc
import time
import tracemalloc

import numpy as np
from contenders import CONTENDERS
from run import row
from workloads import MAIN

from autograd import Tensor, grad, jit


def chain(count):
    y = x = Tensor(1.0, requires_grad=True)
    for _ in range(count):
        y = y + x
    y.backward()


def rows(count):
    sum(row.sum() for row in Tensor(np.ones((count // 3, 8)), requires_grad=True)).backward()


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
    start = time.perf_counter()
    jit(grad(f), "native")(np.eye(8) * 0.5, count)
    return time.perf_counter() - start


def traced_bytes(run):
    """What is still allocated after `run`, and the peak."""
    tracemalloc.start()
    run()
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return sizes


if __name__ == "__main__":
    row("graph", "operations", "microseconds each", "bytes each")
    row(*["---"] * 4)
    for f in (chain, rows):
        for count in (100_000, 300_000, 1_000_000):
            start = time.perf_counter()
            f(count)
            seconds = time.perf_counter() - start
            peak = traced_bytes(lambda f=f, count=count: f(count))[1]
            row(f.__name__, f"{count:,}", f"{seconds / count * 1e6:.1f}", f"{peak / count:.0f}")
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
