"""Time deltagrad beside its peers: each in its own process, in alternating rounds. Prints Markdown tables."""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from statistics import geometric_mean, mean, median

from workloads import ALL, SUITES

HERE = Path(__file__).parent
OURS = ["eager", "jit", "jit, numpy", "bare products"]
EAGER_PEERS = ["PyTorch", "PyTorch, 1 thread", "HIPS autograd", "MyGrad", "micrograd"]
COMPILED_PEERS = ["jax.jit", "torch.compile"]
LINEUPS = {
    "main": [*OURS, *EAGER_PEERS, *COMPILED_PEERS],
    "width": ["eager", "jit", "jit, numpy", "PyTorch", "PyTorch, 1 thread", "micrograd", "jax.jit"],
    "families": ["eager", "PyTorch", "PyTorch, 1 thread", "HIPS autograd"],
    "transforms": ["eager", "jit", "PyTorch", "PyTorch, 1 thread", "jax.jit"],
    "gradbench": ["eager", "jit", "PyTorch, 1 thread", "jax.jit"],
    "networks": ["eager", "jit", "PyTorch", "PyTorch, 1 thread", "jax.jit"],
}
FIRST_CALLS = ["tiny", "digits", "mnist", "scalar", "rosenbrock", "attention", "digits, Adam", "LeNet, batch 32"]
FIRST_CALLS += ["scan, 2,000 RK4 steps", "scan, 23,000 RK4 steps", "Hessian, 100 weights"]
# Where these are set they hold OpenBLAS to kernels for an older CPU.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


class Worker(subprocess.Popen):
    def __init__(self, contender, peers, **variables):
        command = [sys.executable if contender in OURS else peers, HERE / "worker.py", contender]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT | variables)

    def ask(self, request, argument=None):
        print(json.dumps([request, argument]), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())


def measure(workers, name, rounds, seconds):
    """Each contender's median microseconds, once all have been seen to give the same result."""
    answers = {contender: answer for contender, worker in workers.items() if (answer := worker.ask("prepare", name))}
    expected = next(iter(answers.values()))["result"]
    tolerance = 0.2 if getattr(ALL[name], "dropout", 0) else 1e-4  # each library draws its own masks
    for contender, answer in answers.items():
        if contender != "bare products" and not math.isclose(answer["result"], expected, rel_tol=tolerance):
            sys.exit(f"{contender} gives {answer['result']} on {name}, and deltagrad gives {expected}")
    times = {contender: [] for contender in answers}
    for _ in range(rounds):
        for contender in answers:
            time.sleep(0.12)  # for the last library's threads to stop spinning
            times[contender].append(workers[contender].ask("time", seconds) * 1e6)
    return {contender: median(samples) for contender, samples in times.items()}


def speedup(times, ours, peers):
    fastest = min((times[peer] for peer in peers if peer in times), default=None)
    return fastest / times[ours] if fastest and ours in times else None


def show(number):
    return "" if number is None else f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


@contextmanager
def one_core():
    """Workers that start inside inherit one core, and size their pools of threads by it. It needs Linux."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def run_suite(suite, options):
    lineup = [contender for contender in LINEUPS[suite] if contender not in options.skip]
    results = {}
    print(f"\n## {suite}: microseconds, and times faster than the fastest peer of the class\n")
    row("workload", *lineup, "eager ×", "jit ×")
    row(*["---"] * (len(lineup) + 3))
    with ExitStack() as stack:
        if suite == "gradbench":
            stack.enter_context(one_core())
        workers = {contender: stack.enter_context(Worker(contender, options.peers)) for contender in lineup}
        for name in SUITES[suite]:
            if not options.only or any(part in name for part in options.only):
                times = results[name] = measure(workers, name, options.rounds, options.seconds)
                ratios = speedup(times, "eager", EAGER_PEERS), speedup(times, "jit", COMPILED_PEERS)
                row(name, *(show(times.get(contender)) for contender in lineup), *map(show, ratios))
    print()
    for ours, peers in (("eager", EAGER_PEERS), ("jit", COMPILED_PEERS)):
        if ratios := [ratio for times in results.values() if (ratio := speedup(times, ours, peers))]:
            print(f"- {ours} ×, the geometric mean of {len(ratios)} rows: {show(geometric_mean(ratios))}")
    return results


def startup(options):
    def seconds_to_run(python, code):
        timed = f"import time; start = time.perf_counter(); {code}; print(time.perf_counter() - start)"
        return float(subprocess.check_output([python, "-c", timed], cwd=HERE, env=ENVIRONMENT))

    print("\n## startup\n")
    imports = {"import numpy": sys.executable, "import autograd, nn": sys.executable, "import torch": options.peers}
    samples = [[seconds_to_run(python, code) for code, python in imports.items()] for _ in range(9)]
    for code, column in zip(imports, zip(*samples, strict=True), strict=True):
        print(f"- `{code}`: {median(column) * 1e3:.0f} ms")

    def first_call(contender, name):
        with Worker(contender, options.peers) as worker:
            return worker.ask("prepare", name)["first"]

    for name in FIRST_CALLS:
        samples = [[first_call(contender, name) for contender in ("jit", "jax.jit")] for _ in range(3)]
        ours, theirs = map(median, zip(*samples, strict=True))
        print(f"- the first call of {name}, in a new process: {ours:.2f} s, and with jax.jit {theirs:.2f} s")
    for name in ("digits", "wide"):
        peaks = {}
        for contender in ("eager", "jit", "PyTorch", "jax.jit"):
            with Worker(contender, options.peers) as worker:
                worker.ask("prepare", name), worker.ask("time", 0.5)
                peaks[contender] = worker.ask("memory")
        print(f"- peak memory on {name}, MiB: " + ", ".join(f"{title} {peak:.0f}" for title, peak in peaks.items()))


def neighbours(options):
    """As many training processes as there are cores, all at once."""
    print("\n## neighbours: microseconds for a compiled step, in each of the processes\n")
    row("workload", "threads on", "threads off", "on / off, median of the rounds")
    row(*["---"] * 4)
    with ExitStack() as stack, ThreadPoolExecutor(cores := os.cpu_count()) as pool:
        teams = [
            [stack.enter_context(Worker("jit", options.peers, **variables)) for _ in range(cores)]
            for variables in ({}, {"OMP_NUM_THREADS": "1"})
        ]
        for name in ("20-32-4, batch 2000", "mnist", "300-200-20, batch 128", "LeNet, batch 32", "wide"):
            for worker in chain(*teams):
                worker.ask("prepare", name)
            rounds = [
                [mean(pool.map(lambda worker: worker.ask("time", options.seconds) * 1e6, team)) for team in teams]
                for _ in range(3 * options.rounds)
            ]
            on, off = zip(*rounds, strict=True)
            row(name, show(median(on)), show(median(off)), f"{median(a / b for a, b in rounds):.2f}")


def describe_machine(options):
    cpu = Path("/proc/cpuinfo")
    models = (
        [line.partition(": ")[2] for line in cpu.read_text().splitlines() if "model name" in line]
        if cpu.exists()
        else []
    )
    print(f"{(models or [platform.processor()])[0]}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for contender, names in (("eager", "numpy llvmlite"), ("PyTorch", "numpy torch jax autograd mygrad micrograd")):
        with Worker(contender, options.peers) as worker:
            versions = worker.ask("versions")
        print(", ".join(f"{name} {versions[name]}" for name in names.split()))


def chart(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True, sharex=True, layout="constrained")
    for ax, ours, peers in zip(axes, ("eager", "jit"), (EAGER_PEERS, COMPILED_PEERS), strict=True):
        bars = ax.barh(list(results), [speedup(times, ours, peers) for times in results.values()], color="#4a7fb5")
        ax.bar_label(bars, fmt="%.1f×", padding=3, bbox={"color": "white", "pad": 1})
        ax.axvline(1, color="black", linewidth=1)
        ax.set(
            title=f"{ours}, against the fastest {'eager' if ours == 'eager' else 'compiled'} peer",
            xlabel="times faster",
        )
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    axes[0].margins(x=0.12)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=["main", "transforms", "startup"], help="or any of SUITES in the Makefile"
    )
    parser.add_argument("--peers", default=str(HERE.parent / ".venv-peers/bin/python"), help="the peers' interpreter")
    parser.add_argument("--only", nargs="*", help="only the workloads whose names contain one of these")
    parser.add_argument("--skip", nargs="*", default=[], help="contenders to leave out")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each contender in each round")
    options = parser.parse_args()
    describe_machine(options)
    own = {"startup": startup, "neighbours": neighbours}
    results = {suite: own[suite](options) if suite in own else run_suite(suite, options) for suite in options.suites}
    # Last, because a worker's peak memory starts from this process's, which matplotlib would double.
    if "main" in results and not options.only and not options.skip:
        chart(results["main"], HERE.parent / "out/benchmark.png")
