"""jit gives what the function gives."""

import functools
import math
import subprocess
import sys
import tracemalloc
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import nn
from autograd import Tensor, grad, jit, no_grad, primitive
from autograd.compiler.jit import MAX_PROGRAMS

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 3)), RNG.integers(2, size=6)


def make_step(model, opt):
    def step(x, y):
        opt.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    return step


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


def test_compiling_may_be_the_first_thing_that_a_process_does():
    code = "from autograd import Tensor, jit; print(jit(lambda x: Tensor(x) * 2, 'numpy')(1.0).item())"
    assert float(subprocess.check_output([sys.executable, "-c", code])) == 2


def test_a_program_keeps_a_broadcast_constant_small(backend):
    row, x = np.arange(500.0), np.ones((2000, 500))
    f = jit(lambda x: (x * np.broadcast_to(row, x.shape)).sum(0), backend)
    f(x[:1])  # loads the compiler
    tracemalloc.start()
    result, held = f(x), tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert_array_equal(result, 2000 * row)
    assert held < x.nbytes / 4
