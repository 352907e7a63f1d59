"""The labels in a graph's picture: numbers, and the tables that hold them."""

from typing import NamedTuple

import numpy as np

from ..engine.broadcasting import Value

GRADIENT_INK = "#6b2100"
_FILL = {
    "leaf": "#cfe8cf",
    "constant": "#e6e6e6",
    "result": "#d3e3f7",
    "output": "#ffe39e",
    "graph left behind": "#e3d3f0",
    "not finite": "#ffb3b3",
}
_TABLE = 'color="#777777" cellborder="0" cellspacing="0"'
_MAX_SIDE, _MAX_ELEMENTS = 8, 24
_DECADES = 6  # from the deepest shade to white


def number(x: object, digits: int = 4) -> str:
    return f"{x + 0:.{digits}g}".replace("-", "−") if isinstance(x, float | complex | np.inexact) else str(x)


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


def shade(size: float, largest: float) -> str:
    depth = max(1 + np.log10(size / largest) / _DECADES, 0) if size else 0
    return f"#ff{round(255 - 75 * depth):02x}{round(255 - 160 * depth):02x}"


def legend(largest: float) -> str:
    sizes = [10 ** (np.floor(np.log10(largest)) - k) for k in range(0, _DECADES + 1, 2)]
    cells = "".join(_cell(f"&#160;{number(x)}&#160;", shade(x, largest), GRADIENT_INK) for x in sizes)
    return f'<<table border="0" cellspacing="1"><tr>{_cell("size of grad&#160;", "white")}{cells}</tr></table>>'


def _cell(text: str, fill: str, ink: str = "black", align: str = "center", span: int = 1) -> str:
    return f'<td align="{align}" bgcolor="{fill}" colspan="{span}"><font color="{ink}">{text}</font></td>'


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
    """One value in a picture."""

    title: list[str]  # in HTML
    role: str
    value: Value
    grad: Value | None

    def _heading(self) -> tuple[str, str]:
        role = self.role if all(x is None or np.isfinite(x).all() for x in (self.value, self.grad)) else "not finite"
        shape = [f'<font color="#666666">{np.shape(self.value)}</font>'] if np.ndim(self.value) else []
        remarks = [f"<i>{remark}</i>" for remark in ("graph left behind", "not finite") if remark in (role, self.role)]
        return "&#160; ".join([*self.title, *shape, *remarks]), _FILL[role]

    def in_full(self, largest: float) -> str:
        """The heading, then the value and the gradient in aligned columns."""
        heading, fill = self._heading()
        blocks = [("" if self.role == "constant" else "value", self.value, "white" if heading else fill, "black")]
        if self.grad is not None:
            blocks.append(("grad", self.grad, shade(size(self.grad), largest), GRADIENT_INK))
        rows = []
        for title, array, paper, ink in blocks:
            for k, numbers in enumerate(_grid(np.asarray(array))):
                first = [_cell(" " if k else title, paper, ink, "left")] if title else []
                rows.append(first + [_cell(f"&#160;{x}", paper, ink, "right") for x in numbers])
        if heading:
            rows.insert(0, [_cell(heading, fill, span=len(rows[0]))])
        return f'<<table {_TABLE} cellpadding="3">{"".join("<tr>" + "".join(row) + "</tr>" for row in rows)}</table>>'

    def in_one_line(self, largest: float) -> str:
        heading, fill = self._heading()
        cells = [_cell(f"&#160;{heading}&#160;", fill)] if heading else []
        cells.append(_cell(f"&#160;{brief(self.value)}&#160;", "white" if heading else fill))
        if self.grad is not None:
            cells.append(_cell(f"&#160;grad {brief(self.grad)}&#160;", shade(size(self.grad), largest), GRADIENT_INK))
        return f'<<table {_TABLE} cellpadding="1"><tr>{"".join(cells)}</tr></table>>'
