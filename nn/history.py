"""What `fit` returns, and its curves in a notebook."""

from dataclasses import dataclass, field

import numpy as np

_COLOURS = {"loss": "#2166ac", "val_loss": "#c0392b", "val_accuracy": "#1b7837"}
_WIDTH, _HEIGHT = 290, 170  # of one plot, in pixels


@dataclass
class History:
    """One entry for each epoch. The validation lists stay empty where they do not apply."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_accuracy: list[float] = field(default_factory=list)

    def _repr_svg_(self) -> str:
        panels = [{"loss": self.loss, "val_loss": self.val_loss}, {"val_accuracy": self.val_accuracy}]
        plots = [_plot(curves) for curves in panels if np.isfinite(np.concatenate([*curves.values()])).any()]
        body = "".join(f'<g transform="translate({65 + 375 * k},30)">{plot}</g>' for k, plot in enumerate(plots))
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{375 * len(plots)}" height="240" font-size="12" '
            f'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>{body}</svg>'
        )


def _plot(curves: dict[str, list[float]]) -> str:
    """Curves on shared axes. Values that span more than two powers of ten get a logarithmic one."""

    def text(x: float, y: float, words: object, anchor: str, colour: str = "#444") -> str:
        return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    figures = np.concatenate([*curves.values()])
    low, high, epochs = *np.sort(figures[np.isfinite(figures)])[[0, -1]], max(map(len, curves.values()))
    scale, spaced = (np.log, np.geomspace) if 0 < 100 * low < high else (np.asarray, np.linspace)
    span = (scale(high) - scale(low)) or 1.0
    marks = [text(0, _HEIGHT + 18, 1, "middle"), text(_WIDTH / 2, _HEIGHT + 18, "epoch", "middle")]
    marks.append(text(_WIDTH, _HEIGHT + 18, epochs if epochs > 1 else "", "middle"))
    for tick in np.unique(spaced(low, high, 4)):
        y = _HEIGHT * (scale(high) - scale(tick)) / span
        marks += [f'<path d="M0 {y:.1f}H{_WIDTH}" stroke="#ddd"/>', text(-8, y + 4, f"{tick:.3g}", "end")]
    for k, (name, curve) in enumerate(item for item in curves.items() if item[1]):
        xs, ys = np.linspace(0, _WIDTH, len(curve)), _HEIGHT * (scale(high) - scale(curve)) / span
        points = [f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True) if np.isfinite(y)]
        line = f'stroke="{_COLOURS[name]}" stroke-width="2" stroke-linecap="round" fill="none"'
        marks.append(f'<polyline points="{" ".join(points + points[-1:])}" {line}/>')  # so that one point shows
        marks.append(text(130 * k, -12, f"{name} {curve[-1]:.4g}", "start", _COLOURS[name]))
    return "".join(marks)
