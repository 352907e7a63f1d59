"""`primitive`: users' own operations, fenced off so that their code cannot spoil a graph."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..arrays.caller import name_for_pickle
from ..arrays.hooks import using
from ..arrays.inputs import NUMBERS, as_operand, check_dtype, unshared
from ..arrays.operand import Operand
from ..arrays.registry import define
from ..arrays.tensor import Tensor, wrap
from ..engine.broadcasting import Value, unbroadcast
from ..engine.primitive import Primitive, Rule
from .attach import Arrays, attached
from .tree import leaves, tree_map


def primitive(forward: Callable[..., Any], *rules: Rule | None, name: str | None = None) -> Callable[..., Any]:
    """Make a differentiable operation from a function of arrays and one rule per positional argument.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")

    A rule gets the incoming gradient, the result and the arguments, and returns its argument's
    gradient; the engine undoes broadcasting. None stands for an argument that has no gradient.
    Keyword arguments are static and reach both. A rule written in supported NumPy calls and other
    primitives also serves higher orders and `jit`. If `forward` returns a tuple, `g` and `out` are tuples.
    """
    title = name or str(getattr(forward, "__name__", "primitive")).strip("<>")

    def guarded_forward(*values: Any, **static: Any) -> Any:
        with using(transforming=False):  # so that autograd.numpy gives it plain arrays
            out = forward(*map(_disposable, values), **tree_map(_disposable, static))
        return tuple(map(checked, out)) if isinstance(out, tuple) else checked(out)

    def checked(out: Any) -> Value:
        if isinstance(out, tuple | Tensor) or out is None:
            raise TypeError(
                f"primitive {title} must return an array or a tuple of them, computed from its arguments alone, "
                f"and returned {type(out).__name__}"
            )
        out = unshared(as_operand(out))  # user code may keep or reuse the array that it returned
        check_dtype(out.dtype)
        return out

    def guarded_rule(position: int) -> Rule:
        def run(g: Any, out: Any, *values: Any, **static: Any) -> Value:
            is_recorded = any(isinstance(x, Tensor) for x in leaves(g))
            rule = rules[position] if position < len(rules) else None
            if rule is None:
                raise TypeError(
                    f"primitive {title} has no rule for argument {position}, which needs a gradient. "
                    "Give it one, or pass t.detach()"
                )
            try:
                with using(transforming=is_recorded):
                    result = rule(*tree_map(_disposable, (g, out, *values)), **tree_map(_disposable, static))
            except TypeError as error:
                error.add_note(f"in rule {position} of primitive {title}, which is called as rule(g, out, *args)")
                raise
            if result is None or (isinstance(result, Tensor) and not is_recorded):
                raise TypeError(
                    f"rule {position} of primitive {title} must return an array, computed from its "
                    f"arguments alone, and returned {type(result).__name__}"
                )
            result, shape = unshared(as_operand(result)), values[position].shape
            if result.shape != shape and not any(
                result.shape == y.shape and _stretches(shape, y.shape) for y in leaves(out)
            ):
                raise ValueError(
                    f"rule {position} of primitive {title} returned shape {result.shape} "
                    f"for an argument of shape {shape}"
                )
            return result

        return run

    ops: dict[int, Primitive] = {}  # by the number of arguments, so that each has a rule or an error

    def apply(*operands: Any, **static: Any) -> Any:
        if any(isinstance(value, Operand) for value in leaves(static)):
            raise TypeError(f"keyword arguments of primitive {title} are static; pass Tensors by position")
        if (arity := len(operands)) not in ops:
            ops[arity] = define(title, guarded_forward, *map(guarded_rule, range(arity)), custom=True)
        given, static = [x if type(x) in NUMBERS else as_operand(x) for x in operands], tree_map(_disposable, static)
        result = ops[arity].apply(given, static)
        if isinstance(result, Tensor) and type(result.node.out) is tuple:
            return _several(result.node, given)
        return result.detach() if isinstance(result, Tensor) and result.dtype.kind not in "fc" else result

    return _Custom(apply, title, forward, rules)


def _several(node: Any, operands: Arrays) -> tuple[Any, ...]:
    """A Tensor for each array of a Node's tuple. The rules get tuples for `g` and `out`."""
    count, is_float = len(operands), [y.dtype.kind in "fc" for y in node.out]

    def backward(seeds: Arrays, masks: Arrays, results: Arrays, values: Arrays) -> Arrays:
        g, out = joined(seeds, map(np.zeros_like, values[count:])), joined(results, values[count:])
        shares = {k: node.op.rules[k](g, out, *values[:count], **node.static) for k in node.parents}
        return [unbroadcast(shares[k], values[k]) if k in shares else None for k in range(count)]

    def joined(floats: Iterable[Any], others: Iterable[Any]) -> tuple[Any, ...]:
        sources = iter(others), iter(floats)
        return tuple(next(sources[kind]) for kind in is_float)

    floats, others = ([y for y in node.out if (y.dtype.kind in "fc") == kind] for kind in (True, False))
    return joined(attached(floats, [*operands, *others], backward) if floats else (), map(wrap, others))


class _Custom:
    """What `primitive` gives. Unlike a closure, it can be pickled."""

    def __init__(self, apply: Rule, name: str, forward: Rule, rules: tuple[Rule | None, ...]) -> None:
        self._apply, self.forward, self.rules = apply, forward, rules
        self.__name__ = self.__qualname__ = name
        self.__doc__ = forward.__doc__
        vars(self).update({f"rule{k}": rule for k, rule in enumerate(rules)})

    def __call__(self, *operands: Any, **static: Any) -> Any:
        return self._apply(*operands, **static)

    def __reduce__(self) -> Any:
        parts = ["forward", *(f"rule{k}" for k in range(len(self.rules)))]
        return partial(primitive, name=self.__name__), tuple(name_for_pickle(self, part) for part in parts)

    def __repr__(self) -> str:
        return f"<primitive {self.__name__}>"


def _disposable(value: Any) -> Any:
    """User code gets copies, so it may keep or edit them."""
    return value.copy("K") if isinstance(value, np.ndarray | Operand) else value


def _stretches(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))
