"""`draw_network`: the textbook figure of circles and weighted edges."""

import os
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .contents import find
from .layers import Linear
from .module import Module

if TYPE_CHECKING:
    import graphviz

_MAX_UNITS = 9  # a wider layer shows its first and last few
_WEIGHTS_WRITTEN_UP_TO = 2  # units in the widest layer; beyond it the numbers would overlap
_POSITIVE, _NEGATIVE, _NOT_FINITE = "#2166ac", "#c0392b", "#000000"
_LAYER_GAP, _UNIT_GAP = 2.0, 0.62  # inches


def _shown(size: int) -> list[int | None]:
    """The units to draw; None marks the gap."""
    half = _MAX_UNITS // 2
    return [*range(size)] if size <= _MAX_UNITS else [*range(half), None, *range(size - half, size)]


def draw_network(model: Module, path: str | os.PathLike[str] | None = None) -> "graphviz.Digraph":
    """A chain of Linear layers as circles, with edges blue for positive weights and red for negative ones.

    An edge is thicker the larger its weight is within its layer. The +1 units carry the biases. It shows
    inline in a notebook, and with a `path` is also written as .svg, .png, .pdf or .dot.
    """
    from autograd.inspection.render import FONT, Picture

    layers = [layer for _, layer in find(model, Linear)]
    shapes = [layer.weight.shape for layer in layers]
    if not layers or any(before[0] != after[1] for before, after in pairwise(shapes)):
        raise ValueError(
            f"draw_network needs a chain of Linear layers, and their shapes are {shapes}; try autograd.draw"
        )
    sizes = [shapes[0][1], *(shape[0] for shape in shapes)]
    picture = Picture(
        engine="neato",  # which keeps pinned positions
        graph_attr={
            "layout": "neato",
            "outputorder": "edgesfirst",
            "pad": "0.15",
            "fontname": FONT,
            "fontsize": "10",
            "label": f'<<br/><font color="{_POSITIVE}">positive</font> and <font color="{_NEGATIVE}">negative</font> '
            "weights, thicker when larger>",
        },
        node_attr={
            "fontname": FONT,
            "fontsize": "11",
            "shape": "circle",
            "style": "filled",
            "fixedsize": "true",
            "width": "0.46",
        },
        edge_attr={"fontname": FONT, "fontsize": "10", "arrowhead": "none", "labeldistance": "3.2", "labelangle": "14"},
    )
    top = (min(max(sizes), _MAX_UNITS) + 1) / 2

    def place(name: str, label: str, column: int, row: float, **style: str) -> None:
        picture.node(name, label, pos=f"{column * _LAYER_GAP:g},{row * _UNIT_GAP:g}!", **style)

    for k, size in enumerate(sizes):
        letter, title, fill = ("h", f"hidden {k}", "#d3e3f7") if k else ("x", "input", "#e6e6e6")
        if k == len(layers):
            letter, title, fill = "y", "output", "#ffe39e"
        units = _shown(size)
        place(
            f"title{k}",
            f"<<b>{title}</b><br/>{size:,} unit{'s' * (size > 1)}>",
            k,
            top + 1,
            shape="none",
            style="",
            fixedsize="false",
        )
        for row, unit in enumerate(units):
            height = (len(units) - 1) / 2 - row
            if unit is None:
                place(
                    f"gap{k}",
                    f"{size - len(units) + 1:,} more",
                    k,
                    height,
                    shape="none",
                    fillcolor="white",
                    height="0.2",
                    fixedsize="false",
                )
            else:
                place(f"u{k}_{unit}", f'<{letter}<font point-size="8">{unit + 1}</font>>', k, height, fillcolor=fill)
        if k < len(layers) and layers[k].bias is not None:
            place(f"u{k}_bias", "+1", k, (len(units) + 1) / 2, fillcolor="white", style="filled,dashed")

    for k, layer in enumerate(layers):
        weight, bias = layer.weight.numpy(), None if layer.bias is None else layer.bias.numpy()
        rows, columns = ([unit for unit in _shown(size) if unit is not None] for size in weight.shape)
        edges = [(f"u{k}_{j}", i, weight[i, j]) for i in rows for j in columns]
        edges += [] if bias is None else [(f"u{k}_bias", i, bias[i]) for i in rows]
        largest = max((abs(w) for _, _, w in edges if np.isfinite(w)), default=0) or 1
        for source, i, w in edges:
            share = abs(w) / largest if np.isfinite(w) else 1
            ink = _NOT_FINITE if not np.isfinite(w) else _POSITIVE if w >= 0 else _NEGATIVE
            text = {"taillabel": f"{w:.3g}".replace("-", "−")} if max(sizes) <= _WEIGHTS_WRITTEN_UP_TO else {}
            color = f"{ink}{int(50 + 190 * share):02x}"
            picture.edge(
                source, f"u{k + 1}_{i}", color=color, penwidth=f"{0.4 + 2.2 * share:.2f}", fontcolor=ink, **text
            )
    return picture.write(path)
