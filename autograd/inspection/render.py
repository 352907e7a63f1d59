"""Graphviz pictures that render with the `draw` extra alone, and text that stays text in them."""

import html
import os
from pathlib import Path
from typing import Any

import graphviz

FONT = "Helvetica,Arial,DejaVu Sans,sans-serif"


def escape(text: object) -> str:
    """`text` for an HTML-like label, to be shown as typed. Graphviz fails on a huge one, so that is shortened."""
    text = whole if len(whole := str(text)) <= 80 else f"{whole[:40]}…{whole[-39:]}"
    shown = "".join(c if c.isprintable() or c in "\n\u3000" else repr(c)[1:-1] for c in text)
    return html.escape(shown).replace("\\", "\\\\").replace("\n", "<br/>").replace("]", "&#93;") or " "


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A Digraph that needs no system Graphviz to show in a notebook or to `pipe`."""

    png_dpi: int | None = None  # set in the source, it would also enlarge the SVG of a notebook

    def pipe(self, format: str | None = None, *args: Any, encoding: str | None = None, **options: Any) -> Any:
        if self.png_dpi and (format or self.format) == "png":
            sharp = self.copy()
            sharp.graph_attr["dpi"] = str(self.png_dpi)
            return sharp.pipe(format, *args, encoding=encoding, **options)
        try:
            import pygraphviz
        except ImportError:
            try:
                return super().pipe(format, *args, encoding=encoding, **options)
            except (graphviz.ExecutableNotFound, OSError):  # the latter where no process can start, as in a browser
                raise ImportError(
                    "nothing here can render a picture. Install deltagrad's `draw` extra (pip install "
                    "'pygraphviz>=2') or Graphviz itself; a path ending in .dot needs neither"
                ) from None
        if args or options:
            return super().pipe(format, *args, encoding=encoding, **options)
        content = pygraphviz.AGraph(string=self.source).draw(format=format or self.format, prog=self.engine)
        return content if encoding is None else content.decode(encoding)

    def write(self, path: str | os.PathLike[str] | None) -> "Picture":
        if path is not None:
            kind = Path(path).suffix.lower().lstrip(".")
            if kind not in ("svg", "png", "pdf", "dot"):
                raise ValueError(f"a picture's file name must end in .svg, .png, .pdf or .dot, and is {str(path)!r}")
            Path(path).write_bytes(self.source.encode() if kind == "dot" else self.pipe(kind))
        return self
