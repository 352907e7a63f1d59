"""`scan`, a loop with a carry. It is Python's own loop, unless a trace takes it over."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..arrays.hooks import tracing
from ..arrays.inputs import NUMBERS, as_operand
from .tree import leaves, leaves_like, paths, tree_map

C = TypeVar("C")
Step = Callable[[Any, Any], tuple[Any, Any]]


def scan(f: Callable[[C, Any], tuple[C, Any]], carry: C, xs: Any = None, length: int | None = None) -> tuple[C, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`, or `length` times.

    It gives the last carry and the stacked ys. Eagerly it is that Python loop. Under `jit`
    the body is traced once, however long the loop is.
    """
    if not callable(f):
        raise TypeError("scan takes a function first, as in scan(step, carry, xs)")
    return loop(f, carry, xs, length, is_users=True)


def loop(
    f: Step, carry: Any, xs: Any, length: int | None, reverse: bool = False, is_users: bool = False
) -> tuple[Any, Any]:
    rows = [as_operand(x) for x in leaves(xs) if x is not None]
    lengths = {len(x) if x.ndim else None for x in rows} | ({length} - {None})
    if len(lengths) != 1 or (length := lengths.pop()) is None or length < 0:
        raise ValueError(
            "scan needs arrays in xs with one and the same number of rows, or a length, and got the shapes "
            f"{[x.shape for x in rows]}. Pass a number of steps as length=n, and a list of numbers as an array"
        )
    body = Body(f, carry, xs, f if is_users else None)
    carries = [x if type(x) in NUMBERS else as_operand(x) for x in leaves(carry) if x is not None]
    trace = tracing()
    carries, ys = (trace.scan if trace else _eager)(body, carries, rows, length, reverse)
    return _filled(carry, carries), _filled(body.ys, ys)


def _filled(tree: Any, values: Iterable[Any]) -> Any:
    remaining = iter(values)
    return tree_map(lambda x: None if x is None else next(remaining), tree)


def as_result(x: Any) -> Any:
    """With no axes it is a scalar, as a row of a vector is."""
    x = as_operand(x)
    return x if x.ndim else x[()]


class Body:
    """The user's function on flat lists. It gets and gives copies, so that it may write into them."""

    def __init__(self, f: Step, carry: Any, xs: Any, users: Step | None) -> None:
        self.f, self.carry, self.xs, self.users = f, carry, xs, users
        self.ys: Any = None

    def __call__(self, carries: Sequence[Any], row: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        given = [x if type(x) in NUMBERS else x.copy() for x in (*carries, *row)]
        result = self.f(_filled(self.carry, given), _filled(self.xs, given[len(carries) :]))
        if not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError("scan's function must return a pair, (carry, y); write `return carry, None` for no y")
        self.ys = tree_map(lambda y: None if y is None else True, result[1])
        parts = zip(
            leaves_like(self.carry, result[0], "in the pair (carry, y) that scan gets, the new carry"),
            leaves(self.carry),
            paths(self.carry, "carry"),
            strict=True,
        )
        named = [(as_result(new), name) for new, old, name in parts if old is not None]
        for (new, name), old in zip(named, carries, strict=True):
            dtype = np.result_type(old, new.dtype) if type(old) in NUMBERS else old.dtype
            if new.shape != np.shape(old) or new.dtype != dtype:
                raise TypeError(
                    f"scan needs a carry that keeps its shape and dtype, and {name} went from {np.result_type(old)} "
                    f"{np.shape(old)} to {new.dtype} {new.shape}. Start it with the shape and dtype that it ends in"
                )
        return [new for new, _ in named], [as_result(y).copy() for y in leaves(result[1]) if y is not None]


def _eager(body: Body, carries: list[Any], rows: list[Any], length: int, reverse: bool) -> tuple[list[Any], list[Any]]:
    if not length:  # a step on ones shows the shapes of the ys, and the dtypes that numbers in the carry take
        with np.errstate(all="ignore"):
            new, ys = body(carries, [np.ones_like(x, shape=x.shape[1:])[()] for x in rows])
        carries = [y.dtype.type(x) if type(x) in NUMBERS else x.copy() for x, y in zip(carries, new, strict=True)]
        return carries, [y[None][:0].copy() for y in ys]
    steps = []
    for i in reversed(range(length)) if reverse else range(length):
        carries, ys = body(carries, [x[i] for x in rows])
        steps.append(ys)
    # A Python number in the first carry may have made the first y wider than the others.
    columns = zip(*(steps[::-1] if reverse else steps), strict=True)
    stacks = [np.stack(column).astype(last.dtype, copy=False) for column, last in zip(columns, ys, strict=True)]
    return [x.copy() for x in carries], stacks
