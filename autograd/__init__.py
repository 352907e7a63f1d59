"""deltagrad's engine: reverse-mode automatic differentiation of NumPy code."""

from . import ops as ops
from .custom import primitive
from .explain import explain
from .gradcheck import GradcheckError, gradcheck
from .jit import jit
from .mode import TraceError, no_grad
from .nan import detect_nan
from .picture import draw
from .tensor import Tensor
from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "GradcheckError",
    "Tensor",
    "TraceError",
    "detect_nan",
    "draw",
    "explain",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "no_grad",
    "primitive",
    "value_and_grad",
    "vjp",
]
