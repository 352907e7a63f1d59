"""`gradcheck`: hold the engine's gradients against finite differences, and say whose fault a mismatch is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import as_operand
from .caller import argument_names
from .differences import Finding, Probe
from .graph import Node, ancestry
from .mode import current, using
from .pullback import Pullback, variable
from .tensor import Tensor, next_order
from .transforms import as_output
from .tree import leaves, paths, rebuild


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
    if order < 1:
        raise ValueError(f"order must be at least 1, and is {order}")
    if trace := current().trace:
        trace.refuse("gradcheck needs real values", "Call it outside the compiled function")
    parts, names = (
        leaves(args),
        [p for name, x in zip(argument_names(f, len(args)), args, strict=True) for p in paths(x, name)],
    )
    checked = {k: Tensor(_values(x), True, dtype=np.float64) for k, x in enumerate(parts) if _is_float(x)}

    def call() -> list[Tensor]:
        return [as_output(y) for y in leaves(f(*rebuild(args, [checked.get(k, x) for k, x in enumerate(parts)])))]

    with using(recording=True, transforming=True), np.errstate(all="ignore"):
        inputs = {id(x): (names[k], x) for k, x in checked.items()}
        start = next_order()
        found = [x for x in ancestry(call(), start) if x._node is None and x._needs_grad and id(x) not in inputs]
        again = {id(x) for x in ancestry(call(), start)}  # a leaf that f makes anew at each call is no parameter
        inputs |= {id(x): (x.name or f"parameter {k}", x) for k, x in enumerate(found) if id(x) in again}
        if not inputs:
            raise TypeError(
                "gradcheck found no float argument and no parameter; write 2.0 for 2, or use .astype(float)"
            )
        with _in_float64([x for _, x in inputs.values()]):
            return Report(tuple(_check(call, list(inputs.values()), order)))


def _values(x: Any) -> Any:
    return x.numpy() if isinstance(x, Tensor) else x


def _is_float(x: Any) -> bool:
    return (isinstance(x, float) or hasattr(x, "__array__")) and as_operand(x).dtype.kind == "f"


@contextmanager
def _in_float64(tensors: Sequence[Tensor]) -> Iterator[None]:
    saved = [(x._read(), x._lent) for x in tensors]
    try:
        for x, (value, _) in zip(tensors, saved, strict=True):
            x._replace(np.array(value, np.float64))
        yield
    finally:
        for x, (value, lent) in zip(tensors, saved, strict=True):
            x._value, x._lent = value, lent


def _weights(outputs: Sequence[Tensor], seed: int) -> list[Any]:
    """Incoming gradients that are signed, uneven, and near neither 0 nor 1, so no misuse of g can hide."""
    rng = np.random.default_rng(seed)
    return [rng.uniform(1.2, 2.4, y.shape) * (-1.0) ** (seed + 1 + np.arange(y.size)).reshape(y.shape) for y in outputs]


def _findings(
    call: Callable[[], list[Tensor]], inputs: Sequence[tuple[str, Tensor]], seed: int, every_entry_up_to: int
) -> list[Finding]:
    outputs = call()
    weights = _weights(outputs, seed)
    gradients = {x._order: (x, g) for x, g in Pullback([x for _, x in inputs], outputs).steps(weights, False)}
    bulk = sum(float(np.nansum(np.abs(g * x._read()))) for x, g in gradients.values())

    def probe(x: Tensor) -> Callable[[Any], Any]:
        def terms(value: Any) -> Any:
            before = x._value
            x._replace(value)
            try:
                return np.concatenate([[], *(np.ravel(w * y._read()) for w, y in zip(weights, call(), strict=True))])
            except (np.linalg.LinAlgError, ValueError):  # the step left the function's domain
                return np.full(sum(w.size for w in weights), np.nan)
            finally:
                x._replace(before)

        return terms

    findings = []
    for name, x in inputs:
        _, g = gradients.get(x._order, (x, np.zeros(x.shape)))
        findings.append(Probe(probe(x), np.asarray(x._value), g, bulk).compare(name, every_entry_up_to))
    return findings


def _differentiated(
    call: Callable[[], list[Tensor]], tensors: Sequence[Tensor], seed: int
) -> Callable[[], list[Tensor]]:
    def gradients() -> list[Tensor]:
        outputs = call()
        return Pullback(tensors, outputs)(_weights(outputs, seed), True)

    return gradients


def _check(call: Callable[[], list[Tensor]], inputs: list[tuple[str, Tensor]], order: int) -> list[tuple[int, Finding]]:
    __tracebackhide__ = True
    rows, tensors = [], [x for _, x in inputs]
    for n in range(1, order + 1):
        heading = "gradcheck failed" if n == 1 else f"gradcheck failed at order {n}"
        outputs = call()
        if not all(np.isfinite(y._read()).all() for y in outputs):
            raise GradcheckError(
                f"{heading}: the {'result' if n == 1 else 'gradient'} is not finite at this point{_origin(outputs)}"
            )
        if not all(np.array_equal(y._read(), z._read()) for y, z in zip(outputs, call(), strict=True)):
            raise GradcheckError(
                f"{heading}: the function is random, or keeps state: two calls gave different results. "
                "Put the model in eval() mode, or seed the generator inside the function"
            )
        findings = _findings(call, inputs, n - 1, every_entry_up_to=64)
        if failures := [finding for finding in findings if finding.problem]:
            raise _diagnose(heading, failures, outputs, n - 1)
        rows += [(n, finding) for finding in findings]
        call = _differentiated(call, tensors, n - 1)
    return rows


def _origin(outputs: Sequence[Tensor]) -> str:
    culprits = [x for x in ancestry(outputs) if x._node is not None and not np.isfinite(x._node[3]).all()]
    return f", starting from {culprits[0]._node[0].name}; check at another point" if culprits else ""


def _check_node(node: Node, position: int, seed: int) -> Finding:
    """One op alone, at the values that it met in the graph."""
    operands = list(node.operands)
    operands[position] = x = variable(np.array(operands[position], np.float64))
    return _findings(
        lambda: [node.op(*operands, **node.static)], [(f"argument {position}", x)], seed, every_entry_up_to=4
    )[0]


def _diagnose(heading: str, failures: list[Finding], outputs: Sequence[Tensor], seed: int) -> GradcheckError:
    """Check the ops one by one. A wrong rule is the cause if there is one, whatever else is amiss."""
    overall = next((finding for finding in failures if finding.problem == "wrong"), failures[0])
    irregular: dict[str, str] = {}
    for tensor in ancestry(outputs):
        node = None if tensor._node is None else Node(*tensor._node)
        for position, _ in () if node is None or not np.isfinite(node.out).all() else node.edges:
            assert node is not None
            finding = _check_node(node, position, seed)
            if finding.problem == "wrong":
                error = GradcheckError(
                    f"{heading}: the rule of {node.op.name} is wrong for argument {position}.\n"
                    f"  in {node.op.name} alone:  {finding}\n  in the whole function:  {overall}"
                )
                error.op = node.op.name
                return error
            irregular.setdefault(finding.problem, f" of {node.op.name}")
    if "kink" in irregular or overall.problem == "kink":
        cause = f"the function is at a kink{irregular.get('kink', '')} or a jump; check at another point"
    elif "not finite" in irregular or not np.isfinite(overall.claimed) or overall.problem == "not finite":
        cause = (
            f"the slope{irregular.get('not finite', '')} is not finite at or next to this point; check at another point"
        )
    else:
        cause = (
            "each op's rule is right on its own, so the gradient is lost between them. "
            "Look for detach(), no_grad(), .item(), .numpy() or .data on the way"
        )
    return GradcheckError(f"{heading}: {cause}.\n  {overall}")
