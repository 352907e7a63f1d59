"""Optimisers. Each update is plain array arithmetic, so it serves eager and compiled steps alike."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Scalar, Value, assign, check, constant, gradient, is_leaf, update, value


def _distinct(params: Iterable[Tensor]) -> list[Tensor]:
    """Each Tensor once, so that tied weights take one step."""
    if isinstance(params, Tensor) or not isinstance(params, Iterable):
        raise TypeError(f"expected model.parameters() or a list of Tensors, and got a {type(params).__name__}")
    found = list({id(p): p for p in params}.values())
    for p in found:
        if not isinstance(p, Tensor):
            raise TypeError(f"expected model.parameters() or a list of Tensors, and it holds a {type(p).__name__}")
        if not is_leaf(p):
            raise ValueError("a computed Tensor cannot be updated; make it a leaf with nn.Parameter(t)")
    return found


def _non_negative(name: str, number: float, below: float = np.inf) -> float:
    check(
        (number >= 0) & (number < below), f"{name} must be at least 0 and less than {below}, and is {{}}".format, number
    )
    return Scalar(number).value


def _zeros(p: Tensor) -> Tensor:
    return Tensor(np.zeros(p.shape, p.dtype))


class Optimizer:
    """Base of optimisers. A subclass defines `update`, and `new_state` if it remembers anything."""

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        self.params = tuple(_distinct(params))
        if not self.params:
            raise ValueError("the optimiser got no parameters; is each a Parameter, set as an attribute of the model?")
        self._lr = Scalar(_non_negative("lr", lr))
        self._states = tuple((p, self.new_state(p)) for p in self.params)

    @property
    def lr(self) -> float:
        """The learning rate. Setting it compiles nothing."""
        return self._lr.value

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr.value = _non_negative("lr", lr)

    def new_state(self, p: Tensor) -> dict[str, Tensor | Scalar]:
        """What to remember about a parameter between steps. `nn.save` stores it."""
        return {}

    def update(self, w: Value, g: Value, lr: float, state: dict[str, Any]) -> Value:
        """A parameter's new values, from its values `w` and its gradient `g`."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        """Forget the gradients, which would otherwise add up over calls of `backward`."""
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient and is not frozen: all of them, or after an error none."""
        update(self._states, self.update, self._lr.value, self._memory(), self.update.__module__ != __name__)

    def _memory(self) -> list[Tensor | Scalar]:
        """What a step may write to besides the parameters."""
        return [entry for _, state in self._states for entry in state.values()]

    def _changing(self) -> list[Tensor | Scalar]:
        return [*self.params, *self._memory()]


class SGD(Optimizer):
    """Gradient descent, w ← w - lr · g, with optional momentum and weight decay."""

    def __init__(self, params: Iterable[Tensor], lr: float, momentum: float = 0.0, weight_decay: float = 0.0) -> None:
        self.momentum = _non_negative("momentum", momentum)
        self.weight_decay = _non_negative("weight_decay", weight_decay)
        super().__init__(params, lr)

    def new_state(self, p: Tensor) -> dict[str, Tensor | Scalar]:
        return {"momentum_buffer": _zeros(p)}

    def _memory(self) -> list[Tensor | Scalar]:
        return [] if type(self) is SGD and not self.momentum else super()._memory()

    def update(self, w: Value, g: Value, lr: float, state: dict[str, Any]) -> Value:
        if self.weight_decay:
            g = g + self.weight_decay * w
        if self.momentum:
            g = self.momentum * value(state["momentum_buffer"]) + g
            assign(state["momentum_buffer"], g)
        new = g * -lr
        new += w  # in place: a second array of this size would cost more than the arithmetic
        return new


class Adam(Optimizer):
    """Adam: steps scaled by running means of the gradient and of its square."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        self.betas = (_non_negative("betas[0]", betas[0], 1), _non_negative("betas[1]", betas[1], 1))
        self.eps = _non_negative("eps", eps)
        self.weight_decay = _non_negative("weight_decay", weight_decay)
        super().__init__(params, lr)

    def new_state(self, p: Tensor) -> dict[str, Tensor | Scalar]:
        return {"step": Scalar(0), "exp_avg": _zeros(p), "exp_avg_sq": _zeros(p)}

    def _decayed(self, w: Value, g: Value, lr: float) -> tuple[Value, Value]:
        return w, g + self.weight_decay * w

    def update(self, w: Value, g: Value, lr: float, state: dict[str, Any]) -> Value:
        if self.weight_decay:
            w, g = self._decayed(w, g, lr)
        beta1, beta2 = self.betas
        step = state["step"].value = state["step"].value + 1
        mean = value(state["exp_avg"]) * constant(beta1, g)
        mean += g * constant(1 - beta1, g)
        square = g * g.conj()
        square *= constant(1 - beta2, g)
        square += value(state["exp_avg_sq"]) * constant(beta2, g)
        assign(state["exp_avg"], mean)
        assign(state["exp_avg_sq"], square)
        # Both bias corrections are folded into scalars, which saves two passes over the arrays.
        correction = (1 - beta2**step) ** 0.5
        spread = np.sqrt(square)
        spread += self.eps * correction
        new = mean / spread
        new *= -lr * correction / (1 - beta1**step)
        new += w
        return new


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, not through the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _decayed(self, w: Value, g: Value, lr: float) -> tuple[Value, Value]:
        return w * (1 - lr * self.weight_decay), g


def clip_grad_norm(params: Iterable[Tensor], max_norm: float) -> Value:
    """Scale the gradients down so that their joint norm is at most `max_norm`. Gives the norm before."""
    max_norm = max_norm if max_norm == np.inf else _non_negative("max_norm", max_norm)
    pairs = [(p, g) for p in _distinct(params) if (g := gradient(p)) is not None]
    norm = np.sqrt(sum(np.square(abs(g).astype(np.float64)).sum() for _, g in pairs))  # float32 squares can overflow
    scale = np.minimum(max_norm / (norm + 1e-6), 1.0)
    for p, g in pairs:
        p.grad = g * scale.astype(g.dtype)
    return norm
