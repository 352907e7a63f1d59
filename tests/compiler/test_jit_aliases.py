"""What shares memory in a plain call shares it in a compiled one. Each test runs eagerly too, as its own oracle."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nn
from autograd import Tensor, TraceError, jit, no_grad, scan


@pytest.mark.parametrize("kind", [np.array, Tensor])
def test_results_share_memory_with_arguments_and_each_other(maybe_jit, kind):
    @maybe_jit
    def f(x):
        y = x + 1
        return y[1:], x, {"twice": [y, y]}, x[::-1], x + 1

    for _ in range(2):
        x = kind([0.0, 0.0])
        tail, same, rest, reverse, apart = f(x)
        tail[0], reverse[0] = 7, 9
        assert same is x and rest["twice"][0] is rest["twice"][1]
        assert [x.tolist(), rest["twice"][0].tolist(), apart.tolist()] == [[0, 9], [1, 7], [1, 1]]


def test_a_captured_array_comes_back_itself_and_a_constant_anew(maybe_jit):
    captured = np.zeros(2)
    f = maybe_jit(lambda: (captured[:1], np.ones(2)))
    for _ in range(2):
        head, ones = f()
        assert ones.tolist() == [1, 1]
        head += 1
        ones[0] = 9
    assert captured.tolist() == [2, 0]


def test_stored_values_share_memory_with_no_argument_or_result(maybe_jit):
    p, x = nn.Parameter([1.0, 2.0]), np.zeros(2)

    @maybe_jit
    def f(x):
        p.data = x
        return x * 1

    f(x)[0], x[1] = 9, 5
    assert p.tolist() == [0, 0]


def test_a_step_may_return_its_parameter(maybe_jit):
    @maybe_jit
    def step(w):
        w.grad = None
        (w * w).backward()
        with no_grad():
            w -= 0.25 * w.grad
        return w

    w = first = nn.Parameter(8.0)
    for _ in range(3):
        w = step(w)
    assert w is first and w.item() == 1


def test_a_captured_view_gets_its_gradient(maybe_jit):
    w = nn.Parameter([1.0, 2.0])
    tail = w[1:]
    f = maybe_jit(lambda k: (k * tail).sum().backward())
    assert [(f(k), tail.grad.tolist())[1] for k in (3.0, 4.0)] == [[3], [4]]
    assert_array_equal(w.grad, [0, 7])


def test_held_data_and_grad_show_edits_until_they_are_replaced(maybe_jit):
    w = nn.Parameter([8.0])
    w.grad = [4.0]
    data, g = w.data, w.grad

    @maybe_jit
    def edit():
        w.grad *= 0.5
        w.data -= w.grad

    @maybe_jit
    def replace():
        w.data[0] += 10
        w.data, w.grad = w.data * 2, w.grad * 2

    edit(), edit()
    assert (data[0], g[0], w.item()) == (5, 1, 5)
    data[0] = 0
    replace(), edit()
    assert (data[0], g[0], w.item()) == (10, 1, 19)


def test_edited_data_that_is_also_an_argument_is_refused(backend):
    w = Tensor([1.0])

    def f(x):
        w.data += 1
        return x * 1

    compiled = jit(f, backend)
    assert compiled(np.zeros(1)) == 0
    with pytest.raises(TraceError, match="by another name"):
        compiled(w.data)
    assert w.item() == 2


def test_views_among_the_results_keep_their_gradients_and_names(maybe_jit):
    w = nn.Parameter([1.0, 2.0])

    @maybe_jit
    def f(x):
        a, b = np.split(w * x, 2)
        a.name = "a"
        (a * b).sum().backward()
        return a, b

    assert [(t.name, t.grad.tolist()) for t in f(np.ones(2))] == [("a", [2]), (None, [1])]


def test_a_reshape_that_copies_at_one_call_shares_nothing_there(maybe_jit):
    f, x = maybe_jit(lambda x: (y := x * 1, y.reshape(-1))), np.ones((2, 2))
    assert np.shares_memory(*f(x)) and not np.shares_memory(*f(x.T))


def test_a_returned_gradient_is_the_tensors_own(maybe_jit):
    w = nn.Parameter([1.0])
    maybe_jit(lambda: ((3 * w).sum().backward(), w.grad)[1])()[0] += 1
    assert w.grad == 4


def test_a_captured_views_gradient_is_read_and_cleared(maybe_jit):
    tail = nn.Parameter([1.0, 2.0])[1:]
    (3 * tail).sum().backward()

    @maybe_jit
    def take():
        g, tail.grad = tail.grad, None
        return g

    assert (take().tolist(), take()) == ([3], None)


def test_copies_and_carries_are_no_aliases(maybe_jit):
    x = np.zeros(2)
    results = maybe_jit(lambda x: (copy.copy(x), copy.deepcopy(x), scan(lambda c, _: (c, c * 2), x, length=3)[0]))(x)
    assert all(y.tolist() == [0, 0] and not np.shares_memory(x, y) for y in results)
