"""Features that meet: writes, complex numbers, masks, vmap, scan, nested transforms and both back ends."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from test_properties import difference
from test_scan import python_loop

from autograd import grad, jit, jvp, scan, vmap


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
