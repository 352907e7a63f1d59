"""jit gives what the function gives, or raises TraceError with nothing changed."""

import dataclasses
import enum
import functools
import logging
import math
import os
import random
import time
import types
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import nn
from autograd import Tensor, TraceError, grad, jit, no_grad, primitive
from autograd.compiler.jit import MAX_PROGRAMS

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), RNG.integers(2, size=6)
SCALE, COUNTER, PATH = 2.0, 0, Path(__file__)


def make_step(model, opt):
    def step(x, y):
        opt.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    return step


def test_captured_value(backend):
    cfg = types.SimpleNamespace(k=2)
    f = jit(lambda x: x * cfg.k, backend)
    assert [f(Tensor(5.0)).item() for _ in range(5)] == [10] * 5
    cfg.k = 3
    assert f(Tensor(5.0)).item() == 15


def test_number_arguments(backend):
    f = jit(lambda x, n: x * n, backend)
    assert [f(Tensor(2.0), n).item() for n in range(1, 5)] == [2, 4, 6, 8]
    before = f.compilations
    results = [f(np.float32([2]), n) for n in (0.5, 1.5, 2.5)]
    assert_array_equal(results, np.float32([[1], [3], [5]]), strict=True)
    assert f.compilations == before + 1


def test_a_float_argument_may_steer_python(backend):
    def f(x, p):
        return x * math.sqrt(p) if isinstance(p, float) and p > 1 else x * p

    compiled = jit(f, backend)
    assert [compiled(np.float64(3), p) for p in (0.5, 4.0, 0.25, 9.0, 4.0)] == [1.5, 6, 0.75, 9, 6]
    assert compiled.compilations == 3


def test_earlier_results_and_their_views_are_not_overwritten(backend):
    f = jit(lambda t: t * t, backend)
    assert [y.item() for y in [f(Tensor(float(t))) for t in range(1, 5)]] == [1, 4, 9, 16]
    for size in (2, 1000):
        assert [y[0] for y in [f(np.full(size, float(t)))[1:] for t in range(1, 6)]] == [1, 4, 9, 16, 25]


def test_results_share_memory_with_nothing(backend):
    p, x = nn.Parameter([1.0, 2.0]), np.zeros(2)

    def f(x):
        p.data = x
        y = x + 1
        return x, y, y, y[:1], np.ones(2)

    compiled = jit(f, backend)
    for _ in range(2):
        results = compiled(x)
        for k, result in enumerate(results):
            assert_array_equal(result, 1 if k else 0)
            result[0] = 9
    x[1] = 5
    assert (x[0], p.numpy().tolist()) == (0, [0, 0])


def test_update(backend):
    w = nn.Parameter(8.0)

    def step(w):
        w.grad = None
        (w * w).backward()
        w.grad *= 0.5
        with no_grad():
            w -= 0.5 * w.grad

    compiled = jit(step, backend)
    assert [(compiled(w), w.item())[1] for _ in range(4)] == [4, 2, 1, 0.5]


def test_gradients_accumulate_as_they_do_eagerly(backend):
    w = nn.Parameter(1.0)
    f = jit(lambda k: (k * w).backward(), backend)
    assert [(f(k), float(w.grad))[1] for k in (2.0, 5.0, 1.0)] == [2, 7, 8]
    w.grad[...] = 100
    f(1.0)
    assert w.grad == 101


def test_dropout_and_mode(backend):
    layer, twin = nn.Dropout(0.5, rng=0), nn.Dropout(0.5, rng=0)
    f, x = jit(layer, backend), np.ones(200)
    masks = [f(x) for _ in range(3)]
    assert_array_equal(masks, [twin(x) for _ in range(3)])
    assert (masks[0] != masks[1]).any()
    layer.eval()
    assert_array_equal(f(x), x)


def _replace_parameter(model, opt):
    model.layers[0].bias = nn.Parameter(np.ones(4))


CHANGES = {
    "learning rate": lambda model, opt: setattr(opt, "lr", 0.5),
    "momentum": lambda model, opt: setattr(opt, "momentum", 0.5),
    "activation": lambda model, opt: setattr(model, "activation", nn.relu),
    "mode": lambda model, opt: model.eval(),
    "dropout rate": lambda model, opt: setattr(model.dropout, "p", 0.1),
    "loaded state": lambda model, opt: model.load_state_dict(nn.MLP([3, 4, 2], rng=5).state_dict()),
    "edited data": lambda model, opt: model.layers[0].weight.data.fill(0.3),
    "frozen": lambda model, opt: setattr(model.layers[0].weight, "requires_grad", False),
    "replaced parameter": _replace_parameter,
    "new layer": lambda model, opt: model.layers.append(nn.Linear(2, 2, rng=0)),
    "overridden method": lambda model, opt: setattr(model.layers[1], "forward", nn.Linear(4, 2, rng=1)),
    "an eager step": lambda model, opt: make_step(model, opt)(X, Y),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_step_is_never_stale(change, backend):
    runs = []
    for compiled in (False, True):
        model = nn.MLP([3, 4, 2], dropout=0.3, rng=0)
        opt = nn.SGD(model.parameters(), 0.1)
        step = jit(make_step(model, opt), backend) if compiled else make_step(model, opt)
        losses = [step(X, Y).item() for _ in range(3)]
        CHANGES[change](model, opt)
        losses += [step(X, Y).item() for _ in range(3)]
        runs.append(np.concatenate([losses, *(p.numpy().ravel() for p in model.parameters())]))
    assert_allclose(*runs, rtol=1e-12)
    if change in ("learning rate", "loaded state", "edited data", "an eager step"):
        assert step.compilations == 1


class Settings:
    factor = 2.0

    def __init__(self):
        self.unused, self.history = np.random.default_rng(), []

    @property
    def doubled(self):
        return 2 * self.factor

    def __call__(self, x):
        return x * self.doubled


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float


def test_python_state_of_every_kind_is_guarded(backend, monkeypatch):
    settings, slotted, module = Settings(), Slotted(1.0), types.ModuleType("config")
    table, array, long, cell, hidden = {"k": [1.0]}, np.ones(1), [1.0] * 20, 1.0, Slotted(1.0)
    module.k, name = 1.0, "k"
    del settings.unused  # getattr could reach it

    def helper(x, offset=array):
        return x + offset

    def f(x):
        y = functools.partial(helper)(settings(x)) * SCALE * slotted.k * module.k
        return y * table["k"][0] * sum(long) * cell * getattr(hidden, name)

    def rebind():
        nonlocal cell
        cell = 7.0

    compiled = jit(f, backend)
    for change in (
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "SCALE", 3.0),
        lambda: monkeypatch.setattr(Settings, "factor", 5.0),
        lambda: setattr(settings, "factor", 6.0),
        lambda: monkeypatch.setattr(Settings, "__call__", lambda self, x: -x),
        lambda: setattr(slotted, "k", 2.0),
        lambda: setattr(module, "k", 2.0),
        lambda: setattr(hidden, "k", 2.0),
        lambda: table["k"].insert(0, 4.0),
        lambda: array.fill(3),
        lambda: long.__setitem__(15, 2.0),
        rebind,
    ):
        change()
        assert compiled(X) == pytest.approx(f(X))


def test_state_that_the_code_cannot_name_is_ignored(backend):
    settings = Settings()
    f = jit(settings, backend)
    for k in range(3):
        settings.history.append(k)
        assert f(np.float64(k)) == 4 * k
    assert f.compilations == 1


def test_shapes_dtypes_and_layouts(backend):
    def f(x):
        return (x * 2).sum(0)

    compiled = jit(f, backend)
    for x in (X, X[:2], X.astype(np.float32), Y, X[::-1], np.asfortranarray(X), np.broadcast_to(X[0], X.shape), X[:0]):
        assert_allclose(compiled(x), f(x), rtol=1e-6, strict=True)


def test_aliased_arguments(backend):
    captured = Tensor(1.0)

    @no_grad()
    def f(a, b):
        a += 1
        return b + 10 * captured

    for calls in ([(0, 1), (0, 0), (2, 1), (0, 1)], [(2, 1), (0, 0), (0, 1), (1, 2)]):
        compiled = jit(f, backend)
        for first, second in calls:
            captured.data = 1.0
            tensors = [Tensor(1.0), Tensor(1.0), captured]
            assert compiled(tensors[first], tensors[second]).item() == 11 + (first == second) + 10 * (first == 2)


def test_what_needs_no_gradient_is_traced_too(backend):
    def f(x):
        with no_grad():
            top = x.max()
        return (x > 0) * x.detach() + x.argmax() + top

    compiled = jit(f, backend)
    for x in map(nn.Parameter, X):
        assert_allclose(compiled(x).numpy(), f(x).numpy())


def test_trees_keywords_and_methods(backend):
    Point = namedtuple("Point", "x y")

    class Scaler:
        k = 2

        @functools.partial(jit, backend=backend)
        def apply(self, tree, *, mode):
            return {"point": Point(tree["p"].y * self.k, [mode, None]), "t": Tensor(tree["p"].x)}

    scaler = Scaler()
    for y, mode in ((1.0, "a"), (2.0, "a"), (2.0, "b")):
        result = scaler.apply({"p": Point(np.ones(2), y)}, mode=mode)
        assert result["point"] == Point(2 * y, [mode, None]) and type(result["point"].x) is float
        assert isinstance(result["t"], Tensor)


def test_grad_and_jit_nest(backend):
    cube = jit(lambda x: x**3, backend)
    assert grad(cube)(2.0) == jit(grad(cube), backend)(2.0) == jit(grad(grad(cube)), backend)(2.0) == 12


def test_a_step_disturbs_no_earlier_graph_and_no_array_that_the_user_holds(backend):
    model = nn.MLP([3, 400, 2], rng=0)
    step, weight = jit(make_step(model, nn.SGD(model.parameters(), 0.5)), backend), model.layers[0].weight
    step(X, Y)
    graph, held = (weight * weight).sum(), [weight.data, weight.grad]
    copies = [array.copy() for array in held]
    for _ in range(4):
        step(X, Y)
    weight.grad = None
    graph.backward()
    assert_equal([*held, weight.grad], [*copies, 2 * copies[0]])


def test_a_failed_step_changes_neither_the_optimiser_nor_the_random_state(backend):
    states = []
    for fails in (False, True):
        model = nn.MLP([3, 4, 2], dropout=0.5, rng=0)
        step = jit(make_step(model, nn.Adam(model.parameters())), backend)
        step(X, Y)
        if fails:
            with pytest.raises(ValueError, match="label"):
                step(X, Y + 5)
        step(X, Y)
        states.append(model.state_dict())
    assert_equal(*states)


def test_a_gradient_is_not_lost_through_a_compiled_result(backend):
    w = nn.Parameter(3.0)
    y = jit(lambda x: w * x, backend)(2.0)
    assert not y.requires_grad and float(y + 1) == 7
    with pytest.raises(RuntimeError, match="result of jit"):
        (np.sin(y) + w * w).backward()
    assert w.grad is None
    (y.detach() * w).backward()
    assert w.grad == 6


def test_returned_preactivations_keep_their_deltas(backend):
    model = nn.MLP([3, 4, 2], rng=0)

    def f(x):
        us = model.preactivations(x)
        nn.cross_entropy(us[-1], Y).backward()
        return us

    for actual, expected in zip(jit(f, backend)(X), f(X), strict=True):
        assert_allclose(actual.grad, expected.grad)


class Trainer:
    """Its names collide with NumPy's and the optimiser's, and its other methods could not be compiled."""

    Array = np.typing.NDArray[np.float64]

    def __init__(self):
        self.model, self.step, self.history, self.rng, self.act = nn.Linear(3, 2, rng=0), 0, [], RNG, "softmax"
        self.opt = nn.SGD(self.model.parameters(), 0.1)

    def __iter__(self):
        return iter(self.rng.permutation(9))

    def log(self, text):
        print(text)

    def train(self):
        self.log(time.time())

    def update(self, batch, lr):
        def logits(x: self.Array):
            return self.model.train()(x) if hasattr(self, "model") else x

        self.opt.lr = lr
        self.model.bias.requires_grad = False
        self.model.zero_grad()
        np.log(getattr(nn, self.act)(logits(batch.x)))[:, 0].sum().backward()
        self.model.bias.requires_grad = True
        self.opt.step()
        self.model.bias.data -= 0.01 * self.model.weight.grad[:, 0]


@dataclasses.dataclass
class Batch:
    x: np.ndarray


def test_an_ordinary_trainer_class_compiles_once(backend):
    eager, trainer = Trainer(), Trainer()
    update = jit(trainer.update, backend)
    for k in range(4):
        trainer.step += 1
        trainer.history.append(k)
        eager.update(Batch(X * k), np.cos(k / 3))
        update(Batch(X * k), np.cos(k / 3))
    assert update.compilations == 1
    for a, b in zip(trainer.model.parameters(), eager.model.parameters(), strict=True):
        assert_allclose(a.numpy(), b.numpy())


class Noisy(namedtuple("Noisy", "x")):
    def __init__(self, x):
        self.noise = RNG.normal()

    @classmethod
    def of(cls, x):
        return cls(x).noise


class Augmentation(enum.Enum):
    NOISE = 1

    def apply(self, x):
        return x + RNG.normal()


def test_no_route_to_random_numbers_is_missed():
    for f, argument in ((lambda pair: pair.of(1), Noisy(X)), (Noisy.of, X), (lambda a: a.apply(1), Augmentation.NOISE)):
        with pytest.raises(TraceError, match="random numbers"):
            jit(f, "numpy")(argument)


def test_a_function_that_keeps_recompiling_says_so():
    f = jit(lambda n: n, "numpy")
    with pytest.warns(RuntimeWarning, match="compiled again"):
        for n in range(2 * MAX_PROGRAMS):
            f(n)


def test_a_result_can_be_reshaped_and_locked(backend):
    f = jit(lambda x: x * 2, backend)
    for _ in range(4):
        y = f(X)
        assert y.shape == X.shape and y.flags.writeable
        y.setflags(write=False)
        del y


def test_errstate_inside_is_kept(backend):
    def f(x):
        with np.errstate(divide="ignore"):
            return np.log(x)

    compiled = jit(f, backend)
    assert [compiled(np.float64(x)) for x in (1, 0)] == [0, -np.inf] and compiled.compilations == 1


def _bump_global(x):
    global COUNTER
    COUNTER += 1
    return x


def _import_inside(x):
    import time

    return x * time.time()


def _edit_argument(x):
    x.grad += 1
    array = x.grad[:1]
    array += 1


def _swallow(x):
    try:
        return x * x.item()
    except Exception:
        return x


def _catch_linalg(x):
    try:
        return np.linalg.inv(x.reshape(1, 1) * 0)
    except np.linalg.LinAlgError:
        return x


LOG, STREAM, HOLDER, BUFFER, FRAME = (
    [],
    iter(range(99)),
    types.SimpleNamespace(),
    np.zeros(1),
    pd.DataFrame({"a": [1]}),
)
REFUSED = {
    "a branch": lambda x: x if x > 0 else -x,
    r"\.item\(\)": lambda x: x.item(),
    r"\.numpy\(\)": lambda x: x.numpy(),
    "converted to a float": lambda x: float(x.data[0]),
    "float": lambda x: math.exp(x.detach()),
    "an ndarray": lambda x: X[x.argmax(keepdims=True)],
    "formatted": lambda x: f"{x[0]:.3f}",
    "median": lambda x: np.median(x.detach()),
    "shape that depends": lambda x: x[x > 0],
    r"np\.random\.rand.*random numbers": lambda x: x * np.random.rand(),
    "RNG.*random numbers": lambda x: x * RNG.normal(),
    r"random\.random.*random numbers": lambda x: x * random.random() if x.size > 9 else x,
    "layer with random state": lambda x: nn.Dropout(0.5)(x),
    r"time\.perf_counter": lambda x: x * time.perf_counter(),
    r"time\.time": _import_inside,
    "environ": lambda x: x * len(os.environ),
    "print": lambda x: print(1),
    "read_text": lambda x: x * len(PATH.read_text()),
    "logging": lambda x: logging.info("step"),
    "STREAM.*iterator": lambda x: x * next(STREAM),
    "FRAME.*to_numpy": lambda x: x * FRAME,
    "changed `LOG`": lambda x: LOG.append(x),
    "changed `HOLDER`": lambda x: setattr(HOLDER, "last", x),
    "changed `BUFFER`": lambda x: BUFFER.fill(1),
    "changed `COUNTER`": _bump_global,
    "changed in place": _edit_argument,
    "item.*needs a value": _swallow,
    "caught an error": _catch_linalg,
    "returned a object": lambda x: object(),
}


@pytest.mark.parametrize(("cause", "f"), REFUSED.items(), ids=list(REFUSED))
def test_what_cannot_be_replayed_is_refused_with_the_line(cause, f):
    x = nn.Parameter([1.0])
    x.grad = [0]
    with pytest.raises(TraceError, match=rf'(?s){cause}.*File ".*test_jit.py", line \d+'):
        jit(f, "numpy")(x)
    assert (LOG, vars(HOLDER), BUFFER[0], COUNTER, x.grad, x.requires_grad) == ([], {}, 0, 0, 0, True)


def test_edits_of_arguments_and_of_outside_graphs_are_refused():
    def add_one(x):
        x += 1

    for f, argument in (
        (add_one, np.ones(2)),
        (lambda log: log.append(1), []),
        (Tensor.backward, nn.Parameter(1.0) * 2),
    ):
        with pytest.raises(TraceError):
            jit(f, "numpy")(argument)


def test_a_primitive_whose_shape_varies(backend):
    positives = primitive(lambda x: x[x > 0])
    f = jit(lambda x: positives(x).mean(), backend)
    assert [f(np.array(x)) for x in ([1.0, 3, -1], [5.0, -1, -1], [1.0, 2, 3])] == [2, 5, 2]


def test_threads_share_one_compiled_function(backend):
    model = nn.MLP([3, 300, 2], rng=0)
    f = jit(lambda x: model(x), backend)
    batches = [X * k for k in range(400)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(f, batches))
    assert_allclose([y.numpy() for y in results], [model(x).numpy() for x in batches], atol=1e-12)


def test_the_programs_in_memory_are_bounded():
    f = jit(lambda n: np.ones(1) * n, "numpy")
    for n in [*range(MAX_PROGRAMS + 1), MAX_PROGRAMS, 1, 0]:
        assert f(n) == n
    assert f.compilations == MAX_PROGRAMS + 2
