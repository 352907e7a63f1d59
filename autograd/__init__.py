"""deltagrad's engine: reverse-mode automatic differentiation of NumPy code."""

import sys

from . import ops as ops
from .compiler.batched import hessian, jacobian, scan, vmap
from .compiler.explain import explain
from .compiler.jit import jit
from .core.mode import TraceError, no_grad
from .core.tensor import Tensor
from .inspection import detect_nan, draw, gradcheck
from .inspection.report import GradcheckError
from .transforms.custom import primitive
from .transforms.derivatives import grad, jvp, value_and_grad, vjp

# Pickles from release 0.1 name the modules that these were in.
sys.modules |= {f"{__name__}.tensor": sys.modules[Tensor.__module__], f"{__name__}.jit": sys.modules[jit.__module__]}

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
    "scan",
    "value_and_grad",
    "vjp",
    "vmap",
]
