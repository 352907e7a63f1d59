"""Running a model without training it: `predict`, and the validation figures of `fit`."""

from contextlib import suppress

import numpy as np

from autograd import Tensor, no_grad
from autograd.extend import value

from .activations import Output
from .contents import find
from .data import COLUMNS, Table, batch_groups, check_columns, numbers
from .history import History
from .losses import Loss, binary_cross_entropy_with_logits, cross_entropy, is_loss
from .module import Module

_ROWS = 1024  # at a time, so that evaluation needs no more memory than this many rows do


def _chunks(count: int) -> list[np.ndarray]:
    size = _ROWS if count % _ROWS else _ROWS - 1  # among equal chunks, any axis of that length would pass for rows
    return [rows for group in batch_groups(np.arange(count), size) for rows in group]


def _joined(outputs: list[Output], sizes: list[int]) -> Output:
    """The rows of the chunks' outputs as one array, or as a tuple or a dict of arrays."""
    first = outputs[0]
    if isinstance(first, dict):
        return {key: _joined([output[key] for output in outputs], sizes) for key in first}
    if isinstance(first, (tuple, list)):
        parts = [_joined(list(part), sizes) for part in zip(*outputs, strict=True)]
        return getattr(first, "_make", type(first))(parts)
    if len(outputs) > 1 and [value(output).shape[:1] for output in outputs] != [(size,) for size in sizes]:
        raise ValueError("this part of the output has no rows")
    return np.array(value(first)) if len(outputs) == 1 else np.concatenate([value(output) for output in outputs])


def _whole(model: Module, x: np.ndarray, outputs: list[Output]) -> Output:
    """The output for all of `x`, from those for its chunks where they have rows to join."""
    try:
        return _joined(outputs, [len(rows) for rows in _chunks(len(x))])
    except ValueError:
        return _joined([model(x.copy())], [len(x)])


@no_grad()
def predict(model: Module, x: Table) -> Output:
    """The outputs for the rows of `x` as an ndarray, computed in eval mode and with no graph. The mode is put back."""
    check_columns("x", x, getattr(model, COLUMNS, ()))
    parameters = model.parameters()
    x = numbers(x, "x", parameters[0].dtype if parameters else None)
    modes = [(module, module.training) for _, module in find(model, Module)]
    try:
        model.eval()
        return _whole(model, x, [model(x[rows]) for rows in _chunks(len(x))])
    finally:
        for module, mode in modes:
            module.training = mode


@no_grad()
def sums_rows(model: Module, loss: Loss, x: np.ndarray, y: np.ndarray) -> bool:
    """Whether the loss doubles when each row comes twice, as a sum does and a mean does not."""
    rows = np.arange(32) % len(x)
    with suppress(Exception):  # as where the model or the loss takes only a certain number of rows
        once, twice = (float(loss(model(x[r]), y[r])) for r in (rows, np.tile(rows, 2)))
        return abs(twice / once - 2) < 0.5
    return False


@no_grad()
def validate(model: Module, loss: Loss, x: np.ndarray, y: np.ndarray, summed: float | None, history: History) -> None:
    """A loss that sums is scaled to `summed` rows, as many as the training loss has."""
    chunks = _chunks(len(x))
    outputs = [model(x[rows]) for rows in chunks]
    if not hasattr(outputs[0], "shape"):  # such as a tuple, whose parts need not have rows
        costs = [float(loss(o, y[rows])) * (summed or len(rows)) for o, rows in zip(outputs, chunks, strict=True)]
        history.val_loss.append(sum(costs) / len(y))
        return
    logits = _whole(model, x, outputs)
    history.val_loss.append(float(loss(Tensor(logits), y)) * (summed / len(y) if summed else 1))
    if is_loss(loss, binary_cross_entropy_with_logits):
        history.val_accuracy.append(float(np.mean((logits > 0) == (y > 0.5))))
    elif is_loss(loss, cross_entropy) or (y.shape == logits.shape[:-1] and y.dtype.kind != "f"):
        labels = y.argmax(-1) if y.shape == logits.shape else y
        history.val_accuracy.append(float(np.mean(logits.argmax(-1) == labels)))
