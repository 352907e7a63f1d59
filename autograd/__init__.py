"""deltagrad's engine: reverse-mode automatic differentiation of NumPy code."""

import sys

from . import ops as ops
from .arrays.hooks import TraceError, no_grad
from .arrays.tensor import Tensor
from .compiler.batched import vmap
from .compiler.explain import explain
from .compiler.jit import jit
from .inspection import animate, detect_nan, draw, gradcheck
from .inspection.report import GradcheckError
from .transforms.custom import primitive
from .transforms.derivatives import grad, jvp, value_and_grad, vjp
from .transforms.jacobians import hessian, jacobian
from .transforms.loops import scan

# Released pickles name the modules that these were in.
for _old, _moved in {"tensor": Tensor, "core.tensor": Tensor, "jit": jit}.items():
    sys.modules[f"{__name__}.{_old}"] = sys.modules[_moved.__module__]

__all__ = [
    "GradcheckError",
    "Tensor",
    "TraceError",
    "animate",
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
