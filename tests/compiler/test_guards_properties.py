"""Drawn programs, compiled and eager: ways of reaching Python state, and models with state of their own."""

import collections
import copy
import dataclasses
import functools
import operator
import types

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nn
from autograd import jit

# Each way of keeping a thing: how to wrap `v`, the expressions that get it from `{}`, and how to replace it in `box`.
ATTRIBUTE = [
    "{}.k",
    "getattr({}, 'k')",
    "getattr({}, 'k', 'relu')",
    "getattr({}, NAME)",
    "option({}, 'k')",
    "operator.attrgetter('k')({})",
    "get_k({})",
    "(lambda o: o.k)({})",
    "[o.k for o in [{}]][0]",
    "by_match({})",
    "aliased_getattr({}, NAME)",
]
OWN_ATTRIBUTE = [*ATTRIBUTE, "vars({})['k']", "{}.__dict__[NAME]"]
ITEM = ["{}['k']", "{}[NAME]", "{}.get('k')", "{}.get('k', 0)", "[*{}.values()][0]", "dict(**{})['k']"]
WAYS = [
    ("types.SimpleNamespace(k=v)", [*OWN_ATTRIBUTE, "copy.copy({}).k"], "box.k = v"),
    ("Plain(v)", [*OWN_ATTRIBUTE, "{}.method()", "{}.field", "{}()", "{}[0]", "{}.forwarded", "-{}"], "box.k = v"),
    ("Slotted(v)", [*ATTRIBUTE, "dataclasses.replace({}).k"], "box.k = v"),
    ("type('Made', (), {'k': staticmethod(v)})", ATTRIBUTE, "box.k = staticmethod(v)"),
    ("type('Base', (), {'k': staticmethod(v)})()", ATTRIBUTE, "box.k = v"),
    ("subclass_of(v)()", ATTRIBUTE, "type(box).k = staticmethod(v)"),
    ("with_k(types.ModuleType('settings'), v)", OWN_ATTRIBUTE, "box.k = v"),
    ("with_k(lambda: None, v)", OWN_ATTRIBUTE, "box.k = v"),
    ("with_k(nn.Sequential(), v)", OWN_ATTRIBUTE, "box.k = v"),
    ("{'k': v}", ITEM, "box['k'] = v"),
    ("collections.OrderedDict(k=v)", ITEM, "box['k'] = v"),
    ("collections.UserDict(k=v)", ITEM, "box['k'] = v"),
    ("collections.ChainMap({}, {'k': v})", ITEM, "box['k'] = v"),
    ("[v]", ["{}[0]", "{}[-1]", "next(iter({}))"], "box[0] = v"),
    ("[0] * 20 + [v]", ["{}[-1]"], "box.append(v)"),
    ("collections.deque([v])", ["{}[0]"], "box.appendleft(v)"),
    ("closure(v)", ["{}()"], "box.__closure__[0].cell_contents = v"),
    ("lambda k=v: k", ["{}()"], "box.__defaults__ = (v,)"),
    ("lambda *, k=v: k", ["{}()"], "box.__kwdefaults__['k'] = v"),
    ("functools.partial(lambda k: k, k=v)", ["{}()"], "box.keywords['k'] = v"),
    ("Plain(v).method", ["{}()"], "box.__self__.k = v"),
    ("(v,)", ["{}[0]"], None),
    ("Pair(v, 0)", ["{}.k"], None),
    ("types.MappingProxyType({'k': v})", ITEM, None),
    ("{'k': v}.get", ["{}('k')"], "box.__self__['k'] = v"),
]
HELPERS = """
NAME, Pair, get_k, aliased_getattr = "k", collections.namedtuple("Pair", "k other"), operator.attrgetter("k"), getattr

class Plain:
    def __init__(self, k): self.k = k
    def method(self): return self.k
    field = property(method)
    __call__ = __neg__ = method
    def __getitem__(self, _): return self.k
    def __getattr__(self, name):
        if name != "forwarded": raise AttributeError(name)
        return self.k

@dataclasses.dataclass(slots=True)
class Slotted:
    k: object

def option(owner, name): return getattr(owner, name, "relu")
def subclass_of(v): return type("Sub", (type("Base", (), {"k": staticmethod(v)}),), {})
def closure(v): return lambda: v
def with_k(owner, v):
    owner.k = v
    return owner
def by_match(owner):
    match owner:
        case object(k=k): return k
"""
MODULES = {module.__name__: module for module in (collections, copy, dataclasses, functools, operator, types, nn)}
STEPS = [(make, read, write) for make, reads, write in WAYS for read in reads]


def check_chain(steps, as_argument):
    """Nest the ways around a number. Then replace what each of them holds, from the inside out."""
    scope = {"__name__": __name__, **MODULES}
    exec(HELPERS, scope)

    def nest(v, count):
        boxes = [v]
        for make, _, _ in steps[:count]:
            boxes.append(eval(f"lambda v: {make}", scope)(boxes[-1]))
        return boxes

    boxes, expression = nest(2, len(steps)), "root"
    for _, read, _ in reversed(steps):
        expression = f"({read.format(expression)})"
    scope["root"] = boxes[-1]
    f = eval(f"lambda x{', root' if as_argument else ''}: x * {expression}", scope)
    compiled, args = jit(f, "numpy"), (1.0, boxes[-1]) if as_argument else (1.0,)
    assert compiled(*args) == compiled(*args) == 2 and compiled.compilations == 1
    for depth, (_, _, write) in enumerate(steps):
        if write:
            exec(write, {"box": boxes[depth + 1], "v": nest(3 + depth, depth)[-1]})
            assert compiled(*args) == f(*args) == 3 + depth


@pytest.mark.parametrize("as_argument", [False, True])
def test_each_way_of_reaching_state(as_argument):
    for step in STEPS:
        check_chain([step], as_argument)


@settings(max_examples=max(150, settings.default.max_examples))
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=4), st.booleans())
def test_chains_of_ways_of_reaching_state(steps, as_argument):
    check_chain(steps, as_argument)


def running_mean(model, h):
    model.mean = 0.9 * model.mean + 0.1 * h.detach().mean()
    return h - model.mean


def counted(model, h):
    model.stats["calls"] += 1
    return h * (1 + 1 / model.stats["calls"])


def written_in_place(model, h):
    model.array *= 0.99
    return h + model.array


def kept(model, h):
    model.last = h.detach()
    return h


LAYERS = {
    "global noise": lambda model, h: h + 0.1 * np.random.randn(*h.shape),
    "own noise": lambda model, h: h + 0.1 * model.rng.normal(size=h.shape),
    "running mean": running_mean,
    "counted": counted,
    "written in place": written_in_place,
    "kept": kept,
    "dropout": lambda model, h: model.dropout(h),
    "setting": lambda model, h: h * model._gain,
    "table": lambda model, h: h * model.stats["scale"],
    "activation": lambda model, h: model.activation(h),
    "optional": lambda model, h: h + getattr(model, "shift", 0),
}
CHANGES = {
    "dropout": lambda model: setattr(model.dropout, "p", model.dropout.p / 2),
    "setting": lambda model: setattr(model, "_gain", model._gain * 0.9),
    "table": lambda model: model.stats.update(scale=model.stats["scale"] + 0.1),
    "activation": lambda model: setattr(model, "activation", nn.relu),
    "optional": lambda model: setattr(model, "shift", 0.5),
}


class Drawn(nn.Module):
    def __init__(self, layers):
        self.first, self.second, self.dropout = nn.Linear(2, 3, rng=0), nn.Linear(3, 1, rng=1), nn.Dropout(0.4, rng=2)
        self.steps, self.rng, self.activation = [LAYERS[name] for name in layers], np.random.default_rng(3), nn.tanh
        self.mean, self._gain, self.stats, self.array = 0.0, 1.0, {"calls": 0, "scale": 1.0}, np.ones(3)

    def forward(self, x):
        h = self.first(x)
        for step in self.steps if self.training else ():
            h = step(self, h)
        return self.second(h)


@settings(max_examples=settings.default.max_examples // 4)
@given(st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=3))
@example(["global noise"])
@example(["running mean"])
@example(list(CHANGES))
def test_a_long_fit_is_the_eager_loop(layers):
    x, epochs, results = np.random.default_rng(4).normal(size=(170, 2)), 3, []  # 510 steps, which fit compiles
    y = x[:, :1] * x[:, 1:]
    for calls in (1, epochs):  # a call for each epoch is too short to compile
        np.random.seed(5)
        model, order, losses = Drawn(layers), np.random.default_rng(6), []
        options = {"loss": nn.mse_loss, "optimizer": nn.SGD(model.parameters(), 0.01), "batch_size": 1, "rng": order}

        def reconfigure(history, model=model):
            for name in sorted(CHANGES.keys() & set(layers)):
                CHANGES[name](model)

        for _ in range(calls):
            losses += nn.fit(model, x, y, epochs=epochs // calls, on_epoch=reconfigure, progress=False, **options).loss
        state = [float(model.mean), model.stats["calls"], *model.array, model.rng.normal(), np.random.randn()]
        results.append([*losses, *state, *model.first.weight.numpy().ravel()])
    assert_allclose(*results, rtol=1e-9)
