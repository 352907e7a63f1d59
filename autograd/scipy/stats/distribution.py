"""What the distributions share: SciPy's arguments, its values outside the support, and freezing."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from pkgutil import resolve_name
from typing import Any

import numpy as np
import scipy.stats

from ...arrays.inputs import as_operand, holds_operands
from ...engine.broadcasting import Value

Formula = Callable[..., Value]
METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")


def doubles(x: Any) -> Value:
    return as_operand(x).astype(np.float64, copy=False)


class Distribution:
    """SciPy's distribution of this name, with formulas of ours for when there is a Tensor among the arguments."""

    def __init__(self, name: str, **formulas: Formula) -> None:
        self.name, self._formulas = name, formulas

    def __getattr__(self, method: str) -> Any:
        theirs = getattr(getattr(scipy.stats, self.name), method)
        return partial(self._either, method, theirs) if method in METHODS else theirs

    def __call__(self, *args: Any, **kwargs: Any) -> "Frozen":
        return Frozen(self, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{__package__}:{self.name}",)

    def _either(self, method: str, theirs: Formula, /, *args: Any, **kwargs: Any) -> Value:
        has_formula = self._formulas.keys() & {method, f"log{method}", method[3:]}
        if has_formula and holds_operands((*args, *kwargs.values())):
            with np.errstate(all="ignore"):
                result = self._evaluate(method, *args, **kwargs)
            return result if result.ndim else result[()]
        return theirs(*args, **kwargs)

    def _formula(self, method: str) -> Formula:
        if method in self._formulas:
            return self._formulas[method]
        change, other = (np.log, method[3:]) if method.startswith("log") else (np.exp, f"log{method}")
        return lambda *args, **kwargs: change(self._formulas[other](*args, **kwargs))

    def _evaluate(self, method: str, /, *args: Any, **kwargs: Any) -> Value:
        return self._formula(method)(*args, **kwargs)


class Univariate(Distribution):
    """Its formulas take the standardised point and the shapes, and need only hold inside the support."""

    def __init__(self, name: str, valid: Callable[..., Any] | None = None, **formulas: Formula) -> None:
        super().__init__(name, **formulas)
        theirs, self._valid = getattr(scipy.stats, name), valid
        self._is_discrete = "logpmf" in formulas
        names = ["k" if self._is_discrete else "x", *(theirs.shapes or "").replace(",", " ").split()]
        defaults = {"loc": 0} if self._is_discrete else {"loc": 0, "scale": 1}
        self._signature = Signature(
            [
                Parameter(x, Parameter.POSITIONAL_OR_KEYWORD, default=defaults.get(x, Parameter.empty))
                for x in (*names, *defaults)
            ]
        )

    def _evaluate(self, method: str, /, *args: Any, **kwargs: Any) -> Value:
        given = {name: doubles(x) for name, x in self._signature.bind(*args, **kwargs).arguments.items()}
        loc, scale = given.pop("loc", 0.0), given.pop("scale", 1.0)
        x, *shapes = given.values()
        is_valid = scale > 0
        for condition in [self._valid(*shapes)] if self._valid else [shape > 0 for shape in shapes]:
            is_valid = is_valid & condition
        poison = np.where(is_valid, 1, np.nan)
        z, shapes = (x - loc) / (scale * poison), [shape * poison for shape in shapes]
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
        if low == -np.inf:
            return result
        is_outside = (z < low) | (z > high) | np.isinf(z)
        return np.where(is_outside | (z > point) if self._is_discrete else is_outside, zero, result)


class Frozen:
    """A distribution with its parameters."""

    def __init__(self, family: Distribution, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._family, self._args, self._seed, self._kwargs = family, args, kwargs.pop("seed", None), kwargs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in METHODS:
            method = getattr(self._family, name)
            return lambda *point, **named: method(*point, *named.values(), *self._args, **self._kwargs)
        theirs = getattr(scipy.stats, self._family.name)(*self._args, **self._kwargs)
        if self._seed is not None:
            theirs.random_state = self._seed
            self._seed = theirs.random_state  # so that the next draw goes on from this one
        return getattr(theirs, name)

    def _reseed(self, seed: Any) -> None:
        self._seed = seed

    random_state = property(lambda self: self.__getattr__("random_state"), _reseed)
