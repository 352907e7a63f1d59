"""A graph that was left behind says so, wherever its result has been since."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

import nn
from autograd import Tensor, grad, jit, no_grad


def pickled(x):
    return pickle.loads(pickle.dumps(x))


def written(x):
    y = np.zeros_like(x)
    y[0] = x[0]
    return y


JOURNEYS = {
    "as it is": lambda y: y,
    "arithmetic": lambda y: np.sin(y)[::-1] + 1,
    "a copy": copy.copy,
    "a deep copy": copy.deepcopy,
    "a pickle": pickled,
    "another jit": jit(lambda y: y * 2, "numpy"),
    "unchanged through another jit": jit(lambda y: y, "numpy"),
    "a write": written,
}


@pytest.mark.parametrize("journey", JOURNEYS.values(), ids=list(JOURNEYS))
@pytest.mark.parametrize("part", [lambda f: jit(f, "numpy")(), lambda f: pickled(f())], ids=["jit", "pickle"])
def test_a_backward_pass_that_reaches_it_raises(part, journey):
    encoder, w = nn.Parameter([1.0, 2.0]), nn.Parameter(3.0)
    y = journey(part(lambda: encoder * 2))
    assert not y.requires_grad and np.asarray(y).shape == (2,)

    def train(y):
        (y * w).sum().backward()

    for attempt in (train, jit(train, "numpy"), lambda y: y.sum().backward()):
        with pytest.raises(RuntimeError, match="left behind"):
            attempt(y)
    assert encoder.grad is w.grad is None
    train(y.detach())
    assert w.grad == grad(lambda w: (y * w).sum())(3.0) == y.numpy().sum()


def test_a_step_that_trains_one_model_and_returns_anothers_result(backend):
    generator, critic = nn.Linear(2, 2, rng=0), nn.Linear(2, 1, rng=1)

    def critic_step(z):
        fake = generator(z)
        critic(fake.detach()).sum().backward()
        return fake

    with pytest.raises(RuntimeError, match="left behind"):
        critic(jit(critic_step, backend)(np.ones(2))).sum().backward()


def test_what_needed_no_gradient_is_not_marked(backend):
    w = nn.Parameter(3.0)
    for constant in (jit(no_grad()(lambda: w * 2), backend)(), pickled(w.detach() * 2)):
        w.grad = None
        (constant * w).backward()
        assert w.grad == 6


def test_adding_up_compiled_losses_builds_no_graph():
    w = nn.Parameter(3.0)
    step = jit(lambda: w * w, "numpy")
    total = sum(step() for _ in range(5))
    assert float(total) == 45 and not total.node.parents


@pytest.mark.parametrize("order", [1, -1])
def test_a_result_deep_copied_with_its_leaf(order):
    x, other = Tensor(2.0, requires_grad=True), Tensor(1.0, requires_grad=True)
    with pytest.raises(RuntimeError, match="deep-copied together"):
        copy.deepcopy((x, x * x)[::order])[::order][1].backward()
    copy.deepcopy((other, x * x)[::order])[::order][1].backward()
    assert x.grad == 4


@pytest.mark.parametrize("leave", [lambda y: y.item(), lambda y: y.tolist()[0][0]])
def test_code_written_for_arrays_cannot_leave_the_graph_unawares(leave):
    with pytest.raises(TypeError, match=r"inside grad.*t\.detach\(\)"):
        grad(lambda x: leave(x[None] @ x[:, None]) + x[0])(np.ones(3))
    assert grad(lambda x: leave((x[None] @ x[:, None]).detach()) * x[0])(np.ones(3)).tolist() == [3, 0, 0]


def test_a_pickle_from_release_0_1_opens_whole():
    """It holds a Linear layer with w = [[1, 2]] and b = [3], its SGD and the layer compiled, after a backward pass."""
    layer, opt, compiled = pickle.loads((Path(__file__).parents[1] / "data/release_0_1.pickle").read_bytes())
    opt.step()
    assert (layer.weight.tolist(), layer.weight.name, compiled(np.ones(2)).tolist()) == ([[0.5, 1.5]], "weight", [4.5])
    assert len(layer.parameters()) == 2


def write(array, index, x):
    array[index] = x
    return array.sum()


@pytest.mark.parametrize("index", [0, slice(1)])
@pytest.mark.parametrize(("start", "cure"), [(20, "Start it with floats"), (20.0, r"np\.copy\(a\)")])
def test_a_write_into_an_ndarray_names_its_cure(maybe_jit, index, start, cure):
    with pytest.raises(TypeError, match=cure):
        maybe_jit(grad(lambda x: write(np.full(3, start), index, x)))(1.5)


def test_a_root_finder_names_its_cure():
    with pytest.raises(TypeError, match=r"brentq.*Import it from autograd.scipy"):
        grad(lambda a: brentq(lambda z: z**3 - a, 0, 2))(1.0)
