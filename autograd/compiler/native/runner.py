"""The Python function that runs a scheduled program: runs of kernels, with NumPy calls between them."""

import textwrap
from array import array
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import accumulate, groupby
from math import prod
from typing import Any

import numpy as np

from ...engine.rules import MATMUL
from ...transforms.loops import COUNTED
from ..tracing import source
from ..tracing.program import EXPECT, SCAN, Program, Var, separate_outputs
from . import driver, machine
from .buffers import Buffers, share_scratch
from .fuse import Step, schedule
from .kernel import Kernel, Plan, define
from .layout import Layout

_GIL_RELEASED_FROM = 2**13  # elements that the kernels of a run touch, roughly
_THREADED_FROM = 8  # parts in a run's largest kernel; with fewer, passing data between cores can double the time
_MOST_CALLS_LISTED = 200  # of one run


def build(program: Program) -> tuple[Callable[..., Any], str]:
    layout = Layout()
    steps = list(schedule(program, layout))
    if not any(step.kernels or step.results[0].op is SCAN for step in steps):
        return source.build(program)
    return _Runner(program, layout, steps).build()


class _Runner(source.Writer):
    def __init__(self, program: Program, layout: Layout, steps: list[Step]) -> None:
        super().__init__()
        self.program, self.layout, self.steps = program, layout, steps
        self.code: list[str] = []
        self.listings: list[str] = []
        self.module: dict[str, str] = {}
        self.numbers: dict[Plan, int] = {}
        self.constants: list[Any] = []  # the arrays whose addresses are in the tables
        self.viewed: list[Var] = []  # those in scratch space that NumPy uses
        self.scratch, self.status = self.fresh("scratch"), self.fresh("status")
        self.recover = self.bind(driver.recover, "recover")
        self.outputs = [var for var in program.outputs if not var.weak]
        for var in program.inputs:
            name = self.name(var)
            if not (var.shape or var.weak):  # perhaps a NumPy scalar
                self.code.append(f"{name} = np.asarray({name})")
        self.text |= {var: self.fresh(var.name or "output") for var in self.outputs}
        in_python = (var for step in steps for var in step.results if var.weak or var.dtype is None)
        self.offsets, self.size = share_scratch([*map(self.uses, steps)], {*self.text, *in_python})

    def uses(self, step: Step) -> list[Var]:
        if step.kernels is None:
            return [*step.results, *(self.layout[arg].root for arg in step.results[0].args)]
        return [place.root for kernel in step.kernels for place in kernel.places]

    def operand(self, var: Var) -> str:
        """A view has no buffer, so it is made in Python when a NumPy call first needs it."""
        views = []
        while var not in self.text and self.layout[var].root is not var:
            views.append(var)
            var = var.args[0]
        if var not in self.text and var in self.offsets:
            self.viewed.append(var)
            self.name(var)
        for var in reversed(views):
            expression = self.expression(var)
            self.code.append(f"{self.name(var)} = {expression}")
        return super().operand(var)

    def numpy_call(self, var: Var) -> str:
        if var.op is EXPECT:
            return self.check(var)
        if var.weak or var.dtype is None:  # a Python number, or several results
            expression = self.expression(var)
            return f"{self.name(var)} = {expression}"
        target = self.operand(var)
        if var not in self.offsets:
            self.code.append(f"{target}.setflags(True)")  # an eager optimiser may have locked it meanwhile
        if var.op is MATMUL:
            return f"np.matmul({', '.join(map(self.operand, var.args))}, out={target})"
        return f"{target}[...] = {self.expression(var)}"

    def step(self, body: Program, name: str) -> tuple[list[str], list[str]]:
        """A loop that is no kernel runs in Python, over its compiled body. Then only NumPy can size a tape."""
        separate_outputs(body := Program(body.inputs, [*body.body], [*body.outputs]))
        run, listing = (source.build if any(x.static.get("length") == COUNTED for x in body.body) else build)(body)
        self.listings.append(f"each step of {name}:\n{textwrap.indent(listing, '    ')}")
        results, inputs = [self.fresh("y") for _ in body.outputs], ", ".join(self.text[x] for x in body.inputs)
        return [f"[{', '.join(results)}] = {self.bind(run, 'step')}({inputs})"], results

    def number(self, kernel: Kernel) -> int:
        """Equal plans share one number, and one function in the module."""
        number = self.numbers.get(kernel.plan)
        if number is None:
            number = self.numbers[kernel.plan] = len(self.numbers)
            define(self.module, kernel.plan, len(kernel.places), f"kernel{number}")
            head = f"kernel{number}({', '.join(f'p{k}: {x.root.dtype}' for k, x in enumerate(kernel.places))}):"
            self.listings.append("\n    ".join([head, *kernel.plan.show()]) + "\n")
        return number

    def run(self, name: str, kernels: list[Kernel]) -> tuple[Any, list[int]]:
        """Write the call of a run. Gives its table, and the cells in it that hold a kernel's number for its address."""
        roots = dict.fromkeys([x.root for kernel in kernels for x in kernel.places if x.root not in self.offsets])
        passed = sorted((root for root in roots if root.value is None), key=lambda root: not root.weak)
        bases = {root: (k, 0) for k, root in enumerate(passed, 1)}
        for root in roots.keys() - passed:
            self.constants.append(np.asarray(root.value, root.dtype, order="C"))
            bases[root] = (0, self.constants[-1].ctypes.data)
        elements = accumulate(prod(x.shape) + kernel.length for kernel in kernels for x in kernel.places)
        release = any(total >= _GIL_RELEASED_FROM for total in elements)
        threaded = any(kernel.plan.parts >= _THREADED_FROM for kernel in kernels)
        most_pointers = max(len(kernel.places) for kernel in kernels)
        table = array("q", [sum(root.weak for root in passed), most_pointers, release, threaded])
        cells = []
        for kernel in kernels:
            cells.append(len(table))
            table.extend((self.number(kernel), kernel.length, kernel.plan.parts, len(kernel.places)))
            for root, offset, _, _ in kernel.places:
                argument, start = bases.get(root) or (len(passed) + 1, self.offsets[root])
                table.extend((argument, start + offset * root.dtype.itemsize))
        table.append(0)

        self.code.append(f"# kernels in {name}:")
        self.code += [f"#   {self.show_call(kernel)}" for kernel in kernels[:_MOST_CALLS_LISTED]]
        if len(kernels) > _MOST_CALLS_LISTED:
            self.code.append(f"#   and {len(kernels) - _MOST_CALLS_LISTED:,} more")
        # A power of a negative float is complex, and must not pass for a float.
        texts = [f"float({self.text[x]})" if x.weak and x.op else self.text[x] for x in passed]
        args = ", ".join([*texts, self.scratch])
        self.code += [f"if {self.status} := {name}({args}):", f"    {self.recover}({self.status}, {name}, {args})"]
        return np.frombuffer(table, np.int64), cells

    def show_call(self, kernel: Kernel) -> str:
        names = []
        for root, offset, _, _ in kernel.places:
            if root.value is not None:
                name = "constant" if root.shape else str(root.value)
            else:
                name = f"at{self.offsets[root]}" if root in self.offsets else self.text[root]
            names.append(f"{name} + {offset}" if offset else name)
        length = f", length={kernel.length}" if kernel.length else ""
        return f"kernel{self.numbers[kernel.plan]}({', '.join(names)}{length})"

    def with_buffers(self, lines: list[str]) -> list[str]:
        """A call has its buffers to itself. One that fails does not put them back, and the next makes new ones."""
        outputs, viewed = ([Var(x.shape, x.dtype) for x in xs] for xs in (self.outputs, self.viewed))  # without history
        new = partial(Buffers, self.size, viewed, [self.offsets[x] for x in self.viewed], outputs)
        buffers, spare = self.fresh("buffers"), self.bind(deque(), "spare")
        head = [
            f"try: {buffers} = {spare}.pop()",
            f"except IndexError: {buffers} = {self.bind(new, 'Buffers')}()",
            f"{self.scratch} = {buffers}.scratch",
            f"[{', '.join(self.text[x] for x in self.outputs)}] = {buffers}.outputs()",
        ]
        if viewed:
            head.append(f"[{', '.join(self.text[x] for x in self.viewed)}] = {buffers}.views")
        return [*head, *lines, f"{spare}.append({buffers})"]

    def build(self) -> tuple[Callable[..., Any], str]:
        runs = {}
        for in_numpy, steps in groupby(self.steps, lambda step: step.kernels is None):
            if in_numpy:
                for var in (var for step in steps for var in step.results):
                    self.code.append(self.numpy_call(var))
            elif kernels := [kernel for step in steps for kernel in step.kernels or ()]:
                name = self.fresh("run")
                runs[name] = self.run(name, kernels)
        engine, addresses = machine.load(self.module, [f"kernel{k}" for k in self.numbers.values()])
        for name, (table, cells) in runs.items():
            table[cells] = np.array(addresses)[table[cells]]
            self.namespace[name] = driver.function(table, engine, self.constants)

        results = f"[{', '.join(map(self.operand, self.program.outputs))}]"
        function, listing = self.function(self.program, self.with_buffers(self.code), results)
        return function, "\n".join([listing, *self.listings])
