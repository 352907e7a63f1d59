"""Checking the engine's own gradients, and finding the rule to blame."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from ..arrays.history import IDENTITY, ancestry, copy_of, operands_of
from ..arrays.parts import PUT, summed
from ..arrays.tensor import Tensor, tensor_on
from ..engine.broadcasting import Value
from ..engine.graph import Node
from ..engine.primitive import node_of
from ..transforms.derivatives import as_output
from ..transforms.pullback import Pullback, call_with
from ..transforms.tree import leaves, rebuild
from .differences import TOO_SMALL, Finding, Probe
from .report import GradcheckError, Report
from .subject import RANDOM, is_inexact, names_of, undone, widen_all, widened

Call = Callable[[], list[Node]]  # runs the function on the present values of its inputs
Inputs = Sequence[tuple[str, Node]]


def check_engine(f: Callable[..., object], args: tuple[object, ...], order: int) -> Report:
    __tracebackhide__ = True
    parts, names = leaves(args), names_of(f, args)
    variables = {k: _variable(x) for k, x in enumerate(parts) if is_inexact(x)}

    def run(argument: Callable[[Node], object]) -> list[Node]:
        copies = [x.copy() if isinstance(x, np.ndarray | Tensor) else x for x in parts]  # f may write to them
        with undone():
            result = f(*rebuild(args, [argument(variables[k]) if k in variables else x for k, x in enumerate(copies)]))
            return [y if y.op else copy_of(y) for y in map(as_output, leaves(result))]

    call: Call = partial(run, lambda x: tensor_on(copy_of(x)))
    with undone() as outside:
        for _, parameter in getattr(f, "named_parameters", list)():  # one that f does not use is listed too
            outside.stand_in(parameter)
        try:
            call()
        except (TypeError, ValueError):  # it may fill arrays from autograd.numpy, which takes a transform
            call = partial(call_with, [], call)
            call()
        parameters = widen_all(list(outside.tensors.values()))
        inputs = [(names[k], x) for k, x in variables.items()]
        inputs += [(x.name or f"parameter {k}", x) for k, x in enumerate(parameters)]
        rows = _check(call, inputs, order, on_arrays=partial(run, lambda x: x.out.copy()))
    if not any(finding.measured for _, finding in rows) and (not inputs or any(x.out.size for _, x in inputs)):
        raise TypeError("gradcheck found no float argument or parameter to vary; write 2.0 for 2, or .astype(float)")
    table = [(x.name, n, x.shape, x.method, "" if x.method == TOO_SMALL else f"{x.error:.1e}") for n, x in rows]
    return Report("gradcheck passed", [("input", "order", "shape", "checked", "worst error"), *table])


def _variable(x: object) -> Node:
    node = Node(widened(x))
    node.needs_grad = True
    return node


def _check(call: Call, inputs: Inputs, order: int, on_arrays: Call) -> list[tuple[int, Finding]]:
    __tracebackhide__ = True
    rows = []
    for n in range(1, order + 1):
        heading, outputs = "gradcheck failed" if n == 1 else f"gradcheck failed at order {n}", call()
        if not all(np.isfinite(y.out).all() for y in outputs):
            what = "result" if n == 1 else "gradient"
            raise GradcheckError(f"{heading}: the {what} is not finite at this point{_origin(outputs)}")
        if not all(np.array_equal(y.out, z.out) for y, z in zip(outputs, call(), strict=True)):
            raise GradcheckError(f"{heading}: {RANDOM}")
        if n == 1 and (difference := _difference(outputs, on_arrays)):
            raise GradcheckError(
                f"{heading}: the function computes one thing on Tensors and another on plain arrays: {difference}. "
                "Look for a test of an argument's type"
            )
        findings = _findings(call, inputs, n - 1, every_entry_up_to=64)
        failures = sorted((x for x in findings if x.problem), key=lambda x: x.problem != "wrong")
        # The user's own rules are checked alone in any case: rounding or a factor of 0 can hide their faults.
        irregular = _check_rules(
            heading,
            [x for x in ancestry(outputs) if x.op and x.op.facts.stands_alone and (failures or x.op.facts.custom)],
            failures,
        )
        if failures:
            raise GradcheckError(f"{heading}: {_cause(failures[0], irregular)}.\n  {failures[0]}")
        rows += [(n, finding) for finding in findings]
        call = partial(_differentiated, call, [x for _, x in inputs], n - 1)
    return rows


def _difference(outputs: list[Node], on_arrays: Call) -> str | None:
    """How the result on plain arrays differs from these outputs, by more than rounding."""
    try:
        plain = [y.out for y in on_arrays()]
    except Exception:  # the function needs Tensors
        return None
    if (shapes := [y.out.shape for y in outputs]) != [y.shape for y in plain]:
        return f"the shapes are {shapes} and {[y.shape for y in plain]}"
    steps = [x.out for x in ancestry(outputs) if is_inexact(x.out)]
    eps = max((float(np.finfo(x.dtype).eps) for x in steps), default=0.0)
    rounding = 100 * eps * max((np.abs(x).max(initial=0, where=np.isfinite(x)) for x in steps), default=0)
    for y, z in zip([y.out for y in outputs], plain, strict=True):
        for index in np.argwhere(~(abs(y - z) <= rounding + eps**0.5 * np.abs(y).max(initial=0)))[:1].tolist():
            return f"result{index or ''} is {y[*index]:.8g} and {z[*index]:.8g}"
    return None


def _weights(outputs: Sequence[Node], seed: int) -> list[Value]:
    """Incoming gradients that are signed, uneven, and near neither 0 nor 1, so no misuse of g can hide."""
    rng, weights = np.random.default_rng(seed), []
    for y in (y.out for y in outputs):
        w = rng.uniform(1.2, 2.4, y.shape) * (-1.0) ** (seed + 1 + np.arange(y.size)).reshape(y.shape)
        weights.append(w * np.exp(1j * rng.uniform(0.4, 1.2, y.shape)) if y.dtype.kind == "c" else w)
    return weights


def _differentiated(call: Call, variables: Sequence[Node], seed: int) -> list[Node]:
    outputs = call()
    return [*map(node_of, Pullback(variables, outputs)(_weights(outputs, seed), True))]


def _findings(call: Call, inputs: Inputs, seed: int, every_entry_up_to: int) -> list[Finding]:
    outputs, variables = call(), [x for _, x in inputs]
    weights = _weights(outputs, seed)
    pullback = Pullback(variables, outputs)
    gradients = pullback(weights, False)
    sizes = [np.abs(summed(g) * x.out) for x, g in pullback.steps(weights, False) if not _moves(x)]
    bulk = sum(float(size.sum(where=np.isfinite(size))) for size in sizes)
    # With one real output, dividing by its weight makes the numbers in a message the plain derivatives.
    is_scalar = len(weights) == 1 and weights[0].size == 1 and np.isrealobj(weights[0])
    unit = weights[0].item() if is_scalar else 1.0

    def terms(x: Node, value: Value) -> Value:
        before, x.out = x.out, value
        try:
            each = [np.ravel(np.conj(w / unit) * y.out).real for w, y in zip(weights, call(), strict=True)]
            return np.concatenate([[], *each])
        except np.linalg.LinAlgError:  # the step left the function's domain
            return np.full(sum(w.size for w in weights), np.nan)
        finally:
            x.out = before

    def compare(k: int, g: Value) -> Finding:
        name, x = inputs[k]
        try:
            return Probe(partial(terms, x), x.out, g / unit, bulk).compare(name, every_entry_up_to)
        except ValueError:  # as a loss does for a class number or a target beyond 1
            return Finding(name, x.out.shape, "no: f rejects a step")

    findings = [compare(k, g) for k, g in enumerate(gradients)]
    for k, finding in enumerate(findings):
        finding.note = "" if is_scalar else " (for a random incoming gradient)"
        if finding.problem == "wrong" and any(map(np.iscomplexobj, [gradients[k], *weights])):
            mirrored = pullback([*map(np.conj, weights)], False)[k]
            if not all(compare(k, g).problem for g in (np.conj(gradients[k]), mirrored, np.conj(mirrored))):
                finding.note += ". A conjugate is missing or extra: a holomorphic op's rule is g * f'(z), with none"
    return findings


def _moves(node: Node) -> bool:
    """Whether it only copies elements, as a write or a view does."""
    return bool(node.parents and node.op and (node.op in (IDENTITY, PUT) or node.op.facts.views))


def _origin(outputs: Sequence[Node]) -> str:
    culprits = [
        x.op for x in ancestry(outputs) if x.op and x.parents and not _moves(x) and not np.isfinite(x.out).all()
    ]
    return f", starting from {culprits[0].name}; check at another point" if culprits else ""


def _check_alone(node: Node, position: int, seed: int) -> Finding:
    """One op alone, at the values that it met in the graph."""
    op, operands = node.op, list[object](operands_of(node))
    assert op is not None
    operands[position] = tensor_on(x := _variable(operands[position]))
    return _findings(lambda: [op.apply(operands, node.static).node], [(f"argument {position}", x)], seed, 4)[0]


def _check_rules(heading: str, nodes: list[Node], failures: list[Finding]) -> dict[str, str]:
    """Raise for the first wrong rule. Otherwise give the first op with each lesser problem."""
    __tracebackhide__ = True
    irregular: dict[str, str] = {}
    for node in nodes:
        assert node.op is not None
        for position, seed in product(node.parents if np.isfinite(node.out).all() else (), (0, 1)):
            finding, name = _check_alone(node, position, seed), node.op.name
            if finding.problem == "wrong":
                error = GradcheckError(
                    f"{heading}: the rule of {name} is wrong for argument {position}.\n  in {name} alone: {finding}"
                    + (f"\n  in the whole function: {failures[0]}" if failures else "")
                )
                error.op = name
                raise error
            irregular.setdefault(finding.problem, f" of {name}")
    return irregular


def _cause(overall: Finding, irregular: dict[str, str]) -> str:
    """What explains a mismatch when every rule is right."""
    kink = f"the function is at a kink{irregular.get('kink', '')} or a jump"
    if overall.problem == "kink":
        return f"{kink}; check at another point"
    if overall.problem == "not finite" or not np.isfinite(overall.claimed):
        slope = f"the slope{irregular.get('not finite', '')}"
        return f"{slope} is not finite at or next to this point; check at another point"
    either = f"either {kink}, or " if "kink" in irregular else ""
    return (
        f"each rule is right on its own, so {either}the gradient is lost between ops. "
        "Look for detach(), no_grad(), .item(), .numpy() or .data on the way, "
        "for an input that only decides branches, as in a bisection, or for a point that the code treats specially"
    )
