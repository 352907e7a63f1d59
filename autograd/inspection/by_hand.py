"""Checking a hand-written gradient, and telling from the shape of a mismatch what kind of mistake made it."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..core.caller import argument_names
from ..core.dispatch import Value
from ..core.handle import value_of
from ..core.tensor import Tensor
from ..transforms.tree import leaves, rebuild
from .differences import Finding, Probe
from .gradcheck import GradcheckError, Report
from .subject import RANDOM, is_inexact, names_of, undone, widen_all, widened

_SAMPLE = 200  # entries of a wrong gradient that are measured one by one
_TOLERANCE = 1e-5  # of an array's largest entry, which lets a guard such as log(p + 1e-8) pass


def check_by_hand(cost: Callable[..., object], args: tuple[object, ...], gradient: Callable[..., object]) -> Report:
    __tracebackhide__ = True
    parts = [widened(x) if _is_float_array(x) else x for x in leaves(args)]

    def call(f: Callable[..., object], changed: dict[int, Value]) -> object:
        with undone():  # and on copies, since f may write to them
            return f(*rebuild(args, [_copied(changed.get(k, x)) for k, x in enumerate(parts)]))

    def terms(k: int, x: Value) -> Value:
        return _cost_value(call(cost, {k: x}))

    with undone() as outside:
        call(cost, {})
        widen_all(list(outside.tensors))
        value = _cost_value(call(cost, {}))
        if not np.isfinite(value).all():
            raise GradcheckError(f"gradcheck failed: the cost is {value[0]} at this point; check at another point")
        if value != _cost_value(call(cost, {})):
            raise GradcheckError(f"gradcheck failed: {RANDOM}")
        claims = _claims(cost, args, call(gradient, {}))  # straight after the cost, whose cache it may use
        names = names_of(cost, args)
        verdicts = {
            k: _verdict(names[k], partial(terms, k), widened(parts[k]), g, claims)
            for k, g in claims.items()
            if g is not None or is_inexact(parts[k])
        }
    if not verdicts:
        raise TypeError("gradcheck found no parameters; call it as gradcheck(cost, parameters, gradient=backprop)")
    rows = [(names[k], np.shape(parts[k]), verdict) for k, (_, verdict) in verdicts.items()]
    unchecked = [k for k, x in enumerate(parts) if k not in claims and _is_float_array(x)]
    rows += [(names[k], np.shape(parts[k]), "not checked: no gradient was returned for it") for k in unchecked]
    if failed := sum(not passed for passed, _ in verdicts.values()):
        raise GradcheckError(str(Report(f"gradcheck failed for {failed} of {len(verdicts)} gradients", rows)))
    return Report("gradcheck passed", rows)


def _is_float_array(x: object) -> bool:
    return isinstance(x, np.ndarray | np.generic | Tensor | float | complex) and is_inexact(x)


def _copied(x: object) -> object:
    return copy.copy(x) if hasattr(x, "__array__") else x


def _cost_value(result: object) -> Value:
    """Of a cost that is one number, or a pair such as (cost, cache)."""
    value = result[0] if isinstance(result, tuple) else result
    if value is None or value_of(value).size != 1 or value_of(value).dtype.kind == "c":
        found = "None" if value is None else f"{value_of(value).dtype} of shape {value_of(value).shape}"
        raise ValueError(f"the cost must return one real number, and returned {found}; sum or average it")
    return value_of(value).astype(np.float64).reshape(1)


def _claims(cost: Callable[..., object], args: tuple[object, ...], result: object) -> dict[int, Value | None]:
    """By the number of each leaf of the arguments that `result` covers, its gradient, or None if that is missing."""
    if result is None or not args:
        raise TypeError("the gradient function must take the cost's arguments, and return their gradients")
    first = args[0]
    if isinstance(result, tuple) and len(result) == 2 and _is_number(result[0]) and not _is_number(leaves(args)[0]):
        result = result[1]  # it is (cost, gradients)
    if isinstance(result, dict) and not isinstance(first, dict):
        results = [_entry(result, name) for name in argument_names(cost, len(args))]
    elif isinstance(result, list | tuple) and (_depth(result) > _depth(first) or _is_number(first)):
        results = list(result)  # one for each leading argument
    else:
        results = [result]
    if len(results) > len(args):
        raise GradcheckError(f"gradcheck failed: {len(results)} gradients were returned for {len(args)} arguments")
    claims: dict[int, Value | None] = {}
    for k, own in enumerate(results):
        if own is not None:
            claims.update(enumerate(_matched(args[k], own), len(leaves(args[:k]))))
    return claims


def _is_number(x: object) -> bool:
    return np.isscalar(x) or getattr(x, "ndim", None) == 0


def _depth(tree: object) -> int:
    """How deep the first array lies. A list of numbers counts as an array."""
    if isinstance(tree, dict):
        return 1 + _depth(next(iter(tree.values()), None))
    return 1 + _depth(tree[0]) if isinstance(tree, list | tuple) and not all(map(np.isscalar, tree)) else 0


def _entry(gradients: dict[object, object], key: object) -> object:
    spellings = [key, f"d{key}", f"d_{key}", f"grad_{key}"]
    return next((gradients[name] for name in spellings if name in gradients), None)


def _matched(tree: object, g: object) -> Iterator[Value | None]:
    """The part of `g` for each leaf of `tree`."""
    if g is None:
        yield from (None for _ in leaves(tree))
    elif not isinstance(tree, dict | list | tuple):
        yield np.array(value_of(g))
    elif isinstance(tree, dict) and isinstance(g, dict):
        for key, item in tree.items():
            yield from _matched(item, _entry(g, key))
    elif not isinstance(tree, dict) and isinstance(g, list | tuple | np.ndarray) and len(g) == len(tree):
        for item, own in zip(tree, g, strict=True):
            yield from _matched(item, own)
    else:
        found = f"a {type(g).__name__}" + (f" of {len(g)}" if isinstance(g, dict | list | tuple) else "")
        raise GradcheckError(
            f"gradcheck failed: for a {type(tree).__name__} of {len(tree)} parameters the gradient is {found}. "
            "Return the gradients in the same structure as the parameters"
        )


def _verdict(
    name: str, terms: Callable[[Value], Value], x: Value, g: Value | None, claims: dict[int, Value | None]
) -> tuple[bool, str]:
    """Whether `g` is the gradient by `x`, and what there is to say about it."""
    others = [other for other in claims.values() if other is not None]

    def probe(g: Value) -> Probe:
        eps = np.finfo(np.result_type(g, np.float32)).eps  # rounding in any layer reaches every gradient
        slack = max(_TOLERANCE, 1000 * eps) * _largest(g) + 10 * eps * max(map(_largest, others), default=0)
        return Probe(terms, x, g, slack=slack)

    def is_right(g: Value) -> bool:
        return g.shape == x.shape and not probe(g).compare(name, 4).problem

    if g is None:
        return (True, "right: the cost does not use it") if is_right(np.zeros_like(x)) else (False, "missing")
    if g.shape != x.shape:
        return False, f"the shape is {g.shape}{_reshaping(g, x, is_right)}"
    finding = probe(g).compare(name, 64)
    if finding.problem == "wrong":
        return False, _mistake(probe(g), finding, x, g, [other for other in others if other.shape == x.shape])
    if finding.problem:
        what = "at a kink or a jump" if finding.problem == "kink" else "not finite"
        return False, f"cannot be checked: the cost is {what} near {finding.where}; check at another point"
    return True, f"right ({finding.method}, worst error {finding.error:.0e})"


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


def _mistake(probe: Probe, finding: Finding, x: Value, g: Value, others: list[Value]) -> str:
    """The simplest account of how `g` differs from the slopes, which are measured at a sample of the entries."""
    if not np.isfinite(g).all():
        return f"NaN or infinite in {np.count_nonzero(~np.isfinite(g))} of {g.size} entries"
    entries, slopes, noise = probe.slopes(finding, _SAMPLE)

    def sampled(array: Value) -> Value:
        return probe.as_real(array).ravel()[entries]

    mine = sampled(g)
    allowed = noise + 1e-4 * min(_largest(slopes), _largest(mine - slopes))

    def fits(guess: Value) -> bool:
        return bool(np.all(abs(guess - slopes) <= allowed))

    if fits(0 * mine):
        return "should be 0: the cost does not change with it. Does the cost read it from its argument?"
    if not g.any():
        return "all zeros"
    if fits(-mine):
        return "the sign is flipped"
    if fits(sampled(np.conj(g))):
        return "conjugated: the gradient is dL/dx + i dL/dy"
    if g.T.shape == g.shape and fits(sampled(g.T)):
        return "transposed"
    if any(fits(sampled(other)) for other in others):
        return "swapped: its gradient was returned in another array's place"
    if fits(mine / (ratio := mine @ slopes / (slopes @ slopes))):
        size = f"{abs(ratio):.4g} times too large" if abs(ratio) > 1 else f"{1 / abs(ratio):.4g} times too small"
        return size if ratio > 0 else f"{size}, and the sign is flipped"
    w = sampled(x)
    if len(entries) > 2 and fits(mine + (decay := (slopes - mine) @ w / (w @ w)) * w):
        how = "lacks" if decay > 0 else "has an extra"
        return f"{how} {abs(decay):.4g} times the parameter, which is the gradient of an L2 penalty"
    off = entries[~(abs(mine - slopes) <= allowed)]
    among = f"{len(entries)} entries" if len(entries) == probe.x.size else f"{len(entries)} sampled entries"
    assert finding.measured is not None
    return (
        f"off in {len(off)} of {among}{_confined(off, probe.x.shape, x.ndim)}: "
        f"at {finding.where} it is {finding.claimed:.4g}, and should be {finding.measured.slope:.4g}"
    )


def _confined(entries: Value, shape: tuple[int, ...], ndim: int) -> str:
    """The one row or column of a matrix that holds all these entries, if there is one."""
    if ndim == 2 and len(entries) > 1:
        for line, places, n in zip(("row", "column"), np.unravel_index(entries, shape), shape, strict=False):
            if n > 1 and (places == places[0]).all():
                return f", all in {line} {places[0]}"
    return ""
