"""The native back end at the edges of arithmetic."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from autograd import grad, jit, primitive
from autograd.compiler import native as back_end

FLOATS = [np.float32, np.float64]


def native(f, *args):
    """The compiled result, having made sure that one run of kernels computed it."""
    compiled = jit(f, "native")
    result = compiled(*args)
    assert compiled.source.count("# kernels") == 1 and "[...] =" not in compiled.source
    return result


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("function", "ulps"), [(np.exp, 1.1), (np.tanh, 3.5), (np.log, 1), (np.log1p, 1.6), (np.sin, 2.5), (np.cos, 2.5)]
)
def test_vector_functions_keep_their_error_bounds(function, ulps, dtype):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    x = np.frombuffer(rng.bytes(40_000 * size), dtype)  # every exponent, subnormal numbers included
    ordinary = [*(rng.uniform(-r, r, 20_000) for r in (1, 3, 110, 750, 2e6)), np.arange(0, 700_000, 37) * (np.pi / 2)]
    x = np.concatenate([x[np.isfinite(x)], *ordinary], dtype=dtype)
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.longdouble))
        rounded, actual = exact.astype(dtype), native(function, x)
    finite = np.isfinite(rounded)
    assert_array_equal(actual[~finite], rounded[~finite])
    assert (np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= ulps


UNARY = """exp tanh log log1p sin cos tan sqrt sign abs negative reciprocal square isnan isinf isfinite signbit floor
    ceil trunc rint expm1 exp2 log2 log10 cbrt sinh cosh arcsin arccos arctan arcsinh arccosh arctanh"""
BINARY = "add subtract multiply divide power less less_equal equal not_equal hypot arctan2 fmod remainder logaddexp"


def special_values(dtype):
    info = np.finfo(dtype)
    return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, -2.5, info.max, info.smallest_subnormal], dtype)


def assert_same_with_signs(actual, expected):
    assert_allclose(actual, expected, rtol=1e-6 if expected.dtype == np.float32 else 2e-15, strict=True)
    assert_array_equal(np.signbit(actual) & (actual == 0), np.signbit(expected) & (expected == 0))


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_infinities_and_signed_zeros(dtype):
    def f(x, y, half):
        powers = [y**p for p in (0, 1, 2, 3, 12, -1, -2, -3, 0.5, -0.5, 1.5, -1.5, 0.3, half)]
        others = [y.astype(bool), np.where(y, x, 1), x[2, 0] ** 0.5, x[4, 0] ** 0.5, np.stack([y, y], 1).sum(1)]
        unary, binary = ([getattr(np, name) for name in names.split()] for names in (UNARY, BINARY))
        return [g(y) for g in unary] + [g(x, y) for g in binary] + powers + others

    y = special_values(dtype)
    with np.errstate(all="ignore"):
        for actual, expected in zip(native(f, y[:, None], y, 0.5), f(y[:, None], y, 0.5), strict=True):
            assert_same_with_signs(actual, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_extremes_sums_and_products_of_special_values(dtype):
    """Which zero is the larger one differs among NumPy's own loops, so the signs are not compared."""

    def f(x, y):
        pairs, long = np.stack(np.broadcast_arrays(x, y)), np.concatenate([x, np.ones((10, 3000), dtype)], 1)
        extremes = [np.maximum(x, y), np.minimum(x, y), pairs.max(0), pairs.min(0), long.max(1), long.min(1)]
        return [*extremes, pairs.sum(0), long.sum(1), x @ y[None], long[:, :21] @ long[:5, 1:22].T, long.all(1)]

    y = special_values(dtype)
    with np.errstate(all="ignore"):
        for actual, expected in zip(native(f, y[:, None], y), f(y[:, None], y), strict=True):
            assert_allclose(actual, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64, bool])
def test_integers_wrap_and_compare_as_in_numpy(dtype):
    x = np.array([True, False] if dtype is bool else [0, 1, 77, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)

    def f(x):
        arithmetic = [x + x, x * x, ~x, x & x, abs(x), x / 2, (x * x) >> 1, np.maximum(x, x[::-1]), x.astype(np.int16)]
        arithmetic += [x // 7, x % 7, x // 1]
        return [*arithmetic, x < -1, x >= 300, x == 1, x < x[::-1], x.sum(), x.max(), x.min(), x.any(), x.all()]

    for actual, expected in zip(jit(f, "native")(x), f(x), strict=True):
        assert_array_equal(actual, expected, strict=True)


def test_negative_and_out_of_range_indices():
    table, f = np.arange(6.0).reshape(3, 2), jit(grad(lambda table, rows: (table[rows] ** 2).sum()), "native")
    assert f(table, np.array([-1, 2, -3])).tolist() == [[0, 2], [0, 0], [16, 20]]
    for bad in (3, -4, 2**62):
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            f(table, np.array([0, bad, 0]))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "axis"), [((3_000_001,), 0), ((500_000, 2), 0), ((9000, 40), 0), ((3, 9000), 1)])
def test_long_sums_lose_no_more_than_pairwise_ones(shape, axis, dtype):
    x = np.full(shape, 0.1, dtype)
    exact = math.fsum([float(x.flat[0])] * shape[axis])
    assert_allclose(native(lambda x: x.sum(axis), x), exact, rtol=8 * np.finfo(dtype).eps)


def test_a_long_float32_product_keeps_its_digits():
    x = np.full((1_000_003, 2), 0.1, np.float32)
    assert_allclose(native(lambda x: x.T @ x, x), len(x) * float(x[0, 0]) ** 2, rtol=1e-5)


@pytest.mark.parametrize("shape", [(20_000,), (150, 131), (30, 31, 33)])
def test_the_gradient_of_a_large_stencil(shape):
    def f(u):
        inner, rest = (slice(1, -1),) * u.ndim, (slice(1, -1),) * (u.ndim - 1)
        return ((u[2:, *rest] + 2 * u[:-2, *rest] + 3 * u[*rest, 2:] - 5 * u[inner]) ** 2).sum() + (u * u).sum()

    u = np.random.default_rng(0).integers(9, size=shape).astype(float)
    assert_array_equal(native(grad(f), u), grad(f)(u))


def test_writes_and_diagonals():
    def f(x, rows):
        y = x * 2
        y[1:, ::-2] = x[:-1, :3] ** 2
        y[rows] = np.sin(x[:3])  # the last of a repeated index wins
        y[0, rows] = np.diagonal(x, 2)[:3]
        return y

    def slope(x, rows):
        return grad(lambda x: (f(x, rows) ** 2).sum())(x)

    x, rows = np.random.default_rng(0).normal(size=(5, 6)), np.array([3, -1, 3])
    assert_allclose(native(f, x, rows), f(x, rows))
    assert_allclose(jit(slope, "native")(x, rows), slope(x, rows))


def test_other_dtypes_are_left_to_numpy():
    def f(x, half):
        z = (half * 2).T.reshape(-1)
        return (z * z)[::2] + x * 3, z.sum()

    args = np.arange(3.0), np.arange(6, dtype=np.float16).reshape(2, 3)
    for actual, expected in zip(jit(f, "native")(*args), f(*args), strict=True):
        assert_array_equal(actual, expected, strict=True)


def test_arrays_in_any_layout():
    x = np.arange(24.0).reshape(4, 6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float64, offset=1).reshape(x.shape)
    f = jit(lambda x, scale: x * scale, "native")
    for given in (x, np.asfortranarray(x), x[::-1], np.broadcast_to(x[0], x.shape), unaligned):
        assert_array_equal(f(given, 2.0), given * 2)
    assert f.compilations == 1


def test_outputs_are_written_again_only_when_nothing_holds_them():
    f, x = jit(lambda x: (x + 1, x * 2), "native"), np.ones(500)
    held, addresses = [], set()
    for k in range(8):
        kept, dropped = f(x + k)
        held.append(kept[::100])
        addresses.add(dropped.ctypes.data)
    assert [view[0] for view in held] == list(range(2, 10)) and len(addresses) == 2
    only_one = jit(lambda x: x + 1, "native")
    assert [y[0] for y in [only_one(x + k) for k in range(8)]] == list(range(2, 10))


def test_other_ops_are_numpy_calls_between_kernels():
    @primitive
    def square(x):
        return x + 1

    def f(x):
        return np.sort(square(x * 2) * -3) * 5

    compiled = jit(f, "native")
    assert compiled(np.arange(3.0)).tolist() == [-75, -45, -15]
    assert compiled.source.count("# kernels") == 3


def test_the_back_end_is_not_available_if_objects_lie_otherwise(monkeypatch):
    assert back_end.available.__wrapped__()
    monkeypatch.setattr(back_end, "PAYLOAD", 8)
    assert not back_end.available.__wrapped__()


def test_the_back_end_is_not_available_with_an_old_llvmlite(monkeypatch):
    monkeypatch.setattr("llvmlite.__version__", "0.44.0")
    assert not back_end.available.__wrapped__()
