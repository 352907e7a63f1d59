"""`summary`: a table with a row for each layer."""

import html
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autograd.extend import Value, value

from ..activations import Output
from ..contents import find, walk
from ..losses import Loss, cross_entropy
from ..module import Module
from .observation import observe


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
