"""A whole autograd engine. Read broadcasting, graph, primitive, rules and tensor; modes is only for `no_grad`."""

from .modes import no_grad
from .tensor import Tensor

__all__ = ["Tensor", "no_grad"]
