"""`scan` in a trace: one op that holds its body, and whose rule is a `scan` the other way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ...arrays.hooks import using
from ...arrays.inputs import NUMBERS, value_of
from ...arrays.parts import Part, Piece, summed
from ...arrays.registry import define
from ...arrays.tensor import Tensor, wrap
from ...engine.broadcasting import Shape, Value
from ...engine.graph import conjugated
from ...engine.modes import current
from ...engine.primitive import node_of
from ...ops.choices import has_finite_slope
from ...transforms.derivatives import Call
from ...transforms.loops import Body, as_result, loop
from ...transforms.pullback import masked_if_need_be
from . import source
from .batching import LOOPS, Rows
from .program import ITEM, SCAN, Program, Var
from .recording import Example, Recording, interpret

_SINGLE_UP_TO = 1024  # steps, over which a captured weight's gradient may be added up in float32
_INTERPRETED_UP_TO = 20_000  # ops in all; a longer loop gives the trace its example values sooner if it is compiled


def traced_scan(
    record: Callable[..., Recording], native: Any, body: Body, carries: list[Any], rows: list[Any], *order: Any
) -> tuple[list[Any], list[Any]]:
    """`record` traces a function on Examples. `native` is that back end, for the example values of a long loop."""
    length, reverse = order
    count, row = len(carries), [Example.of(x).row(-reverse) for x in rows]

    def flat(*args: Any) -> list[Any]:
        new, ys = body(args[:count], args[count:])
        return new + ys

    if any(type(x) in NUMBERS for x in carries):  # each takes the dtype that a step gives it
        results = record(lambda *row: flat(*carries, *row), row).results
        carries = [y.dtype.type(x) if type(x) in NUMBERS else x for x, y in zip(carries, results, strict=False)]
    examples = [Example.of(as_result(x)) for x in carries]
    while True:  # a carry may become a Tensor, or come to need a gradient, only in some later step
        recording = record(flat, examples + row)
        grown = [
            Example(e.value, e.is_tensor or is_tensor, e.is_tracked or (node.needs_grad and current().recording))
            for e, is_tensor, node in zip(examples, recording.is_tensor, recording.outputs, strict=False)
        ]
        if [e[1:] for e in grown] == [e[1:] for e in examples]:
            break
        examples = grown
    scan = _Scan(recording, count, len(rows), length, reverse, native)
    results = scan.results(_LOOP(*carries, *rows, *recording.free, scan=scan))
    return results[:count], results[count:]


class Several(tuple[Any, ...]):
    """The results of a loop as one Node's value, or their gradients: None for zero, and a Part if it has a mask."""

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
    native: Any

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
        return Several(
            SCAN.apply([by_input[var] for var in body.inputs], {**static, "run": _runner(static, self.native)})
        )

    def backward(self, g: Several, out: Any, operands: Sequence[Any]) -> Several:
        """A last carry that is not used needs a mask too, unless every slope in the body is finite."""
        masks = [x.mask() if isinstance(x, Part) else None for x in g]
        g = Several(None if x is None else summed(x) for x in g)  # a pullback takes them as users know them
        attempt = partial(self._scan_back, g, masks, out, operands)
        is_used = all(g[k] is not None for k in self.wanted() if k < self.carries)
        if all(x is None for x in masks) and (is_used or all(has_finite_slope(x) for x, _ in self.recording.steps)):
            return attempt(False)
        return masked_if_need_be(attempt, isinstance(out, Tensor))

    def _scan_back(self, g: Several, masks: list[Any], out: Any, operands: Sequence[Any], masked: bool) -> Several:
        """A scan the other way, over the body's pullback. Each seed is a pair of a gradient and its mask or None."""
        count, ends, outputs = self.carries, self.carries + self.sliced, len(self.recording.outputs)
        wanted = self.wanted()
        carried = [k for k in wanted if k < count]
        seeded = [k for k in range(count, outputs) if g[k] is not None]

        def seed(k: int, like: Any) -> tuple[Any, Any]:
            live = np.asarray(g[k] is not None) if masks[k] is None else masks[k]
            gradient = np.zeros(like.shape, like.dtype) if g[k] is None else g[k]
            return gradient, np.broadcast_to(live, like.shape) if masked else None

        def step(carry: Any, x: Any) -> tuple[Any, Any]:
            (seeds, totals), args = carry, [*x["carries"], *x["rows"], *operands[ends:]]

            def body(*varied: Any) -> list[Any]:
                changed = dict(zip(wanted, varied, strict=True))
                results = self.recording([Rows(changed.get(k, arg)) for k, arg in enumerate(args)])
                return [results[k].value for k in (*carried, *seeded)]

            pullback = Call(body, [args[k] for k in wanted], {}, range(len(wanted))).pullback
            gradients, lives = zip(*seeds.values(), *x["seeds"], strict=True)
            shares = dict(zip(wanted, pullback(gradients, pullback.records(gradients), lives), strict=True))
            reached = dict(zip(wanted, pullback.reached, strict=True))
            for k, g_k in x["more"].items():  # at higher orders, the stored carries have a gradient too
                shares[k], reached[k] = shares[k] + g_k, reached[k] | (value_of(g_k) != 0)
            seeds = {k: (shares[k], np.broadcast_to(reached[k], shares[k].shape) if masked else None) for k in carried}
            totals = {k: total + shares[k] for k, total in totals.items()}
            return (seeds, totals), {k: share for k, share in shares.items() if count <= k < ends}

        xs = {
            "carries": [_ONE(out, k=outputs + k) if k in carried else _values(out)[outputs + k] for k in range(count)],
            "rows": list(operands[count:ends]),
            "seeds": [seed(k, g[k]) for k in seeded],
            "more": {k: g[outputs + k] for k in carried if g[outputs + k] is not None},
        }
        least = np.float64 if self.length > _SINGLE_UP_TO else np.float32
        zeros = {
            k: np.zeros(x.shape, np.result_type(x.dtype, least))
            for k, x in enumerate(operands)
            if k >= ends and k in wanted
        }
        start = {k: seed(k, operands[k]) for k in carried}, zeros
        (seeds, totals), stacked = loop(step, start, xs, self.length, not self.reverse)
        shares = {k: gradient for k, (gradient, _) in seeds.items()} | totals | stacked
        return Several(conjugated(shares[k]) if k in shares else None for k in range(len(operands)))


def _one_rule(g: Any, out: Any, results: Any, k: int) -> list[Several]:
    g = Part(g.operand, Piece(g.total(), live=g.mask())) if isinstance(g, Part) else g
    return [Several(g if j == k else None for j in range(len(_values(results))))]


def _values(several: Any) -> Any:
    return node_of(several).out if isinstance(several, Tensor) else several


def _runner(static: dict[str, Any], native: Any) -> Callable[..., tuple[Value, ...]]:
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
_ONE = define("scan", lambda results, k: results[k], _one_rule, variadic=True, takes_parts=True)
LOOPS |= {_LOOP: _loop_on_rows, SCAN: _scan_on_rows, _ONE: lambda count, operands, k: operands[0].value[k]}
