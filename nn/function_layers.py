"""Functions as layers, for models that are written as in PyTorch."""

from .activations import Output, gelu, relu, sigmoid, tanh
from .convolution import Size, flatten, max_pool2d
from .module import Module
from .pytorch_names import explained


class _Function(Module):
    @explained
    def __init__(self) -> None:
        """Without this, any arguments would be accepted and ignored."""


class ReLU(_Function):
    """`relu` as a layer."""

    forward = staticmethod(relu)


class Tanh(_Function):
    """`tanh` as a layer."""

    forward = staticmethod(tanh)


class Sigmoid(_Function):
    """`sigmoid` as a layer."""

    forward = staticmethod(sigmoid)


class GELU(_Function):
    """`gelu` as a layer."""

    forward = staticmethod(gelu)


class Flatten(_Function):
    """`flatten` as a layer."""

    forward = staticmethod(flatten)


class MaxPool2d(Module):
    """`max_pool2d` as a layer. Its stride is its size."""

    @explained
    def __init__(self, size: Size) -> None:
        self.size = size

    def forward(self, x: Output) -> Output:
        return max_pool2d(x, self.size)
