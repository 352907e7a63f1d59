"""A loop in a trace: one op that holds its body, and whose rule is a `scan` the other way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...arrays.hooks import tracing, using
from ...arrays.inputs import hollow, value_of
from ...arrays.parts import Part, Piece, selected, summed
from ...arrays.registry import define
from ...arrays.tensor import Tensor, wrap
from ...engine.broadcasting import Shape, Value
from ...engine.graph import conjugated
from ...engine.modes import current
from ...engine.primitive import node_of
from ...ops.choices import has_finite_slope
from ...transforms.derivatives import Call
from ...transforms.loops import COUNTED, ONCE, WHILE, Step, as_result, is_number, loop, once
from ...transforms.pullback import masked_if_need_be
from . import source
from .batching import LOOPS, Rows
from .program import ITEM, SCAN, Program, Var, has_test
from .recording import Example, Recording, interpret

Seed = tuple[Any, Any]  # a gradient, and its mask or None
_SINGLE_UP_TO = 1024  # steps, over which a captured weight's gradient may be added up in float32
_INTERPRETED_UP_TO = 20_000  # ops in all; a longer loop gives the trace its example values sooner if it is compiled


def traced_scan(
    record: Callable[..., Recording], native: Any, body: Step, carries: Any, rows: Any, length: Any, reverse: bool
) -> tuple[list[Any], list[Any]]:
    """`record` traces a function on Examples. `native` is that back end, for the example values of a long loop."""
    count, row = len(carries), [Example.of(x).row(-reverse) for x in rows]

    def flat(*args: Any) -> list[Any]:
        new, ys = body(args[:count], args[count:])
        return new + ys

    if any(map(is_number, carries)):  # each takes the dtype that a step gives it
        results = record(lambda *row: flat(*carries, *row), row).results
        carries = [as_result(x).astype(y.dtype) if is_number(x) else x for x, y in zip(carries, results, strict=False)]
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
    with np.errstate(all="ignore" if recording.trace.silences_warnings else None):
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
    length: Any
    reverse: bool
    native: Any

    def wanted(self) -> list[int]:
        """The operands that a gradient can reach."""
        recording, count = self.recording, len(self.recording.arguments)
        tracked = [k for k, is_tracked in enumerate(recording.is_tracked) if is_tracked]
        return [*tracked, *range(count, count + len(recording.outside))]

    def surely_uses(self, k: int, operands: Sequence[Value]) -> Any:
        """Whether the eager loop would have used this operand, as far as can be told from outside."""
        if k < self.carries:
            return True
        return not has_test(self.recording.program()) and (self.length not in (WHILE, ONCE) or operands[0])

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
        """The last carries, the ys, and for the backward pass of a scan the carries that went into each step."""
        recording, body = self.recording, self.recording.program()
        given = (*operands[: len(recording.arguments)], *operands[len(recording.arguments) + len(recording.outside) :])
        by_input = dict(zip(recording.trace.inputs, given, strict=True))
        static: Any = {"body": body} | {key: vars(self)[key] for key in ("carries", "sliced", "length", "reverse")}
        if self.length == ONCE:  # a program has it as a WHILE, with the ys for carries
            zeros = {Var(y.shape, y.dtype): hollow(y.shape, y.dtype) for y in body.outputs[1:]}
            body.inputs[1:1] = zeros
            by_input |= zeros
            static |= {"carries": len(body.outputs), "length": WHILE}
        elif self.length != WHILE and self.wanted():
            body.outputs += body.inputs[: self.carries]
        rows = 1 if self.length == COUNTED else self.length
        shapes = [y.shape if k < static["carries"] else (rows, *y.shape) for k, y in enumerate(body.outputs)]
        static["results"] = [Var(shape, y.dtype) for shape, y in zip(shapes, body.outputs, strict=True)]
        is_long = rows != ONCE and (rows == WHILE or rows * len(body.body) > _INTERPRETED_UP_TO)
        static["run"] = partial(_run, static.copy(), self.native if is_long or has_test(body) else None)
        return Several(SCAN.apply([by_input[var] for var in body.inputs], static))

    def backward(self, g: Several, out: Any, operands: Sequence[Any]) -> Several:
        """A last carry that is not used needs a mask too, unless every slope in the body is finite."""
        masks = [x.mask() if isinstance(x, Part) else None for x in g]
        g = Several(None if x is None else summed(x) for x in g)  # a pullback takes them as users know them
        if self.length in (WHILE, ONCE):
            return self._run_again_and_back(g, masks, out, operands)
        attempt = partial(self._scan_back, g, masks, out, operands)
        if self.length == COUNTED or has_test(self.recording.program()):
            return attempt(True, gives_masks=True)  # a test may have kept an operand from being used
        is_used = all(g[k] is not None for k in self.wanted() if k < self.carries)
        if all(x is None for x in masks) and (is_used or all(has_finite_slope(x) for x, _ in self.recording.steps)):
            return attempt(False)
        return masked_if_need_be(attempt, isinstance(out, Tensor))

    def _step(self, args: Sequence[Any]) -> list[Any]:
        return [y.value for y in self.recording([*map(Rows, args)])]

    def _pulled(self, f: Callable[..., Any], args: Sequence[Any], seeds: dict[int, Seed]) -> dict[int, Seed]:
        """From seeds for some of the results of `f(args)`, those of the wanted operands."""
        wanted = self.wanted()

        def seeded(*varied: Any) -> list[Any]:
            changed = dict(zip(wanted, varied, strict=True))
            results = f([changed.get(k, arg) for k, arg in enumerate(args)])
            return [results[k] for k in seeds]

        pullback = Call(seeded, [args[k] for k in wanted], {}, range(len(wanted))).pullback
        gradients, lives = zip(*seeds.values(), strict=True)
        shares = pullback(gradients, pullback.records(gradients), lives)
        return dict(zip(wanted, zip(shares, pullback.reached, strict=True), strict=True))

    def _run_again_and_back(self, g: Several, masks: list[Any], out: Any, operands: Sequence[Any]) -> Several:
        """The number of steps is known by now, so a WHILE runs again as a scan. Its tapes never leave the ONCE."""
        ran, count = operands[0], self.carries
        seeds = {k: (x, masks[k]) for k, x in enumerate(g) if x is not None}

        def as_scan(args: list[Any]) -> list[Any]:  # the carries of a WHILE start with its test and its count of steps
            def step(carry: list[Any], _: None) -> tuple[list[Any], None]:
                return [carry[0], *self._step([np.True_, *carry, *args[count:]])[2:]], None

            return [None, *loop(step, [_values(out)[1], *args[2:count]], None, COUNTED)[0]]

        pulled = once(ran, partial(self._pulled, self._step if self.length == ONCE else as_scan, operands, seeds))
        shares = _shares(operands, pulled, True)
        for k in seeds.keys() & range(count):  # with no steps, the first carry is the last
            shares[k] += selected(operands[k], ~ran if masks[k] is None else ~ran & masks[k], conjugated(g[k]))
        return Several(shares)

    def _scan_back(
        self, g: Several, masks: list[Any], out: Any, operands: Sequence[Any], masked: bool, gives_masks: bool = False
    ) -> Several:
        """A scan the other way, over the body's pullback."""
        count, ends, outputs = self.carries, self.carries + self.sliced, len(self.recording.outputs)
        wanted, is_counted = self.wanted(), self.length == COUNTED
        carried = [k for k in wanted if k < count]
        seeded = [k for k in range(count, outputs) if g[k] is not None]

        def seed(gradient: Any, live: Any, has_mask: bool) -> Seed:
            return gradient, np.broadcast_to(live, gradient.shape) if has_mask else None

        def last(k: int) -> Seed:
            gradient = np.zeros(operands[k].shape, operands[k].dtype) if g[k] is None else g[k]
            return seed(gradient, g[k] is not None if masks[k] is None else masks[k], masked)

        def step(carry: Any, x: Any) -> tuple[Any, Any]:
            steps, seeds, totals = carry
            pulled = self._pulled(self._step, [*x["carries"], *x["rows"], *operands[ends:]], seeds | x["seeds"])
            for k, g_k in x["more"].items():  # at higher orders, the stored carries have a gradient too
                pulled[k] = pulled[k][0] + g_k, pulled[k][1] | (value_of(g_k) != 0)
            seeds = {k: seed(*pulled[k], masked) for k in carried}
            for k, (total, live) in totals.items():
                totals[k] = total + pulled[k][0], live | pulled[k][1] if gives_masks else None
            rows = {k: seed(*pulled[k], gives_masks and not is_counted) for k in wanted if count <= k < ends}
            return (steps, seeds, totals), rows

        xs = {
            "carries": [_ONE(out, k=outputs + k) if k in carried else _values(out)[outputs + k] for k in range(count)],
            "rows": list(operands[count:ends]),
            "seeds": {k: seed(g[k], masks[k], masked and masks[k] is not None) for k in seeded},
            "more": {k: g[outputs + k] for k in carried if g[outputs + k] is not None},
        }
        least = np.float64 if is_counted or self.length > _SINGLE_UP_TO else np.float32
        zeros = {
            k: seed(np.zeros(x.shape, np.result_type(x.dtype, least)), False, gives_masks)
            for k, x in enumerate(operands)
            if k >= ends and k in wanted
        }
        start = operands[0] if is_counted else None, {k: last(k) for k in carried}, zeros
        (_, seeds, totals), stacked = loop(step, start, xs, self.length, not self.reverse)
        return Several(_shares(operands, seeds | totals | stacked, gives_masks))


def _shares(operands: Sequence[Any], seeds: dict[int, Seed], with_masks: bool) -> list[Any]:
    shares: list[Any] = [None] * len(operands)
    for k, (g, live) in seeds.items():
        g = conjugated(g)
        shares[k] = Part(operands[k], Piece(g, live=live)) if with_masks and live is not None else g
    return shares


def _one_rule(g: Any, out: Any, results: Any, k: int) -> list[Several]:
    g = Part(g.operand, Piece(g.total(), live=g.mask())) if isinstance(g, Part) else g
    return [Several(g if j == k else None for j in range(len(_values(results))))]


def _values(several: Any) -> Any:
    return node_of(several).out if isinstance(several, Tensor) else several


def _run(static: dict[str, Any], native: Any, *operands: Value) -> tuple[Value, ...]:
    """Runs the loop on real arrays, for a trace's example values."""
    inputs = [Var(x.shape, x.dtype) for x in operands]
    whole = Var((), None, op=SCAN, args=tuple(inputs), static=static)
    items = [replace(y, op=ITEM, args=(whole,), static={"k": k}) for k, y in enumerate(static["results"])]
    build = native.build if native and native.available() else source.build
    with using(unhooked=True):
        return tuple(y[()] for y in build(Program(inputs, [whole, *items], items))[0](*operands))


def _on_rows(step: Callable[..., list[Rows]], count: int | None, operands: Sequence[Rows], **static: Any) -> Any:
    """A loop for each row of a batch is one loop over batches. But with a test, each row must go its own way."""
    carries, sliced, length = static["carries"], static["sliced"], static["length"]

    def one_row(_: None, row: list[Any]) -> tuple[None, Any]:
        given = [Rows(x.value if own is None else own) for x, own in zip(operands, row, strict=True)]
        return None, _on_rows(step, None, given, **static)

    if length in (WHILE, ONCE) and count is not None:
        return loop(one_row, None, [None if x.count is None else x.value for x in operands], count)[1]
    if length == ONCE and not (tracing() or operands[0].value):
        return tuple(np.zeros(y.shape, y.dtype)[()] for y in static["recording"].results)

    def batch(x: Rows) -> Any:
        return x.value if count is None else x.stacked(count)

    rows = operands[carries : carries + sliced]

    def body(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        given = [*(Rows(x, count) for x in carry), *(Rows(x, of.count) for x, of in zip(row, rows, strict=True))]
        results = [*map(batch, step([*given, *operands[carries + sliced :]]))]
        return results[:carries], results[carries:]

    xs = [x.value if x.count is None else x.value.swapaxes(0, 1) for x in rows]
    last, ys = loop(body, [*map(batch, operands[:carries])], xs, length, static["reverse"])
    return (*last, *(y if count is None else y.swapaxes(0, 1) for y in ys or ()))


def _loop_on_rows(count: int | None, operands: Sequence[Rows], scan: _Scan) -> Any:
    stored = 0 if scan.length in (WHILE, ONCE) else scan.carries
    return _on_rows(lambda given: scan.recording(given) + given[:stored], count, operands, **vars(scan))


def _scan_on_rows(count: int | None, operands: Sequence[Rows], body: Program, **static: Any) -> Any:
    return _on_rows(partial(interpret, body), count, operands, **static)


_LOOP = define(
    "scan",
    lambda *operands, scan: scan.forward(operands),
    lambda g, out, *operands, scan: scan.backward(g, out, operands),
    variadic=True,
)
_ONE = define("result", lambda results, k: results[k], _one_rule, variadic=True, takes_parts=True)
LOOPS |= {_LOOP: _loop_on_rows, SCAN: _scan_on_rows, _ONE: lambda count, operands, k: operands[0].value[k]}
