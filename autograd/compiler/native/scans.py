"""A loop as one kernel, which loops over the kernels of its body."""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

from ...transforms.loops import COUNTED, WHILE
from ..tracing.program import ITEM, Var, prune
from .formulas import has_elements
from .ir import BOOL, BYTE, INDEX, INT32, POINTER, DType, Function, Value
from .kernel import Kernel, Plan, define
from .layout import Layout, Place, whole
from .loops import move

Places = dict[Var, Place]
_SMALL = 16  # elements; so small a variable lives in registers, and a kernel of such is written out in line
_MOST_INLINED = 400  # kernels in one body
_WORK_BETWEEN_LOOKS = 2**24  # elements that loops with a test touch between two looks for Ctrl-C


class _Call(NamedTuple):
    plan: Plan
    pointers: tuple[tuple[int, int, int], ...]  # a buffer, and in bytes an offset and its growth with each step
    length: int
    inline: bool


class Scan(NamedTuple):
    """The buffers are numbered with the local ones first, then those that the kernel is given, and then the tapes."""

    local: tuple[tuple[DType, int], ...]  # which start with the first carry, if that decides the length
    tapes: tuple[tuple[int, int, int], ...]  # the bytes in a row, and the pointer and offset of the number of rows
    before: tuple[_Call, ...]
    each: tuple[_Call, ...]
    after: tuple[_Call, ...]
    kind: str | None  # WHILE or COUNTED
    reverse: bool
    work: int  # elements that a step touches
    parts: int = 1

    def write(self, f: Function, pointers: list[Value], length: Value, part: Value) -> None:
        local = [f.allocate(BYTE if x == BOOL else x, size) for x, size in self.local]
        sizes = [pointers[k].at(offset).load(INDEX) * row + 1 for row, k, offset in self.tapes]
        buffers = [*local, *pointers, *map(f.borrow, sizes)]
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
        if self.kind == WHILE:
            with f.repeat(lambda: buffers[0].load(BOOL)):
                run(self.each, 0)
                _answer_signals(f, self.work)
        else:
            length = buffers[0].load(INDEX) if self.kind == COUNTED else length
            with f.loop(length) as step:
                run(self.each, length - 1 - step if self.reverse else step)
        run(self.after, 0)
        for _ in self.tapes:
            f.call("free", INT32, f.borrowed.pop())

    def show(self) -> Iterator[str]:
        steps = f"for step < {'local0' if self.kind else 'length'}{', downwards' * self.reverse}:"
        head = "while local0:" if self.kind == WHILE else steps
        for title, calls in (("first:", self.before), (head, self.each), ("last:", self.after)):
            yield title
            for call in calls:
                pointers = (f"p{k} at {self._name(*source)}" for k, source in enumerate(call.pointers))
                yield f"    with {', '.join(pointers)}:"
                yield from (f"        {line}" for line in call.plan.show())

    def _name(self, buffer: int, offset: int, growth: int) -> str:
        name = f"local{buffer}" if buffer < len(self.local) else f"p{buffer - len(self.local)}"
        return f"{name}{f' + {offset}' if offset else ''}{f' + {growth}*step' if growth else ''}"


def _answer_signals(f: Function, work: int) -> None:
    """Now and then, let Python run its signal handlers, and its other threads, one of which may be the main one."""
    f.module["work"] = "@work = internal global i64 0"  # shared, as short loops may lie within an endless one
    done = Value(f, "@work", POINTER)
    done.store(total := done.load(INDEX) + work)
    with f.when(total > _WORK_BETWEEN_LOOKS):
        done.store(f.constant(0))
        state = f.call("PyGILState_Ensure", INT32)
        f.call("PyEval_RestoreThread", INT32, f.call("PyEval_SaveThread", POINTER))
        raised = f.call("PyErr_CheckSignals", INT32)
        f.call("PyGILState_Release", INT32, state)
        f.fail_if(raised.differs(0))


def scan(var: Var, items: list[Var], outer: Layout, schedule: Callable[..., Iterable[Any]]) -> list[Kernel] | None:
    """The kernel that computes these results of a scan, if every op of the body has kernels."""
    body, carried, sliced, length = (var.static[key] for key in ("body", "carries", "sliced", "length"))
    if not length or not has_elements(*body.inputs, *body.outputs):
        return None
    layout, carries = Layout(), body.inputs[:carried]
    rows: Places = {}  # the array that each is a row of

    def row_of(array: Place) -> Place:
        rows[row := Var(array.shape[1:], array.root.dtype)] = array
        return Place(row, 0, row.shape, array.strides[1:])

    for k, (x, arg) in enumerate(zip(body.inputs, var.args, strict=True)):
        if k >= carried:
            layout[x] = row_of(outer[arg]) if k < carried + sliced else outer[arg]
    wanted = [*body.outputs[:carried], *(body.outputs[item.static["k"]] for item in items)]
    program = prune(body.body, body.inputs, wanted)
    steps = list(schedule(program, layout))
    counted = {x for x in program.body if x.static.get("length") == COUNTED}
    stacks = [x for x in program.body if x.op is ITEM and x.args[0] in counted]
    tapes = {x: layout[x.args[0].args[0]] for x in stacks if x.static["k"] >= x.args[0].static["carries"]}
    adds_tapes = any(x in tapes for user in program.body if user not in counted for x in user.args)  # at third order
    if adds_tapes or any(step.kernels is None for step in steps):
        return None

    before = [kernel for x, arg in zip(carries, var.args, strict=False) for kernel in move(layout[x], outer[arg])]
    each, updates, after = [kernel for step in steps for kernel in step.kernels], [], []
    for item in items:
        if (k := item.static["k"]) < carried:
            after += move(outer[item], layout[carries[k]])
        else:
            each += move(row_of(outer[item]), layout[body.outputs[k]])
    for old, new in zip(carries, body.outputs, strict=False):
        place = layout[new]
        if new is not old:
            if place.root in carries:  # which may be overwritten first
                each += move(place := whole(Var(old.shape, old.dtype)), layout[new])
            updates += move(layout[old], place)
    return [_assemble(var, [before, each + updates, after], rows, tapes, {outer[x].root for x in (*var.args, *items)})]


def _assemble(var: Var, stages: list[list[Kernel]], rows: Places, tapes: Places, outside: set[Var]) -> Kernel:
    """Each tape comes with the place of its number of rows."""
    places = [place for kernels in stages for kernel in kernels for place in kernel.places]
    roots = dict.fromkeys(rows[place.root].root if place.root in rows else place.root for place in places)
    local = dict.fromkeys(x for x in roots if not (x in outside or x in tapes) and x.value is None and x.size <= _SMALL)
    given = [x for x in roots if x not in tapes and x not in local]
    numbers = {root: k for k, root in enumerate([*local, *given, *tapes])}

    def pointer(place: Place) -> tuple[int, int, int]:
        first = rows.get(place.root, Place(place.root, 0, (1,), (0,)))
        itemsize = place.root.dtype.itemsize
        return numbers[first.root], (first.offset + place.offset) * itemsize, first.strides[0] * itemsize

    def call(kernel: Kernel) -> _Call:
        small = kernel.plan.parts == 1 and all(prod(place.shape) <= _SMALL for place in kernel.places)
        inline = small and len(stages[1]) <= _MOST_INLINED
        return _Call(kernel.plan, tuple(map(pointer, kernel.places)), kernel.length, inline)

    before, each, after = (tuple(map(call, kernels)) for kernels in stages)
    kind, length = (n, 0) if (n := var.static["length"]) in (WHILE, COUNTED) else (None, n)
    work = sum(prod(x.shape) for kernel in stages[1] for x in kernel.places)
    work += sum(x.plan.work * x.length for x in stages[1] if isinstance(x.plan, Scan))
    heap = tuple((x.size * x.dtype.itemsize, given.index(at.root), 8 * at.offset) for x, at in tapes.items())
    plan = Scan(tuple((x.dtype, x.size) for x in local), heap, before, each, after, kind, var.static["reverse"], work)
    return Kernel(plan, [*map(whole, given)], length)
