"""A whole autograd engine on NumPy. Read graph.py, primitive.py, rules.py and tensor.py, and modes.py last."""

from .modes import no_grad
from .tensor import Tensor

__all__ = ["Tensor", "no_grad"]
