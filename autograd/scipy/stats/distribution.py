"""What the distributions share: SciPy's arguments, its values outside the support, and freezing."""

from collections.abc import Callable
from copy import copy
from functools import partial, update_wrapper
from pkgutil import resolve_name
from typing import Any

import numpy as np
import scipy.stats

from ...arrays.inputs import as_operand, holds_operands
from ...arrays.refusals import USE_PRIMITIVE, LostGradient
from ...engine.broadcasting import Value
from ...ops.special import NoDerivative

Formula = Callable[..., Value]
METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")
_PARAMETERS = {"multivariate_normal": ("mean", "cov", "allow_singular"), "dirichlet": ("alpha",)}


def doubles(x: Any) -> Value:
    if (x := as_operand(x)).dtype.kind == "c":
        raise TypeError("on Tensors, the distributions of scipy.stats take real numbers only")
    return x.astype(np.float64, copy=False)


class Distribution:
    """SciPy's distribution to everything but `type` and `is`, with formulas of ours for a call that has a Tensor."""

    def __init__(self, name: str, **formulas: Formula) -> None:
        vars(self).update(name=name, _formulas=formulas, __doc__=getattr(scipy.stats, name).__doc__)

    def __getattr__(self, name: str) -> Any:
        if name == "theirs":  # which is not stored, or jit would guard all that it holds
            return getattr(scipy.stats, self.name)
        theirs = getattr(self.theirs, name)
        has_formula = self._formulas.keys() & {name, f"log{name}", name.removeprefix("log")}
        return update_wrapper(partial(self._either, name, theirs), theirs) if has_formula else theirs

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.theirs, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.theirs, name)

    def __dir__(self) -> list[str]:
        return dir(self.theirs)

    def __eq__(self, other: object) -> bool:
        return self.theirs == other  # SciPy looks its distributions up in tables

    def __hash__(self) -> int:
        return hash(self.theirs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _around, (self.name, copy(self.theirs))

    __class__ = property(lambda self: type(self.theirs))  # which `isinstance` goes by

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if holds_operands((*args, *kwargs.values())):
            return Frozen(self, args, kwargs)
        frozen = self.theirs(*args, **kwargs)
        vars(frozen)["_frozen_with"] = args, kwargs  # all that a model file of release 0.2 knows it by
        if not hasattr(frozen, "dist"):
            return _around(self.name, frozen)
        frozen.dist = _around(self.name, frozen.dist)  # which it passes every call on to
        return frozen

    def _either(self, method: str, theirs: Formula, /, *args: Any, **kwargs: Any) -> Value:
        if not holds_operands((*args, *kwargs.values())):
            return theirs(*args, **kwargs)
        try:
            with np.errstate(all="ignore"):
                result = self._evaluate(method, *args, **kwargs)
        except NoDerivative:
            raise TypeError(f"scipy.stats.{self.name}.{method} has no derivative by a shape. Hold it fixed.") from None
        return result if result.ndim else result[()]

    def _formula(self, method: str) -> Formula:
        if method in self._formulas:
            return self._formulas[method]
        change, other = (np.log, method[3:]) if method.startswith("log") else (np.exp, f"log{method}")
        return lambda *args, **kwargs: change(self._formulas[other](*args, **kwargs))

    def _evaluate(self, method: str, /, *args: Any, **kwargs: Any) -> Value:
        names = () if callable(self.theirs) else _PARAMETERS[self.name]  # which a frozen one holds
        return self._formula(method)(*args, **kwargs, **{name: getattr(self.theirs, name) for name in names})


def _around(family: str, theirs: Any) -> Distribution:
    """Our distribution of this name, standing for another object of SciPy's."""
    ours = resolve_name(f"{__package__}:{family}")
    vars(twin := object.__new__(type(ours))).update(vars(ours), theirs=theirs, __doc__=theirs.__doc__)
    return twin


class Univariate(Distribution):
    """Its formulas take the standardised point and the shapes, and need only hold inside the support."""

    def __init__(self, name: str, valid: Callable[..., Any] | None = None, **formulas: Formula) -> None:
        super().__init__(name, **formulas)
        vars(self).update(_valid=valid, _is_discrete="logpmf" in formulas)

    freeze = Distribution.__call__

    def _evaluate(self, method: str, /, *args: Any, **kwargs: Any) -> Value:
        x, *rest = args or [kwargs.pop("k" if self._is_discrete else "x")]
        shapes, loc, scale = self._parse_args(*rest, **kwargs)
        x, loc, scale, *shapes = map(doubles, (x, loc, scale, *shapes))
        is_valid = scale > 0
        for condition in [self._valid(*shapes)] if self._valid else [shape > 0 for shape in shapes]:
            is_valid = is_valid & condition
        poison, offset = np.where(is_valid, 1, np.nan), x - loc
        z, shapes = offset / (scale * poison), [shape * poison for shape in shapes]
        if method == "pdf" and not getattr(offset, "requires_grad", False):
            z = np.where(z == 0, 0, z)  # no scale moves this point, where the slope may be infinite
        point = np.floor(z) if self._is_discrete else z
        low, high = self.a, shapes[0] if self.name == "binom" else self.b
        result = self._formula(method)(point, *shapes)
        zero, one = (-np.inf, 0) if method.startswith("log") else (0, 1)
        if method.endswith(("cdf", "sf")):
            below, above = (zero, one) if method.endswith("cdf") else (one, zero)
            is_below = z < low if self._is_discrete else z <= low
            return np.where(is_below, below, np.where(z >= high, above, result))
        if not self._is_discrete:
            result = result - np.log(scale) if method == "logpdf" else result / scale
        if low == -np.inf and method == "logpdf" and not shapes:
            return result
        is_outside = (z < low) | (z > high) | np.isinf(z)
        return np.where(is_outside | (z > point) if self._is_discrete else is_outside, zero, result)


class Frozen:
    """A distribution with Tensors for parameters. SciPy's is made anew for each use, as they may have changed."""

    def __init__(self, family: Distribution, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        vars(self).update(_family=family, _args=args, _seed=kwargs.pop("seed", None), _kwargs=kwargs)
        vars(self)["_frozen_with"] = args, kwargs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in METHODS and isinstance(method := getattr(self._family, name), partial):
            return partial(self._at, method)
        try:
            theirs = self._family.theirs(*self._args, **self._kwargs)
        except LostGradient:
            raise LostGradient(f"scipy.stats.{self._family.name}.{name} has no derivative. {USE_PRIMITIVE}.") from None
        if self._seed is not None:
            theirs.random_state = self._seed
            self.random_state = theirs.random_state  # so that the next draw goes on from this one
        return getattr(theirs, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "random_state":
            raise AttributeError(f"cannot set {name} of a distribution that holds Tensors; freeze a new one")
        vars(self)["_seed"] = value

    def _at(self, method: Formula, /, x: Any = None, *, k: Any = None) -> Value:
        return method(k if x is None else x, *self._args, **self._kwargs)
