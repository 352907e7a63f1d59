"""The Tensor and its graph: the faults that autograd engines are known for, and the promises that rule them out."""

import copy
import gc
import math
import pickle
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from autograd import Tensor, draw, grad, no_grad, primitive


def leaf(data, **options):
    return Tensor(data, requires_grad=True, **options)


def gradient(f, x):
    x = leaf(x)
    np.sum(f(x)).backward()
    return x.grad.tolist()


def test_shared_node():
    x = leaf(2)
    u = 3 * x
    (u * u + u).backward()
    assert (x.grad, u.grad) == (39, 13)


def test_a_deep_graph_is_differentiated_printed_drawn_copied_and_freed():
    y = x = leaf(1.0)
    for _ in range(100_000):
        y = y + x
    y.backward()
    assert x.grad == 100_001
    assert repr(y) == "Tensor(100001., requires_grad=True)"
    assert "99,990 operations left out" in draw(y).source
    assert pickle.loads(pickle.dumps(y)).item() == copy.deepcopy(y).item() == 100_001
    start = weakref.ref(x.node)
    del x, y
    gc.collect()
    assert start() is None


def test_leaves_accumulate_and_results_hold_the_latest():
    x = leaf(2.0)
    square = x * x
    y = square * x
    y.backward()
    assert (x.grad, square.grad) == (12, 2)
    y.backward()
    assert (x.grad, square.grad) == (24, 2)


def test_accumulation_over_graphs():
    w = leaf(1.0)
    (2 * w).backward()
    (5 * w).backward()
    assert w.grad == 7
    w.grad = None
    (3 * w).backward()
    assert w.grad == 3


def test_broadcasting():
    a, b = leaf([[1], [2]]), leaf([10, 20, 30])
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([[60], [60]], [3, 3, 3])
    assert gradient(lambda x: np.broadcast_to(x, (5, 2)), [1, 1]) == [5, 5]


def test_repeated_index():
    assert gradient(lambda x: x[[2, 0, 2, 2]], [1, 2, 3]) == [1, 0, 3]
    for width in (2, 300):
        assert gradient(lambda x: x[[[2, 0], [-1, 2]]], np.ones((3, width))) == [[1] * width, [0] * width, [3] * width]


def test_numpy_and_pandas_on_the_left():
    assert gradient(lambda t: np.array([2.0, 3.0]) * t, [1, 1]) == [2, 3]
    assert gradient(lambda t: np.float64(2) - t, [1, 1]) == [-1, -1]
    assert gradient(lambda t: pd.Series([2, 3]) * t, [1, 1]) == [2, 3]
    assert gradient(lambda t: pd.DataFrame({"a": [1.5], "b": [True]}) * t, [1, 1]) == [1.5, 1]


def test_float32_stays_float32():
    x = leaf([1, 2, 4], dtype=np.float32)
    y = (np.log2(x) * 2.5).max()
    y.backward()
    assert y.dtype == x.grad.dtype == np.float32
    x.grad = None
    (x * np.ones(3)).sum().backward()
    assert x.grad.dtype == np.float32


@pytest.mark.parametrize("shape", [(1_000_000, 2), (1000, 1000, 2)])
def test_a_long_float32_sum_keeps_its_digits(shape, maybe_jit):
    slope = maybe_jit(grad(lambda b, x: np.mean((x + b) ** 2)))(np.zeros(2, np.float32), np.ones(shape, np.float32))
    assert slope == pytest.approx([1, 1], rel=2e-6)


def test_no_cycles():
    gc.disable()
    try:
        x = leaf([1.0, 2.0])
        middle = np.exp(x)[::-1]
        y = np.where(middle > 3, middle, 0).sum()
        y.backward()
        watched = weakref.ref(middle.node)
        del middle
        assert watched() is not None
        del y
        assert watched() is None
    finally:
        gc.enable()


class TestAGradientBelongsToTheForwardValues:
    @pytest.mark.parametrize("size", [1, 5000])
    def test_later_edit_of_an_array(self, size):
        w, a = leaf(1.0), np.full(size, 3.0)
        first = (w * a).sum()
        a[-1] = 10
        second = (w * a).sum()
        a[:] = 0
        first.backward()
        assert w.grad == 3 * size
        second.backward()
        assert w.grad == 6 * size + 7

    def test_later_edit_of_an_index(self):
        x, rows, columns, stop = leaf(np.ones((2, 2))), [0], np.array([1]), np.array(1)
        y = x[rows, columns].sum() + x[1, :stop].sum()
        rows[0], columns[0], stop[...] = 1, 0, 2
        y.backward()
        assert x.grad.tolist() == [[0, 1], [1, 0]]

    def test_data_and_its_views_change_only_the_future(self):
        x = leaf([1.0, 2.0])
        view = x.data[1:]
        before = (x * x).sum()
        view[0] = 5
        after = (x * x).sum()
        view[0] = 9
        assert x.numpy().tolist() == [1, 9]
        before.backward()
        assert x.grad.tolist() == [2, 4]
        x.grad = None
        after.backward()
        assert x.grad.tolist() == [2, 10]

    def test_edit_of_a_result(self):
        x = leaf(0.0)
        y = np.exp(x)
        y.data[...] = 7
        y.backward()
        assert x.grad == 1

    def test_construction_and_reading_copy(self):
        source = np.array([1.0])
        x = leaf(source)
        source[0] = x.numpy()[0] = x.detach().data[0] = 9
        assert x.item() == 1

    def test_a_custom_primitive_cannot_reach_into_the_graph(self):
        reused = np.zeros(1)

        def rule(g, out, x):
            g *= out
            return g

        exp = primitive(lambda x: np.exp(x, out=reused), rule)
        x = leaf([0.0])
        y = exp(x) + x
        exp(leaf([5.0]))
        y.backward()
        assert x.grad == 2

    def test_gradients_are_writable_and_separate(self):
        a, b = leaf([1.0, 2.0]), leaf([3.0, 4.0])
        c = a + b
        c.sum().backward()
        a.grad[0] = 7
        a.grad *= 2
        assert (a.grad.tolist(), b.grad.tolist(), c.grad.tolist()) == ([14, 2], [1, 1], [1, 1])
        a.sum().backward()
        assert a.grad.tolist() == [15, 3]

    def test_an_unchanged_array_is_copied_once(self):
        matrix, h = np.eye(256), leaf(np.ones(256))
        tracemalloc.start()
        for _ in range(200):
            h = matrix.T @ (matrix @ h)
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert used < 6 * matrix.nbytes

    def test_freezing_counts_at_the_time_of_the_forward_pass(self):
        a, b = leaf(2.0), leaf(3.0)
        b.requires_grad = False
        y = a * b + b * b
        b.requires_grad = True
        y.backward()
        assert (a.grad, b.grad) == (3, None)


class TestUpdates:
    def test_through_data(self):
        p = leaf([8.0])
        (p * p).backward()
        p.data -= 0.25 * p.grad
        assert (p * 1).item() == 4

    def test_under_no_grad(self):
        p = same = leaf([8.0])
        (p * p).backward()
        with no_grad():
            p -= 0.25 * p.grad
        assert p is same and p.item() == 4 and p.requires_grad

    def test_while_recording(self):
        p = leaf(1.0)
        with pytest.raises(RuntimeError, match="no_grad"):
            p -= 1
        y = old = p * 2
        y *= 3
        y.backward()
        assert (old.item(), y.item(), p.grad) == (2, 6, 6)

    def test_the_shape_and_dtype_stay(self):
        p = leaf([1.0, 2.0], dtype=np.float32)
        p.data = [3, 4]
        assert p.dtype == np.float32
        with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
            p.data = np.zeros(3)
        with pytest.raises(ValueError, match=r"\(1,\).*\(2,\)"):
            p.grad = [1.0]


def _add_in_place(t):
    array = np.zeros(2)
    array += t


@pytest.mark.parametrize(
    ("leak", "cure"),
    [
        (lambda t: np.asarray(t) * t, r"t\.numpy\(\)"),
        (lambda t: float(t[0]), r"t\.detach\(\)\.item\(\)"),
        (lambda t: math.exp(t[0]), r"np\.exp"),
        (_add_in_place, r"a = a \+ t"),
        (lambda t: np.ones(2).dot(t), "array @ t"),
        (lambda t: np.mean([t[0], t[1]]), r"np\.stack"),
        (lambda t: np.zeros(2).__setitem__(slice(None), t), r"t\.numpy\(\)"),
        (Tensor, "detach"),
        (lambda t: Tensor([1.0], np.float32), "by keyword"),
        (lambda t: t.sum(dim=0), "axis= for dim="),
        (np.roots, r"roots.*primitive"),
        (np.subtract.accumulate, r"subtract\.accumulate.*primitive"),
        (np.spacing, r"spacing.*primitive"),
        (lambda t: np.interp(t, t, t, period=1), r"interp.*period.*primitive"),
        (lambda t: np.exp(t, where=True), r"exp.*where.*primitive"),
        (lambda t: np.pad(t, 1, "mean"), r"pad.*mean.*primitive"),
        (lambda t: t * np.array("a"), "not supported"),
        (lambda t: t.astype(np.float16), "float16"),
        (lambda t: t * np.ma.masked_array([1, 2], [0, 1]), "masked"),
    ],
)
def test_a_gradient_is_never_dropped_silently(leak, cure):
    with pytest.raises(TypeError, match=cure):
        leak(leaf([1.0, 2.0]))


def test_storing_into_an_array_element_is_refused():
    with pytest.raises((ValueError, TypeError)):
        np.zeros(2)[0] = leaf(1.0)


def test_explicit_exits_work():
    t = leaf(1.5)
    assert (t.item(), t.numpy(), t.tolist(), f"{t:.3f}", bool(t > 0)) == (1.5, 1.5, 1.5, "1.500", True)
    assert float(t.detach()) == 1.5
    with no_grad():
        assert math.floor(t) == np.median(t) - 0.5 == 1


def test_copies():
    w = leaf([1.0], name="w")
    twin = copy.deepcopy(w)
    (twin * 2).backward()
    assert (w.grad, twin.grad, twin.name) == (None, 2, "w")
    assert grad(lambda x: copy.deepcopy(x) * copy.copy(x))(3.0) == 6


def test_backward_says_what_is_wrong():
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match=r"scalar.*\(2,\)"):
        (x * 2).backward()
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        (x * 2).backward([1, 2, 3])
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        Tensor(1.0).backward()
    with pytest.raises(TypeError, match="int64"):
        Tensor([1]).requires_grad = True
    assert x.grad is None


def test_a_rule_that_raises_leaves_no_partial_gradient():
    broken = primitive(lambda x: x, lambda g, out, x: 1 / 0)
    x = leaf(1.0)
    with pytest.raises(ZeroDivisionError):
        (broken(x) + x * 2).backward()
    assert x.grad is None


def test_a_loop_over_rows_makes_one_buffer():
    x = leaf(np.ones((2000, 50)))
    y = np.stack([row.sum() * k for k, row in enumerate(x)]).sum()
    tracemalloc.start()
    y.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(x.grad[:, 0], np.arange(2000))
    assert peak < 8 * x.numpy().nbytes


def test_it_prints_like_an_array():
    text = repr(leaf([[1, 2], [3, 4]], dtype=np.float32, name="w"))
    assert text == "Tensor([[1., 2.],\n        [3., 4.]], dtype=float32, requires_grad=True, name='w')"


def test_pandas_objects_that_would_pair_by_label_are_refused():
    w, a = Tensor(2.0, requires_grad=True), pd.Series([1.0, 2.0], ["x", "y"])
    assert (w * a - a).tolist() == [1, 2]
    with pytest.raises(ValueError, match="different indexes"):
        w * a - a[::-1]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_whose_star_means_matmul_is_refused():
    with pytest.raises(TypeError, match="matrix"):
        Tensor(np.eye(2), requires_grad=True) * np.matrix(np.ones((2, 2)))
