"""Runs that earlier versions pickled in the middle of training."""

import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("version", ["0_1", "0_2"])
def test_a_pickled_run_resumes_exactly(version, monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    maker = import_module("make_pickle_fixtures")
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
