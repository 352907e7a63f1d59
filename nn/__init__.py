"""deltagrad's neural networks: layers, losses, optimisers, training and model files."""

from .activations import gelu, log_softmax, logsumexp, relu, sigmoid, softmax, tanh
from .files import load, save
from .layers import Dropout, Embedding, LayerNorm, Linear, Sequential
from .losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from .mlp import MLP
from .module import Module, Parameter
from .optim import SGD, Adam, AdamW, Optimizer, clip_grad_norm
from .picture import draw_network
from .stateless import functional_call
from .training import History, fit

__all__ = [
    "MLP",
    "SGD",
    "Adam",
    "AdamW",
    "Dropout",
    "Embedding",
    "History",
    "LayerNorm",
    "Linear",
    "Module",
    "Optimizer",
    "Parameter",
    "Sequential",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm",
    "cross_entropy",
    "draw_network",
    "fit",
    "functional_call",
    "gelu",
    "load",
    "log_softmax",
    "logsumexp",
    "mse_loss",
    "relu",
    "save",
    "sigmoid",
    "softmax",
    "tanh",
]
