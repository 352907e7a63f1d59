"""The module that `explain` returns: the same trace and rules as `jit`, written for a reader."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import as_operand
from ..core.caller import argument_names
from ..core.complex import check_real
from ..core.dispatch import FUNCTIONS
from ..core.graph import Node, ancestry, sweep
from ..core.masks import engine_pull, summed
from ..core.mode import using
from ..core.registry import HELPERS
from ..core.tensor import Tensor
from ..transforms.derivatives import as_output
from ..transforms.pullback import variable
from ..transforms.tree import leaves, paths, rebuild, tree_map
from .doubles import Input, OuterTrace
from .guards.state import State
from .program import Var, prune, separate_outputs
from .source import Writer, literal


def _symbol(name: str | None) -> str | None:
    return getattr(name, "symbol", None) or name


class Explanation(Writer):
    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...]) -> None:
        super().__init__()
        self.trace = OuterTrace(inline_custom=True)
        self.arguments: list[tuple[str, Any]] = []  # each with its tree of variables
        self.parameters: list[Input] = []
        self.constants: list[str] = []
        self.fresh("value_and_grad")
        # Outside Tensors are read before the trace starts, so that an argument is not taken for a parameter.
        args = tree_map(lambda x: x.numpy() if isinstance(x, Tensor) else x, args)
        self.state = State(bind=lambda thing: "")
        self.state.walk(f, "f")
        try:
            with using(recording=True, transforming=True):
                self.value, self.gradients = self.state.run(self.trace, lambda: self.differentiate(f, args))
        finally:
            self.state.restore()  # or stand-ins would stay wherever the function stored its results

    def differentiate(self, f: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Var, list[Var]]:
        variables: list[Node] = []
        inputs: list[object] = []

        def stand_in(x: Any) -> Any:
            if not (isinstance(x, float | complex) or hasattr(x, "__array__")):
                inputs.append(x)
                return x
            traced = self.trace.input(as_operand(x) if hasattr(x, "__len__") else as_operand(x)[()])
            inputs.append(traced.variable)
            if traced.dtype.kind in "iub":
                return traced
            variables.append((tensor := variable(traced)).node)
            return tensor

        traced_args = tree_map(stand_in, args)
        self.arguments = list(zip(argument_names(f, len(args)), rebuild(args, inputs), strict=True))
        root = as_output(f(*traced_args))
        if root.out.size != 1:
            raise ValueError(f"explain needs a scalar result, and the function returned shape {root.out.shape}; sum it")
        check_real(root.out)
        self.forward_length = len(self.trace.body)
        self.find_parameters()
        self.name_arguments()
        self.name_results(root)
        found = {}
        for node, g in sweep({root: np.ones(root.out.shape, root.out.dtype)}, engine_pull()):
            if isinstance(node.out, tuple):  # a scan, whose results each have a Node of their own
                continue
            found[node] = var = self.var(summed(g))
            if var.name is None and var.op is not None and (name := self.var(node.out).name):
                var.name = f"d_{name}"
        targets = [*variables, *self.parameters]
        return self.var(root.out), [found.get(x) or self.var(np.zeros(x.out.shape, x.out.dtype)) for x in targets]

    def find_parameters(self) -> None:
        """A model's parameters go in its own order, and otherwise the oldest goes first."""
        places: dict[Node, tuple[int, int, str]] = {}
        for model in self.state.reached(object):
            if hasattr(type(model), "named_parameters") and (named := model.named_parameters()):
                age = min(p.node.order for _, p in named)
                places = {p.node: (age, k, path) for k, (path, p) in enumerate(named)} | places
        nodes = [double.first for double in self.trace.doubles.values()]
        place = {x: places.get(x.original, (x.original.order, 0, "parameter")) for x in nodes}
        for node in sorted(place, key=place.__getitem__):
            var = node.first_value.variable
            if not node.needs_grad:
                var.name, var.value = _symbol(node.name), node.first_value.example
            elif node.op is None:
                var.name = _symbol(node.name) or place[node][2]
                self.parameters.append(node)
            else:
                self.trace.refuse("the function uses a Tensor that was computed outside it", "Compute it inside")

    def var(self, value: object) -> Var:
        return self.trace.take(value).variable

    def name_arguments(self) -> None:
        for name, tree in self.arguments:
            for path, x in zip(paths(tree, name), leaves(tree), strict=True):
                if isinstance(x, Var):
                    x.name = path

    def name_results(self, root: Node) -> None:
        """A result takes the user's name, or its op's; what an op prepares takes the name in the op's own code."""
        nodes = [node for node in ancestry([root]) if node.edges and not isinstance(node.out, tuple)]
        for node in nodes:
            if node.name and (var := self.var(node.out)).op is not None:
                var.name = _symbol(node.name)
        if (value := self.var(root.out)).op is not None:
            value.name = value.name or "value"
        for node in nodes:
            var = self.var(node.out)
            assert node.op is not None
            if var.name is None and var.op is not None and not var.is_view and var.op not in _OBVIOUS:
                var.name = node.op.name
            if node.op.prepare is not None:
                for name, x in zip(argument_names(node.op.forward, len(node.values)), node.values, strict=True):
                    if (part := self.var(x)).op is not None and part.name is None and not name[1:].isdigit():
                        part.name = name

    def constant(self, var: Var) -> str:
        text = literal(var.value)
        if len(text) <= 30 and var.name is None:
            return text
        name = self.fresh(var.name or "constant")
        self.constants.append(f"{name} = {text}")
        return name

    def unpack(self, tree: Any, where: str) -> list[str]:
        """Statements that take the variables out of a nested argument, and hold the rest to their values."""
        if isinstance(tree, (dict, list, tuple)):
            keys = list(tree) if isinstance(tree, dict) else range(len(tree))
            return [line for key in keys for line in self.unpack(tree[key], f"{where}[{_plain(key)}]")]
        if isinstance(tree, Var):
            return [f"{self.name(tree)} = {where}"]
        if type(tree) in (int, bool, str, type(None)):
            return [f"if {where} != {tree!r}: raise ValueError({f'this code was written for {where} = {tree!r}'!r})"]
        return []

    def module(self) -> str:
        program = prune(self.trace.body, self.trace.inputs, [self.value, *self.gradients])
        separate_outputs(program)
        signature, described, lines = [], [], []
        for name, x in [*self.arguments, *(("", p) for p in self.parameters)]:
            if isinstance(x, (Var, Input)):
                signature.append(self.name(var := x if isinstance(x, Var) else x.first_value.variable))
                path = f", {_plain(str(x.name))}" if not name and x.name and x.name != signature[-1] else ""
                described.append(f"# {signature[-1]}: {var.dtype} {var.shape}{path}")
                if not var.shape:
                    lines.append(f"{signature[-1]} = np.{var.dtype.type.__name__}({signature[-1]})")
            else:
                signature.append(self.fresh(name))
                lines += self.unpack(x, signature[-1])

        forward = set(self.trace.body[: self.forward_length])
        for var in program.body:  # what both passes use is worth a line in the forward one
            for arg in var.args if var not in forward else ():
                if arg in forward and not arg.is_view:
                    arg.name = arg.name or "v"
        for var, target in zip(program.outputs[1:], self.gradients, strict=True):
            var.name = var.name or target.name
        statements = self.lines(program.body, program.outputs)
        width = min(max(map(len, statements.values()), default=0), 64)
        for title, part in (("Forward", True), ("Backward: d_x is the derivative of the value by x", False)):
            lines += ["", f"# {title}"]
            for var, statement in statements.items():
                if (var in forward) is part:
                    lines.append(statement if var.dtype is None else f"{statement:<{width}}  # {var.shape}")
        value, *gradients = map(self.operand, program.outputs)
        lines += ["", f"return {value}, ({', '.join(gradients)}{',' * (len(gradients) == 1)})"]

        body = "\n".join(f"    {line}".rstrip() for line in [*described, *lines])
        called = {
            node.id
            for node in ast.walk(ast.parse("\n".join([*self.definitions, "def f():", body])))
            if isinstance(node, ast.Name)
        }
        helpers = [_helper_source(function) for name, function in HELPERS.items() if name in called]
        parts = ["import numpy as np" + "".join(f"\n\n{line}" for line in self.constants), *helpers, *self.definitions]
        return "\n\n\n".join([*parts, f"def value_and_grad({', '.join(signature)}):\n{body}"]) + "\n"


_OBVIOUS = {FUNCTIONS[f] for f in (np.add, np.subtract, np.multiply, np.divide, np.negative, np.power, np.matmul)}


def _plain(key: Any) -> str:
    """A dict key or a name as a literal, which no text can break out of."""
    if type(key) not in (str, int):
        raise TypeError(f"explain needs dict keys that are strings or integers, and got {key!r}")
    return repr(key)


def _helper_source(function: Callable[..., Any]) -> str:
    """Without the decorator and the annotations, which name things of ours."""
    definition = ast.parse(inspect.getsource(function)).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list, definition.returns = [], None
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(definition)
