"""Features that meet: writes, complex numbers, masks, vmap, scan, nested transforms and both back ends."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from test_properties import difference
from test_scan import python_loop

from autograd import Tensor, TraceError, grad, jit, jvp, scan, vmap


def python_map(f):
    return lambda rows: np.stack([f(row.copy()) for row in rows])


def through_a_view(a, b, loop, each):
    a = a.copy()
    a.reshape(2, 2).T[0] *= np.cos(b[1:3])
    return a


def through_the_parts(a, b, loop, each):
    z = np.exp(1j * a)
    z.imag[1:] += b[:-1]
    return np.abs(z + 3) - 3


def overwritten(a, b, loop, each):
    y = np.sqrt(a - 0.0123)  # NaN where it will not count
    y[a < 0.1123] = 0.25
    return y


def filled(a, b, loop, each):
    u = np.zeros_like(a)
    for i in range(1, 4):
        u[i] = np.sin(u[i - 1] + a[i] * b[i])
    return u


STEPS = [  # each gives a real vector from two earlier ones
    through_a_view,
    through_the_parts,
    overwritten,
    filled,
    lambda a, b, loop, each: np.where(a > 0.1123, np.log(a), b) / 2,
    lambda a, b, loop, each: np.fft.ifft(np.fft.fft(a) * np.exp(1j * b)).real,
    lambda a, b, loop, each: loop(lambda z, x: (z * np.exp(1j * x), z.imag), b[0] + 1j * b[1], a)[1],
    lambda a, b, loop, each: each(lambda row: through_a_view(row, b, loop, each))(np.outer(a, b)).mean(0),
    lambda a, b, loop, each: loop(lambda c, x: (overwritten(c + x, b, loop, each), x), a, b)[0],
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("way", ["eager", "numpy", "native"])
def test_random_programs_against_loops_on_plain_arrays(way):
    @settings(max_examples=settings.default.max_examples // 8)
    @given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=3), st.booleans(), st.integers(0, 999))
    def check(steps, scan_outside, seed):
        def program(loop, each):
            def body(a, b):
                for step in steps:
                    a, b = step(a, b, loop, each), a
                return a

            def mapped_in_a_loop(carry, x):
                return each(lambda row: body(row, x))(carry), np.sum(carry * x)

            def f(xs):
                if scan_outside:
                    last, ys = loop(mapped_in_a_loop, xs[:2], xs[1:])
                    return np.sum(np.sin(last)) + np.sum(ys)
                return np.sum(np.sin(each(lambda row: loop(lambda c, x: (body(c, x), c), row, xs[1:])[0])(xs[:2])))

            return f

        f, plain = program(scan, vmap), program(python_loop, python_map)
        xs, v = np.random.default_rng(seed).uniform(-1, 1, (2, 3, 4))

        def slope(xs):
            return np.sum(grad(f)(xs) * v)

        def all_three(xs):
            return f(xs), *jvp(slope, [xs], [v])

        value, first, second = (all_three if way == "eager" else jit(all_three, way))(xs)
        assert_allclose(value, plain(xs), rtol=1e-10, atol=1e-12)
        assert first == pytest.approx(difference(plain, [xs], [v], 1e-7), rel=1e-4, abs=1e-5)
        assert second == pytest.approx(difference(slope, [xs], [v], 1e-7), rel=1e-4, abs=1e-4)

    check()


def test_a_captured_view_of_an_argument_stays_with_its_base(maybe_jit):
    a, b = Tensor([1.0, 2.0]), Tensor([10.0, 20.0])
    first = a[:1]
    f = maybe_jit(lambda t: t * first)
    assert [f(t).tolist() for t in (a, b, a)] == [[1, 2], [10, 20], [1, 2]]


def test_an_edit_of_a_views_data_reaches_the_base(maybe_jit):
    w = Tensor(np.ones((2, 2)), requires_grad=True)

    @maybe_jit
    def halve_the_first_row():
        w[0].data[:] /= 2

    halve_the_first_row(), halve_the_first_row()
    assert w.tolist() == [[0.25, 0.25], [1, 1]]


def test_a_view_thaws_with_its_base():
    w = Tensor([1.0, 2.0])
    v = w.T
    w.requires_grad = True
    ((v * v).sum() + w.sum()).backward()
    assert_array_equal(w.grad, [3, 5])


def test_vmap_follows_an_edit_of_a_results_data():
    def rounded(x):
        y = x * 2
        y.data = np.round(y.data)
        return y * y

    x = np.array([[0.3, 1.1], [2.4, -0.8]])
    assert_array_equal(grad(lambda x: vmap(rounded)(x).sum())(x), 4 * np.round(2 * x))


def test_vmap_refuses_an_edit_of_outside_data():
    w = Tensor(np.zeros(2))

    def f(x):
        w.data += 1
        return x + w

    with pytest.raises(TraceError):
        vmap(f)(np.ones((3, 2)))


def test_vmap_gives_rows_that_lie_in_order():
    def f(x):
        x.reshape(-1)[0] = 9
        return x

    x = np.arange(24.0).reshape(2, 3, 4)
    assert_array_equal(vmap(f, 1)(x), python_map(f)(x.swapaxes(0, 1)))


def test_scan_refuses_a_first_carry_that_would_be_truncated(maybe_jit):
    with pytest.raises(TypeError, match="keeps its shape and dtype"):
        maybe_jit(lambda xs: scan(lambda c, x: (x, c * 1), 0.5, xs))(np.array([1, 2, 3]))


def test_a_write_through_asarray_reaches_the_tensor():
    t = Tensor([1.0, 2.0])
    np.asarray(t)[0] += 5
    assert t.tolist() == [6, 2]


@pytest.mark.parametrize(("value", "error"), [([300, 1], OverflowError), (np.float64("nan"), ValueError)])
def test_numbers_that_do_not_fit_are_refused_as_in_numpy(value, error):
    for target in (np.zeros(2, np.int8), Tensor(np.zeros(2, np.int8))):
        with pytest.raises(error):
            target[:] = value


def test_pandas_objects_that_would_pair_by_label_are_refused():
    w, a = Tensor(2.0, requires_grad=True), pd.Series([1.0, 2.0], ["x", "y"])
    assert (w * a - a).tolist() == [1, 2]
    with pytest.raises(ValueError, match="different indexes"):
        w * a - a[::-1]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_whose_star_means_matmul_is_refused():
    with pytest.raises(TypeError, match="matrix"):
        Tensor(np.eye(2), requires_grad=True) * np.matrix(np.ones((2, 2)))


def test_compiling_may_be_the_first_thing_that_a_process_does():
    code = "from autograd import Tensor, jit; print(jit(lambda x: Tensor(x) * 2, 'numpy')(1.0).item())"
    assert float(subprocess.check_output([sys.executable, "-c", code])) == 2
