"""The multilayer perceptron."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from autograd import Tensor
from autograd.extend import Label, as_operand, generator

from .activations import sigmoid
from .layers import Dropout, Layer, Linear, Seed, apply
from .module import Module


@cache
def _label(letter: str, layer: int) -> Label:
    return Label(f"{letter}{layer}", group=f"layer {layer}", symbol=f"{letter}{layer}")


class MLP(Module):
    """Linear layers of the given `sizes`, with `activation` and dropout after each hidden one.

    `model(x)` gives the logits, for one sample of shape (sizes[0],) or for a batch of them.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Layer = sigmoid,
        dropout: float = 0.0,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"MLP takes one list of sizes from input to output, as in MLP([3, 4, 1]); got {sizes}")
        if not callable(activation) or isinstance(activation, type):
            raise TypeError(f"the activation must be a function such as nn.relu, and got {activation!r}")
        rng = generator(rng)
        self.layers = [Linear(n_in, n_out, rng=rng, dtype=dtype) for n_in, n_out in pairwise(sizes)]
        self.activation = activation
        self.dropout = Dropout(dropout, rng=rng) if dropout else None
        for k, layer in enumerate(self.layers, 1):
            for letter, p in zip("Wb", layer.parameters(), strict=True):
                p.name = _label(letter, k)

    def preactivations(self, x: ArrayLike) -> list[Tensor]:
        """[u¹, ..., logits]. After a backward pass from the last, each one's `.grad` is its layer's δ."""
        us: list[Tensor] = []
        for k, layer in enumerate(self.layers):
            if k:
                x = apply(self.activation, us[-1])
                if x is not us[-1]:
                    x.name = _label("h", k)
                if self.dropout is not None:
                    x = self.dropout(x)
            us.append(layer(x))
            us[-1].name = _label("u", k + 1)
        return us

    def forward(self, x: ArrayLike) -> Tensor:
        return self.preactivations(x)[-1]

    @classmethod
    def from_theta(cls, thetas: Sequence[ArrayLike]) -> Self:
        """A sigmoid network from one Θ for each layer, whose first column is the bias.

        `nn.sigmoid(model(x))` is then the hypothesis h(x). A layer of one unit may be given as a vector.
        """
        matrices = [np.atleast_2d(np.asarray(as_operand(theta))) for theta in thetas]
        shapes = [matrix.shape for matrix in matrices]
        if not shapes or max(map(len, shapes)) > 2 or any(a[0] + 1 != b[1] for a, b in pairwise(shapes)):
            raise ValueError(f"each Θ needs one column more than the one before has rows; the shapes are {shapes}")
        single = all(matrix.dtype == np.float32 for matrix in matrices)
        model = cls([shapes[0][1] - 1, *(shape[0] for shape in shapes)], dtype=np.float32 if single else np.float64)
        for layer, matrix in zip(model.layers, matrices, strict=True):
            layer.load_state_dict({"weight": matrix[:, 1:], "bias": matrix[:, 0]})
        return model

    def to_theta(self) -> list[np.ndarray]:
        """One Θ for each layer: the bias column, then the weights."""
        states = [layer.state_dict() for layer in self.layers]
        return [np.column_stack([state["bias"], state["weight"]]) for state in states]
