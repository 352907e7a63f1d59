"""Fitting the targets to a loss and to the model's output."""

from contextlib import suppress

import numpy as np

from .activations import Output
from .losses import Loss, binary_cross_entropy_with_logits, cross_entropy, is_loss, mse_loss


def shaped(y: np.ndarray, output: Output, loss: Loss) -> np.ndarray:
    """Targets of one number a row, as a column or not, whichever the loss needs. `output` may be for fewer rows."""
    shape = getattr(output, "shape", ())
    if is_loss(loss, cross_entropy):
        return y[..., 0] if y.ndim == len(shape) and y.shape[-1:] == (1,) else y
    if not shape or output.size != len(output) or y.size != len(np.atleast_1d(y)):
        return y
    if is_loss(loss, mse_loss) or is_loss(loss, binary_cross_entropy_with_logits):
        return y.reshape(-1, *shape[1:])
    rows = output if len(output) > 1 else np.concatenate([output, output])  # one alone cannot be paired wrongly
    return y.reshape(-1, *_pairing_shape(y, rows, loss))


def _pairing_shape(y: np.ndarray, output: Output, loss: Loss) -> tuple[int, ...]:
    """The shape of a row of targets with which the loss pairs rows: it then fails if there is a target too many."""
    values, given = np.unique(y), y.shape[1:]

    def cost(shape: tuple[int, ...], extra: int = 0) -> float:
        with suppress(Exception), np.errstate(all="ignore"):
            return loss(output.copy(), np.resize(values, (len(output) + extra, *shape))).item()
        return np.nan

    usable = [shape for shape in dict.fromkeys([given, output.shape[1:], (), (1,)]) if not np.isnan(cost(shape))]
    pairing = [shape for shape in usable if np.isnan(cost(shape, extra=1))]
    chosen = [*pairing, *usable, given][0]
    # The choice must not matter. And if nothing pairs, the loss must ignore a target too many, as `zip` does.
    rivals = [cost(shape) for shape in pairing if y.ndim != output.ndim] if pairing else [cost(chosen, extra=1)]
    is_repeatable = (expected := cost(chosen)) == cost(chosen)
    if is_repeatable and not np.allclose(rivals, expected):
        raise ValueError(
            f"the loss broadcasts outputs of shape {output.shape} against targets, where y has shape {y.shape}. "
            "Give both one shape in the loss, as in output.ravel() - target.ravel()"
        )
    return chosen


def checked(y: np.ndarray, output: Output, loss: Loss, name: str) -> np.ndarray:
    """`shaped`, which refuses targets that cross_entropy cannot take with such outputs, in whichever row they are."""
    y = shaped(y, output[None] if getattr(output, "ndim", 1) == 0 else output, loss)  # one row, squeezed
    if not is_loss(loss, cross_entropy) or getattr(output, "ndim", 0) < 2 or output.shape[-1] == 1:
        return y
    shape = output.shape[1:]
    if y.shape[1:] == shape[:-1] and (bad := np.argwhere(~np.isin(y, np.arange(shape[-1])))).size:
        raise ValueError(
            f"{name} holds {y[tuple(bad[0])]} in row {bad[0][0]}, and the model's classes are 0 to "
            f"{shape[-1] - 1}. Renumber the labels, or for regression pass loss=nn.mse_loss"
        )
    if y.shape[1:] == shape and (bad := np.argwhere((y < 0) | (y > 1))).size:
        raise ValueError(
            f"{name} holds {y[tuple(bad[0])]} in row {bad[0][0]}, and cross_entropy takes rows of "
            "probabilities. For regression pass loss=nn.mse_loss"
        )
    return y
