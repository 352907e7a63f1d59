"""Order the program into steps, with elementwise ops of one shape sharing a loop."""

from dataclasses import dataclass

from ..program import Program, Var
from .layout import Layout
from .loops import Kernel, elementwise, formula, standalone
from .products import product

# Compiling a distinct kernel costs about as much as this many lines in it, and 1,000 lines take about 2 s.
# A costly program is tried with shorter loops, more of which are alike, so no trace can stall the compiler.
_LINES_PER_KERNEL, _CHEAP_LINES, _MAX_LINES = 30, 2500, 8000
_OPS_PER_LOOP = (64, 8, 1)


@dataclass
class Step:
    """Variables computed together: by kernels, or, with no kernels, one variable by a NumPy call."""

    results: list[Var]
    kernels: list[Kernel]


def schedule(program: Program, layout: Layout) -> list[Step] | None:
    """The steps, or None if even the shortest loops would take too long to compile."""
    work = [var for var in program.body if not layout.is_view(var)]
    fusable = {var for var in work if formula(var)}
    others = {
        var: Step([var], product(var, layout) or standalone(var, layout) or []) for var in work if var not in fusable
    }
    best, lowest = None, _MAX_LINES
    for limit in _OPS_PER_LOOP:
        groups = _group(work, fusable, layout, limit)
        home = {var: k for k, group in enumerate(groups) for var in group}
        stored = {layout[arg].root for var in work for arg in var.args if home.get(arg) != home[var]}
        stored.update(program.outputs)
        steps = [others.get(group[0]) or Step(group, [elementwise(group, stored, layout)]) for group in groups]
        sources = {kernel.source for step in steps for kernel in step.kernels}
        cost = sum(_LINES_PER_KERNEL + source.count("\n") for source in sources)
        if cost < lowest:
            best, lowest = steps, cost * 2 // 3  # shorter loops run slower, so they must save a lot
        if cost <= _CHEAP_LINES:
            break
    return best


def _group(work: list[Var], fusable: set[Var], layout: Layout, limit: int) -> list[list[Var]]:
    """Each elementwise op joins the latest loop of its shape, if all that it reads is ready by then."""
    # Arithmetic on Python numbers depends on nothing else. Done first, it splits no run of kernels.
    groups: list[list[Var]] = []
    home: dict[Var, int] = {}
    for var in work:
        if var not in fusable and all(x.weak and (x.op is None or x in home) for x in var.args):
            home[var] = len(groups)
            groups.append([var])
    latest: dict[tuple[int, ...], int] = {}
    for var in work:
        if var in home:
            continue
        k = latest.get(var.shape, -1) if var in fusable else -1
        # A result of the same loop is ready element by element, but not when seen through a view.
        ready = all(home.get(arg) == k or home.get(layout[arg].root, -1) < k for arg in var.args)
        if k < 0 or not ready or len(groups[k]) >= limit:
            k = len(groups)
            groups.append([])
            if var in fusable:
                latest[var.shape] = k
        groups[k].append(var)
        home[var] = k
    return groups
