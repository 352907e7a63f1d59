"""A compiled function never goes stale, and compiles again only for state that it can read."""

import argparse
import collections
import dataclasses
import functools
import gc
import math
import operator
import random
import sys
import threading
import time
import tracemalloc
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats
from test_jit import make_step

import nn
from autograd import Tensor, TraceError, extend, grad, jit, primitive, value_and_grad

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), RNG.integers(2, size=6)
SCALE = 2.0


def test_captured_value(backend):
    cfg = types.SimpleNamespace(k=2)
    f = jit(lambda x: x * cfg.k, backend)
    assert [f(Tensor(5.0)).item() for _ in range(5)] == [10] * 5
    cfg.k = 3
    assert f(Tensor(5.0)).item() == 15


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


def test_a_missing_attribute_is_guarded_like_a_present_one():
    class Config:
        pass

    config, table = Config(), {}

    def caught(x):
        try:
            return x * config.late
        except AttributeError:
            return x

    for f, change in (
        (lambda x: x * getattr(Config, "scale", 1), lambda: setattr(Config, "scale", 3)),
        (lambda x: x * getattr(config, "shift", 1), lambda: setattr(Config, "shift", 3)),
        (lambda x: x * (3 if hasattr(config, "own") else 1), lambda: setattr(config, "own", None)),
        (lambda x: x * (1 if config else 3), lambda: setattr(Config, "__bool__", lambda self: False)),
        (caught, lambda: setattr(config, "late", 3)),
        (lambda x: x * table.get("k", 1), lambda: table.update(k=3)),
    ):
        compiled = jit(f, "numpy")
        assert compiled(2.0) == 2
        change()
        assert compiled(2.0) == 6


def test_a_global_may_come_to_hide_a_builtin(monkeypatch):
    f = jit(lambda x: x * round(2.2), "numpy")
    assert f(1.0) == 2
    monkeypatch.setitem(globals(), "round", math.ceil)
    assert f(1.0) == 3


def test_getattr_with_a_variable_name_and_a_constant_default():
    def option(owner, name):
        return getattr(owner, name, "relu")

    config = types.SimpleNamespace(activation="relu")
    f = jit(lambda x: getattr(nn, option(config, "activation"))(x), "numpy")
    assert_allclose(f(X), np.maximum(X, 0))
    config.activation = "tanh"
    assert_allclose(f(X), np.tanh(X))


def test_a_branch_on_the_name_of_a_tensor():
    p = nn.Parameter(1.0, name="bias")
    captured = jit(lambda: p * (2 if p.name == "bias" else 3), "numpy")
    passed = jit(lambda t: t * (2 if t.name == "bias" else 3), "numpy")
    assert captured().item() == passed(p).item() == 2
    p.name = "weight"
    assert captured().item() == passed(p).item() == 3


@pytest.mark.parametrize("scalar", [float, np.float64])
def test_a_scalar_argument_answers_questions_as_itself(scalar):
    def caught(s):
        try:
            return s * s.size
        except AttributeError:
            return s * 3

    for f in (
        caught,
        lambda s: s * (3 if hasattr(s, "__len__") else 2),
        lambda s: s * (3 if hasattr(np.sum(s), "__len__") else 2),
        lambda s: s * (3 if hasattr(s, "__iter__") else 2),
        lambda s: s * (3 if hasattr(s, "shape") else 2),
        lambda s: s * (3 if type(s) is float else 2),
        lambda s: s * (3 if isinstance(s, collections.abc.Iterable) else 2),
        lambda s: s * (3 if np.iterable(s) else 2),
        lambda s: s * (3 if np.isscalar(s) else 2),
    ):
        compiled = jit(f, "numpy")
        assert [compiled(scalar(s)) for s in (1, 5)] == [f(scalar(s)) for s in (1, 5)]


def test_a_numpy_integer_may_set_a_shape():
    head, row = jit(lambda x, n: x[:n].sum(), "numpy"), jit(lambda x, n: x[n].sum(), "numpy")
    for n in np.array([2, 2, 4, 2]):
        assert_allclose([head(X, n), row(X, n)], [X[:n].sum(), X[n].sum()])
    assert (head.compilations, row.compilations) == (2, 1)


class SharedDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class MirroredDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class ForwardingDict(dict):
    __getattr__ = dict.__getitem__


class DoublingDict(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)

    x = property(operator.itemgetter("x"))


class SlottedDict(dict):
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = self["x"] = x


@pytest.mark.parametrize("kind", [SharedDict, MirroredDict, ForwardingDict, DoublingDict, SlottedDict])
def test_a_batch_in_a_dict_subclass(kind):
    def f(batch):
        return batch.x.sum() + batch["x"][0]

    compiled = jit(f, "numpy")
    for x in X:
        assert compiled(kind(x=x)) == pytest.approx(f(kind(x=x)))
    assert compiled.compilations == 1 or kind is SlottedDict


def test_entries_of_a_config_that_are_never_read_do_not_count():
    config = {"rng": np.random.default_rng(), "count": 0, "file": Path(), "stream": iter(X), "net": {"k": 2, "n": 0}}
    owner = types.SimpleNamespace(config=config)
    captured = jit(lambda x: x * config["net"]["k"] * config.get("gain", 1), "numpy")
    held = jit(lambda x: x * owner.config["net"]["k"], "numpy")
    passed = jit(lambda x, config: x * config["net"]["k"], "numpy")
    for _ in range(3):
        config["count"] += 1
        config["net"]["n"] = config["rng"].normal()
        assert captured(1.0) == held(1.0) == passed(1.0, config) == 2
    assert captured.compilations == held.compilations == passed.compilations == 1


def test_a_generator_that_is_not_drawn_from_does_not_count():
    config = {"rng": np.random.default_rng(), "old": np.random.RandomState(), "python": random.Random(), "k": 2}

    def scale(x, options):
        return x * options["k"] if options["k"] else options["rng"].normal()

    f = jit(lambda x: scale(x, config), "numpy")
    for _ in range(3):
        config["rng"].normal()
        assert f(1.0) == 2
    assert f.compilations == 1


def test_a_write_by_another_thread_stands():
    holder, wake, done = types.SimpleNamespace(k=2, unrelated=0), threading.Event(), threading.Event()

    def write():
        wake.wait()
        holder.unrelated, holder.new, holder.k = 1, 1, 3
        done.set()

    wait = primitive(lambda x: (wake.set(), done.wait(), x)[-1])
    f = jit(lambda x: wait(x) * getattr(holder, "K".lower()), "numpy")
    thread = threading.Thread(target=write)
    thread.start()
    f(1.0)
    thread.join()
    assert vars(holder) == {"k": 3, "unrelated": 1, "new": 1}
    holder.k = 2
    assert f(1.0) == 2


@pytest.mark.parametrize("change", ["rebound", "refilled", "in a Tensor"])
def test_old_programs_let_go_of_a_large_array(change, backend):
    data = {"x": np.zeros(2**18)}
    f = jit(lambda k: (data["x"] * k).sum(), backend)
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        for epoch in range(9):
            if change == "refilled":
                data["x"][:] = epoch
            else:
                data["x"] = (Tensor if change == "in a Tensor" else np.array)(np.full(2**18, float(epoch)))
            assert float(f(1.0)) == epoch * 2**18
            if epoch == 1:
                held = tracemalloc.get_traced_memory()[0]
        assert tracemalloc.get_traced_memory()[0] < held + 2**22
    finally:
        tracemalloc.stop()
        gc.enable()


def test_the_functions_of_a_defined_op_are_guarded():
    config = types.SimpleNamespace(k=2.0)
    defined = extend.define("scaled", lambda x: x * config.k, lambda g, out, x: g * config.k)
    custom = primitive(lambda x: x * config.k, lambda g, out, x: g * config.k)
    for op in (defined, custom):
        f = jit(value_and_grad(op), "numpy")
        for config.k in (2.0, 3.0):
            assert f(5.0) == (5 * config.k, config.k)


def test_a_rule_of_the_users_on_a_function_of_numpys():
    config = types.SimpleNamespace(k=2.0)
    op = extend.define("steep", np.positive, lambda g, out, x: g * config.k, source="+{0}", kind="elementwise")
    f = jit(grad(op), "numpy")
    for config.k in (2.0, 3.0):
        assert f(5.0) == config.k


def test_an_optimiser_with_python_state_of_its_own():
    class Counting(nn.Optimizer):
        def new_state(self, p):
            return {"count": 0}

        def update(self, w, g, lr, state):
            state["count"] += 1
            return w - lr * g / state["count"]

    model = nn.Linear(3, 2, rng=0)
    with pytest.raises(TraceError, match="changed"):
        jit(make_step(model, Counting(model.parameters(), 0.1)), "numpy")(X, Y)


def test_the_forward_function_of_a_primitive_may_have_effects_of_its_own():
    log, rng = [], np.random.default_rng(0)

    def noisy(x):
        log.append(time.time())
        return x + rng.normal()

    op = primitive(noisy)
    f = jit(lambda x: op(x), "numpy")
    assert_array_equal([f(0.0) for _ in range(3)], np.random.default_rng(0).normal(size=3))
    assert (len(log), f.compilations) == (3, 1)


def test_scientific_code_compiles_once():
    prior, options = stats.norm(1, 2), argparse.Namespace(order=3, folder=Path())
    joint, width = stats.multivariate_normal(np.zeros(3)), functools.cache(lambda n: np.hanning(n))

    def f(x):
        from scipy.linalg import toeplitz

        table = np.zeros((3, 3))
        table[0] = special.gammaln([1, 2, 3]) + stats.gamma.logpdf(2.0, options.order) + stats.t(4).pdf(0.5)
        table += linalg.expm(toeplitz(width(3))) * prior.logpdf(0.5) * joint.pdf(X[0])
        return x @ table + np.r_[1, 2:4] + np.finfo(float).eps + sys.float_info.epsilon

    compiled = jit(f, "numpy")
    for k in range(3):
        assert_allclose(f(X * k), compiled(X * k))
    assert compiled.compilations == 1
    prior.args = (2, 2)
    assert_allclose(compiled(X), f(X))


def test_a_warning_is_no_reason_to_refuse():
    with pytest.warns(RuntimeWarning, match="divide"):
        assert jit(lambda x: x + np.log(0.0), "numpy")(1.0) == -np.inf


def test_a_step_that_searches_its_model_sees_new_parameters_and_no_counters():
    class Model(nn.Module):
        def __init__(self):
            self.w, self.extra, self.history, self.epoch = nn.Parameter(1.0), None, [], 0

    model = Model()
    f = jit(lambda: sum(model.parameters()), "numpy")
    for model.epoch in range(3):
        model.history.append(0.5)
        assert f().item() == 1
    assert f.compilations == 1
    model.extra = nn.Parameter(2.0)
    assert f().item() == 3
    model.history.append(nn.Parameter(4.0))
    assert f().item() == 7
    model.new = nn.Parameter(8.0)
    assert f().item() == 15


@pytest.mark.parametrize("size", [4, None])
def test_a_cached_result_is_state_too(size):
    config = types.SimpleNamespace(k=2.0)
    table = functools.lru_cache(size)(lambda n: np.full(n, config.k))
    f = jit(lambda x: x * table(1)[0], "numpy")
    assert f(1.0) == 2
    table(1).fill(3)
    assert f(1.0) == f(1.0) == 3 and f.compilations == 2
    config.k = 4.0
    table.cache_clear()
    table(1)
    assert f(1.0) == 4


def test_a_closure_of_code_that_the_call_also_makes_closures_of():
    def scaler(config):
        return lambda x: x * config.k

    config = types.SimpleNamespace(k=2)
    earlier = scaler(config)
    f = jit(lambda x: scaler(types.SimpleNamespace(k=1))(x) * earlier(1), "numpy")
    assert f(1.0) == 2
    config.k = 3
    assert f(1.0) == 3


@pytest.mark.parametrize("wrap", [jit, grad])
def test_an_attribute_given_to_one_of_our_wrappers(wrap):
    wrapper = wrap(np.sin)
    f = jit(lambda x: x * wrapper.scale, "numpy")
    for wrapper.scale in (2, 3):
        assert f(1.0) == wrapper.scale


def test_a_function_that_dispatches_may_gain_a_case():
    weight = functools.singledispatch(lambda option: 2)
    f = jit(lambda x: x * weight("a"), "numpy")
    assert f(1.0) == 2
    weight.register(str, lambda option: 3)
    assert f(1.0) == 3


def test_a_method_of_nn_may_be_patched(monkeypatch):
    f = jit(nn.Sequential(nn.Linear(3, 3)), "numpy")
    f(X)
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: -x)
    assert_array_equal(f(X), -X)


def test_arrays_that_are_compared_by_identity():
    def f(a, b):
        return a + b + (a is b) + 10 * (a is X)

    compiled, other = jit(f, "numpy"), X.copy()
    for a, b in ((other, X + 1), (other, other), (X, other), (X + 1, X + 2), (X, X)):
        assert_array_equal(compiled(a, b), f(a, b))
