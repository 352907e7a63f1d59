"""A compiled function never goes stale."""

import dataclasses
import functools
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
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
