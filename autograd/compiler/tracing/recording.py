"""One traced call of a function, which can be made again on other arguments, or on a batch of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...arrays.history import IDENTITY, LOST, ancestry, operands_of
from ...arrays.hooks import tracing
from ...arrays.inputs import value_of
from ...arrays.parts import PUT
from ...arrays.places import is_small
from ...arrays.tensor import Tensor, tensor_on, wrap
from ...arrays.views import layout_of
from ...engine.graph import Node
from ...engine.modes import current
from ...engine.primitive import node_of
from ...transforms.pullback import as_it_was
from .batching import Rows, apply_to_rows, write_to_rows
from .inner import InnerTrace
from .program import EXPECT, Program, Var, prune
from .traced import Traced


class Example(NamedTuple):
    """What a traced function gets for one argument."""

    value: Any
    is_tensor: bool
    is_tracked: bool

    @staticmethod
    def of(x: Any) -> "Example":
        value: Any = value_of(x)
        value = value.settled().copy("K").example if type(value) is Traced else value
        is_tensor = isinstance(x, Tensor)
        return Example(value, is_tensor, is_tensor and current().recording and node_of(x).needs_grad)

    def row(self, k: int) -> "Example":
        return self._replace(
            value=self.value[k].copy() if len(self.value) else np.ones(self.value.shape[1:], self.value.dtype)[()]
        )


class RowFails(ValueError):
    """A check does not hold in the row `args[1]` of a batch."""


class Recording:
    """The program knows the values, and the graph knows where gradients flow and by which rules. It keeps both.

    `free` is all that the call used from outside that varies or needs a gradient. It follows the arguments.
    """

    def __init__(
        self, f: Callable[..., Sequence[Any]], examples: Sequence[Example], trace: InnerTrace, run: Callable[[Any], Any]
    ) -> None:
        """`run` calls a function in the trace."""
        self.trace = trace
        inputs: list[Any] = [trace.input(example.value) for example in examples]
        self.arguments = [
            Node(x.copy("K"), IDENTITY if e.is_tracked else None) for x, e in zip(inputs, examples, strict=True)
        ]
        self.is_tracked = [example.is_tracked for example in examples]
        stand_ins = [
            (tensor_on(node) if e.is_tracked else wrap(node.out)) if e.is_tensor else x
            for x, node, e in zip(inputs, self.arguments, examples, strict=True)
        ]
        self.is_tensor: list[bool] = []

        def call() -> list[Node]:
            results = f(*stand_ins)
            trace.check_loans()
            self.is_tensor += [isinstance(y, Tensor) for y in results]
            return [node_of(y) if isinstance(y, Tensor) else Node(value_of(y).copy("K")) for y in results]

        self.outputs: list[Node] = run(call)
        self.results = [trace.take(node.out).variable for node in self.outputs]
        self._find_graph()
        self.free += trace.captured.values()

    def _find_graph(self) -> None:
        """`steps` are the Nodes through which a gradient can reach an argument or a Node from outside."""
        trace, reached = self.trace, {node for node in self.arguments if node.needs_grad}
        self.steps: list[tuple[Node, list[Any]]] = []  # each with a Node or a Var for each operand
        self.outside: list[Node] = []
        self.free: list[Any] = []
        inside: set[Node] = set(self.arguments)

        def source(node: Node, value: Any) -> Any:
            if node.needs_grad and node not in inside and node not in reached:
                reached.add(node)
                self.outside.append(node)
                self.free.append(as_it_was(node, value))
            return node if node in reached else constant(value)

        def constant(value: Any) -> Any:
            is_number = type(value) is Traced and value.variable.weak and not trace.owns(value)
            return value if is_number or type(value) is not Traced else trace.take(value).variable

        for node in ancestry(self.outputs, trace.start):
            outs = node.out if isinstance(node.out, tuple) else [node.out]  # a loop has several
            is_own = any(map(trace.owns, (*outs, *node.values))) or any(x in inside for x in node.parents.values())
            if is_own and node not in inside:
                inside.add(node)
                operands, parents = operands_of(node), node.parents
                sources = [source(parents[i], x) if i in parents else constant(x) for i, x in enumerate(operands)]
                if node.op is LOST or any(isinstance(x, Node) for x in sources):
                    reached.add(node)
                    self.steps.append((node, sources if node.parents else [constant(node.out)]))
        self.sources = [source(node, node.out) for node in self.outputs]

    def program(self) -> Program:
        """The values alone, from the arguments and then the captured stand-ins that are needed."""
        program = prune(self.trace.body, self.trace.inputs, self.results)
        count, needed = len(self.arguments), set(program.inputs)
        program.inputs = [var for k, var in enumerate(self.trace.inputs) if k < count or var in needed]
        return program

    def __call__(self, operands: Sequence[Rows]) -> list[Rows]:
        """The results for these arguments and free values, with a graph wherever they have one."""
        with np.errstate(all="ignore" if self.trace.silences_warnings else None):
            return self._replay(operands)

    def _replay(self, operands: Sequence[Rows]) -> list[Rows]:
        count, last = len(self.arguments), len(self.arguments) + len(self.outside)
        wanted = [x for sources in (self.sources, *(x for _, x in self.steps)) for x in sources if type(x) is Var]
        program = prune(self.trace.body, self.trace.inputs, wanted)
        inputs = dict(zip(self.trace.inputs, (*operands[:count], *operands[last:]), strict=True))
        values = interpret(program, [inputs[var]._replace(value=value_of(inputs[var].value)) for var in program.inputs])
        known: dict[Any, Rows] = dict(
            zip((*wanted, *self.arguments, *self.outside), (*values, *operands), strict=False)
        )

        def rows(source: Any) -> Rows:
            return known[source] if isinstance(source, Node | Var) else Rows(source)

        owners, last_users = self._sharing()
        for node, sources in self.steps:
            given = [*map(rows, sources)]
            is_spare = node.op is PUT and isinstance(sources[0], Node) and last_users.get(sources[0]) is node
            if node.op is LOST:
                known[node] = given[0]._replace(value=tensor_on(Node(given[0].value, LOST)))
            elif is_spare and (x := write_to_rows(*given, **node.static)):
                known[node] = x
            else:
                x = _repeat(given, node)
                may_follow = node in owners or not isinstance(x.value, Tensor)  # else no later write may show in it
                known[node] = x if may_follow else x._replace(value=tensor_on(node_of(x.value)))
        results = [*map(rows, self.sources)]
        return [
            y._replace(value=wrap(y.value)) if is_tensor and not isinstance(y.value, Tensor) else y
            for y, is_tensor in zip(results, self.is_tensor, strict=True)
        ]

    def _sharing(self) -> tuple[dict[Node, Node], dict[Node, Node | None]]:
        """For each write and each large view of one, that write; and the last step to need each, which may reuse it."""
        owners: dict[Node, Node] = {}
        last_users: dict[Node, Node | None] = {}
        for node, sources in [*self.steps, (None, self.sources)]:
            used = [owners[x] for x in sources if isinstance(x, Node) and x in owners]
            last_users |= dict.fromkeys(used, node)
            if node and node.op is PUT:
                owners[node] = node
            elif used and node and node.op and node.op.facts.views and not is_small(node.out.size, used[0].out.size):
                owners[node] = used[0]
        return owners, last_users


def _repeat(operands: list[Rows], node: Node) -> Rows:
    op = node.op
    assert op is not None
    if not op.facts.smooth or all(x.count is None for x in operands):
        return apply_to_rows(op, operands, node.static, node.out.shape)

    def steps(*values: Any) -> list[Any]:
        prepared = op.prepare(*values, **node.static) if op.prepare else ()
        return [op.forward(*values, *prepared, **node.static)]

    examples = [Example.of(x.value) if x.count is None else Example.of(x.value).row(0) for x in operands]
    inside = Recording(steps, examples, trace := InnerTrace("vmap"), trace.run)
    return inside([*operands, *map(Rows, inside.free)])[0]


def interpret(program: Program, inputs: Sequence[Rows]) -> list[Rows]:
    """Run a program op by op, letting go of each value after its last use."""
    known = dict(zip(program.inputs, inputs, strict=True))
    last_user = {arg: var for var in program.body for arg in var.args} | dict.fromkeys(program.outputs)
    for var in program.body:
        assert var.op is not None
        operands = [known.get(arg) or Rows(arg.value) for arg in var.args]
        if var.op is EXPECT:
            _expect(operands[0].value == var.static["value"])
        else:
            known[var] = apply_to_rows(var.op, operands, var.static, var.shape)
        for arg in var.args:
            if last_user[arg] is var:
                known.pop(arg, None)
    return [known.get(var) or Rows(var.value) for var in program.outputs]


def _expect(holds: Any) -> None:
    trace = tracing()
    all_hold: Any = np.all(holds)
    if not (all_hold if trace is None else trace.expect(all_hold)):
        raise RowFails("an input fails a check", int(np.argmin(layout_of(holds))))
