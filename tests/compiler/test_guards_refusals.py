"""What a program could not replay raises TraceError, with the user's line and with nothing changed."""

import collections
import enum
import functools
import logging
import math
import os
import random
import time
import types
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nn
from autograd import Tensor, TraceError, grad, jit, primitive

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), RNG.integers(2, size=6)
COUNTER, PATH = 0, Path(__file__)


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


def _bump_global(x):
    global COUNTER
    COUNTER += 1
    return x


def _import_inside(x):
    import time

    return x * time.time()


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
    "roots": lambda x: np.roots(x.detach()),
    "shape that depends": lambda x: x[x > 0],
    r"np\.random\.rand.*random numbers": lambda x: x * np.random.rand(),
    "RNG.*random numbers": lambda x: x * RNG.normal(),
    "`random.*random numbers": lambda x: x * random.random() if x.size > 9 else x,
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
    "changed `HOLDER.last`": lambda x: setattr(HOLDER, "last", x),
    "changed `BUFFER`": lambda x: BUFFER.fill(1),
    "changed `COUNTER`": _bump_global,
    "rvs.*random numbers": lambda x: x * stats.norm.rvs(),
    "`np.random` is.*random numbers": lambda x: x * stats.bootstrap([X[0]], np.mean, n_resamples=9).standard_error,
    "RNG` is.*random numbers": lambda x: x * RNG.spawn(1)[0].normal(),
    "np.random` is a raw": lambda x: x * getattr(np, "RANDOM".lower()).normal(),
    "isinstance": lambda x: x * (type(x.data) is np.ndarray),
    "stand-in": lambda x: x * (type(x.data).__name__ == "ndarray"),
    "item.*needs a value": _swallow,
    "caught an error": _catch_linalg,
    "returned a object": lambda x: object(),
}


@pytest.mark.parametrize(("cause", "f"), REFUSED.items(), ids=list(REFUSED))
def test_what_cannot_be_replayed_is_refused_with_the_line(cause, f):
    x = nn.Parameter([1.0])
    x.grad = [0]
    with pytest.raises(TraceError, match=rf'(?s){cause}.*File ".*test_guards_refusals.py", line \d+'):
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


def test_a_refusal_gives_back_the_draws():
    rng = np.random.default_rng(0)
    with pytest.raises(TraceError, match="random numbers"):
        jit(lambda x: x + rng.normal(), "numpy")(1.0)
    assert rng.normal() == np.random.default_rng(0).normal()


def test_code_that_the_walk_did_not_lead_to_never_runs():
    log = []
    hidden = np.frompyfunc(lambda k: log.append(k) or 2.0, 1, 1)

    def f(x):
        try:
            return x * hidden(1)
        except Exception:
            return x

    with pytest.raises(TraceError, match=r"lambda.*cannot follow"):
        jit(f, "numpy")(1.0)
    assert log == []


def test_a_rule_may_not_read_what_its_forward_function_keeps():
    kept = {}

    def forward(x):
        kept["slope"] = 2 * float(x)
        return x * x

    with pytest.raises(TraceError, match="changed `kept"):
        jit(grad(primitive(forward, lambda g, out, x: g * kept["slope"])), "numpy")(3.0)
    assert kept == {}


def test_no_stand_in_is_left_behind():
    class Model(nn.Module):
        shared = None

        def __init__(self):
            self.w, self.seen, self._state = nn.Parameter(1.0), collections.deque(), {"inner": []}

        @functools.cached_property
        def doubled(self):
            return 2 * self.w

    model, name = Model(), "dynamic"
    cached = functools.cache(lambda: 2 * model.w)
    before = dict(vars(model))
    for f in (
        lambda x: model.doubled * x,
        lambda x: setattr(model, name, x),
        lambda x: vars(model).update(last=x),
        lambda x: setattr(type(model), "shared", x),
        lambda x: model.seen.append(x),
        lambda x: model._state["inner"].append(x),
        lambda x: cached() * x,
        lambda x: model.eval() and None,
    ):
        with pytest.raises(TraceError, match="changed"):
            jit(f, "numpy")(1.0)
        assert vars(model).keys() == before.keys() and model.training
        assert (Model.shared, list(model.seen), model._state) == (None, [], {"inner": []})
        assert cached.cache_info().currsize == 0
