"""Nests of loops over elements, with one axis in vectors: elementwise work, copies and reductions."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from math import ceil, inf, prod
from typing import Any, NamedTuple

import numpy as np

from ...engine.broadcasting import Shape
from ..tracing.program import Var
from . import machine
from .formulas import maximum, minimum
from .ir import BOOL, FLOAT32, FLOAT64, INT32, DType, Function, Value, Variable, lanes_for
from .kernel import LETTERS, Body, Kernel, moved, parts_for, pulled_back, share, show_element, show_loops
from .layout import Place, whole

_UNROLLED_FROM = 2048  # elements; a larger loop takes two registers of them at a time
_UNCACHED_FROM = 2**14  # elements; a larger array is slower to read and write
_CHEAP_BODY = 12  # instructions; such a loop takes a row of up to four registers at once, and others of two
_OPEN_FROM = 33  # elements; a loop with just one axis so long reads its length at run time
_PLAIN_TERMS = {FLOAT32: 16, FLOAT64: 128}  # in one lane of a sum; more would lose more digits than a pairwise sum
_COMBINE = {"sum": operator.add, "max": maximum, "min": minimum}


class Axis(NamedTuple):
    length: int  # 0 if it is left open
    strides: Shape  # of each pointer
    reduced: bool
    step: int = 1  # elements in a vector


class _Total:
    """A reduction under way. A long float32 sum runs in float64, and a long float64 sum keeps its rounding errors."""

    def __init__(self, f: Function, action: str, dtype: DType, lanes: int, terms: int) -> None:
        long = action == "sum" and terms > _PLAIN_TERMS.get(dtype, inf)
        self.combine, self.dtype = _COMBINE[action], dtype
        self.neutral = f.constant(0 if action == "sum" else _limits(dtype)[action == "min"], dtype, lanes)
        self.total = Variable(self.neutral.astype(FLOAT64) if long else self.neutral)
        self.errors = Variable(self.neutral) if long and dtype == FLOAT64 else None

    def add(self, x: Value, counts: Value | None) -> None:
        old = self.total.get()
        x = (counts.select(x, self.neutral) if counts else x).astype(old.dtype)
        self.total.set(new := self.combine(old, x))
        if self.errors:
            added = new - old
            self.errors.set(self.errors.get() + ((old - (new - added)) + (x - added)))

    def result(self, across_lanes: bool) -> Value:
        total = self.total.get()
        if self.errors:
            total = (abs(errors := self.errors.get()) < inf).select(total + errors, total)
        return (total.fold(self.combine) if across_lanes else total).astype(self.dtype)


def _limits(dtype: DType) -> tuple[Any, Any]:
    return {"f": (-inf, inf), "b": (0, 1)}.get(dtype.kind) or (np.iinfo(dtype).min, np.iinfo(dtype).max)


class Loop(NamedTuple):
    body: Body
    axes: tuple[Axis, ...]  # the reduced ones come last
    parts: int = 1
    split: int = 0  # the axis that is cut into parts
    terms: int = 0  # in one lane of a reduction
    partial: int = 0  # if the split axis is reduced, each part has this many results of its own

    def write(self, f: Function, pointers: list[Value], length: Value, part: Value) -> None:
        body, first = self.body, len(self.body.loads)
        vector = max(self.axes, key=lambda axis: axis.step, default=Axis(1, (1,) * len(pointers), False))
        count, lanes = vector.step, lanes_for(vector.step)
        known = body.invariants(pointers, [[axis.strides[k] for axis in self.axes] for k in range(first)])
        fresh = f.constants(range(lanes)) < count if count < lanes else None  # the lanes that count, if not all

        def enter(loops: ExitStack, k: int, axis: Axis) -> list[Value]:
            nonlocal fresh
            n = axis.length or length
            trips = (n + (axis.step - 1)) // axis.step
            bounds = share(trips, part, self.parts) if k == self.split and self.parts > 1 else [trips]
            index = start = loops.enter_context(f.loop(*bounds)) * axis.step
            if axis.step > 1 and (not axis.length or axis.length % axis.step):
                index = pulled_back(start, axis.step, n)
                fresh = f.constants(range(lanes)) >= (start - index).astype(INT32)
            return moved(pointers, index, axis.strides, body.dtypes)

        kept = sum(not axis.reduced for axis in self.axes)
        with ExitStack() as outer:
            for k, axis in enumerate(self.axes[:kept]):
                pointers = enter(outer, k, axis)
            targets, results = pointers, list(enumerate(body.results, first))
            totals = {k: _Total(f, how, dtype, lanes, self.terms) for k, (_, dtype, how) in results if how in _COMBINE}
            with ExitStack() as inner:
                for k, axis in enumerate(self.axes[kept:], kept):
                    pointers = enter(inner, k, axis)
                values = body.run(known, pointers, count, vector.strides)
                for (k, (_, dtype, action)), x in zip(results, values, strict=True):
                    if action == "+=":
                        old = pointers[k].load(dtype, count, vector.strides[k])
                        new = old | x if dtype == BOOL else old + x
                        pointers[k].store(fresh.select(new, old) if fresh else new, count, vector.strides[k])
                    elif k in totals:
                        totals[k].add(x, fresh if vector.reduced else None)
            for k, total in totals.items():
                target = targets[k].at(part, self.partial * total.dtype.itemsize)
                target.store(total.result(vector.reduced), 1 if vector.reduced else count, vector.strides[k])

    def show(self) -> Iterator[str]:
        steps = [f"{axis.step} of {i}" for i, axis in zip(LETTERS, self.axes, strict=False) if axis.step > 1]
        yield show_loops([axis.length for axis in self.axes], self.parts, f"{steps[0] if steps else 1} at a time")
        pointers = range(len(self.body.dtypes))
        yield from self.body.show([show_element(k, tuple(axis.strides[k] for axis in self.axes)) for k in pointers])


def merged(shape: Shape, strides: Sequence[Shape], totals: Sequence[int] = ()) -> list[Axis]:
    """The axes that need a loop. Those that run on from one another in every array become one."""
    axes: list[Axis] = []
    for n, *steps in zip(shape, *strides, strict=True):
        reduced = any(steps[k] == 0 for k in totals)
        if n > 1 and axes and axes[-1].strides == tuple(n * step for step in steps):
            axes[-1] = Axis(axes[-1].length * n, tuple(steps), reduced)
        elif n > 1:
            axes.append(Axis(n, tuple(steps), reduced))
    return axes


def _in_vectors(body: Body, axes: list[Axis], k: int) -> tuple[float, int, int]:
    """The cycles that the nest takes with axis `k` in vectors, roughly, then `k` negated and the elements in one."""
    n, size = axes[k].length, prod(axis.length for axis in axes)
    arrays = [x for j, x in enumerate(body.dtypes) if any(axis.strides[j] for axis in axes)]
    lanes = machine.registers()[0] // min([x.itemsize for x in arrays if x.kind == "f"], default=4)
    unrolled = 2 * lanes if size >= _UNROLLED_FROM else lanes
    step = n if n <= (4 if body.cost <= _CHEAP_BODY else 2) * lanes else unrolled
    registers = ceil(step / lanes)
    contiguous = registers if size < _UNCACHED_FROM else 3 * registers
    memory = sum({0: 1, 1: contiguous}.get(abs(stride), 2 * step) for stride in axes[k].strides)
    folds = 10 * prod(axis.length for axis in axes if not axis.reduced) if axes[k].reduced else 0
    return (size / n * ceil(n / step) * (registers * body.cost + memory + 2) + folds) / 2, -k, step


@lru_cache(maxsize=4096)
def _plan(body: Body, shape: Shape, strides: tuple[Shape, ...], alone: bool) -> tuple[Loop, int]:
    totals = [k for k, (_, _, action) in enumerate(body.results, len(body.loads)) if action in _COMBINE]
    axes = merged(shape, strides, totals)
    if not axes:
        return Loop(body, ()), 0
    cycles, k, step = min(_in_vectors(body, axes, k) for k in range(len(axes)))
    axes[-k] = axes[-k]._replace(step=step)
    trips = [ceil(axis.length / axis.step) for axis in axes]
    # The outermost axis that is long enough. Cutting a reduced one leaves partial results, so it must be longer.
    split = max(range(len(axes)), key=lambda k: min(trips[k] / 16 if axes[k].reduced else trips[k], 16))
    parts = 1 if alone else parts_for(cycles, trips[split])
    if parts == 1 and len(axes) == 1 and not totals and axes[0].length >= max(_OPEN_FROM, step + 1):
        return Loop(body, (axes[0]._replace(length=0),)), axes[0].length
    order = sorted(range(len(axes)), key=lambda k: axes[k].reduced)
    terms = prod(n for n, axis in zip(trips, axes, strict=True) if axis.reduced)
    partial = prod(axis.length for axis in axes if not axis.reduced) if parts > 1 and axes[split].reduced else 0
    return Loop(body, tuple(axes[k] for k in order), parts, order.index(split), terms, partial), 0


def loop(body: Body, places: list[Place], alone: bool = False) -> list[Kernel]:
    """Kernels that run `body` over places of one shape. The result of a reduction is stretched to it."""
    plan, length = _plan(body, places[0].shape, tuple([place.strides for place in places]), alone)
    kernels = [Kernel(plan, places, length)]
    if plan.partial:
        for k, (_, dtype, action) in enumerate(body.results, len(body.loads)):
            if action in _COMBINE:
                partials = whole(Var((plan.parts, plan.partial), dtype))
                kernels += move(whole(places[k].root, (plan.partial,)), partials, action)
                places[k] = partials
    return kernels


def move(target: Place, source: Place, action: str = "=", alone: bool = False) -> list[Kernel]:
    """Copy, add or reduce `source` to `target`."""
    shape = source.shape if action in _COMBINE else target.shape
    body = Body((source.root.dtype,), (), ((0, target.root.dtype, action),))
    return [] if 0 in shape else loop(body, [source.stretched(shape), target.stretched(shape)], alone)
