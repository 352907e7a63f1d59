"""`fit`: a ready-made training loop."""

import sys
from collections.abc import Callable, Iterator
from importlib import import_module

import numpy as np

from autograd import TraceError, jit
from autograd.extend import Value, check, value

from .activations import Output
from .contents import parts
from .data import Table, check_classes, check_columns, dataset
from .evaluation import predict, validate
from .history import History
from .layers import Seed
from .losses import Loss, cross_entropy, shaped
from .module import Module
from .optim import Adam, Optimizer
from .snapshot import Snapshot

STEPS_TO_REPAY_COMPILING = 500  # no clock decides it, so a seeded run can be repeated
_GATHERED_BYTES = 2**17  # of shuffled rows at a time: few enough to stay in the cache


def fit(
    model: Module,
    x: Table,
    y: Table,
    *,
    loss: Loss = cross_entropy,
    optimizer: Optimizer | None = None,
    epochs: int = 10,
    batch_size: int = 32,
    validation: tuple[Table, Table] | None = None,
    patience: int | None = None,
    on_epoch: Callable[[History], object] | None = None,
    rng: Seed = None,
    progress: bool = True,
) -> History:
    """Train on shuffled minibatches of the rows of `x` and `y`, by default with Adam.

    `validation` is a pair (x, y) to evaluate after each epoch. With `patience`, training stops after so many
    epochs with no better `val_loss`, and the model goes back to its best. `on_epoch(history)` may return True
    to stop. The step is compiled if the run is long enough to repay that. The model is left in eval mode.
    """
    tqdm = import_module("tqdm.auto" if progress else "tqdm").tqdm  # the first may warn in a notebook

    if batch_size < 1 or epochs < 0:
        raise ValueError(f"batch_size must be positive and epochs not negative; got {batch_size} and {epochs}")
    if not callable(loss) or isinstance(optimizer, (str, type)):
        raise TypeError("fit takes objects, as in loss=nn.mse_loss, optimizer=nn.Adam(model.parameters())")
    if validation is not None and not (isinstance(validation, (tuple, list)) and len(validation) == 2):
        raise TypeError("validation must be a pair: (x, y)")
    if patience is not None and (patience < 1 or validation is None):
        raise ValueError("patience counts epochs, at least 1, with no better val_loss, so it needs validation=(x, y)")
    parameters = model.parameters()
    opt = Adam(parameters) if optimizer is None else optimizer
    if not {id(p) for p in opt.params} & {id(p) for p in parameters}:
        raise ValueError("the optimiser holds none of this model's parameters; make it from model.parameters()")
    if validation is not None:
        check_columns("x", x, validation[0])
        check_columns("y", y, validation[1])
        validation = dataset(*validation, parameters[0].dtype, "validation ")
    x, y = dataset(x, y, parameters[0].dtype)
    if validation is not None and validation[0].shape[1:] != x.shape[1:]:
        predict(model, validation[0][:1])  # fails now, if at all, and not after an epoch
    targets = {"y": y} if validation is None else {"y": y, "validation y": validation[1]}
    full, rest = divmod(len(x), batch_size)
    trainer = _Trainer(model, loss, opt, targets, counts={batch_size: epochs * full, rest: epochs})
    generator, history = np.random.default_rng(rng), History()
    best, best_epoch = None, 0
    quiet = {} if progress and sys.stderr is not None else {"disable": True}  # else tqdm heeds TQDM_DISABLE
    try:
        with tqdm(total=epochs * (full + bool(rest)), unit="step", **quiet) as bar:
            for epoch in range(epochs):
                model.train()
                batches = _gathered(x, y, generator.permutation(len(x)), batch_size)
                history.loss.append(trainer.epoch(batches, bar.update) / len(x))
                if validation is not None or on_epoch is not None:
                    model.eval()
                if validation is not None:
                    validate(model, loss, *validation, history)
                if patience and history.val_loss[-1] < (np.inf if best is None else history.val_loss[best_epoch]):
                    best, best_epoch = Snapshot([*parts(model), *opt._changing()]), epoch
                if not bar.disable:
                    latest = [f"{name}={figures[-1]:.4g}" for name, figures in vars(history).items() if figures]
                    bar.set_postfix_str(", ".join([f"epoch={epoch + 1}", *latest]), refresh=False)
                verdict = None if on_epoch is None else on_epoch(history)
                if verdict is True or verdict is np.True_ or (patience and epoch - best_epoch >= patience):
                    break
        if best is not None:
            best.restore()
    finally:
        model.eval()
    return history


def _gathered(x: np.ndarray, y: np.ndarray, order: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows in `order`, as arrays of equal batches. Gathering several at once is quicker than one by one."""
    full = len(x) - len(x) % size
    stride = size * min(64, 1 + _GATHERED_BYTES // (1 + size * x[0].nbytes))
    groups = [order[start : min(start + stride, full)].reshape(-1, size) for start in range(0, full, stride)]
    for rows in groups if full == len(x) else [*groups, order[None, full:]]:
        yield x.take(rows, 0), y.take(rows, 0)


class _Trainer:
    """Takes the eager loop's steps, compiled for as long as that is possible and pays.

    `counts` has the number of steps to come for each batch size, as each size is a program of its own.
    """

    def __init__(
        self, model: Module, loss: Loss, opt: Optimizer, targets: dict[str, Value], counts: dict[int, int]
    ) -> None:
        def learn(output: Output, y: Value) -> Value:
            """Gives the loss as a NumPy scalar, which is cheaper to return and to read than a Tensor."""
            cost = loss(output, shaped(y, output, loss))
            cost.backward()
            number = value(cost).sum() if cost.ndim else value(cost)
            check(abs(number) < np.inf, _diverged, number)  # before the update, which would spoil the model
            opt.step()
            return number

        def step(x: Value, y: Value) -> Value:
            opt.zero_grad()
            return learn(model(x), y)

        def first_step(x: Value, y: Value) -> Value:
            """Checks all targets on the way. A forward pass of its own for that would disturb a model with state."""
            with Snapshot(parts(model)):
                opt.zero_grad()
                output = model(x)
                for name, target in targets.items():
                    check_classes(target, output, loss, name)
                return learn(output, y)

        self.opt, self.step, self.first_step = opt, step, first_step
        self.compiled = {size: jit(step) for size, count in counts.items() if count > STEPS_TO_REPAY_COMPILING}
        self.steps = 0

    def epoch(self, batches: Iterator[tuple[np.ndarray, np.ndarray]], advance: Callable[[int], object]) -> float:
        """The sum of each batch's loss times its rows."""
        total, start = 0.0, Snapshot(self.opt._changing())
        try:
            for xs, ys in batches:
                total += self._run(xs, ys) * xs.shape[1]
                advance(len(xs))
        finally:
            if spoilt := [p.name for p in self.opt.params if not np.isfinite(value(p)).all()]:
                start.restore()
                raise ValueError(
                    f"{spoilt[0]} is no longer finite, so training stopped, with the weights of this epoch's start. "
                    "detect_nan() finds the op"
                )
        return total

    def _run(self, xs: np.ndarray, ys: np.ndarray) -> float:
        total, size = 0.0, xs.shape[1]
        compiled, allowed = self.compiled.get(size), 2 + self.steps // STEPS_TO_REPAY_COMPILING
        pairs = zip(xs, ys, strict=True)
        if not self.steps:
            total += float(self.first_step(*next(pairs)))
        self.steps += len(xs)
        for x, y in pairs:
            if compiled is not None and compiled.compilations <= allowed:
                try:
                    total += float(compiled(x, y))
                    continue
                except TraceError:  # which changed nothing
                    del self.compiled[size]
                    compiled = None
            total += float(self.step(x, y))
        return total


def _diverged(cost: np.ndarray) -> str:
    return f"the loss became {cost}, so training stopped. Lower the learning rate, or scale the data"
