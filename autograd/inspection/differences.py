"""Finite differences that know their own error, so they can tell a wrong gradient from a hard point."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from ..engine.broadcasting import Shape, Value

Problem = Literal["", "wrong", "kink", "not finite"]

TOO_SMALL = "within rounding"  # a slope so near 0 that its relative error means nothing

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


@dataclass
class Finding:
    """The verdict on one input, at its worst entry."""

    name: str
    shape: Shape
    method: str
    problem: Problem = ""
    error: float = 0.0  # relative to the largest slope
    where: str = ""
    claimed: float = 0.0
    measured: Estimate | None = None
    entry: int = 0  # its flat position
    note: str = ""

    def __str__(self) -> str:
        assert self.measured is not None
        measured = f"{self.measured.slope:.8g}"
        if self.problem == "kink":
            measured = f"{self.measured.left:.4g} from the left and {self.measured.right:.4g} from the right"
        return f"at {self.where} the engine gives {self.claimed:.8g}, and finite differences give {measured}{self.note}"


class Probe:
    """Compares `gradient` with the slopes of `terms(x).sum()`.

    `bulk` sizes the rounding inside `terms`, and each entry of the gradient may be off by `slack`.
    """

    def __init__(
        self, terms: Callable[[Value], Value], x: Value, gradient: Value, bulk: float = 0, slack: float = 0
    ) -> None:
        self._terms, self._like, self.bulk, self.slack = terms, x, bulk, slack
        self.is_complex = np.iscomplexobj(x)
        self.x, self.gradient = self.as_real(x), self.as_real(gradient)
        self.centre = self.terms(self.x)

    def as_real(self, x: Value) -> Value:
        """For a complex input, the real and imaginary parts along a new last axis."""
        return np.stack([x.real, x.imag], -1) if self.is_complex else np.asarray(x)

    def terms(self, x: Value) -> Value:
        x = np.asarray(x[..., 0] + 1j * x[..., 1] if self.is_complex else x)
        return self._terms(x if isinstance(self._like, np.ndarray) else x[()])

    def _unit(self, entry: int) -> Value:
        return np.eye(1, self.x.size, entry).reshape(self.x.shape)

    def estimate(self, direction: Value, h: float) -> Estimate:
        changes = [self.terms(self.x + k * h * direction) - self.centre for k in (-2, -1, 1, 2)]
        far_left, left, right, far_right = (float(change.sum()) / h for change in changes)
        moved = np.any(changes, axis=0)
        size = np.abs(self.centre[moved]).sum() if moved.any() else np.abs(self.centre).max(initial=0)
        slope = (8 * (right - left) - (far_right - far_left)) / 12
        return Estimate(
            h, slope, (far_left - 4 * left) / 2, (4 * right - far_right) / 2, _ROUNDING * size / h, moved.any()
        )

    def claim(self, direction: Value) -> float:
        return float((self.gradient * direction)[direction != 0].sum().real)

    def judge(self, direction: Value) -> tuple[Problem, Estimate]:
        """The problem with the gradient along `direction`, if any, and the best estimate of the slope."""
        sizes = np.abs(self.x[direction != 0])
        verdict = self._judge_at(direction, max(float(np.median(sizes)), 1.0))
        if verdict[0] in ("kink", "not finite") and 0 < sizes.min() < 1e-2:  # the function may live at that scale
            closer = self._judge_at(direction, float(sizes.min()))
            return closer if closer[1].moved else verdict
        return verdict

    def _judge_at(self, direction: Value, scale: float) -> tuple[Problem, Estimate]:
        claimed, slack = self.claim(direction), self.slack * float(np.linalg.norm(direction))
        tried: list[Estimate] = []
        for step in _STEPS:
            e = self.estimate(direction, 2.0 ** round(np.log2(step * scale)))
            allowed = slack + _TOLERANCE * abs(e.slope) + (e.noise if e.noise < 1e-4 * abs(e.slope) else 0)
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
        return "" if abs(e.slope - claimed) <= allowed + slack else "wrong", e

    def _worst_entry(self, direction: Value, h: float) -> int:
        """Halve a failing direction until one entry is left."""

        def misfit(entries: Value) -> float:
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
        finite = np.isfinite(self.x)  # a mask's -inf cannot be moved

        def along(direction: Value, where: str, entry: int = 0) -> Finding:
            problem, e = self.judge(direction)
            claimed = self.claim(direction)
            return Finding(name, self._like.shape, method, problem, abs(e.slope - claimed), where, claimed, e, entry)

        def at(entry: int) -> Finding:
            index = [int(i) for i in np.unravel_index(entry, self.x.shape)]
            part = (".real", ".imag")[index.pop()] if self.is_complex else ""
            return along(self._unit(entry), f"{name}{index or ''}{part}", entry)

        if finite.sum() <= every_entry_up_to:
            method = "every entry"
            findings = [*map(at, np.flatnonzero(finite).tolist())]
        else:
            method, findings, rng = f"{_DIRECTIONS} random directions", [], np.random.default_rng(finite.size)
            for _ in range(_DIRECTIONS):
                signs = rng.choice([-1, 1], finite.shape)
                direction = rng.uniform(0.5, 1.5, finite.shape) * signs * finite / np.sqrt(finite.size)
                findings.append(found := along(direction, f"{name}, along a random direction,"))
                if found.problem and found.measured:
                    entry = at(self._worst_entry(direction, found.measured.step))
                    findings = [entry] if entry.problem else findings
                    break
        if not findings:
            return Finding(name, self._like.shape, method)
        worst = max(findings, key=lambda x: (x.problem == "wrong", x.problem != "", x.error))
        worst.error /= max(max(abs(x.measured.slope), abs(x.claimed)) for x in findings if x.measured) or 1
        worst.method = TOO_SMALL if worst.error > 1e-3 else method
        return worst

    def slopes(self, worst: Finding, count: int) -> tuple[Value, Value, Value]:
        """Up to `count` flat positions, the worst among them, with the slope at each and its uncertainty."""
        assert worst.measured is not None
        others = np.random.default_rng(0).permutation(np.setdiff1d(np.flatnonzero(np.isfinite(self.x)), worst.entry))
        entries = np.append(others[: count - 1], worst.entry)
        found = [self.estimate(self._unit(entry), worst.measured.step) for entry in entries]
        return entries, np.array([e.slope for e in found]), np.array([e.noise + abs(e.right - e.left) for e in found])


def _steepest(e: Estimate) -> float:
    return max(abs(e.left), abs(e.right), abs(e.slope))
