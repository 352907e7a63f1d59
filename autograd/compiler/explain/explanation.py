"""The module that `explain` returns: the same trace and rules as `jit`, written for a reader."""

import ast
import inspect
import sys
from collections.abc import Callable

import numpy as np

from ...arrays.caller import argument_names
from ...arrays.complex import check_real
from ...arrays.history import ancestry
from ...arrays.hooks import engine_pull, using
from ...arrays.inputs import as_operand
from ...arrays.parts import summed
from ...arrays.registry import HELPERS
from ...arrays.tensor import Tensor
from ...engine.broadcasting import Value
from ...engine.graph import Node, sweep
from ...transforms.derivatives import as_output
from ...transforms.pullback import variable
from ...transforms.tree import leaves, paths, rebuild, tree_map
from ..jit.guards.state import State
from ..tracing.doubles import Input
from ..tracing.program import EXPECT, Program, Var, prune, separate_outputs
from ..tracing.source import Writer, literal
from .reading import ReadingTrace, symbol


class Explanation(Writer):
    def __init__(self, f: Callable[..., object], args: tuple[object, ...]) -> None:
        super().__init__()
        self.trace = ReadingTrace(self)
        self.arguments: list[tuple[str, object]] = []  # each with its tree of variables
        self.parameters: list[Input] = []
        self.constants: list[str] = []
        self.derivative_by: dict[Var, Var] = {}  # for a gradient, the variable that it is named after
        self.transposes: dict[Var, Var] = {}  # the constant that each is the transpose of
        self.fresh("value_and_grad")
        # Outside Tensors are read before the trace starts, so that an argument is not taken for a parameter.
        args = tree_map(lambda x: x.numpy() if isinstance(x, Tensor) else x, args)
        self.state = State()
        self.state.walk(f, "f")
        with using(recording=True, transforming=True):
            self.value, self.gradients = self.state.run(self.trace, lambda: self.differentiate(f, args), once=True)

    def differentiate(self, f: Callable[..., object], args: tuple[object, ...]) -> tuple[Var, list[Var]]:
        variables: list[Node] = []
        inputs: list[object] = []

        def stand_in(x: Value) -> object:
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
        self.trace.caller = sys._getframe()
        try:
            root = as_output(f(*traced_args))
        finally:
            self.trace.caller = None
        if root.out.size != 1:
            raise ValueError(f"explain needs a scalar result, and the function returned shape {root.out.shape}; sum it")
        check_real(root.out)
        self.forward = set(self.trace.body)
        self.find_parameters()
        nodes = [node for node in ancestry([root]) if not isinstance(node.out, tuple)]  # a scan's results follow it
        self.name_inputs()
        self.trace.name_results(nodes)
        owners, targets, found = self.trace.owners(nodes), [*variables, *self.parameters], {}
        for node, g in sweep({root: np.ones(root.out.shape, root.out.dtype)}, engine_pull()):
            named = self.trace.var_of(node.out) if node in owners else None
            if (named and named.name) or not node.parents:
                found[node] = var = self.trace.var(summed(g))
                if named and named.name and var.op and var not in self.forward:
                    var.name = "d"  # which `name` completes
                    self.derivative_by.setdefault(var, named)
        return self.trace.var(root.out), [
            found.get(x) or self.trace.var(np.zeros(x.out.shape, x.out.dtype)) for x in targets
        ]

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
                var.name, var.value = symbol(node.name), node.first_value.example
            elif node.op is None:
                var.name = symbol(node.name) or place[node][2]
                self.parameters.append(node)
            else:
                self.trace.refuse("the function uses a Tensor that was computed outside it", "Compute it inside")

    def name_inputs(self) -> None:
        for name, tree in self.arguments:
            for path, x in zip(paths(tree, name), leaves(tree), strict=True):
                if isinstance(x, Var):
                    x.name = name if x is tree else self.trace.names.get(x, (0, path))[1]
        for name, array in self.trace.arrays.values():
            var = self.trace.var(array)
            var.name = var.name or name
            if array.ndim == 2:  # the backward pass uses X.T, which the trace has worked out
                self.transposes[self.trace.var(array.T)] = var

    def name(self, var: Var) -> str:
        """`d_x` is kept for the derivative by `x`, whatever suffix `x` has come to have."""
        if (of := self.text.get(self.derivative_by.get(var, var), "")).isidentifier():
            self.text[var] = f"d_{of}"
            return self.text[var]
        name = super().name(var)
        while f"d_{name}" in self._taken:
            name = super().name(var)
        self._taken.add(f"d_{name}")
        return name

    def constant(self, var: Var) -> str:
        if var.name is None and var in self.transposes:
            return f"{self.operand(self.transposes[var])}.T"
        text = literal(var.value)
        if len(text) <= 30 and var.name is None:
            return text
        name = self.fresh(var.name or "constant")
        self.constants.append(f"{name} = {text}")
        return name

    def unpack(self, tree: object, where: str, lines: list[str], checks: list[str]) -> None:
        """Add the statements that take the variables out of a nested argument, and hold the rest to their values."""
        if isinstance(tree, (dict, list, tuple)):
            for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
                if isinstance(item, Var) and isinstance(key, str) and item not in self.trace.names:
                    item.name = key
                self.unpack(item, f"{where}[{_plain(key)}]", lines, checks)
        elif isinstance(tree, Var):
            lines.append(f"{self.name(tree)} = {where}")
        elif type(tree) in (int, bool, str, type(None)):
            message = f"this code was written for {where} = {tree!r}"
            checks.append(f"if {where} != {tree!r}: raise ValueError({message!r})")

    def opening(self) -> tuple[list[str], list[str], list[str]]:
        """The function's arguments, its first lines, and the checks of the arguments that must not change."""
        inputs = [*self.arguments, *((p.name, p.first_value.variable) for p in self.parameters)]
        signature = [self.name(x) if isinstance(x, Var) else self.fresh(name) for name, x in inputs]
        comments: list[str] = []
        lines: list[str] = []
        checks: list[str] = []
        for (known_as, x), name in zip(inputs, signature, strict=True):
            if isinstance(x, Var):
                alias = "" if known_as in (None, name) else f", {str(known_as)!r}"
                comments.append(f"# {name}: {x.dtype} {x.shape}{alias}")
                lines += [] if x.shape else [f"{name} = np.{x.dtype.type.__name__}({name})"]
            else:
                self.unpack(x, name, lines, checks)
        return signature, comments + lines, checks

    def passes(self, program: Program) -> tuple[list[str], list[str], list[str]]:
        """The statements of the forward pass, of the backward pass, and those that only the checks need."""
        needed = set(prune([var for var in program.body if var.op is not EXPECT], [], program.outputs).body)
        for var in needed - self.forward:  # what both passes use is worth a line in the forward one
            for arg in var.args:
                if arg in self.forward and not arg.is_view:
                    arg.name = arg.name or "v"
        statements = self.lines(program.body, program.outputs)
        width = max((len(text) for var, text in statements.items() if var in needed and len(text) <= 64), default=0)
        forward: list[str] = []
        backward: list[str] = []
        checks: list[str] = []
        for var, text in statements.items():
            section = forward if var in self.forward else backward
            line = text if var.dtype is None else f"{text:<{width}}  # {var.shape}"
            (section if var in needed else checks).append(line)
        return forward, backward, checks

    def module(self) -> str:
        program = prune(self.trace.body, self.trace.inputs, [self.value, *self.gradients])
        separate_outputs(program)
        signature, lines, fixed = self.opening()
        forward, backward, checks = self.passes(program)
        lines += ["", "# Forward", *forward, "", "# Backward: d_x is the derivative of the value by x", *backward]
        if fixed or checks:
            lines += ["", "# Checks that the inputs suit this code", *fixed, *checks]
        value, *gradients = map(self.operand, program.outputs)
        lines += ["", f"return {value}, ({', '.join(gradients)}{',' if len(gradients) == 1 else ''})"]
        main = "\n".join([f"def value_and_grad({', '.join(signature)}):", *(f"    {x}".rstrip() for x in lines)])

        functions = [*self.definitions, main]
        used = _names(functions)
        functions[:0] = [f"def {name}{text}" for text, name in self.trace.helpers.items() if name in used]
        used |= _names(functions[:-1])
        functions[:0] = [_helper_source(name, f) for name, f in HELPERS.items() if name in used and callable(f)]
        imports = "import numpy as np\nimport scipy" if "scipy" in used else "import numpy as np"
        return "\n\n\n".join(["\n\n".join([imports, *self.constants]), *functions]) + "\n"


def _names(sources: list[str]) -> set[str]:
    return {node.id for source in sources for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _plain(key: object) -> str:
    """A dict key or a name as a literal, which no text can break out of."""
    if type(key) not in (str, int):
        raise TypeError(f"explain needs dict keys that are strings or integers, and got {key!r}")
    return repr(key)


def _helper_source(name: str, function: Callable[..., object]) -> str:
    """Without the decorator and the annotations, which name things of ours."""
    definition = ast.parse(inspect.getsource(getattr(function, "func", function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.name, definition.decorator_list, definition.returns = name, [], None
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(definition)
