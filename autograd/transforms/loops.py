"""`scan`, `while_loop` and `cond`. They are Python's own, unless a trace takes them over."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..arrays.hooks import tracing
from ..arrays.inputs import NUMBERS, as_operand, value_of
from ..arrays.ties import selects
from ..arrays.views import layout_of
from .tree import leaves, leaves_like, paths, tree_map

C = TypeVar("C")
Step = Callable[[Any, Any], tuple[Any, Any]]

# A loop's length is a number, or one of these if its first carry decides.
WHILE = "while"  # as long as that is true; it has no rows and no ys
ONCE = "once"  # one step if that is true, whose ys are not stacked; if it is false, they are zeros
COUNTED = "counted"  # that many steps, at least one; in a trace its rows and ys are tapes, which seem to have one row


def scan(f: Callable[[C, Any], tuple[C, Any]], carry: C, xs: Any = None, length: int | None = None) -> tuple[C, Any]:
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`, or `length` times.

    It gives the last carry and the stacked ys. Eagerly it is that Python loop. Under `jit`
    the body is traced once, however long the loop is.
    """
    if not callable(f):
        raise TypeError("scan takes a function first, as in scan(step, carry, xs)")
    rows = [as_operand(x) for x in leaves(xs) if x is not None]
    lengths = {len(x) if x.ndim else None for x in rows} | ({length} - {None})
    if len(lengths) != 1 or (length := lengths.pop()) is None or length < 0:
        raise ValueError(
            "scan needs arrays in xs with one and the same number of rows, or a length, and got the shapes "
            f"{[x.shape for x in rows]}. Pass a number of steps as length=n, and a list of numbers as an array"
        )
    return loop(f, carry, _filled(xs, rows), length, users=f)


def while_loop(test: Callable[[C], Any], body: Callable[[C], C], carry: C) -> C:
    """Run `carry = body(carry)` while `test(carry)` holds, and give the last carry.

    Eagerly it is that Python loop. Under `jit` one program serves every number of steps, with its gradient.
    """
    if not (callable(test) and callable(body)):
        raise TypeError("while_loop takes two functions first, as in while_loop(lambda x: x < 9, step, x)")
    advance = Body(lambda carry, _: (body(carry), None), carry, None, "while_loop")

    def goes_on(carries: Sequence[Any]) -> Any:
        return _truth(test(_filled(carry, [as_result(x).copy() for x in carries])))

    def step(state: Sequence[Any], _: object) -> tuple[list[Any], list[Any]]:
        carries = advance(state[2:], [])[0]
        return [goes_on(carries), state[1] + 1, *carries], []  # the backward pass needs the number of steps

    first = _operands(carry)
    return _filled(carry, _run(step, [goes_on(first), np.int64(0), *first], [], WHILE, False, (test, body))[0][2:])


def cond(test: Any, if_true: Callable[..., C], if_false: Callable[..., C], *operands: Any) -> C:
    """`if_true(*operands) if test else if_false(*operands)`, for a test that `jit` or `vmap` cannot know beforehand.

    The branch that is not taken does not run, and adds nothing to a gradient.
    """
    if callable(test) or not (callable(if_true) and callable(if_false)):
        raise TypeError("cond takes a truth value and then two functions, as in cond(x > 0, np.log, np.negative, x)")
    holds, trace = _truth(test), tracing()
    if trace is None or type(holds) is np.bool_:
        result = (if_true if holds else if_false)(*operands)
        return _filled(result, [as_result(y).copy() for y in leaves(result) if y is not None])
    yes = once(holds, lambda: if_true(*operands), (if_true, operands))
    no = once(~holds, lambda: if_false(*operands), (if_false, operands))
    kinds = [tree_map(lambda y: None if y is None else f"{y.dtype} {y.shape}", result) for result in (yes, no)]
    if kinds[0] != kinds[1]:
        trace.refuse(f"cond's branches give {kinds[0]} and {kinds[1]}", "Give both the same shapes and dtypes")
    pairs = zip(leaves(yes), leaves_like(yes, no, "if_false's result"), strict=True)
    return _filled(yes, [as_result(np.where(holds, a, b)) for a, b in pairs if a is not None])


def _truth(test: Any) -> Any:
    """One NumPy bool, or its stand-in. As in an `if`, the comparisons behind it decide the sides of their ties."""
    selects(getattr(test, "node", None))
    if (value := value_of(test)).size != 1:
        raise ValueError(f"a test must be one truth value, and has shape {value.shape}. Reduce it with .any()")
    return value.astype(bool).reshape(())[()]


def once(holds: Any, f: Callable[[], Any], users: object = None) -> Any:
    return loop(lambda *_: (np.False_, f()), holds, None, ONCE, users=users)[1]


def loop(f: Step, carry: Any, xs: Any, length: Any, reverse: bool = False, users: object = None) -> tuple[Any, Any]:
    """`users` is the user's code that `f` calls."""
    body = Body(f, carry, xs, "scan")
    carries, ys = _run(body, _operands(carry), _operands(xs), length, reverse, users)
    return _filled(carry, carries), _filled(body.ys, ys)


def _run(step: Step, carries: list[Any], rows: list[Any], length: Any, reverse: bool, users: object) -> tuple[Any, Any]:
    if trace := tracing():
        return trace.scan(step, carries, rows, length, reverse, users)
    if length not in (WHILE, ONCE):
        return _eager(step, carries, rows, carries[0] if length == COUNTED else length, reverse)
    ys: list[Any] = []
    while carries[0]:
        carries, ys = step(carries, [])
    return [as_result(x).copy() for x in carries], ys


def _operands(tree: Any) -> list[Any]:
    return [x if type(x) in NUMBERS else as_operand(x) for x in leaves(tree) if x is not None]


def _filled(tree: Any, values: Iterable[Any]) -> Any:
    remaining = iter(values)
    return tree_map(lambda x: None if x is None else next(remaining), tree)


def is_number(x: Any) -> bool:
    """A Python number, or what stands in for a float argument."""
    return type(layout_of(x)) in NUMBERS


def as_result(x: Any) -> Any:
    """With no axes it is a scalar, as a row of a vector is."""
    x = as_operand(x)
    x = x.astype(x.dtype) if is_number(x) else x
    return x if x.ndim or isinstance(layout_of(x), np.generic) else x[()]


class Body:
    """The user's function on flat lists. It gets and gives copies, so that it may write into them."""

    def __init__(self, f: Step, carry: Any, xs: Any, name: str) -> None:
        self.f, self.carry, self.xs, self.name = f, carry, xs, name
        self.ys: Any = None

    def __call__(self, carries: Sequence[Any], row: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        given = [x if type(x) in NUMBERS else x.copy() for x in (*carries, *row)]
        result = self.f(_filled(self.carry, given), _filled(self.xs, given[len(carries) :]))
        if not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError("scan's function must return a pair, (carry, y); write `return carry, None` for no y")
        self.ys = tree_map(lambda y: None if y is None else True, result[1])
        parts = zip(
            leaves_like(self.carry, result[0], f"{self.name}'s new carry"),
            leaves(self.carry),
            paths(self.carry, "carry"),
            strict=True,
        )
        named = [(as_result(new), name) for new, old, name in parts if old is not None]
        for (new, name), old in zip(named, carries, strict=True):
            dtype = np.result_type(layout_of(old), new.dtype) if is_number(old) else old.dtype
            if new.shape != np.shape(old) or new.dtype != dtype:
                raise TypeError(
                    f"{self.name} needs a carry that keeps its shape and dtype, and {name} went from "
                    f"{np.result_type(old)} {np.shape(old)} to {new.dtype} {new.shape}. Start it with the latter"
                )
        return [new for new, _ in named], [as_result(y).copy() for y in leaves(result[1]) if y is not None]


def _eager(body: Step, carries: list[Any], rows: list[Any], length: int, reverse: bool) -> tuple[list[Any], list[Any]]:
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
