"""Finite differences that know their own error, so they can tell a wrong gradient from a hard point."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..core.dispatch import Shape

_STEPS = (1e-5, 1e-6, 1e-7, 1e-8, 1e-4, 1e-3)  # relative to the input's size, tried until one settles it
_TOLERANCE = 1e-6  # relative to the slope
_ROUNDING = 16 * float(np.finfo(np.float64).eps)  # relative to the function's terms
_DIRECTIONS = 3


class Estimate(NamedTuple):
    """The slopes that one step size gives."""

    step: float
    slope: float
    left: float
    right: float
    noise: float
    moved: bool


@dataclass(frozen=True)
class Finding:
    """The verdict on one input, at its worst entry."""

    name: str
    shape: Shape
    method: str
    problem: str = ""  # or "wrong", "kink" or "not finite"
    error: float = 0.0  # relative to the largest slope
    where: str = ""
    claimed: float = 0.0
    measured: Estimate | None = None
    weighted: bool = False  # the slopes are of a randomly weighted sum of several outputs

    def __str__(self) -> str:
        assert self.measured is not None
        measured = f"{self.measured.slope:.8g}"
        if self.problem == "kink":
            measured = f"{self.measured.left:.4g} from the left and {self.measured.right:.4g} from the right"
        measured += " (for a random incoming gradient)" * self.weighted
        return f"at {self.where} the engine gives {self.claimed:.8g}, and finite differences give {measured}"


class Probe:
    """Compares `gradient` with the slopes of `terms(x).sum()`. `bulk` sizes the rounding inside `terms`."""

    def __init__(self, terms: Callable[[Any], Any], x: Any, gradient: Any, bulk: float) -> None:
        self.terms, self.x, self.gradient, self.bulk = terms, x, np.asarray(gradient), bulk
        self.centre = terms(x)

    def estimate(self, direction: Any, h: float) -> Estimate:
        changes = [self.terms(self.x + k * h * direction) - self.centre for k in (-2, -1, 1, 2)]
        far_left, left, right, far_right = (float(change.sum()) / h for change in changes)
        moved = np.any(changes, axis=0)
        size = np.abs(self.centre[moved]).sum() if moved.any() else np.abs(self.centre).max(initial=0)
        slope = (8 * (right - left) - (far_right - far_left)) / 12
        return Estimate(
            h, slope, (far_left - 4 * left) / 2, (4 * right - far_right) / 2, _ROUNDING * size / h, moved.any()
        )

    def claim(self, direction: Any) -> float:
        return float((self.gradient * direction)[direction != 0].sum())

    def judge(self, direction: Any) -> tuple[str, Estimate]:
        """The problem with the gradient along `direction`, if any, and the best estimate of the slope."""
        sizes = np.abs(self.x[direction != 0])
        verdict = self._judge_at(direction, max(float(np.median(sizes)), 1.0))
        if verdict[0] in ("kink", "not finite") and 0 < sizes.min() < 1e-2:  # the function may live at that scale
            closer = self._judge_at(direction, float(sizes.min()))
            return closer if closer[1].moved else verdict
        return verdict

    def _judge_at(self, direction: Any, scale: float) -> tuple[str, Estimate]:
        claimed = self.claim(direction)
        tried: list[Estimate] = []
        for step in _STEPS:
            e = self.estimate(direction, 2.0 ** round(np.log2(step * scale)))
            allowed = _TOLERANCE * abs(e.slope) + (e.noise if e.noise < 1e-4 * abs(e.slope) else 0)
            if abs(e.slope - claimed) <= allowed and abs(e.right - e.left) <= 100 * allowed and (e.moved or not tried):
                return "", e
            tried.append(e)
        finite = sorted(e for e in tried if np.isfinite(e).all())
        if len(finite) < 2:
            return "not finite", tried[0]
        if claimed == 0 and all(3 * _steepest(a) <= _steepest(b) + 3 * a.noise for a, b in pairwise(finite)):
            return "", finite[0]._replace(slope=0.0)  # the slopes shrink with the step, as those of x**4 at 0
        moved = [e for e in finite if e.moved]
        # The two neighbouring steps that agree best give the estimate, and their disagreement is its error.
        scatter, e = min(
            (abs(a.left - b.left) + abs(a.right - b.right) + a.noise, b)
            for a, b in pairwise(moved if len(moved) > 1 else finite)
        )
        rounding = e.noise + _ROUNDING * self.bulk / e.step
        allowed = 10 * scatter + _TOLERANCE * abs(e.slope) + (1e-12 if len(moved) < 2 else 0)
        # At a jump even the smallest step moves the function. Where it does not, the scatter is rounding.
        jumps = finite[0].moved and scatter > 0.05 * abs(e.slope) + 100 * rounding
        if jumps or abs(e.right - e.left) > allowed:
            return "kink" if np.isfinite(claimed) else "not finite", e
        return "" if abs(e.slope - claimed) <= allowed else "wrong", e

    def _worst_entry(self, direction: Any, h: float) -> int:
        """Halve a failing direction until one entry is left."""

        def misfit(entries: Any) -> float:
            part = np.zeros_like(direction)
            part.flat[entries] = direction.flat[entries]
            e, claimed = self.estimate(part, h), self.claim(part)
            return float(np.nan_to_num(abs(e.left - claimed) + abs(e.right - claimed), nan=np.inf))

        entries = np.flatnonzero(direction)
        while len(entries) > 1:
            entries = max(np.array_split(entries, 2), key=misfit)
        return int(entries[0])

    def compare(self, name: str, every_entry_up_to: int) -> Finding:
        """Check each entry of a small input, and a large one along random directions that involve them all."""
        shape, size, finite = self.x.shape, self.x.size, np.isfinite(self.x)  # a mask's -inf cannot be moved

        def at_entry(k: int) -> tuple[str, Any]:
            index = [int(i) for i in np.unravel_index(k, shape)]
            return f"{name}{index or ''}", np.eye(1, size, k).reshape(shape)

        def verdict(where: str, direction: Any) -> tuple[str, Estimate, float, str]:
            return *self.judge(direction), self.claim(direction), where

        if finite.sum() <= every_entry_up_to:
            method, verdicts = "every entry", [verdict(*at_entry(k)) for k in np.flatnonzero(finite).tolist()]
        else:
            method, verdicts, rng = f"{_DIRECTIONS} random directions", [], np.random.default_rng(size)
            for _ in range(_DIRECTIONS):
                direction = rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape) * finite / np.sqrt(size)
                verdicts.append(verdict(f"{name}, along a random direction,", direction))
                if verdicts[-1][0]:
                    entry = verdict(*at_entry(self._worst_entry(direction, verdicts[-1][1].step)))
                    verdicts = [entry] if entry[0] else verdicts
                    break
        if not verdicts:
            return Finding(name, shape, method)
        problem, e, claimed, where = max(verdicts, key=lambda v: (v[0] == "wrong", v[0] != "", abs(v[1].slope - v[2])))
        largest = max(abs(v[1].slope) for v in verdicts)
        error = abs(e.slope - claimed) / (largest or 1)
        return Finding(name, shape, "within rounding" if error > 1e-3 else method, problem, error, where, claimed, e)


def _steepest(e: Estimate) -> float:
    return max(abs(e.left), abs(e.right), abs(e.slope))
