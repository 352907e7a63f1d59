"""Each file in programs/ is NumPy and SciPy as a scientist writes it, with a `loss(params)` and a starting point `x0`.

With only its imports moved, it must give the same value, and the derivatives that differences of the original give.
A program that `jit` must refuse says why in a string called `NOT_COMPILED`, which the error has to contain.
"""

import ast
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from autograd import TraceError, grad, jit, jvp, value_and_grad

PROGRAMS = sorted((Path(__file__).parents[1] / "programs").glob("*.py"))
every_program = pytest.mark.parametrize("path", PROGRAMS, ids=[path.stem for path in PROGRAMS])


def moved(module):
    return f"autograd.{module}" if module.partition(".")[0] in ("numpy", "scipy") else module


@cache
def load(path, move_imports):
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree) if move_imports else ():
        if isinstance(node, ast.ImportFrom):
            node.module = moved(node.module)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                alias.name = moved(alias.name)
    program = {"__name__": path.stem}
    exec(compile(tree, path, "exec"), program)
    return program


def slope(f, x, step):
    """By central differences of the fourth order."""
    near, far = (f(x + k * 1e-4 * step) - f(x - k * 1e-4 * step) for k in (1, 2))
    return (8 * near - far) / 12e-4


@every_program
def test_value_gradient_and_hessian(path):
    plain, loss, x0 = load(path, False)["loss"], load(path, True)["loss"], load(path, False)["x0"]
    assert loss(x0.copy()) == plain(x0.copy())
    value, gradient = value_and_grad(loss)(x0)
    assert value == pytest.approx(plain(x0.copy()), rel=1e-11)
    for step in np.random.default_rng(0).normal(size=(2, *x0.shape)) * (abs(x0) + 0.01):
        assert np.sum(gradient * step) == pytest.approx(slope(plain, x0, step), rel=1e-6)
    expected = slope(grad(loss), x0, step)
    np.testing.assert_allclose(jvp(grad(loss), (x0,), (step,))[1], expected, 1e-5, 1e-7 * abs(expected).max())


@every_program
def test_compiled(path):
    program = load(path, True)
    loss, x0 = program["loss"], program["x0"]
    for f in (lambda x: [loss(x)], value_and_grad(loss)):
        compiled = jit(f, "numpy")
        if "NOT_COMPILED" in program:
            with pytest.raises(TraceError, match=program["NOT_COMPILED"]):
                compiled(x0)
            continue
        for x in (x0, x0 * 1.01):
            for actual, expected in zip(compiled(x), f(x), strict=True):
                np.testing.assert_allclose(actual, expected, 1e-9, 1e-12, strict=True)
