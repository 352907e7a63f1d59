"""jit beside debuggers, profilers, forks and pickle."""

import cProfile
import gc
import io
import multiprocessing
import pdb
import pickle
import sys
import threading
import types

import numpy as np
import pyinstrument
import pytest

from autograd import grad, jit, primitive
from autograd.compiler.tracing import source


@pytest.fixture
def scaled():
    config = types.SimpleNamespace(k=2)
    return config, jit(lambda x: x * config.k, "numpy")


def test_a_first_call_at_a_debuggers_prompt(scaled):
    config, f = scaled
    screen, before = io.StringIO(), sys.gettrace()
    debugger = pdb.Pdb(stdin=io.StringIO("p f(5.0)\ncontinue\n"), stdout=screen, nosigint=True, readrc=False)
    try:
        debugger.run("pass", {"f": f})
    finally:
        sys.settrace(before)
    config.k = 3
    assert "10.0" in screen.getvalue() and f(5.0) == 15


@pytest.mark.parametrize("profiler", [cProfile.Profile, pyinstrument.Profiler, None])
@pytest.mark.parametrize("tracer", [None, lambda *event: None], ids=["no tracer", "tracer"])
def test_profilers_and_tracers_stay_in_place(scaled, profiler, tracer):
    config, f = scaled
    before = sys.gettrace()
    with profiler() if profiler else io.StringIO():
        sys.settrace(tracer)
        try:
            hooks = sys.getprofile(), sys.gettrace()
            assert f(5.0) == f(5.0) == 10
            config.k = 3
            assert f(5.0) == 15 and f.compilations == 2
            assert (sys.getprofile(), sys.gettrace()) == hooks
        finally:
            sys.settrace(before)


def test_no_program_is_used_again_if_the_watch_was_ended():
    config, stop = types.SimpleNamespace(k=2), primitive(lambda x: sys.settrace(None) or sys.setprofile(None) or x)

    def helper(x):
        return x * config.k

    f, before = jit(lambda x: helper(stop(x)), "numpy"), sys.gettrace()
    try:
        assert f(5.0) == 10
        config.k = 3
        assert f(5.0) == 15
    finally:
        sys.settrace(before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_while_a_thread_compiles():
    inside, leave = threading.Event(), threading.Event()
    wait = primitive(lambda x: (inside.set(), x > 0 or leave.wait(), x)[-1])
    f = jit(lambda x: 2 * wait(x), "numpy")
    thread = threading.Thread(target=f, args=(-1.0,))
    thread.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(f(21.0))), daemon=True)
    child.start()
    leave.set()
    thread.join()
    child.join(20)
    assert child.exitcode == 42


@jit
def decorated(x):
    return 2 * x


def plain(x):
    return 3 * x


class Scaler:
    @jit
    def apply(self, x):
        return 4 * x


cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")


@primitive
def rounded(x):
    return x.round()


@pytest.mark.parametrize("round_trips", [1, 2])
def test_pickling(round_trips):
    def copied(f):
        for _ in range(round_trips):
            f = pickle.loads(pickle.dumps(f))
        return f

    assert copied(decorated)(2.0) == 4 and copied(jit(plain, "numpy"))(2.0) == 6
    assert copied(Scaler.apply)(Scaler(), 2.0) == copied(Scaler().apply)(2.0) == 8
    assert grad(copied(cube))(2.0) == 12 and copied(rounded)(np.float64(2.2)) == 2
    assert copied(primitive(plain))(2.0) == 6 and pickle.loads(pickle.dumps(plain)) is plain


def test_a_collection_during_a_trace_is_no_part_of_the_call():
    phases, collect = [], primitive(lambda x: (gc.enable(), x)[-1])
    f = jit(lambda x: sum(collect(x) + k for k in range(300)), "numpy")
    gc.callbacks.append(lambda phase, info: phases.append(phase))
    try:
        assert f(0.0) == sum(range(300)) and phases
    finally:
        gc.callbacks.pop()


def test_the_collector_rests_until_the_last_of_overlapping_compilations_is_built(monkeypatch):
    inside, leave, was_on = threading.Event(), threading.Event(), []
    wait = primitive(lambda x: (inside.set(), leave.wait(), x)[-1])
    thread = threading.Thread(target=jit(lambda x: wait(x), "numpy"), args=(1.0,))
    thread.start()
    inside.wait()

    def build(program, build=source.build):
        if threading.current_thread() is not thread:
            leave.set()
            thread.join()
            was_on.append(gc.isenabled())
        return build(program)

    monkeypatch.setattr(source, "build", build)
    assert jit(plain, "numpy")(1.0) == 3
    assert was_on == [False] and gc.isenabled()
