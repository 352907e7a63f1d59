"""`summary`: one pass through a model, layer by layer."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import Value, as_operand, gradients, value

from .activations import Output
from .contents import find, parts, walk
from .losses import Loss, cross_entropy, shaped
from .module import Module, watcher
from .snapshot import Snapshot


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


def observe(model: Module, x: Output, target: ArrayLike | None, loss: Loss, training: bool | None = None) -> Pass:
    """Run the model, and with a target the backward pass. No `.grad` is set, and the model is left as it was."""
    calls: list[Call] = []
    parameters = model.parameters()

    def watch(
        layer: object, forward: Callable[..., Output], args: Sequence[object], kwargs: dict[str, object]
    ) -> Output:
        taken = _first_array(args)
        taken = None if taken is None else taken.copy()  # here and below, as later code may write to it
        count, result = len(calls), forward(*args, **kwargs)
        if len(calls) == count or any(isinstance(item, Tensor) for _, item in walk(layer, deep=False)):
            if isinstance(result, Tensor) and result.dtype.kind == "f" and not result.requires_grad:
                result = Tensor(result, requires_grad=target is not None)  # a frozen layer has a δ too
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


class Row(NamedTuple):
    """One call of a layer. The sizes are root mean squares, and None where they do not apply."""

    path: str
    kind: str
    shape: tuple[int, ...] | None
    parameters: int
    activation: float | None
    delta: float | None
    weight_gradient: float | None


@dataclass
class Summary:
    """A table that prints, and shows in a notebook."""

    rows: list[Row]
    parameters: int
    loss: float | None

    def _cells(self) -> list[list[str]]:
        cells = [["layer", "kind", "output shape", "parameters", "output rms", "delta rms", "weight grad rms"]]
        for path, kind, shape, count, *sizes in self.rows:
            cells.append([path, kind, "" if shape is None else str(shape), f"{count:,}" if count else ""])
            cells[-1] += ["" if size is None else f"{size:.2e}" for size in sizes]
        return [row[:-2] for row in cells] if self.loss is None else cells

    def _total(self) -> str:
        return f"{self.parameters:,} parameters" + ("" if self.loss is None else f", loss {self.loss:.4g}")

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map("{:{}{}}".format, row, "<<<>>>>", widths)).rstrip() for row in cells]
        return "\n".join([*lines, self._total()])

    def _repr_html_(self) -> str:
        head, *body = ([html.escape(cell) for cell in row] for row in self._cells())
        rows = [f"<th>{'</th><th>'.join(head)}</th>", *(f"<td>{'</td><td>'.join(row)}</td>" for row in body)]
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{self._total()}</p>"


def _rms(arrays: list[Value | None]) -> float | None:
    flat = [np.abs(value(array)).astype(np.float64).ravel() for array in arrays if array is not None]
    sizes = np.concatenate([[], *flat])
    return float(np.hypot.reduce(sizes) / np.sqrt(sizes.size)) if sizes.size else None  # squares could underflow


def summary(model: Module, x: Output, target: ArrayLike | None = None, loss: Loss = cross_entropy) -> Summary:
    """A row for each call of a layer on `x`: its output's shape and size, and its number of parameters.

    With a `target`, also the sizes of δ, the loss's gradient by that output, and of its weights' gradient.
    """
    seen, parameters = observe(model, x, target, loss), model.parameters()
    paths = {id(module): path for path, module in find(model, Module)}
    rows = []
    for call in seen.calls:
        held = {id(item) for _, item in walk(call.layer, deep=False)}
        own = [p for p in parameters if id(p) in held]
        weights = [p for p in own if p.ndim > 1] or own[:1]  # not the biases
        sizes = _rms([call.output]), _rms([call.delta]), _rms([seen.gradients.get(id(p)) for p in weights])
        kind = getattr(getattr(call.layer, "func", call.layer), "__name__", type(call.layer).__name__)
        shape = getattr(call.output, "shape", None)
        rows.append(Row(paths.get(id(call.layer), ""), kind, shape, sum(p.size for p in own), *sizes))
    return Summary(rows, sum(p.size for p in parameters), seen.loss)
