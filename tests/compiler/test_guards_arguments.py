"""Arguments reach a compiled function as they reach the plain one."""

import collections
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from autograd import jit

X = np.random.default_rng(0).normal(size=(6, 3))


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


def test_arrays_that_are_compared_by_identity():
    def f(a, b):
        return a + b + (a is b) + 10 * (a is X)

    compiled, other = jit(f, "numpy"), X.copy()
    for a, b in ((other, X + 1), (other, other), (X, other), (X + 1, X + 2), (X, X)):
        assert_array_equal(compiled(a, b), f(a, b))
