"""deltagrad's engine: reverse-mode automatic differentiation of NumPy code."""

import sys
from importlib import import_module

from . import hips
from . import ops as ops
from .arrays.hooks import TraceError, no_grad
from .arrays.tensor import Tensor
from .compiler.batched import vmap
from .compiler.explain import explain
from .compiler.jit import jit
from .inspection import animate, detect_nan, draw, gradcheck
from .inspection.report import GradcheckError
from .transforms.checkpoint import checkpoint
from .transforms.custom import primitive
from .transforms.derivatives import grad, jvp, value_and_grad, vjp
from .transforms.jacobians import hessian, jacobian
from .transforms.loops import cond, scan, while_loop
from .transforms.roots import as_root

# Released pickles name the modules that things were in.
_MOVED = {"tensor": "arrays.tensor", "jit": "compiler.jit", "core.tensor": "arrays.tensor", "core.mode": "arrays.hooks"}
_MOVED |= {"core.primitive": "arrays.released", "core.registry": "arrays.registry", "core.arrays": "arrays.inputs"}
_MOVED |= {"core.broadcasting": "arrays.quick"}
sys.modules |= {f"{__name__}.{old}": import_module(f"{__name__}.{new}") for old, new in _MOVED.items()}
globals().update(__getattr__=hips.find)  # out of type checkers' sight, or they would accept any name

__all__ = [
    "GradcheckError",
    "Tensor",
    "TraceError",
    "animate",
    "as_root",
    "checkpoint",
    "cond",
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
    "while_loop",
]
