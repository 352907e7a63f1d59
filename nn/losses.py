"""Losses. None of them broadcasts a target that does not fit."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import Value, as_operand, check, define, value

from .activations import A, Output, floats, log_probabilities, sigmoid

Reduction = Literal["mean", "sum", "none"]
Loss = Callable[[Output, Output], Output]


def is_loss(loss: Loss, known: Loss) -> bool:
    """Also through functools.partial, as for class weights."""
    return getattr(loss, "func", loss) is known


def _reduced(losses: Output, reduction: str) -> Output:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _cross_entropy_forward(logits: Value, t: Value, log_p: Value, rows: int | None) -> Value:
    if rows is not None and type(log_p) is np.ndarray and t.dtype == bool:  # the same sum, in fewer steps
        return np.add.reduce(log_p[t]) / -rows
    terms = np.where(t, log_p, 0.0)  # a masked class has t = 0 and log p = -inf
    terms = terms if t.dtype == bool else terms * t
    return -np.add.reduce(terms, -1) if rows is None else np.add.reduce(terms, None) / -rows


def _per_row(g: Value, rows: int | None) -> Value:
    return g[..., None] if rows is None else g / rows


def _cross_entropy_rule(g: Value, out: Value, logits: Value, t: Value, log_p: Value, rows: int | None) -> Value:
    y_hat = np.exp(log_p)  # equation 10 is y_hat - t; rows that do not sum to 1 scale y_hat
    return (y_hat - t if t.dtype == bool else y_hat * t.sum(-1, keepdims=True) - t) * _per_row(g, rows)


# The mean over `rows` of -Σ t · log softmax(logits), or each row's own value if `rows` is None.
_cross_entropy = define(
    "cross_entropy",
    _cross_entropy_forward,
    _cross_entropy_rule,
    lambda g, out, logits, t, log_p, rows: -log_p * _per_row(g, rows),
    prepare=lambda logits, t, rows: (log_probabilities(logits),),
    reach=lambda live, logits, t, log_p, rows: [live[..., None]] * 2,
    smooth=True,
)


def _bad_label(labels: Value, classes: Value) -> str:
    row = int(np.flatnonzero(~np.isin(labels, classes))[0])
    return (
        f"label {labels.flat[row]} at position {row} is not a class: with {len(classes)} logits, "
        f"labels are whole numbers from 0 to {len(classes) - 1}"
    )


_classes = lru_cache(maxsize=16)(np.arange)


def _one_hot(labels: Value, count: int) -> Value:
    classes = _classes(count)
    rows = labels[..., None] == classes
    check(np.count_nonzero(rows) == labels.size, _bad_label, labels, classes)
    return rows


def cross_entropy(logits: A, target: ArrayLike, *, weight: ArrayLike | None = None, reduction: Reduction = "mean") -> A:
    """-Σ t · log softmax(logits), with the classes on the last axis.

    `target` holds class numbers, or rows shaped like `logits`, one-hot or soft. `weight` has one number
    for each class, and the mean then divides by the targets' total weight.
    """
    logits, target = floats(logits), as_operand(target)
    shape = logits.shape
    if shape[-1:] == (1,):
        raise ValueError(
            "cross_entropy needs a logit for each class on the last axis, and there is one, so the loss is always 0. "
            "Use nn.binary_cross_entropy_with_logits or nn.mse_loss"
        )
    if shape and target.shape == shape[:-1]:
        t = _one_hot(value(target) if isinstance(target, Tensor) else target, shape[-1])
    elif shape and target.shape == shape:
        t = target.astype(logits.dtype, copy=False)
    else:
        raise ValueError(
            f"logits of shape {shape} need class numbers of shape {shape[:-1]} or rows of shape {shape}, "
            f"and the target has shape {target.shape}"
        )
    if weight is not None:
        weight = as_operand(weight).astype(logits.dtype, copy=False)
        if weight.shape != shape[-1:]:
            raise ValueError(f"weight has shape {weight.shape}, and {shape[-1]} classes need {shape[-1:]}")
        t = t * weight
    if reduction != "mean":
        return _reduced(_cross_entropy(logits, t, rows=None), reduction)
    if weight is not None:
        return _cross_entropy(logits, t, rows=1) / t.sum()
    return _cross_entropy.apply((logits, t), {"rows": math.prod(shape[:-1])})


_binary_cross_entropy = define(
    "binary_cross_entropy",
    lambda x, t: np.maximum(x, 0.0) - x * t + np.log1p(np.exp(-abs(x))),
    lambda g, out, x, t: g * (sigmoid(x) - t),
    lambda g, out, x, t: -g * x,
    kind="elementwise",
)


def _matched(prediction: ArrayLike, target: ArrayLike) -> tuple[Output, Output]:
    prediction, target = floats(prediction), as_operand(target)
    if prediction.shape != target.shape:
        raise ValueError(
            f"the prediction has shape {prediction.shape} and the target has shape {target.shape}. "
            "A loss does not broadcast them: reshape one to match the other"
        )
    return prediction, target.astype(prediction.dtype, copy=False)


def binary_cross_entropy_with_logits(logits: A, target: ArrayLike, *, reduction: Reduction = "mean") -> A:
    """-t · log σ(logits) - (1 - t) · log(1 - σ(logits)), for targets from 0 to 1 in the shape of `logits`."""
    logits, target = _matched(logits, target)
    outside = (value(target) < 0) | (value(target) > 1)
    message = "binary targets lie from 0 to 1, and one is {}; for labels of -1 and 1, pass (y + 1) / 2"
    check(np.count_nonzero(outside) == 0, lambda t, outside: message.format(t[outside][0]), target, outside)
    return _reduced(_binary_cross_entropy(logits, target), reduction)


def mse_loss(prediction: A, target: ArrayLike, *, reduction: Reduction = "mean") -> A:
    """The squared difference of two arrays of one shape."""
    prediction, target = _matched(prediction, target)
    return _reduced(np.square(prediction - target), reduction)
