"""The native back end at the edges of arithmetic and of memory, and its disk cache."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from autograd import grad, jit

FLOATS = [np.float32, np.float64]


def native(f, *args):
    """The compiled result, having made sure that kernels computed it."""
    compiled = jit(f, "native")
    result = compiled(*args)
    assert "# kernels" in compiled.source
    return result


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("function", "ulps"), [(np.exp, 2), (np.tanh, 4)])
def test_fast_functions_keep_their_error_bounds(function, ulps, dtype):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    x = np.frombuffer(rng.bytes(200_000 * size), dtype)  # every exponent, subnormal numbers included
    x = np.concatenate([x[np.isfinite(x)], *(rng.uniform(-r, r, 100_000).astype(dtype) for r in (1, 110, 750))])
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.longdouble))
        rounded, actual = exact.astype(dtype), native(function, x)
    finite = np.isfinite(rounded)
    assert_array_equal(actual[~finite], rounded[~finite])
    assert (np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= ulps


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(dtype):
    info = np.finfo(dtype)
    special = np.array(
        [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -2.5, info.max, info.min, info.smallest_subnormal], dtype
    )

    def f(x, y):
        unary = (
            np.exp,
            np.tanh,
            np.log,
            np.log1p,
            np.sqrt,
            np.sign,
            abs,
            np.isnan,
            np.isinf,
            np.isfinite,
            np.reciprocal,
        )
        binary = (np.add, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.less, np.equal, np.not_equal)
        pairs = np.stack(np.broadcast_arrays(x, y))
        reduced = [pairs.max(0), pairs.min(0), pairs.T.copy().max(-1), pairs.sum(0), x @ y[None]]
        return [g(y) for g in unary] + [g(x, y) for g in binary] + reduced + [y**3, y.astype(bool), np.where(y, x, 1)]

    with np.errstate(all="ignore"):
        for actual, expected in zip(native(f, special[:, None], special), f(special[:, None], special), strict=True):
            assert_allclose(actual, expected, rtol=4 * info.eps, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64, bool])
def test_integers_wrap_and_compare_as_in_numpy(dtype):
    x = (
        np.array([True, False])
        if dtype is bool
        else np.array([0, 1, 77, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
    )

    def f(x):
        return [x + x, x * x, ~x, x & x, x < -1, x >= 300, x == 1, x.sum(), x / 2, (x * x) >> 1, np.maximum(x, x[::-1])]

    for actual, expected in zip(native(f, x), f(x), strict=True):
        assert_array_equal(actual, expected, strict=True)


def test_negative_and_out_of_range_indices():
    table, f = np.arange(6.0).reshape(3, 2), jit(grad(lambda table, rows: (table[rows] ** 2).sum()), "native")
    assert f(table, np.array([-1, 2, -3])).tolist() == [[0, 2], [0, 0], [16, 20]]
    for bad in (3, -4, 2**62):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            f(table, np.array([0, bad, 0]))


def test_a_long_float32_sum_is_as_exact_as_numpys():
    x = np.full(3_000_000, 0.1, np.float32)
    assert native(np.sum, x) == pytest.approx(float(x[0]) * x.size, rel=1e-6)
    assert native(lambda x: x.mean(0), x.reshape(2, -1).T) == pytest.approx([0.1, 0.1], rel=1e-6)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.tuples(*[st.integers(1, 90)] * 3),
    st.sampled_from(FLOATS),
    st.booleans(),
    st.booleans(),
    st.sampled_from([(), (2,)]),
)
def test_matrix_products_of_any_shape_and_layout(sizes, dtype, flip_a, flip_b, batch):
    (m, k, n), rng = sizes, np.random.default_rng(0)
    a = rng.integers(-9, 9, (*batch, *((k, m) if flip_a else (m, k)))).astype(dtype)
    b = rng.integers(-9, 9, (n, k) if flip_b else (k, n)).astype(dtype)

    def f(a, b):
        return (a.mT if flip_a else a) @ (b.T if flip_b else b[::-1])

    assert_array_equal(jit(f, "native")(a, b), f(a, b))


def test_a_long_irregular_trace_makes_few_kernels():
    choices = np.random.default_rng(0).integers(4, size=2500).tolist()

    def f(x):
        y = x
        for k, choice in enumerate(choices):
            y = (y * 0.999, y + 1 / (k + 1), y - x * 1e-3, y / 1.001)[choice]
        return y.sum()

    slope, x = jit(grad(f), "native"), np.ones(3)
    assert_allclose(slope(x), grad(f)(x))
    assert 0 < slope.source.count("def kernel") < 30


PROGRAM = """
import sys, numpy as np, autograd
x = np.array([[0.5, 1.5]])
assert np.allclose(autograd.jit(lambda x: np.log(x) ** x @ x.T, "native")(x + 2), np.log(x + 2) ** (x + 2) @ (x + 2).T)
print("numba" in sys.modules)
"""


def compile_in_new_processes(cache, count=1):
    """Whether each of them had to compile."""
    environment = os.environ | {"DELTAGRAD_CACHE": str(cache)}
    processes = [
        subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE) for _ in range(count)
    ]
    return [{b"True": True, b"False": False}[process.communicate()[0].strip()] for process in processes]


def test_the_cache_survives_races_and_damage(tmp_path):
    assert any(compile_in_new_processes(tmp_path, 2))
    assert compile_in_new_processes(tmp_path) == [False]
    for path in tmp_path.iterdir():
        content = path.read_bytes()
        path.write_bytes(content[:200] + bytes(64 * [255]) + content[264:])
    assert compile_in_new_processes(tmp_path) == [True]
    assert compile_in_new_processes(tmp_path) == [False]


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert compile_in_new_processes(tmp_path / "file" / "cache") == [True]
