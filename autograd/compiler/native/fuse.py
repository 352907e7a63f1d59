"""Order the program into steps. Elementwise ops of one shape share a loop, after a product or before reductions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...engine.broadcasting import Shape
from ...engine.primitive import Primitive
from ...engine.rules import MATMUL, SUM
from ...ops.reduce import ALL, ANY, MAX, MIN
from ..tracing.program import EXPECT, ITEM, SCAN, Program, Var
from .formulas import Formula, formula, has_elements
from .kernel import Body, Kernel
from .layout import Layout, Place, whole
from .loops import loop
from .moves import moves
from .products import is_product, product
from .scans import scan

_REDUCTIONS: dict[Primitive | None, str] = {SUM: "sum", MAX: "max", MIN: "min", ANY: "max", ALL: "min"}
_OPS_PER_LOOP = 64
_LONG_PROGRAM, _OPS_PER_LOOP_IF_LONG = 4000, 16  # shorter loops are more often alike
_MOST_FUSED_OPS = 5000  # in distinct loops; then new ones are taken apart, so that no trace can stall LLVM


class Step(NamedTuple):
    """Variables computed together: by kernels or, with none, by a NumPy call that makes the first of them."""

    results: list[Var]
    kernels: list[Kernel] | None


@dataclass(eq=False, slots=True)
class _Group:
    position: int
    shape: Shape | None  # of its loop; None for an op that stands alone
    members: list[Var] = field(default_factory=list)
    reduced: Shape | None = None  # the axes of its reductions
    has_product: bool = False


def schedule(program: Program, layout: Layout) -> Iterator[Step]:
    work = [var for var in program.body if not layout.add_view(var)]
    formulas = {var: found for var in work if (found := formula(var))}
    groups, stored = _group(work, formulas, layout)
    stored.update(layout[var].root for var in program.outputs)
    bodies: set[Body] = set()
    budget = _MOST_FUSED_OPS
    for group in groups:
        first = group.members[0]
        if group.shape is None:
            kernels = scan(first, group.members[1:], layout, schedule) if first.op is SCAN else moves(first, layout)
            yield Step(group.members, kernels)
            continue
        pieces = [_body(group.members, group.shape, formulas, stored, layout)]
        if budget > 0 and pieces[0][1] not in bodies:
            bodies.add(pieces[0][1])
            budget -= len(group.members)
        elif pieces[0][1] not in bodies:
            pieces = [_body([var], group.shape, formulas, {var}, layout) for var in group.members]
        for members, body, places in pieces:
            if group.has_product and members[0] is first:
                yield Step(members, product(first, body, places, layout))
            else:
                yield Step(members, loop(body, places))


def _group(work: list[Var], formulas: dict[Var, Formula], layout: Layout) -> tuple[list[_Group], set[Var]]:
    """Each elementwise op or reduction joins the latest loop of its shape, if all that it reads is ready by then.

    Also gives the variables that are read from outside their groups.
    """
    limit = _OPS_PER_LOOP if len(work) < _LONG_PROGRAM else _OPS_PER_LOOP_IF_LONG
    groups: list[_Group] = []
    home: dict[Var, _Group] = {}
    latest: dict[Shape | None, _Group] = {}
    stored: set[Var] = set()

    def may_join(var: Var, group: _Group, reduced: Shape | None) -> bool:
        if reduced is not None and (group.has_product or group.reduced not in (None, reduced)):
            return False
        for x in var.args:  # a result of the same loop is ready element by element, but not as a view or a reduction
            source = home.get(root := layout[x].root)
            if source is group and (root is not x or x.op in _REDUCTIONS):
                return False
            if source and source.position > group.position:
                return False
        return len(group.members) < limit

    # Arithmetic on Python numbers depends on nothing else. Done first, it splits no run of kernels.
    early: dict[Var, None] = {}
    for var in work:
        if var not in formulas and all(x.weak and (x.op is None or x in early) for x in var.args):
            early[var] = None
    for var in early | dict.fromkeys(work):
        shape = reduced = None
        if var in formulas:
            shape = var.args[0].shape if var.op is EXPECT else var.shape
        elif var.op in _REDUCTIONS and has_elements(var, *var.args):
            shape, reduced = var.args[0].shape, var.static["axis"]
        group = latest.get(shape)
        if var.op is ITEM:
            group = home[var.args[0]]
        elif shape is None or not group or not may_join(var, group, reduced):
            has_product = is_product(var)
            group = _Group(len(groups), var.shape if has_product else shape, has_product=has_product)
            groups.append(group)
            latest[group.shape] = group
        group.members.append(var)
        home[var] = group
        if reduced is not None:
            group.reduced = reduced
        for x in var.args:
            if home.get(x) is not group:
                stored.add(layout[x].root)
    return groups, stored


def _body(
    members: list[Var], shape: Shape, formulas: dict[Var, Formula], stored: set[Var], layout: Layout
) -> tuple[list[Var], Body, list[Place]]:
    """The work of one loop, and the places that it reads and writes. Only the `stored` results go to memory."""
    computed = [var for var in members if var in formulas]
    reductions = [var for var in members if var.op in _REDUCTIONS]
    read = [members[0]] if members[0].op is MATMUL else []
    inside = set(computed)
    loaded = dict.fromkeys(read + [x for var in computed + reductions for x in var.args if x not in inside])
    numbers = {var: k for k, var in enumerate([*loaded, *computed])}
    written = [var for var in read + computed if var in stored and var.op is not EXPECT]
    places = [layout[var].stretched(shape) for var in (*loaded, *written)]
    results = [(numbers[var], var.dtype, "=") for var in written]
    for var in reductions:
        kept = tuple(1 if k in var.static["axis"] else n for k, n in enumerate(shape))
        places.append(whole(var, kept).stretched(shape))
        results.append((numbers[var.args[0]], var.dtype, _REDUCTIONS[var.op]))
    lines = [(formulas[var], tuple([numbers[x] for x in var.args])) for var in computed]
    return members, Body(tuple([var.dtype for var in loaded]), tuple(lines), tuple(results)), places
