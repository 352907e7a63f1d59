"""A card shows one value in a picture, with its gradient, as a table of numbers."""

from typing import Any, NamedTuple

import numpy as np

from ...engine.broadcasting import Shape, Value
from ..render import escape

Row = list[tuple[str, str, str]]  # for each cell its text in HTML, its fill and its ink
Call = tuple[int, str]  # of a layer: when it started, and its kind

GRADIENT_INK, FAULT = "#6b2100", "not finite"
_FILL = {"leaf": "#cfe8cf", "constant": "#e6e6e6", "result": "#d3e3f7", "output": "#ffe39e"}
_FILL |= {"graph left behind": "#e3d3f0", "left out": "#f4f4f4", FAULT: "#ffb3b3"}
_MAX_SIDE, _MAX_ELEMENTS, _DECADES = 8, 24, 6  # the last runs from the deepest shade to white


def number(x: object, digits: int = 4) -> str:
    text = f"{x + 0:.{digits}g}" if isinstance(x, float | complex | np.inexact) else str(x)
    return text if isinstance(x, str) else text.replace("-", "−")


def size(x: Value) -> float:
    """The root mean square of the finite elements."""
    sizes = np.abs(np.asarray(x)[np.isfinite(x)] * np.float64(1))
    largest = float(sizes.max(initial=0))
    return largest and largest * float(np.sqrt(np.mean((sizes / largest) ** 2)))


def brief(x: Value, up_to: int = 1) -> str:
    """The elements if there are few, and otherwise their size."""
    if 0 < np.size(x) <= up_to:
        return ", ".join(number(element, 4 if np.size(x) == 1 else 3) for element in np.ravel(x))
    if np.size(x) and np.asarray(x).dtype.kind in "iu":  # such as indices
        return f"{np.min(x)} to {np.max(x)}"
    return f"rms {number(size(x), 2)}"


def written(x: Any) -> str:
    """For a formula: a small array in brackets, and a large one by its shape and size."""
    if np.size(x) > _MAX_SIDE:
        return f"[{'×'.join(map(str, np.shape(x)))} array, {brief(x) if np.isfinite(x).all() else FAULT}]"
    return f"[{', '.join(map(written, x))}]" if np.ndim(x) else number(np.asarray(x)[()])


def shade(grad: Value, largest: float) -> str:
    depth = np.clip(1 + np.log10(size(grad) / largest) / _DECADES, 0, 1) if size(grad) and largest else 0
    colour = f"#ff{round(255 - 75 * depth):02x}{round(255 - 160 * depth):02x}"
    return colour if np.isfinite(grad).all() else _FILL[FAULT]


def table(rows: list[Row], padding: int) -> str:
    """As Graphviz's label. A row of one cell spans all columns."""
    body = ""
    for row in rows:
        layout = f'colspan="{len(rows[-1])}"' if len(row) == 1 else 'align="right"'
        cells = [f'<td {layout} bgcolor="{fill}"><font color="{ink}"> {text} </font></td>' for text, fill, ink in row]
        body += f"<tr>{''.join(cells)}</tr>"
    return f'<<table color="#777777" cellborder="0" cellspacing="0" cellpadding="{padding}">{body}</table>>'


def _grid(array: Value) -> list[list[str]]:
    """A small array in full, and a large one as a summary."""
    columns = array.shape[-1] if array.ndim else 1
    if 0 < array.size <= _MAX_ELEMENTS and max(columns, array.size // columns) <= _MAX_SIDE:
        return [[number(x) for x in row] for row in array.reshape(-1, columns)]
    lines = [f"{count} {what}" for what, test in (("nan", np.isnan), ("inf", np.isinf)) if (count := test(array).sum())]
    finite = array[np.isfinite(array)] * np.float64(1)
    if finite.size and array.dtype.kind == "c":
        lines.append(brief(finite, 0))
    elif finite.size:
        lines.append(f"{number(finite.min())} to {number(finite.max())}, mean {number((finite / finite.size).sum())}")
    return [[line] for line in lines or ["empty"]]


class Card(NamedTuple):
    name: str | None
    op: str | None
    role: str
    value: Any  # an array, or text to show in its place
    shape: Shape = ()
    grad: Value | None = None
    remark: str | None = None
    frames: tuple[Call, ...] = ()  # around it, outermost first

    def is_faulty(self) -> bool:
        return self.remark == FAULT or (self.grad is not None and not np.isfinite(self.grad).all())

    def _heading(self, detail: str | None) -> tuple[Row, str]:
        """Its cell, if there is anything to say, and the fill of the value, which otherwise shows the role."""
        symbol = getattr(self.name, "symbol", None) or self.name
        parts = [] if symbol is None else [f"<b>{escape(symbol)}</b>"]
        parts += [escape(detail)] if detail and detail != symbol else []
        parts += [f'<font color="#666666">{self.shape}</font>'] if self.shape else []
        role = FAULT if self.is_faulty() else self.role
        parts += [f"<i>{x}</i>" for x in ("graph left behind", "masked", FAULT) if x in (role, self.role, self.remark)]
        return ([("&#160; ".join(parts), _FILL[role], "black")], "white") if parts else ([], _FILL[role])

    def in_full(self, largest: float) -> list[Row]:
        """The heading, then the value and the gradient in aligned columns."""
        heading, paper = self._heading(self.name)
        blocks = [("value", _grid(np.asarray(self.value)), paper, "black")]
        if self.grad is not None:
            blocks.append(("grad", _grid(self.grad), shade(self.grad, largest), GRADIENT_INK))
        rows = [heading] if heading else []
        for title, grid, fill, ink in blocks:
            for k, texts in enumerate(grid):
                first = [] if self.role in ("constant", "left out") else ["&#160;" if k else title]
                rows.append([(text, fill, ink) for text in first + texts])
        return rows

    def in_one_line(self, largest: float, symbol: str) -> Row:
        cells, paper = self._heading(self.op)
        cells.append((brief(self.value), paper, "black"))
        if self.grad is not None:
            cells.append((f"{symbol} {brief(self.grad)}", shade(self.grad, largest), GRADIENT_INK))
        return cells
