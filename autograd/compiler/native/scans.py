"""`scan` as one kernel, which loops over the kernels of its body."""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..tracing.program import Program, Var, prune, separate_outputs
from .formulas import has_elements
from .ir import BOOL, BYTE, INDEX, POINTER, DType, Function, Value
from .kernel import Kernel, Plan, define
from .layout import Layout, Place, whole
from .loops import move

_SMALL = 16  # elements; so small a variable lives in registers, and a kernel of such is written out in line
_MOST_INLINED = 400  # kernels in one body


class _Call(NamedTuple):
    plan: Plan
    pointers: tuple[tuple[int, int, int], ...]  # a buffer, and in bytes an offset and its growth with each step
    length: int
    inline: bool


class Scan(NamedTuple):
    """The buffers are numbered with the local ones first, and then those that the kernel is given."""

    local: tuple[tuple[DType, int], ...]
    before: tuple[_Call, ...]
    each: tuple[_Call, ...]
    after: tuple[_Call, ...]
    parts: int = 1

    def write(self, f: Function, pointers: list[Value], length: Value, part: Value) -> None:
        buffers = [*(f.allocate(BYTE if x == BOOL else x, size) for x, size in self.local), *pointers]
        names: dict[Plan, str] = {}

        def run(calls: Iterable[_Call], step: Value | int) -> None:
            for plan, sources, length, inline in calls:
                pointers = [buffers[k].at(offset).at(step, growth) for k, offset, growth in sources]
                if inline:
                    plan.write(f, pointers, f.constant(length), f.constant(0))
                    continue
                if plan not in names:
                    names[plan] = f"{f.name}.{len(f.lines)}"
                    define(f.module, plan, len(pointers), names[plan])
                array = f.allocate(POINTER, len(pointers))
                for k, pointer in enumerate(pointers):
                    array.at(k, 8).store(pointer)
                job = Value(f, f"@{names[plan]}", POINTER), array, f.constant(length), f.constant(plan.parts)
                f.fail_if(f.call("deltagrad_launch", INDEX, *job, f.constant(1)).differs(0))

        run(self.before, 0)
        with f.loop(length) as step:
            run(self.each, step)
        run(self.after, 0)

    def show(self) -> Iterator[str]:
        for title, calls in (("first:", self.before), ("for step < length:", self.each), ("last:", self.after)):
            yield title
            for call in calls:
                pointers = (f"p{k} at {self._name(*source)}" for k, source in enumerate(call.pointers))
                yield f"    with {', '.join(pointers)}:"
                yield from (f"        {line}" for line in call.plan.show())

    def _name(self, buffer: int, offset: int, growth: int) -> str:
        name = f"local{buffer}" if buffer < len(self.local) else f"p{buffer - len(self.local)}"
        return f"{name}{f' + {offset}' if offset else ''}{f' + {growth}*step' if growth else ''}"


def scan(var: Var, items: list[Var], outer: Layout, schedule: Callable[..., Iterable[Any]]) -> list[Kernel] | None:
    """The kernel that computes these results of a scan, if every op of the body has kernels."""
    body, carried, sliced, length = (var.static[key] for key in ("body", "carries", "sliced", "length"))
    if not length or not has_elements(*body.inputs, *body.outputs):
        return None
    layout, carries = Layout(), body.inputs[:carried]
    rows: dict[Var, tuple[Place, int]] = {}  # for what stands for a row of an array: the first row, and the stride

    def row_of(array: Place) -> Place:
        stride, row = array.strides[0], Var(array.shape[1:], array.root.dtype)
        rows[row] = (array.cut(0, length - 1, 1), -stride) if var.static["reverse"] else (array, stride)
        return Place(row, 0, row.shape, array.strides[1:])

    for k, (x, arg) in enumerate(zip(body.inputs, var.args, strict=True)):
        if k >= carried:
            layout[x] = row_of(outer[arg]) if k < carried + sliced else outer[arg]
    wanted = [*body.outputs[:carried], *(body.outputs[item.static["k"]] for item in items)]
    steps = list(schedule(prune(body.body, body.inputs, wanted), layout))
    if any(step.kernels is None for step in steps):
        return None

    before = [kernel for x, arg in zip(carries, var.args, strict=False) for kernel in move(layout[x], outer[arg])]
    each, updates, after = [kernel for step in steps for kernel in step.kernels], [], []
    for item in items:
        if (k := item.static["k"]) < carried:
            after += move(outer[item], layout[carries[k]])
        else:
            each += move(row_of(outer[item]), layout[body.outputs[k]])
    for old, new in zip(carries, body.outputs, strict=False):
        source = layout[new]
        if new is not old:
            if source.root in carries:  # which may be overwritten first
                each += move(source := whole(Var(old.shape, old.dtype)), layout[new])
            updates += move(layout[old], source)
    return [_assemble([before, each + updates, after], rows, {outer[x].root for x in (*var.args, *items)}, length)]


def _assemble(stages: list[list[Kernel]], rows: dict[Var, tuple[Place, int]], outside: set[Var], length: int) -> Kernel:
    places = [place for kernels in stages for kernel in kernels for place in kernel.places]
    roots = dict.fromkeys(rows[place.root][0].root if place.root in rows else place.root for place in places)
    local = [x for x in roots if x not in outside and x.value is None and x.size <= _SMALL]
    numbers = {root: k for k, root in enumerate(dict.fromkeys([*local, *roots]))}

    def source(place: Place) -> tuple[int, int, int]:
        first, stride = rows.get(place.root, (whole(place.root), 0))
        itemsize = place.root.dtype.itemsize
        return numbers[first.root], (first.offset + place.offset) * itemsize, stride * itemsize

    def call(kernel: Kernel) -> _Call:
        small = kernel.plan.parts == 1 and all(prod(place.shape) <= _SMALL for place in kernel.places)
        inline = small and len(stages[1]) <= _MOST_INLINED
        return _Call(kernel.plan, tuple(map(source, kernel.places)), kernel.length, inline)

    before, each, after = (tuple(map(call, kernels)) for kernels in stages)
    plan = Scan(tuple((x.dtype, x.size) for x in local), before, each, after)
    return Kernel(plan, [whole(root) for root in list(numbers)[len(local) :]], length)


def in_python(var: Var, build: Callable[[Program], tuple[Callable[..., Any], str]]) -> tuple[Callable[..., Any], str]:
    """A scan as a Python loop over its compiled body, and the body's listing."""
    body, carried, sliced, length = (var.static[key] for key in ("body", "carries", "sliced", "length"))
    program = Program(body.inputs, [*body.body], [*body.outputs])
    separate_outputs(program)
    step, listing = build(program)

    def run(*args: Any) -> list[Any]:
        carries, xs, captured = args[:carried], args[carried : carried + sliced], args[carried + sliced :]
        ys = [np.empty((length, *y.shape), y.dtype) for y in body.outputs[carried:]]
        for i in reversed(range(length)) if var.static["reverse"] else range(length):
            results = step(*carries, *(x[i] for x in xs), *captured)
            carries = results[:carried]
            for stack, y in zip(ys, results[carried:], strict=True):
                stack[i] = y
        return [*carries, *ys]

    return run, listing
