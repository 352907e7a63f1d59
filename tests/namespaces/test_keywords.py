"""Functions of SciPy's and NumPy's with each of their keywords, in batches, and on awkward data.

On Tensors a call gives the library's values, shapes and dtypes, or raises. It must raise if the library does.
"""

import inspect
import warnings
from itertools import combinations, product

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from autograd import Tensor
from autograd.scipy import linalg, special, stats
from autograd.transforms.tree import leaves

inf, nan = np.inf, np.nan
rng = np.random.default_rng(0)


def real(*shape):
    return rng.uniform(-1, 1, shape)


def dominant(*shape):
    return 0.4 * real(*shape) + np.eye(*shape[-2:]) * (2 + 1.5 * np.arange(shape[-1]))


def spoiled(x, value):
    x = x.copy()
    x.flat[1] = value
    return x


def kinds(x):
    return [x, x.astype(np.float32), (3 * x).astype(int), spoiled(x, nan), x + 0.2j * real(*x.shape)]


def each(*columns):
    return [*product(*columns)]


def tensors(x):
    if isinstance(x, tuple):
        return tuple(map(tensors, x))
    return Tensor(x, x.dtype.kind in "fc") if isinstance(x, np.ndarray) else x


def outcome(f, args, options):
    """The arrays that a call gives, or its error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = f(*args, **options)
    except Exception as error:
        return error
    return [x.numpy() if isinstance(x, Tensor) else x for x in leaves(result)]


def copied(x):
    return tuple(map(copied, x)) if isinstance(x, tuple) else x.copy() if isinstance(x, np.ndarray) else x


def difference(found, expected, ignores_signs):
    if isinstance(expected, Exception):
        return f"no {expected!r}"
    if len(found) != len(expected):
        return f"{len(found)} results for {len(expected)}"
    found = [*map(np.asarray, found)]
    # A Python number has no dtype to agree with.
    expected = [np.asarray(y, None if hasattr(y, "dtype") else x.dtype) for x, y in zip(found, expected, strict=True)]
    if [(x.shape, x.dtype) for x in found] != [(x.shape, x.dtype) for x in expected]:
        return f"{[(x.shape, x.dtype) for x in found]} for {[(x.shape, x.dtype) for x in expected]}"
    try:
        for x, y in zip(found, expected, strict=True):
            x, y = (abs(x), abs(y)) if ignores_signs else (x, y)
            tolerance = 2e-4 if any(z.dtype.char in "fF" for z in found) else 1e-6
            assert_allclose(x, y, tolerance, tolerance)
    except AssertionError:
        return f"{x.ravel()[:4]} for {y.ravel()[:4]}"
    return None


def describe(x):
    if isinstance(x, np.ndarray):
        return f"{x.dtype}{list(x.shape)}{'' if np.isfinite(x).all() else x[~np.isfinite(x)][:1]}"
    return [*map(describe, x)] if isinstance(x, tuple) else x


def is_undefined(args, options):
    """Where SciPy promises nothing, or has a fault in some version."""
    arrays = [x for x in leaves(args) if isinstance(x, np.ndarray)]
    if any(x.ndim > 2 for x in arrays) and (options.get("overwrite_b") or options.get("b", 0) is None):
        return True
    if any(np.isposinf(x.real).any() for x in arrays) and options.get("return_sign"):
        return True
    return any(np.isnan(x).any() for x in arrays) and options.get("check_finite") is False


def check(ours, theirs, calls, keywords, ignores_signs=False):
    """Each call alone and with each keyword, and the first call with each pair of keywords too."""
    singles = [{name: x} for name, values in keywords.items() for x in values]
    pairs = [a | b for a, b in combinations(singles, 2) if a.keys() != b.keys()]
    problems, answered = [], 0
    for args, options in [*product(calls, [{}, *singles]), *product(calls[:1], pairs)]:
        if is_undefined(args, options):
            continue
        found = outcome(ours, tensors(args), options)
        if not isinstance(found, Exception):
            answered += 1
            if problem := difference(
                found, outcome(theirs, copied(args), {key: copied(x) for key, x in options.items()}), ignores_signs
            ):
                problems.append(f"{describe(args)} { {key: describe(x) for key, x in options.items()} }: {problem}")
    assert answered and not problems, "\n".join(problems)


def keywords_of(f, count, choices):
    """Values for each parameter after the first `count`: its default, and a flag's opposite or those chosen for it."""
    parameters = [p for p in inspect.signature(f).parameters.values() if p.kind is not p.VAR_POSITIONAL][count:]
    return {
        p.name: [p.default, *([not p.default] if type(p.default) is bool else choices[p.name])]
        for p in parameters
        if p.default is not p.empty
    }


A, V = dominant(3, 3), real(3)
MATRICES = [
    *kinds(A),
    -A,
    np.diag([0.0, 1, 2]),
    dominant(3, 2),
    dominant(2, 3),
    dominant(3, 3, 3),
    dominant(2, 1, 3, 3),
]
MATRICES += [dominant(1, 1), np.array(2.0)]
SIDES = [V, real(3, 2), real(3, 3), real(2, 3), real(3, 3, 2), real(1), V.astype(np.float32), V * 1j, spoiled(V, nan)]
SYSTEMS = [*each(MATRICES, SIDES[:2]), *each([A, dominant(3, 3, 3), A.astype(np.float32)], SIDES)]
ARRAYS = [*kinds(real(2, 3)), *kinds(real(4)), real(2, 3, 4)]
EXTREMES = [spoiled(V, -inf), spoiled(V, inf), np.full(2, -inf), np.array(0.5)]
AXES = [0, -1, (0, 1), (1, 0), (0, 0), (), 5]
STRUCTURES = ["gen", "sym", "her", "pos", "diagonal", "upper triangular", "banded", "nonsense"]
SCIPY_CHOICES = {
    **{"assume_a": STRUCTURES, "trans": [1, 2, "T", "C", 3], "mode": ["r", "economic", "raw"], "lwork": [64]},
    **{"cond": [0.6], "atol": [2.5], "rtol": [0.6], "lapack_driver": ["gelsy", "gesvd"], "driver": ["evd"]},
    **{"type": [2], "subset_by_index": [[0, 0]], "subset_by_value": [[0, 3]], "disp": [False], "blocksize": [2]},
    **{
        "ord": [0, 1, 2, -2, 3, inf, -inf, "fro", "nuc"],
        "axis": AXES,
        "b": [dominant(3, 3)[::-1, ::-1], -A, V, [1, 0, 2], -2.0],
    },
}
SCIPY_CALLS = {
    **dict.fromkeys(["expm", "sqrtm", "cho_factor", "cholesky", "inv", "pinv", "det", "qr"], each(MATRICES)),
    **dict.fromkeys(["svd", "svdvals", "eig", "eigvals", "eigh", "eigvalsh"], each(MATRICES)),
    **dict.fromkeys(["solve", "solve_triangular", "lstsq"], (*SYSTEMS, (V, V))),
    **dict.fromkeys(["logsumexp", "softmax", "log_softmax"], each(ARRAYS + EXTREMES)),
    "cho_solve": [((a, lower), b) for a, b in SYSTEMS for lower in (False, True)],
    "lu_factor": each(MATRICES),
    "lu_solve": [((a, np.int32([2, 2, 2])), b) for a, b in SYSTEMS],
    "solve_banded": [(bands, a + 2, b) for a, b in SYSTEMS for bands in ((1, 1), (0, 2))],
    "block_diag": each(MATRICES, [V, A.astype(np.float32), 2.0]),
    "norm": each(ARRAYS + EXTREMES)
    + each([np.float32([3e20, 4e20]), np.array([3e-200, 4e-200]), np.array([3e200j, 1]), 0 * V]),
    "polygamma": each([0, 2, [0, 1, 2], -1, 0.5], ARRAYS),
    "multigammaln": each([x + 4 for x in ARRAYS] + [V], [1, 3, 2.0, 2.5, 0]),
}


def test_the_table_has_every_function_that_we_wrap():
    wrapped = {name for module in (linalg, special) for name in module.__all__ if name in vars(module)}
    assert wrapped == SCIPY_CALLS.keys()


@pytest.mark.parametrize("name", SCIPY_CALLS)
def test_scipys_functions(name):
    ours, theirs = (linalg, scipy.linalg) if name in linalg.__all__ else (special, scipy.special)
    ours, theirs, calls = getattr(ours, name), getattr(theirs, name), SCIPY_CALLS[name]
    keywords = keywords_of(theirs, len(calls[0]), SCIPY_CHOICES)
    if (
        name == "cho_factor"
    ):  # what it leaves in the other triangle of an array or a copy that it overwrites is unspecified
        calls = [(a,) for (a,) in calls if a.dtype != int]
        del keywords["overwrite_a"]
    check(ours, theirs, calls, keywords, ignores_signs=name in ("eig", "eigh", "svd"))
    for options in [{key: x} for key, values in keywords.items() for x in values]:
        assert repr(outcome(ours, copied(calls[0]), options)) == repr(outcome(theirs, copied(calls[0]), options))


POINTS = [V, real(4, 3), real(2, 4, 3), real(1, 3), real(3, 1), real(1), np.array(0.5), *kinds(V)[1:]]
MEANS = [V, None, 0.5, real(1), real(1, 3), real(3, 1), spoiled(V, nan)]
COVARIANCES = [A, 2.0, V + 2, real(1, 1) + 2, -A, np.ones((3, 3)), dominant(2, 3, 3), spoiled(A, nan)]
COVARIANCES += [scipy.stats.Covariance.from_diagonal([1, 2, 3])]
SHARES = [[0.2, 0.3, 0.5], [0.2, 0.3], [0, 0.5, 0.5], [0.2, 0.3, 0.6], [[0.2, 0.1], [0.3, 0.8]], [[[0.2]], [[0.3]]]]
ALPHAS = [[1.0, 2, 3], [2.0, 2, 3], [0.5, 2, 3], [0.0, 1, 1], [2.0, 3], [[1.0, 2, 3]], [1, 2, 3]]


@pytest.mark.parametrize("method", ["pdf", "logpdf"])
@pytest.mark.parametrize(
    ("name", "calls", "keywords"),
    [
        ("multivariate_normal", each(POINTS, MEANS, COVARIANCES), {"allow_singular": [True]}),
        ("dirichlet", each(map(np.array, SHARES), map(np.array, ALPHAS)), {}),
    ],
)
def test_multivariate_distributions(name, calls, keywords, method):
    ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
    check(getattr(ours, method), getattr(theirs, method), calls, keywords)

    def frozen(family):
        return lambda x, *parameters, **options: getattr(family(*parameters, **options), method)(x=x)

    check(frozen(ours), frozen(theirs), calls[::7], keywords)


NUMPY_CHOICES = {
    **{"axis": AXES, "axes": [(0,), (1, 0), (0, 0), (1, -1), ()], "n": [1, 2, 5, 0], "s": [(2,), (3, 5), (-1, 2)]},
    **{"norm": ["ortho", "forward", "nonsense"], "out": [], "dtype": [np.float32], "keepdims": [True]},
    **{"method": ["lower", "nearest", "midpoint", "hazen", "inverted_cdf"], "interpolation": [], "ddof": [1]},
    **{"weights": [real(4) + 1], "fweights": [[1, 2, 3]], "aweights": [[1, 2, 3]], "y": [real(2, 3), real(4)]},
    **{"initial": [0.5], "where": [np.array([True, False, True])], "mean": [0.5], "correction": [1], "bias": []},
    **{"bins": [3, [-1, 0, 1], "auto"], "range": [(-0.5, 0.5)], "density": [True], "minlength": [6], "device": []},
    **{"num": [0, 1, 3], "base": [2, [2, 3]], "left": [-5], "right": [5], "period": [1], "edge_order": [2, 3]},
    **{"x": [V, real(2, 3)], "dx": [0.5, 0], "mode": ["full", "same", "valid"], "N": [0, 2], "rcond": [0.6, -1]},
    **{"w": [real(4) + 2], "p": [1, -1, 2, -2, inf, "fro"], "tol": [2.5], "rtol": [0.6], "ind": [1, 0], "offset": [1]},
}
REALS = [x for x in ARRAYS if x.dtype.kind != "c"]
VECTORS = [*kinds(real(4)), V, V[:1], V[:0]]
ENDS = [np.array(0.5), np.array(-2.0), V + 2, np.float32([1, 2, 3]), np.array(1j), np.array(3)]
NUMPY_CALLS = {
    **{getattr(np.fft, name): each(ARRAYS) for name in np.fft.__all__ if "freq" not in name},
    **dict.fromkeys([np.median, np.nanmedian, np.nansum, np.nanprod, np.nanmean], each(ARRAYS)),
    **dict.fromkeys([np.nanvar, np.nanstd], each(REALS)),
    **dict.fromkeys([np.nanmax, np.nanmin, np.nancumsum, np.nancumprod, np.cov, np.corrcoef], each(ARRAYS)),
    **dict.fromkeys([np.gradient, np.trapezoid, np.vander], each(ARRAYS)),
    **dict.fromkeys([np.quantile, np.nanquantile, np.percentile, np.nanpercentile], each(REALS, [0.3, [0, 1]])),
    **dict.fromkeys([np.linspace, np.logspace, np.geomspace], each(ENDS, ENDS)),
    **dict.fromkeys([np.convolve, np.correlate, np.polyval, np.linalg.outer, np.linalg.vecdot], each(VECTORS, VECTORS)),
    **dict.fromkeys([np.linalg.matrix_rank, np.linalg.diagonal, np.linalg.trace], each(MATRICES)),
    **dict.fromkeys([np.linalg.lstsq, np.linalg.tensorsolve], SYSTEMS),
    np.linalg.cond: each([x for x in MATRICES if x.dtype.kind != "c"]),
    np.linalg.tensorinv: each([A, dominant(4, 4).reshape(2, 2, 4), dominant(4, 4).reshape(4, 2, 2)]),
    np.linalg.matrix_power: each(MATRICES, [0, 1, 3, -2]),
    np.linalg.multi_dot: each([(A, A, V), (V, A, V), (A,), (A, V, V), (A, dominant(3, 3, 3), A), (A, real(2, 3, 3))]),
    np.histogram: each(REALS),
    np.interp: each(REALS, [np.sort(real(4))], [*kinds(real(4)), spoiled(real(4), -inf)]),
    np.polyfit: each(VECTORS[:3], [*VECTORS[:3], real(4, 2)], [0, 2]),
    np.bincount: each([[0, 2, 2, 1]], VECTORS[:4]),
}


@pytest.mark.parametrize("f", NUMPY_CALLS, ids=lambda f: f.__name__)
def test_numpys_functions(f):
    calls = NUMPY_CALLS[f]
    keywords = {"minlength": [6]} if f is np.bincount else keywords_of(f, len(calls[0]), NUMPY_CHOICES)
    check(f, f, calls, {name: values[1:] or values for name, values in keywords.items()})
