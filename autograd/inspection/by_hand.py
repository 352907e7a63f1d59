"""Checking a hand-written gradient: calling it, and pairing what it returns with the cost's arguments."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..arrays.caller import argument_names
from ..arrays.inputs import value_of
from ..arrays.tensor import Tensor
from ..engine.broadcasting import Value
from ..transforms.tree import leaves, rebuild
from .mistakes import verdict
from .report import GradcheckError, Report
from .subject import RANDOM, is_inexact, names_of, undone, widen_all, widened


def check_by_hand(cost: Callable[..., object], args: tuple[object, ...], gradient: Callable[..., object]) -> Report:
    __tracebackhide__ = True
    parts, names = [widened(x) if _is_float_array(x) else x for x in leaves(args)], names_of(cost, args)

    def call(f: Callable[..., object], changed: dict[int, Value]) -> object:
        copies = [copy.copy(x) if hasattr(x, "__array__") else x for x in (dict(enumerate(parts)) | changed).values()]
        with undone():  # f may write to the copies, and to Tensors
            return f(*rebuild(args, copies))

    def terms(k: int, x: Value) -> Value:
        return _cost_value(
            call(cost, {k: x if _is_float_array(parts[k]) else 0 * parts[k] + x})
        )  # a DataFrame stays one

    with undone() as outside:
        call(cost, {})
        widen_all(list(outside.tensors.values()))
        value = _cost_value(call(cost, {}))
        if not np.isfinite(value).all():
            raise GradcheckError(f"gradcheck failed: the cost is {value[0]} at this point; check at another point")
        if value != _cost_value(call(cost, {})):
            raise GradcheckError(f"gradcheck failed: {RANDOM}")
        claims = _claims(cost, args, call(gradient, {}))  # straight after the cost, whose cache it may use
        gradients = [g for g in claims.values() if g is not None]
        verdicts = {
            k: verdict(names[k], partial(terms, k), widened(parts[k]), g, gradients)
            for k, g in claims.items()
            if g is not None or is_inexact(parts[k])
        }
    if not verdicts:
        raise TypeError("gradcheck found no parameters; call it as gradcheck(cost, parameters, gradient=backprop)")
    rows = [(names[k], np.shape(parts[k]), words) for k, (_, words) in verdicts.items()]
    unchecked = [k for k, x in enumerate(parts) if k not in claims and _is_float_array(x)]
    rows += [(names[k], np.shape(parts[k]), "not checked: no gradient was returned for it") for k in unchecked]
    if failed := sum(not passed for passed, _ in verdicts.values()):
        raise GradcheckError(str(Report(f"gradcheck failed for {failed} of {len(verdicts)} gradients", rows)))
    return Report("gradcheck passed", rows)


def _is_float_array(x: object) -> bool:
    return (type(x) is np.ndarray or isinstance(x, np.generic | Tensor | float | complex)) and is_inexact(x)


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
    if isinstance(result, tuple) and len(result) == 2 and _is_number(result[0]) and not _is_number(leaves(args)[0]):
        result = result[1]  # it is (cost, gradients)
    alike = [k for k, x in enumerate(args) if _is_alike(x, result)]
    if alike:
        results = [*[None] * alike[0], result]
    elif isinstance(result, dict):
        results = [_entry(result, name) for name in argument_names(cost, len(args))]
    elif isinstance(result, list | tuple) and (_depth(result) > _depth(args[0]) or _is_number(args[0])):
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


def _is_alike(x: object, result: object) -> bool:
    if isinstance(x, dict) and isinstance(result, dict):
        return any(_entry(result, key) is not None for key in x)
    return not isinstance(result, dict) and [*map(np.shape, leaves(x))] == [*map(np.shape, leaves(result))]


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
