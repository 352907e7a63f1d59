"""A loop with a carry: the Python loop when eager, and in a trace one op that holds its body."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...arrays.complex import conjugated
from ...arrays.dispatch import Shape, Value
from ...arrays.handle import node_of
from ...arrays.inputs import NUMBERS, as_operand
from ...arrays.mode import current, using
from ...arrays.registry import define
from ...arrays.tensor import Tensor, wrap
from ...transforms.derivatives import vjp
from ...transforms.tree import leaves, leaves_like, paths, tree_map
from .. import native
from . import source
from .batching import LOOPS, Rows
from .program import ITEM, SCAN, Program, Var
from .recording import Example, Recording, interpret

Step = Callable[[Any, Any], tuple[Any, Any]]

_INTERPRETED_UP_TO = 20_000  # ops in all; a longer loop gives the trace its example values sooner if it is compiled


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
    body = _Body(f, carry, xs, f if is_users else None)
    carries = [x if type(x) in NUMBERS else as_operand(x) for x in leaves(carry) if x is not None]
    is_eager = current().trace is None and length
    carries, ys = (_eager if is_eager else _traced)(body, carries, rows, length, reverse)
    return _filled(carry, carries), _filled(body.ys, ys)


def _filled(tree: Any, values: Iterable[Any]) -> Any:
    remaining = iter(values)
    return tree_map(lambda x: None if x is None else next(remaining), tree)


def _result(x: Any) -> Any:
    """With no axes it is a scalar, as a row of a vector is."""
    x = as_operand(x)
    return x if x.ndim else x[()]


class _Body:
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
        named = [(_result(new), name) for new, old, name in parts if old is not None]
        for (new, name), old in zip(named, carries, strict=True):
            dtype = np.result_type(old, new.dtype) if type(old) in NUMBERS else old.dtype
            if new.shape != np.shape(old) or new.dtype != dtype:
                raise TypeError(
                    f"scan needs a carry that keeps its shape and dtype, and {name} went from {np.result_type(old)} "
                    f"{np.shape(old)} to {new.dtype} {new.shape}. Start it with the shape and dtype that it ends in"
                )
        return [new for new, _ in named], [_result(y).copy() for y in leaves(result[1]) if y is not None]


def _eager(body: _Body, carries: list[Any], rows: list[Any], length: int, reverse: bool) -> tuple[list[Any], list[Any]]:
    steps = []
    for i in reversed(range(length)) if reverse else range(length):
        carries, ys = body(carries, [x[i] for x in rows])
        steps.append(ys)
    # A Python number in the first carry may have made the first y wider than the others.
    columns = zip(*(steps[::-1] if reverse else steps), strict=True)
    stacks = [np.stack(column).astype(last.dtype, copy=False) for column, last in zip(columns, ys, strict=True)]
    return [x.copy() for x in carries], stacks


def _traced(
    body: _Body, carries: list[Any], rows: list[Any], length: int, reverse: bool
) -> tuple[list[Any], list[Any]]:
    count, row = len(carries), [Example.of(x).row(-reverse) for x in rows]

    def flat(*args: Any) -> list[Any]:
        new, ys = body(args[:count], args[count:])
        return new + ys

    if any(type(x) in NUMBERS for x in carries):  # each takes the dtype that a step gives it
        results = Recording(lambda *row: flat(*carries, *row), row, "scan", body.users).results
        carries = [y.dtype.type(x) if type(x) in NUMBERS else x for x, y in zip(carries, results, strict=False)]
    examples = [Example.of(_result(x)) for x in carries]
    while True:  # a carry may become a Tensor, or come to need a gradient, only in some later step
        recording = Recording(flat, examples + row, "scan", body.users)
        grown = [
            Example(e.value, e.is_tensor or is_tensor, e.is_tracked or (node.needs_grad and current().recording))
            for e, is_tensor, node in zip(examples, recording.is_tensor, recording.outputs, strict=False)
        ]
        if [e[1:] for e in grown] == [e[1:] for e in examples]:
            break
        examples = grown
    scan = _Scan(recording, count, len(rows), length, reverse)
    results = scan.results(_LOOP(*carries, *rows, *recording.free, scan=scan))
    return results[:count], results[count:]


class Several(tuple[Any, ...]):
    """The results of a loop as one Node's value, or their gradients, with None for zero."""

    shape: Shape = ()
    dtype = np.dtype(object)

    def __add__(self, other: Any) -> Self:
        return type(self)(b if a is None else a if b is None else a + b for a, b in zip(self, other, strict=True))


@dataclass(eq=False, repr=False)
class _Scan:
    recording: Recording
    carries: int
    sliced: int
    length: int
    reverse: bool

    def wanted(self) -> list[int]:
        """The operands that a gradient can reach."""
        recording, count = self.recording, len(self.recording.arguments)
        tracked = [k for k, is_tracked in enumerate(recording.is_tracked) if is_tracked]
        return [*tracked, *range(count, count + len(recording.outside))]

    def results(self, several: Any) -> list[Any]:
        """Each result on its own, as a Tensor if the body made it one."""
        parts = []
        for k, node in enumerate(self.recording.outputs):
            is_tracked = self.recording.is_tracked[k] if k < self.carries else node.needs_grad
            value = _ONE(several, k=k) if is_tracked else _values(several)[k]
            is_tensor = self.recording.is_tensor[k] and not isinstance(value, Tensor)
            parts.append(wrap(value) if is_tensor else value)
        return parts

    def forward(self, operands: Sequence[Value]) -> Several:
        """The last carries, the ys, and for the backward pass the carries that went into each step."""
        recording, body = self.recording, self.recording.program()
        body.outputs += body.inputs[: self.carries] if self.wanted() else []
        given = (*operands[: len(recording.arguments)], *operands[len(recording.arguments) + len(recording.outside) :])
        by_input = dict(zip(recording.trace.inputs, given, strict=True))
        static = {
            "body": body,
            "carries": self.carries,
            "sliced": self.sliced,
            "length": self.length,
            "reverse": self.reverse,
        }
        return Several(SCAN.apply([by_input[var] for var in body.inputs], {**static, "run": _runner(static)}))

    def backward(self, g: Several, out: Any, operands: Sequence[Any]) -> Several:
        """A scan the other way, over the body's vjp."""
        count, ends, outputs = self.carries, self.carries + self.sliced, len(self.recording.outputs)
        wanted, g = self.wanted(), _conjugates(g)  # vjp takes and gives gradients as users know them
        carried = [k for k in wanted if k < count]
        seeded = [k for k in range(count, outputs) if g[k] is not None]

        def step(carry: Any, x: Any) -> tuple[Any, Any]:
            args = [*x["carries"], *x["rows"], *operands[ends:]]

            def body(*varied: Any) -> list[Any]:
                changed = dict(zip(wanted, varied, strict=True))
                results = self.recording([Rows(changed.get(k, arg)) for k, arg in enumerate(args)])
                return [results[k].value for k in (*carried, *seeded)]

            pullback = vjp(body, *[args[k] for k in wanted])[1]
            shares = dict(zip(wanted, pullback([*(carry[k] for k in carried), *x["seeds"]]), strict=True))
            for k, g_k in x["more"].items():  # at higher orders, the stored carries have a gradient too
                shares[k] = shares[k] + g_k
            new = {k: shares[k] if k < count else total + shares[k] for k, total in carry.items()}
            return new, {k: share for k, share in shares.items() if count <= k < ends}

        zeros = {k: np.zeros(operands[k].shape, operands[k].dtype) for k in wanted if not count <= k < ends}
        xs = {
            "carries": [_ONE(out, k=outputs + k) if k in carried else _values(out)[outputs + k] for k in range(count)],
            "rows": list(operands[count:ends]),
            "seeds": [g[k] for k in seeded],
            "more": {k: g[outputs + k] for k in carried if g[outputs + k] is not None},
        }
        start = zeros | {k: g[k] for k in carried if g[k] is not None}
        totals, stacked = loop(step, start, xs, self.length, not self.reverse)
        shares = totals | stacked
        return _conjugates(shares.get(k) for k in range(len(operands)))


def _conjugates(gradients: Iterable[Any]) -> Several:
    return Several(None if g is None else conjugated(g) for g in gradients)


def _values(several: Any) -> Any:
    return node_of(several).out if isinstance(several, Tensor) else several


def _runner(static: dict[str, Any]) -> Callable[..., tuple[Value, ...]]:
    """Runs the loop on real arrays, for a trace's example values."""
    body, count, length = static["body"], static["carries"], static["length"]

    def run_on(*operands: Value) -> tuple[Value, ...]:
        inputs = [Var(x.shape, x.dtype) for x in operands]
        whole = Var((), None, op=SCAN, args=tuple(inputs), static=static)
        shapes = [y.shape if k < count else (length, *y.shape) for k, y in enumerate(body.outputs)]
        items = [Var(shapes[k], y.dtype, op=ITEM, args=(whole,), static={"k": k}) for k, y in enumerate(body.outputs)]
        program = Program(inputs, [whole, *items], items)
        is_long = length * len(body.body) > _INTERPRETED_UP_TO and native.available()
        with using(unhooked=True):
            return tuple(y[()] for y in (native.build if is_long else source.build)(program)[0](*operands))

    return run_on


def _on_rows(
    step: Callable[[list[Rows]], list[Rows]],
    count: int | None,
    operands: Sequence[Rows],
    carries: int,
    sliced: int,
    **order: Any,
) -> tuple[Any, ...]:
    """A loop for each row of a batch is one loop over batches."""

    def batch(x: Rows) -> Any:
        return x.value if count is None else x.stacked(count)

    rows = operands[carries : carries + sliced]

    def body(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        given = [*(Rows(x, count) for x in carry), *(Rows(x, of.count) for x, of in zip(row, rows, strict=True))]
        results = [*map(batch, step([*given, *operands[carries + sliced :]]))]
        return results[:carries], results[carries:]

    xs = [x.value if x.count is None else x.value.swapaxes(0, 1) for x in rows]
    last, ys = loop(body, [*map(batch, operands[:carries])], xs, **order)
    return (*last, *(y if count is None else y.swapaxes(0, 1) for y in ys))


def _loop_on_rows(count: int | None, operands: Sequence[Rows], scan: _Scan) -> tuple[Any, ...]:
    def step(given: list[Rows]) -> list[Rows]:
        return scan.recording(given) + given[: scan.carries]

    return _on_rows(step, count, operands, scan.carries, scan.sliced, length=scan.length, reverse=scan.reverse)


def _scan_on_rows(count: int | None, operands: Sequence[Rows], body: Program, run: object, **static: Any) -> Any:
    return _on_rows(lambda given: interpret(body, given), count, operands, **static)


_LOOP = define(
    "scan",
    lambda *operands, scan: scan.forward(operands),
    lambda g, out, *operands, scan: scan.backward(g, out, operands),
    variadic=True,
)
_ONE = define(
    "scan",
    lambda results, k: results[k],
    lambda g, out, results, k: Several(g if j == k else None for j in range(len(_values(results)))),
    reach=lambda live, results, k: [np.True_],
)
LOOPS |= {_LOOP: _loop_on_rows, SCAN: _scan_on_rows, _ONE: lambda count, operands, k: operands[0].value[k]}
