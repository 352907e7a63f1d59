"""What earlier versions saved: runs in the middle of training, and models that hold the library's own objects."""

import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import nn
from autograd import Tensor, extend, grad
from autograd.scipy import stats

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def maker(monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    return import_module("make_pickle_fixtures")


@pytest.mark.parametrize("version", ["0_1", "0_2"])
def test_a_pickled_run_resumes_exactly(version, maker):
    run, as_it_went_on = pickle.loads((DATA / f"training_{version}.pickle").read_bytes())
    unbroken = maker.start(whole=version != "0_1")

    counts, w = run["tensors"]
    assert (counts.tolist(), counts.requires_grad, w.name, w.dtype) == ([1, 2], False, "w", np.float32)
    (w * counts).sum().backward()
    assert_equal(w.grad, [[1 + 1, 3 + 2]])
    for name, figures in vars(unbroken["history"]).items():
        assert_allclose(getattr(run["history"], name), figures, rtol=1e-10)

    resumed = maker.finish(run)
    for expected in (as_it_went_on, maker.finish(unbroken)):
        assert list(resumed) == list(expected)
        for name, array in resumed.items():
            assert_allclose(array, expected[name], rtol=1e-9, err_msg=name)


def test_pickles_of_moved_and_rebuilt_objects_open(maker, maybe_jit):
    model, slope, functions, table = pickle.loads((DATA / "held_0_2.pickle").read_bytes())
    assert_allclose(maybe_jit(grad(model))(np.array([0.5, 1.5])), slope)
    assert type(model.op) is type(maker.Holder().op) and model.op.facts.reach is maker.reach
    assert functions == maker.functions()
    assert str(table) == str(nn.summary(nn.MLP([4, 2], rng=0), maker.X))


def test_a_file_that_describes_rebuilt_objects_loads(maker):
    nn.load(maker.holder_for_a_file(), DATA / "held_0_2.safetensors")


def test_such_a_file_still_refuses_another_model(maker):
    for name, other in [
        ("joint", stats.multivariate_normal(np.arange(2) + 1)),
        ("joint", stats.multivariate_normal),
        ("priors", [np.tanh, *maker.Holder().priors[1:]]),
        ("density", stats.multivariate_normal(np.zeros(2)).pdf),
        ("cdf", stats.t(Tensor(4.0)).cdf),
        ("link", stats.norm.sf),
        ("op", extend.define("other", maker.cube, maker.cube_rule)),
        ("op", extend.define("cube", maker.size, maker.cube_rule)),
        ("quiet", np.tanh),
    ]:
        with pytest.raises(ValueError, match=rf": {name}\S* is .* in the file"):
            nn.load(maker.holder_for_a_file(**{name: other}), DATA / "held_0_2.safetensors")


@pytest.mark.parametrize("stats", ["scipy.stats", "autograd.scipy.stats"])
def test_a_file_tells_frozen_distributions_apart(stats, tmp_path):
    def holding(family, *args):
        model = nn.Linear(1, 1)
        model.prior = getattr(pytest.importorskip(stats), family)(*args)
        return model

    nn.save(holding("norm", 0, 1), path := tmp_path / "model.safetensors")
    nn.load(holding("norm", 0, 1), path)
    for other in (holding("norm", 1, 2), holding("laplace", 0, 1)):
        with pytest.raises(ValueError, match=r"prior is norm\(0=0, 1=1\) in the file"):
            nn.load(other, path)
