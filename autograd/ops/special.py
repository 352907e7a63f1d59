"""Rules for the ufuncs of scipy.special. This file is loaded when one of them first meets a Tensor."""

import inspect
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.special

from ..arrays.dispatch import FUNCTIONS
from ..arrays.registry import HELPERS, define
from ..arrays.tensor import Tensor
from ..engine.broadcasting import Value
from ..engine.modes import current
from ..engine.primitive import Primitive, Rule

HELPERS["scipy"] = scipy
ROOT_PI, ROOT_2 = math.sqrt(math.pi), math.sqrt(2)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2

# With SCIPY_ARRAY_API set, SciPy wraps its ufuncs in functions that take no Tensor.
sp: Any = SimpleNamespace(**{name: inspect.unwrap(getattr(scipy.special, name)) for name in scipy.special.__all__})


class NoDerivative(TypeError):
    """A gradient was wanted by an order or a shape."""


def ufunc(function: np.ufunc, *rules: Rule | None) -> None:
    """An operand with None for a rule refuses a gradient."""
    name, operands = function.__name__, ", ".join(f"{{{k}}}" for k in range(function.nin))
    op = define(name, function, *rules, source=f"scipy.special.{name}({operands})", kind="elementwise")

    def checked(*args: Any) -> Value:
        for k, (x, rule) in enumerate(zip(args, rules, strict=True)):
            if rule is None and isinstance(x, Tensor) and x.requires_grad and current().recording:
                raise NoDerivative(f"scipy.special.{name} has no derivative by its argument {k}. Hold that constant.")
        return op(*args)

    FUNCTIONS[function] = op if all(rules) else checked


def _slope(function: np.ufunc, slope: Callable[..., Value]) -> None:
    """For a function with a derivative by its last operand alone."""
    ufunc(function, *[None] * (function.nin - 1), lambda g, out, *operands: g * slope(out, *operands))


def log_powers(rest: Any, x: Value, a: Value, b: Value | None = None) -> Value:
    """The logarithm of exp(rest) · xᵃ · (1 − x)ᵇ, which is the form of many densities."""
    return rest + sp.xlogy(a, x) if b is None else rest + sp.xlogy(a, x) + sp.xlog1py(b, -x)


def powers(rest: Any, x: Value, a: Value, b: Value | None = None) -> Value:
    """That product. A factor that is 0 stays out of the logarithm, where it would lose its slope."""
    at_0 = (x == 0) & (a > 0)
    factor, rest = np.where(at_0, x, 1) ** a, rest + sp.xlogy(a, np.where(at_0, 1, x))
    if b is not None:
        at_1 = (x == 1) & (b > 0)
        factor, rest = factor * np.where(at_1, 1 - x, 1) ** b, rest + sp.xlog1py(b, np.where(at_1, 0, -x))
    return factor * np.exp(rest)


def log_student(t: Value, df: Value) -> Value:
    """Student's log density. Towards the normal its terms cancel, and series in 1 / df take over."""
    u, w, few = 1 / df, t * t / df, np.where(df > 100, 1, df)
    peak = np.where(df > 100, -u / 4 + u**3 / 24 - u**5 / 20 - LOG_ROOT_2PI, -sp.betaln(few / 2, 0.5) - np.log(few) / 2)
    series = t * t * (1 - w * (1 / 2 - w * (1 / 3 - w * (1 / 4 - w / 5))))
    return peak - (1 + u) / 2 * np.where(w < 1e-3, series, np.where(w < 1e-3, 1, df) * np.log1p(w))


def _gamma_density(a: Value, x: Value) -> Value:
    return powers(-x - sp.gammaln(a), x, a - 1)


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    return powers(-sp.betaln(a, b), x, a - 1, b - 1)


def _erfcx_slope(out: Value, x: Value) -> Value:
    far = x.real > 100  # where the difference has lost its digits, and a series takes over
    t = (1 / np.where(far, x, 1)) ** 2
    return np.where(far, -t * (1 - t * (3 / 2 - t * (15 / 4 - t * 105 / 8))) / ROOT_PI, 2 * x * out - 2 / ROOT_PI)


def _log_ndtr_slope(out: Value, x: Value) -> Value:
    low = x.real < 0  # where the density and the probability underflow before their ratio does
    left, right = np.where(low, x, 0), np.where(low, 0, x)
    return np.where(low, 2 / sp.erfcx(-left / ROOT_2), np.exp(-0.5 * right * right) / sp.ndtr(right)) / (
        ROOT_2 * ROOT_PI
    )


def _ratio(x: Value, y: Value) -> Value:
    """x / y, and 0 for 0 / 0."""
    return x / (y + ((x == 0) & (y == 0)))


def _ive_rule(g: Value, out: Value, v: Value, x: Value) -> Value:
    return g * (sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - (g * out).real * np.sign(x.real)


POLYGAMMA: Primitive = define(
    "polygamma",
    lambda n, x: sp.polygamma(n, x)[()],
    None,
    lambda g, out, n, x: g * POLYGAMMA(n + 1, x),
    source="scipy.special.polygamma({0}, {1})[()]",
    kind="elementwise",
)
_slope(sp.psi, lambda out, x: POLYGAMMA(1, x))
_slope(sp.gamma, lambda out, x: out * sp.psi(x))
_slope(sp.rgamma, lambda out, x: -out * sp.psi(x))
_slope(sp.gammaln, lambda out, x: sp.psi(x))
_slope(sp.loggamma, lambda out, x: sp.psi(x))
_slope(sp.gammainc, lambda out, a, x: _gamma_density(a, x))
_slope(sp.gammaincc, lambda out, a, x: -_gamma_density(a, x))
_slope(sp.betainc, lambda out, a, b, x: _beta_density(a, b, x))
_slope(sp.betaincc, lambda out, a, b, x: -_beta_density(a, b, x))
ufunc(
    sp.betaln,
    lambda g, out, a, b: g * (sp.psi(a) - sp.psi(a + b)),
    lambda g, out, a, b: g * (sp.psi(b) - sp.psi(a + b)),
)
ufunc(sp.beta, *[lambda g, out, a, b, rule=rule: rule(g * out, out, a, b) for rule in FUNCTIONS[sp.betaln].rules])
ufunc(sp.gammasgn)

_slope(sp.erf, lambda out, x: 2 / ROOT_PI * np.exp(-x * x))
_slope(sp.erfc, lambda out, x: -2 / ROOT_PI * np.exp(-x * x))
_slope(sp.erfi, lambda out, x: 2 / ROOT_PI * np.exp(x * x))
_slope(sp.erfcx, _erfcx_slope)
_slope(sp.wofz, lambda out, z: -1j * _erfcx_slope(out, z * -1j))
_slope(sp.erfinv, lambda out, x: ROOT_PI / 2 * np.exp(out * out))
_slope(sp.erfcinv, lambda out, x: -ROOT_PI / 2 * np.exp(out * out))
_slope(sp.ndtr, lambda out, x: np.exp(-0.5 * x * x) / (ROOT_2 * ROOT_PI))
_slope(sp.ndtri, lambda out, x: ROOT_2 * ROOT_PI * np.exp(0.5 * out * out))
_slope(sp.log_ndtr, _log_ndtr_slope)
_slope(sp.stdtr, lambda out, df, t: np.exp(log_student(t, df)))

_slope(sp.expit, lambda out, x: out * sp.expit(-x))
_slope(sp.log_expit, lambda out, x: sp.expit(-x))
_slope(sp.logit, lambda out, x: 1 / (x * (1 - x)))
_slope(sp.expm1, lambda out, x: np.exp(x))
_slope(sp.log1p, lambda out, x: 1 / (1 + x))
_slope(sp.exp1, lambda out, x: -np.exp(-x) / x)
_slope(sp.expi, lambda out, x: np.exp(x) / x)

_slope(sp.entr, lambda out, x: -1 - np.log(x))
ufunc(sp.xlogy, lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y))
ufunc(sp.xlog1py, lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y))
ufunc(sp.rel_entr, lambda g, out, x, y: g * (np.log(x / y) + 1), lambda g, out, x, y: -g * _ratio(x, y))
ufunc(sp.kl_div, lambda g, out, x, y: g * np.log(x / y), lambda g, out, x, y: g * (1 - _ratio(x, y)))

_slope(sp.jv, lambda out, v, x: (sp.jv(v - 1, x) - sp.jv(v + 1, x)) / 2)
_slope(sp.yv, lambda out, v, x: (sp.yv(v - 1, x) - sp.yv(v + 1, x)) / 2)
_slope(sp.yn, lambda out, n, x: (sp.yn(n - 1, x) - sp.yn(n + 1, x)) / 2)
_slope(sp.iv, lambda out, v, x: (sp.iv(v - 1, x) + sp.iv(v + 1, x)) / 2)
_slope(sp.kv, lambda out, v, x: -(sp.kv(v - 1, x) + sp.kv(v + 1, x)) / 2)
_slope(sp.kn, lambda out, n, x: -(sp.kn(n - 1, x) + sp.kn(n + 1, x)) / 2)
_slope(sp.kve, lambda out, v, x: out - (sp.kve(v - 1, x) + sp.kve(v + 1, x)) / 2)
ufunc(sp.ive, None, _ive_rule)
_slope(sp.j0, lambda out, x: -sp.j1(x))
_slope(sp.j1, lambda out, x: (sp.j0(x) - sp.jv(2, x)) / 2)
_slope(sp.y0, lambda out, x: -sp.y1(x))
_slope(sp.y1, lambda out, x: sp.y0(x) - out / x)
_slope(sp.i0, lambda out, x: sp.i1(x))
_slope(sp.i1, lambda out, x: (sp.i0(x) + sp.iv(2, x)) / 2)
_slope(sp.i0e, lambda out, x: sp.i1e(x) - out * np.sign(x))
_slope(sp.i1e, lambda out, x: (sp.i0e(x) + sp.ive(2, x)) / 2 - out * np.sign(x))
_slope(sp.k0, lambda out, x: -sp.k1(x))
_slope(sp.k1, lambda out, x: -sp.k0(x) - out / x)
_slope(sp.k0e, lambda out, x: out - sp.k1e(x))
_slope(sp.k1e, lambda out, x: out - sp.k0e(x) - out / x)
