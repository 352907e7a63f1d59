"""`fit`: a ready-made training loop."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd import TraceError, jit, no_grad
from autograd.extend import check, value

from .layers import Seed
from .losses import binary_cross_entropy_with_logits, cross_entropy
from .module import Module
from .optim import Adam, Optimizer

Array = NDArray[Any]
Loss = Callable[[Any, Any], Any]

_EVALUATION_ROWS = 1024  # at a time, so that validation needs no more memory than this many rows do


@dataclass
class History:
    """One entry for each epoch. The validation lists stay empty where they do not apply."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)


def fit(
    model: Module,
    x: Any,
    y: Any,
    *,
    loss: Loss = cross_entropy,
    optimizer: Optimizer | None = None,
    epochs: int = 10,
    batch_size: int = 32,
    validation: tuple[Any, Any] | None = None,
    on_epoch: Callable[[History], bool | None] | None = None,
    rng: Seed = None,
    progress: bool = True,
) -> History:
    """Train on shuffled minibatches of the rows of `x` and `y`, by default with Adam.

    `validation` is a pair (x, y) to evaluate after each epoch. `on_epoch(history)` may return True to
    stop. The step is compiled if the run is long enough to repay that. The model is left in eval mode.
    """
    from tqdm.auto import tqdm

    if batch_size < 1 or epochs < 0:
        raise ValueError(f"batch_size must be positive and epochs not negative; got {batch_size} and {epochs}")
    if not callable(loss) or isinstance(optimizer, (str, type)):
        raise TypeError("fit takes objects, as in loss=nn.mse_loss, optimizer=nn.Adam(model.parameters())")
    opt = Adam(model.parameters()) if optimizer is None else optimizer
    if not {id(p) for p in opt.params} & {id(p) for p in model.parameters()}:
        raise ValueError("the optimiser holds none of this model's parameters; make it from model.parameters()")
    if validation is not None and not (isinstance(validation, (tuple, list)) and len(validation) == 2):
        raise TypeError("validation must be a pair: (x, y)")
    if validation is not None and hasattr(x, "columns") and hasattr(validation[0], "columns"):
        _check_columns(list(x.columns), list(validation[0].columns))
    x, y = _dataset(model, loss, x, y, "")
    held_out = None if validation is None else _dataset(model, loss, *validation, "validation ")
    generator, history, starts = np.random.default_rng(rng), History(), range(0, len(x), batch_size)

    def eager_step(x: Array, y: Array) -> Any:
        opt.zero_grad()
        cost = loss(model(x), y)
        cost.backward()
        check(np.isfinite(value(cost)), _diverged, cost)  # before the update, which would spoil the model
        opt.step()
        return cost

    size = sum(p.size for p in opt.params)
    counts = Counter(min(batch_size, len(x) - start) for start in starts)  # a short last batch is another program
    steps = {rows: _compiled(eager_step, epochs * count, size) for rows, count in counts.items()}
    try:
        with tqdm(total=epochs * len(starts), disable=not progress, unit="step") as bar:
            for epoch in range(1, epochs + 1):
                model.train()
                order, total = generator.permutation(len(x)), 0.0
                for start in starts:
                    rows = order[start : start + batch_size]
                    batch = x.take(rows, 0), y.take(rows, 0)
                    try:
                        cost = steps[len(rows)](*batch)
                    except TraceError:  # which changed nothing
                        steps[len(rows)] = eager_step
                        cost = eager_step(*batch)
                    total += cost.item() * len(rows)
                    bar.update()
                model.eval()
                if spoilt := [p.name for p in opt.params if not np.isfinite(value(p)).all()]:
                    raise ValueError(f"{spoilt[0]} is no longer finite, so training stopped; detect_nan() finds the op")
                history.loss.append(total / len(x))
                if held_out is not None:
                    _validate(model, loss, *held_out, history)
                latest = {name: f"{figures[-1]:.4g}" for name, figures in vars(history).items() if figures}
                bar.set_postfix({"epoch": epoch, **latest}, refresh=False)
                if on_epoch is not None and on_epoch(history):
                    break
    finally:
        model.eval()
    return history


def _compiled(step: Loss, steps: int, parameters: int) -> Loss:
    """The quickest way to take so many steps. No clock decides it, so a seeded run can be repeated."""
    seconds_saved = steps * (40e-6 + 2e-9 * parameters)  # roughly, by native kernels over NumPy source
    if seconds_saved > 2:
        return jit(step)
    return jit(step, backend="numpy") if steps > 500 else step


def _diverged(cost: Array) -> str:
    return f"the loss became {cost}, so training stopped. Lower the learning rate, or scale the data"


def _check_columns(columns: list[Any], others: list[Any]) -> None:
    if columns != others:
        raise ValueError(f"validation x has the columns {others}, and x has {columns}; pass x_val[x.columns]")


def _numbers(data: Any, name: str, dtype: Any) -> Array:
    """`data` as an array of finite numbers, with floats in the model's dtype."""
    try:
        array: Array = value(data)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; pad or cut them to one shape") from None
    except TypeError:
        cells = np.asarray(data, dtype=object)
        for index, cell in np.ndenumerate(cells):
            if not isinstance(cell, (int, float, np.integer, np.floating, np.bool_)):
                raise TypeError(
                    f"{name} holds {cell!r} in row {index[0] if index else 0}, which is not a number. Fill in missing "
                    "values, and encode text, as in `names, y = np.unique(y, return_inverse=True)`"
                ) from None
        raise
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"{name} needs at least one row, and has shape {array.shape}")
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            array = np.ascontiguousarray(array, dtype)
        if not (finite := np.isfinite(array)).all():
            index = np.unravel_index(finite.argmin(), array.shape)
            raise ValueError(f"{name} holds {array[index]} in row {index[0]}; drop that row or fill the value in")
    return np.ascontiguousarray(array)


def _dataset(model: Module, loss: Loss, x: Any, y: Any, prefix: str) -> tuple[Array, Array]:
    """Check features and targets against each other and against the model, before training starts."""
    dtype = model.parameters()[0].dtype
    x, y = _numbers(x, f"{prefix}x", dtype), _numbers(y, f"{prefix}y", dtype)
    if len(x) != len(y):
        raise ValueError(f"{prefix}x has {len(x)} rows and {prefix}y has {len(y)}; each sample needs one target")
    with no_grad():
        output = model.eval()(x[:1])
    shape: tuple[int, ...] = getattr(output, "shape", ())[1:]
    if _is(loss, cross_entropy):
        if shape[-1:] == (1,):
            raise ValueError(
                "cross_entropy needs an output for each class, and the model has one. "
                "Pass loss=nn.binary_cross_entropy_with_logits or loss=nn.mse_loss"
            )
        if y.shape[1:] == (*shape[:-1], 1):  # a column of class numbers
            y = y[..., 0]
        if y.shape[1:] == shape[:-1] and (bad := np.argwhere(~np.isin(y, np.arange(shape[-1])))).size:
            raise ValueError(
                f"{prefix}y holds {y[tuple(bad[0])]} in row {bad[0][0]}, and the model's classes are 0 to "
                f"{shape[-1] - 1}. Renumber the labels, or for regression pass loss=nn.mse_loss"
            )
        if y.shape[1:] == shape and (bad := np.argwhere((y < 0) | (y > 1))).size:
            raise ValueError(
                f"{prefix}y holds {y[tuple(bad[0])]} in row {bad[0][0]}, and cross_entropy takes rows of "
                "probabilities. For regression pass loss=nn.mse_loss"
            )
    elif math.prod(shape) == 1 and y.size == len(y):  # one number a row, however it is nested
        y = y.reshape(len(y), *shape)
    return x, y


def _validate(model: Module, loss: Loss, x: Array, y: Array, history: History) -> None:
    with no_grad():
        chunks = [model(x[start : start + _EVALUATION_ROWS]) for start in range(0, len(x), _EVALUATION_ROWS)]
        output = np.concatenate(chunks)
        history.val_loss.append(float(loss(output, y)))
    logits = value(output)
    if _is(loss, binary_cross_entropy_with_logits):
        history.val_accuracy.append(float(np.mean((logits > 0) == (y > 0.5))))
    elif _is(loss, cross_entropy) or (y.shape == logits.shape[:-1] and y.dtype.kind != "f"):
        labels = y.argmax(-1) if y.shape == logits.shape else y
        history.val_accuracy.append(float(np.mean(logits.argmax(-1) == labels)))


def _is(loss: Loss, known: Loss) -> bool:
    """Also through functools.partial, as for class weights."""
    return getattr(loss, "func", loss) is known
