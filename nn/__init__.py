"""deltagrad's neural networks: layers, losses, optimisers, training and model files."""

import sys
from typing import TYPE_CHECKING

from .activations import gelu, leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, tanh
from .convolution import Conv2d, flatten, max_pool2d
from .data import batches
from .evaluation import predict
from .files import load, save
from .function_layers import GELU, Flatten, MaxPool2d, ReLU, Sigmoid, Tanh
from .history import History
from .layers import BatchNorm, Dropout, Embedding, LayerNorm, Linear, Sequential
from .losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from .mlp import MLP
from .module import Module
from .optim import SGD, Adam, AdamW, Optimizer, clip_grad_norm
from .parameters import Parameter
from .pytorch_names import CLASSES
from .stateless import functional_call
from .training import fit
from .views.picture import draw_network
from .views.summary import summary

# Released pickles name the modules that things were in.
sys.modules |= {f"{__name__}.{name}": sys.modules[f"{__name__}.views.{name}"] for name in ("picture", "summary")}

__all__ = ["Module", "Parameter", "functional_call", "load", "save"]
__all__ += ["MLP", "BatchNorm", "Conv2d", "Dropout", "Embedding", "LayerNorm", "Linear", "Sequential"]
__all__ += ["GELU", "Flatten", "MaxPool2d", "ReLU", "Sigmoid", "Tanh", "leaky_relu"]
__all__ += ["flatten", "gelu", "log_softmax", "logsumexp", "max_pool2d", "relu", "sigmoid", "softmax", "tanh"]
__all__ += ["binary_cross_entropy_with_logits", "cross_entropy", "mse_loss"]
__all__ += ["SGD", "Adam", "AdamW", "Optimizer", "clip_grad_norm"]
__all__ += ["History", "batches", "draw_network", "fit", "predict", "summary"]

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        cure = f"; use nn.{CLASSES[name]}" if name in CLASSES else ""
        raise AttributeError(f"module 'nn' has no attribute {name!r}{cure}")
