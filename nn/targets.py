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
    forms = [y.reshape(-1, *row) for row in dict.fromkeys([y.shape[1:], shape[1:], (), (1,)])]
    return _form_that_pairs(forms, output if len(output) > 1 else np.concatenate([output, output]), loss)


def _form_that_pairs(forms: list[np.ndarray], output: Output, loss: Loss) -> np.ndarray:
    """A loss that pairs each output with its target fails on one target too many. One that broadcasts does not."""

    def cost(y: np.ndarray, extra: int = 0) -> float | None:
        with suppress(Exception), np.errstate(all="ignore"):
            return loss(output.copy(), np.resize(y, (len(output) + extra, *y.shape[1:]))).item()
        return None

    costs = [(y, found) for y in forms if (found := cost(y)) is not None]
    costs = [(y, found) for y, found in costs if cost(y, extra=1) is None] or costs
    if forms[0].ndim != output.ndim and not all(np.isclose(found, costs[0][1], equal_nan=True) for _, found in costs):
        raise ValueError(
            f"the output has shape {output.shape} and y has {forms[0].shape}, and the loss depends on whether y is a "
            "column. In the loss, reshape the targets to the shape that it needs"
        )
    return costs[0][0] if costs else forms[0]


def checked(y: np.ndarray, output: Output, loss: Loss, name: str) -> np.ndarray:
    """`shaped`, which refuses targets that cross_entropy cannot take with such outputs, in whichever row they are."""
    y = shaped(y, output, loss)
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
