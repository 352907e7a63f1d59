"""The Python function that runs a scheduled program: runs of kernels, with NumPy calls between them."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from .. import source
from ..program import EXPECT, Program, Var
from .buffers import Buffers
from .fuse import Step, schedule
from .layout import Layout
from .loops import Kernel
from .machine import Address, link


def build(program: Program) -> tuple[Callable[..., Any], str]:
    """The program as a Python function of its inputs, and the source of that function and its kernels."""
    layout = Layout(program)
    steps = schedule(program, layout)
    if not steps or not any(step.kernels for step in steps):
        return source.build(program)
    return _Runner(program, layout, steps).build()


def _share_scratch(steps: list[Step], layout: Layout, outputs: list[Var]) -> tuple[dict[Var, int], list[Var]]:
    """A scratch buffer for each intermediate result. One is used again after the last step that reads it."""
    last_read = {layout[arg].root: k for k, step in enumerate(steps) for var in step.results for arg in var.args}
    slot_of: dict[Var, int] = {}
    slots: list[Var] = []
    free, freed_after = defaultdict(list), defaultdict(list)  # type: ignore[var-annotated]
    skip = set(outputs)
    for k, step in enumerate(steps):
        written = {root for kernel in step.kernels for root, _ in kernel.pointers}
        for var in [*step.results, *(space for kernel in step.kernels for space in kernel.workspace)]:
            if var not in skip and var.dtype is not None and not var.weak and (var in written or not step.kernels):
                if not (alike := free[var.shape, var.dtype]):
                    alike.append(len(slots))
                    slots.append(var)
                slot_of[var] = alike.pop()
                freed_after[last_read.get(var, k)].append(var)
        for var in freed_after.pop(k, ()):
            free[var.shape, var.dtype].append(slot_of[var])
    return slot_of, slots


class _Runner(source.Writer):
    def __init__(self, program: Program, layout: Layout, steps: list[Step]) -> None:
        super().__init__()
        self.program, self.layout, self.steps = program, layout, steps
        self.code: list[str] = []
        self.constants: list[Any] = []
        self.outputs = [var for var in program.outputs if not var.weak]
        slot_of, slots = _share_scratch(steps, layout, self.outputs)
        self.buffers = self.bind(Buffers(slots, self.outputs), "buffers")
        self.tuples = [self.fresh(name) for name in ("scratch", "outputs", "constants")]
        self.paths: dict[Var, tuple[int, ...]] = {var: (0, slot) for var, slot in slot_of.items()}
        self.paths |= {var: (1, k) for k, var in enumerate(self.outputs)}
        self.text |= {var: f"{self.tuples[group]}[{k}]" for var, (group, k) in self.paths.items()}
        for var in program.inputs:
            self.name(var)

    def operand(self, var: Var) -> str:
        """A view has no buffer, so it is made in Python when a NumPy call first needs it."""
        views = [var]
        while views[-1] not in self.text and self.layout.is_view(views[-1]):
            views.append(views[-1].args[0])
        for view in reversed(views[:-1]):
            expression = self.expression(view)
            self.code.append(f"{self.name(view)} = {expression}")
        return super().operand(var)

    def numpy_call(self, var: Var) -> str:
        assert var.op is not None
        if var.op is EXPECT:
            return self.check(var)
        expression = self.expression(var)
        if var not in self.paths:  # a Python number, or several results
            return f"{self.name(var)} = {expression}"
        target, name = self.text[var], var.op.name
        if self.paths[var][0] == 1:
            self.code.append(f"{target}.setflags(True)")  # an eager optimiser may have locked it meanwhile
        if (
            name == "matmul"
            and not var.op.custom
            and len(var.shape) == 2
            and len(var.args[0].shape) == len(var.args[1].shape)
        ):
            name = "dot"  # which has less overhead
        elif var.op.custom or not isinstance(getattr(np, name, None), np.ufunc) or not var.shape:
            return f"{target}[...] = {expression}"
        return f"np.{name}({', '.join(map(self.operand, var.args))}, out={target})"

    def address(self, root: Var, offset: int, passed: dict[Var, int]) -> Address:
        if root.value is not None and root not in self.paths:
            self.paths[root] = (2, len(self.constants))
            self.constants.append(np.asarray(root.value, order="C"))
        path = self.paths.get(root) or (passed.setdefault(root, len(self.tuples) + len(passed)),)
        return path, root.weak and root.value is None, offset * root.dtype.itemsize

    def build(self) -> tuple[Callable[..., Any], str]:
        scratch, outputs, constants = self.tuples
        runs: dict[str, list[tuple[Kernel, list[Address]]]] = {}
        numbers: dict[str, int] = {}  # of the distinct kernels, by source
        pointed_at = {root for step in self.steps for kernel in step.kernels for root, _ in kernel.pointers}
        for var in self.program.inputs:
            if var in pointed_at and not var.weak:
                convert = self.bind_once(np.ascontiguousarray if var.shape else np.asarray)
                self.code.append(f"{self.text[var]} = {convert}({self.text[var]})")
        self.code.append(f"{scratch}, {outputs} = {self.buffers}.take()")
        for native, steps in groupby(self.steps, lambda step: bool(step.kernels)):
            if not native:
                for step in steps:
                    self.code.append(self.numpy_call(step.results[0]))
                continue
            name, passed = self.fresh("run"), {}  # type: ignore[var-annotated]
            kernels = [kernel for step in steps for kernel in step.kernels]
            runs[name] = [
                (kernel, [self.address(*pointer, passed) for pointer in kernel.pointers]) for kernel in kernels
            ]
            self.code.append(f"# kernels {', '.join(str(numbers.setdefault(k.source, len(numbers))) for k in kernels)}")
            arguments = ", ".join([*self.tuples, *map(self.operand, passed)])
            self.code.append(f"if {name}(({arguments})): raise ValueError('an input fails a check')")
        results = (
            f"*{outputs}"
            if self.outputs == self.program.outputs
            else ", ".join(map(self.operand, self.program.outputs))
        )
        kept = self.fresh("results")  # taken before the buffers go back, or another thread would find them idle
        self.code.append(f"{kept} = [{results}]")
        self.code.append(
            f"{self.buffers}.spare_scratch.append({scratch}); {self.buffers}.spare_outputs.append({outputs})"
        )
        self.namespace[constants] = tuple(self.constants)
        self.namespace.update(zip(runs, link(list(runs.values())), strict=True))
        function, listing = self.function(self.program, self.code, kept)
        return function, "\n\n".join(
            [listing, *(text.replace("kernel", f"kernel{k}", 1) + "\n" for text, k in numbers.items())]
        )

    def bind_once(self, function: Any) -> str:
        name = f"_{function.__name__}"  # no variable's name starts with an underscore
        self.namespace[name] = function
        return name
