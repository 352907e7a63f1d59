"""Features that meet: writes, complex numbers, masks, vmap, loops, cond, nested transforms and both back ends."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from test_properties import difference
from test_scan import python_loop

from autograd import cond, grad, jit, jvp, scan, value_and_grad, vmap, while_loop


def python_map(f):
    return lambda rows: np.stack([f(row.copy()) for row in rows])


def python_if(test, if_true, if_false, *operands):
    return if_true(*operands) if test else if_false(*operands)


def python_while(test, body, carry):
    while test(carry):
        carry = body(carry)
    return carry


OURS = SimpleNamespace(loop=scan, each=vmap, branch=cond, repeat=while_loop)
PYTHONS = SimpleNamespace(loop=python_loop, each=python_map, branch=python_if, repeat=python_while)


def through_a_view(a, b, ways):
    a = a.copy()
    a.reshape(2, 2).T[0] *= np.cos(b[1:3])
    return a


def through_the_parts(a, b, ways):
    z = np.exp(1j * a)
    z.imag[1:] += b[:-1]
    return np.abs(z + 3) - 3


def overwritten(a, b, ways):
    y = np.sqrt(a - 0.0123)  # NaN where it will not count
    y[a < 0.1123] = 0.25
    return y


def filled(a, b, ways):
    u = np.zeros_like(a)
    for i in range(1, 4):
        u[i] = np.sin(u[i - 1] + a[i] * b[i])
    return u


def branched(a, b, ways):
    root = np.sqrt(a[0] - 0.0123)  # NaN where its branch is not taken
    return ways.branch(a[0] > 0.1123, lambda c: c * root + np.log(a[0]) / 4, lambda c: filled(a, c, ways), b)


def repeated(a, b, ways, step=lambda c, b, ways: np.sin(c + b)):
    """From no steps to three."""
    start = np.sin(3 * b[0])
    return ways.repeat(lambda c: c[0] < 0.5123, lambda c: (c[0] + 0.6, step(c[1], b * c[0], ways)), (start, a))[1]


STEPS = [  # each gives a real vector from two earlier ones
    through_a_view,
    through_the_parts,
    overwritten,
    filled,
    lambda a, b, ways: np.where(a > 0.1123, np.log(a), b) / 2,
    lambda a, b, ways: np.fft.ifft(np.fft.fft(a) * np.exp(1j * b)).real,
    lambda a, b, ways: ways.loop(lambda z, x: (z * np.exp(1j * x), z.imag), b[0] + 1j * b[1], a)[1],
    lambda a, b, ways: ways.each(lambda row: through_a_view(row, b, ways))(np.outer(a, b)).mean(0),
    lambda a, b, ways: ways.loop(lambda c, x: (overwritten(c + x, b, ways), x), a, b)[0],
]
TESTED_STEPS = [
    branched,
    repeated,
    lambda a, b, ways: repeated(a + 1j * b, b, ways, lambda z, b, ways: z * np.exp(1j * b)).imag,
    lambda a, b, ways: ways.branch(b[1] < 0.1123, repeated, through_a_view, a, b, ways),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("way", ["eager", "numpy", "native"])
@pytest.mark.parametrize("has_tests", [False, True])
def test_random_programs_against_loops_on_plain_arrays(way, has_tests):
    programs = st.lists(st.sampled_from(STEPS), min_size=2, max_size=3)
    if has_tests:  # these take longer to trace, so they are shorter
        programs = st.tuples(st.sampled_from(STEPS), st.sampled_from(TESTED_STEPS)).flatmap(st.permutations)

    @settings(max_examples=settings.default.max_examples // 8)
    @given(programs, st.integers(0, 1 + has_tests), st.integers(0, 999))
    def check(steps, outside, seed):
        def program(ways):
            loop, each = ways.loop, ways.each

            def body(a, b):
                for step in steps:
                    a, b = step(a, b, ways), a
                return a

            def mapped_in_a_loop(carry, x):
                return each(lambda row: body(row, x))(carry), np.sum(carry * x)

            def f(xs):
                if outside == 2:
                    return np.sum(np.sin(repeated(xs[0] * xs[2], xs[1], ways, lambda a, b, ways: body(a, b))))
                if outside == 1:
                    last, ys = loop(mapped_in_a_loop, xs[:2], xs[1:])
                    return np.sum(np.sin(last)) + np.sum(ys)
                return np.sum(np.sin(each(lambda row: ways.loop(lambda c, x: (body(c, x), c), row, xs[1:])[0])(xs[:2])))

            return f

        f, plain = program(OURS), program(PYTHONS)
        xs, v = np.random.default_rng(seed).uniform(-1, 1, (2, 3, 4))

        def slope(xs):
            return np.sum(grad(f)(xs) * v)

        def all_three(xs):
            if has_tests and seed % 4 != 1:  # a jvp is two passes more, which is slow to trace
                first, gradient = value_and_grad(slope)(xs)
                return f(xs), first, np.sum(gradient * v)
            return f(xs), *jvp(slope, [xs], [v])

        value, first, second = (all_three if way == "eager" else jit(all_three, way))(xs)
        assert_allclose(value, plain(xs), rtol=1e-10, atol=1e-12)
        assert first == pytest.approx(difference(plain, [xs], [v], 1e-7), rel=1e-4, abs=1e-5)
        assert second == pytest.approx(difference(slope, [xs], [v], 1e-7), rel=1e-4, abs=1e-4)

    check()
