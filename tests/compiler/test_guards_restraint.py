"""What a function cannot read or write costs no refusal, no new program and no memory."""

import argparse
import cProfile
import dataclasses
import functools
import gc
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

import nn
from autograd import Tensor, jit, primitive

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 3))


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


def test_a_models_zero_grad_costs_a_compiled_step_no_more_calls_than_an_optimisers():
    model = nn.Sequential(nn.Conv2d(1, 2, 1), np.tanh, nn.flatten, nn.MLP([2, 3, 2], dropout=0.1))
    opt, counts = nn.SGD(model.parameters(), 0.1), []
    for owner in (model, opt):
        f = jit(lambda owner=owner: owner.zero_grad(), "numpy")
        f()
        with cProfile.Profile() as profile:
            f()
        counts.append(sum(entry.callcount for entry in profile.getstats() if not isinstance(entry.code, str)))
    assert counts[0] == counts[1]
