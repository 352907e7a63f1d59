"""`gradcheck`: hold the engine's gradients against finite differences, and say whose fault a mismatch is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..core.arrays import as_operand
from ..core.caller import argument_names
from ..core.graph import Node, ancestry
from ..core.handle import node_of
from ..core.masks import summed
from ..core.mode import current, using
from ..core.parts import IDENTITY
from ..core.tensor import Tensor, copy_of, tensor_on
from ..transforms.derivatives import as_output
from ..transforms.pullback import Pullback, operands_of
from ..transforms.tree import leaves, paths, rebuild
from ..transforms.usage import Usage
from .differences import Finding, Probe


class GradcheckError(AssertionError):
    """A gradient disagrees with finite differences, or cannot be checked at this point."""

    op: str | None = None  # the primitive whose rule is wrong, if that is the cause


@dataclass(frozen=True)
class Report:
    """What a passed check covered. It is true, and prints as a table."""

    rows: tuple[tuple[int, Finding], ...]  # each with its order

    def __repr__(self) -> str:
        width = max(len(finding.name) for _, finding in self.rows)
        lines = [f"gradcheck passed\n  {'input':<{max(width, 5)}}  order  {'shape':<12}  {'checked':<20}  worst error"]
        for order, x in self.rows:
            lines.append(f"  {x.name:<{max(width, 5)}}  {order:<5}  {x.shape!s:<12}  {x.method:<20}  {x.error:.1e}")
        return "\n".join(lines)


def gradcheck(f: Callable[..., Any], *args: Any, order: int = 1) -> Report:
    """Check the derivatives of `f(*args)` up to `order` by central differences, in float64.

    It covers the float arguments and the parameters that `f` uses, such as a model's, and leaves them as
    they were. It returns a report, or raises GradcheckError naming the faulty op or the lack of a derivative.
    """
    __tracebackhide__ = True  # pytest shows the caller's line and our message, not this function
    if not callable(f):
        raise TypeError("gradcheck takes a function and its arguments, as in gradcheck(f, x)")
    if order < 1:
        raise ValueError(f"order must be at least 1, and is {order}")
    if trace := current().trace:
        trace.refuse("gradcheck needs real values", "Call it outside the compiled function")
    parts, names = (
        leaves(args),
        [p for name, x in zip(argument_names(f, len(args)), args, strict=True) for p in paths(x, name)],
    )
    checked = {k: Tensor(_values(x), True, dtype=np.float64) for k, x in enumerate(parts) if _is_float(x)}

    def argument(k: int, x: Any) -> Any:
        """A copy, since the function may write to it."""
        if k not in checked:
            return x.copy() if isinstance(x, np.ndarray | Tensor) else x
        node = checked[k].node
        return tensor_on(copy_of(node, node.out if isinstance(x, np.ndarray | Tensor) else node.out[()]))

    def call() -> list[Node]:
        return [as_output(y) for y in leaves(f(*rebuild(args, [argument(k, x) for k, x in enumerate(parts)])))]

    usage = Usage()
    usage.leaves.update(f.parameters() if hasattr(f, "named_parameters") else ())  # type: ignore[attr-defined]
    with using(recording=True, transforming=True, hook=usage), np.errstate(all="ignore"):
        call()
        inputs = [(names[k], x.node) for k, x in checked.items()]
        used = sorted(
            (x for x in usage.leaves if _is_float(x) and x not in set(checked.values())), key=lambda x: x.node.order
        )
        inputs += [(x.name or f"parameter {k}", x.node) for k, x in enumerate(used) if x.requires_grad]
        with _in_float64(used):
            rows = _check(call, inputs, order)
    if not any(finding.measured for _, finding in rows) and (not inputs or any(x.out.size for _, x in inputs)):
        raise TypeError(
            "gradcheck found no float argument or parameter to vary; write 2.0 for 2, or use .astype(float)"
        )
    return Report(tuple(rows))


def _values(x: Any) -> Any:
    return x.numpy() if isinstance(x, Tensor) else x


def _is_float(x: Any) -> bool:
    if isinstance(x, Tensor) and not hasattr(x.node.out, "dtype"):  # the cell of a Scalar
        return False
    return (isinstance(x, float) or hasattr(x, "__array__")) and as_operand(x).dtype.kind == "f"


@contextmanager
def _in_float64(tensors: Sequence[Tensor]) -> Iterator[None]:
    saved = [(node_of(x).out, x.pending) for x in tensors]
    try:
        for x, (value, _) in zip(tensors, saved, strict=True):
            x.node.out, x.pending = np.array(value, np.float64), None
        yield
    finally:
        for x, (value, pending) in zip(tensors, saved, strict=True):
            x.node.out, x.pending = value, pending


def _weights(outputs: Sequence[Node], seed: int) -> list[Any]:
    """Incoming gradients that are signed, uneven, and near neither 0 nor 1, so no misuse of g can hide."""
    rng = np.random.default_rng(seed)
    return [
        rng.uniform(1.2, 2.4, y.out.shape) * (-1.0) ** (seed + 1 + np.arange(y.out.size)).reshape(y.out.shape)
        for y in outputs
    ]


def _findings(
    call: Callable[[], list[Node]], inputs: Sequence[tuple[str, Node]], seed: int, every_entry_up_to: int
) -> list[Finding]:
    outputs = call()
    weights = [
        w * (1 + 0.6j) if y.out.dtype.kind == "c" else w for w, y in zip(_weights(outputs, seed), outputs, strict=True)
    ]
    gradients = {x: summed(g) for x, g in Pullback([x for _, x in inputs], outputs).steps(weights, False)}
    bulk = sum(float(np.nan_to_num(np.abs(g * x.out), posinf=0).sum()) for x, g in gradients.items())

    # With one output, dividing by its weight makes the numbers in a message the plain derivatives.
    unit = float(weights[0].real.item()) if len(weights) == 1 and weights[0].size == 1 else 1.0
    weights = [w / unit for w in weights]

    def probe(x: Node) -> Callable[[Any], Any]:
        def terms(value: Any) -> Any:
            before = x.out
            x.out = value
            try:
                return np.concatenate(
                    [[], *(np.ravel(w * np.conj(y.out)).real for w, y in zip(weights, call(), strict=True))]
                )
            except np.linalg.LinAlgError:  # the step left the function's domain
                return np.full(sum(w.size for w in weights), np.nan)
            finally:
                x.out = before

        return terms

    findings = []
    for name, x in inputs:
        g = gradients.get(x, np.zeros(x.out.shape))
        try:
            findings.append(Probe(probe(x), np.asarray(x.out), g / unit, bulk).compare(name, every_entry_up_to))
        except ValueError:  # as a loss does for a class number or a target beyond 1
            findings.append(Finding(name, x.out.shape, "no: f rejects a step"))
    return [replace(finding, weighted=unit == 1) for finding in findings]


def _differentiated(call: Callable[[], list[Node]], tensors: Sequence[Node], seed: int) -> Callable[[], list[Node]]:
    def gradients() -> list[Node]:
        outputs = call()
        return [*map(node_of, Pullback(tensors, outputs)(_weights(outputs, seed), True))]

    return gradients


def _check(call: Callable[[], list[Node]], inputs: list[tuple[str, Node]], order: int) -> list[tuple[int, Finding]]:
    __tracebackhide__ = True
    rows, tensors = [], [x for _, x in inputs]
    for n in range(1, order + 1):
        heading = "gradcheck failed" if n == 1 else f"gradcheck failed at order {n}"
        outputs = call()
        if not all(np.isfinite(y.out).all() for y in outputs):
            raise GradcheckError(
                f"{heading}: the {'result' if n == 1 else 'gradient'} is not finite at this point{_origin(outputs)}"
            )
        if not all(np.array_equal(y.out, z.out) for y, z in zip(outputs, call(), strict=True)):
            raise GradcheckError(
                f"{heading}: the function is random, or keeps state: two calls gave different results. "
                "Put the model in eval() mode, or seed the generator inside the function"
            )
        findings = _findings(call, inputs, n - 1, every_entry_up_to=64)
        failures = [finding for finding in findings if finding.problem]
        # The user's own rules are checked alone in any case: rounding or a factor of 0 can hide their faults.
        nodes = [x for x in ancestry(outputs) if x.op and (failures or x.op.custom)]
        overall = next((finding for finding in failures if finding.problem == "wrong"), [*failures, None][0])
        irregular = _check_rules(heading, nodes, overall)
        if overall:
            raise GradcheckError(f"{heading}: {_cause(overall, irregular)}.\n  {overall}")
        rows += [(n, finding) for finding in findings]
        call = _differentiated(call, tensors, n - 1)
    return rows


def _origin(outputs: Sequence[Node]) -> str:
    culprits = [x.op for x in ancestry(outputs) if x.op not in (None, IDENTITY) and not np.isfinite(x.out).all()]
    return f", starting from {culprits[0].name}; check at another point" if culprits else ""


def _check_node(node: Node, position: int, seed: int) -> Finding:
    """One op alone, at the values that it met in the graph."""
    op, operands = node.op, list[Any](operands_of(node))
    assert op is not None
    value, is_complex = operands[position], operands[position].dtype.kind == "c"
    x = Tensor([value.real, value.imag] if is_complex else value, True, dtype=np.float64)

    def call() -> list[Node]:
        operands[position] = x[0] + 1j * x[1] if is_complex else x
        return [op.apply(operands, node.static).node]

    return _findings(call, [(f"argument {position}", x.node)], seed, every_entry_up_to=4)[0]


def _check_rules(heading: str, nodes: list[Node], overall: Finding | None) -> dict[str, str]:
    """Raise for the first wrong rule. Otherwise give the first op with each lesser problem."""
    __tracebackhide__ = True
    irregular: dict[str, str] = {}
    for node in nodes:
        for (position, _), seed in product(node.edges if np.isfinite(node.out).all() else (), (0, 1)):
            finding, name = _check_node(node, position, seed), node.op.name if node.op else ""
            if finding.problem == "wrong":
                error = GradcheckError(
                    f"{heading}: the rule of {name} is wrong for argument {position}.\n  in {name} alone: {finding}"
                    + (f"\n  in the whole function: {overall}" if overall else "")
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
        return (
            f"the slope{irregular.get('not finite', '')} is not finite at or next to this point; check at another point"
        )
    lost = "the gradient is lost between ops. Look for detach(), no_grad(), .item(), .numpy() or .data on the way"
    return f"each rule is right on its own, so {f'either {kink}, or ' * ('kink' in irregular)}{lost}"
