"""Threads change no bit of a result, and are good neighbours. Each test has new processes, and so new pools."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from autograd import jit
from autograd.compiler.native import threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests count threads in /proc")

PRELUDE = """
import hashlib, os, sys, time
import numpy as np
from autograd import jit
from autograd.compiler.native import kernel, threads

def tasks():
    return set(os.listdir("/proc/self/task"))

if sys.argv[1:]:
    threads.thread_count = lambda: int(sys.argv[1])  # whatever cores there are
others = tasks()
x = np.random.default_rng(0).normal(size=(200, 200))
step = jit(lambda x: (np.tanh(x @ x) ** 2).sum(0), "native")
"""


def start(code, *args, **environment):
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"} | environment
    command = [sys.executable, "-c", PRELUDE + code, *map(str, args)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    with process:
        try:
            printed = process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return printed.split()


def test_random_programs_equal_eager_with_the_same_bits_on_any_number_of_threads():
    code = """
from autograd.compiler.native import runner
from test_native_programs import check_random_program
kernel.CYCLES_PER_PART, runner._THREADED_FROM = 200, 2
results, listings = zip(*map(check_random_program, range(10)))
assert sum("parts" in listing for listing in listings) >= 5
print(len(tasks() - others), hashlib.sha256(b"".join(x.tobytes() for result in results for x in result)).hexdigest())
"""
    helpers, digests = zip(*map(output, [start(code, count) for count in (1, 2, 4)]), strict=True)
    assert helpers == ("0", "1", "3") and len(set(digests)) == 1


@pytest.mark.parametrize("count", [40, 999], ids=["alone", "in threads"])
def test_a_large_gather_is_shared_and_checks_every_index(count):
    table, take = np.arange(1e5).reshape(-1, 500), jit(lambda table, rows: table[rows], "native")
    rows = np.random.default_rng(0).integers(-200, 200, count)
    assert np.array_equal(take(table, rows), table[rows]) and "parts" in take.source
    with pytest.raises(IndexError, match="200"):
        take(table, np.append(rows[1:], 200))


def test_the_count_honours_the_affinity_and_the_environment(monkeypatch, tmp_path):
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5})
    for asked, expected in {"1": 1, "2,1": 2, "8": 3, "": 3, "0": 3, "many": 3}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        assert threads.thread_count() == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "5000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_the_count_honours_a_containers_quota(files, expected, monkeypatch, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.thread_count() == expected


def test_helpers_sleep_when_idle_and_a_forked_child_gets_its_own():
    code = """
expected = step(x)
[helper] = tasks() - others
while open(f"/proc/self/task/{helper}/stat").read().rpartition(")")[2].split()[0] != "S":
    time.sleep(0.01)
for _ in range(3):
    step(x)
    if not (child := os.fork()):
        others = tasks()  # an emulator has threads of its own
        same = (step(x) == expected).all() and jit(lambda x: x + 1, "native")(x[0, 0]) == x[0, 0] + 1
        os._exit(0 if same and len(tasks() - others) == 1 else 1)
    print(os.waitpid(child, 0)[1], (step(x) == expected).all())
"""
    assert output(start(code, 2)) == ["0", "True"] * 3


def test_ctrl_c_stops_a_loop_and_leaves_the_pool_working():
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
expected = step(x)
try:
    print("running", flush=True)
    while True:
        step(x)
except KeyboardInterrupt:
    print((step(x) == expected).all())
"""
    process = start(code, 2)
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert output(process) == ["True"]


def test_two_processes_with_several_callers_each_share_two_cores():
    code = """
from concurrent.futures import ThreadPoolExecutor
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
expected = [step(x + k) for k in range(4)]
assert np.allclose(expected[0], (np.tanh(x @ x) ** 2).sum(0))
with ThreadPoolExecutor(4) as callers:
    print(all(callers.map(lambda k: (step(x + k % 4) == expected[k % 4]).all(), range(400))))
"""
    assert [*map(output, [start(code, 2), start(code, 2)])] == [["True"], ["True"]]
