"""`draw`: a Tensor's graph, with its values and gradients."""

import os
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.caller import argument_names
from ..core.graph import Node, ancestry
from ..core.handle import node_of
from ..core.mode import current
from ..core.tensor import Tensor
from ..transforms.pullback import operands_of

if TYPE_CHECKING:
    import graphviz

_ALL_OPS_UP_TO, _FIRST_OPS, _LAST_OPS = 40, 4, 6  # a larger graph shows only its two ends
_MAX_OPERANDS, _MAX_SIDE, _MAX_ELEMENTS = 8, 8, 24
_FILL = {"leaf": "#cfe8cf", "constant": "#e6e6e6", "result": "#d3e3f7", "output": "#ffe39e", "not finite": "#ffb3b3"}
_GRADIENT_INK = "#a8380d"
_SYMBOLS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "÷", "power": "**", "matmul": "@"}


def draw(tensor: Tensor, path: str | os.PathLike[str] | None = None) -> "graphviz.Digraph":
    """The graph that made `tensor`, with each value and, after `backward()`, each gradient.

    It shows inline in a notebook. With a `path` it is also written as .svg, .png, .pdf or .dot.
    Leaves that need a gradient are green, constants grey, results blue, the output yellow, NaN or inf red.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"draw takes a Tensor, such as a loss, and got a {type(tensor).__name__}; for a model use nn.draw_network"
        )
    if trace := current().trace:
        trace.refuse("draw needs real values", "Call it outside the compiled function")
    return _Drawing(node_of(tensor)).picture.write(path)


def _number(x: Any) -> str:
    return f"{x + 0:.4g}".replace("-", "−") if isinstance(x, (float, np.floating)) else str(x)


def _grid(value: Any) -> list[list[str]]:
    """A small array in full, and a large one as a summary."""
    array = np.asarray(value)
    columns = array.shape[-1] if array.ndim else 1
    if 0 < array.size <= _MAX_ELEMENTS and max(columns, array.size // columns) <= _MAX_SIDE:
        return [[_number(x) for x in row] for row in array.reshape(-1, columns)]
    return [[line] for line in _summary(array)]


def _table(heading: str, blocks: list[tuple[str, Any, str]], fill: str) -> str:
    """An HTML-like label: the heading, then each (title, array, ink) block in aligned columns."""
    rows = []
    for title, array, ink in blocks:
        for k, numbers in enumerate(_grid(array)):
            cells = [("left", title if k == 0 else " ")] * bool(title) + [("right", f"&#160;{x}") for x in numbers]
            rows.append([f'<td align="{side}"><font color="{ink}">{text}</font></td>' for side, text in cells])
    if heading:
        rows.insert(0, [f'<td colspan="{len(rows[0])}" bgcolor="{fill}">{heading}</td>'])
    style = f'color="#777777" bgcolor="{"white" if heading else fill}" cellborder="0" cellspacing="0" cellpadding="3"'
    return f"<<table {style}>{''.join('<tr>' + ''.join(row) + '</tr>' for row in rows)}</table>>"


def _summary(array: Any) -> list[str]:
    finite = array[np.isfinite(array)].astype(np.float64)
    lines = [f"{count} {what}" for what, test in (("nan", np.isnan), ("inf", np.isinf)) if (count := test(array).sum())]
    if finite.size:
        mean = (finite / finite.size).sum()
        lines.append(f"{_number(finite.min())} to {_number(finite.max())}, mean {_number(mean)}")
    return lines or ["empty"]


class _Drawing:
    def __init__(self, root: Node) -> None:
        from .render import FONT, Picture, escape

        self.escape, self.root = escape, root
        tensors = ancestry([root])
        results = [tensor for tensor in tensors if tensor.edges]
        self.hidden = set()
        if len(results) > _ALL_OPS_UP_TO:
            self.hidden = {tensor.order for tensor in results[_FIRST_OPS:-_LAST_OPS]}
        sideways = all(tensor.out.size == 1 for tensor in tensors) and len(results) <= 8
        font = {"fontname": FONT, "fontsize": "11"}
        self.picture = Picture(
            graph_attr={
                **font,
                "rankdir": "LR" if sideways else "TB",
                "ranksep": "0.22",
                "nodesep": "0.25",
                "pad": "0.1",
            },
            node_attr={**font, "shape": "plain"},
            edge_attr={**font, "fontsize": "9", "color": "#666666", "fontcolor": "#555555", "arrowsize": "0.7"},
        )
        self.ids: dict[Any, str] = {}
        self.groups: dict[str, list[str]] = {}
        for tensor in results or [root]:
            if tensor.order not in self.hidden:
                self.operation(tensor)
        if self.hidden:
            self.left_out([tensor for tensor in results if tensor.order in self.hidden])
        for k, (title, members) in enumerate(self.groups.items()):
            style = {"label": f"<<b>{escape(title)}</b>>", "labeljust": "l", "style": "rounded", "color": "#aaaaaa"}
            with self.picture.subgraph(name=f"cluster_{k}", graph_attr=style) as cluster:
                for member in members:
                    cluster.node(member)

    def new_id(self, key: Any, name: Any = None) -> str:
        """Numbered in drawing order, so that the source is the same from run to run."""
        self.ids[key] = f"n{len(self.ids)}"
        if group := getattr(name, "group", None):
            self.groups.setdefault(group, []).append(self.ids[key])
        return self.ids[key]

    def card(self, key: Any, name: Any, value: Any, grad: Any, role: str, home: Any = None) -> str:
        if key in self.ids:
            return self.ids[key]
        symbol, shape = getattr(name, "symbol", None), np.shape(value)
        parts = [] if name is None else [f"<b>{self.escape(symbol or name)}</b>"]
        parts += [self.escape(name)] if symbol and symbol != name else []
        parts += [str(shape)] if shape else []
        if not all(np.isfinite(np.asarray(x, float)).all() for x in (value, grad) if x is not None):
            role = "not finite"
            parts.append("<i>not finite</i>")
        blocks = [("value" * (role != "constant"), value, "black")] + [("grad", grad, _GRADIENT_INK)] * (
            grad is not None
        )
        self.picture.node(self.new_id(key, home or name), _table("&#160; ".join(parts), blocks, _FILL[role]))
        return self.ids[key]

    def tensor(self, tensor: Node, value: Any) -> str:
        """`value` is what the forward pass saw, which an optimiser may have changed since."""
        if tensor.order in self.hidden:
            return "left_out"
        role = "output" if tensor is self.root else "leaf" if not tensor.edges else "result"
        return self.card(tensor.order, tensor.name, value, tensor.grad, role)

    def operation(self, tensor: Node) -> None:
        if not tensor.edges:
            self.tensor(tensor, tensor.out)
            return
        node = tensor
        assert node.op is not None
        title = self.escape(node.op.name if node.op.custom else _SYMBOLS.get(node.op.name, node.op.name))
        op = self.new_id((tensor.order, "op"), tensor.name)
        self.picture.node(
            op,
            f"<{title}>",
            shape="box",
            style="rounded,filled",
            fillcolor="#444444",
            fontcolor="white",
            penwidth="0",
            height="0.26",
            width="0.36",
            margin="0.1,0.03",
        )
        group = getattr(tensor.name, "group", None)
        count, parents, names = (
            len(operands_of(node)),
            dict(node.edges),
            {k: x.name for k, x in node.constants if x.name is not None},
        )
        # A fused op's own argument names say more than positions do.
        fused = node.op.source is None and not node.op.custom
        roles = (
            argument_names(node.op.forward, count)
            if fused
            else ["1st", "2nd", "3rd", *(f"{k}th" for k in range(4, _MAX_OPERANDS + 1))]
        )
        for k, value in enumerate(operands_of(node)[:_MAX_OPERANDS]):
            if k in parents:
                source = self.tensor(parents[k], value)
            else:
                key = ("constant", names.get(k), id(value) if np.ndim(value) or k in names else (op, k))
                source = self.card(key, names.get(k, roles[k] if fused else None), value, None, "constant", tensor.name)
            role = "input" if roles[k] == "x" else roles[k]
            # A longer edge from the layer before leaves room for the layers to stack.
            enters = k in parents and getattr(parents[k].name, "group", group) != group
            layout = {"minlen": "2", "weight": "8"} if enters and group else {}
            self.picture.edge(source, op, label=f" {role} " if count > 1 else None, **layout)
        if count > _MAX_OPERANDS:
            self.picture.node(f"{op}_more", f"{count - _MAX_OPERANDS:,} more operands left out", shape="note")
            self.picture.edge(f"{op}_more", op, style="dashed")
        self.picture.edge(op, self.tensor(tensor, node.out), weight="4")

    def left_out(self, tensors: list[Node]) -> None:
        nodes = tensors
        kinds = Counter(node.op.name for node in nodes if node.op).most_common()
        lines = [
            f"<b>{len(nodes):,} operations left out</b>",
            *(f"{n:,} × {self.escape(name)}" for name, n in kinds[:6]),
        ]
        lines += [f"and {len(kinds) - 6} other kinds"] * (len(kinds) > 6)
        if bad := [node.op.name for node in nodes if node.op and not np.isfinite(node.out).all()]:
            lines.append(f'<font color="red">{len(bad):,} not finite, the first from {self.escape(bad[0])}</font>')
        feeding = {x.order: (x, node.values[k]) for node in nodes for k, x in node.edges if x.order not in self.hidden}
        unseen = [order for order in feeding if order not in self.ids]
        for order in unseen[_MAX_OPERANDS // 2 :]:
            del feeding[order]
        if len(unseen) > _MAX_OPERANDS // 2:
            lines.append(f"and {len(unseen) - _MAX_OPERANDS // 2:,} of the leaves that they use")
        self.picture.node(
            "left_out", f"<{'<br/>'.join(lines)}>", shape="box", style="dashed,rounded", margin="0.2,0.12"
        )
        for tensor, value in feeding.values():
            self.picture.edge(self.tensor(tensor, value), "left_out", style="dashed")
