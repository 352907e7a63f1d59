"""Rotations of Tensors, mixed with plain ones."""

import numpy
import pytest
from test_array_api import X, Y, assert_right_gradient, recent, run_with_the_setting, with_it, without_it

import autograd.numpy as np
from autograd import grad
from autograd.scipy.spatial.transform import Rotation

pytestmark = recent
FIXED = Rotation.from_rotvec(Y[:3])


@without_it
def test_with_the_setting():
    run_with_the_setting(__file__)


@without_it
def test_a_refusal_names_the_setting():
    with pytest.raises(TypeError, match="SCIPY_ARRAY_API=1"):
        grad(lambda p: Rotation.from_rotvec(p).magnitude())(X[:3])


def arm(p):
    turned, tip = Rotation.identity(2), np.zeros((2, 3))
    for k in range(3):
        turned = turned * Rotation.from_rotvec(np.outer(Y[k : k + 2] + p[k], numpy.eye(3)[k]))
        tip += turned.apply(Y[3:6])
    return tip + (turned * Rotation.from_euler("xyz", p[3:]) * FIXED.inv()).as_rotvec()


@with_it
@pytest.mark.parametrize(
    "f",
    [
        arm,
        lambda p: FIXED.apply(p[:3]),
        lambda p: Rotation.from_euler("zy", [p[0], 0.5]).as_matrix(),
        lambda p: Rotation.concatenate([FIXED, Rotation.from_quat(p[:4] + 1)])[1].magnitude(),
    ],
)
@pytest.mark.parametrize("x", [X[:6], 0 * X[:6]], ids=["anywhere", "at no rotation"])
def test_gradients(f, x):
    assert_right_gradient(f, x)
