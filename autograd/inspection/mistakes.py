"""Telling, from how a hand-written gradient differs from the slopes, what kind of mistake made it."""

from collections.abc import Callable

import numpy as np

from ..engine.broadcasting import Shape, Value
from .differences import Finding, Probe

_SAMPLE = 200  # entries of a wrong gradient that are measured one by one
_TOLERANCE = 1e-5  # of an array's largest entry, which lets a guard such as log(p + 1e-8) pass
_UNEXPLAINED = 0.05  # the part of a mismatch that an account of it may leave over


def verdict(
    name: str, cost: Callable[[Value], Value], x: Value, g: Value | None, gradients: list[Value]
) -> tuple[bool, str]:
    """Whether `g`, one of the `gradients`, is that of the cost by `x`, and what there is to say about it."""
    largest = max(map(_largest, gradients), default=0)

    def probe(g: Value) -> Probe:
        eps = float(np.finfo(np.result_type(g, np.float32)).eps)  # rounding in any layer reaches every gradient
        return Probe(cost, x, g, slack=max(_TOLERANCE, 1000 * eps) * _largest(g) + 10 * eps * largest)

    def is_right(g: Value) -> bool:
        return g.shape == x.shape and not probe(g).compare(name, 4).problem

    if g is None:
        return (True, "right: the cost does not use it") if is_right(np.zeros_like(x)) else (False, "missing")
    if g.shape != x.shape:
        return False, f"the shape is {g.shape}{_reshaping(g, x, is_right)}"
    if not np.isfinite(g).all():
        return False, f"NaN or infinite in {np.count_nonzero(~np.isfinite(g))} of {g.size} entries"
    finding, value = probe(g).compare(name, 64), cost(x)
    is_single = value == value.astype(np.float32) != value.astype(np.float16)  # and not merely a round number
    if not finding.problem and finding.error < _UNEXPLAINED:
        return True, f"right ({finding.method}, worst error {finding.error:.0e})"
    if not finding.problem and _largest(g) <= 1e-6 * largest:
        return True, "too small to measure beside the others"
    if finding.problem == "wrong" and (mistake := _mistake(probe(g), finding, x, g, gradients, is_single)):
        return False, mistake
    if is_single:
        return False, "cannot be checked: the cost rounds to float32, which hides these slopes; remove the cast"
    if not finding.problem:
        return False, "cannot be checked: the cost's rounding hides slopes this small; check at another point"
    what = "at a kink or a jump" if finding.problem == "kink" else "not finite"
    return False, f"cannot be checked: the cost is {what} near {finding.where}; try random values, also for biases"


def _largest(g: Value) -> float:
    return float(np.abs(g).max(initial=0, where=np.isfinite(g)))


def _reshaping(g: Value, x: Value, is_right: Callable[[Value], bool]) -> str:
    """What would make a gradient of the wrong shape right."""
    if g.size == x.size and is_right(g.reshape(x.shape)):
        return ", though the values are right: reshape it"
    if is_right(g.T):
        return ": transposed"
    for axis in range(g.ndim):
        for total, action in ((g.sum(axis), "summed"), (g.mean(axis), "averaged")):
            if total.size == x.size and is_right(total.reshape(x.shape)):
                return f": it has not been {action} over axis {axis}"
    if g.size == 1 and x.size > 1:
        return ": one number, as from a sum with no axis"
    return f", and should be {x.shape}"


def _mistake(probe: Probe, finding: Finding, x: Value, g: Value, gradients: list[Value], is_single: bool) -> str | None:
    """The simplest account of how `g` differs from the slopes, which are measured at a sample of the entries."""
    entries, slopes, noise = probe.slopes(finding, _SAMPLE)

    def sampled(array: Value) -> Value:
        return probe.as_real(array).ravel()[entries]

    mine, w = sampled(g), sampled(x)
    mismatch, scale = np.linalg.norm(mine - slopes), np.linalg.norm(slopes)

    def fits(guess: Value) -> bool:
        return bool(np.linalg.norm(guess - slopes) < _UNEXPLAINED * min(mismatch, scale))

    if not g.any():
        return "all zeros"
    guesses = [(-g, "the sign is flipped"), (np.conj(g), "conjugated: the gradient is dL/dx + i dL/dy")]
    guesses += [(g.T, "transposed"), *((other, "swapped with another array's gradient") for other in gradients)]
    for guess, account in guesses:
        if guess.shape == g.shape and fits(sampled(guess)):
            return account
    if fits(mine / (ratio := mine @ slopes / scale**2)) and abs(ratio - 1) > 0.005:
        factor, way = (abs(ratio), "large") if abs(ratio) > 1 else (1 / abs(ratio), "small")
        size = f"{round(factor, 2 if factor < 10 else 0):g} times too {way}"
        return size if ratio > 0 else f"{size}, and the sign is flipped"
    if len(entries) > 2 and fits(mine + (decay := (slopes - mine) @ w / (w @ w)) * w):
        how = "lacks" if decay > 0 else "has an extra"
        return f"{how} {abs(decay):.3g} times the parameter, which is the gradient of an L2 penalty"
    if is_single and (not scale or np.linalg.norm(noise) > _UNEXPLAINED * mismatch):
        return None
    if not scale:
        return "should be 0: the cost does not change with it. Does the cost read it from its argument?"
    off = entries[~(abs(mine - slopes) <= noise + probe.slack + 1e-3 * abs(mine - slopes).max())]
    among = f"{len(entries)} entries" if len(entries) == probe.x.size else f"{len(entries)} sampled entries"
    hint = ". Is a factor missing, such as an activation's slope?" if len(off) == len(entries) > 1 else ""
    hint = ". That is close: is an epsilon in only one of the two functions?" if mismatch < 0.01 * scale else hint
    assert finding.measured is not None
    return (
        f"off in {len(off)} of {among}{_confined(off, probe.x.shape) if x.ndim == 2 else ''}: "
        f"at {finding.where} it is {finding.claimed:.4g}, and should be {finding.measured.slope:.4g}{hint}"
    )


def _confined(entries: Value, shape: Shape) -> str:
    """The one row or column of a matrix that holds all these entries, if there is one."""
    for line, places, n in zip(("row", "column"), np.unravel_index(entries, shape), shape, strict=False):
        if n > 1 and len(places) > 1 and (places == places[0]).all():
            return f", all in {line} {places[0]}"
    return ""
