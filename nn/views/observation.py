"""One pass through a model, watched layer by layer, for `summary` and `draw_network`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import Value, as_operand, gradients, value

from ..activations import Output
from ..contents import parts, walk
from ..layers import Linear
from ..losses import Loss
from ..module import Module, watcher
from ..snapshot import Snapshot
from ..targets import shaped


@dataclass
class Call:
    """One call of a layer. Where there is a loss, `delta` is its gradient by the output."""

    layer: Any  # a module or a function
    input: Output
    output: Output
    delta: Value | None = None


class Pass(NamedTuple):
    calls: list[Call]  # in the order in which they ended
    output: Output
    loss: float | None
    gradients: dict[int, Value | None]  # by the id of each parameter that the loss depends on


def _first_array(result: object) -> Output:
    return next((item for _, item in walk(result) if isinstance(item, (Tensor, np.ndarray))), None)


def observe(
    model: Module, x: Output, target: ArrayLike | None, loss: Loss, training: bool | None = None, cut: bool = False
) -> Pass:
    """Run the model, and with a target the backward pass. No `.grad` is set, and the model is left as it was.

    With `cut`, each Linear layer's output starts a new graph.
    """
    calls: list[Call] = []
    parameters = model.parameters()

    def watch(
        layer: object, forward: Callable[..., Output], args: Sequence[object], kwargs: dict[str, object]
    ) -> Output:
        taken = _first_array(args)
        taken = None if taken is None else taken.copy()  # here and below, as later code may write to it
        count, result = len(calls), forward(*args, **kwargs)
        if len(calls) == count or any(isinstance(item, Tensor) for _, item in walk(layer, deep=False)):
            result = result.detach() if cut and isinstance(layer, Linear) else result
            if isinstance(result, Tensor) and result.dtype.kind == "f" and not result.requires_grad:
                result = Tensor(result, requires_grad=cut or target is not None)  # a frozen layer has a δ too
            calls.append(Call(layer, taken, _first_array(result)))
            return result.copy() if isinstance(result, Tensor) else result
        return result

    before, token = Snapshot(parts(model)), watcher.set(watch)
    try:
        if training is not None:
            model.train(training)
        output = model(x if isinstance(x, (tuple, dict)) else as_operand(x).copy())
        watcher.set(None)
        if target is None:
            return Pass(calls, output, None, {})
        cost = loss(output, shaped(value(target), output, loss))
        if not getattr(cost, "requires_grad", False):
            raise ValueError("the loss has no graph, so there is no δ to show. Call this outside no_grad()")
        recorded = [call for call in calls if isinstance(call.output, Tensor)]
        found = gradients(cost, [*parameters, *(call.output for call in recorded)])
        for call, delta in zip(recorded, found[len(parameters) :], strict=True):
            call.delta = delta
        return Pass(calls, output, cost.item(), {id(p): g for p, g in zip(parameters, found, strict=False)})
    finally:
        watcher.reset(token)
        before.restore()
