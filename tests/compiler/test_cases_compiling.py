"""jit in unusual surroundings, and on unusual data: it gives what the plain call gives."""

import operator
import os
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd.numpy as anp
import nn
from autograd import grad, jit
from autograd.scipy import linalg, special, stats

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
needs_315 = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")


def printed_by(*pieces, folder=None):
    """The words that a new process prints."""
    code = "\n".join(map(textwrap.dedent, pieces))
    path = os.pathsep.join([*([str(folder)] if folder else []), *sys.path])
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


FORKING = """
import os, signal, sys, threading, time
import numpy as np
from autograd import jit

def compile_one():
    return jit(lambda x: (2 * x).sum(), "native")(np.ones(21))

def linger():
    if not inside.is_set():
        inside.set()
        time.sleep(0.3)

def fork_during(work):
    thread = threading.Thread(target=work)
    thread.start()
    assert inside.wait(60)
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(int(compile_one()))
    thread.join()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

inside = threading.Event()
"""


@needs_fork
@pytest.mark.parametrize("work", ["compile_one", "programs.clear"], ids=["compiles", "frees a program"])
def test_a_child_forked_while_another_thread_is_in_llvm(work):
    code = f"""
    from llvmlite.binding import ffi
    programs = [jit(lambda x: x + 1, "native")]
    programs[0](np.ones(3))
    ffi.register_lock_callback(linger, lambda: None)
    fork_during({work})
    """
    assert printed_by(FORKING, code) == ["42"]


@needs_fork
@pytest.mark.parametrize("module", ["llvmlite.binding.ffi", "autograd.compiler.native.threads"])
def test_a_child_forked_while_another_thread_loads_the_back_end(module):
    code = f"""
    sys.addaudithook(lambda event, args: event == "exec" and {module!r} in sys.modules and linger())
    fork_during(compile_one)
    """
    assert printed_by(FORKING, code) == ["42"]


@pytest.mark.parametrize("error", ["OSError", "ImportError"])
def test_an_llvmlite_that_cannot_load(error, tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite/__init__.py").write_text("__version__ = '0.50.0'")
    (tmp_path / "llvmlite/binding.py").write_text(f"raise {error}('no library')")
    code = """
    import numpy as np
    from autograd import jit, scan
    f = jit(lambda x: (2 * x).sum())
    print(f(np.ones(21)), f.backend, float(scan(lambda c, x: (c + x, c), 0.0, np.ones(20_000))[0]))
    try:
        jit(f, "native")
    except ImportError:
        print("refused")
    """
    assert printed_by(code, folder=tmp_path) == ["42.0", "numpy", "20000.0", "refused"]


def test_llvmlite_is_first_loaded_inside_a_trace():
    code = """
    from autograd import jit
    print(jit(lambda x: jit(lambda y: 2 * y)(x), "numpy")(21.0))
    """
    assert printed_by(code) == ["42.0"]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
@pytest.mark.parametrize("taken", [[4], [0, 1, 2, 3, 4, 5]])
def test_other_tools_hold_the_numbers_of_sys_monitoring(taken):
    code = f"""
    import sys, types
    from autograd import jit
    for number in {taken}:
        sys.monitoring.use_tool_id(number, "other")
    config = types.SimpleNamespace(k=2)
    f = jit(lambda x: x * config.k, "numpy")
    print(f(5.0), f(5.0))
    config.k = 3
    print(f(5.0), f.compilations, sys.monitoring.get_tool(4), sys.monitoring.get_events(4))
    """
    assert printed_by(code) == ["10.0", "10.0", "15.0", "2", "other", "0"]


ON_SWAPPED_BYTES = {
    "grad": grad(lambda x: (x * x).sum()),
    "grad of an index": grad(lambda x: x[[0, 0, 1], 1:].sum()),
    "arithmetic": lambda x: np.tanh(x @ x.T) + x.sum(),
    "a copy": lambda x: x[::-1].copy(),
    "a join": lambda x: np.concatenate([x, x]),
    "zeros like it": lambda x: np.zeros_like(x) + x,
    "a cast from it": lambda x: x.astype(float),
    "a cast to it": lambda x: (x + 1).astype(x.dtype),
}


@pytest.mark.parametrize("code", ["f4", "f8"])
@pytest.mark.parametrize("f", ON_SWAPPED_BYTES.values(), ids=list(ON_SWAPPED_BYTES))
def test_data_in_the_other_byte_order(f, code, backend):
    compiled = jit(f, backend)
    for k in (1, 2):
        x = (np.arange(6).reshape(2, 3) / k).astype(np.dtype(code).newbyteorder())
        assert_allclose(compiled(x), f(x), rtol=1e-6, strict=True)
    assert compiled.compilations == 1


@pytest.mark.parametrize("bounds", [(0, 300), (-5, 100), (-200, 300), (None, 2**70), (3, None)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_clipping_integers_to_bounds_beyond_their_range(dtype, bounds, backend):
    x = np.arange(256).astype(dtype)
    for f in (lambda x: np.clip(x, *bounds), lambda x: x.clip(min=bounds[0], max=bounds[1])):
        assert_array_equal(jit(f, backend)(x), f(x), strict=True)


@pytest.mark.parametrize(
    "read", [lambda c: vars(c)["k"], lambda c, name="k": getattr(c, name)], ids=["vars", "getattr"]
)
def test_our_numpy_beside_reflection(read):
    config, x = types.SimpleNamespace(k=2), np.array([-1.0, 2.0])
    f = jit(lambda x: anp.where(x > 0, x, 0) * read(config), "numpy")
    for config.k in (2, 3):
        assert_array_equal(f(x), [0, 2 * config.k])


@pytest.mark.parametrize("module", [anp, anp.linalg, anp.fft, special, linalg, stats, nn], ids=lambda x: x.__name__)
def test_reflection_is_no_reason_to_refuse_a_function_of_ours(module):
    def compiles(f, *args):
        try:
            return jit(f, "numpy")(1.0, *args) == 2
        except RuntimeError:
            return False

    config = types.SimpleNamespace(k=2)
    functions = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    functions = {name: f for name, f in functions.items() if isinstance(f, types.FunctionType | np.ufunc)}
    functions = {name: f for name, f in functions.items() if not getattr(f, "__module__", "").startswith("scipy")}
    refused = [name for name, f in functions.items() if not compiles(lambda x, f: x * vars(config)["k"], f)]
    assert [name for name in refused if compiles(lambda x, f: x * config.k, functions[name])] == []


TEMPLATE, TEMPLATES, SHOW, OTHER = "%r", ["%s"], str, types.SimpleNamespace(k=2)
LOOKS = [
    '"%s" % config',
    '"%(a)s" % {"a": config}',
    "TEMPLATE % config",
    "TEMPLATES[0] % config",
    'f"{config!s:>3}"',
    "format(config)",
    "ascii(config)",
    "str([config])",
    "SHOW(config)",
    '"".join(map(str, [config]))',
    '"".join(map(repr, [config]))',
    "config.__repr__()",
    '"a" * operator.eq(config, OTHER)',
    '"a" * [config].count(OTHER)',
]


@pytest.mark.parametrize("look", LOOKS)
def test_a_namespace_that_is_shown_or_compared_as_a_whole(look):
    config = types.SimpleNamespace(k=2)
    f = eval(f"lambda x: x * len({look})", globals() | {"config": config, "operator": operator})
    compiled = jit(f, "numpy")
    before = compiled(1.0)
    config.k = 2000
    assert before != f(1.0) == compiled(1.0)


def test_a_model_that_is_shown():
    model = nn.Dropout(0.5)
    f = jit(lambda x: x * len(repr(model)), "numpy")
    for model.p in (0.5, 0.125):
        assert f(1.0) == len(repr(model))


def test_a_remainder_or_a_type_test_shows_no_namespace():
    def wrapped(x, options):
        return x if isinstance(options.period, (str, bytes)) else x % options.period

    config = types.SimpleNamespace(period=2, count=0)
    f = jit(lambda x: wrapped(x, config), "numpy")
    for config.count in range(3):
        assert f(np.float64(5)) == 1
    assert f.compilations == 1


@needs_315
def test_lazy_imports(tmp_path):
    (tmp_path / "settings.py").write_text("lazy import math\nk = 2")
    code = """
    lazy import numpy as np
    lazy import settings
    lazy from math import sqrt
    from autograd import jit
    f = jit(lambda x: np.abs(x) * settings.k * sqrt(4) * settings.math.floor(1.5), "numpy")
    print(f(1.0), f(1.0), f.compilations)
    settings.k = 3
    print(f(1.0))
    """
    assert printed_by(code, folder=tmp_path) == ["4.0", "4.0", "1", "6.0"]


@needs_315
def test_a_frozendict():
    config = eval("frozendict(k=[2])")
    captured, passed = jit(lambda x: x * config["k"][0], "numpy"), jit(lambda x, c: x * c["k"][0], "numpy")
    for k in (2, 2, 3):
        config["k"][0] = k
        assert captured(1.0) == passed(1.0, config) == k
    assert captured.compilations == passed.compilations == 2


@pytest.mark.parametrize("shape", [(3,), (3, 5)])
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_million_repeats_of_one_index_in_float32(shape, is_captured, backend):
    rows, tenth = np.ones(10**6, int), np.float32(0.1)
    slope = grad(lambda w, rows: (w[rows] * tenth).sum())
    f = jit((lambda w, _: slope(w, rows)) if is_captured else slope, backend)
    expected = np.zeros(shape, np.float32)
    expected[1] = 1e5
    assert_allclose(f(np.ones(shape, np.float32), rows), expected, rtol=1e-5, strict=True)


def test_a_label_for_each_row_needs_no_wider_sum():
    f = jit(grad(lambda scores, labels: scores[np.arange(500), labels].sum()), "native")
    labels = np.arange(500) % 3
    assert_array_equal(f(np.ones((500, 3), np.float32), labels), np.eye(3)[labels])
    assert "float64" not in f.source


def test_a_model_lists_its_modules_once_each():
    shared = nn.Linear(2, 2)
    inner = nn.Sequential(shared, np.tanh)
    model = nn.Sequential(inner, shared)
    assert model.modules() == [model, inner, shared]


@pytest.mark.parametrize("name", ["to", "cuda", "cpu"])
def test_a_model_has_no_device(name):
    model = nn.Linear(2, 2)
    with pytest.raises(AttributeError, match=r"CPU.*dtype"):
        getattr(model, name)()
    setattr(model, name, nn.Parameter(3.0))
    assert name in dict(model.named_parameters())
    assert jit(lambda x: x * getattr(model, name), "numpy")(2.0).item() == 6
