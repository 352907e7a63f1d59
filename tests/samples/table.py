"""What a sample is: a function of arrays, and a recipe for each argument."""

import ast
import functools
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np


def real(*shape):
    """Either sign, away from 0."""
    return lambda rng: rng.uniform(0.2, 1.5, shape) * rng.choice([-1, 1], shape)


def between(low, high, *shape):
    return lambda rng: rng.uniform(low, high, shape)


def positive(*shape):
    return between(0.3, 2.0, *shape)


def integers(low, high, *shape):
    return lambda rng: rng.integers(low, high, shape)


def dominant(*shape):
    """Well conditioned, with separate eigenvalues; either triangle gives a positive definite matrix."""
    return lambda rng: rng.uniform(-0.4, 0.4, shape) + np.eye(*shape[-2:]) * (2 + 1.5 * np.arange(shape[-1]))


class Sample(NamedTuple):
    f: object
    recipes: tuple
    reference: object  # for what NumPy has no function of its own
    compiles: bool
    in_complex: bool  # where NumPy allows it

    def arguments(self, seed, dtype=np.float64):
        rng = np.random.default_rng(seed)
        arrays = [np.asarray(recipe(rng)) for recipe in self.recipes]
        if np.dtype(dtype).kind == "c":
            arrays = [np.asarray(x + 0.3j * real(*x.shape)(rng)) if x.dtype.kind == "f" else x for x in arrays]
        return [x.astype(dtype) if x.dtype.kind in "fc" else x for x in arrays]


SAMPLES = {}
_REAL_FAMILIES = ("networks", "scipy_stats")


@functools.cache
def _lambdas(file):
    """The text of the outermost lambda on each line."""
    nodes = [node for node in ast.walk(ast.parse(Path(file).read_text("utf-8"))) if isinstance(node, ast.Lambda)]
    return {node.lineno: ast.unparse(node.body) for node in reversed(nodes)}


def sample(f, *recipes, reference=None, compiles=True, in_complex=True):
    name = _lambdas(f.__code__.co_filename)[f.__code__.co_firstlineno] if f.__name__ == "<lambda>" else f.__name__
    while name in SAMPLES:
        name += "'"
    family = Path(sys._getframe(1).f_code.co_filename).stem
    SAMPLES[name] = Sample(f, recipes, reference or f, compiles, in_complex and family not in _REAL_FAMILIES)


M, V, T = real(2, 3), real(3), real(2, 3, 4)
