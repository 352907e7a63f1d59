"""The module that `explain` returns: the same trace and rules as `jit`, written for a reader."""

import ast
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import as_operand
from ..core.caller import argument_names
from ..core.graph import Node, ancestry, sweep
from ..core.mode import using
from ..core.tensor import Tensor
from ..ops.registry import HELPERS
from ..transforms.derivatives import as_output
from ..transforms.pullback import variable
from ..transforms.tree import leaves, paths, tree_map
from .guards.state import State
from .program import Var, prune, separate_outputs
from .source import Writer, literal
from .trace import Trace, Traced


def _symbol(name: str | None) -> str | None:
    return getattr(name, "symbol", None) or name


class Explanation(Writer):
    def __init__(self, f: Callable[..., Any], args: tuple[Any, ...]) -> None:
        super().__init__()
        self.trace = Trace(inline_custom=True)
        self.arguments: list[tuple[str, Any]] = []  # each with its tree of variables
        self.parameters: list[Tensor] = []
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
        variables: list[Tensor] = []

        def stand_in(x: Any) -> Any:
            if not (isinstance(x, float) or hasattr(x, "__array__")):
                return x
            traced = self.trace.input(as_operand(x))
            if traced.dtype.kind != "f":
                return traced
            variables.append(variable(traced))
            return variables[-1]

        traced_args = tree_map(stand_in, args)
        self.arguments = list(zip(argument_names(f, len(args)), traced_args, strict=True))
        out = as_output(f(*traced_args))
        if out.size != 1:
            raise ValueError(f"explain needs a scalar result, and the function returned shape {out.shape}; sum it")
        self.forward_length = len(self.trace.body)
        self.find_parameters()
        self.name_arguments()
        self.name_results(out)
        targets = variables + self.parameters
        found = {}
        for tensor, g in sweep([(out, self.trace.constant(np.ones(out.shape, out.dtype)))]):
            found[tensor._order] = g
            of = self.var(tensor)
            if (var := self.trace.constant(g).variable).name is None and var.op is not None and of.name:
                var.name = f"d_{of.name}"
        gradients = [found.get(x._order, np.zeros(x.shape, x.dtype)) for x in targets]
        return self.var(out), [self.trace.constant(g).variable for g in gradients]

    def find_parameters(self) -> None:
        """A model's parameters go in its own order, and otherwise the oldest goes first."""
        places: dict[Tensor, tuple[int, int, str]] = {}
        for model in self.state.reached(object):
            if hasattr(type(model), "named_parameters") and (named := model.named_parameters()):
                age = min(-p._order for _, p in named)
                places = {p: (age, k, path) for k, (path, p) in enumerate(named)} | places
        place = {x: places.get(x.original, (-x.original._order, 0, "parameter")) for x in self.trace.doubles.values()}
        for double in sorted(place, key=place.__getitem__):
            var = double.first_value.variable
            if not double._needs_grad:
                var.name, var.value = _symbol(double.name), double.first_value._value
            elif double.original._node is None:
                var.name = _symbol(double.name) or place[double][2]
                self.parameters.append(double)
            else:
                self.trace.refuse("the function uses a Tensor that was computed outside it", "Compute it inside")

    def var(self, x: Any) -> Var:
        return self.trace.constant(x._value if isinstance(x, Tensor) else x).variable

    def name_arguments(self) -> None:
        for name, tree in self.arguments:
            for path, x in zip(paths(tree, name), leaves(tree), strict=True):
                if isinstance(x, (Tensor, Traced)):
                    self.var(x).name = path

    def name_results(self, out: Tensor) -> None:
        """A result takes the user's name, or its op's; what an op prepares takes the name in the op's own code."""
        tensors = [tensor for tensor in ancestry([out]) if tensor._node is not None]
        for tensor in tensors:
            if tensor.name and (var := self.var(tensor)).op is not None:
                var.name = _symbol(tensor.name)
        if self.var(out).op is not None:
            self.var(out).name = self.var(out).name or "value"
        for tensor in tensors:
            node, var = Node(*tensor._node), self.var(tensor)
            if var.name is None and var.op is not None and not var.is_view and var.op.name not in _OBVIOUS:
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
        if isinstance(tree, (Tensor, Traced)):
            return [f"{self.name(self.var(tree))} = {where}"]
        if type(tree) in (int, bool, str, type(None)):
            return [f"if {where} != {tree!r}: raise ValueError({f'this code was written for {where} = {tree!r}'!r})"]
        return []

    def module(self) -> str:
        program = prune(self.trace.body, self.trace.inputs, [self.value, *self.gradients])
        separate_outputs(program)
        signature, described, lines = [], [], []
        for name, x in [*self.arguments, *(("", p) for p in self.parameters)]:
            if isinstance(x, (Tensor, Traced)):
                signature.append(self.name(var := self.var(x)))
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
        called = {node.id for node in ast.walk(ast.parse(f"def f():\n{body}")) if isinstance(node, ast.Name)}
        helpers = [_helper_source(function) for name, function in HELPERS.items() if name in called]
        parts = ["import numpy as np" + "".join(f"\n\n{line}" for line in self.constants), *helpers]
        return "\n\n\n".join([*parts, f"def value_and_grad({', '.join(signature)}):\n{body}"]) + "\n"


_OBVIOUS = ("add", "subtract", "multiply", "divide", "negative", "power", "matmul")


def _plain(key: Any) -> str:
    """A dict key or a name as a literal, which no text can break out of."""
    if type(key) not in (str, int):
        raise TypeError(f"explain needs dict keys that are strings or integers, and got {key!r}")
    return repr(key)


def _helper_source(function: Any) -> str:
    lines = inspect.getsource(function).splitlines()[1:]  # without the decorator
    return "\n".join(line.partition("  # type: ")[0] for line in lines)
