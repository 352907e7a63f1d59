"""Which ops work element by element in machine code, and how."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ...arrays.dispatch import FUNCTIONS
from ...ops.choices import WHERE
from ...ops.shape import CAST
from ..tracing.program import EXPECT, Var
from .elementary import c_library, exp, log, log1p, power, sine, tanh
from .ir import BOOL, FLOAT64, DType, Value

DTYPES = {np.dtype(code) for code in "?bhilqBHILQfd"}
_LARGEST_MULTIPLIED_POWER = 16


@dataclass(eq=False)
class Formula:
    text: str  # for the listing
    write: Callable[..., Any]
    dtypes: tuple[DType, ...]  # to which the operands are cast
    cost: int = 1  # roughly, in instructions for each vector


def maximum(x: Value, y: Value) -> Value:
    return x.differs(x).select(x, (x > y).select(x, y))


def minimum(x: Value, y: Value) -> Value:
    return x.differs(x).select(x, (x < y).select(x, y))


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x)))


def _logaddexp(x: Value, y: Value) -> Value:
    return maximum(x, y) + log1p(exp(x.equals(y).select(0, -abs(x - y))))


def _floor_divide(x: Value, y: Value) -> Value:
    """Of integers, for a positive `y`."""
    flip = (x < 0).select(x.like(-1), 0)
    return ((x ^ flip) // y) ^ flip


def _remainder(x: Value, y: Value) -> Value:
    """Of floats. It has the sign of `y`, where C's has that of `x`."""
    rest = c_library("fmod", x, y)
    return rest.equals(0).select(rest.intrinsic("copysign", y), ((rest < 0) ^ (y < 0)).select(rest + y, rest))


def _hypot(x: Value, y: Value) -> Value:
    return c_library("hypot", x.astype(FLOAT64), y.astype(FLOAT64)).astype(x.dtype)  # Windows has no hypotf


def _array_power(x: Value, y: Value) -> Value:
    """NumPy takes an array to the power of the one number 0.5 by a square root, which differs at -inf and -0.0."""
    return y.equals(0.5).select(x.intrinsic("sqrt"), c_library("pow", x, y))


_C_NAMES = {name: name for name in ("tan", "sinh", "cosh", "expm1", "exp2", "log2", "log10", "cbrt", "fmod")}
_C_NAMES |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_INTRINSICS = (np.floor, np.ceil, np.trunc, np.rint)

# The kinds of operands, the cost, and how to write each ufunc.
_TABLE: list[tuple[str, int, dict[np.ufunc, Callable[..., Any]]]] = [
    ("fiu", 1, {np.add: operator.add, np.subtract: operator.sub, np.negative: operator.neg, np.absolute: abs}),
    ("fiu", 1, {np.multiply: operator.mul, np.square: lambda x: x * x}),
    ("fiub", 1, {np.less: operator.lt, np.less_equal: operator.le}),
    ("fiub", 1, {np.equal: Value.equals, np.not_equal: Value.differs}),
    ("fiub", 3, {np.maximum: maximum, np.minimum: minimum}),
    ("fi", 5, {np.sign: _sign}),
    ("iub", 1, {np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor}),
    ("iub", 1, {np.invert: lambda x: x ^ -1}),
    ("iu", 1, {np.left_shift: operator.lshift, np.right_shift: operator.rshift}),
    ("iu", 40, {np.floor_divide: _floor_divide, np.remainder: lambda x, y: x - _floor_divide(x, y) * y}),
    ("b", 1, {np.add: operator.or_, np.multiply: operator.and_, np.logical_not: lambda x: x ^ -1}),
    ("b", 1, {np.logical_or: operator.or_, np.logical_and: operator.and_, np.logical_xor: operator.xor}),
    ("f", 1, {np.isnan: lambda x: x.differs(x), np.isinf: lambda x: abs(x).equals(math.inf)}),
    ("f", 1, {np.isfinite: lambda x: abs(x) < math.inf, np.signbit: lambda x: x.like(1).intrinsic("copysign", x) < 0}),
    ("f", 1, {ufunc: partial(Value.intrinsic, name=ufunc.__name__) for ufunc in _INTRINSICS}),
    ("f", 8, {np.divide: operator.truediv, np.reciprocal: lambda x: x.like(1) / x}),
    ("f", 8, {np.sqrt: partial(Value.intrinsic, name="sqrt")}),
    ("f", 30, {np.exp: exp, np.tanh: tanh, np.log: log, np.sin: partial(sine, "sin"), np.cos: partial(sine, "cos")}),
    ("f", 60, {np.log1p: log1p, np.logaddexp: _logaddexp, np.hypot: _hypot, np.remainder: _remainder}),
    ("f", 400, {getattr(np, ours): partial(c_library, c) for ours, c in (_C_NAMES | {"power": "pow"}).items()}),
]
_WRITERS = {
    (ufunc, kind): (write, cost) for kinds, cost, row in _TABLE for ufunc, write in row.items() for kind in kinds
}
_UFUNCS = {FUNCTIONS[ufunc]: ufunc for ufunc, _ in _WRITERS}
CHECK = Formula("assert {0}", lambda x: x.f.fail_if(x ^ -1), (BOOL,))


def has_elements(*variables: Var) -> bool:
    """Whether kernels can hold all of these."""
    return all(var.dtype in DTYPES and 0 not in var.shape for var in variables)


def formula(var: Var) -> Formula | None:
    """How to compute one element of `var` from one element of each operand, if there is a way."""
    op, args = var.op, var.args
    if op is EXPECT:
        return CHECK if has_elements(*args) and not args[0].weak and var.static["value"] else None
    ufunc = _UFUNCS.get(op)
    if not (ufunc or op is WHERE or op is CAST) or var.weak or not has_elements(var, *args):
        return None
    if op is WHERE:
        return _where(var.dtype)
    if op is CAST:  # what becomes of a NaN as an integer is up to NumPy
        return None if args[0].dtype.kind == "f" and var.dtype.kind in "iu" else _cast(var.dtype)
    found = ufunc_formula(ufunc, *[x.dtype.kind if x.weak else x.dtype for x in args])
    if not found:
        return None
    dtype, last = found.dtypes[0], args[-1]
    if ufunc is np.power:
        exponent = math.nan if last.value is None or last.size > 1 else float(np.ravel(last.value)[0])
        return _power(dtype, exponent, of_array=bool(var.shape) and not last.shape) or found
    if dtype.kind in "iu":
        if any(x.weak and np.array(x.value).astype(dtype) != x.value for x in args):
            return None
        fixed = -1 if last.shape or last.value is None else int(last.value)
        if ufunc in (np.left_shift, np.right_shift) and not 0 <= fixed < 8 * dtype.itemsize:
            return None
        if ufunc in (np.floor_divide, np.remainder) and fixed <= 0:
            return None
    return found


@cache
def _where(dtype: DType) -> Formula:
    return Formula("where({0}, {1}, {2})", Value.select, (BOOL, dtype, dtype))


@cache
def _cast(dtype: DType) -> Formula:
    return Formula(f"{dtype}({{0}})", lambda x: x, (dtype,))


@cache
def ufunc_formula(ufunc: np.ufunc, *given: Any) -> Formula | None:
    """`given` has each operand's dtype, or its kind if it is a Python number."""
    python_types: dict[Any, Any] = {"f": float, "i": int, "u": int, "b": BOOL}
    dtypes = ufunc.resolve_dtypes((*(python_types.get(x, x) for x in given), None))[:-1]
    if len(set(dtypes)) > 1 or dtypes[0] not in DTYPES or (ufunc, dtypes[0].kind) not in _WRITERS:
        return None
    write, cost = _WRITERS[ufunc, dtypes[0].kind]
    return Formula(FUNCTIONS[ufunc].facts.source, write, dtypes, cost)


def _power(dtype: DType, exponent: float, of_array: bool) -> Formula | None:
    if 0 < abs(exponent) <= _LARGEST_MULTIPLIED_POWER and exponent % 0.5 == 0:
        return _fixed_power(dtype, exponent, of_array)
    return _any_power(dtype) if of_array else None


@cache
def _fixed_power(dtype: DType, exponent: float, of_array: bool) -> Formula:
    def write(x: Value, _: Value) -> Value:
        return x.intrinsic("sqrt") if exponent == 0.5 and of_array else power(x, exponent)

    return Formula(f"{{0}} ** {exponent:g}", write, (dtype, dtype), 4)


@cache
def _any_power(dtype: DType) -> Formula:
    return Formula("{0} ** {1}", _array_power, (dtype, dtype), 400)
