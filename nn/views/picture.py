"""`draw_network`: the textbook figure of circles and weighted edges."""

import os
from contextlib import suppress
from contextvars import Context
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from autograd import Tensor
from autograd.extend import gradients, picture, value

from ..activations import sigmoid, softmax
from ..contents import find
from ..layers import Linear
from ..losses import Loss, binary_cross_entropy_with_logits, cross_entropy, is_loss
from ..module import Module
from .observation import Call, Pass, observe

if TYPE_CHECKING:
    import graphviz

Unit: TypeAlias = Any  # its number in the layer, "bias", or None for the gap

_MAX_UNITS = 7  # a wider layer shows its first and last few
_WEIGHTS_WRITTEN_UP_TO = 30  # edges between two layers
_LINE = 0.29  # inches from one written weight to the next
_POSITIVE, _NEGATIVE, _NOT_FINITE, _GRADIENT = "#2166ac", "#c0392b", "#000000", "#7b3294"
_BELOW, _ABOVE = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"), str.maketrans("0123456789()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾")


def draw_network(
    model: Module,
    path: str | os.PathLike[str] | None = None,
    *,
    x: ArrayLike | None = None,
    target: ArrayLike | None = None,
    loss: Loss = cross_entropy,
) -> "graphviz.Digraph":
    """A chain of Linear layers as circles, with edges blue for positive weights and red for negative ones.

    With one sample `x`, each circle shows its activation; with its `target` too, its δ, and each written weight
    its gradient. It shows inline in a notebook, and with a `path` is also written as .svg, .png, .pdf or .dot.
    """
    if x is None and target is not None:
        raise ValueError("a target needs its sample: pass x= too")
    sample = _zeros(model) if x is None else value(x)
    with np.errstate(all="ignore" if x is None else None):
        seen = observe(model, sample, target, loss, training=False)
    Context().run(_check_chain, model, sample)  # it needs a graph, inside no_grad too
    figure = _Figure(seen, has_values=x is not None)
    if x is not None:
        figure.outcome(target, loss)
    return figure.picture.write(path)


def _zeros(model: Module) -> np.ndarray:
    """A row that the model takes. Only a forward pass shows which layer is the first."""
    for _, layer in find(model, Linear):
        with suppress(Exception), np.errstate(all="ignore"):
            observe(model, row := np.zeros((1, layer.weight.shape[1])), None, cross_entropy, training=False)
            return row
    raise ValueError(
        "draw_network needs Linear layers that run on a row of numbers, or else a sample as x=. "
        "It draws no convolutions; for those, use nn.summary"
    )


def _linear(seen: Pass) -> list[Call]:
    return [call for call in seen.calls if isinstance(call.layer, Linear)]


@np.errstate(all="ignore")
def _check_chain(model: Module, x: np.ndarray) -> None:
    """Each Linear layer, and the result, may take only from the layer before it."""
    start = Tensor(x, requires_grad=x.dtype.kind == "f")
    try:
        seen = observe(model, start, None, cross_entropy, training=False, cut=True)
    except TypeError:  # the model needs its input as an array
        seen = observe(model, x, None, cross_entropy, training=False, cut=True)
    calls = _linear(seen)
    if any(call.output.size != call.output.shape[-1] for call in calls):
        raise ValueError("draw_network shows one sample, and its layers got several; pass x=x[0], target=y[0]")
    sources, takers = [start, *(call.output for call in calls)], [*(call.input for call in calls), seen.output]
    skips = (g is not None for k, t in enumerate(takers) if isinstance(t, Tensor) for g in gradients(t, sources[:k]))
    fits = (isinstance(b.input, Tensor) and b.input.size == a.output.size for a, b in pairwise(calls))
    if not calls or any(skips) or not all(fits):
        raise ValueError("draw_network needs a chain of Linear layers, with no branch or skip; use autograd.draw")


def _shown(size: int) -> list[int | None]:
    """The units to draw; None marks the gap."""
    half = _MAX_UNITS // 2
    return [*range(size)] if size <= _MAX_UNITS else [*range(half), None, *range(size - half, size)]


def _number(number: float) -> str:
    return f"{number + 0.0:.3g}".replace("e-0", "e-").replace("-", "−")


def _coloured(text: str, colour: str, size: int = 13) -> str:
    return f'<font color="{colour}" point-size="{size}">{text}</font>'


class _Figure:
    """Every position is fixed here, in inches, and Graphviz only draws."""

    def __init__(self, seen: Pass, has_values: bool) -> None:
        calls = _linear(seen)
        self.calls, self.seen, self.has_values = calls, seen, has_values
        self.sizes = sizes = [calls[0].layer.weight.shape[1], *(call.output.size for call in calls)]
        is_small = all((a + 1) * b <= _WEIGHTS_WRITTEN_UP_TO for a, b in pairwise(sizes)) and len(calls) <= 4
        self.writes_weights = is_small and max(sizes) <= _MAX_UNITS
        self.diameter = 1.25 if has_values else 0.75
        self.label_width = 0.85 if seen.loss is None else 2.15
        self.heights = [self._heights(k) for k in range(len(sizes))]
        self.top = max(max(heights.values()) for heights in self.heights) + self.diameter / 2
        least = self.diameter + (self.label_width + 2.0 if self.writes_weights else 0.8)
        self.layer_gap = max(least, 3 * self.top / max(len(calls), 2))
        signs = f"{_coloured('positive', _POSITIVE)} and {_coloured('negative', _NEGATIVE)}"
        key = [f"{signs} weights, thicker when larger"]
        if seen.loss is not None:
            key.append(_coloured("δ = ∂L/∂u for a unit’s weighted sum u", _GRADIENT))
            key += [_coloured("∂ = ∂L/∂w", _GRADIENT)] if self.writes_weights else []
        self.picture = picture(engine="neato", png_dpi=150)
        self.picture.attr(layout="neato", outputorder="edgesfirst", pad="0.3", fontsize="13")
        self.picture.attr(label=f"<<br/>{'   ·   '.join(key)}>")
        self.picture.attr("node", shape="none", width="0", height="0", margin="0", fontsize="15")
        for k in range(len(sizes)):
            self._column(k)
        for k, call in enumerate(calls):
            self._edges(k, call.layer)

    def _heights(self, k: int) -> dict[Unit, float]:
        """Where the units of a column stand. Each needs room for the stack of weights that lead to it."""
        stack = _LINE * (self.sizes[k - 1] + 1.6) if k and self.writes_weights else 0
        gap, units = max(self.diameter + 0.2, stack), _shown(self.sizes[k])
        heights = [gap * ((len(units) - 1) / 2 - row) for row in range(len(units))]
        has_bias = k < len(self.calls) and self.calls[k].layer.bias is not None
        bias = {"bias": heights[0] + self.diameter / 2 + 0.55} if has_bias else {}
        return {**bias, **dict(zip(units, heights, strict=True))}

    def _place(self, name: str, lines: list[str], x: float, y: float, **style: str) -> None:
        self.picture.node(name, f"<{'<br/>'.join(lines)}>", pos=f"{x:.3f},{y:.3f}!", **style)

    def _column(self, k: int) -> None:
        size, x, is_output = self.sizes[k], k * self.layer_gap, k == len(self.calls)
        letter, title, fill = "h" + f"({k})".translate(_ABOVE), f"hidden {k}", "#d3e3f7"
        if k == 0 or is_output:
            letter, title, fill = ("y", "output", "#ffe9b3") if is_output else ("x", "input", "#eeeeee")
        values = value(self.calls[-1].output if is_output else self.calls[k].input).ravel()
        delta = self.calls[k - 1].delta if k else None
        count = "1 unit" if size == 1 else f"{size:,} units"
        self._place(f"title{k}", [f"<b>{title}</b>", count], x, self.top + 0.4, fontsize="17")
        for unit, y in self.heights[k].items():
            name, style = f"u{k}_{unit}", {"shape": "circle", "fixedsize": "shape"}
            if unit is None:
                self._place(name, [f"{size - _MAX_UNITS + 1:,} more"], x, y, style="filled", fillcolor="white")
            elif isinstance(unit, str):
                self._place(name, ["+1"], x, y, width="0.55", style="dashed", **style)
            else:
                lines = [letter + str(unit + 1).translate(_BELOW)]
                lines += [f"<b>{_number(values.item(unit))}</b>"] if self.has_values else []
                lines += [] if delta is None else [_coloured(f"δ {_number(delta.item(unit))}", _GRADIENT, 12)]
                self._place(name, lines, x, y, width=str(self.diameter), style="filled", fillcolor=fill, **style)

    def _edges(self, k: int, layer: Linear) -> None:
        """An edge with a written weight bends at its label, so no other edge crosses that."""
        sources = [unit for unit in self.heights[k] if unit is not None]
        units = [unit for unit in self.heights[k + 1] if isinstance(unit, int)]
        places = {(j, i): (layer.bias, i) if j == "bias" else (layer.weight, (i, j)) for i in units for j in sources}
        weights = {edge: value(p)[index] for edge, (p, index) in places.items()}
        largest = max((abs(w) for w in weights.values() if np.isfinite(w)), default=0) or 1
        x = (k + 1) * self.layer_gap - self.diameter / 2 - 0.55 - self.label_width / 2
        for (j, i), (p, index) in places.items():
            w, source, unit, ink, share = weights[j, i], f"u{k}_{j}", f"u{k + 1}_{i}", _NOT_FINITE, 1.0
            if np.isfinite(w):
                ink, share = _POSITIVE if w >= 0 else _NEGATIVE, abs(w) / largest
            line = {"color": f"{ink}{int(90 + 150 * share):02x}", "penwidth": f"{0.7 + 2.5 * share:.2f}", "dir": "none"}
            if self.writes_weights:
                text, label = _coloured(_number(w), ink), f"{source}_{unit}"
                if (g := self.seen.gradients.get(id(p))) is not None:
                    text += _coloured(f"   ∂ {_number(g[index])}", _GRADIENT)
                y = self.heights[k + 1][i] + _LINE * ((len(sources) - 1) / 2 - sources.index(j))
                box = {"width": str(self.label_width), "height": "0.25", "fixedsize": "shape", "color": f"{ink}60"}
                self._place(label, [text], x, y, shape="box", style="rounded", **box)
                self.picture.edge(source, f"{label}:w", **line)
                source = f"{label}:e"
            self.picture.edge(source, unit, **line)

    def outcome(self, target: ArrayLike | None, loss: Loss) -> None:
        """The prediction and the target beside each output, and the loss above them."""
        size, x = self.sizes[-1], len(self.calls) * self.layer_gap + self.diameter / 2 + 0.9
        if self.seen.loss is not None:
            self._place("loss", ["<b>loss</b>", f"L = {_number(self.seen.loss)}"], x, self.top + 0.4, fontsize="17")
        if getattr(self.seen.output, "size", None) != size:
            return
        y_hat, t = value(self.seen.output).ravel(), np.ravel([] if target is None else value(target))
        if is_loss(loss, binary_cross_entropy_with_logits):
            y_hat = sigmoid(y_hat)
        elif is_loss(loss, cross_entropy) and size > 1:
            y_hat, t = softmax(y_hat), (np.arange(size) == t) * 1.0 if t.size == 1 else t
        rows = dict(self.heights[-1])
        if (gap := rows.pop(None, None)) is not None:  # which shows the class that matters, if that is left out
            rows.setdefault(int(np.argmax(t if t.size == size else y_hat)), gap)
        for unit, y in rows.items():
            index = str(unit + 1).translate(_BELOW)
            lines = [f"{name}{index} = {_number(a[unit])}" for name, a in (("ŷ", y_hat), ("t", t)) if a.size == size]
            self._place(f"prediction{unit}", lines, x, y, fontsize="17")
