"""Running a model without training it: `predict`, and the validation figures of `fit`."""

import numpy as np

from autograd import no_grad
from autograd.extend import value

from .activations import Output
from .contents import find
from .data import Table, numbers
from .history import History
from .losses import Loss, binary_cross_entropy_with_logits, cross_entropy, is_loss, shaped
from .module import Module

_ROWS = 1024  # at a time, so that evaluation needs no more memory than this many rows do


def _chunks(model: Module, x: np.ndarray) -> list[Output]:
    with no_grad():
        return [model(x[start : start + _ROWS].copy()) for start in range(0, len(x), _ROWS)]


def _joined(chunks: list[Output]) -> Output:
    """The chunks' rows as one array, or as a tuple or a dict of arrays."""
    first = chunks[0]
    if isinstance(first, dict):
        return {key: _joined([chunk[key] for chunk in chunks]) for key in first}
    if isinstance(first, (tuple, list)):
        return getattr(first, "_make", type(first))([_joined(list(part)) for part in zip(*chunks, strict=True)])
    return np.array(value(first)) if len(chunks) == 1 else np.concatenate([value(chunk) for chunk in chunks])


def predict(model: Module, x: Table) -> Output:
    """The outputs for the rows of `x` as an ndarray, computed in eval mode and with no graph. The mode is put back."""
    parameters = model.parameters()
    x = numbers(x, "x", parameters[0].dtype if parameters else None)
    modes = [(module, module.training) for _, module in find(model, Module)]
    try:
        return _joined(_chunks(model.eval(), x))
    finally:
        for module, mode in modes:
            module.training = mode


@no_grad()
def validate(model: Module, loss: Loss, x: np.ndarray, y: np.ndarray, history: History) -> None:
    chunks = _chunks(model, x)
    if not hasattr(chunks[0], "shape"):  # such as a tuple, whose parts need not have rows
        targets = np.split(y, range(_ROWS, len(y), _ROWS))
        history.val_loss.append(sum(float(loss(c, t)) * len(t) for c, t in zip(chunks, targets, strict=True)) / len(y))
        return
    output = np.concatenate(chunks)
    y, logits = shaped(y, output, loss), value(output)
    history.val_loss.append(float(loss(output, y)))
    if is_loss(loss, binary_cross_entropy_with_logits):
        history.val_accuracy.append(float(np.mean((logits > 0) == (y > 0.5))))
    elif is_loss(loss, cross_entropy) or (y.shape == logits.shape[:-1] and y.dtype.kind != "f"):
        labels = y.argmax(-1) if y.shape == logits.shape else y
        history.val_accuracy.append(float(np.mean(logits.argmax(-1) == labels)))
