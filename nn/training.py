"""`fit`: a ready-made training loop."""

import sys
from collections.abc import Callable, Iterator
from importlib import import_module

import numpy as np

from autograd import TraceError, jit
from autograd.extend import Value, check, generator, value

from .activations import Output
from .contents import find, parts
from .data import COLUMNS, Table, batch_groups, check_columns, columns, count_batches, dataset, keep_columns
from .evaluation import predict, sums_rows, validate
from .history import History
from .layers import Seed
from .losses import Loss, cross_entropy
from .module import Module
from .optim import Adam, Optimizer
from .parameters import Inventory
from .snapshot import Snapshot
from .targets import checked

Pair = tuple[np.ndarray, np.ndarray]

STEPS_TO_REPAY_COMPILING = 500  # no clock decides it, so a seeded run can be repeated
# After an eager product of so many multiplications, BLAS's threads spin for 0.1 s on the cores that compiled steps use.
_BLAS_THREADS_FROM, _STEPS_LOST_TO_BLAS = 2**18, 100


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

    if epochs < 0:
        raise ValueError(f"epochs cannot be negative, and is {epochs}")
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
    names, fitted = columns(x), getattr(model, COLUMNS, ())
    if sorted(names) == sorted(fitted):  # other names mean a new task, and another order a mistake
        check_columns("x", x, fitted)
    if validation is not None:
        check_columns("validation x", validation[0], names)
        check_columns("validation y", validation[1], columns(y))
        validation = dataset(*validation, parameters[0].dtype, "validation ")
    x, y = dataset(x, y, parameters[0].dtype)
    if validation is not None and validation[0].shape[1:] != x.shape[1:]:
        predict(model, validation[0][:2])  # fails now, if at all, and not after an epoch
    full, rest = count_batches(len(x), batch_size)
    mean_rows = (full * batch_size**2 + rest**2) / len(x)  # of the batch that a row is in
    trainer = _Trainer(model, loss, opt, (x, y), validation, _sizes_to_compile(opt, batch_size, full, rest, epochs))
    shuffler, history = generator(rng), History()
    best, best_epoch = None, 0
    quiet = {} if progress and sys.stderr is not None else {"disable": True}  # else tqdm heeds TQDM_DISABLE
    keep_columns(model, names)
    try:
        with tqdm(total=epochs * (full + bool(rest)), unit="step", **quiet) as bar:
            for epoch in range(epochs):
                groups = batch_groups(shuffler.permutation(len(x)), batch_size)
                history.loss.append(trainer.epoch(groups, bar.update) / len(x))
                if validation is not None or on_epoch is not None:
                    model.eval()
                if trainer.validation is not None:
                    validate(model, loss, *trainer.validation, mean_rows if trainer.sums else None, history)
                if patience and history.val_loss[-1] < (np.inf if best is None else history.val_loss[best_epoch]):
                    best, best_epoch = Snapshot([*parts(model), *opt._changing()]), epoch
                if not bar.disable:
                    latest = [f"{name}={figures[-1]:.4g}" for name, figures in vars(history).items() if figures]
                    bar.set_postfix_str(", ".join([f"epoch={epoch + 1}", *latest]), refresh=False)
                verdict = None if on_epoch is None else on_epoch(history)
                if verdict is True or verdict is np.True_ or (patience and epoch - best_epoch >= patience):
                    break
    finally:
        if best is not None:
            best.restore()
        if not trainer.steps:
            keep_columns(model, fitted)
        model.eval()
    return history


def _sizes_to_compile(opt: Optimizer, batch_size: int, full: int, rest: int, epochs: int) -> list[int]:
    """Each size of batch is a program of its own, which the steps to come must repay."""
    if epochs * max(full, 1) <= STEPS_TO_REPAY_COMPILING:
        return []
    wakes_blas = full and rest * max(p.size for p in opt.params) > _BLAS_THREADS_FROM
    steps_saved = epochs * _STEPS_LOST_TO_BLAS if wakes_blas else epochs
    return [batch_size, rest] if steps_saved > STEPS_TO_REPAY_COMPILING else [batch_size]


class _Trainer:
    """Takes the eager loop's steps. Batches of the given `sizes` are compiled, for as long as that is possible."""

    def __init__(
        self, model: Module, loss: Loss, opt: Optimizer, data: Pair, validation: Pair | None, sizes: list[int]
    ) -> None:
        def learn(output: Output, y: Value) -> Value:
            """Gives the loss as a NumPy scalar, which is cheaper to return and to read than a Tensor."""
            cost = loss(output, y)
            cost.backward()
            number = value(cost).sum() if cost.ndim else value(cost)
            check(abs(number) < np.inf, _diverged, number)  # before the update, which would spoil the model
            opt.step()
            return number

        def step(x: Value, y: Value, rows: Value) -> Value:
            """It takes its own rows, so that a compiled one does that on all cores."""
            opt.zero_grad()
            return learn(model(x.take(rows, 0)), y.take(rows, 0))

        self.model, self.loss, self.opt, self.learn, self.step = model, loss, opt, learn, step
        self.compiled = {size: jit(step) for size in sizes}
        self.data, self.validation, self.steps, self.sums = data, validation, 0, False
        self.modules = [(module, Inventory(module).parameters.values()) for _, module in find(model, Module)]

    def _first_step(self, rows: np.ndarray) -> Value:
        """Settles all targets on the way, as that takes an output, and leaves no mark of it on a model with state."""
        with Snapshot(parts(self.model)):
            self.opt.zero_grad()
            output = self.model(self.data[0].take(rows, 0))
            before_trials = Snapshot(parts(self.model))
            self.data = self.data[0], checked(self.data[1], output, self.loss, "y")
            if self.validation is not None:
                self.validation = self.validation[0], checked(self.validation[1], output, self.loss, "validation y")
                self.sums = sums_rows(self.model.eval(), self.loss, *self.validation)
            before_trials.restore()
            return self.learn(output, self.data[1].take(rows, 0))

    def _set_modes(self) -> None:
        """A module that learns nothing is in eval mode, so that its statistics stay as fixed as its weights."""
        self.model.train()
        learning = {id(p) for p in self.opt.params if p.requires_grad}
        for module, parameters in self.modules:
            if parameters and learning.isdisjoint(map(id, parameters)):
                module.eval()

    def epoch(self, groups: Iterator[np.ndarray], advance: Callable[[int], object]) -> float:
        """The sum of each batch's loss times its rows."""
        self._set_modes()
        total, start = 0.0, Snapshot(self.opt._changing())
        try:
            for batches in groups:
                total += self._run(batches) * batches.shape[1]
                advance(len(batches))
        finally:
            if spoilt := [p.name for p in self.opt.params if not np.isfinite(value(p)).all()]:
                start.restore()
                raise ValueError(f"{spoilt[0]} is no longer finite, so this epoch is undone. detect_nan() finds the op")
        return total

    def _run(self, batches: np.ndarray) -> float:
        total, size = 0.0, batches.shape[1]
        compiled, allowed = self.compiled.get(size), 2 + self.steps // STEPS_TO_REPAY_COMPILING
        remaining = iter(batches)
        if not self.steps:
            total += float(self._first_step(next(remaining)))
        x, y = self.data
        self.steps += len(batches)
        for rows in remaining:
            if compiled is not None and compiled.compilations <= allowed:
                try:
                    total += float(compiled(x, y, rows))
                    continue
                except TraceError:  # which changed nothing
                    del self.compiled[size]
                    compiled = None
            total += float(self.step(x, y, rows))
        return total


def _diverged(cost: np.ndarray) -> str:
    return f"the loss became {cost}, so training stopped. Lower the learning rate, or scale the data"
