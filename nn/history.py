"""What `fit` returns, and its curves."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

_COLOURS = {"loss": "#2166ac", "val_loss": "#c0392b", "val_accuracy": "#1b7837"}
_WIDTH, _HEIGHT = 290, 170  # of one plot, in pixels


@dataclass
class History:
    """One entry for each epoch. The validation lists stay empty where they do not apply."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Self:
        """The curves, which show inline in a notebook, and with a `path` are also written as .svg."""
        if path is not None:
            if Path(path).suffix.lower() != ".svg":
                raise ValueError(f"the curves are written as SVG, so {str(path)!r} must end in .svg")
            Path(path).write_text(self._repr_svg_(), "utf-8")
        return self

    def _repr_svg_(self) -> str:
        panels = [{"loss": self.loss, "val_loss": self.val_loss}, {"val_accuracy": self.val_accuracy}]
        plots = [_plot(curves) for curves in panels if np.isfinite(np.concatenate([*curves.values()])).any()]
        body = "".join(f'<g transform="translate({65 + 375 * k},30)">{plot}</g>' for k, plot in enumerate(plots))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{375 * len(plots)}" height="245" font-size="12" '
            f'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>{body}</svg>'
        )


def _ticks(low: float, high: float, least: float = 0) -> np.ndarray:
    """A few multiples of 1, 2 or 5 times a power of ten, which enclose both numbers and are at `least` so far apart."""
    rough = max((high - low) / 5, least, abs(high) * 1e-4) or 1
    step = min(step for step in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough)) if step >= rough)
    return step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)


def _plot(curves: dict[str, list[float]]) -> str:
    """Curves on shared axes. Values that span more than two powers of ten get a logarithmic one."""

    def text(x: float, y: float, words: object, anchor: str, colour: str = "#444") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    figures = np.concatenate([*curves.values()])
    low, high, epochs = *np.sort(figures[np.isfinite(figures)])[[0, -1]], max(map(len, curves.values()))
    is_log = 0 < 100 * low < high
    scale = np.log10 if is_log else np.asarray
    ticks = _ticks(float(scale(low)), float(scale(high)), least=is_log)
    pixels_up, pixels_across = _HEIGHT / (np.ptp(ticks) or 1), _WIDTH / epochs
    marks = [text(_WIDTH / 2, _HEIGHT + 34, "epoch", "middle")]
    marks += [text(n * pixels_across, _HEIGHT + 18, int(n), "middle") for n in _ticks(0, epochs, 1) if n <= epochs]
    for tick in ticks:
        y, label = (ticks[-1] - tick) * pixels_up, f"{10**tick if is_log else tick:g}"
        marks += [f'<path d="M0 {y:.1f}H{_WIDTH}" stroke="#ddd"/>', text(-8, y + 4, label, "end")]
    for k, (name, curve) in enumerate(item for item in curves.items() if item[1]):
        xs, ys = np.arange(1, len(curve) + 1) * pixels_across, (ticks[-1] - scale(curve)) * pixels_up
        points = [f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True) if np.isfinite(y)]
        line = f'stroke="{_COLOURS[name]}" stroke-width="2" stroke-linecap="round" fill="none"'
        marks.append(f'<polyline points="{" ".join(points + points[-1:])}" {line}/>')  # so that one point shows
        marks.append(text(130 * k, -12, f"{name} {curve[-1]:.4g}", "start", _COLOURS[name]))
    return "".join(marks)
